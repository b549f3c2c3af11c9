"""Runs a kernel, whole vectors at a time, on int64 words or on float64 values.

One compiled function serves every design: the kernel and the number format are data.
"""

import math

from accel.isa.codes import Flag
from accel.isa.format import NOISE_FRAC_BITS, NOISE_SHIFTS, Floats, Words
from accel.model import code as k
from accel.model.arithmetic import as_float, as_slot, word_like
from accel.model.code import u
from accel.model.packs import lane_numbers, total
from accel.model.sums import Memory, Numbers, add_columns, map_columns, matvec, product, reduce
from accel.support.jit import inlined, jit

_FROZEN_FLAG = int(Flag.FROZEN)
_SHIFT_1, _SHIFT_2, _SHIFT_3 = NOISE_SHIFTS


@jit
def run_step(
    code: Words,
    memory: Memory,
    registers: Words,
    table: Words,
    state: Floats,
    reward: float,
    flags: int,
    action: Floats,
) -> bool:
    """Take ``state`` and ``reward`` in, run the kernel once, and fill ``action``.

    The first four arguments are ``Model.arrays``. Inputs are rounded and saturated; if one is
    NaN, nothing changes and the result is false. Visits, taken branches, saturations and lost
    updates accumulate from step to step.
    """
    for i in range(registers[k.STATES]):
        if math.isnan(state[i]) or math.isnan(reward):
            return False
    unit = (registers[k.FRAC_BITS] & 63, (1 << (registers[k.WORD_BITS] - 1)) - 1)
    for i in range(registers[k.STATES]):
        memory[u(registers[k.STATE] + i)] = word_like(memory[0], (*unit, state[i]))
    memory[u(registers[k.REWARD])] = word_like(memory[0], (*unit, reward))
    curve = (table, unit[0], registers[k.OFFSET_BITS] & 63, unit[1])
    numbers = Numbers(unit, curve, 1 << (registers[k.OPERAND_BITS] - 1))
    _execute(code, memory, registers, numbers, flags)
    for i in range(registers[k.ACTIONS]):
        action[i] = as_float(memory[u(registers[k.ACTION] + i)], unit)
    return True


@inlined
def _execute(code: Words, memory: Memory, registers: Words, numbers: Numbers, flags: int) -> None:
    lane_saturations = lost = lane_numbers() & 0
    at = saturations = 0
    while at < len(code):
        op = code[u(at)]
        op[k.VISITS] += 1
        at += 1
        routine = op[k.ROUTINE]
        if routine <= k.MAP_SCALAR:
            overflowed, vanished = map_columns(op, memory, numbers)
            lane_saturations, lost = lane_saturations + overflowed, lost + vanished
        elif routine == k.MAP_ADD:
            lane_saturations = lane_saturations + add_columns(op, memory, numbers)
        elif routine == k.MATVEC:
            lane_saturations = lane_saturations + matvec(op, memory, numbers)
        elif routine <= k.SCALAR:
            saturations += reduce(op, memory, numbers)
        elif routine == k.BRANCH:
            if _holds(op, memory, registers, flags) != op[k.NEGATED]:
                op[k.TAKEN] += 1
                at = op[k.TARGET]
                # If this leaves a loop, the row before the target is the one that counts its laps.
                code[u(at - 1), k.LAPS] = 0
        elif routine == k.CLAMP:
            _clamp(op, memory)
        elif routine <= k.UNIFORM:
            for j in range(op[k.COLUMNS]):
                sample = 0.0 if flags & _FROZEN_FLAG else _draw(registers, routine)
                memory[u(op[k.RESULT] + j)] = word_like(memory[0], (*numbers.unit, sample))
        elif routine <= k.STORE:
            _copy_record(op, memory, numbers)
        elif routine == k.PRODUCT:
            lane_saturations = lane_saturations + product(op, memory, numbers, registers[k.SPARE])
        if not op[k.AFTERWARDS]:
            continue
        if op[k.AFTERWARDS] & k.NEXT_MEMBER and _next_member(op):
            at -= 1
        elif op[k.AFTERWARDS] & k.NEXT_LAP:
            laps = op[k.LAPS] + 1
            if laps < registers[u(k.CAPS + op[k.LOOP])]:
                op[k.LAPS], at = laps, op[k.TARGET]
            else:
                op[k.LAPS] = 0
    registers[k.SATURATIONS] += saturations + total(lane_saturations)
    registers[k.LOST_UPDATES] += total(lost)


@inlined
def _next_member(op: Words) -> bool:
    """Move the operands on to the next member, or back to the first if there is none."""
    more = op[k.DONE] + 1 < op[k.MEMBERS]
    moves = 1 if more else -op[k.DONE]
    op[k.DONE] += moves
    op[k.VISITS] -= more
    for operand in range(k.A_STEP - k.A):
        op[u(k.A + operand)] += moves * op[u(k.A_MEMBER + operand)]
    return more


@inlined
def _clamp(op: Words, memory: Memory) -> None:
    for j in range(op[k.COLUMNS]):
        value, low = memory[u(op[k.A] + j * op[k.A_STEP])], memory[u(op[k.B] + j * op[k.B_STEP])]
        high = memory[u(op[k.C] + j * op[k.C_STEP])]
        memory[u(op[k.RESULT] + j)] = low if value < low else min(value, high)


@inlined
def _copy_record(op: Words, memory: Memory, numbers: Numbers) -> None:
    slot = as_slot(memory[u(op[k.A])], numbers.unit)
    exists = (slot >= 0) & (slot < op[k.SLOTS])
    for j in range(op[k.COLUMNS]):
        if op[k.ROUTINE] == k.FETCH:
            word = memory[u(op[k.C] + j * op[k.C_STEP] + slot)] if exists else 0
            memory[u(op[k.RESULT] + j)] = word
        elif exists:
            word = memory[u(op[k.B] + j * op[k.B_STEP])]
            memory[u(op[k.RESULT] + j * op[k.RESULT_STEP] + slot)] = word


@inlined
def _holds(op: Words, memory: Memory, registers: Words, flags: int) -> bool:
    if op[k.COMPARES]:
        value = memory[u(op[k.A])]
        return (memory[u(op[k.B])] <= value) & (value <= memory[u(op[k.C])])
    if op[k.FLAG]:
        return flags & op[k.FLAG] != 0
    return registers[u(k.CAPS + op[k.LOOP])] < op[k.CAP_BELOW]


@inlined
def _draw(registers: Words, routine: int) -> float:
    state, point = registers[k.NOISE_STATE], registers[k.FRAC_BITS]
    mixed = state ^ state << _SHIFT_1 & 0xFFFF_FFFF
    mixed ^= mixed >> _SHIFT_2
    registers[k.NOISE_STATE] = mixed ^ mixed << _SHIFT_3 & 0xFFFF_FFFF
    if routine == k.UNIFORM:
        return (state << (64 - point) >> (64 - point)) / (1 << point)
    dropped = max(0, NOISE_FRAC_BITS - point)
    spread = 0
    for byte in range(4):
        spread += (1 if byte < 2 else -1) * ((state >> 8 * byte & 255) >> dropped)
    return spread / (1 << (NOISE_FRAC_BITS - dropped))
