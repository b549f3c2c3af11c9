"""Functional coverage: what the regressions must exercise, and what a run did exercise."""

from itertools import product

from accel.algorithms.adhdp.settings import SCHEDULES
from accel.flows.regression.extremes import SATURATION_PATHS
from accel.flows.verification.run import loop_outcomes
from accel.isa.codes import ARITHMETIC_OPS, LANE_OPS, Condition, Flag, Function, Op
from accel.isa.counters import counters
from accel.isa.datapath import ROUTES
from accel.kernels.outline import Block, loops_in
from sim.random_designs import ACTIVATIONS, FORMS

LOOPS = ("critic", "actor")
SUPERVISOR = (
    "quiet",
    "wakes",
    "trims",
    "learns",
    "promotes",
    "rolls back",
    "rolls back at the envelope",
    "outside while quiet",
    "frozen while exploring",
    "goes quiet",
)
_LANE_ROUTES = {key: sorted(spaces) for key, spaces in ROUTES[Op.MAP]._asdict().items()}
_LEVELS = (1, 2, 3)


def _bins(group, *axes):
    return [f"{group}: {' '.join(_name(part) for part in parts)}" for parts in product(*axes)]


def _name(part):
    return getattr(part, "name", str(part))


BINS = [
    *_bins("instruction", Op),
    *_bins("sign", ARITHMETIC_OPS, ("add", "subtract")),
    *_bins("activation", ARITHMETIC_OPS, Function),
    *_bins("kept sum", (*LANE_OPS, Op.DOT)),
    *_bins("stack", (*ARITHMETIC_OPS, Op.CLAMP, Op.FETCH)),
    *_bins("transposed", (Op.MATVEC, Op.SCALAR)),
    *(name for key, spaces in _LANE_ROUTES.items() for name in _bins("lane route", [key], spaces)),
    *_bins("branch", Condition, ("taken", "not taken")),
    *_bins("loop", LOOPS, ("skipped", "left_early", "at_cap")),
    *_bins("loops deep", _LEVELS, ("repeated", "left", "block run", "block skipped")),
    *_bins(
        "nesting", ("same start", "same end", "left from a condition", "loop skipped in a loop")
    ),
    *_bins("algorithm loop", FORMS, SCHEDULES, LOOPS, ("skipped", "left_early", "at_cap")),
    *_bins("algorithm", FORMS, SCHEDULES, ACTIVATIONS),
    *_bins("supervisor", ("one action", "several actions"), SUPERVISOR),
    *_bins("prediction", ("td0", "monte-carlo"), ("sgd", "momentum")),
    *_bins("saturation", SATURATION_PATHS, ("high", "low")),
    *_bins("counter", counters(LOOPS)),
    *_bins("lanes", (1, 2, 3, 8, 9, 16, 64)),
    *_bins("word bits", range(8, 29)),
]


def program_bins(target, tally):
    """Return the bins that the hardware went through, in a run whose counters all agreed."""
    kernel, machine = target.program.kernel, target.program.machine
    hit = [*_bins("lanes", [machine.lanes]), *_bins("word bits", [machine.format.word_bits])]
    hit += _bins("counter", [name for name, total in tally.measured.items() if total])
    for operation, visits, taken in zip(kernel.operations, *tally.path, strict=True):
        if not visits:
            continue
        op = [operation.op]
        hit += _bins("instruction", op) + _bins("activation", op, [Function(operation.function)])
        hit += _bins("sign", op, ["subtract" if operation.subtract else "add"])
        hit += _bins("kept sum", op) * bool(operation.keep)
        hit += _bins("stack", op) * (operation.members > 1)
        hit += _bins("transposed", op) * (operation.b.spacing > 1)
        if operation.op in LANE_OPS:
            for key in _LANE_ROUTES:
                hit += _bins("lane route", [key], [getattr(operation, key).space])
        if operation.op == Op.BRANCH:
            ways = ["taken"] * bool(taken) + ["not taken"] * bool(taken < visits)
            hit += _bins("branch", [operation.condition], ways)
    return {*hit, *_nesting_bins(kernel.outline, tally.path)}


def _nesting_bins(outline, path, loops=(), conditional=False):
    """Yield what happened inside ``loops``, which are those round ``outline``."""
    visits, taken = path
    deep = [len(loops)]
    for item in outline:
        if not isinstance(item, Block):
            if taken[item]:
                yield from _bins("loops deep", deep, ["left"])
                yield from _bins("nesting", ["left from a condition"] * conditional)
        elif item.loop is None:
            ways = ["block run"] * bool(taken[item.start] < visits[item.start])
            yield from _bins("loops deep", deep, ways + ["block skipped"] * bool(taken[item.start]))
            if loops and taken[item.start] and any(loops_in(item.body)):
                yield "nesting: loop skipped in a loop"
            yield from _nesting_bins(item.body, path, loops, conditional=True)
        else:
            # Its entries are at most the visits of whatever holds it.
            entries = visits[loops[-1].start] if loops else visits[-1]
            shared = loops and loops[-1].start == item.start
            if visits[item.stop - 1] > (visits[loops[-1].stop - 1] if shared else entries) > 0:
                yield from _bins("loops deep", [len(loops) + 1], ["repeated"])
                yield from _bins("nesting", ["same start"] * bool(shared))
                if loops and loops[-1].stop == item.stop + 1:
                    yield "nesting: same end"
            yield from _nesting_bins(item.body, path, (*loops, item))


def design_bins(target, tally):
    """Return ``program_bins``, and those of the algorithm that ``target`` runs."""
    design, hit = target.design, program_bins(target, tally)
    if prediction := getattr(design, "prediction", None):
        return hit | set(_bins("prediction", [prediction.method], [prediction.optimizer]))
    algorithm = [design.learning.form], [design.learning.schedule]
    hit.update(_bins("algorithm", *algorithm, [design.network.activation]))
    return hit | loop_bins(design, loop_outcomes(tally, target.program.kernel.loops))


def supervisor_bins(target, sample, before, after, counters):
    """Return the bins of one step, from what the hardware showed before and after it."""
    rose = {name for name in after if after[name] > before[name]}
    exploring, frozen = before["exploring"], sample.flags & Flag.FROZEN
    learnt = counters["critic_iterations"] and counters["actor_iterations"]
    happened = {
        "quiet": not (after["awake"] or counters["weight_writes"] or frozen),
        "wakes": {"awake", "wakes"} <= rose,
        "trims": exploring and not frozen and not counters["weight_writes"],
        "learns": exploring and learnt,
        "promotes": "promotions" in rose,
        "rolls back": "rollbacks" in rose and not after["outside"],
        "rolls back at the envelope": {"rollbacks", "outside"} <= rose,
        "outside while quiet": after["outside"] and not after["awake"],
        "frozen while exploring": exploring and frozen,
        "goes quiet": before["awake"] and not after["awake"],
    }
    actions = "one action" if target.program.machine.actions == 1 else "several actions"
    return set(_bins("supervisor", [actions], [name for name in SUPERVISOR if happened[name]]))


def loop_bins(design, loops):
    """Return the bins of ``loops``, as ``Verification.loops`` gives them."""
    algorithm, hit = ([design.learning.form], [design.learning.schedule]), set()
    for name, outcomes in loops.items():
        loop, seen = [name], [outcome for outcome, steps in outcomes.items() if steps]
        hit.update(_bins("loop", loop, seen), _bins("algorithm loop", *algorithm, loop, seen))
    return hit
