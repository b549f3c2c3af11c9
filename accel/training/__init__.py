"""Learning a plant in the hardware's arithmetic: designs, training, checkpoints and tuning."""

from accel.training.checkpoint import Checkpoint, load_checkpoint, warm_start
from accel.training.policy import load_policy
from accel.training.results import Run, Training
from accel.training.trainer import train

__all__ = ["Checkpoint", "Run", "Training", "load_checkpoint", "load_policy", "train", "warm_start"]
