"""The section that describes how the accelerator meets the rest of the chip."""

import re

from pydantic import field_validator

from accel.design.section import Section


class Interface(Section):
    """Names and ports of the generated Verilog."""

    prefix: str = "accel"
    """Starts the name of every module, file and C function. The top module is `PREFIX_top`."""
    stream: bool = False
    """Add AXI4-Stream ports: samples in, actions out."""
    standalone: bool = False
    """Build the program and the weights in, to run with no processor. Implies `stream`."""

    @property
    def top(self) -> str:
        return f"{self.prefix}_top"

    @property
    def streams(self) -> bool:
        return self.stream or self.standalone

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
