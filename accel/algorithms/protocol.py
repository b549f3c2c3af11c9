"""What the toolkit needs to know of an algorithm. docs/own-algorithm.md walks through one."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Generic

from accel.design import ControlDesign, Design, with_settings
from accel.design.algorithms import D
from accel.design.scaling import Fit, Scaling
from accel.isa.sample import Source, random_samples
from accel.kernels import Kernel
from accel.support.errors import AccelError

if TYPE_CHECKING:
    from accel.algorithms.controller import Controller
    from accel.training.activity import Activity
    from accel.training.verdict import Assessment


class Algorithm(ABC, Generic[D]):
    """An algorithm with the settings of one design. Only ``kernel`` has no default.

    Methods import Numba and Gymnasium when they need them, as a cost report needs neither.
    """

    schema: ClassVar[type[Design]] = Design
    """The design's class, whose fields are its sections."""
    score_title: ClassVar[str] = "score"

    def __init__(self, design: D) -> None:
        self.design = design
        if design.deploy.mode == "adapt" and not self.has_guard:
            raise AccelError(
                f"{design.name}: deploy.mode is adapt, but this algorithm, or this form of it, "
                "has no supervisor; choose frozen or learn"
            )

    @abstractmethod
    def kernel(self) -> Kernel:
        """Return one step."""

    def whole_kernel(self) -> Kernel:
        """Return the step that runs: ``kernel``, within the stages that the design asks for."""
        return self.kernel()

    @property
    def outline(self) -> str:
        """The algorithm and its sizes, for the head of a report."""
        return type(self).__name__

    @property
    def variants(self) -> dict[str, dict[str, Any]]:
        """Ways to compute the same thing, each with its keys. Costs are set against the first."""
        return {self.variant: {}}

    @property
    def variant(self) -> str:
        """The one of ``variants`` that the design asks for."""
        return type(self).__name__.lower()

    @property
    def largest(self) -> list[str]:
        """Some of ``variants``, such that a machine for those runs all of them."""
        return list(self.variants)

    def as_variant(self, name: str) -> D:
        own = name == self.variant
        return self.design if own else with_settings(self.design, self.variants[name])

    @property
    def has_guard(self) -> bool:
        """Whether ``kernel`` puts learning under a supervisor when ``deploy.mode`` is ``adapt``."""
        return False

    @property
    def memory_key(self) -> str | None:
        """The key, as ``section.key``, for the slots of the kernel's tables; if it has any."""
        return None

    def in_mode(self, mode: str) -> "Algorithm[D]":
        return type(self)(with_settings(self.design, {"deploy.mode": mode}))

    def as_shipped(self) -> D:
        """Return the design with the kernel that a bundle will have once it is trained."""
        adapts = self.design.deploy.mode is None and self.has_guard and self.has_task
        return self.in_mode("adapt").design if adapts else self.design

    def learning_keys(self) -> dict[str, Any]:
        """Return every key that learning depends on, by section, unset ones too."""
        own = self.schema.model_fields.keys() - Design.model_fields.keys()
        keys: dict[str, Any] = dict.fromkeys([*own, "algorithm"], True)
        keys["hardware"] = {"word_bits", "frac_bits", "operand_bits"}
        return self.design.model_dump(include=keys, exclude_none=True)

    def sized(self) -> D:
        """Return the design with the sizes that it leaves to its plant. Enough to cost it."""
        return self.design

    def fit(self, checkpoint: str | Path | None = None) -> Fit:
        """Return the design with all that its plant, or else ``checkpoint``, decides filled in."""
        if checkpoint is not None:
            return self.controller().fit(checkpoint)
        kernel = self.whole_kernel()
        return Fit(self.design, Scaling.plain(kernel.state.columns, kernel.action.columns), {})

    def controller(self) -> "Controller[ControlDesign]":
        """Return this algorithm as one that can be trained on a plant, or raise."""
        raise AccelError(f"{self.design.name} controls no plant, so it has no training")

    def samples(self, seed: int) -> tuple[str, Source]:
        """Return a name for what the algorithm learns from, and its samples. Close them after."""
        return "random samples", random_samples(self.whole_kernel().state.columns, seed)

    @property
    def has_task(self) -> bool:
        """Whether there is something to learn, and so to ``assess``."""
        return False

    def assess(self, seeds: Sequence[int], jobs: int | None = None) -> "Assessment":
        """Learn the task from each of ``seeds``, and judge the result."""
        raise AccelError(f"{self.design.name} has nothing to learn")

    def activity(self, seed: int) -> "Activity":
        """Run the model, for the branches that it really takes and the values that it holds."""
        from accel.training.activity import sampled_activity

        return sampled_activity(self, seed)
