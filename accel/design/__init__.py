"""The design file: what to learn, with which network, on which hardware."""

from accel.design.load import DesignSource, as_design, load_design, preset_names, with_settings
from accel.design.schema import Design

__all__ = ["Design", "DesignSource", "as_design", "load_design", "preset_names", "with_settings"]
