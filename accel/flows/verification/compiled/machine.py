"""Compiling a cycle for this processor, keeping it on disk, and loading it."""

import json
from pathlib import Path
from typing import Any

import llvmlite
import numpy as np
from llvmlite import binding as llvm

from accel.flows.verification.builds import cached_build
from accel.flows.verification.compiled.cycle import FUNCTION, CycleWriter, Slot
from accel.flows.verification.compiled.netlist import read_netlist
from accel.flows.verification.compiled.operators import OPERATORS
from accel.support.files import digest
from accel.support.yowasp import yowasp_version

_LABEL = "Compiling the Verilog (the first run also compiles Yosys, in about 80 s)"
_PRODUCT = "simulator.npz"


class Machine:
    """``top`` at power-up. While this lives, ``address`` is that of ``void cycle(state)``."""

    def __init__(self, verilog: str | bytes, top: str) -> None:
        llvm.initialize_native_target()
        llvm.initialize_native_asmprinter()
        processor = llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()
        target = llvm.Target.from_default_triple().create_target_machine(*processor, jit=True)
        sources = [digest(path.read_bytes()) for path in sorted(Path(__file__).parent.glob("*.py"))]
        key = top, processor, sources, llvmlite.__version__, yowasp_version("yosys")
        built = cached_build(
            _LABEL, {"design.v": verilog}, key, lambda folder: _build(folder, top, target), _PRODUCT
        )
        with np.load(built) as stored:
            self.state, code, ports = (
                stored["state"],
                stored["code"],
                json.loads(stored["ports"][()]),
            )
        self.inputs, self.outputs = (
            {name: (Slot(*slot), bits) for name, (slot, bits) in each.items()} for each in ports
        )
        """Each port's slot in ``state``, and its width."""
        self._engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), target)
        self._engine.add_object_file(llvm.ObjectFileRef.from_data(code.tobytes()))
        self._engine.finalize_object()
        self.address: int = self._engine.get_function_address(FUNCTION)

    def set(self, name: str, value: int) -> None:
        (offset, size), bits = self.inputs[name]
        self.state.data[offset : offset + size] = (value % (1 << bits)).to_bytes(size, "little")

    def get(self, name: str) -> int:
        (offset, size), _ = self.outputs[name]
        return int.from_bytes(self.state.data[offset : offset + size], "little")


def _build(folder: Path, top: str, target: Any) -> None:
    netlist = read_netlist(folder, top, OPERATORS)
    writer = CycleWriter(netlist)
    module = llvm.parse_assembly(str(writer.module()))
    module.triple, module.data_layout = target.triple, str(target.target_data)
    module.verify()
    # The whole optimiser takes twice as long, and its code is no faster.
    passes = llvm.create_new_module_pass_manager()
    passes.add_instruction_combine_pass()
    passes.run(module, llvm.create_pass_builder(target, llvm.create_pipeline_tuning_options(2)))
    ports = [
        {name: (writer.ports[name], len(bits)) for name, bits in each.items()}
        for each in (netlist.inputs, netlist.outputs)
    ]
    np.savez_compressed(
        folder / _PRODUCT,
        state=np.frombuffer(writer.state, np.uint8),
        code=np.frombuffer(target.emit_object(module), np.uint8),
        ports=json.dumps(ports),
    )
    (folder / "design.json").unlink()
