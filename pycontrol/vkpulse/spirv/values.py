"""The values that a driver knows when it compiles: constants, specialization, constant arguments, unrolled counters."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import NamedTuple

from vkpulse.spirv.constants import Constants, Value, part
from vkpulse.spirv.flow import Construct, Flow
from vkpulse.spirv.module import Instruction, Module
from vkpulse.spirv.opcodes import Op, StorageClass

CHAINS = (Op.AccessChain, Op.InBoundsAccessChain)
UNKNOWN = 0
_DEEPEST = 60


class Carried(NamedTuple):
    """What a variable, or a phi, holds at the start of an iteration."""

    header: int
    id: int


class _Store(NamedTuple):
    at: int
    label: int
    value: int


class Variables:
    """Which value a load of a local variable gets. Unoptimised modules keep even loop counters in variables."""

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


class Globals:
    """What is the same in all functions."""

    def __init__(self, module: Module, specialization: Mapping[int, bytes]) -> None:
        self.module, self.constants = module, Constants(module, specialization)
        self.settled = _settled_variables(module)


def _settled_variables(module: Module) -> dict[int, int]:
    """Globals that are given one value and never changed, as `int STEPS = 64;` is; with that value's id."""
    values = {
        each.result: list(each.operands[3:])
        for each in module.globals
        if each.opcode == Op.Variable and each.operands[2] == StorageClass.Private
    }
    for function in module.functions.values() if values else ():
        for each in function.instructions():
            if each.opcode == Op.Store and each.operands[0] in values:
                values[each.operands[0]].append(each.operands[1])
            elif each.opcode in (*CHAINS, Op.FunctionCall):
                for id_ in each.operands[2:]:
                    values.get(id_, []).append(0)
    return {variable: ids[0] for variable, ids in values.items() if len(ids) == 1}


class Evaluator:
    """For one copy of a function, at one iteration of each unrolled loop around the place of interest."""

    def __init__(
        self,
        known: Globals,
        variables: Variables | None,
        given: Mapping[int | Carried, Value],
        on_miss: Callable[[Carried], Value] = lambda _: None,
    ) -> None:
        self.globals, self._variables, self._given, self._on_miss = known, variables, given, on_miss
        self._cache: dict[int | Carried, Value] = dict(given)

    def at(
        self, counters: Mapping[Carried, Value], on_miss: Callable[[Carried], Value] = lambda _: None
    ) -> "Evaluator":
        return Evaluator(self.globals, self._variables, dict([*self._given.items(), *counters.items()]), on_miss)

    def value(self, id_: int | Carried, depth: int = 0) -> Value:
        if id_ in self._cache:
            return self._cache[id_]
        if isinstance(id_, Carried):
            return self._on_miss(id_)
        if id_ in self.globals.module.constants:
            return self.globals.constants.value(id_)
        definition = self.globals.module.definitions.get(id_)
        self._cache[id_] = value = self._evaluate(definition, depth + 1) if definition and depth < _DEEPEST else None
        return value

    def _vector(self, construct: Instruction, depth: int) -> Value:
        """Only one that is made of scalars, and has a known one among them."""
        type_, ids = self.globals.module.definitions[construct.type], construct.operands[2:]
        if type_.opcode != Op.TypeVector or type_.operands[2] != len(ids):
            return None
        parts = tuple(self.value(id_, depth) for id_ in ids)
        return parts if any(each is not None for each in parts) else None

    def _evaluate(self, each: Instruction, depth: int) -> Value:
        if each.opcode == Op.Load and each.operands[2] in self.globals.settled:
            return self.globals.constants.value(self.globals.settled[each.operands[2]])
        if each.opcode == Op.CompositeConstruct:
            return self._vector(each, depth)
        if each.opcode not in (Op.Load, Op.Phi):
            return self.globals.constants.fold(each.opcode, each.operands[2:], lambda id_: self.value(id_, depth))
        if not self._variables or each not in self._variables.place:
            return None
        at, label = self._variables.place[each]
        if each.opcode == Op.Phi:
            loop = self._variables.flow.loop_of[label]
            if loop and loop.header == label:
                return self.value(Carried(label, each.result))
            values = {self.value(id_, depth) for id_ in each.operands[2::2]}
            return values.pop() if len(values) == 1 else None
        variable, indices = each.operands[2], []
        if (chain := self.globals.module.definitions.get(variable)) and chain.opcode in CHAINS:
            variable, *indices = chain.operands[2:]
        if variable in self.globals.module.variables:  # any call may change a global
            return None
        whole = self.value(self._variables.stored(variable, at, label), depth)
        return None if whole is None else part(whole, [self.value(index, depth) for index in indices])


def known_targets(branch: Instruction, evaluator: Evaluator) -> list[int] | None:
    """The one way that a branch takes, if that is known."""
    if branch.opcode not in (Op.BranchConditional, Op.Switch):
        return None
    value = evaluator.value(branch.operands[0])
    if not isinstance(value, int):
        return None
    if branch.opcode == Op.BranchConditional:
        return [branch.operands[1 if value else 2]]
    definitions = evaluator.globals.module.definitions
    step = 3 if definitions[definitions[branch.operands[0]].type].operands[1] > 32 else 2
    cases = dict(zip(branch.operands[2::step], branch.operands[1 + step :: step], strict=False))
    return [cases.get(value, branch.operands[1])]
