"""The sections that describe the ADHDP controller."""

from typing import Annotated, Any, Literal, Self, get_args

from pydantic import Field, field_validator, model_validator

from accel.design.control import MAX_WIDTH, ControlDesign, Sizes
from accel.design.section import Section
from accel.kernels.nn import Activation, Schedule

SCHEDULES: tuple[Schedule, ...] = get_args(Schedule)

MAX_ITERATIONS = 10_000
MAX_HIDDEN_LAYERS = 8
# A slot's number goes through a multiplier, which takes 18 bits with the sign.
MAX_MEMORY = 1 << 17

# With fewer, the optimiser's running mean and peak cannot follow a gradient.
_LEAST_FRAC_BITS = 10
_ONLINE_KEYS = {"target_value", "critic_threshold", "actor_threshold"}

Width = Annotated[int, Field(ge=1, le=MAX_WIDTH)]


class Network(Sizes):
    """The actor and the critic."""

    actor_hidden: Width | list[Width] = 8
    """Hidden units of the actor: a number, or a list of up to 8 layers of up to 4,096 each."""
    critic_hidden: Width | list[Width] = 24
    """Hidden units of the critic."""
    activation: Activation = "tanh"
    """Of the hidden layers; `half-tanh` is tanh(x/2)."""
    bias: bool | None = None
    """Give the critic a constant input of 1. Unset: on, except in the classic form."""
    actor_bias: bool = False
    """Give the actor a constant input of 1. Off, a regulator's action is 0 at state 0."""

    @field_validator("actor_hidden", "critic_hidden", mode="before")
    @classmethod
    def _one_layer_is_a_number(cls, layers: Any) -> Any:
        if not isinstance(layers, list):
            return layers
        fit = all(type(units) is int and 1 <= units <= MAX_WIDTH for units in layers)
        if not (fit and 1 <= len(layers) <= MAX_HIDDEN_LAYERS):
            raise ValueError(
                f"a list has 1 to {MAX_HIDDEN_LAYERS} layers of 1 to {MAX_WIDTH:,} units, "
                f"not {layers!r:.60}"
            )
        return layers[0] if len(layers) == 1 else layers

    @property
    def actor_layers(self) -> list[int]:
        return _as_list(self.actor_hidden)

    @property
    def critic_layers(self) -> list[int]:
        return _as_list(self.critic_hidden)


def _as_list(layers: int | list[int]) -> list[int]:
    return layers if isinstance(layers, list) else [layers]


class Learning(Section):
    """The algorithm and its settings."""

    form: Literal["semi-gradient", "classic", "replay"] = "semi-gradient"
    """`classic` is ADHDP as published. `replay` learns from minibatches of stored steps."""
    schedule: Schedule = "hoisted"
    """How the two loops are computed."""
    objective: Literal["maximise", "target"] | None = None
    """The actor raises J, or moves it to `target_value`. Unset: `target` if classic."""
    target_value: float = 0.0
    """The J that the `target` objective aims at."""
    discount: float = Field(0.95, gt=0, le=1)
    """γ."""
    critic_rate: float = Field(0.02, ge=0)
    """The critic's first step size."""
    actor_rate: float = Field(0.002, ge=0)
    """The actor's first step size."""
    critic_iterations: int = Field(5, ge=0, le=MAX_ITERATIONS)
    """Cap of the critic loop."""
    actor_iterations: int = Field(5, ge=0, le=MAX_ITERATIONS)
    """Cap of the actor loop."""
    critic_threshold: float = Field(1e-8, ge=0)
    """The critic loop stops once half its squared error is at or below this."""
    actor_threshold: float = Field(1e-8, ge=0)
    """Likewise for the actor loop, with the `target` objective."""
    saturation_pull: float = Field(0.0, ge=0, le=1)
    """Draws an action back from ±1, where the actor has no gradient and would stay for good."""
    noise: float | None = Field(None, ge=0)
    """Standard deviation of the exploration noise. Unset: 0.3, or 0 if classic."""
    decay_every: int = Field(0, ge=0)
    """Learning steps between two decays of the rates and the noise; 0 never decays."""
    rate_decay: float = Field(1.0, gt=0, le=1)
    """Each decay multiplies both rates by this."""
    rate_decrement: float = Field(0.0, ge=0)
    """Each decay then takes this off both rates."""
    min_rate: float = Field(0.0, ge=0)
    """Decay stops at this rate."""
    noise_decay: float = Field(1.0, gt=0, le=1)
    """Each decay multiplies the noise by this."""
    min_noise: float = Field(0.0, ge=0)
    """Decay stops at this noise. With none left, the critic cannot follow a changing plant."""
    restart_decay: bool = False
    """Start the rates and the noise afresh with each episode."""
    hidden_weight_range: float | None = Field(None, ge=0)
    """First-layer weights start uniformly within ± this. Unset: 1, less above 16 inputs."""
    actor_weight_range: float | None = Field(None, ge=0)
    """Replaces that for the actor's first layer."""
    output_weight_range: float | None = Field(None, ge=0)
    """Output weights start within ± this. Unset: 0.1; if classic 1, less above 16 units."""

    @property
    def classic(self) -> bool:
        return self.form == "classic"

    @property
    def replays(self) -> bool:
        return self.form == "replay"

    @property
    def maximises(self) -> bool:
        return self.objective == "maximise" if self.objective else not self.classic

    @property
    def noise_deviation(self) -> float:
        return (0.0 if self.classic else 0.3) if self.noise is None else self.noise


class Replay(Section):
    """The replay form. Each iteration of the critic or the actor is one minibatch."""

    memory: int = Field(4096, ge=2, le=MAX_MEMORY)
    """Steps that the chip remembers. Each takes states + actions + 2 words."""
    batch: int = Field(32, ge=1, le=1024)
    """Steps in a minibatch."""
    warmup_steps: int = Field(500, ge=1)
    """Learning starts once the memory holds more steps than this."""
    every: int = Field(1, ge=1, le=100)
    """The networks learn at one step in this many. The memory takes every step."""
    critics: int = Field(1, ge=1, le=2)
    """With 2, both learn from the lower of their values, which checks overestimates."""
    reward_steps: int = Field(1, ge=1, le=100)
    """Stored rewards that a critic's target sums, before it takes the value of a state."""
    target_rate: float = Field(0.01, gt=0, le=1)
    """At each step that learns, the target networks move this share of the way to the others."""
    target_noise: float = Field(0.0, ge=0, le=1)
    """Standard deviation of the noise on the target actor's action, which smooths the critic."""
    noise_steps: float = Field(1.0, ge=1, le=10_000)
    """The exploration noise takes about this many steps to change; 1 is white noise."""


class AdhdpDesign(ControlDesign):
    network: Network = Field(default_factory=Network)
    learning: Learning = Field(default_factory=Learning)
    replay: Replay = Field(default_factory=Replay)

    @model_validator(mode="after")
    def _check_replay(self) -> Self:
        learning, replay, format = self.learning, self.replay, self.hardware.format
        if not learning.replays:
            for key in replay.model_dump(exclude_defaults=True):
                raise ValueError(f"replay.{key} needs learning.form = replay, not {learning.form}")
            return self
        online = learning.model_dump(exclude_defaults=True).keys() & _ONLINE_KEYS
        for key in sorted(online) + ["objective"] * (not learning.maximises):
            raise ValueError(f"learning.{key} is of no use to the replay form; leave it unset")
        # A slot is drawn as the product of a random fraction and the number of the last.
        lost_bits = format.dropped_bits * (format.frac_bits > format.operand_bits)
        most = 1 << min(format.frac_bits - lost_bits, format.operand_bits - 1)
        for broken, rule in (
            (learning.discount == 1, "learning.discount below 1"),
            (self.network.activation not in ("tanh", "relu"), "network.activation tanh or relu"),
            (max(learning.critic_rate, learning.actor_rate) > 1, "rates of at most 1"),
            (format.frac_bits < _LEAST_FRAC_BITS, f"{_LEAST_FRAC_BITS} or more hardware.frac_bits"),
            (replay.memory > most, f"replay.memory at most {most:,} in {format.label}"),
            (replay.warmup_steps >= replay.memory, "replay.warmup_steps below replay.memory"),
        ):
            if broken:
                raise ValueError(f"the replay form needs {rule}")
        return self

    @property
    def critic_bias(self) -> bool:
        return not self.learning.classic if self.network.bias is None else self.network.bias
