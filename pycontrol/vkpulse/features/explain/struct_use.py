"""Which members of a struct that is loaded whole are ever used. Every driver leaves the others in memory."""

from collections import defaultdict
from itertools import chain

from vkpulse.features.lines.probes.shader import Body
from vkpulse.spirv import grammar
from vkpulse.spirv.module import Instruction, Module
from vkpulse.spirv.opcodes import Op, StorageClass
from vkpulse.spirv.pointers import ACCESS_CHAINS


class StructUse:
    """It follows a struct through copies and local variables. Whatever else takes it is held to use all of it."""

    def __init__(self, module: Module, body: Body) -> None:
        self._definitions = module.definitions
        self._users: dict[int, list[Instruction]] = defaultdict(list)
        for each in chain(body.code, *body.phis.values()):
            for id_ in grammar.used_ids(each.opcode, each.operands):
                self._users[id_].append(each)

    def is_used(self, struct: int, member: int) -> bool:
        """`struct` is a value, or a local variable."""
        waiting, seen = [struct], {struct}
        while waiting:
            for user in self._users[own := waiting.pop()]:
                if user.opcode in (Op.CopyLogical, Op.CopyObject, Op.Load):
                    onward = user.result
                elif user.opcode == Op.Store and self._is_local(user.operands[0]):
                    onward = user.operands[0]
                elif user.opcode == Op.CompositeExtract and user.operands[3] != member:
                    continue
                elif user.opcode == Op.CompositeExtract and (copy := self._copied_to(user.result, member)):
                    onward = copy
                elif user.opcode == Op.ExtInst or self._leaves_unread(user, own, member):
                    continue  # only debug information takes a struct
                else:
                    return True
                if onward not in seen:
                    seen.add(onward)
                    waiting.append(onward)
        return False

    def _is_local(self, pointer: int) -> bool:
        definition = self._definitions[pointer]
        return definition.opcode == Op.Variable and definition.operands[2] == StorageClass.Function

    def _member_of(self, pointer: Instruction) -> int | None:
        if pointer.opcode not in ACCESS_CHAINS or len(pointer.operands) < 4:
            return None
        index = self._definitions[pointer.operands[3]]
        return index.operands[2] if index.opcode == Op.Constant else None

    def _leaves_unread(self, user: Instruction, variable: int, member: int) -> bool:
        if (picked := self._member_of(user)) is None or user.operands[2] != variable:
            return False
        return picked != member or all(each.opcode == Op.Store for each in self._users[user.result])

    def _copied_to(self, value: int, member: int) -> int:
        """The local variable whose like member is all that takes it, as before SPIR-V 1.4. Else 0."""
        users = self._users[value]
        if len(users) != 1 or users[0].opcode != Op.Store:
            return 0
        target = self._definitions[users[0].operands[0]]
        return target.operands[2] if self._member_of(target) == member and self._is_local(target.operands[2]) else 0
