"""The rules for a whole kernel. One that keeps them ends, and runs alike on model and hardware."""

import re
from collections import Counter
from weakref import WeakSet

from accel.isa.codes import Op, Space
from accel.isa.counters import COUNTER_BITS
from accel.isa.datapath import MEMORIES
from accel.isa.format import Format
from accel.isa.machine import CAP_BITS, MAX_ACTIONS, MAX_LOOPS, MAX_SHOWN_COUNTS, MAX_SHOWN_FLAGS
from accel.kernels.errors import KernelError
from accel.kernels.ir import Buffer, Kernel, Role, Shown
from accel.kernels.routing import check_operation
from accel.kernels.scratch import check_scratch

MAX_WEIGHTS = 4_000_000
MAX_VALUES = 4 * MAX_WEIGHTS
MAX_OPERATIONS = MAX_BUFFERS = 4096
# The model sums in int64, and multiplies 32-bit halves.
MAX_ACCUMULATOR_BITS = 64
MIN_WORD_BITS, MAX_WORD_BITS, MIN_FRAC_BITS = 8, 28, 3
MAX_NAME_LENGTH = 48

_NAME = re.compile(r"[A-Za-z][A-Za-z0-9]*(_[A-Za-z0-9]+)*")
# It goes into a C comment and a Markdown table as it is.
_MEANING = re.compile(r"[A-Za-z0-9 ,.;:()'%=+_-]{1,200}")
# Names in the C header that a buffer's or a loop's could repeat, without their prefix.
_HEADER_NAMES = ("BUFFER_TABLE", "MAX_CAP")

_passed: WeakSet[Kernel] = WeakSet()


def checked(kernel: Kernel) -> Kernel:
    """Return ``kernel``, or raise ``KernelError`` with the first rule that it breaks."""
    if kernel not in _passed:
        check_format(kernel.format)
        check_loops(kernel.loops)
        for buffer in kernel.buffers:
            check_buffer(buffer, kernel.format)
        for operation in kernel.operations:
            check_operation(operation)
        check_whole(kernel)
    return kernel


def check_format(format: Format) -> None:
    word_bits, frac_bits = format.word_bits, format.frac_bits
    if not (MIN_WORD_BITS <= word_bits <= MAX_WORD_BITS and frac_bits >= MIN_FRAC_BITS):
        raise KernelError(
            f"a word has {MIN_WORD_BITS} to {MAX_WORD_BITS} bits, {MIN_FRAC_BITS} or more of them "
            f"after the point, and not {format}"
        )
    if frac_bits > word_bits - 2:
        raise KernelError(f"{format} words cannot hold 1.0")
    if not 0 <= format.dropped_bits <= min(frac_bits, word_bits - MIN_WORD_BITS):
        raise KernelError(f"a factor in {format} cannot lose {format.dropped_bits} bits")


def check_loops(loops: dict[str, int]) -> None:
    if len(loops) > MAX_LOOPS:
        raise KernelError(f"a kernel names at most {MAX_LOOPS} loops, not {len(loops)}")
    for name, cap in loops.items():
        _check_name(name)
        if re.fullmatch(r"loop_\d+", name, re.IGNORECASE):
            raise KernelError(f"names like {name} are kept for the loops that a kernel leaves out")
        if not 0 <= cap < 1 << CAP_BITS:
            raise KernelError(f"the cap of {name} is 0 to {(1 << CAP_BITS) - 1:,}, not {cap:,}")


def check_buffer(buffer: Buffer, format: Format) -> None:
    name, memory = buffer.name, MEMORIES.get(buffer.space)
    _check_name(name)
    if memory is None:
        raise KernelError(f"{name} must be in a memory, and {buffer.space!r} is none")
    is_scalar, slots = buffer.space == Space.SCALAR, format.word_max
    if buffer.length < 1 or buffer.columns < 1 or (buffer.length > 1 and is_scalar):
        raise KernelError(
            f"{name} is {buffer.length} × {buffer.columns}, but a buffer holds at least one value, "
            "and scalars form one row"
        )
    if buffer.shown:
        _check_shown(buffer)
    if buffer.space == Space.TABLE and (buffer.role != Role.STATE or buffer.length > slots):
        raise KernelError(f"the table {name} must be state, with at most {slots:,} slots")
    if buffer.role == Role.SCRATCH:
        return
    if not memory.on_bus:
        raise KernelError(
            f"{name} outlives a step, so the host must load it, but the host cannot reach "
            f"{buffer.space.name.lower()} memory"
        )
    limit = format.limit
    for values in (buffer.initial, buffer.worst_case or (0.0,)):
        if len(values) not in (1, buffer.columns):
            raise KernelError(f"{name} has {buffer.columns} columns, but {len(values)} values")
        for value in values:
            if not -limit <= value < limit:
                raise KernelError(
                    f"{name} would be {value:g}, but {format} words end at ±{limit:g}; "
                    "change it, or lower hardware.frac_bits"
                )
    if not 0 <= buffer.spread < 1 << MAX_WORD_BITS:
        raise KernelError(f"{name} cannot be drawn from within ±{buffer.spread:g}")


def _check_shown(buffer: Buffer) -> None:
    if (buffer.space, buffer.columns, buffer.role) != (Space.SCALAR, 1, Role.STATE):
        raise KernelError(f"{buffer.name} is shown, so it must be one scalar of state")
    if not _MEANING.fullmatch(buffer.meaning):
        raise KernelError(
            f"the meaning of {buffer.name} is 1 to 200 letters, digits, spaces and ,.;:()'%=+_- "
            f"and not {buffer.meaning!r:.80}"
        )


def check_whole(kernel: Kernel) -> None:
    """Check what no single buffer or operation shows. Each of those has been checked."""
    _check_size(kernel)
    _check_references(kernel)
    _check_header_names(kernel)
    _check_work(kernel)
    _check_ports(kernel)
    _check_action(kernel)
    check_scratch(kernel)
    _passed.add(kernel)


def _check_name(name: str) -> None:
    if not (isinstance(name, str) and len(name) <= MAX_NAME_LENGTH and _NAME.fullmatch(name)):
        raise KernelError(
            f"{name!r:.80} cannot be a name in C: use up to {MAX_NAME_LENGTH} letters, digits and "
            "single underscores between them, starting with a letter"
        )


def _check_size(kernel: Kernel) -> None:
    weights = sum(each.length * each.columns for each in kernel.stored(Role.WEIGHT))
    if weights > MAX_WEIGHTS:
        raise KernelError(f"the network has {weights:,} weights; the limit is {MAX_WEIGHTS:,}")
    for what, size, limit in (
        ("values", sum(each.length * each.columns for each in kernel.buffers), MAX_VALUES),
        ("buffers", len(kernel.buffers), MAX_BUFFERS),
        ("operations", len(kernel.operations), MAX_OPERATIONS),
        ("actions", kernel.action.columns, MAX_ACTIONS),
        ("shown flags", len(kernel.shown(Shown.FLAG)), MAX_SHOWN_FLAGS),
        ("shown counts", len(kernel.shown(Shown.COUNT)), MAX_SHOWN_COUNTS),
    ):
        if size > limit:
            raise KernelError(f"the kernel has {size:,} {what}; the limit is {limit:,}")
    word_bits = kernel.format.word_bits
    most = (1 << (MAX_ACCUMULATOR_BITS + 1 - 2 * word_bits)) - 2
    if kernel.max_terms > most:
        raise KernelError(
            f"a layer has {kernel.max_terms} inputs, but sums of {word_bits}-bit words hold at "
            f"most {most}; lower hardware.word_bits"
        )


def _check_references(kernel: Kernel) -> None:
    named = {buffer.name: buffer for buffer in kernel.buffers}
    if len(named) < len(kernel.buffers):
        raise KernelError("two buffers have the same name")
    views = [kernel.state, kernel.reward, kernel.value, kernel.action]
    for operation in kernel.operations:
        views += operation.reads + operation.writes
        if operation.target and not (operation.repeat or operation.op == Op.BRANCH):
            raise operation.refused("only a branch or the end of a loop has a target")
        names_loop = operation.loop or operation.repeat or operation.condition.cap_below
        if names_loop and not 0 <= operation.loop < len(kernel.loops):
            raise operation.refused(f"the kernel has no loop number {operation.loop}")
    for buffer, start, columns in views:
        if named.get(buffer.name) is not buffer:
            raise KernelError(f"{buffer.name} was declared for another kernel")
        if not 0 <= start < start + columns <= buffer.columns:
            raise KernelError(f"{buffer.name} has no columns {start} to {start + columns - 1}")
    for buffer in kernel.buffers:
        if buffer.follows:
            leader = named.get(buffer.follows)
            if not leader or (leader.role, leader.columns) != (Role.SETTING, buffer.columns):
                raise KernelError(
                    f"{buffer.name} follows {buffer.follows!r:.80}, which is no setting of its size"
                )


def _check_header_names(kernel: Kernel) -> None:
    names = list(_HEADER_NAMES)
    for buffer in kernel.stored():
        names += f"BUFFER_{buffer.name}".upper(), f"BUFFER_{buffer.name}_WORDS".upper()
    for name in (buffer.name.upper() for buffer in kernel.shown()):
        names += f"SHOWN_{name}", f"KERNEL_STATUS_{name}", f"REG_{name}_COUNT"
    for loop in map(str.upper, kernel.loops):
        names += f"{loop}_CAP", f"{loop}_CAP_CYCLES", f"REG_{loop}_CAP"
    if len(set(names)) < len(names):
        twice = Counter(names).most_common(1)[0][0]
        raise KernelError(f"the C header would define {twice} twice; rename a buffer or a loop")


def _check_work(kernel: Kernel) -> None:
    """Keep a step countable by the chip, and so within seconds on the model."""
    products = [each.products for each in kernel.operations]
    for start, stop, loop, *_ in kernel.loop_blocks:
        laps = max(kernel.caps[loop or 0], 1)
        products[start:stop] = [each * laps for each in products[start:stop]]
    if sum(products) >> COUNTER_BITS:
        raise KernelError(
            f"one step would count {sum(products):,} products, past the limit of the "
            f"{COUNTER_BITS}-bit counters; use a smaller network or lower iteration caps"
        )


def _check_ports(kernel: Kernel) -> None:
    for name in ("state", "reward", "value", "action"):
        buffer, _, columns = getattr(kernel, name)
        if buffer.space != Space.SCALAR:
            raise KernelError(f"the {name} must be in scalar memory, and {buffer.name} is not")
        if name in ("reward", "value") and columns != 1:
            raise KernelError(f"the {name} is one scalar, not {columns} of {buffer.name}")
        if name in ("state", "reward") and buffer.role in (Role.SETTING, Role.WEIGHT):
            raise KernelError(f"each sample's {name} would overwrite {buffer.name}")
    if kernel.state.overlaps(kernel.reward):
        raise KernelError(f"the state and the reward overlap in {kernel.state.buffer.name}")


def _check_action(kernel: Kernel) -> None:
    operations, action, limit = kernel.operations, kernel.action, kernel.format.limit
    emits = [position for position, each in enumerate(operations) if each.emit]
    if len(emits) != 1 or emits[0] not in kernel.outline:
        raise KernelError(
            "every step emits its action once: give emit=True to one operation, outside all loops "
            "and conditions"
        )
    if operations[emits[0]].result.view != action:
        raise operations[emits[0]].refused(f"it emits, but the action is {action.buffer.name}")
    for later in operations[emits[0] + 1 :]:
        if any(map(action.overlaps, later.writes)):
            raise later.refused("the action must not change once it has been emitted")
    rest = kernel.rest_action
    if len(rest) != action.columns or not all(-limit <= value < limit for value in rest):
        raise KernelError(
            f"rest_action needs {action.columns} values within ±{limit:g}, not {rest!r:.80}"
        )
