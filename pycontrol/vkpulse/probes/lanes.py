"""Operations across a subgroup's active lanes. Where the device has none, each invocation is a subgroup of one."""

from vkpulse.probes.editor import Code, Editor
from vkpulse.spirv.opcodes import Capability, GroupOperation, Op, Scope

_SPIRV_1_3 = 0x00010300


class Lanes:
    def __init__(self, editor: Editor, together: bool) -> None:
        self._editor, self._together = editor, together
        if together:
            # Up to 1.3, a newer version only adds to what is allowed.
            editor.module.version = max(editor.module.version, _SPIRV_1_3)
            editor.require(Capability.GroupNonUniform, Capability.GroupNonUniformArithmetic)
        else:
            self._true = editor.declare(Op.ConstantTrue, editor.bool)

    def first(self, code: Code) -> int:
        """True in exactly one lane."""
        return code.test(Op.GroupNonUniformElect, self._editor.number(Scope.Subgroup)) if self._together else self._true

    def sum(self, code: Code, value: int) -> int:
        return self._reduce(code, Op.GroupNonUniformIAdd, value)

    def most(self, code: Code, value: int) -> int:
        return self._reduce(code, Op.GroupNonUniformUMax, value)

    def wide_sum(self, code: Code, value: int) -> tuple[int, int]:
        """The low and the high word of a sum that may need more than 32 bits."""
        lower = self.sum(code, code.by(Op.BitwiseAnd, value, 0xFFFF))
        upper = self.sum(code, code.by(Op.ShiftRightLogical, value, 16))
        upper = code.uint(Op.IAdd, upper, code.by(Op.ShiftRightLogical, lower, 16))
        low = code.uint(Op.BitwiseOr, code.by(Op.ShiftLeftLogical, upper, 16), code.by(Op.BitwiseAnd, lower, 0xFFFF))
        return low, code.by(Op.ShiftRightLogical, upper, 16)

    def _reduce(self, code: Code, opcode: int, value: int) -> int:
        if not self._together:
            return value
        return code.uint(opcode, self._editor.number(Scope.Subgroup), GroupOperation.Reduce, value)
