"""Value prediction: the values of a given policy, learnt by the accelerator and solved exactly."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

from accel.algorithms.prediction.kernel import prediction_kernel
from accel.algorithms.prediction.settings import PredictionDesign
from accel.algorithms.protocol import Algorithm
from accel.design.scaling import Fit, Scaling
from accel.isa.sample import Source
from accel.kernels import Kernel
from accel.support.errors import AccelError

if TYPE_CHECKING:
    from accel.algorithms.prediction.assessment import Predictions


class ValuePrediction(Algorithm[PredictionDesign]):
    schema = PredictionDesign
    score_title = "-(largest error)"

    def kernel(self) -> Kernel:
        return prediction_kernel(self.design)

    @property
    def outline(self) -> str:
        return f"Value prediction with a {'-'.join(map(str, self.design.prediction.sizes))} network"

    @property
    def variant(self) -> str:
        return "prediction"

    def fit(self, checkpoint: str | Path | None = None) -> Fit:
        from accel.algorithms.prediction.episodes import Episodes

        if checkpoint is not None:
            self.controller()
        unit = float(Episodes(self.design).reward_scale)
        return Fit(self.design, Scaling.plain(self.design.prediction.inputs, 1, unit), {})

    def controller(self) -> NoReturn:
        name = self.design.name
        raise AccelError(f"{name} predicts values and controls nothing; run accel predict")

    def samples(self, seed: int) -> tuple[str, Source]:
        from accel.algorithms.prediction.episodes import Episodes

        return "grid world", Episodes(self.design).samples(seed)

    @property
    def has_task(self) -> bool:
        return True

    def assess(self, seeds: Sequence[int], jobs: int | None = None) -> "Predictions":
        from accel.algorithms.prediction.assessment import Predictions
        from accel.algorithms.prediction.run import predict

        return Predictions([predict(self.design, seed=seed) for seed in seeds])
