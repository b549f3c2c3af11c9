"""The section that describes how the accelerator meets the rest of the chip."""

import re
from typing import Self

from pydantic import field_validator, model_validator

from accel.design.converters import Converters, Reward
from accel.design.section import Section


class Interface(Section):
    """Names and ports of the generated Verilog."""

    prefix: str = "accel"
    """Starts the name of every module, file and C function. The top module is `PREFIX_top`."""
    stream: bool = False
    """Add AXI4-Stream ports: samples in, actions out."""
    standalone: bool = False
    """Build the program and the weights in, to run with no processor. Implies `stream`,
    unless there are converters."""
    converters: Converters | None = None
    reward: Reward | None = None

    @property
    def top(self) -> str:
        return f"{self.prefix}_top"

    @property
    def streams(self) -> bool:
        """Whether samples can come past the bus: from the stream port, or from the converters."""
        return self.stream or self.standalone or self.converters is not None

    @model_validator(mode="after")
    def _check_converters(self) -> Self:
        if self.converters and self.stream:
            raise ValueError("converters take the place of the stream port; remove one of them")
        if self.reward and not self.converters:
            raise ValueError("only a chip with [interface.converters] computes [interface.reward]")
        return self

    @field_validator("prefix")
    @classmethod
    def _check_prefix(cls, prefix: str) -> str:
        # Lower case only: C macros use the upper-case form, and some file systems ignore case.
        if not re.fullmatch(r"[a-z][a-z0-9_]{0,31}", prefix):
            raise ValueError(
                "use up to 32 lower-case letters, digits and underscores, starting with a letter, "
                f"not {prefix!r:.60}"
            )
        return prefix
