"""The values of constants once a pipeline has specialized them, and of operations on known values."""

import math
import operator
import struct
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

from vkpulse.spirv.binary import Words
from vkpulse.spirv.module import Module
from vkpulse.spirv.opcodes import BuiltIn, Decoration, ExecutionMode, Glsl, Op
from vkpulse.spirv.parser import parse

# Integers are kept as their low 32 bits. None is a value that is only known at run time.
Value = int | float | tuple["Value", ...] | None

_MASK = 0xFFFFFFFF
_LONGEST_VECTOR = 4
_ONE = struct.pack("<I", 1)


def signed(word: int) -> int:
    return word - (word >> 31 << 32)


def _on_signed(operation: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *words: operation(*map(signed, words))


def _clamp(value: float, low: float, high: float) -> float:
    return min(max(value, low), high)


def _operations() -> dict[int, Callable[..., Any]]:
    table: dict[str, Callable[..., Any]] = {
        **dict.fromkeys(("CopyObject", "UConvert", "SConvert", "FConvert"), lambda value: value),
        **dict.fromkeys(("IAdd", "FAdd"), operator.add),
        **dict.fromkeys(("ISub", "FSub"), operator.sub),
        **dict.fromkeys(("IMul", "FMul", "VectorTimesScalar"), operator.mul),
        **dict.fromkeys(("SNegate", "FNegate"), operator.neg),
        **dict.fromkeys(("IEqual", "LogicalEqual", "FOrdEqual"), operator.eq),
        **dict.fromkeys(("INotEqual", "LogicalNotEqual", "FOrdNotEqual", "FUnordNotEqual"), operator.ne),
        **dict.fromkeys(("BitwiseAnd", "LogicalAnd"), operator.and_),
        **dict.fromkeys(("BitwiseOr", "LogicalOr"), operator.or_),
        **dict.fromkeys(("ConvertFToS", "ConvertFToU"), int),
        "ConvertUToF": float,
        "ConvertSToF": _on_signed(float),
        "Bitcast": operator.index,
        "BitwiseXor": operator.xor,
        "Not": operator.invert,
        "LogicalNot": operator.not_,
        "FDiv": operator.truediv,
        "UDiv": operator.floordiv,
        "SDiv": _on_signed(lambda dividend, divisor: int(dividend / divisor)),
        "UMod": operator.mod,
        "SMod": _on_signed(operator.mod),
        "ShiftLeftLogical": lambda value, bits: value << min(bits, 32),
        "ShiftRightLogical": operator.rshift,
        "ShiftRightArithmetic": _on_signed(operator.rshift),
    }
    orders = {"LessThan": operator.lt, "LessThanEqual": operator.le}
    for name, order in (orders | {"GreaterThan": operator.gt, "GreaterThanEqual": operator.ge}).items():
        table |= {f"U{name}": order, f"FOrd{name}": order, f"S{name}": _on_signed(order)}
    return {getattr(Op, name): operation for name, operation in table.items()}


_OPERATIONS = _operations()
_GLSL: dict[int, Callable[..., Any]] = {
    **dict.fromkeys((Glsl.UMin, Glsl.FMin), min),
    **dict.fromkeys((Glsl.UMax, Glsl.FMax), max),
    **dict.fromkeys((Glsl.UClamp, Glsl.FClamp), _clamp),
    **dict.fromkeys((Glsl.Round, Glsl.RoundEven), lambda value: float(round(value))),
    Glsl.Ceil: lambda value: float(math.ceil(value)),
    Glsl.Floor: lambda value: float(math.floor(value)),
    Glsl.Trunc: lambda value: float(math.trunc(value)),
    Glsl.FAbs: abs,
    Glsl.Sqrt: math.sqrt,
    Glsl.Pow: math.pow,
    Glsl.Exp2: lambda value: math.pow(2, value),
    Glsl.Log2: math.log2,
    Glsl.SClamp: _on_signed(_clamp),
    Glsl.SMin: _on_signed(min),
    Glsl.SMax: _on_signed(max),
    Glsl.SAbs: _on_signed(abs),
}


def _apply(operation: Callable[..., Any], values: Sequence[Value]) -> Value:
    if None in values:
        return None
    if sizes := [len(value) for value in values if isinstance(value, tuple)]:
        columns = (value if isinstance(value, tuple) else (value,) * sizes[0] for value in values)
        rows = list(zip(*columns, strict=False)) if max(sizes) <= _LONGEST_VECTOR else []
        flat = rows and not any(isinstance(each, tuple) for row in rows for each in row)
        return tuple(_apply(operation, row) for row in rows) if flat else None
    try:
        result: int | float = operation(*values)
    except (ArithmeticError, TypeError, ValueError):
        return None
    return result if isinstance(result, float) else result & _MASK


def part(value: Value, indices: Sequence[Value]) -> Value:
    for index in indices:
        value = value[index] if isinstance(value, tuple) and isinstance(index, int) and index < len(value) else None
    return value


class Constants:
    def __init__(self, module: Module, specialization: Mapping[int, bytes]) -> None:
        self._module, self._specialization = module, specialization
        self._known: dict[int, Value] = {}

    def value(self, id_: int) -> Value:
        """None for anything but a constant whose value can be worked out."""
        if id_ not in self._known and id_ in self._module.constants:
            self._known[id_] = None  # ends a cycle
            self._known[id_] = self._evaluate(id_)
        return self._known.get(id_)

    def scalar(self, constant: int) -> int:
        """Raises one of DAMAGE unless it is a known integer."""
        value = self.value(constant)
        if not isinstance(value, int):
            raise TypeError(f"%{constant} is not a known integer")
        return value

    def fold(self, opcode: int, ids: Sequence[int], value_of: Callable[[int], Value]) -> Value:
        """The result of an operation on `ids`, where the values that are known decide it."""
        if opcode in _OPERATIONS:
            values = list(map(value_of, ids))
            decisive = {Op.LogicalAnd: 0, Op.LogicalOr: 1}.get(opcode)
            return decisive if decisive is not None and decisive in values else _apply(_OPERATIONS[opcode], values)
        if opcode == Op.Select:
            condition = value_of(ids[0])
            return value_of(ids[1 if condition else 2]) if isinstance(condition, int) else None
        if opcode == Op.CompositeExtract:
            return part(value_of(ids[0]), ids[1:])
        if opcode == Op.ExtInst and self._module.instruction_sets.get(ids[0]) == "GLSL.std.450" and ids[1] in _GLSL:
            return _apply(_GLSL[ids[1]], list(map(value_of, ids[2:])))
        return None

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
                waiting += [self._module.constants[operands[1]].operands[operands[2]]] if extracts else operands[1:]
        return sorted(id_ for id_, is_set in found.items() if is_set)

    def _evaluate(self, constant: int) -> Value:
        module = self._module
        opcode, operands = module.constants[constant]
        if opcode in (Op.ConstantComposite, Op.SpecConstantComposite):
            return tuple(map(self.value, operands))
        if opcode == Op.SpecConstantOp:
            return self.fold(operands[0], operands[1:], self.value)
        spec_id = module.decorations.get((constant, Decoration.SpecId), -1)
        data = self._specialization.get(spec_id) or _default(module, constant)
        kind, *bits = _kind(module, constant)
        if kind == Op.TypeFloat and (code := {16: "<e", 32: "<f", 64: "<d"}.get(bits[0])):
            return float(struct.unpack_from(code, data.ljust(8, b"\0"))[0])
        if kind == Op.TypeBool:
            return int(any(data))
        return int.from_bytes(data[:4], "little") if kind == Op.TypeInt else None


def workgroup_size_ids(module: Module, function: int) -> Words:
    """The constants that give an entry point's workgroup size; none if it is literal. The built-in takes precedence."""
    ids = module.modes.get((function, ExecutionMode.LocalSizeId), ())
    for (target, decoration), value in module.decorations.items():
        if (decoration, value) == (Decoration.BuiltIn, BuiltIn.WorkgroupSize) and target in module.constants:
            ids = module.constants[target].operands
    return ids


def constants_by_spec_id(module: Module) -> dict[int, list[int]]:
    """The constants that have each SpecId, led by the one whose default the author meant.

    `local_size_x_id = 0` beside `constant_id = 0` makes two, of which the first has a default of 1 that nobody wrote.
    """
    sizes = [ids for (_, mode), ids in module.modes.items() if mode == ExecutionMode.LocalSizeId]
    found: dict[int, list[int]] = {}
    for (id_, decoration), value in module.decorations.items():
        if id_ in module.constants and decoration == Decoration.SpecId:
            found.setdefault(value, []).append(id_)
        elif id_ in module.constants and (decoration, value) == (Decoration.BuiltIn, BuiltIn.WorkgroupSize):
            sizes.append(module.constants[id_].operands)
    for ids in found.values():
        ids.sort(key=lambda id_: (_default(module, id_) == _ONE, any(id_ in size for size in sizes)))
    return found


def shared_defaults(module: Module) -> dict[int, bytes]:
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
    new, old = parse(edit), parse(original)
    theirs, overridden = constants_by_spec_id(old), []
    for spec_id, ids in constants_by_spec_id(new).items():
        for index, id_ in enumerate(ids if spec_id in theirs and spec_id not in given else ()):
            source = theirs[spec_id][min(index, len(theirs[spec_id]) - 1)]
            before, after, constant = _default(new, id_), _default(old, source), new.definitions[id_]
            if before == after or _kind(new, id_) != _kind(old, source):
                continue
            constant.opcode, words = old.constants[source]
            constant.operands = (*constant.operands[:2], *words)
            if before != _ONE or id_ in new.names:
                overridden.append(new.names.get(id_) or f"constant {spec_id}")
    return new.code(), overridden


def with_defaults(code: bytes, specialization: Mapping[int, bytes]) -> bytes:
    """The module with these values as its constants' defaults."""
    module = parse(code)
    for spec_id, ids in constants_by_spec_id(module).items():
        for constant in (module.definitions[id_] for id_ in ids if spec_id in specialization):
            value = specialization[spec_id]
            if constant.opcode != Op.SpecConstant:
                constant.opcode = Op.SpecConstantTrue if any(value) else Op.SpecConstantFalse
                continue
            opcode, operands = module.types[constant.type]
            is_negative = opcode == Op.TypeInt and operands[1] and value[-1] >> 7
            value = value.ljust(4, b"\xff" if is_negative else b"\0")
            constant.operands = (*constant.operands[:2], *struct.unpack(f"<{len(value) // 4}I", value))
    return module.code()


def with_literal_size(code: bytes, entry_point: str, size: Sequence[int]) -> bytes:
    """Replaces LocalSizeId, which needs maintenance4. glslang writes it into all SPIR-V 1.6."""
    module = parse(code)
    function = module.entry_point(entry_point).operands[1]
    for mode in module.execution_modes:
        if mode.operands[:2] == (function, ExecutionMode.LocalSizeId):
            mode.opcode, mode.operands = Op.ExecutionMode, (function, ExecutionMode.LocalSize, *size)
    return module.code()


def _kind(module: Module, constant: int) -> tuple[int, ...]:
    """Its type, but for the sign."""
    type_ = module.definitions[module.definitions[constant].type]
    return type_.opcode, *type_.operands[1:2]


def _default(module: Module, constant: int) -> bytes:
    opcode, words = module.constants[constant]
    words = words if opcode in (Op.Constant, Op.SpecConstant) else [opcode in (Op.ConstantTrue, Op.SpecConstantTrue)]
    return struct.pack(f"<{len(words)}I", *words)
