"""What every command shares: ``DESIGN``, ``--set``, ``--json`` and the exit status."""

import json
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass
from functools import wraps
from typing import Any, TextIO

import click

from accel.support.collector import collect_seldom
from accel.support.notices import take_notices

INTERRUPTED = 130
# From Ctrl-C to the end of a command that cannot tidy up.
PATIENCE_SECONDS = 5


@dataclass(frozen=True)
class Outcome:
    """A command's result, for scripts and for people. ``passed=False`` exits with 1."""

    data: dict[str, Any] | Callable[[], dict[str, Any]]
    """A function is called only for ``--json``."""
    text: str
    passed: bool = True

    def json(self) -> str:
        return json.dumps(self.data() if callable(self.data) else self.data, default=str)


force_option = click.option("--force", is_flag=True, help="Replace files that are in the way.")


def plain_command(function: Callable[..., Outcome]) -> click.Command:
    """Make a command of ``function(settings, ...)``; ``settings`` holds each ``--set``."""

    @click.command()
    @click.option(
        "--set", "settings", multiple=True, metavar="SECTION.KEY=VALUE", help="Change a design key."
    )
    @click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
    @wraps(function)
    def command(as_json: bool, **options: Any) -> None:
        take_notices()
        with _shielded() as results:
            outcome = function(**options)
            click.echo(outcome.json() if as_json else outcome.text, results)
        if not outcome.passed:
            sys.exit(1)

    return command


@contextmanager
def _shielded() -> Iterator[TextIO]:
    """Guard the command against a user's code. Yields standard output, for the result alone."""
    given, is_ours = sys.stdout, sys.stdout is sys.__stdout__
    with redirect_stdout(sys.stderr):
        if not (given and is_ours):
            yield given  # The process is another program's, which has called the command.
            return
        _end_soon_after_ctrl_c()
        collect_seldom()
        # A terminal that has no µ still gets the figures.
        errors = given.errors if given.encoding == "utf-8" else "replace"
        with os.fdopen(os.dup(1), "w", encoding=given.encoding, errors=errors) as results:
            # For good: native code may print from a buffer, or from a handler, at exit.
            os.dup2(2, 1)
            yield results


def _end_soon_after_ctrl_c() -> None:
    """Python acts on a signal between two of its own steps, so never while native code hangs."""
    signals, wake = os.pipe()
    os.set_blocking(wake, False)
    signal.set_wakeup_fd(wake)

    def watch() -> None:
        while os.read(signals, 1)[0] != signal.SIGINT:
            pass
        time.sleep(PATIENCE_SECONDS)
        os._exit(INTERRUPTED)

    threading.Thread(target=watch, daemon=True).start()


def design_command(function: Callable[..., Outcome], default: str = "cartpole") -> click.Command:
    """Make a command of ``function(design, ...)``, which gets the loaded design."""

    @click.argument("design", default=default)
    @wraps(function)
    def with_design(design: str, settings: tuple[str, ...], **options: Any) -> Outcome:
        from accel.design import load_design

        return function(load_design(design, settings), **options)

    return plain_command(with_design)
