"""Sets up ``golden/`` as the twin of a model."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from accel.algorithms.adhdp.settings import AdhdpDesign
from accel.isa.codes import Flag
from accel.isa.format import NOISE_DEVIATION, Floats
from accel.isa.sample import Sample
from accel.kernels.ir import Role
from accel.model import Model
from golden.adhdp import Adhdp, Settings

Weights = Mapping[str, Floats]

SAME_NAME = [
    *("discount", "critic_rate", "actor_rate", "critic_iterations", "actor_iterations"),
    *("critic_threshold", "actor_threshold", "decay_every", "restart_decay", "saturation_pull"),
    *("rate_decay", "rate_decrement", "min_rate", "noise_decay", "min_noise"),
]


def golden_twin(design: AdhdpDesign, model: Model, **changes: Any) -> Adhdp:
    """Return a golden controller with ``design``'s settings and ``model``'s present weights."""
    settings = Settings(**golden_settings(design) | changes)
    return Adhdp(settings, *golden_matrices(design, model.weights()))


def golden_settings(design: AdhdpDesign) -> dict[str, Any]:
    learning, network, actuator = design.learning, design.network, design.actuator
    limits = actuator.in_words(design.hardware.format, network.actions)
    return {name: getattr(learning, name) for name in SAME_NAME} | {
        "classic": learning.classic,
        "virtual": learning.schedule != "conventional",
        "activation": network.activation,
        "critic_bias": design.critic_bias,
        "actor_bias": network.actor_bias,
        "target": None if learning.maximises else learning.target_value,
        "noise": learning.noise_deviation,
        "low": limits.low,
        "high": limits.high,
        "max_change": limits.max_change or None,
        "rest": limits.rest,
    }


def golden_matrices(design: AdhdpDesign, weights: Weights) -> tuple[list[Floats], list[Floats]]:
    """Return the actor's and the critic's matrices as golden has them, from a kernel's buffers."""

    def matrices(name: str, hidden: list[int], outputs: int) -> list[Floats]:
        parts = ["hidden", *(f"hidden{n + 1}" for n in range(1, len(hidden))), "output"]
        stored = [weights[f"{name}_{part}_weights"] for part in parts]
        return [
            matrix.T if depth % 2 else matrix.reshape(units, -1)
            for depth, (matrix, units) in enumerate(zip(stored, [*hidden, outputs], strict=True))
        ]

    network = design.network
    return (
        matrices("actor", network.actor_layers, network.actions),
        matrices("critic", network.critic_layers, 1),
    )


def follow(twin: Adhdp, model: Model, state: Floats, reward: float, flags: int) -> Floats:
    """Give ``twin`` the step that ``model`` has just taken, with the same draw of noise."""
    drawn = [model.read(each)[0] for each in model.kernel.buffers if each.name == "noise_sample"]
    return twin.step(
        state,
        reward,
        first=bool(flags & Flag.FIRST),
        terminal=bool(flags & Flag.TERMINAL),
        frozen=bool(flags & Flag.FROZEN),
        sample=drawn[0] / NOISE_DEVIATION if drawn else None,
    )


def weight_errors(design: AdhdpDesign, weights: Weights, twin: Adhdp) -> list[Floats]:
    actor, critic = golden_matrices(design, weights)
    return [ours - w for ours, w in zip(actor + critic, twin.wa + twin.wc, strict=True)]


def expected_work(design: AdhdpDesign, twin: Adhdp) -> dict[str, int]:
    """Return the products on layers, activations and weight writes of ``twin``'s last step.

    That is golden's work less the savings that docs/algorithm.md names, if no loop ended early.
    """
    work, network, learning = twin.work, design.network, design.learning
    (critic_laps, laps), m, aims = twin.iterations, network.actions, not learning.maximises
    relu, hoisted = network.activation == "relu", learning.schedule == "hoisted"
    critic, actor = network.critic_layers, network.actor_layers
    first, shallow = critic[0], len(critic) == 1
    spared = twin.wc[0].size - m * first if hoisted else 0
    run, units = sum(w.size for w in twin.wc[:-1]), sum(critic)
    # The slope of ReLU is a comparison, which an activation unit makes; any other is a product.
    products = work.products + work.slopes * (not relu)
    activations = work.activations + work.slopes * relu

    # A single sum over a vector keeps its products, which give the slopes below it.
    products -= critic_laps * critic[-1] * (len(critic) % 2 and not relu)
    products -= laps * actor[-1] * (len(actor) % 2 and not relu and m == 1)
    # J's gradient needs no product with 1, and an aim's rate goes into the action's weights.
    products -= laps * first * shallow * (1 + (aims and not relu))
    scaled = m * first * (aims and laps > 0 and design.hardware.format.dropped_bits > 0)
    # The hoisted sum is made once, from the critic's own sums.
    products += scaled + (m * first * hoisted - laps * spared) * (laps > 0)

    # The critic is brought up to date after its loop, and the equations do it before the actor's.
    theirs = bool(critic_laps and not learning.classic if aims else laps)
    ours = bool(critic_laps) and (not learning.classic or (hoisted and not shallow))
    products += ours * (run - hoisted * (twin.wc[0].size - first)) - theirs * run
    activations += (ours - theirs) * units
    if laps == learning.actor_iterations == 1 and not (aims or learning.classic):
        products -= twin.wa[-1].size + run - spared
        activations -= m + units
    return {
        "products": products,
        "activation": activations,
        "weight_writes": work.weight_writes + scaled,
    }


class Twin:
    """What ``accel regress`` holds hardware to. ``model`` runs beside it, and lends its noise.

    It changes the settings of ``model`` so that every loop runs to its cap, as an error near a
    threshold could fall on either side of it.
    """

    def __init__(self, design: AdhdpDesign, model: Model) -> None:
        self._design, self._model = design, model
        endless = [
            b for b in model.kernel.stored(Role.SETTING) if b.worst_case and "decay" not in b.name
        ]
        model.restore({each.name: np.array([each.worst_case], float) for each in endless})
        self._golden = golden_twin(design, model, critic_threshold=-1.0, actor_threshold=-1.0)

    @staticmethod
    def covers(design: AdhdpDesign) -> bool:
        return design.learning.form in ("classic", "semi-gradient")

    def errors(self, sample: Sample, action: Floats, value: float, weights: Weights) -> list[Any]:
        """Take the step that the hardware has taken, and return how far that is from ours."""
        golden = self._golden
        errors = [action - follow(golden, self._model, *sample), value - golden.j]
        return errors + weight_errors(self._design, weights, golden)

    def counts(self) -> dict[tuple[str, ...], range]:
        """Return what sums of the counters may be after that step."""
        golden, network = self._golden, self._design.network
        critic_laps, actor_laps = golden.iterations
        exact = expected_work(self._design, golden)
        products = exact.pop("products")
        exact |= {"critic_iterations": critic_laps, "actor_iterations": actor_laps}
        counts: dict[tuple[str, ...], range]
        counts = {(name,): range(count, count + 1) for name, count in exact.items()}
        # Deeper networks trade some products on scalars for products on layers.
        if len(network.actor_layers + network.critic_layers) > 2:
            return counts
        # The counters include the step sizes, and each network's Λ.
        learning = self._design.learning
        per_action = (6 + 2 * bool(learning.saturation_pull)) * actor_laps + bool(
            learning.noise_deviation
        )
        on_scalars = 2 * critic_laps + network.actions * per_action + 2 * len(golden.p) + 6
        # Hoisted carries the critic's change to this step's input by the product of the two inputs.
        on_scalars += len(golden.p) * (learning.schedule == "hoisted" and not learning.classic)
        on_scalars += 3 * bool(learning.decay_every)
        return {**counts, ("mac", "mul"): range(products, products + on_scalars + 1)}
