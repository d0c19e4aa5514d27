"""What the screen does in a shader's shared memory: it poisons it first, and has the workgroup agree through it."""

from functools import cached_property

from vkpulse.spirv.editor import Code, Editor
from vkpulse.spirv.module import Instruction, SpirvError
from vkpulse.spirv.opcodes import (
    BuiltIn,
    Decoration,
    MemoryAccess,
    Op,
    Scope,
    StorageClass,
)

_SCALARS = {Op.TypeInt: Op.INotEqual, Op.TypeFloat: Op.FOrdNotEqual, Op.TypeBool: Op.LogicalNotEqual}
_REPEATING = (Op.TypeArray, Op.TypeMatrix, Op.TypeVector)
# In every byte, these are large numbers of either sign in any type. They are finite, since `max` passes over a NaN.
_HIGH, _LOW = 0x71, 0xF1


class SharedMemory:
    def __init__(self, editor: Editor) -> None:
        self.added_bytes = 0
        self._editor, self._module = editor, (module := editor.module)
        types = {id_: module.pointee(own) for id_, own in module.variables.items() if own[1] == StorageClass.Workgroup}
        self._has_blocks = any((type_, Decoration.Block) in module.decorations for type_ in types.values())
        self._types = {id_: each for id_, each in types.items() if editor.can_use(id_) and not self._has_blocks}
        self._agreed = editor.private()

    def poison(self, out: Code, invocations: int) -> None:
        """So that a setting which reads what nobody wrote is wrong, and not only when other data was left there."""
        editor, definitions = self._editor, self._module.definitions
        if not (unset := [each for each in self._types if len(definitions[each].operands) == 3]):
            return
        turn, own = out.by(Op.UMod, out.workgroup_index(), 3), out.scalar_built_in(BuiltIn.LocalInvocationIndex)
        is_high, is_low = (out.test(Op.IEqual, turn, editor.number(each)) for each in (0, 1))
        alone = editor.number(0), editor.number(1)

        def fill(variable: int, type_: Instruction, indices: list[int], first: int, step: int) -> None:
            """The invocations share out the outermost array."""
            if type_.opcode == Op.TypeStruct:
                for index, member in enumerate(type_.operands[1:]):
                    fill(variable, definitions[member], [*indices, editor.number(index)], first, step)
            elif type_.opcode in _REPEATING:
                count = type_.operands[2]
                last = out.by(Op.ISub, count if type_.opcode == Op.TypeArray else editor.number(count), 1)
                with out.repeat(out.by(Op.IAdd, out.uint(Op.UDiv, last, step), 1)) as round_:
                    index = out.smaller(out.uint(Op.IAdd, out.uint(Op.IMul, round_, step), first), last)
                    fill(variable, definitions[type_.operands[1]], [*indices, index], *alone)
            elif _is_scalar(type_):
                high, low, zero = (self._constant(type_, each) for each in (_HIGH, _LOW, 0))
                value = out.typed(Op.Select, type_.result, is_low, low, zero)
                value = out.typed(Op.Select, type_.result, is_high, high, value)
                self._store(out, self._pointer(out, variable, type_, *indices), value)

        for variable in unset:
            fill(variable, definitions[self._types[variable]], [], own, out.larger(invocations, alone[1]))
        out.workgroup_barrier()

    def first_invocations(self, out: Code, condition: int) -> int:
        """Its value of the condition. The whole workgroup has to get here."""
        out.call(self._agreeing_function, out.only_if(condition))
        return out.nonzero(out.load(self._agreed))

    @cached_property
    def _agreeing_function(self) -> int:
        """It borrows a scalar and puts it back, since the best tiles often leave no shared memory free."""
        variable, type_, depth = self._borrowed_scalar()
        yes, no = (self._constant(type_, each) for each in (_HIGH, 0))
        with self._editor.function(1) as out:
            own = out.scalar_built_in(BuiltIn.LocalInvocationIndex)
            scalar, is_first = (
                self._pointer(out, variable, type_, *[self._editor.number(0)] * depth),
                out.test(Op.IEqual, own, self._editor.number(0)),
            )
            out.workgroup_barrier()
            kept = self._load(out, type_, scalar)
            out.workgroup_barrier()
            with out.when(is_first):
                self._store(out, scalar, out.typed(Op.Select, type_.result, out.nonzero(out.parameters[0]), yes, no))
            out.workgroup_barrier()
            is_set = out.test(_SCALARS[type_.opcode], self._load(out, type_, scalar), no)
            out.store(self._agreed, out.only_if(is_set))
            out.workgroup_barrier()
            with out.when(is_first):
                self._store(out, scalar, kept)
            out.workgroup_barrier()
        return out.id

    def _borrowed_scalar(self) -> tuple[int, Instruction, int]:
        """A variable that starts with one, its type, and how many indices lead to it."""
        editor, definitions = self._editor, self._module.definitions
        if self._has_blocks:
            raise SpirvError("it lays its shared memory out in blocks")
        for variable, whole in self._types.items():
            type_, depth = definitions[whole], 0
            while type_.opcode in (*_REPEATING, Op.TypeStruct):
                type_, depth = definitions[type_.operands[1]], depth + 1
            if _is_scalar(type_):
                return variable, type_, depth
        self.added_bytes = 4
        return editor.variable(StorageClass.Workgroup, editor.uint), Instruction(Op.TypeInt, (editor.uint, 32, 0)), 0

    def _constant(self, type_: Instruction, byte: int) -> int:
        if type_.opcode == Op.TypeBool:
            return self._editor.declare(Op.ConstantTrue if byte == _HIGH else Op.ConstantFalse, type_.result)
        bits, is_signed = type_.operands[1], type_.opcode == Op.TypeInt and bool(type_.operands[2])
        word = int.from_bytes(bytes([byte]) * min(bits // 8, 4), "little", signed=is_signed) & 0xFFFFFFFF
        return self._editor.declare(Op.Constant, type_.result, *[word] * max(bits // 32, 1))

    def _pointer(self, out: Code, variable: int, type_: Instruction, *indices: int) -> int:
        pointer = self._editor.type(Op.TypePointer, StorageClass.Workgroup, type_.result)
        return out.typed(Op.AccessChain, pointer, variable, *indices)

    def _load(self, out: Code, type_: Instruction, pointer: int) -> int:
        return out.typed(Op.Load, type_.result, pointer, *self._coherence(MemoryAccess.MakePointerVisible))

    def _store(self, out: Code, pointer: int, value: int) -> None:
        out.do(Op.Store, pointer, value, *self._coherence(MemoryAccess.MakePointerAvailable))

    def _coherence(self, flag: int) -> tuple[int, ...]:
        if not self._module.has_vulkan_memory_model:
            return ()
        return MemoryAccess.NonPrivatePointer | flag, self._editor.number(Scope.Workgroup)


def _is_scalar(type_: Instruction) -> bool:
    """Floats with an encoding of their own cannot be compared."""
    return type_.opcode in _SCALARS and not (type_.opcode == Op.TypeFloat and len(type_.operands) > 2)
