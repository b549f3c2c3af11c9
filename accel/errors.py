"""The one error that users are meant to see."""


class AccelError(Exception):
    """Bad input or a missing tool. The message names the cause; the command line exits with 2."""
