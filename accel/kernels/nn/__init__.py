"""Networks for kernels, and what else a learner needs. docs/own-algorithm.md walks through them."""

from accel.isa.format import NOISE_DEVIATION
from accel.kernels.nn.activations import Activation
from accel.kernels.nn.backward import Backward
from accel.kernels.nn.decay import Decay, Falling
from accel.kernels.nn.layers import Dense
from accel.kernels.nn.memory import Memory
from accel.kernels.nn.minibatch import Minibatch, Pass, whole
from accel.kernels.nn.network import Network, Schedule
from accel.kernels.nn.optimisers import Adamax, Momentum, Optimiser, Sgd
from accel.kernels.nn.output import Output
from accel.kernels.nn.schedules import Descent, Held
from accel.kernels.symbols import Size

__all__ = [
    "NOISE_DEVIATION",
    "Activation",
    "Adamax",
    "Backward",
    "Decay",
    "Dense",
    "Descent",
    "Falling",
    "Guard",
    "Held",
    "Memory",
    "Minibatch",
    "Momentum",
    "Network",
    "Optimiser",
    "Output",
    "Pass",
    "Schedule",
    "Sgd",
    "Size",
    "Watch",
    "whole",
]
from accel.kernels.nn.guard import Guard, Watch
