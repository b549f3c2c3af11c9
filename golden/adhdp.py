"""Action-dependent heuristic dynamic programming (Si & Wang 2001), in both of its forms.

    actor    ha = σ(Wa1 x)     a = σ(Wa2 ha)
    critic   p = [1; x; a]     hc = σ(Wc1 p)     J = wc2 · hc

Scalars are factored as the accelerator factors them, so that operation counts can be compared.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from golden.activations import ACTIVATIONS, Array
from golden.counting import Counts
from golden.layers import Conventional, Virtual


@dataclass(frozen=True, kw_only=True)
class Settings:
    classic: bool
    virtual: bool
    activation: str
    critic_bias: bool
    actor_bias: bool
    target: float | None
    """The J that the actor aims at; with ``None`` it maximises J."""
    discount: float
    critic_rate: float
    actor_rate: float
    critic_iterations: int
    actor_iterations: int
    critic_threshold: float
    actor_threshold: float
    saturation_pull: float = 0.0
    noise: float = 0.0
    decay_every: int = 0
    rate_decay: float = 1.0
    rate_decrement: float = 0.0
    min_rate: float = 0.0
    noise_decay: float = 1.0
    min_noise: float = 0.0
    restart_decay: bool = False
    low: Any = -1.0
    high: Any = 1.0
    max_change: Any = None
    rest: Any = 0.0
    critic_headroom: int = 1
    actor_headroom: int = 1


class Adhdp:
    """``wa2`` has a row for each action. ``count`` and ``iterations`` are of the last step."""

    def __init__(self, settings: Settings, wa1: Array, wa2: Array, wc1: Array, wc2: Array) -> None:
        self.settings = s = settings
        self.wa1, self.wa2, self.wc1, self.wc2 = (w.copy() for w in (wa1, wa2, wc1, wc2))
        self.sigma = ACTIVATIONS[s.activation]
        self.squash = ACTIVATIONS["tanh" if s.activation in ("tanh", "relu") else "half-tanh"]
        self.first_rates = np.array([s.critic_rate, s.actor_rate, s.noise])
        self.rates, self.steps_since_decay = self.first_rates, 0
        self.applied = np.zeros(len(wa2)) + s.rest
        self.last_j = np.float64(0)
        self.last_p = np.zeros(wc1.shape[1])
        self.last_p[0] = s.critic_bias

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
        """Return the action for ``x``. ``sample`` is a draw of noise, to scale by ``noise``."""
        s, self.count, self.iterations = self.settings, Counts(), [0, 0]
        if first and s.restart_decay:
            self.rates, self.steps_since_decay = self.first_rates, 0
        self.actor = self._layer(self.wa1, np.append([1.0] * s.actor_bias, x), s.actor_headroom)
        self._choose_action()
        if not s.classic:
            self._apply_action(sample)
        self.p = np.concatenate([[1.0] * s.critic_bias, x, self.a])
        self.critic = self._layer(self.wc1, self.p, s.critic_headroom)
        self.j = self.count.dot(self.wc2, self.critic.h)

        if not frozen:
            if not first and s.critic_iterations:
                self._train_critic(np.float64(reward), terminal)
            if s.actor_iterations:
                self._train_actor()
            self._decay()

        if s.classic:
            self._apply_action(sample)
        self.last_j = self.j
        self.last_p = np.concatenate([[1.0] * s.critic_bias, x, self.applied])
        return self.applied

    def _layer(self, w: Array, p: Array, headroom: int) -> Conventional:
        if self.settings.virtual:
            return Virtual(self.count, self.sigma, w, p, headroom)
        return Conventional(self.count, self.sigma, w, p)

    def _choose_action(self) -> None:
        self.a = self.squash(self.count, self.count.dot(self.wa2, self.actor.h))

    def _run_critic_on_action(self) -> None:
        self.p[-len(self.a) :] = self.a
        self.critic.forward()

    def _apply_action(self, sample: Array | None) -> None:
        s, count, wanted = self.settings, self.count, self.a
        if s.noise:
            wanted = count.mac(wanted + self.rates[2] * (0 if sample is None else sample))
        if s.max_change is not None:
            least, most = (
                count.add(self.applied + sign * np.array(s.max_change)) for sign in (-1, 1)
            )
            wanted = np.clip(wanted, least, most)
        self.applied = np.clip(wanted, s.low, s.high)

    def _scaled(self, value: Any, factor: float) -> Any:
        return value if factor == 1 else self.count.mul(value * factor)

    def _train_critic(self, reward: np.float64, terminal: bool) -> None:
        """Descend δ² / 2, where δ = k J − y. The loop holds d = δ / k."""
        s, count = self.settings, self.count
        if s.classic:
            k, layer = s.discount, self.critic
            offset = count.mul(count.add(reward - self.last_j) / k)
            d = count.add(self.j + offset)
        else:
            k, layer = 1.0, self._layer(self.wc1, self.last_p, s.critic_headroom)
            offset = -reward if terminal else count.mac(-reward - s.discount * self.j)
            d = count.dot(self.wc2, layer.h, offset)
        if (k * d) ** 2 / 2 <= s.critic_threshold:
            return

        rate = count.mul(self.rates[0] * k**2) if s.classic else self.rates[0]
        hidden_rate = self._scaled(rate, layer.step_scale)
        layer.begin()
        for _ in range(s.critic_iterations):
            sensitivity = count.mul(self.wc2 * self.sigma.slope(count, layer.h))
            g = hidden_g = count.mul(hidden_rate * d)
            if (k * d) ** 2 / 2 <= s.critic_threshold:
                break
            if layer.scales_steps:
                g = count.mul(rate * d)
            self.wc2 = count.mac(self.wc2 - g * layer.h)
            layer.update(sensitivity, hidden_g, -1)
            d = count.dot(self.wc2, layer.h, offset)
            self.iterations[0] += 1
        layer.end()

        if s.classic:
            self.j = count.add(d - offset)
        elif s.target is not None:
            self.critic.forward()
            self.j = count.dot(self.wc2, self.critic.h)

    def _train_actor(self) -> None:
        """Climb J, or descend e² / 2 where e = J − target, through the frozen critic."""
        s, count, actor, critic = self.settings, self.count, self.actor, self.critic
        if s.target is None:
            sign = 1
            self._run_critic_on_action()
        else:
            sign, e = -1, count.add(self.j - s.target)
            if e**2 / 2 <= s.actor_threshold:
                return

        rate = self._scaled(self.rates[1], self.sigma.gain * self.squash.gain * actor.step_scale)
        paths = count.mul(self.wc1[:, -len(self.a) :].T * self.wc2)
        actor.begin()
        action_rates = count.mul(rate * self.squash.slope(count, self.a))
        for _ in range(s.actor_iterations):
            dj_da = count.dot(paths, self.sigma.slope(count, critic.h))
            slopes = self.sigma.slope(count, actor.h)
            if s.target is not None:
                action_rates = count.mul(action_rates * e)
                if e**2 / 2 <= s.actor_threshold:
                    break
            if s.saturation_pull:
                cube = count.mul(count.mul(self.a * self.a) * self.a)
                pull = count.mul(count.mul(cube * s.saturation_pull) * rate)
                g = hidden_g = count.mac(dj_da * action_rates - sign * pull)
            else:
                g = hidden_g = count.mul(dj_da * action_rates)
            if actor.scales_steps:
                g = count.mul(hidden_g / actor.step_scale)
            back = count.dot(self.wa2.T, hidden_g)
            self.wa2 = count.mac(self.wa2 + sign * np.outer(g, actor.h))
            actor.update(back, slopes, sign)
            self._choose_action()
            self._run_critic_on_action()
            action_rates = count.mul(rate * self.squash.slope(count, self.a))
            if s.target is not None:
                e = count.dot(self.wc2, critic.h, -s.target)
            self.iterations[1] += 1
        actor.end()

        if s.target is not None:
            self.j = count.add(e + s.target)

    def _decay(self) -> None:
        s = self.settings
        if not s.decay_every:
            return
        self.steps_since_decay = self.count.add(np.add(self.steps_since_decay, 1))
        if self.steps_since_decay >= s.decay_every:
            factors = np.array([s.rate_decay, s.rate_decay, s.noise_decay])
            decayed = self.count.mac(self.rates * factors - [s.rate_decrement, s.rate_decrement, 0])
            floors = np.minimum([s.min_rate, s.min_rate, s.min_noise], self.first_rates)
            self.rates, self.steps_since_decay = np.maximum(decayed, floors), 0
