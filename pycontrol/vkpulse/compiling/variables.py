"""Which value a load of a local variable gets. Unoptimised modules keep even loop counters in variables."""

from bisect import bisect_left
from collections import defaultdict
from typing import NamedTuple

from vkpulse.spirv.flow import Construct, Flow
from vkpulse.spirv.module import Instruction
from vkpulse.spirv.opcodes import Op

CHAINS = (Op.AccessChain, Op.InBoundsAccessChain)
UNKNOWN = 0


class Carried(NamedTuple):
    """What a variable, or a phi, holds at the start of an iteration."""

    header: int
    id: int


class _Store(NamedTuple):
    at: int
    label: int
    value: int


class Variables:
    def __init__(self, flow: Flow) -> None:
        self.flow = flow
        self.place: dict[Instruction, tuple[int, int]] = {}  # of loads, calls and phis: position and block
        self._span: dict[int, range] = {}  # each block's positions
        self._stores: dict[int, list[_Store]] = defaultdict(list)
        entry, at = flow.order[0], 0
        for parameter in flow.function.parameters:
            if parameter.opcode == Op.FunctionParameter:
                # Its own id stands for what the caller passed.
                self._stores[parameter.result].append(_Store(-1, entry, parameter.result))
        roots: dict[int, int] = {}
        for label in flow.order:
            first = at
            for at, each in enumerate(flow.blocks[label].instructions, first):
                opcode, operands = each.opcode, each.operands
                if opcode in (Op.Load, Op.Phi):
                    self.place[each] = (at, label)
                elif opcode in CHAINS:
                    roots[operands[1]] = roots.get(operands[2], operands[2])
                elif opcode == Op.Store:
                    value = UNKNOWN if operands[0] in roots else operands[1]
                    self._stores[roots.get(operands[0], operands[0])].append(_Store(at, label, value))
                elif opcode == Op.Variable and len(operands) > 3:
                    self._stores[operands[1]].append(_Store(at, label, operands[3]))
                elif opcode == Op.FunctionCall:
                    self.place[each] = (at, label)
                    for argument in operands[3:]:
                        self._stores[roots.get(argument, argument)].append(_Store(at, label, UNKNOWN))
            at += 1
            self._span[label] = range(first, at)

    def stored(self, variable: int, at: int, label: int, *, entering: Construct | None = None) -> int | Carried:
        """The id of the value that the variable holds just before a position; UNKNOWN if paths disagree."""
        stores = self._stores.get(variable, [])
        index = bisect_left(stores, (at,))
        last = stores[index - 1] if index else None
        if index < len(stores):
            for loop in self.flow.loops_around(label):
                if last and last.at >= self._span[loop.header].start:
                    break
                if loop is not entering and stores[index].at < self._span[self.flow.order[loop.end - 1]].stop:
                    return Carried(loop.header, variable)
        return last.value if last and self.flow.dominates(last.label, label) else UNKNOWN

    def first_and_next(self, carried: Carried, phi: Instruction | None) -> tuple[int | Carried, int | Carried]:
        """Its value on entering the loop, and at the end of each iteration."""
        loop = self.flow.constructs[carried.header]
        if phi:
            incoming = dict(zip(phi.operands[3::2], phi.operands[2::2], strict=False))
            again = incoming.pop(loop.latch, UNKNOWN)
            return (*incoming.values(),)[0] if len(set(incoming.values())) == 1 else UNKNOWN, again
        return (
            self.stored(carried.id, self._span[loop.header].start, loop.header, entering=loop),
            self.stored(carried.id, self._span[loop.latch].stop, loop.latch),
        )
