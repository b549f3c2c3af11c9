"""What shapes the pins of a chip that runs its own loop."""

from dataclasses import dataclass

from accel.hw.build import SampleRows


@dataclass(frozen=True)
class CountFormat:
    bits: int
    signed: bool
    shift_bits: int
    """Where in a word its *level* lies: the count less the lowest one."""

    @property
    def sign_mask(self) -> int:
        """Flipping these bits turns a count into its level, and back."""
        return self.signed << self.bits - 1


@dataclass(frozen=True, kw_only=True)
class ConverterRows(SampleRows):
    """The sample timer feeds the stream port: ``state`` gets levels, and ``reward`` gets 1."""

    period_cycles: int
    sensor: CountFormat
    actuator: CountFormat
    actuator_levels: range
    past_limits: int
    rest_levels: tuple[int, ...]
