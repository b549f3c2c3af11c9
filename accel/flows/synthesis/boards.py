"""The boards that ``accel synth`` knows, and the top module that joins a build to one's pins."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pkgutil import resolve_name
from typing import Any, NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined

from accel.flows.bundle.driver import BAUD
from accel.flows.synthesis.chips import CHIPS, Chip
from accel.hw.build import Build
from accel.hw.converters import ConverterRows
from accel.isa.registers import address_bits
from accel.support.errors import AccelError

# Far above a gap between two USB packets, and far below the time that a driver waits.
_REQUEST_TIMEOUT_S = 0.1
_TEMPLATES = Environment(
    loader=PackageLoader("accel.flows.synthesis"),
    undefined=StrictUndefined,
    trim_blocks=True,
    keep_trailing_newline=True,
)


@dataclass(frozen=True)
class Board:
    name: str
    platform_class: str
    """In amaranth-boards, which gives the pins and the oscillator."""
    chip: Chip
    loader: str
    """The command that loads a bitstream, which follows it."""
    held_high: tuple[tuple[str, str], ...] = ()
    """Resources, each with its signal, that must be driven for the board to keep running."""
    shared: tuple[str, ...] = ()
    """Connector pins that another chip may drive."""

    @cached_property
    def platform(self) -> Any:
        try:
            return resolve_name(f"amaranth_boards.{self.platform_class}")()
        except ImportError as error:
            raise AccelError("a board's pins need amaranth-boards; install accel[board]") from error

    @property
    def clock_mhz(self) -> float:
        return self.platform.default_clk_frequency / 1e6

    def ball(self, resource: str, signal: str = "") -> str:
        """Return the package's pin for a resource, or for one of its signals."""
        found = self.platform.lookup(resource)
        if signal:
            (found,) = (each for each in found.ios if each.name == signal)
        return found.ios[0].names[0]

    def connector_pins(self) -> Iterator[tuple[str, str]]:
        """Yield each free pin of the connectors: its label, and the package's pin."""
        for connector in self.platform.connectors.values():
            for label, ball in connector.mapping.items():
                if label not in self.shared:
                    yield f"{connector.name} {connector.number}, pin {label}", ball


BOARDS = {
    board.name: board
    for board in (
        Board("icebreaker", "icebreaker:ICEBreakerPlatform", CHIPS["ice40-up5k"], "iceprog"),
        Board(
            "ulx3s-85f",
            "ulx3s:ULX3S_85F_Platform",
            CHIPS["ecp5-85k"],
            "openFPGALoader -b ulx3s",
            held_high=(("esp32", "gpio0"),),
            # With the ESP32, on one revision or another.
            shared=tuple(f"{number}{side}" for number in range(9, 14) for side in "+-"),
        ),
    )
}


def find_board(name: str) -> Board:
    if name not in BOARDS:
        raise AccelError(f"unknown board {name}; the boards are {' and '.join(BOARDS)}")
    return BOARDS[name]


class Pin(NamedTuple):
    port: str
    ball: str
    label: str
    pulled_up: bool = False


@dataclass(frozen=True)
class BoardTop:
    """``PREFIX_board``: the accelerator, a serial bridge to its bus, and a reset at power-up."""

    board: Board
    build: Build

    @property
    def name(self) -> str:
        return f"{self.build.prefix}_board"

    @property
    def pins_name(self) -> str:
        return f"{self.name}.{self.board.chip.family.pins_format}"

    @property
    def bitstream_name(self) -> str:
        return f"{self.name}.{self.board.chip.family.bitstream_suffix}"

    @property
    def bit_cycles(self) -> int:
        return round(self.board.clock_mhz * 1e6 / BAUD)

    @cached_property
    def files(self) -> dict[str, str]:
        """The Verilog, apart from the accelerator's own, and the pins' constraints."""
        from amaranth.lib.wiring import In

        from accel.hw.emit.modules import write_modules
        from accel.hw.shell.axi import axi_members
        from accel.hw.shell.bridge import Bridge
        from accel.hw.shell.stream import POWER_UP_CYCLES

        build, board, bits = self.build, self.board, address_bits(self.build.machine)
        context = {
            "name": self.name,
            "board": board,
            "build": build,
            "pins": self._pins(),
            "baud": BAUD,
            "bus": {name: each.shape for name, each in axi_members(bits).items()},
            "converters": {
                name: ("input" if each.flow == In else "output", each.shape)
                for name, each in self._converter_members().items()
            },
            "power_up_bits": POWER_UP_CYCLES.bit_length(),
        }
        bridge = Bridge(bits, self.bit_cycles, round(_REQUEST_TIMEOUT_S * board.clock_mhz * 1e6))
        modules = write_modules(bridge, f"{build.prefix}_bridge", needs_initial=True)
        pins = _TEMPLATES.get_template(f"pins.{board.chip.family.pins_format}.j2")
        return {
            f"{self.name}.v": _TEMPLATES.get_template("board.v.j2").render(
                context, modules=modules
            ),
            self.pins_name: pins.render(context),
        }

    def _converter_members(self) -> dict[str, Any]:
        from accel.hw.shell.converters import converter_members

        rows = self.build.stream
        members = converter_members(rows) if isinstance(rows, ConverterRows) else {}
        return {name: each for name, each in members.items() if name != "enable"}

    def _pins(self) -> list[Pin]:
        board = self.board
        pins = [
            Pin("clk", board.ball(board.platform.default_clk), "the oscillator"),
            Pin("rx", board.ball("uart", "rx"), "the USB serial port", pulled_up=True),
            Pin("tx", board.ball("uart", "tx"), "the USB serial port"),
            *(Pin("_".join(each), board.ball(*each), "held high") for each in board.held_high),
        ]
        ports = [
            f"{name}[{bit}]" if each.shape > 1 else name
            for name, each in self._converter_members().items()
            for bit in range(each.shape)
        ]
        ports, free = ["enable_n"] * bool(ports) + ports, list(board.connector_pins())
        if len(ports) > len(free):
            raise AccelError(
                f"the converters need {len(ports)} pins, but {board.name} has {len(free)} free; "
                "lower their bits, or put the bundle's Verilog behind serial converters of your own"
            )
        return pins + [
            Pin(port, ball, label, pulled_up=port == "enable_n")
            for port, (label, ball) in zip(ports, free, strict=False)
        ]
