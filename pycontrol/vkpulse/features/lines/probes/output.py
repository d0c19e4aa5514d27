"""How probes write out: sums across a subgroup, and atomics on the counters' memory."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import NamedTuple

from vkpulse.features.lines.probes.editor import Code, Editor, Slot
from vkpulse.features.lines.probes.plan import Layout
from vkpulse.spirv.binary import instructions, read_words
from vkpulse.spirv.module import Instruction
from vkpulse.spirv.opcodes import (
    AddressingModel,
    Capability,
    GroupOperation,
    MemoryAccess,
    MemorySemantics,
    Op,
    Scope,
    StorageClass,
)
from vkpulse.substitution.substitutes import CannotInstrument

_SPIRV_1_3 = 0x00010300


GOLDEN = 0x9E3779B1  # multiples of it spread evenly over the 32-bit numbers, whatever the grid's pattern


class Lanes:
    """Operations across a subgroup's active lanes. Where the device has none, each invocation is a subgroup of one.

    `is_real` is a variable that is 0 in a helper invocation. Those may be active, but must not count.
    """

    def __init__(self, editor: Editor, has_subgroups: bool, is_real: int = 0) -> None:
        self._editor, self._has_subgroups, self._is_real = editor, has_subgroups, is_real
        if has_subgroups:
            # Up to 1.3, a newer version only adds to what is allowed.
            editor.module.version = max(editor.module.version, _SPIRV_1_3)
            editor.require(Capability.GroupNonUniform, Capability.GroupNonUniformArithmetic)
        else:
            self._true = editor.declare(Op.ConstantTrue, editor.bool)

    def first(self, code: Code) -> int:
        """True in exactly one lane."""
        if not self._is_real:
            return self._elect(code)
        function, elected = self._elect_among_real
        code.call(function)
        return code.nonzero(code.load(elected))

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

    def _elect(self, code: Code) -> int:
        if not self._has_subgroups:
            return self._true
        return code.test(Op.GroupNonUniformElect, self._editor.number(Scope.Subgroup))

    @cached_property
    def _elect_among_real(self) -> tuple[int, int]:
        """A function, and the variable that it sets."""
        elected = self._editor.private()
        with self._editor.function() as code:
            code.store(elected, self._editor.number(0))
            with code.when(code.nonzero(code.load(self._is_real))):
                code.store(elected, code.only_if(self._elect(code)))
        return code.id, elected

    def _reduce(self, code: Code, opcode: int, value: int) -> int:
        if self._is_real:
            value = code.only_if(code.nonzero(code.load(self._is_real)), value)
        if not self._has_subgroups:
            return value
        return code.uint(opcode, self._editor.number(Scope.Subgroup), GroupOperation.Reduce, value)


class Sum(NamedTuple):
    """An addition to a 64-bit counter."""

    word: int  # a number, not an id
    low: int
    high: int = 0  # an id, or 0 if the addend has 32 bits


def scattered_workgroup(code: Code) -> int:
    """A hash of the workgroup's place in the grid, which is 0 for the first."""
    return code.by(Op.IMul, code.workgroup_index(), GOLDEN)


def allow_addresses(editor: Editor) -> None:
    addressing, model = editor.module.memory_model[0].operands[:2]
    if addressing not in (AddressingModel.Logical, AddressingModel.PhysicalStorageBuffer64):
        raise CannotInstrument("its addressing model is not one of Vulkan's")
    editor.module.memory_model[0] = Instruction(Op.MemoryModel, (AddressingModel.PhysicalStorageBuffer64, model))
    editor.require(Capability.PhysicalStorageBufferAddresses, extension="SPV_KHR_physical_storage_buffer")


class Words:
    """The memory that probes write to.

    In a program, a shader reaches it by its address, so that the descriptors stay as they are. A replay binds it to a
    `slot`, which needs no feature of the device.
    """

    def __init__(self, editor: Editor, slot: Slot | None = None) -> None:
        self._editor = editor
        # Under Vulkan's memory model, the device's scope needs a feature of its own.
        is_vulkans = editor.module.has_vulkan_memory_model
        self._scope = Scope.QueueFamily if is_vulkans else Scope.Device
        self._buffer = editor.storage_buffer(slot, editor.uint, 4) if slot else 0
        if slot:
            return
        allow_addresses(editor)
        block = editor.block(editor.uint, 4)
        self._block_pointer = editor.type(Op.TypePointer, StorageClass.PhysicalStorageBuffer, block)
        self._word_pointer = editor.type(Op.TypePointer, StorageClass.PhysicalStorageBuffer, editor.uint)
        self._halves = [editor.declare(Op.Constant, editor.uint, 0) for _ in range(2)]
        self._address = editor.declare(Op.ConstantComposite, editor.uvec2, *self._halves)

    def address_words(self, code: bytes) -> tuple[int, int]:
        """Where the finished module holds the address."""
        if self._buffer:
            return 0, 0
        found = (
            position + 3
            for position, opcode, operands in instructions(read_words(code))
            if opcode == Op.Constant and operands[1] in self._halves
        )
        return next(found), next(found)

    def atomic(self, code: Code, opcode: int, base: int, word: int, value: int) -> int:
        """Returns what was there."""
        scope, relaxed = self._editor.number(self._scope), self._editor.number(MemorySemantics.Relaxed)
        return code.uint(opcode, self._pointer(code, base, word), scope, relaxed, value)

    def cached_load(self, code: Code, base: int, word: int) -> int:
        """A plain load, which the nearest cache can answer with an old value."""
        return code.uint(Op.Load, self._pointer(code, base, word), MemoryAccess.Aligned, 4)

    def store(self, code: Code, base: int, word: int, value: int) -> None:
        code.do(Op.Store, self._pointer(code, base, word), value, MemoryAccess.Aligned, 4)

    def _pointer(self, code: Code, base: int, word: int) -> int:
        index = code.by(Op.IAdd, base, word)
        if self._buffer:
            return code.in_buffer(self._buffer, self._editor.uint, index)
        block = code.typed(Op.Bitcast, self._block_pointer, self._address)
        return code.typed(Op.AccessChain, self._word_pointer, block, self._editor.number(0), index)


class Output(Words):
    """The counters of a line profile."""

    def __init__(
        self, editor: Editor, layout: Layout, slot: Slot | None, scattered: Callable[[Code], int] = scattered_workgroup
    ) -> None:
        super().__init__(editor, slot)
        self.layout, self.scattered = layout, scattered

    def replica(self, code: Code) -> int:
        """The first word of this workgroup's replica."""
        bits = code.by(Op.ShiftRightLogical, self.scattered(code), 8)
        return code.by(Op.IMul, code.by(Op.BitwiseAnd, bits, self.layout.replicas - 1), self.layout.stride)

    def add(self, code: Code, base: int, sums: Sequence[Sum]) -> None:
        """Every low word goes out before any carry is looked at, so that the round trips overlap."""
        before = [self.atomic(code, Op.AtomicIAdd, base, each.word, each.low) for each in sums]
        highs = []
        for each, old in zip(sums, before, strict=True):
            carry = code.only_if(code.test(Op.ULessThan, code.uint(Op.IAdd, old, each.low), old))
            highs.append(code.uint(Op.IAdd, carry, each.high) if each.high else carry)
        anything = highs[0]
        for high in highs[1:]:
            anything = code.uint(Op.BitwiseOr, anything, high)
        with code.when(code.nonzero(anything)):
            for each, high in zip(sums, highs, strict=True):
                self.atomic(code, Op.AtomicIAdd, base, each.word + 1, high)
