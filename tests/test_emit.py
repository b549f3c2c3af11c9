"""The Verilog writer: it keeps the design's meaning, other tools accept its text, and it caches."""

import operator
import re
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path
from random import Random

import pyslang
import pytest
from amaranth import Cat, Const, Module, Mux, Shape, Signal
from amaranth.back import rtlil
from amaranth.lib import memory, wiring
from amaranth.lib.wiring import In, Out

import accel
from accel.flows.bundle.target import Target
from accel.hw.build import Build, Contents, SampleRows
from accel.hw.emit import verilog as emitter
from accel.hw.emit.modules import top_ports, write_modules
from accel.hw.emit.verilog import emit_verilog
from accel.hw.shell.top import Top
from accel.isa.codes import Op, Space
from accel.isa.format import Format
from accel.isa.instruction import code_bits
from accel.support.tools import find_tool
from tests.equivalence import proven_equivalent

SMALL = Path(__file__).parent.parent / "designs" / "small.toml"
ALONE = ["interface.standalone=true", "hardware.lanes=3"]
LEAST = Build(
    machine=replace(
        Target.of(accel.load_design(SMALL)).build.machine,
        **{"lanes": 2, "format": Format(8, 4), "max_terms": 3, "rest_action": (3,)},
        **{"weight_rows": 3, "vector_rows": 2, "hidden_rows": 2, "sum_rows": 1},
        **{"scalar_words": 4, "program_words": 4},
    ),
    stream=SampleRows(state=range(1), reward=1, action=range(2, 3)),
)
BINARY = "add sub mul and_ or_ xor eq ne lt le gt ge"


class RandomLogic(wiring.Component):
    """Operators on mixed widths and signs, under nested conditions, into wires and registers."""

    def __init__(self, seed):
        self._seed = seed
        inputs = {f"in_{at}": In(Shape(1 + at % 4, signed=at > 3)) for at in range(8)}
        super().__init__(inputs | {f"out_{at}": Out(1 + at % 7, init=at % 2) for at in range(24)})

    def elaborate(self, platform):
        m, random = Module(), Random(self._seed)
        ports = [getattr(self, name) for name in self.signature.members]
        readable, wires, registers = ports[:8] + ports[-4:], ports[8:-4], ports[-4:]

        def value(depth):
            if not depth:
                return random.choice([*readable, Const(random.randrange(-4, 8))])
            a, b = value(depth - 1), value(random.randrange(depth))
            amount = Cat(b, readable[0])[:2]
            binary = getattr(operator, random.choice(BINARY.split()))(a, b)
            others = [~a, -a, a.any(), a.all(), a.xor(), a.as_signed(), a.as_unsigned(), a[-1]]
            others += [Cat(a, b), Mux(value(0), a, b), a << amount, a >> amount, a[len(a) // 2 :]]
            others += [
                Cat(a).bit_select(amount, 2),
                Cat(a).word_select(amount, 2),
                a[0].replicate(3),
            ]
            result = binary if random.random() < 0.6 else random.choice(others)
            return result if len(result) < 12 else result[:6]

        def assign(target):
            low = random.choice([0, random.randrange(len(target))])
            domain = "sync" if any(target is each for each in registers) else "comb"
            m.d[domain] += target[low : random.choice([len(target), low + 1])].eq(value(3))

        def statements(depth):
            assign(random.choice(wires + 4 * registers))
            if not depth:
                return
            for branch in (lambda: m.If(Cat(value(1))), lambda: m.Elif(Cat(value(1))), m.Else):
                with branch():
                    statements(random.randrange(depth))
            with m.Switch(readable[2]):
                for case in (lambda: m.Case(1, "1-0"), lambda: m.Case("-1-"), m.Default):
                    with case():
                        statements(0)

        for target in wires:
            m.d.comb += target.eq(value(3))
        for _ in range(3):
            statements(2)
        return m


def random_logic(seeds):
    """Return a top with a submodule of random logic for each seed."""

    class Several(wiring.Component):
        def elaborate(self, platform):
            m, outputs = Module(), []
            for seed in seeds:
                m.submodules[f"logic_{seed}"] = logic = RandomLogic(seed)
                ports = [getattr(logic, name) for name in logic.signature.members]
                m.d.comb += Cat(ports[:8]).eq(self.inputs)
                outputs += ports[8:]
            m.d.comb += self.outputs.eq(Cat(outputs))
            return m

    return Several({"inputs": In(20), "outputs": Out(90 * len(seeds))})


@pytest.mark.regress
def test_the_verilog_is_equivalent_to_amaranths_own_netlist(tmp_path):
    assert proven_equivalent(Top(LEAST), emit_verilog(LEAST), LEAST.top, tmp_path)


@pytest.mark.parametrize(
    ("sound", "faulty"),
    [
        ("rdata <= reply_word;", "rdata <= reply_word & 32'h7fffffff;"),
        ("$signed(held_a) * $signed(held_b)", "held_a * held_b"),
        ("after_reset = 1'h1;", "after_reset = 1'h0;"),
    ],
)
@pytest.mark.regress
def test_the_proof_fails_on_a_planted_fault(sound, faulty, tmp_path):
    verilog = emit_verilog(LEAST)
    assert sound in verilog
    assert not proven_equivalent(Top(LEAST), verilog.replace(sound, faulty), LEAST.top, tmp_path)


@pytest.mark.regress
def test_a_larger_standalone_build_is_equivalent_too(tmp_path):
    machine = replace(LEAST.machine, lanes=5, format=Format(10, 6), rest_action=(3, -9))
    machine = replace(machine, weight_rows=7, sum_rows=3, scalar_words=9, program_words=12)
    contents = Contents(
        instructions=tuple(Random(0).getrandbits(60) + at for at in range(9)),
        words={Space.WEIGHT: ((1, -2, 3),) * machine.lanes, Space.SCALAR: ((5, -6),)},
        noise_state=7,
        caps=(2,) * machine.loops,
        frozen=True,
    )
    rows = SampleRows(state=range(3), reward=3, action=range(4, 6))
    build = Build(machine=machine, stream=rows, contents=contents)
    assert proven_equivalent(Top(build), emit_verilog(build), build.top, tmp_path)


@pytest.mark.parametrize(
    "first", [0, *(pytest.param(first, marks=pytest.mark.regress) for first in range(3, 24, 3))]
)
def test_random_logic_keeps_its_meaning(first, tmp_path):
    seeds = range(first, first + 3)
    verilog = write_modules(random_logic(seeds), "random")
    assert proven_equivalent(random_logic(seeds), verilog, "random_top", tmp_path)


def test_what_the_writer_does_not_know_is_refused():
    class Divider(wiring.Component):
        quotient: Out(4)

        def elaborate(self, platform):
            m, count = Module(), Signal(4)
            m.d.sync += [count.eq(count + 1), self.quotient.eq(count // 3)]
            return m

    with pytest.raises(NotImplementedError, match="no operator //"):
        write_modules(Divider(), "divider")


def test_no_name_is_left_to_the_python_version():
    """Amaranth reads names from bytecode, and loses others in ``a, b = f(), g()`` from 3.13 on."""
    top = Top(Target.of(accel.load_design(SMALL, ALONE)).build)
    netlist = rtlil.convert(top, ports=top_ports(top), emit_src=False)
    assert not re.findall(r"wire .* (\\\$\S+)", netlist)


@pytest.mark.parametrize("damage", [lambda text: b"", lambda text: text[:-99], bytes.upper])
def test_a_damaged_cache_entry_is_made_again(damage, tmp_path, monkeypatch):
    monkeypatch.setenv("ACCEL_CACHE", str(tmp_path))
    made = []
    monkeypatch.setattr(emitter, "_write", lambda build: made.append(build) or "module m;\n" * 99)
    verilog = emit_verilog(LEAST)
    assert emit_verilog(LEAST) == verilog and len(made) == 1
    [entry] = (tmp_path / "verilog").iterdir()
    entry.write_bytes(damage(entry.read_bytes()))
    assert emit_verilog(LEAST) == emit_verilog(LEAST) == verilog and len(made) == 2


def test_the_cache_key_covers_every_source_of_the_hardware(tmp_path, monkeypatch):
    package = shutil.copytree(Path(accel.__file__).parent, tmp_path / "accel")
    monkeypatch.setattr(emitter, "_PACKAGE", package)
    sources, keys = [package / "hw/emit/modules.py", package / "hw/shell/top.py"], set()
    for source in sources:
        text = source.read_text()
        for module in re.findall(r"^from accel\.(\S+) import", text, re.M):
            path = package / module.replace(".", "/")
            found = sorted(path.rglob("*.py")) if path.is_dir() else [path.with_suffix(".py")]
            sources += [each for each in found if each not in sources and "support" not in module]
        keys.add(emitter._cache_key(LEAST))
        source.write_text(text + "\n")
    assert len({*keys, emitter._cache_key(LEAST)}) == len(sources) + 1 > 20


@pytest.fixture(scope="module", params=[[], ALONE], ids=["plain", "standalone"])
def verilog(request):
    return Target.of(accel.load_design(SMALL, request.param)).verilog()


def test_each_memory_is_a_module_and_no_table_is_in_an_initial_block(verilog):
    modules = dict(re.findall(r"(?ms)^module (\w+) (.*?)^endmodule", verilog))
    arrays = [name for name, text in modules.items() if re.search(r"reg .*:0\];", text)]
    assert len(arrays) > 3 and all("_unit (" not in modules[name] for name in arrays)
    assert all(f"`ifndef EXTERNAL_{name}\n" in verilog for name in arrays)
    assert ("words[1] = " in verilog) == ("it is for an FPGA" in verilog)


def test_it_reads_like_written_verilog(verilog):
    assert verilog.isascii()
    assert not re.findall(r"(?m)^(?!//).*\nmodule (\w+)", verilog), "these have no comment"
    assert "== OP_HALT" in verilog and "== SPACE_WEIGHT" in verilog
    assert not re.findall(r"\w*(?:_op|_space|function\w*) [=!]= \d.*", verilog)


class Documented(wiring.Component):
    """Counts µs.

    Members
    -------
    go_*, op : In
        Say ``when``.
    done : Out(1)
    """

    go_up: In(1)
    op: In(Op)
    done: Out(1)

    def elaborate(self, platform):
        m, later = Module(), Signal(len(self.op))
        m.d.sync += [later.eq(Mux(self.go_up, self.op, Op.HALT)), self.done.eq(later == 0)]
        return m


def test_comments_and_codes_come_from_the_component():
    text = write_modules(Documented(), "one")
    assert text.startswith("// Counts us.\nmodule one_top (\n  // Say when.\n  input wire go_up,")
    assert f"OP_HALT = {code_bits(Op)}'h{Op.HALT:x};" in text and ": OP_HALT;" in text


class Stores(wiring.Component):
    """A table, and a RAM with a clocked and an unclocked read port."""

    def __init__(self, rows):
        self._rows = rows
        super().__init__({"at": In(2), "word": In(3), "enable": In(1), "found": Out(9)})

    def elaborate(self, platform):
        m, rows = Module(), self._rows
        m.submodules.table = table = memory.Memory(shape=3, depth=4, init=[5, 0, 7, 2])
        m.submodules.store = store = memory.Memory(shape=3, depth=rows, init=[6])
        writer, readers = store.write_port(), [table.read_port(), store.read_port()]
        m.d.comb += [writer.addr.eq(self.word), writer.data.eq(self.word + self.at)]
        m.d.comb += [port.en.eq(self.enable) for port in (writer, *readers)]
        readers.append(store.read_port(domain="comb"))
        m.d.comb += [port.addr.eq(self.at) for port in readers]
        m.d.comb += self.found.eq(Cat(port.data for port in readers))
        return m


@pytest.mark.parametrize("rows", [1, 4])
def test_memories_keep_their_meaning(rows, tmp_path):
    verilog = write_modules(Stores(rows), "stores")
    assert proven_equivalent(Stores(rows), verilog, "stores_top", tmp_path)


@pytest.mark.parametrize(
    ("ours", "theirs"), [("", "`timescale 1ns / 1ns\n"), ("`define NO_TIMESCALE\n", "")]
)
def test_slang_accepts_it_beside_a_file_with_or_without_a_timescale(verilog, ours, theirs):
    compilation = pyslang.ast.Compilation()
    for text in (ours + verilog, theirs + "module other; endmodule\n"):
        compilation.addSyntaxTree(pyslang.syntax.SyntaxTree.fromText(text))
    errors = [each for each in compilation.getAllDiagnostics() if each.isError()]
    assert not errors, pyslang.DiagnosticEngine.reportAll(compilation.sourceManager, errors)


def test_verilator_has_nothing_to_say(verilog, tmp_path):
    """Any version will do for lint, also one that is too old to simulate with."""
    fetched = find_tool("verilator")
    programs = {shutil.which("verilator"), fetched and fetched.program("verilator")} - {None}
    if not programs:
        pytest.skip("Verilator is not installed")
    (tmp_path / "top.v").write_text(verilog)
    for program in programs:
        command = [program, "--lint-only", "-Wall", "top.v"]
        run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert (run.returncode, run.stderr) == (0, "")
