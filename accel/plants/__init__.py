"""What is controlled: built-in plants, and any Gymnasium environment."""

from accel.plants.builtin import BallBeam, CartPole, DcMotor, Linear, TripleLink
from accel.plants.environment import plant_file
from accel.plants.loop import ClosedLoop, Sample

__all__ = [
    "BallBeam",
    "CartPole",
    "ClosedLoop",
    "DcMotor",
    "Linear",
    "Sample",
    "TripleLink",
    "plant_file",
]
