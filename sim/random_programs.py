"""Seeded random kernels: operand routes, hazards and branches that no algorithm happens to use."""

from contextlib import nullcontext, suppress
from random import Random

import numpy as np

from accel.flows.regression.guests import Sketch
from accel.isa.codes import Flag, Function, Space
from accel.kernels import KernelError, Role, View

LOOPS = ("critic", "actor", "third", "fourth", "fifth", "sixth", "seventh", "eighth")


class _Writer:
    def __init__(self, host, random):
        caps = [random.randint(0, 3) for _ in range(host.program.machine.loops)]
        self.k = k = Sketch(host, dict(zip(LOOPS, caps, strict=False)))
        self.loops = LOOPS[: len(caps)]
        self.random, machine, lanes = random, k.machine, k.machine.lanes
        self.length = min(random.randint(1, 3 * lanes), k.machine.max_terms)
        self.columns = random.randint(2, 3)
        self.views = [k.ports["state"], k.ports["reward"]]
        for space in (Space.WEIGHT, Space.VECTOR, Space.SCALAR):
            self.views += [self.new(space, 1), self.new(space, self.columns)]
        self.views.append(k.new(Space.SCALAR, 1, max(2, k.machine.actions)))
        # The host cannot load these two memories, so the program fills them before any branch.
        self.hidden, self.sums = self.new(Space.HIDDEN, self.columns), self.new(Space.SUM, 1)
        k.map(
            self.hidden, self.vector(self.columns), function=random.choice(machine.lane_functions)
        )
        k.map(self.sums, self.vector(1), self.scalar(1))
        self.views.append(self.hidden)
        self.kinds = ["map"] * 4 + ["matvec", "dot", "scalar"] * 2 + ["terms", "clamp", "noise"]
        self.kinds += ["uniform"] * machine.draws_uniform
        if machine.most_members > 1:
            self.kinds += ["stack"] * 4
            self.members = random.randint(2, min(machine.most_members, 5))
            self.pools = [self.new(Space.VECTOR, self.members) for _ in range(2)]
            self.scalar_pools = [self.new(Space.SCALAR, 9 * self.members // 2) for _ in range(2)]
        if machine.table_words:
            self.kinds += ["fetch", "store"]
            slots = random.randint(1, min(machine.table_words // 4, 5))
            self.table = k.new(Space.TABLE, slots, 4)
            self.slots = k.buffer("slots", Space.SCALAR, 1, 5, role=Role.STATE)

    def new(self, space, columns):
        return self.k.new(space, 1 if space == Space.SCALAR else self.length, columns)

    def pick(self, columns, scalar):
        """Return some columns of an earlier value, most likely a recent one."""
        fitting = [
            view
            for view in self.views
            if (view.buffer.space == Space.SCALAR) == scalar and view.columns >= columns
        ]
        view = self.random.choice(fitting[-self.random.choice([1, 3, len(fitting)]) :])
        return view.part(self.random.randint(0, view.columns - columns), columns)

    def vector(self, columns):
        return self.pick(self.random.choice([1, columns, columns]), scalar=False)

    def scalar(self, columns):
        return self.pick(self.random.choice([1, columns, columns]), scalar=True)

    def compute(self):
        """Add one operation, drawing again until the builder accepts it."""
        while True:
            with suppress(KernelError):
                self.views.append(self.attempt())
                return

    def attempt(self):
        k, pick = self.k, self.random.choice
        columns = pick([1, self.columns])
        kind = pick(self.kinds)
        if kind in ("map", "matvec"):
            return self.in_lanes(kind, columns, self.options(k.machine.lane_functions))
        if kind == "stack":
            return self.on_stacks()
        if kind in ("fetch", "store"):
            fields = self.table.part(pick(range(5 - columns)), columns)
            slot = self.slots.part(pick(range(5)), 1)
            if kind == "fetch":
                return self.emit(k.fetch, Space.SCALAR, columns, fields, slot)
            k.store(fields, slot, values := self.pick(columns, scalar=True))
            return values
        options = self.options(k.machine.scalar_functions)
        c = pick([0, 1, self.scalar(columns), self.scalar(columns)])
        if kind == "dot":
            a, b = self.pick(columns, scalar=False), pick([1, *[self.vector(columns)] * 4])
            if columns == 1 and pick([False, True]):
                options["keep"] = self.pick(1, scalar=False)
            return self.emit(k.dot, Space.SCALAR, columns, a, b, c, **options)
        a, b = self.scalar(columns), self.scalar(columns)
        if kind == "scalar":
            return self.emit(k.map, Space.SCALAR, columns, a, pick([1, b, b]), c, **options)
        if kind == "terms":
            a, b = (self.pick(self.columns, scalar=True) for _ in range(2))
            return self.emit(k.scalar_dot, Space.SCALAR, 1, pick([1, a, a]), b, c, **options)
        if kind == "clamp":
            return self.emit(k.clamp, Space.SCALAR, columns, a, b, self.scalar(columns))
        return self.emit(getattr(k, kind), Space.SCALAR, columns)

    def options(self, functions):
        function = self.random.choice([Function.NONE] * (len(functions) + 3) + list(functions))
        return {"subtract": self.random.choice([False, True]), "function": function}

    def on_stacks(self):
        """Add an operation on stacks, and return the first member of its result."""
        k, random, members = self.k, self.random, self.members
        pick, columns = random.choice, random.choice([1, self.columns])

        def vectors():
            return pick(self.pools).stacked(members)

        def scalars(columns, shared=True, transposed=False):
            if shared and columns <= self.columns and random.random() < 0.25:
                return self.scalar(columns)
            count, width = (columns, members) if transposed else (members, columns + pick([0, 1]))
            rows = pick(self.scalar_pools).part(pick([0, 1]), count * width).stacked(count)
            return rows.transposed() if transposed else rows.part(width - columns)

        matrix, terms = self.pick(columns, scalar=False), scalars(columns, transposed=pick([0, 1]))
        in_lanes, options = (
            {"subtract": pick([False, True])},
            self.options(k.machine.scalar_functions),
        )
        addend, result = pick([0, 1, scalars(columns)]), scalars(columns, shared=False)
        ways = [
            lambda: k.map(vectors(), pick([vectors(), matrix]), scalars(1), vectors(), **in_lanes),
            lambda: k.matvec(vectors(), matrix, terms, pick([0, self.vector(1)]), **in_lanes),
            lambda: k.dot(result, matrix, vectors(), addend, **options),
            lambda: k.map(result, scalars(columns), scalars(1), addend, **options),
            lambda: k.scalar_dot(scalars(1, False), pick([1, scalars(columns)]), terms, **options),
            lambda: k.clamp(result, scalars(columns), scalars(1), addend),
        ]
        if k.machine.table_words:
            slots = self.slots.part(0, members).stacked(members)
            ways.append(lambda: k.fetch(result, self.table.part(0, columns), slots))
        return pick(ways)().first

    def in_lanes(self, kind, columns, options):
        k, pick = self.k, self.random.choice
        if kind == "map":
            operation, results = k.map, columns
            a = pick([0, 1, *[self.vector(columns)] * 10])
            b = pick([1, self.scalar(columns), self.vector(columns), self.vector(columns)])
        else:
            operation, results = k.matvec, 1
            a, b = self.pick(columns, scalar=False), self.scalar(columns)
        c = pick([0, 1, *[self.vector(results)] * 3, *[self.sums] * (results == 1)])
        if results == 1 and self.random.random() < 0.25:
            options["keep"] = self.sums
        if options["function"]:
            result = self.hidden.part(self.random.randint(0, self.columns - results), results)
            return self.emit(operation, result, results, a, b, c, **options)
        space = pick([Space.WEIGHT, Space.VECTOR])
        return self.emit(operation, space, results, a, b, c, **options)

    def emit(self, operation, result, columns, *operands, **options):
        """Add ``operation``. ``result`` is a view, or the space of one: new, or over an operand."""
        k = self.k
        if isinstance(result, Space) and self.random.random() < 0.4:
            used = [each.buffer for each in operands if isinstance(each, View)]
            if fitting := [
                each for each in used if each.space == result and each.columns >= columns
            ]:
                buffer = self.random.choice(fitting)
                result = View(buffer, self.random.randint(0, buffer.columns - columns), columns)
        before = dict(k._buffers)
        try:
            view = self.new(result, columns) if isinstance(result, Space) else result
            return operation(view, *operands, **options)
        except KernelError:
            k._buffers = before
            raise

    def bounds(self):
        return self.scalar(1), self.pick(2, scalar=True)

    def condition(self):
        k, pick = self.k, self.random.choice
        on_caps = k.when_capped_at_zero, k.unless_capped_at_zero
        on_caps += k.when_capped_at_one, k.unless_capped_at_one
        senses, arguments = pick(
            [
                ((k.when, k.unless), [pick(list(Flag))]),
                ((k.when, k.unless), [pick(list(Flag))]),
                ((k.when_within, k.unless_within), self.bounds()),
                (on_caps, [pick(self.loops)]),
            ]
        )
        return pick(senses)(*arguments)

    def block(self, levels=0, depth=0):
        """Add an operation, or a loop or a condition round some blocks."""
        k, random = self.k, self.random
        blocks = ["condition", "loop", "loop"] * (depth < 4)
        kind = random.choice(["plain"] * (1 + depth) + blocks)
        looping = kind == "loop" and levels < k.machine.loop_levels
        if looping:
            scope = k.loop(random.choice(self.loops))
        else:
            scope = nullcontext() if kind == "plain" else self.condition()
        with scope:
            for _ in range(random.randint(1, 3 if kind != "plain" else 2)):
                if levels + looping and random.random() < 0.15:
                    random.choice([k.leave_within, k.leave_unless_within])(*self.bounds())
                elif kind == "plain":
                    self.compute()
                else:
                    self.block(levels + looping, depth + 1)

    def write(self, blocks):
        k, acts_after = self.k, self.random.randrange(blocks)
        for block in range(blocks):
            self.block()
            if block == acts_after:
                action = k.ports["action"]
                k.clamp(action, *(self.scalar(action.columns) for _ in range(3)), emit=True)
        k.map(self.new(Space.VECTOR, self.columns), self.hidden)
        k.map(self.new(Space.VECTOR, 1), self.vector(1), self.scalar(1), self.sums)
        return k


def random_program(host, seed):
    """Return a target that runs a random kernel on ``host``'s hardware."""
    random, generator = Random(seed), np.random.default_rng(seed)
    format = host.program.machine.format

    def words_of(buffer):
        """Mostly values near ±1, so that sums seldom saturate; and some of every size."""
        shape = (buffer.length, buffer.columns)
        if buffer.name == "slots":
            return generator.choice([0, 0, 1, 1, 2, 3, 4, -1, format.word_min], shape)
        usual = generator.integers(-1 << format.frac_bits, 1 << format.frac_bits, shape)
        sizes = generator.integers(0, format.word_bits, shape)
        any_size = generator.integers(format.word_min, format.word_max, shape) >> sizes
        corners = generator.choice([format.word_min, format.word_max, 0, 1, -1], shape)
        return np.choose(
            generator.choice([0] * 6 + [1] * 3 + [2], shape), [usual, any_size, corners]
        )

    for blocks in [*range(8, 1, -1), *[1] * 20]:
        sketch = _Writer(host, random).write(blocks)
        if target := sketch.target(words_of, random.randrange(1, 1 << 32)):
            return target
    raise ValueError("the host's memories are too small")
