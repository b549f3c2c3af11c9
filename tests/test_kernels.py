"""The rules for kernels: each refusal names its rule, and what is accepted is safe to run."""

import json
import textwrap
from contextlib import ExitStack, suppress
from random import Random
from types import SimpleNamespace

import numpy as np
import pytest

from accel.compiler import compile_kernel, size_machine
from accel.isa.codes import Condition, Flag, Function, Space
from accel.isa.format import Format
from accel.kernels import Builder, KernelError, Role, View
from accel.kernels.stored import kernel_from_data, kernel_to_data
from accel.model import Model
from accel.model.interpreter import run_step
from accel.support.errors import AccelError
from sim.damaged_kernels import damaged
from sim.random_programs import random_program
from sim.scenarios import workbench

FORMAT = Format(24, 18)


def start():
    """Return a builder, and a buffer of each kind that is ready to read."""
    k = Builder(FORMAT, {"outer": 2, "inner": 3})
    return k, SimpleNamespace(
        state=k.state("state", 0.0, 0.0, 0.0),
        reward=k.state("reward", 0.0),
        action=k.state("action", 0.0),
        bounds=k.setting("bounds", -0.5, 0.5),
        w=k.weights("w", 4, 1, 1.0),
        matrix=k.weights("matrix", 4, 3, 1.0),
        v=k.map(k.vector("v", 4), 1),
    )


def finish(k, b, emit=True, **ports):
    if emit:
        k.map(b.action, b.reward, emit=True)
    usual = {"state": b.state, "reward": b.reward, "value": b.reward, "action": b.action}
    return k.finish(**usual | {"rest_action": [0.0]} | ports)


def inside(*scopes, do=lambda: None):
    with ExitStack() as stack:
        for scope in scopes:
            stack.enter_context(scope)
        do()


def stranger():
    return Builder(FORMAT).state("reward", 0.0)


REFUSALS = [
    ("declare 0.5 as a setting", lambda k, b: k.map(b.v, b.w, 0.5)),
    ("a buffer is needed", lambda k, b: k.dot(b.reward, 1, b.v)),
    ("is a Function", lambda k, b: k.map(b.reward, b.reward, function="tanh")),
    ("has no MAP of two values in weight", lambda k, b: k.map(b.w, b.matrix.part(2), 1, b.w)),
    ("no MAP with scalar memory as a", lambda k, b: k.map(b.v, b.reward)),
    ("no MATVEC with vector memory as b", lambda k, b: k.matvec(b.v, b.w, b.v)),
    ("no CLAMP with 1 as a", lambda k, b: k.clamp(b.reward, 1, 0, 1)),
    ("no SCALAR with vector memory", lambda k, b: k.scalar_dot(b.reward, b.v, b.v)),
    ("hidden memory if", lambda k, b: k.map(b.v, b.w, function=Function.TANH)),
    ("the action is a scalar", lambda k, b: k.map(b.v, b.w, emit=True)),
    ("keep takes 4 × 1", lambda k, b: k.map(b.v, b.w, keep=b.w)),
    ("does not fit 4 × 1", lambda k, b: k.map(k.buffer("s", Space.SUM, 4), b.matrix)),
    ("keep takes", lambda k, b: k.map(k.buffer("s", Space.SUM, 4, 3), b.matrix)),
    ("one column of kept", lambda k, b: k.map(b.matrix, 1, 1, k.buffer("s", Space.SUM, 4, 3))),
    ("does not fit 5 × 1", lambda k, b: k.map(k.vector("long", 5), b.v)),
    ("does not fit 1 × 3", lambda k, b: k.dot(b.reward, b.matrix, b.v)),
    ("does not fit 4 × 1", lambda k, b: k.matvec(k.vector("m", 4, 3), b.matrix, b.state)),
    ("does not fit 1 × 2", lambda k, b: k.scalar_dot(b.reward, b.state, b.bounds)),
    ("has just written", lambda k, b: k.map(b.state.part(1), b.state.part(0, 2))),
    ("has just written", lambda k, b: k.map(b.state, b.state, b.state.part(0, 1))),
    ("only the host writes a setting", lambda k, b: k.map(b.bounds, 0)),
    ("read before it is written", lambda k, b: k.map(b.reward, k.scalars("fresh"))),
    ("a step may not write it", lambda k, b: finish(k, b, value=k.scalars("fresh"))),
    ("cannot reach sum memory", lambda k, b: k.buffer("s", Space.SUM, 4, role=Role.STATE)),
    ("v is declared twice", lambda k, b: k.vector("v", 4)),
    ("must be in a memory", lambda k, b: k.buffer("s", Space.ONE, 1)),
    ("at least one value", lambda k, b: k.vector("none", 0)),
    ("scalars form one row", lambda k, b: k.buffer("s", Space.SCALAR, 2)),
    ("a whole number", lambda k, b: k.vector("half", 2.5)),
    ("words end at", lambda k, b: k.setting("s", float("nan"))),
    ("no setting of its size", lambda k, b: k.state("s", 0.0, follows="bounds")),
    ("for another kernel", lambda k, b: k.map(b.reward, stranger())),
    ("has no columns", lambda k, b: k.map(b.reward, View(b.state.buffer, 3, 1))),
    ("emits its action once", lambda k, b: finish(k, b, emit=False)),
    ("emits its action once", lambda k, b: k.map(b.action, 0, emit=True)),
    (
        "emits its action once",
        lambda k, b: (
            inside(k.when(Flag.FIRST), do=lambda: k.map(b.action, 0, emit=True)),
            finish(k, b, emit=False),
        ),
    ),
    (
        "must not change",
        lambda k, b: (k.map(b.action, 0, emit=True), k.map(b.action, 1), finish(k, b, emit=False)),
    ),
    ("but the action is reward", lambda k, b: finish(k, b, action=b.reward)),
    ("rest_action needs 1", lambda k, b: finish(k, b, rest_action=[0.0, 0.0])),
    ("state must be in scalar memory", lambda k, b: finish(k, b, state=b.w)),
    ("reward is one scalar", lambda k, b: finish(k, b, reward=b.bounds)),
    ("would overwrite bounds", lambda k, b: finish(k, b, state=b.bounds)),
    ("overlap in state", lambda k, b: finish(k, b, reward=b.state.part(2))),
    ("holds no operation", lambda k, b: inside(k.loop("outer"))),
    ("holds no operation", lambda k, b: inside(k.unless(Flag.FIRST))),
    ("finish comes after", lambda k, b: inside(k.loop("outer"), do=lambda: finish(k, b))),
    ("this is in none", lambda k, b: k.leave_within(b.reward, b.bounds)),
    ("not 'other'", lambda k, b: inside(k.loop("other"))),
    ("take one Flag", lambda k, b: k.when(Flag.FIRST | Flag.FROZEN)),
    ("take one Flag", lambda k, b: k.unless(Condition.WITHIN)),
    ("bounds are two", lambda k, b: k.when_within(b.reward, b.state)),
    ("does not fit 1 × 1", lambda k, b: inside(k.when_within(b.state, b.bounds))),
    (
        "nest at most 4",
        lambda k, b: inside(*map(k.loop, ["outer"] * 5), do=lambda: k.map(b.v, 0)),
    ),
    ("0 to 16,383", lambda k, b: Builder(FORMAT, {"long": 1 << 14})),
    ("at most 8 loops", lambda k, b: Builder(FORMAT, dict.fromkeys("abcdefghi", 1))),
    ("are kept for", lambda k, b: Builder(FORMAT, {"loop_1": 1})),
    ("8 to 28 bits", lambda k, b: Builder(Format(32, 16))),
    ("a name in C", lambda k, b: k.scalars("x */ y")),
    ("a name in C", lambda k, b: Builder(FORMAT, {"élan": 1})),
    ("BUFFER_W_WORDS twice", lambda k, b: k.state("w_words", 0.0)),
    ("BUFFER_W twice", lambda k, b: k.state("W", 0.0)),
    ("BUFFER_TABLE twice", lambda k, b: k.state("table", 0.0)),
    ("values; the limit", lambda k, b: k.vector("vast", 1 << 40)),
    ("operations; the limit", lambda k, b: [k.map(b.v, 0) for _ in range(4096)]),
]


@pytest.mark.parametrize(("rule", "mistake"), REFUSALS, ids=[rule for rule, _ in REFUSALS])
def test_a_mistake_is_refused_with_its_rule(rule, mistake):
    k, b = start()
    with pytest.raises(KernelError, match=rule) as caught:
        mistake(k, b)
        finish(k, b)
    assert isinstance(caught.value, AccelError) and isinstance(caught.value, ValueError)


def test_loops_that_would_run_for_days_are_refused():
    data = kernel_to_data(nested(lambda k, b: k.map(b.v, 0), ["outer", "inner", "inner"]))
    with pytest.raises(AccelError, match="past the limit of the 32-bit counters"):
        kernel_from_data(data | {"loops": {"outer": 16_000, "inner": 16_000}})


def test_a_stray_target_is_refused():
    data = kernel_to_data(finish(*start()))
    data["operations"][0]["target"] = 1 << 70
    with pytest.raises(AccelError, match="has a target"):
        kernel_from_data(data)


def nested(do, loops):
    k, b = start()
    inside(*map(k.loop, loops), do=lambda: do(k, b))
    return finish(k, b)


def test_the_builders_own_example_runs():
    example = Builder.__doc__.split("::\n\n")[1].split("\n\n")[0]
    names = {"Builder": Builder, "Flag": Flag, "format": FORMAT}
    exec(textwrap.dedent(example), names)
    assert Model(names["kernel"]).step([1.0, 1.0]).tolist() == [0.25]


def test_scratch_may_be_read_under_the_tests_that_wrote_it():
    k, b = start()
    both, same, lap = (k.scalars(name) for name in ("both", "same", "lap"))
    for sense in (k.when_within, k.unless_within):
        inside(sense(b.reward, b.bounds), do=lambda: k.map(both, 1))
    inside(k.when(Flag.FIRST), do=lambda: k.map(same, both))
    inside(k.when(Flag.FIRST), do=lambda: k.map(b.reward, same))
    with k.unless_within(b.reward, b.bounds):
        with k.loop("outer"):
            k.leave_within(b.reward, b.bounds)
            k.map(b.reward, k.map(lap, 0))
        k.map(b.reward, lap)
    finish(k, b)


def test_a_comparison_is_another_test_in_a_later_lap():
    k, b = start()
    early = k.scalars("early")
    inside(k.when_within(b.reward, b.bounds), do=lambda: k.map(early, 1))
    with k.loop("outer"):
        inside(k.when_within(b.reward, b.bounds), do=lambda: k.map(b.action, early))
        k.map(b.reward, 0)
    with pytest.raises(KernelError, match="early is scratch"):
        finish(k, b)


def outcome(kernel, poison):
    """Step with ``poison`` in all scratch and round the memory. Return all that the host sees."""
    model, rng, seen = Model(kernel), np.random.default_rng(0), []
    code, own, registers, table = model.arrays
    guarded = np.full(3 * len(own), poison)
    memory = guarded[len(own) : 2 * len(own)]
    for flags in [*range(8)] * 2:
        for buffer in kernel.stored(Role.SCRATCH):
            model.raw(buffer)[:] = poison
        memory[:], action = own, np.zeros(kernel.action.columns)
        state, reward = rng.uniform(-1, 1, kernel.state.columns), rng.uniform(-1, 1)
        assert run_step(code, memory, registers, table, state, reward, flags, action)
        own[:] = memory
        seen.append((action, model.value, model.snapshot(), model.take_activity()))
    assert (np.delete(guarded, np.s_[len(own) : 2 * len(own)]) == poison).all()
    return seen


def scratch_kernel(seed):
    """Return a kernel that writes and reads one scratch pair under few, and so related, tests."""
    random, (k, b) = Random(seed), start()
    pair, total = k.scalars("pair", 2), k.state("total", 0.0)

    def block(depth, looping):
        for _ in range(random.randint(1, 3)):
            kind, column = random.randrange(9 if depth < 3 else 6), random.choice([0, 0, 0, 1])
            if kind < 3:
                k.map(pair.part(column, 1), 1)
            elif kind == 3:
                k.map(total, pair.part(column, 1), b.state.part(0, 1))
            elif kind == 4 and looping:
                random.choice([k.leave_within, k.leave_unless_within])(b.reward, b.bounds)
            elif kind < 6:
                k.map(b.reward, b.reward, 1, 1, subtract=True)
            else:
                scopes = [
                    [k.loop("inner")],
                    [k.when(Flag.FIRST), k.unless(Flag.FIRST)],
                    [k.when_within(b.reward, b.bounds), k.unless_within(b.reward, b.bounds)],
                ]
                with random.choice(scopes[kind - 6]):
                    block(depth + 1, looping or kind == 6)

    block(0, False)
    block(0, False)
    k.map(b.action, pair.part(0, 1), emit=True)
    return finish(k, b, emit=False)


def test_no_accepted_kernel_depends_on_old_scratch():
    accepted = []
    for seed in range(400):
        with suppress(KernelError):
            accepted.append(scratch_kernel(seed))
    assert 80 < len(accepted) < 320
    for kernel in accepted:
        np.testing.assert_equal(outcome(kernel, 12_345), outcome(kernel, -54_321))


@pytest.mark.parametrize(
    "seed", [0, *(pytest.param(n, marks=pytest.mark.regress) for n in range(1, 30))]
)
def test_a_damaged_kernel_is_refused_or_safe(seed):
    sound = random_program(workbench(3, 24), seed).program.kernel
    data = json.loads(json.dumps(kernel_to_data(sound)))
    assert kernel_to_data(kernel_from_data(data)) == data
    accepted = [kernel for n in range(250) if (kernel := damaged(sound, 250 * seed + n))]
    assert 20 < len(accepted) < 150
    for kernel in accepted:
        steps = outcome(kernel, 12_345)
        np.testing.assert_equal(steps, outcome(kernel, -54_321))
        program = compile_kernel(kernel, size_machine(kernel, [], 3, {}))
        assert len(program.instructions) == len(kernel.operations)
        longest = max(program.counts(path)["cycles"] for *_, (path, _) in steps)
        assert longest <= program.counts(program.worst_path)["cycles"]
