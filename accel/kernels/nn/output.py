"""The last stage of every controller: the limits on what reaches the actuator."""

from typing import TYPE_CHECKING

from accel.kernels.builder import Builder
from accel.kernels.ir import View

if TYPE_CHECKING:
    from accel.design.actuator import Actuator


class Output:
    """``applied`` holds the action on the pins; it is ``rest`` until the first step."""

    def __init__(self, k: Builder, actuator: "Actuator", count: int) -> None:
        self._k, self._limits = k, actuator.in_words(k.format, count)
        self.rest = self._limits.rest
        self.applied = k.state("applied_action", *self.rest)

    def emit(self, wanted: View) -> None:
        """Send ``wanted`` out, limited first in its rate and then in its range."""
        k, limits, count = self._k, self._limits, self.applied.columns
        self.low = k.setting("action_low", *limits.low)
        self.high = k.setting("action_high", *limits.high)
        if limits.max_change:
            change = k.setting("action_max_change", *limits.max_change)
            least = k.map(k.scalars("least_action", count), change, 1, self.applied, subtract=True)
            most = k.map(k.scalars("most_action", count), change, 1, self.applied)
            wanted = k.clamp(least, wanted, least, most)
        k.clamp(self.applied, wanted, self.low, self.high, emit=True)
