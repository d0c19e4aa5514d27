"""The values that a driver knows when it compiles: constants, specialization, constant arguments, unrolled counters."""

import math
import operator
import struct
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from vkpulse.compiling.variables import CHAINS, Carried, Variables
from vkpulse.spirv.constants import on_signed
from vkpulse.spirv.module import Instruction, Module
from vkpulse.spirv.opcodes import Decoration, Glsl, Op, StorageClass

# Integers are kept as their low 32 bits. None is a value that is only known at run time.
Value = int | float | tuple["Value", ...] | None

_MASK = 0xFFFFFFFF
_DEEPEST = 60
_LONGEST_VECTOR = 4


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
        "ConvertSToF": on_signed(float),
        "Bitcast": operator.index,
        "BitwiseXor": operator.xor,
        "Not": operator.invert,
        "LogicalNot": operator.not_,
        "FDiv": operator.truediv,
        "UDiv": operator.floordiv,
        "SDiv": on_signed(lambda dividend, divisor: int(dividend / divisor)),
        "UMod": operator.mod,
        "SMod": on_signed(operator.mod),
        "ShiftLeftLogical": lambda value, bits: value << min(bits, 32),
        "ShiftRightLogical": operator.rshift,
        "ShiftRightArithmetic": on_signed(operator.rshift),
    }
    orders = {"LessThan": operator.lt, "LessThanEqual": operator.le}
    for name, order in (orders | {"GreaterThan": operator.gt, "GreaterThanEqual": operator.ge}).items():
        table |= {f"U{name}": order, f"FOrd{name}": order, f"S{name}": on_signed(order)}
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
    Glsl.SClamp: on_signed(_clamp),
    Glsl.SMin: on_signed(min),
    Glsl.SMax: on_signed(max),
    Glsl.SAbs: on_signed(abs),
}


def _apply(operation: Callable[..., Any], values: Sequence[Value]) -> Value:
    if None in values:
        return None
    if sizes := [len(value) for value in values if isinstance(value, tuple)]:
        columns = (value if isinstance(value, tuple) else (value,) * sizes[0] for value in values)
        rows = list(zip(*columns, strict=False)) if max(sizes) <= _LONGEST_VECTOR else []
        flat = rows and not any(isinstance(part, tuple) for row in rows for part in row)
        return tuple(_apply(operation, row) for row in rows) if flat else None
    try:
        result: int | float = operation(*values)
    except (ArithmeticError, TypeError, ValueError):
        return None
    return result if isinstance(result, float) else result & _MASK


def _part(value: Value, indices: Sequence[Value]) -> Value:
    for index in indices:
        value = value[index] if isinstance(value, tuple) and isinstance(index, int) and index < len(value) else None
    return value


class Globals:
    """What is the same in all functions."""

    def __init__(self, module: Module, specialization: Mapping[int, bytes]) -> None:
        self.definitions = module.definitions
        self.glsl = {id_ for id_, name in module.instruction_sets.items() if name == "GLSL.std.450"}
        self.known: dict[int, Value] = {}
        self.variables = {each.result for each in module.globals if each.opcode == Op.Variable}
        self.settled = _settled_variables(module)
        given = {id_: specialization[number] for number, id_ in specialization_ids(module) if number in specialization}
        evaluator = Evaluator(self, None, {})
        for each in module.globals:
            if each.opcode in (Op.Constant, Op.SpecConstant):
                words = struct.pack(f"<{len(each.operands) - 2}I", *each.operands[2:])
                self.known[each.result] = self._number(each.type, given.get(each.result, words))
            elif each.opcode in (Op.ConstantTrue, Op.ConstantFalse, Op.SpecConstantTrue, Op.SpecConstantFalse):
                default = each.opcode in (Op.ConstantTrue, Op.SpecConstantTrue)
                self.known[each.result] = int(any(given.get(each.result, [default])))
            elif each.opcode in (Op.ConstantComposite, Op.SpecConstantComposite):
                self.known[each.result] = tuple(map(self.known.get, each.operands[2:]))
            elif each.opcode == Op.SpecConstantOp:
                self.known[each.result] = evaluator.compute(each.operands[2], each.operands[3:], 0)

    def _number(self, type_: int, data: bytes) -> Value:
        if self.definitions[type_].opcode == Op.TypeInt:
            return int.from_bytes(data[:4], "little")
        width = self.definitions[type_].operands[1] // 8
        code = {2: "e", 4: "f", 8: "d"}.get(width)
        return float(struct.unpack_from(f"<{code}", data.ljust(8, b"\0"))[0]) if code else None


def specialization_ids(module: Module) -> list[tuple[int, int]]:
    """Each SpecId with the id of its constant."""
    return [
        (each.operands[2], each.operands[0])
        for each in module.annotations
        if each.opcode == Op.Decorate and each.operands[1] == Decoration.SpecId
    ]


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
        if id_ in self.globals.known:
            return self.globals.known[id_]
        definition = self.globals.definitions.get(id_)
        self._cache[id_] = value = self._evaluate(definition, depth + 1) if definition and depth < _DEEPEST else None
        return value

    def compute(self, opcode: int, ids: Sequence[int], depth: int) -> Value:
        if opcode in _OPERATIONS:
            values = [self.value(id_, depth) for id_ in ids]
            decisive = {Op.LogicalAnd: 0, Op.LogicalOr: 1}.get(opcode)
            return decisive if decisive is not None and decisive in values else _apply(_OPERATIONS[opcode], values)
        if opcode == Op.Select:
            condition = self.value(ids[0], depth)
            return self.value(ids[1 if condition else 2], depth) if isinstance(condition, int) else None
        if opcode == Op.CompositeExtract:
            return _part(self.value(ids[0], depth), ids[1:])
        if opcode == Op.ExtInst and ids[0] in self.globals.glsl and ids[1] in _GLSL:
            return _apply(_GLSL[ids[1]], [self.value(id_, depth) for id_ in ids[2:]])
        return None

    def _vector(self, construct: Instruction, depth: int) -> Value:
        """Only one that is made of scalars, and has a known one among them."""
        type_, ids = self.globals.definitions[construct.type], construct.operands[2:]
        if type_.opcode != Op.TypeVector or type_.operands[2] != len(ids):
            return None
        parts = tuple(self.value(id_, depth) for id_ in ids)
        return parts if any(part is not None for part in parts) else None

    def _evaluate(self, each: Instruction, depth: int) -> Value:
        if each.opcode == Op.Load and each.operands[2] in self.globals.settled:
            return self.globals.known.get(self.globals.settled[each.operands[2]])
        if each.opcode == Op.CompositeConstruct:
            return self._vector(each, depth)
        if each.opcode not in (Op.Load, Op.Phi):
            return self.compute(each.opcode, each.operands[2:], depth)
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
        if (chain := self.globals.definitions.get(variable)) and chain.opcode in CHAINS:
            variable, *indices = chain.operands[2:]
        if variable in self.globals.variables:  # any call may change a global
            return None
        whole = self.value(self._variables.stored(variable, at, label), depth)
        return None if whole is None else _part(whole, [self.value(index, depth) for index in indices])
