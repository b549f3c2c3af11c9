"""What every algorithm that controls a plant has in common."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from math import ceil
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self, TypeVar, cast

import numpy as np

from accel.algorithms.protocol import Algorithm
from accel.design import ControlDesign, Design, with_settings
from accel.design.because import Because as Because
from accel.design.control import MAX_WIDTH
from accel.design.inputs import Forming
from accel.design.scaling import Actions, Fit, Scaling
from accel.design.search import Search
from accel.isa.format import Floats
from accel.isa.sample import Source
from accel.kernels import Kernel
from accel.kernels.forming import with_formed_inputs
from accel.kernels.nn import Watch
from accel.support.errors import AccelError

if TYPE_CHECKING:
    from accel.plants.probe import Findings
    from accel.training.activity import Activity
    from accel.training.results import Run, Training

C = TypeVar("C", bound=ControlDesign)


class Controller(Algorithm[C]):
    """Gets ``init``, ``train`` and ``tune`` for a ``kernel`` and a ``discount``."""

    schema: ClassVar[type[Design]] = ControlDesign
    learners: ClassVar[tuple[str, ...]] = ("online",)
    """What ``init --learner`` may ask of ``recipe``. Presets are for the first."""

    @property
    @abstractmethod
    def discount(self) -> float:
        """γ, on which the scaled reward for a termination depends."""

    @property
    def sample_discount(self) -> float:
        """γ for one sample, of which a decision may last several."""
        return float(self.discount ** (1 / self.design.inputs.hold_steps))

    def whole_kernel(self) -> Kernel:
        if not self.design.inputs.used:
            return self.kernel()
        return with_formed_inputs(self.on_inputs().kernel(), Forming.of(self.design))

    def on_inputs(self) -> Self:
        """Return the algorithm as it runs: each input is a state, and each decision a step."""
        design, deploy = self.design, self.design.deploy
        if not design.inputs.used:
            return self
        states, hold = design.network.states, design.inputs.hold_steps
        count = design.inputs.count(states, design.network.actions)
        if count > MAX_WIDTH:
            raise AccelError(f"[inputs] makes {count:,} inputs; the limit is {MAX_WIDTH:,}")
        # The envelope is of observations alone.
        (low, high), free = self._envelope(), design.hardware.format.limit
        keys = {
            "inputs": {},
            "network.states": count,
            "plant.state_offset": 0.0,
            "plant.state_scale": 1.0,
            "deploy.envelope_low": low + [-free] * (count - states),
            "deploy.envelope_high": high + [free] * (count - states),
            "deploy.usual_cost": deploy.usual_cost and deploy.usual_cost * hold,
            "deploy.spike_cost": deploy.spike_cost and deploy.spike_cost * hold,
            "deploy.settle_steps": ceil(
                (deploy.settle_steps or design.training.episode_steps) / hold
            ),
        }
        return type(self)(with_settings(design, keys))

    def learning_keys(self) -> dict[str, Any]:
        keys = super().learning_keys()
        return {
            name: each for name, each in keys.items() if name != "inputs" or self.design.inputs.used
        }

    def recipe(self, findings: "Findings") -> dict[str, Any]:
        """Return the keys, as ``section.key``, that ``init`` adds to a probed plant's scaling.

        They override all that ``init`` chooses itself. A value may be a ``Because``.
        """
        return {}

    @property
    def learner(self) -> str:
        """The one of ``learners`` that the design has."""
        return self.learners[0]

    def learner_for(self, settings: Mapping[str, Any]) -> str | None:
        """Return the one of ``learners`` that the user's ``settings`` for ``init`` imply."""
        return None

    def imitate(
        self, weights: dict[str, Floats], states: Floats, actions: Floats
    ) -> dict[str, Floats]:
        """Return some of ``weights``, changed so as to take these scaled actions in ``states``."""
        raise AccelError(
            f"{type(self).__name__} cannot start from a controller: it has no imitate()"
        )

    def critic_only(self) -> dict[str, Any]:
        """Return the keys with which it learns all but its policy; none if it has no such part."""
        return {}

    def from_preset(self, preset: dict[str, Any]) -> dict[str, Any]:
        """Return the sections that a design takes from the preset for its plant."""
        return {"plant": preset.get("plant", {})}

    def search_space(self) -> dict[str, Search]:
        """Return the keys that ``tune`` varies."""
        plant = self.design.plant
        return {
            "plant.state_scale": Search(plant.state_scale or 1.0, 2.0),
            "plant.reward_scale": Search(plant.reward_scale, 4.0),
            "training.episode_steps": Search(self.design.training.episode_steps, 3.0),
        }

    def diagnose(self, run: "Run") -> list[str]:
        """Return this algorithm's own likely reasons why ``run`` learnt nothing."""
        return []

    def network_keys(self) -> dict[str, Any]:
        """Return the keys of ``[network]`` on which a checkpoint and a design must agree."""
        return self.design.network.model_dump()

    def watch(self) -> Watch | None:
        """Return what ``nn.Guard`` needs if ``deploy.mode`` is ``adapt``; else None.

        Without a checkpoint, any cost is unusual, and the envelope is training's limit on states.
        """
        deploy, plant, training = self.design.deploy, self.design.plant, self.design.training
        if deploy.mode != "adapt":
            return None
        unit, low, high = plant.reward_scale, *self._envelope()
        return Watch(
            low,
            high,
            usual_cost=(deploy.usual_cost or 0.0) / unit,
            alarm_cost=(deploy.alarm_cost or unit) / unit,
            spike_cost=(unit if deploy.spike_cost is None else deploy.spike_cost) / unit,
            settle_steps=deploy.settle_steps or training.episode_steps,
            learn_steps=deploy.learn_steps,
            noise=deploy.noise,
            reach=deploy.reach,
        )

    def _envelope(self) -> tuple[list[float], list[float]]:
        design, sides = self.design, []
        offset, scale = design.plant.state_offset, design.plant.state_scale or 1.0
        for key, sign in (("envelope_low", -1), ("envelope_high", 1)):
            given, states = getattr(design.deploy, key), design.network.states
            if isinstance(given, list) and len(given) != states:
                raise AccelError(f"deploy.{key} has {len(given)} values for {states} states")
            side = np.full(states, sign * design.training.state_limit)
            if given is not None:
                side[:] = np.subtract(given, offset) / scale
            sides.append(np.clip(side, *np.array([-1, 1]) * design.hardware.format.limit))
        if (sides[0] > sides[1]).any():
            raise AccelError("deploy.envelope_low is above deploy.envelope_high")
        return sides[0].tolist(), sides[1].tolist()

    def controller(self) -> "Controller[ControlDesign]":
        return cast("Controller[ControlDesign]", self)

    @property
    def has_task(self) -> bool:
        return self.design.plant.name is not None

    def sized(self) -> C:
        if not self.has_task or {"states", "actions"} <= self.design.network.model_fields_set:
            return self.design
        from accel.plants.fitting import sized

        return cast(C, sized(self.design))

    def fit(self, checkpoint: str | Path | None = None) -> Fit:
        if checkpoint is not None:
            from accel.training.warm import fit_to_checkpoint

            return fit_to_checkpoint(self.design, checkpoint)
        if self.has_task:
            from accel.plants.fitting import fit_to_plant

            return Fit(*fit_to_plant(self.design), {})
        actions = Actions.unbounded(self.design.network.actions)
        scaling = Scaling.of(self.design, actions, self.sample_discount)
        return Fit(scaling.confine(self.design), scaling, {})

    def samples(self, seed: int) -> tuple[str, Source]:
        if not self.has_task:
            return super().samples(seed)
        from accel.plants.closed_loop import closed_loop

        return f"closed loop with {self.design.plant.label}", closed_loop(self.design, seed)

    def assess(self, seeds: Sequence[int], jobs: int | None = None) -> "Training":
        from accel.training import train

        return train(self.design, seeds, jobs=jobs)

    def activity(self, seed: int) -> "Activity":
        return self.assess([seed], 1).runs[0].activity if self.has_task else super().activity(seed)
