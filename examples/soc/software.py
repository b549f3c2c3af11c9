"""The same step in C, for the processor alone: the accelerator's kernel as plain loops.

Every size is a constant and every helper is inlined. It keeps no counters, and its results are the
accelerator's, bit for bit. It covers what designs/medium.toml needs: tanh, no noise, and no
loop inside another; with operands of a whole word.
"""

from accel.flows.bundle.target import Target
from accel.isa.codes import Function, Index, Op, Space
from accel.isa.format import TABLE_GUARD_BITS, Words, tanh_table
from accel.kernels.ir import Operand, Operation, View

_FUNCTIONS = {Function.NONE: "", Function.TANH: "tanh_word"}


def software_source(target: Target) -> str:
    """Return C that defines ``software_step`` and ``software_save``, with ``target``'s words."""
    kernel, format = target.program.kernel, target.program.kernel.format
    lines = [
        "#include <stdint.h>",
        f"static const uint32_t TANH_TABLE[] = {{{_listed(tanh_table(format))}}};",
        f"#define OFFSET_BITS {format.table_offset_bits}",
        f"#define LAST_POSITION {(1 << format.table_offset_bits + format.table_index_bits) - 1}",
        f"#define GUARD_BITS {TABLE_GUARD_BITS}",
        '#include "arithmetic.h"',
    ]
    for buffer in kernel.buffers:
        kind = "int64_t" if buffer.space == Space.SUM else "int32_t"
        words = _listed(target.words[buffer.name].T) if buffer.name in target.words else 0
        lines.append(
            f"static {kind} {buffer.name}_[{buffer.length * buffer.columns}] = {{{words}}};"
        )

    lines.append("void software_save(int32_t *words) {")
    for buffer in kernel.stored():
        lines.append(_each("i", buffer.length * buffer.columns, f"*words++ = {buffer.name}_[i];"))
    lines += [
        "}",
        "void software_step(const int32_t *state, int32_t reward, uint32_t flags, int32_t *action)",
        "{",
        *(f"int laps_{loop.stop} = 0;" for loop in kernel.loop_blocks),
        _each("j", kernel.state.columns, f"{_element(kernel.state, 'j')} = state[j];"),
        f"{_element(kernel.reward, '0')} = reward;",
    ]
    for at, operation in enumerate(kernel.operations):
        lines.append(f"at_{at}: {_statement(operation, kernel.caps)}")
        if operation.repeat:
            cap = kernel.caps[operation.loop]
            lines.append(f"if (++laps_{at + 1} < {cap}) goto at_{operation.target};")
    lines += [
        _each("j", kernel.action.columns, f"action[j] = {_element(kernel.action, 'j')};"),
        "}",
    ]
    return "\n".join(lines) + "\n"


def _statement(operation: Operation, caps: tuple[int, ...]) -> str:
    a, b, c = map(_operand, (operation.a, operation.b, operation.c))
    if operation.op in (Op.HALT, Op.NOP):
        return ";"
    if operation.op == Op.BRANCH:
        condition = operation.condition
        if condition.tests_data:
            test = f"{b} <= {a} && {a} <= {c}"
        elif condition.flag:
            test = f"flags & {condition.flag}"
        else:
            test = f"{caps[operation.loop]} < {condition.cap_below}"
        return f"if ({'!' * condition.negated}({test})) goto at_{operation.target};"
    result = _operand(operation.result)
    if operation.op == Op.CLAMP:
        return _each("j", operation.columns, f"{result} = {a} < {b} ? {b} : {a} > {c} ? {c} : {a};")

    start = f"int64_t sum = {c}{'' if operation.c.space == Space.SUM else ' * (int64_t)ONE'};"
    term = f"sum {'-' if operation.subtract else '+'}= (int64_t){a} * {b};"
    finish = ""
    if operation.keep and operation.op == Op.DOT:
        term += f"{_element(operation.keep, 'i')} = rounded((int64_t){a} * {b});"
    elif operation.keep:
        finish += f"{_element(operation.keep, 'i')} = kept(sum);"
    if operation.result.view:
        finish += f"{result} = {_FUNCTIONS[operation.function]}(rounded(sum));"
    rows, columns = ("i", operation.length), ("j", operation.columns)
    if operation.op == Op.MAP:
        return _each(*columns, _each(*rows, start + term + finish))
    outer, inner = (rows, columns) if operation.op == Op.MATVEC else (columns, rows)
    return _each(*outer, start + _each(*inner, term) + finish)


def _operand(operand: Operand) -> str:
    view = operand.view
    if view is None:
        return "ONE" if operand.space == Space.ONE else "0"
    down = operand.space != Space.SCALAR or operand.stride == Index.ROW
    across = f"j * {view.length}" if operand.stride >= Index.COLUMN else "0"
    return _element(view, across + " + i" * down)


def _element(view: View, offset: str) -> str:
    return f"{view.buffer.name}_[{view.start * view.length} + {offset}]"


def _each(index: str, count: int, body: str) -> str:
    return f"for (int {index} = 0; {index} < {count}; {index}++) {{ {body} }}"


def _listed(words: Words) -> str:
    return ", ".join(map(str, words.ravel().tolist()))
