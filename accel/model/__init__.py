"""The bit-exact model of the accelerator, which also runs in float."""

from accel.model.model import Model

__all__ = ["Model"]
