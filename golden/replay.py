"""ADHDP with a replay memory, target networks and Adamax.

critic   descends Σ (y − J(x, a))² / 2 over a minibatch, with
         y = r1 + γ r2 + ... + γⁿ min J'(xn, A'(xn) + noise)
actor    climbs Σ J(x, A(x))
targets  W' += τ (W − W')
"""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from golden import adhdp
from golden.activations import Array
from golden.counting import Work
from golden.network import Network
from golden.optimisers import Adamax

Weights = list[Array]


class Chance(Protocol):
    def bell(self, count: int) -> Array:
        """Draw noise with a mean of 0 and a deviation of 1."""

    def even(self, count: int) -> Array:
        """Draw from 0 to 1."""


@dataclass(frozen=True, kw_only=True)
class Settings(adhdp.Settings):
    noise_steps: float
    memory: int
    batch: int
    warmup_steps: int
    every: int
    reward_steps: int
    target_rate: float
    target_noise: float
    least_peak: float


class Step(NamedTuple):
    x: Array
    a: Array
    reward: float
    """Earned on the way to ``x``."""
    terminal: bool
    follows: bool
    """Whether the step stored before it led here."""


class Learner:
    """A network's weights, with its target's and the optimiser's state."""

    def __init__(self, weights: Weights, least_peak: float) -> None:
        self.weights, self.target = [w.copy() for w in weights], [w.copy() for w in weights]
        self.optimisers = [Adamax(w, least_peak) for w in weights]

    def climb(self, runs: list[Network], changes: list[Array], rate: float) -> None:
        """``changes`` are each run's gradient at its output sums."""
        deltas = [run.deltas(change) for run, change in zip(runs, changes, strict=True)]
        for k, (w, optimiser) in enumerate(zip(self.weights, self.optimisers, strict=True)):
            terms = [np.outer(d[k], run.h[k]) for d, run in zip(deltas, runs, strict=True)]
            w += rate * optimiser.direction(np.sum(terms, axis=0))


class Replay(adhdp.Adhdp):
    """The actuator's limits and the decay are as in the other forms. ``wc`` has each critic."""

    settings: Settings

    def __init__(self, settings: Settings, wa: Weights, wc: list[Weights], chance: Chance) -> None:
        super().__init__(settings, wa, wc[0])
        self.chance = chance
        self.actor_learner, *self.critics = (Learner(w, settings.least_peak) for w in (wa, *wc))
        self.wa, self.wc = self.actor_learner.weights, self.critics[0].weights
        self.drift = np.zeros(len(wa[-1]))
        self.steps: list[Step] = []
        self.stored_last = False
        self.steps_warm = 0

    def step(
        self,
        x: Array,
        reward: float,
        *,
        first: bool = False,
        terminal: bool = False,
        frozen: bool = False,
        sample: Array | None = None,
    ) -> Array:
        """Return the action for ``x``. Without a ``sample``, the noise is drawn by ``chance``."""
        s, self.a = self.settings, self._act(self.wa, x)[1]
        if first and s.restart_decay:
            self.rates, self.steps_since_decay = self.first_rates, 0
        (self.j,) = self._judge(self.wc, x, self.a).output()
        self._apply_action(None if frozen else self.drift)
        if s.noise and not frozen:
            kept = 1 - 1 / s.noise_steps
            sample = self.chance.bell(len(self.a)) if sample is None else sample
            self.drift = kept * self.drift + np.sqrt(1 - kept**2) * sample
        if not frozen:
            follows = self.stored_last and not first
            self.steps.append(Step(x, self.applied, reward, terminal, follows))
            if len(self.steps) > s.warmup_steps:
                self.steps_warm += 1
                if self.steps_warm % s.every == 0:
                    self._learn()
            self._decay()
        self.stored_last = not frozen
        return self.applied

    def _learn(self) -> None:
        s = self.settings
        for _ in range(s.critic_iterations):
            self._train_critics()
        for _ in range(s.actor_iterations):
            self._train_actor()
        for learner in (self.actor_learner, *self.critics):
            for w, target in zip(learner.weights, learner.target, strict=True):
                target += s.target_rate * (w - target)

    def _run(self, weights: Weights, bias: bool, *inputs: Array) -> Network:
        p = np.concatenate([[1.0] * bias, *inputs])
        return Network(Work(), self.sigma, weights, p)

    def _act(self, weights: Weights, x: Array) -> tuple[Network, Array]:
        run = self._run(weights, self.settings.actor_bias, x)
        return run, np.tanh(run.output())

    def _judge(self, weights: Weights, x: Array, a: Array) -> Network:
        return self._run(weights, self.settings.critic_bias, x, a)

    def _draw(self) -> list[int]:
        """Return the times of a minibatch. Step t is in slot t mod ``memory`` until replaced."""
        size, newest = self.settings.memory, len(self.steps) - 1
        slots = np.floor(self.chance.even(self.settings.batch) * min(newest, size - 1) + 0.5)
        return [newest - (newest - int(slot)) % size for slot in slots]

    def _outcome(self, t: int) -> tuple[float, float, int]:
        """Return the discounted rewards after ``t``, the weight of what is left, and its time."""
        s, total, weight = self.settings, 0.0, 1.0
        for later in self.steps[t + 1 : t + 1 + s.reward_steps]:
            # No transition leads from the memory's last slot to its first.
            if not later.follows or (t + 1) % s.memory == 0:
                break
            total, t = total + weight * later.reward, t + 1
            weight *= 0.0 if later.terminal else s.discount
        return total, weight, t

    def _train_critics(self) -> None:
        s, times, aims = self.settings, self._draw(), {}
        for sample, t in enumerate(times):
            total, weight, end = self._outcome(t)
            x = self.steps[end].x
            a = self._act(self.actor_learner.target, x)[1]
            if s.target_noise:
                a = a + s.target_noise * self.chance.bell(len(a))
            a = np.clip(a, s.low, s.high)
            least = min(self._judge(each.target, x, a).output()[0] for each in self.critics)
            aims[sample] = total + weight * least if end > t else None
        for critic in self.critics:
            runs = [self._judge(critic.weights, self.steps[t].x, self.steps[t].a) for t in times]
            errors = [
                np.zeros(1) if y is None else y - run.output()
                for y, run in zip(aims.values(), runs, strict=True)
            ]
            critic.climb(runs, errors, self.rates[0])

    def _train_actor(self) -> None:
        s, runs, changes = self.settings, [], []
        for t in self._draw():
            x = self.steps[t].x
            run, a = self._act(self.wa, x)
            by_action = self._judge(self.wc, x, a).input_gradient(len(a))
            runs.append(run)
            changes.append(by_action * (1 - a * a) - s.saturation_pull * a**3)
        self.actor_learner.climb(runs, changes, self.rates[1])
