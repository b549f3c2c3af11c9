"""What the supervisor does while it is awake: it measures, explores, and tries a candidate.

Time passes in pairs of *slots*, one for each of two sides. The plant settles in the first half of
a slot, and the second half's costs are summed. A *stage* lasts some pairs.
"""

from collections.abc import Sequence
from math import ceil

from accel.isa.codes import Function
from accel.kernels.ir import View
from accel.kernels.nn.guard.alarm import Alarm
from accel.kernels.nn.guard.logic import Logic
from accel.kernels.nn.guard.trim import Trim
from accel.kernels.nn.guard.watch import Watch
from accel.kernels.nn.network import Network

# A plant that settles quickly can afford more pairs: the fewest, the most, and the steps to fill.
_TRIM_PAIRS, _WINS = (14, 80, 3000), (4, 20, 1000)
# The share of the cost that a candidate must save, to win a pair.
_MARGIN = 0.03
# Each attempt that fails makes the next this much gentler, down to the last.
_CAUTION, _LEAST_BOLDNESS = 0.7, 0.3
# The trim must leave the candidate within its reach, or no trial would count.
_TRIM_SHARE = 0.8


class Attempts:
    """Each of ``networks`` is paired with its trusted copy; the actor comes first."""

    def __init__(
        self, logic: Logic, watch: Watch, alarm: Alarm, networks: Sequence[tuple[Network, Network]]
    ) -> None:
        self._logic, self._k, self._alarm, self._networks = logic, logic.k, alarm, networks
        actions = networks[0][0].outputs
        self.trim = Trim(logic, actions, _TRIM_SHARE * watch.reach)
        self.boldness = logic.k.state("boldness", 1.0)
        self._exploring = logic.k.flag("exploring", "A candidate is being trimmed, or is learning")
        self._promotions = logic.k.counter("promotions", "Candidates that proved better")
        self._rollbacks = logic.k.counter("rollbacks", "Candidates that were dropped")
        self.candidate, self.learning, self.trying = logic.zeros("candidate", "learning", "trying")
        self.other_side, self._second = logic.zeros("other_side", "second_slot")
        """In a trial, the other side is the trusted one."""
        self._learns_next, self._timer = logic.zeros("learns_next", "slot_timer")
        self._pairs, self._tally, self._saving = logic.zeros("pairs_left", "tally", "saving")
        self._total, self._own, self._other = logic.zeros("slot_cost", "own_cost", "other_cost")

        settle = alarm.settle_steps
        self._slot = logic.counts("slot_steps", settle, 2 * settle)
        trim_pairs, self._wins = (
            min(max(least, steps // (4 * settle)), most)
            for least, most, steps in (_TRIM_PAIRS, _WINS)
        )
        stages = trim_pairs * actions, ceil(watch.learn_steps / (4 * settle)), 3 * self._wins
        self._stage_pairs = logic.counts("stage_pairs", *stages)

    def begin(self) -> None:
        self._logic.set(1, self.boldness)
        self._logic.set(0, self._learns_next)
        self._k.map(self._timer, self._slot.part(1))

    def advance(self, cost: View, broken_off: View) -> None:
        """Book one step. If ``broken_off``, the attempt ends at once as a trial that is lost."""
        k, logic, total = self._k, self._logic, self._total
        logic.count(self._timer, down=True)
        settled = logic.less("settled", self._timer, self._slot.part(0, 1))
        k.map(total, cost, settled, total)
        with logic.when(logic.product("broken_off", broken_off, self.candidate)):
            logic.set(1, self.trying, self._second)
            logic.set(0, self._timer, self._pairs, self._tally)
        with logic.unless(self._timer):
            self._end_slot()

    def _end_slot(self) -> None:
        k, logic = self._k, self._logic
        k.map(self._timer, self._slot.part(1))
        with logic.unless(self.other_side):
            k.map(self._own, self._total)
        with logic.when(self.other_side):
            k.map(self._other, self._total)
        logic.set(0, self._total)
        logic.toggle(self.other_side)
        logic.toggle(self._second)
        with logic.unless(self._second):
            self._end_pair()
            # In random order, so that neither a drift nor a periodic disturbance favours a side.
            k.map(self.other_side, k.noise(k.scalars("toss")), function=Function.STEP)
        self.trim.apply(self.other_side)

    def _end_pair(self) -> None:
        k, logic, lsb = self._k, self._logic, self._k.format.lsb
        bar = logic.product("bar", self.trying, k.setting("trial_margin", _MARGIN))
        won = logic.less("won", self._own, k.map(bar, bar, self._other, self._other, subtract=True))
        against = logic.sign("against", won)
        self.trim.follow(won, against)
        logic.count(self._pairs, down=True)
        with logic.when(self.trying):
            k.map(self._saving, logic.difference("saved", self._other, self._own), 1, self._saving)
            k.map(self._tally, against, logic.tick, self._tally, subtract=True)
            undecided = (1 - 2 * self._wins // 3) * lsb, (self._wins - 1) * lsb
            with k.unless_within(
                self._tally, k.setting("undecided", *undecided, worst_case=(1, -1))
            ):
                logic.set(0, self._pairs)
        with logic.unless(self._pairs):
            self._end_stage()

    def _end_stage(self) -> None:
        k, logic = self._k, self._logic
        measured = logic.difference("measured", 1, self.candidate)
        tried = k.map(k.scalars("tried"), self.trying)
        # A trial follows exploring, and one pair of measuring follows a trial.
        k.map(self.trying, tried, 1, self.candidate, subtract=True)
        k.map(self._pairs, self.trying, self._stage_pairs.part(2))
        logic.set(0, self._exploring, self.trim.active, self.learning)
        with logic.when(tried):
            self._give_verdict()
        with logic.when(measured):
            self._rest_or_explore()

    def _give_verdict(self) -> None:
        k, logic = self._k, self._logic
        better = logic.less("better", logic.counts("too_few_wins", self._wins // 2), self._tally)
        k.map(better, better, logic.less("cheaper", 0, self._saving))
        logic.set(0, self.candidate, self._tally, self._saving)
        with logic.when(better):
            logic.count(self._promotions)
            logic.set(1, self.boldness)
            self._alarm.expect_usual()
        with logic.unless(better):
            logic.count(self._rollbacks)
            k.map(self.boldness, self.boldness, k.setting("caution", _CAUTION))
            self.trim.roll_back()
            for network, trusted in self._networks:
                network.assign(trusted)

    def _rest_or_explore(self) -> None:
        """The trusted networks have run for a pair of slots: go quiet, or try to beat them."""
        k, logic, trimming = self._k, self._logic, self.trim.active
        # In two factors, as a word may be too short for the reciprocal of so many steps.
        root = k.setting("per_step_root", (2 * self._alarm.settle_steps) ** -0.5)
        mean = logic.product("mean_cost", self._own, root)
        k.map(mean, k.map(mean, self._other, root, mean), root)
        dares = logic.less("dares", k.setting("least_boldness", _LEAST_BOLDNESS), self.boldness)
        goes_on = k.map(dares, dares, logic.less("unusual", self._alarm.usual, mean))
        with logic.unless(goes_on):
            self._alarm.go_quiet(mean)
        with logic.when(goes_on):
            logic.set(1, self.candidate, self._exploring)
            self.trim.begin(self.boldness)
            for network, trusted in self._networks:
                trusted.assign(network)
            k.map(self.learning, self._learns_next)
            logic.toggle(self._learns_next)
            k.map(trimming, self._learns_next)
            k.map(self._pairs, trimming, self._stage_pairs.part(0, 1))
            k.map(self._pairs, self.learning, self._stage_pairs.part(1, 1), self._pairs)
