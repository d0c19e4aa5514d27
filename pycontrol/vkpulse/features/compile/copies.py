"""Structs and arrays that are copied to be passed to a function, and how much of them the function touches."""

from collections import defaultdict
from dataclasses import dataclass

from vkpulse.spirv import grammar
from vkpulse.spirv.constants import Constants
from vkpulse.spirv.module import Function, Instruction, Module
from vkpulse.spirv.opcodes import Op
from vkpulse.spirv.values import CHAINS
from vkpulse.spirv.weights import Weights

# Copying fewer vectors costs about as much as passing them one by one.
_FEWEST_LEAVES = 8


@dataclass(frozen=True, eq=False)
class Copy:
    """One argument of one call, passed in a temporary. Each direction is a load and a store, if it is copied."""

    call: Instruction
    position: int  # among the arguments
    type: int
    inward: tuple[Instruction, Instruction] | None
    outward: tuple[Instruction, Instruction] | None

    @property
    def parameter(self) -> tuple[int, int]:
        return self.call.operands[2], self.position

    @property
    def directions(self) -> list[tuple[Instruction, Instruction]]:
        return [pair for pair in (self.inward, self.outward) if pair]


def parameters_of(function: Function) -> list[Instruction]:
    return [each for each in function.parameters if each.opcode == Op.FunctionParameter]


class Copies:
    def __init__(self, module: Module, constants: Constants, weights: Weights) -> None:
        self._module, self._constants, self._weights = module, constants, weights
        self._users: dict[int, dict[int, list[Instruction]]] = {}
        self._found: dict[int, list[Copy]] = {}
        self._touched: dict[tuple[int, int], frozenset[int] | None] = {}

    def in_function(self, function: Function) -> list[Copy]:
        if function.id not in self._found:
            self._found[function.id] = [
                copy
                for call in function.instructions()
                if call.opcode == Op.FunctionCall
                for position in range(len(call.operands) - 3)
                if (copy := self._copy(function, call, position))
            ]
        return self._found[function.id]

    def touched(self, callee: int, position: int) -> frozenset[int] | None:
        """The members that the callee, or anything that it passes them on to, uses; None if it may be any."""
        if (callee, position) not in self._touched:
            self._touched[callee, position] = self._find_touched(self._module.functions[callee], position)
        return self._touched[callee, position]

    def _find_touched(self, function: Function, position: int) -> frozenset[int] | None:
        pointer, users = parameters_of(function)[position].result, self._users_in(function)
        passing_on = {each: copy for copy in self.in_function(function) for pair in copy.directions for each in pair}
        members: set[int] = set()
        for user in users[pointer]:
            used: frozenset[object] | None = None
            if user in passing_on:
                used = self.touched(*passing_on[user].parameter)
            elif user.opcode == Op.FunctionCall:
                used = self.touched(user.operands[2], user.operands.index(pointer, 3) - 3)
            elif user.opcode in CHAINS and len(user.operands) > 3:
                used = frozenset([self._constants.value(user.operands[3])])
            elif user.opcode == Op.Load and all(each.opcode == Op.CompositeExtract for each in users[user.result]):
                used = frozenset(each.operands[3] for each in users[user.result])
            if used is None or None in used:
                return None
            members.update(member for member in used if isinstance(member, int))
        return frozenset(members)

    def _copy(self, function: Function, call: Instruction, position: int) -> Copy | None:
        definitions = self._module.definitions
        variable = definitions.get(call.operands[3 + position])
        if not variable or variable.opcode != Op.Variable:
            return None
        type_ = definitions[variable.type].operands[2]
        if self._weights.leaves(type_) < _FEWEST_LEAVES:
            return None
        users = self._users_in(function)
        own = users[variable.result]
        stores, loads = ([each for each in own if each.opcode == opcode] for opcode in (Op.Store, Op.Load))
        if len(stores) > 1 or len(loads) > 1 or len(own) > len(stores) + len(loads) + 1:
            return None
        inward = outward = None
        if stores and (source := definitions.get(stores[0].operands[1])) and source.opcode == Op.Load:
            inward = (source, stores[0])
        if loads and [each.opcode for each in users[loads[0].result]] == [Op.Store]:
            outward = (loads[0], users[loads[0].result][0])
        return Copy(call, position, type_, inward, outward) if inward or outward else None

    def _users_in(self, function: Function) -> dict[int, list[Instruction]]:
        if function.id not in self._users:
            users = self._users[function.id] = defaultdict(list)
            for each in function.instructions():
                if each.opcode != Op.Line and not (
                    each.opcode == Op.ExtInst and each.operands[2] in self._module.non_semantic_sets
                ):
                    for id_ in grammar.used_ids(each.opcode, each.operands):
                        users[id_].append(each)
        return self._users[function.id]
