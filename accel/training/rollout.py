"""Runs of a model on its plant: learning, or frozen to be scored."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from accel.design import ControlDesign, controller_of
from accel.design.scaling import Scaling
from accel.isa.codes import Flag
from accel.isa.format import Floats
from accel.kernels import View
from accel.model import Model
from accel.model.lowering import Layout
from accel.plants.closed_loop import Plan, Runner, training_rules
from accel.plants.environment import Environment
from accel.plants.episode import EPISODE, Recording, Rules, open_port
from accel.plants.fitting import fit_to_plant
from accel.plants.length import Length
from accel.plants.survey import survey
from accel.plants.traces import RUNAWAY, Policy

RECORD_STEPS = 4096

Episodes = np.recarray[Any, Any]
"""One record for each episode, with the fields of ``accel.plants.episode.EPISODE``."""


class Rollout:
    """A fitted design's plant, ready to be run with any model of its sizes. Close it after."""

    def __init__(self, design: ControlDesign, scaling: Scaling, length: Length) -> None:
        self.design, self.scaling, self.length = design, scaling, length
        self._discount = controller_of(design).sample_discount
        self.plant = Environment(design)

    @classmethod
    def of(cls, design: ControlDesign) -> "Rollout":
        """Fit ``design`` to its plant first."""
        design, scaling = fit_to_plant(design)
        return cls(design, scaling, survey(design, scaling).length)

    def learn(
        self,
        model: Model,
        seed: int,
        steps: int,
        *,
        episodes: int | None = None,
        peaks: Model | None = None,
    ) -> Episodes:
        """Learn for ``steps`` plant steps, or ``episodes`` episodes if those end first.

        Returns the last episode only, so that memory does not grow. Each word of ``peaks``, a
        twin of ``model``, is raised to the largest magnitude that was sampled there.
        """
        rules = training_rules(self.design, self.length)
        plan = _plan(model, False, steps, episodes or steps, 0, rested=False)
        plan = plan._replace(peaks=peaks.arrays.memory) if peaks else plan
        return self._run(model, seed, rules, plan, 1)

    def evaluate(
        self,
        model: Model,
        seed: int,
        episodes: int,
        *,
        frozen: bool = True,
        policy: Policy | None = None,
        steps: int | None = None,
    ) -> Episodes:
        """Run whole episodes from the starts that ``seed`` draws, each with the actuator at rest.

        An episode whose state runs away is cut off, and pays its last cost for each step left.
        A ``policy`` acts in place of the model, within the actuator's limits. With ``steps``, each
        episode runs that long, whatever time limit the plant has.
        """
        whole, cap = steps or self.length.steps, steps or self.length.cap
        plan = _plan(model, frozen, episodes * cap, episodes, whole, rested=True)
        rules = Rules(cap, cap, 1.0, RUNAWAY, timeless=bool(steps))
        return self._run(model, seed, rules, plan, episodes, policy and self._limited(policy))

    def recorder(
        self,
        model: Model,
        seed: int,
        *,
        frozen: bool,
        timeless: bool,
        watched: Sequence[View] = (),
        policy: Policy | None = None,
    ) -> Callable[[int], Recording]:
        """Return a function that runs on for so many plant steps, at most ``RECORD_STEPS``.

        If ``timeless``, only a termination or a runaway starts a new episode. The ``watched``
        scalars are recorded too. A ``policy`` acts as in ``evaluate``.
        """
        cap = self.length.cap
        rules = (
            Rules(state_limit=RUNAWAY, timeless=True) if timeless else Rules(cap, cap, 1.0, RUNAWAY)
        )
        # Each step could end an episode, and a start has a row of its own.
        port = open_port(
            self.scaling,
            rules,
            [Layout(model.kernel).span(view).start for view in watched],
            2 * RECORD_STEPS,
        )
        runner, log = Runner(self.plant, seed, port, model.arrays), np.zeros(1, EPISODE)
        limited = policy and self._limited(policy)

        def run(steps: int) -> Recording:
            runner.run(_plan(model, frozen, steps, steps, 0, rested=not timeless), log, limited)
            return Recording.take(port)

        return run

    def close(self) -> None:
        self.plant.close()

    def _limited(self, policy: Policy) -> Policy:
        """The ends of the chip's own range are no limits of the actuator."""
        actuator, scaling, bounds = self.design.actuator, self.scaling, self.scaling.actions
        count, offset, scale = len(bounds.low), scaling.action_offset, scaling.action_scale
        rest, low, high = (
            np.array(actuator.per_action(key, count)) for key in ("rest", "low", "high")
        )
        low = np.where(low > -1, offset + scale * low, bounds.low)
        high = np.where(high < 1, offset + scale * high, bounds.high)
        change = scale * actuator.per_action("max_change", count) if actuator.max_change else None
        last = np.zeros(count)

        def limited(step: int, observation: Floats) -> Floats:
            wanted = policy(step, observation)
            if change is not None:
                before = last if step else offset + scale * rest
                wanted = np.clip(wanted, before - change, before + change)
            return np.minimum(np.maximum(wanted, low), high, out=last)

        return limited

    def _run(
        self,
        model: Model,
        seed: int,
        rules: Rules,
        plan: Plan,
        kept: int,
        policy: Policy | None = None,
    ) -> Episodes:
        port = open_port(self.scaling, rules._replace(discount=self._discount))
        log = np.zeros(kept, EPISODE)
        return log[: Runner(self.plant, seed, port, model.arrays).run(plan, log, policy)].view(
            np.recarray
        )


def _plan(
    model: Model, frozen: bool, steps: int, episodes: int, charged_steps: int, *, rested: bool
) -> Plan:
    kernel = model.kernel
    rest = np.array(kernel.rest_action if rested else ())
    return Plan(
        int(Flag.FROZEN) * frozen,
        steps,
        episodes,
        charged_steps,
        applied=np.ascontiguousarray(model.raw(kernel.action)[0]),
        rest=rest if model.floating else kernel.format.to_words(rest),
        peaks=model.arrays.memory[:0],
    )
