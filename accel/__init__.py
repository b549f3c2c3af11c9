"""Put a learning controller into hardware: model, Verilog, verification and cost."""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from accel.algorithms import Algorithm as Algorithm
    from accel.algorithms import Controller as Controller
    from accel.algorithms.prediction.run import predict as predict
    from accel.design import ControlDesign as ControlDesign
    from accel.design import Design as Design
    from accel.design import Section as Section
    from accel.design import load_design as load_design
    from accel.flows.bundle.component import component as component
    from accel.flows.bundle.generate import generate as generate
    from accel.flows.bundle.stored import load_bundle as load_bundle
    from accel.flows.calibration.run import calibrate as calibrate
    from accel.flows.costing import cost as cost
    from accel.flows.exploration.sweep import explore as explore
    from accel.flows.health import doctor as doctor
    from accel.flows.initialising import init as init
    from accel.flows.regression.run import regress as regress
    from accel.flows.reporting.run import report as report
    from accel.flows.simulation.run import simulate as simulate
    from accel.flows.synthesis.estimate import estimate as estimate
    from accel.flows.synthesis.flow import synth as synth
    from accel.flows.verification.run import verify as verify
    from accel.flows.wrapper.scoreboard import Scoreboard as Scoreboard
    from accel.support.errors import AccelError as AccelError
    from accel.training.policy import load_policy as load_policy
    from accel.training.trainer import train as train
    from accel.training.tuning import tune as tune

# Imported on first use: Numba, Amaranth and Gymnasium each take longer than `accel --help` may.
_HOMES = {
    "AccelError": "accel.support.errors",
    "Algorithm": "accel.algorithms",
    "ControlDesign": "accel.design",
    "Controller": "accel.algorithms",
    "Design": "accel.design",
    "Scoreboard": "accel.flows.wrapper.scoreboard",
    "Section": "accel.design",
    "calibrate": "accel.flows.calibration.run",
    "component": "accel.flows.bundle.component",
    "cost": "accel.flows.costing",
    "doctor": "accel.flows.health",
    "estimate": "accel.flows.synthesis.estimate",
    "explore": "accel.flows.exploration.sweep",
    "generate": "accel.flows.bundle.generate",
    "init": "accel.flows.initialising",
    "load_bundle": "accel.flows.bundle.stored",
    "load_design": "accel.design",
    "load_policy": "accel.training.policy",
    "predict": "accel.algorithms.prediction.run",
    "regress": "accel.flows.regression.run",
    "report": "accel.flows.reporting.run",
    "simulate": "accel.flows.simulation.run",
    "synth": "accel.flows.synthesis.flow",
    "verify": "accel.flows.verification.run",
    "train": "accel.training.trainer",
    "tune": "accel.training.tuning",
}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(_HOMES[name]), name)
    if name.isidentifier() and not name.startswith("_") and find_spec(f"accel.{name}"):
        return import_module(f"accel.{name}")
    raise AttributeError(f"module 'accel' has no attribute {name!r}")
