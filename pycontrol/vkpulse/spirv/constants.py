"""The values of integer constants, once a pipeline has specialized them."""

import operator
from collections.abc import Callable, Mapping

from vkpulse.spirv.declarations import Declarations
from vkpulse.spirv.opcodes import Decoration, Op
from vkpulse.spirv.reader import Words

# Sizes and lengths are small and positive, so the signed and the unsigned forms agree.
_OPERATIONS: dict[int, Callable[..., int]] = {
    Op.UConvert: int,
    Op.SConvert: int,
    Op.IAdd: operator.add,
    Op.ISub: operator.sub,
    Op.IMul: operator.mul,
    Op.UDiv: operator.floordiv,
    Op.SDiv: operator.floordiv,
    Op.UMod: operator.mod,
    Op.Select: lambda condition, yes, no: yes if condition else no,
    Op.IEqual: operator.eq,
    Op.INotEqual: operator.ne,
    Op.UGreaterThan: operator.gt,
    Op.SGreaterThan: operator.gt,
    Op.ULessThan: operator.lt,
    Op.SLessThan: operator.lt,
    Op.ShiftRightLogical: operator.rshift,
    Op.ShiftLeftLogical: lambda value, bits: value << min(bits, 32),
    Op.BitwiseOr: operator.or_,
    Op.BitwiseXor: operator.xor,
    Op.BitwiseAnd: operator.and_,
}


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
