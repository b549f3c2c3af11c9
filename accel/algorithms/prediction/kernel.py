"""One step of value prediction, by TD(0) or Monte Carlo. docs/prediction.md has the equations."""

from collections.abc import Callable
from math import ceil

from accel.algorithms.prediction.settings import Prediction, PredictionDesign
from accel.isa.codes import Condition
from accel.isa.format import Format
from accel.kernels import nn
from accel.kernels.builder import Builder
from accel.kernels.ir import Kernel, View

# Few enough that each one changes even a small rate by more than a least significant bit.
DECAYS = 50
# A peak that follows single samples would shrink the large errors most, and so bias the values.
PEAK_STEPS = 2048


def prediction_kernel(design: PredictionDesign) -> Kernel:
    return _Step(design.prediction, design.hardware.format).build()


class _Step:
    def __init__(self, prediction: Prediction, format: Format) -> None:
        self.prediction = prediction
        k = self.k = Builder(format)
        # A linear approximator has no bias: with one-hot features it is then exactly a table.
        one = [1.0] * bool(prediction.hidden)
        start = one + [0.0] * prediction.inputs
        self.inputs = k.state("inputs", *start)
        self.state = self.inputs.part(len(one))
        self.reward, self.value = k.state("reward", 0.0), k.state("value", 0.0)
        self.discount = k.setting(
            "discount", prediction.grid.discount, keys=["prediction.grid.discount"]
        )
        self.bootstraps = prediction.method == "td0"
        learns_on = k.state("last_inputs", *start) if self.bootstraps else self.inputs
        self.network = nn.Network(k, "network", learns_on, self._layers(), biases=True)

        first, final = prediction.first_rate, prediction.last_rate(format.lsb)
        episodes = prediction.episode_count
        period = min(ceil(episodes / DECAYS), format.word_max) if final < first else 0
        factor = (final / first) ** (period / episodes)
        # A rate that the design leaves unset is the toolkit's choice, which no format refuses.
        chosen = {"start": "rate", "floor": "final_rate"}
        keys = {at: f"prediction.{key}" for at, key in chosen.items() if getattr(prediction, key)}
        gain = nn.Adamax.rate_gain(format, first) if prediction.optimizer == "adam" else 1.0
        falling = nn.Falling(gain * first, factor, 0.0, gain * final, keys)
        self.decay = nn.Decay(k, "rate", period, [falling])

    def build(self) -> Kernel:
        k = self.k
        k.phase = "forward"
        if self.bootstraps:
            self._temporal_difference()
        else:
            self._monte_carlo()
        return k.finish(
            state=self.state,
            reward=self.reward,
            value=self.value,
            action=self.value,
            rest_action=(0.0,),
        )

    def _temporal_difference(self) -> None:
        """Samples come in the episode's order, each with the reward earned on the way to it."""
        k = self.k
        estimate = k.map(k.scalars("estimate"), 0)
        with k.unless(Condition.TERMINAL):
            k.map(estimate, self.network.forward(inputs=self.inputs))
        k.map(self.value, estimate, emit=True)
        last = self.network.inputs
        with k.unless(Condition.FROZEN):
            with k.unless(Condition.FIRST):
                k.phase = "error"
                target = k.map(k.scalars("target"), self.value, self.discount, self.reward)
                self._learn(target, self.network.forward())
            self._count_episode()
        k.map(last.part(last.columns - self.state.columns), self.state)

    def _monte_carlo(self) -> None:
        """Samples come from the episode's end backwards, each with the reward for leaving it."""
        k = self.k
        k.map(self.value, self.network.forward(inputs=self.inputs), emit=True)
        k.phase = "error"
        gain = k.state("return", 0.0)
        with k.unless(Condition.NOT_FIRST):
            k.map(gain, 0)
        k.map(gain, gain, self.discount, self.reward)
        with k.unless(Condition.FROZEN):
            self._count_episode()
            k.phase = "error"
            self._learn(gain, self.value)

    def _count_episode(self) -> None:
        self.k.phase = "finish"
        if self.decay.period:
            with self.k.unless(Condition.NOT_FIRST):
                self.decay.count_step()

    def _layers(self) -> list[nn.Dense]:
        hidden, activation = self.prediction.hidden, self.prediction.activation
        layers = [*(nn.Dense(units, activation) for units in hidden), nn.Dense(1)]
        # Few features are other than 0 at once, however many there are.
        layers[0] = layers[0]._replace(spread=0.5 if hidden else 0.0)
        return [each._replace(name=f"layer{depth}") for depth, each in enumerate(layers, 1)]

    def _learn(self, target: View, estimate: View) -> None:
        k, prediction, rate = self.k, self.prediction, self.decay.current
        optimisers: dict[str, Callable[[], nn.Optimiser]] = {
            "sgd": lambda: nn.Sgd(k, rate),
            "momentum": lambda: nn.Momentum(k, rate, prediction.momentum, "prediction.momentum"),
            "adam": lambda: nn.Adamax(k, rate, prediction.first_rate, PEAK_STEPS),
        }
        error = k.map(k.scalars("error"), estimate, 1, target, subtract=True)
        optimisers[prediction.optimizer]().learn(self.network, error)
