"""When the supervisor wakes: Page's cumulative sum, of each step's cost above the usual one."""

from math import ceil, floor, log2

from accel.isa.codes import Flag
from accel.kernels.builder import Scope
from accel.kernels.ir import View
from accel.kernels.nn.guard.logic import Logic
from accel.kernels.nn.guard.watch import SPIKE_WEIGHT, Watch

# After giving up, it wakes for a cost this much above the one that it could not lower.
_TOLERANCE = 1.25
# Slots in which every step counts for this many times the spike level can still be told apart.
_RANGE_SPIKES = 16


class Alarm:
    """Costs are held at a scale that keeps their sums within a word."""

    def __init__(self, logic: Logic, watch: Watch) -> None:
        self._logic, self._k, self._watch = logic, logic.k, watch
        lsb = logic.k.format.lsb
        self.settle_steps = min(watch.settle_steps, logic.k.format.word_max // 2)
        largest = max(watch.alarm_cost, _RANGE_SPIKES * self.settle_steps * watch.spike_cost, lsb)
        unit = 2.0 ** floor(log2(logic.most / 2 / largest))
        self._unit = min(max(unit, lsb / SPIKE_WEIGHT), 1.0)
        # Rounded up, and by the bit that a step's cost may be off, so that rounding never wakes it.
        self.usual = logic.setting(
            "usual_cost", (ceil(watch.usual_cost * self._unit / lsb) + 1) * lsb
        )
        self._tolerated = logic.k.state("tolerated_cost", *self.usual.buffer.initial)
        self._largest = logic.setting("largest_word", logic.most)
        self.awake = logic.k.flag("awake", "Control has got worse, and the supervisor is at work")
        self.wakes = logic.k.counter("wakes", "Times that the supervisor has woken")
        (self._excess,) = logic.zeros("excess_cost")

    def cost_of(self, reward: View) -> View:
        k = self._k
        spike = self._logic.setting("spike_reward", -self._watch.spike_cost)
        plain = k.clamp(k.scalars("plain_reward"), reward, spike, self._largest)
        shares = (SPIKE_WEIGHT, 1 - SPIKE_WEIGHT)
        weights = k.setting("cost_weights", *(-self._unit * share for share in shares))
        cost = self._logic.product("step_cost", reward, weights.part(0, 1))
        return k.map(cost, plain, weights.part(1), cost)

    def ringing(self, cost: View) -> Scope:
        """Book ``cost``, and run the ``with`` block if it is awake or must wake."""
        k, logic, excess = self._k, self._logic, self._excess
        k.map(excess, self._tolerated, 1, excess, subtract=True)
        with k.when(Flag.FIRST):
            # No step led here, and the alarm allows for one start.
            logic.set(0, cost, excess)
        alarm = logic.setting("alarm_cost", max(self._watch.alarm_cost * self._unit, k.format.lsb))
        k.clamp(excess, k.map(excess, cost, 1, excess), 0, alarm)
        margin = logic.difference("alarm_margin", alarm, excess)
        # While it is awake no margin is left, so that a quiet step has just this test.
        return logic.unless(k.map(margin, self.awake, self._largest, margin, subtract=True))

    def expect_usual(self) -> None:
        self._k.map(self._tolerated, self.usual)

    def go_quiet(self, mean_cost: View) -> None:
        k = self._k
        self._logic.set(0, self.awake, self._excess)
        level = self._logic.product("quiet_cost", mean_cost, k.setting("tolerance", _TOLERANCE))
        k.clamp(self._tolerated, level, self._tolerated, self._largest)
