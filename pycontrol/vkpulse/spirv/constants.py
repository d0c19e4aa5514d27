"""The values of integer constants, once a pipeline has specialized them."""

import operator
import struct
from collections.abc import Callable, Collection, Mapping
from typing import Any

from vkpulse.spirv.declarations import Declarations, read_declarations
from vkpulse.spirv.module import Module
from vkpulse.spirv.opcodes import BuiltIn, Decoration, ExecutionMode, Op
from vkpulse.spirv.parser import parse
from vkpulse.spirv.reader import Words

_ONE = struct.pack("<I", 1)


def signed(word: int) -> int:
    return word - (word >> 31 << 32)


def on_signed(operation: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *words: operation(*map(signed, words))


_OPERATIONS: dict[int, Callable[..., int]] = {
    Op.UConvert: int,
    Op.SConvert: int,
    Op.IAdd: operator.add,
    Op.ISub: operator.sub,
    Op.IMul: operator.mul,
    Op.UDiv: operator.floordiv,
    Op.SDiv: on_signed(lambda left, right: int(left / right)),
    Op.UMod: operator.mod,
    Op.SMod: on_signed(operator.mod),
    Op.Select: lambda condition, yes, no: yes if condition else no,
    Op.IEqual: operator.eq,
    Op.INotEqual: operator.ne,
    Op.UGreaterThan: operator.gt,
    Op.SGreaterThan: on_signed(operator.gt),
    Op.ULessThan: operator.lt,
    Op.SLessThan: on_signed(operator.lt),
    Op.ShiftRightArithmetic: on_signed(operator.rshift),
    Op.ShiftRightLogical: operator.rshift,
    Op.ShiftLeftLogical: lambda value, bits: value << min(bits, 32),
    Op.BitwiseOr: operator.or_,
    Op.BitwiseXor: operator.xor,
    Op.BitwiseAnd: operator.and_,
}


def constants_by_spec_id(module: Declarations) -> dict[int, list[int]]:
    """The constants that have each SpecId, led by the one whose default the author meant.

    `local_size_x_id = 0` beside `constant_id = 0` makes two, of which the first has a default of 1 that nobody wrote.
    """
    sizes = [ids for (_, mode), ids in module.execution_modes.items() if mode == ExecutionMode.LocalSizeId]
    found: dict[int, list[int]] = {}
    for (id_, decoration), value in module.decorations.items():
        if id_ in module.constants and decoration == Decoration.SpecId:
            found.setdefault(value, []).append(id_)
        elif id_ in module.constants and (decoration, value) == (Decoration.BuiltIn, BuiltIn.WorkgroupSize):
            sizes.append(module.constants[id_].operands)
    for ids in found.values():
        ids.sort(key=lambda id_: (_default(module, id_) == _ONE, any(id_ in size for size in sizes)))
    return found


def shared_defaults(module: Declarations) -> dict[int, bytes]:
    """The values that a pipeline of ours must set, since a driver leaves each constant of an id its own default."""
    return {
        spec_id: _default(module, ids[0])
        for spec_id, ids in constants_by_spec_id(module).items()
        if len({_default(module, id_) for id_ in ids}) > 1
    }


def inherit_defaults(edit: bytes, original: bytes, given: Collection[int]) -> tuple[bytes, list[str]]:
    """The edit with the original's default for each SpecId that is not `given`; and the written defaults that it lost.

    spirv-cross writes a workgroup size as `local_size_x_id`, which leaves its default behind.
    """
    new, old = read_declarations(edit), read_declarations(original)
    theirs, module, their_module, overridden = constants_by_spec_id(old), parse(edit), parse(original), []
    for spec_id, ids in constants_by_spec_id(new).items():
        for index, id_ in enumerate(ids if spec_id in theirs and spec_id not in given else ()):
            source = theirs[spec_id][min(index, len(theirs[spec_id]) - 1)]
            before, after, constant = _default(new, id_), _default(old, source), module.definitions[id_]
            if before == after or _kind(module, id_) != _kind(their_module, source):
                continue
            constant.opcode, words = old.constants[source]
            constant.operands = (*constant.operands[:2], *words)
            if before != _ONE or id_ in new.names:
                overridden.append(new.names.get(id_) or f"constant {spec_id}")
    return module.code(), overridden


def _kind(module: Module, constant: int) -> tuple[int, ...]:
    """Its type, but for the sign."""
    type_ = module.definitions[module.definitions[constant].type]
    return type_.opcode, *type_.operands[1:2]


def _default(module: Declarations, constant: int) -> bytes:
    opcode, words = module.constants[constant]
    words = words if opcode == Op.SpecConstant else [opcode == Op.SpecConstantTrue]
    return struct.pack(f"<{len(words)}I", *words)


class Constants:
    """Raises one of `summary.DAMAGE` for a value that cannot be worked out."""

    def __init__(self, module: Declarations, specialization: Mapping[int, bytes]) -> None:
        self._module = module
        self._specialization = specialization
        self._known: dict[int, int] = {}

    def scalar(self, constant: int) -> int:
        if constant not in self._known:
            self._known[constant] = self._evaluate(constant) & 0xFFFFFFFF
        return self._known[constant]

    def components(self, composite: int) -> Words:
        return self._module.constants[composite].operands

    def sources(self, constant: int) -> list[int]:
        """The specialization constants that a scalar follows from."""
        found, waiting = {}, [constant]
        while waiting:
            if (id_ := waiting.pop()) in found or id_ not in self._module.constants:
                continue
            found[id_] = (id_, Decoration.SpecId) in self._module.decorations
            opcode, operands = self._module.constants[id_]
            if opcode == Op.SpecConstantOp:
                extracts = operands[0] == Op.CompositeExtract
                waiting += [self.components(operands[1])[operands[2]]] if extracts else operands[1:]
        return sorted(id_ for id_, is_set in found.items() if is_set)

    def _evaluate(self, constant: int) -> int:
        spec_id = self._module.decorations.get((constant, Decoration.SpecId))
        if spec_id is not None and spec_id in self._specialization:
            return int.from_bytes(self._specialization[spec_id], "little")
        opcode, operands = self._module.constants[constant]
        if opcode in (Op.Constant, Op.SpecConstant):
            return operands[0]
        if opcode != Op.SpecConstantOp:
            return int(opcode in (Op.ConstantTrue, Op.SpecConstantTrue))
        if operands[0] == Op.CompositeExtract:
            return self.scalar(self.components(operands[1])[operands[2]])
        return _OPERATIONS[operands[0]](*map(self.scalar, operands[1:]))
