"""The counters that energy is priced from, against the enables on the memories' own ports."""

from collections import Counter

import pytest
from amaranth.sim import Simulator

from accel.flows.bundle.target import Target
from accel.hw.build import Contents
from accel.hw.core import lane, scalar
from accel.hw.core.core import Core
from accel.hw.core.ram import ram
from accel.isa.codes import Flag, Op, Space
from accel.isa.datapath import MEMORIES, PORTS, STAGES
from sim.random_designs import design_of
from sim.random_programs import random_program
from sim.scenarios import workbench


def enables_and_counters(target, flags, monkeypatch):
    """Run one step of the core. A write counts once, though it goes to every copy of a memory."""
    program, rams = target.program, []

    def watched(default):
        def watching(m, name, *arguments, **options):
            word = ram(m, name, *arguments, **options)
            rams.append((spaces.get(name, default), options["read"][0], options["write"][0]))
            return word

        return watching

    spaces = {f"{port.name}_memory": port.space for port in PORTS}
    monkeypatch.setattr(lane, "ram", watched(None))
    monkeypatch.setattr(scalar, "ram", watched(Space.SCALAR))
    scalars = [0] * program.machine.scalar_words
    for buffer in program.kernel.stored():
        if buffer.space == Space.SCALAR:
            first = program.addresses[buffer]
            scalars[first : first + buffer.columns] = target.words[buffer.name][0].tolist()
    core = Core(
        program.machine,
        Contents(instructions=program.instructions, words={Space.SCALAR: [scalars]}),
    )
    simulator, enables, counters = Simulator(core), Counter(), {}
    assert len(rams) == sum(map(program.machine.copies, program.machine.spaces))

    async def bench(sim):
        for port, cap in zip(core.caps, target.caps, strict=True):
            sim.set(port, cap)
        sim.set(core.start.payload, flags)
        sim.set(core.start.valid, 1)
        while not sim.get(core.done):
            await sim.tick()
            sim.set(core.start.valid, 0)
            for space, reading, writing in rams:
                memory = MEMORIES[space]
                enables[f"{memory.counter}_reads"] += sim.get(reading)
                writes = sim.get(writing) / len(memory.ports)
                enables[f"{memory.counter}_writes"] += writes
        assert not sim.get(core.fault)
        counters.update({name: sim.get(core.counters[name]) for name in enables})

    simulator.add_clock(1e-8)
    simulator.add_testbench(bench)
    simulator.run()
    return {name: round(count) for name, count in enables.items()}, counters


def test_every_enable_is_counted(monkeypatch):
    network = {"states": 2, "actions": 2, "actor_hidden": 3, "critic_hidden": 5}
    learning = {"critic_iterations": 2, "actor_iterations": 2, "schedule": "hoisted"}
    design = design_of({"network": network, "learning": learning, "hardware": {"lanes": 2}})
    target = Target.of(design, worst_case=True)
    assert not target.program.path().taken.any()
    enables, counters = enables_and_counters(target, 0, monkeypatch)
    predicted = target.program.counts(target.program.path())
    assert enables == counters == {name: predicted[name] for name in counters}
    assert all(counters.values())


@pytest.mark.regress
@pytest.mark.parametrize("seed", range(6))
def test_only_the_beats_behind_a_taken_branch_read_uncounted(seed, monkeypatch):
    target = random_program(workbench(2, 12), seed)
    program = target.program
    enables, counters = enables_and_counters(target, Flag.FIRST, monkeypatch)
    branches = [each.op == Op.BRANCH for each in program.kernel.operations]
    most_taken = program.worst_path.visits[branches].sum() + program.path(Flag.FIRST).taken.sum()
    for name, count in counters.items():
        copies = sum(
            program.machine.copies(space)
            for space, memory in MEMORIES.items()
            if name == f"{memory.counter}_reads"
        )
        # A slot that does not exist is counted, as counts follow from the path, but is not touched.
        least = 0 if name.startswith("table") else count
        assert least <= enables[name] <= count + most_taken * (len(STAGES) - 1) * copies, name
