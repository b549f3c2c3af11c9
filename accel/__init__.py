"""Put a learning controller into hardware: model, Verilog, verification and cost."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from accel.bundle.generate import generate as generate
    from accel.calibration.run import calibrate as calibrate
    from accel.costing import cost as cost
    from accel.design import Design as Design
    from accel.design import load_design as load_design
    from accel.errors import AccelError as AccelError
    from accel.exploration.sweep import explore as explore
    from accel.health import doctor as doctor
    from accel.prediction.run import predict as predict
    from accel.reporting.run import report as report
    from accel.synthesis.estimate import estimate as estimate
    from accel.synthesis.flow import synth as synth
    from accel.training.design_file import init as init
    from accel.training.policy import load_policy as load_policy
    from accel.training.trainer import train as train
    from accel.training.tuning import tune as tune
    from accel.verification.run import verify as verify

# Imported on first use: Numba, Amaranth and Gymnasium each take longer than `accel --help` may.
_HOMES = {
    "AccelError": "accel.errors",
    "Design": "accel.design",
    "calibrate": "accel.calibration.run",
    "cost": "accel.costing",
    "doctor": "accel.health",
    "estimate": "accel.synthesis.estimate",
    "explore": "accel.exploration.sweep",
    "generate": "accel.bundle.generate",
    "init": "accel.training.design_file",
    "load_design": "accel.design",
    "load_policy": "accel.training.policy",
    "predict": "accel.prediction.run",
    "report": "accel.reporting.run",
    "synth": "accel.synthesis.flow",
    "verify": "accel.verification.run",
    "train": "accel.training.trainer",
    "tune": "accel.training.tuning",
}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'accel' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
