"""Build the example SoC and its firmware, and hold both runs to the model. Run by `make soc`."""

import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pythondata_cpu_picorv32 as picorv32
from cxxrtl import compile_cxxrtl
from software import software_source

import accel
from accel.flows.bundle.render import render_files
from accel.flows.bundle.target import Target
from accel.isa.codes import Flag
from accel.plants.closed_loop import ClosedLoop
from accel.support.files import write_outputs

HERE = Path(__file__).absolute().parent
ROOT = HERE.parent.parent
GCC, OBJCOPY = "riscv64-unknown-elf-gcc", "riscv64-unknown-elf-objcopy"
CARTPOLE_STEPS = 1000
REPORT = -1


def build_simulator(target: Target) -> Path:
    verilog = [
        f"`define ADDRESS_BITS {target.register_map()['address_bits']}",
        (HERE / "soc.v").read_text(),
        Path(picorv32.data_file("picorv32.v")).read_text(),
        target.verilog(),
    ]
    return compile_cxxrtl("\n".join(verilog), "soc", (HERE / "simulator.cc").read_text())


def build_firmware(target: Target, folder: Path, *, software: bool) -> Path:
    """Compile firmware.c against the bundle's own driver and image."""
    sources = render_files(target) | ({"software.c": software_source(target)} if software else {})
    write_outputs(folder, sources, force=True)
    command = [GCC, "-march=rv32im", "-mabi=ilp32", "-O2", "-ffreestanding", "-nostdlib", "-I."]
    command += [f"-I{HERE}", f"-T{HERE / 'firmware.ld'}", "-Wl,--no-warn-rwx-segments"]
    command += [str(HERE / "start.S"), str(HERE / "firmware.c"), *["-DSOFTWARE_TOO"] * software]
    command += [name for name in sources if name.endswith(".c")]
    subprocess.run([*command, "-lgcc", "-o", "firmware.elf"], cwd=folder, check=True)
    subprocess.run([OBJCOPY, "-Obinary", "firmware.elf", "firmware.bin"], cwd=folder, check=True)
    return folder / "firmware.bin"


class Soc:
    """The running SoC beside the model. Any difference between them ends the program."""

    def __init__(self, process: subprocess.Popen[str], target: Target, software: bool) -> None:
        self.process, self.software, self.compared = process, software, 0
        self.model = target.shipment().model()

    def step(self, state: np.ndarray, reward: float, flags: int) -> tuple[np.ndarray, list[int]]:
        """Return the action, and the cycles taken with the accelerator and then without."""
        kernel, words = self.model.kernel, self.model.kernel.format.to_words
        action = self.model.step(state, reward, flags)
        self.send(flags, *words(state), words(reward))
        self.expect("the action", words(action))
        cycles = self.receive(1)
        self.expect("J", self.model.raw(kernel.value))
        if self.software:
            self.expect("the software's action", words(action))
            cycles += self.receive(1)
        return action, cycles

    def check_memory(self) -> None:
        self.send(REPORT)
        for owner in ("accelerator", "software")[: 1 + self.software]:
            for name, words in self.model.snapshot().items():
                self.expect(f"the {owner}'s {name}", words.T)

    def send(self, *words: int) -> None:
        print(*(int(word) % 2**32 for word in words), file=self.process.stdin, flush=True)

    def receive(self, count: int) -> list[int]:
        assert self.process.stdout
        lines = [
            self.process.stdout.readline() or sys.exit("the SoC stopped") for _ in range(count)
        ]
        return np.array(lines).astype(np.uint32).view(np.int32).tolist()

    def expect(self, name: str, words: np.ndarray) -> None:
        found, expected = self.receive(words.size), words.ravel().tolist()
        if found != expected:
            sys.exit(f"{name} is {found} in the SoC and {expected} in the model")
        self.compared += words.size


@contextmanager
def running(target: Target, *, software: bool = False) -> Iterator[Soc]:
    folder = ROOT / "build" / "soc" / target.design.name
    command = [build_simulator(target), build_firmware(target, folder, software=software)]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as process:
        soc = Soc(process, target, software)
        yield soc
        soc.check_memory()


def cartpole() -> None:
    """Train, build the weights into the firmware, and go on learning in closed loop."""
    design = accel.load_design("cartpole", {"deploy.mode": "learn"})
    with TemporaryDirectory() as folder:
        run = accel.train(design, seeds=1, output=folder, jobs=1).runs[0]
        target = Target.of(design, checkpoint=run.checkpoint)
    falls = 0
    with closing(ClosedLoop(target.design, seed=1)) as loop, running(target) as soc:
        for _ in range(CARTPOLE_STEPS):
            falls += loop.sample.terminal
            loop.apply(soc.step(*loop.sample)[0])
    print(
        f"cart-pole: {CARTPOLE_STEPS} steps with learning and noise on, {falls} falls; "
        f"{soc.compared:,} words equal the model's"
    )


def benchmark() -> None:
    """Time a worst-case step of the medium design, with the accelerator and without."""
    # Narrowing its operands would only slow the processor down.
    design = accel.load_design(ROOT / "designs" / "medium.toml", {"hardware.operand_bits": 24})
    target = Target.of(design, worst_case=True)
    states = np.random.default_rng(0).uniform(-1, 1, (2, target.program.kernel.state.columns))
    with running(target, software=True) as soc:
        soc.step(states[0], 0.0, Flag.FIRST)
        soc.model.take_activity()
        _, (accelerated, alone) = soc.step(states[1], -0.5, 0)
    counts = target.program.counts(soc.model.take_activity()[0])
    if counts != target.program.counts(target.program.worst_path):
        sys.exit("the timed step was not the worst case")
    products = counts["mac"] + counts["mul"]
    print(f"medium, one worst-case step; {soc.compared:,} words equal the model's")
    print(f"  -O2 C on PicoRV32  {alone:>10,} cycles ({alone / products:.0f} for each product)")
    print(f"  with accelerator   {accelerated:>10,} cycles ({counts['cycles']:,} in the core)")
    print(f"  ratio              {alone / accelerated:>10.0f}")


if __name__ == "__main__":
    if not shutil.which(GCC):
        sys.exit(f"{GCC} is missing; on Debian it is in the package gcc-riscv64-unknown-elf")
    cartpole()
    benchmark()
