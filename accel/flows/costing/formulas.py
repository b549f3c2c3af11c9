"""The work in one iteration of a loop, as a formula in the sizes that the kernel has named."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from math import prod

from accel.compiler.events import count_events
from accel.flows.costing.step import StepCost
from accel.isa.codes import Op
from accel.kernels.ir import Operation
from accel.kernels.symbols import Size

OPERATIONS = ("mac", "mul", "add", "activation")


@dataclass(frozen=True)
class Formula:
    terms: Counter[str] = field(default_factory=Counter)
    """The coefficient of each product of symbols, such as ``"m H"``; the constant's is ``""``."""

    def value(self, sizes: Mapping[str, int]) -> int:
        return sum(n * prod(sizes[key] for key in term.split()) for term, n in self.terms.items())

    def __str__(self) -> str:
        ordered = sorted(self.terms.items(), key=lambda item: (-len(item[0]), item[0]))
        terms = [term if term and n == 1 else f"{n} {term}".strip() for term, n in ordered]
        return " + ".join(terms) or "0"


def iteration_formulas(lap: StepCost) -> dict[str, Formula]:
    """Return a formula for each of ``OPERATIONS``, for one of a step's ``iterations``."""
    formulas = {name: Formula() for name in OPERATIONS}
    for operation, runs in zip(lap.program.kernel.operations, lap.path.visits, strict=True):
        events = count_events(operation, lanes=1) if runs else {}
        for name in formulas.keys() & events.keys():
            sizes = _named_factors(operation, per_result=name == "activation")
            term = " ".join(size.symbol for size in sizes)
            formulas[name].terms[term] += int(runs) * events[name] // prod(sizes)
    return formulas


def _named_factors(operation: Operation, *, per_result: bool) -> list[Size]:
    """Return the named sizes that multiply an operation's products, or else its results."""
    sizes = [operation.columns, operation.length]
    if operation.op == Op.SCALAR:
        sizes = []
    elif per_result and operation.op != Op.MAP:
        sizes = [operation.length if operation.op == Op.MATVEC else operation.columns]
    return [size for size in (operation.members, *sizes) if isinstance(size, Size)]
