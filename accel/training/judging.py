"""From the episodes of a controller and its rivals to a verdict. docs/training.md has the rules."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from accel.design import ControlDesign
from accel.training.rollout import Episodes
from accel.training.verdict import Verdict

Flags = NDArray[np.bool_]

MOST_FAILURES = 0.05
# Of the way from no control to the classical controller, and of that one's own score.
MOST_GAP_LEFT, MOST_SHORTFALL = 0.2, 0.5
_GAIN, _LOSS = 0.02, 0.1
# A last reward this many times a usual one is the pay for finishing.
_PAYOFF = 10


@dataclass(frozen=True, kw_only=True)
class Contest:
    """All ran from the same starts; ``idle`` from the first few of them."""

    design: ControlDesign
    trained: Episodes
    shipped: Episodes
    """The same controller in its ``deploy.mode``."""
    start: Episodes
    """The weights that training began with."""
    blank: Episodes
    """The seed's own random weights: ``start``, unless that was loaded or fitted."""
    idle: Episodes
    classical: Episodes | None
    threshold: float | None
    own_classical: bool = False
    """That is the user's, which is the baseline however it does."""
    run_on: Callable[[], tuple[Episodes, Episodes] | None] = lambda: None
    """If it terminates when run past the time limit: those runs, and the classical controller's."""

    def failed(self, episodes: Episodes) -> Flags:
        """Tell which episodes ran away, crashed, or missed the goal of a task that has one."""
        meaning = self.design.training.termination
        if meaning:
            lost = episodes.terminated == (meaning == "failure")
        elif self._has_goal:
            lost = ~_arrived(episodes)
        else:
            lost = episodes.terminated & (episodes.steps != self._last_step)
        return np.asarray(lost | episodes.strayed)

    @property
    def termination(self) -> str:
        """``training.termination``, as it was given or found."""
        found = "success" if self._has_goal or self._last_step else "failure"
        return self.design.training.termination or found

    @cached_property
    def baseline(self) -> Episodes | None:
        """The classical controller, unless it is of no use on this plant."""
        classical = self.classical
        if classical is None or self.own_classical:
            return classical
        if self.failed(classical).mean() > 0.5:
            return None
        rivals = (self.idle, self.blank)
        useful = (self.failed(each).any() or _ahead(classical, each) for each in rivals)
        return classical if all(useful) else None

    @cached_property
    def verdict(self) -> Verdict:
        if self._beats(self.start, self.trained, _LOSS) or self._lost_to_own:
            return Verdict.WORSE
        if not (self._beats(self.trained, self.blank, _GAIN) and _ahead(self.trained, self.idle)):
            return Verdict.NOT_LEARNT
        return Verdict.FAILS if self.shortcomings else Verdict.MEETS

    @property
    def _lost_to_own(self) -> bool:
        own = self.classical
        return self.own_classical and own is not None and self._beats(own, self.trained, _LOSS)

    @cached_property
    def shortcomings(self) -> list[str]:
        """How the controller falls short of the task."""
        found, score, failed = [], self.trained.total.mean(), self.failed(self.trained)
        if failed.mean() > MOST_FAILURES:
            found.append(self._failure(failed))
        elif self.failed(self.shipped).mean() > MOST_FAILURES:
            found.append("as shipped it fails in too many episodes: change deploy.mode")
        elif self._beats(self.trained, self.shipped, _LOSS):
            found.append("as shipped it scores well below its frozen self: change deploy.mode")
        if self._lost_to_own:
            found.append(
                "the actor could not copy your controller: give it [inputs] for all that that one "
                "remembers, more network.actor_hidden, or a wider plant.action_scale"
            )
        if not _ahead(self.trained, self.idle):
            found.append("it does no better than an actuator left at rest")
        target = self.design.training.target_score
        if (target := self.threshold if target is None else target) is not None:
            found += [f"it scores below {target:g}, the least that meets the task"] * int(
                score < target
            )
        elif self.baseline is not None:
            best = self.baseline.total.mean()
            gap = best - max(self.blank.total.mean(), self.idle.total.mean())
            allowed = max(min(MOST_GAP_LEFT * gap, MOST_SHORTFALL * abs(best)), _GAIN * abs(best))
            found += ["it is far behind the classical controller"] * int(best - score > allowed)
            found = found or self._late_failure()
        return found

    def _late_failure(self) -> list[str]:
        """A chip has no time limit, and a slow drift costs little within one episode."""
        can_fail = self.termination == "failure" and self._everything.terminated.any()
        if can_fail and (runs := self.run_on()):
            ours, theirs = runs
            if ours.terminated.mean() > 0.5 and not theirs.terminated.any():
                return ["it lasts an episode but fails later, unlike the classical controller"]
        return []

    def _failure(self, failed: Flags) -> str:
        share = "every episode" if failed.all() else "too many episodes"
        lost = self.trained[failed].view(np.recarray)
        if lost.strayed.mean() > 0.5:
            return f"its state runs away in {share}"
        if lost.terminated.mean() < 0.5:
            return f"it misses the goal in {share}"
        usual = _usual_reward(lost)
        holding = usual * self._everything.steps.max()
        if self.baseline is not None:
            holding = self.baseline.total[failed]
        if usual.mean() < 0 and lost.total.mean() > holding.mean():
            return (
                f"it ends {share} because that is cheaper than going on: give the plant a "
                "penalty for terminating, or a reward for each step"
            )
        return f"it fails in {share}"

    @cached_property
    def _everything(self) -> Episodes:
        rivals = [self.trained, self.blank, self.idle, self.classical]
        return np.concatenate([each for each in rivals if each is not None]).view(np.recarray)

    @cached_property
    def _last_step(self) -> int:
        """The step at which the plant terminates because its time is up; 0 if it does not."""
        episodes = self._everything
        longest = int(episodes.steps.max())
        share = np.mean(episodes.terminated & (episodes.steps == longest))
        # From one start, one policy also fails at the same step each time.
        return longest if share == 1 or (share > 0.3 and len(set(episodes.start)) > 1) else 0

    @cached_property
    def _has_goal(self) -> bool:
        episodes = self._everything
        arrived = _arrived(episodes)
        if self._last_step or not arrived.any():
            return False
        usual = _paid_off(episodes).any() or 2 * arrived.sum() > episodes.terminated.sum()
        pays = arrived.all() or episodes.total[arrived].mean() > episodes.total[~arrived].mean()
        return bool(usual and pays)

    def _beats(self, one: Episodes, other: Episodes, margin: float) -> bool:
        """Apply a one-sided sign test, at about 1%, to returns from the same starts."""
        gains, failed = one.total - other.total, self.failed(other)
        # Weights that merely drift change every return a little, and often all the same way. One
        # useless policy may also outlast another by a few steps.
        size = np.abs(other.total - self.design.plant.reward_offset * other.steps * ~failed)
        both_fail = self.failed(one) & failed & (other.total > 0)
        signs = np.sign(gains) * (np.abs(gains) > np.where(both_fail, 1.0, margin) * size)
        needed = min(2.33 * math.sqrt(len(signs)), len(signs))
        return bool(gains.mean() > 0 and signs.sum() >= needed)


def _ahead(one: Episodes, other: Episodes) -> bool:
    """Compare the mean returns from the starts that ``other`` met."""
    return bool(one.total[: len(other)].mean() > other.total.mean())


def _usual_reward(episodes: Episodes) -> NDArray[np.float64]:
    return np.asarray((episodes.total - episodes.last_reward) / np.maximum(episodes.steps - 1, 1))


def _paid_off(episodes: Episodes) -> Flags:
    large = episodes.last_reward > _PAYOFF * np.abs(_usual_reward(episodes))
    return np.asarray(episodes.terminated & large & (episodes.steps > 1))


def _arrived(episodes: Episodes) -> Flags:
    """Tell which terminated with a payoff, or ended a run of costs that was getting no worse."""
    usual = _usual_reward(episodes)
    ending = np.minimum(episodes.last_reward, episodes.reward_before)
    calm = episodes.terminated & (usual <= 0) & (ending >= usual * (1 + 1e-9))
    return np.asarray(calm | _paid_off(episodes))
