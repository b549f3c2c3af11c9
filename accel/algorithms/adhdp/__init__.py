"""Action-dependent heuristic dynamic programming. docs/algorithm.md has the equations."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from accel.algorithms.adhdp.choice import learner_settings
from accel.algorithms.adhdp.imitation import fitted_actor
from accel.algorithms.adhdp.kernel import OnlineStep
from accel.algorithms.adhdp.replay import ReplayStep
from accel.algorithms.adhdp.settings import SCHEDULES, AdhdpDesign
from accel.algorithms.controller import Controller
from accel.design.search import Search
from accel.isa.format import Floats
from accel.kernels import Kernel
from accel.kernels.nn.schedules import MANY_LAPS

if TYPE_CHECKING:
    from accel.plants.probe import Findings
    from accel.training.results import Run


class Adhdp(Controller[AdhdpDesign]):
    schema = AdhdpDesign
    learners = ("online", "replay")

    def kernel(self) -> Kernel:
        step = (ReplayStep if self.design.learning.replays else OnlineStep)(self.design)
        if watch := self.watch():
            step.adapt(watch)
        else:
            step.learn()
        return step.finish()

    @property
    def has_guard(self) -> bool:
        # The classic form learns before it acts, and without noise.
        return not self.design.learning.classic

    @property
    def discount(self) -> float:
        return self.design.learning.discount

    @property
    def outline(self) -> str:
        network, learning = self.on_inputs().design.network, self.design.learning
        replay = self.design.replay
        stored = f"minibatches of {replay.batch} from {replay.memory:,} steps"
        actor = [network.states, *network.actor_layers, network.actions]
        critic = [network.states + network.actions, *network.critic_layers, 1]
        return (
            f"Actor {'-'.join(map(str, actor))}, critic {'-'.join(map(str, critic))}, "
            f"{learning.form}, {stored if learning.replays else learning.schedule}, "
            f"up to {learning.critic_iterations} + {learning.actor_iterations} iterations a step"
        )

    @property
    def variants(self) -> dict[str, dict[str, Any]]:
        if self.design.learning.replays:
            return super().variants
        return {name: {"learning.schedule": name} for name in SCHEDULES}

    @property
    def variant(self) -> str:
        learning = self.design.learning
        return learning.form if learning.replays else learning.schedule

    @property
    def largest(self) -> list[str]:
        learning = self.design.learning
        if learning.replays:
            return [self.variant]
        many = max(learning.critic_iterations, learning.actor_iterations) > MANY_LAPS
        return ["hoisted", *["virtual"] * many]

    def learning_keys(self) -> dict[str, Any]:
        replays = self.design.learning.replays
        return {k: each for k, each in super().learning_keys().items() if k != "replay" or replays}

    def recipe(self, findings: "Findings") -> dict[str, Any]:
        return learner_settings(findings)

    @property
    def learner(self) -> str:
        return "replay" if self.design.learning.replays else "online"

    def learner_for(self, settings: Mapping[str, Any]) -> str | None:
        if form := settings.get("learning.form"):
            return "replay" if form == "replay" else "online"
        return "replay" if any(key.startswith("replay.") for key in settings) else None

    @property
    def memory_key(self) -> str | None:
        return "replay.memory" if self.design.learning.replays else None

    def imitate(
        self, weights: dict[str, Floats], states: Floats, actions: Floats
    ) -> dict[str, Floats]:
        return fitted_actor(self.design, weights, states, actions)

    def critic_only(self) -> dict[str, Any]:
        return {"learning.actor_iterations": 0}

    def from_preset(self, preset: dict[str, Any]) -> dict[str, Any]:
        # The presets' settings suit the semi-gradient form only.
        if self.design.learning.replays:
            return super().from_preset(preset)
        return {} if self.design.learning.classic else preset

    def network_keys(self) -> dict[str, Any]:
        return super().network_keys() | {"bias": self.design.critic_bias}

    def search_space(self) -> dict[str, Search]:
        learning = self.design.learning
        space = {
            "learning.critic_rate": Search(learning.critic_rate, 4.0),
            "learning.actor_rate": Search(learning.actor_rate, 6.0),
            **super().search_space(),
        }
        if learning.discount < 1:
            space["learning.discount"] = Search(learning.discount, 2.5, horizon=True)
        if learning.noise_deviation:
            space["learning.noise"] = Search(learning.noise_deviation, 2.5)
        if learning.hidden_weight_range:
            space["learning.hidden_weight_range"] = Search(learning.hidden_weight_range, 2.0)
        return space

    def diagnose(self, run: "Run") -> list[str]:
        learning, format = self.design.learning, self.design.hardware.format
        keys = ("critic_rate", "actor_rate", "critic_iterations", "actor_iterations")
        reasons = [f"learning.{key} is 0" for key in keys if not getattr(learning, key)]
        if not (learning.classic or learning.noise_deviation):
            reasons.append("learning.noise is 0, so the critic cannot tell what actions do")
        if run.lost_updates and 0 < min(learning.critic_rate, learning.actor_rate) < 8 * format.lsb:
            reasons.append(f"a rate is so small that updates round to nothing in {format}")
        if run.pinned > 0.95:
            reasons.append(
                "the action is saturated at its limit, where the actor has no gradient: "
                "lower learning.actor_rate"
            )
        return reasons
