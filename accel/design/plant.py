"""The sections that describe the plant and the training run."""

from accel.design.section import Section


class Plant(Section):
    """What is controlled."""

    name: str | None = None
    """A built-in plant, `gym:ID` or `FILE.py:Class`."""
