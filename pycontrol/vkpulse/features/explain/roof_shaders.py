"""The kernels that measure a device's roofs, assembled here so that no compiler is needed.

Each stores its result at binding 0, mostly under a condition that is hardly ever true, so that no work is dead.
"""

import struct
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import reduce
from typing import NamedTuple

from vkpulse.features.explain.hardware import MatrixShape
from vkpulse.gpu.description import Grid
from vkpulse.spirv.editor import SPIRV_1_0, Code, NewShader
from vkpulse.spirv.module import Instruction
from vkpulse.spirv.opcodes import (
    AddressingModel,
    BuiltIn,
    Capability,
    ExecutionMode,
    ExecutionModel,
    Glsl,
    MemoryModel,
    Op,
    Scope,
    StorageClass,
)

WORKGROUP_SIZE = 128  # which every device allows
VECTOR_BYTES = 16
OUTPUT_BYTES = 1 << 20

_UNLIKELY = 0x7F31A5C3
_FLOAT_CODES = {16: "<e", 32: "<f", 64: "<d"}
_FLOAT_CAPABILITIES = {16: Capability.Float16, 64: Capability.Float64}
_SHARED_ELEMENTS = 256
_MATRIX_BYTES = 1 << 14  # more than a subgroup's largest


class RoofShader(NamedTuple):
    code: bytes
    workgroup_size: Grid
    amount: float  # of bytes or operations, for each invocation
    shared_bytes: int = 0


class _Builder:
    def __init__(self, size: Grid = (WORKGROUP_SIZE, 1, 1), version: int = SPIRV_1_0) -> None:
        self._size, self.editor = size, NewShader(ExecutionModel.GLCompute, version)
        self.module = self.editor.module
        self.glsl = self.module.new_id()
        self.module.imports = [Instruction.of(Op.ExtInstImport, self.glsl, "GLSL.std.450")]

    def main(self) -> AbstractContextManager[Code]:
        return self.editor.main(ExecutionMode.LocalSize, *self._size)

    def finish(self, amount: float, shared_bytes: int = 0) -> RoofShader:
        return RoofShader(self.editor.finish(), self._size, amount, shared_bytes)

    def float_type(self, bits: int) -> int:
        self.editor.require(*filter(None, [_FLOAT_CAPABILITIES.get(bits)]))
        return self.editor.type(Op.TypeFloat, bits)

    def real(self, bits: int, value: float) -> int:
        data = struct.pack(_FLOAT_CODES[bits], value).ljust(4, b"\0")
        return self.editor.declare(Op.Constant, self.float_type(bits), *struct.unpack(f"<{len(data) // 4}I", data))

    def start_value(self, code: Code, bits: int, number: int) -> int:
        """A small float that differs from lane to lane and from one `number` to the next."""
        index, type_ = (
            code.by(Op.IAdd, code.scalar_built_in(BuiltIn.LocalInvocationIndex), number),
            self.float_type(bits),
        )
        return code.typed(Op.FMul, type_, code.typed(Op.ConvertUToF, type_, index), self.real(bits, 2**-10))

    def keep(self, code: Code, value: int) -> None:
        """Takes a 32-bit integer."""
        editor = self.editor
        with code.when(code.test(Op.IEqual, value, editor.number(_UNLIKELY))):
            code.store(
                code.in_buffer(editor.storage_buffer((0, 0), editor.uint, 4), editor.uint, editor.number(0)), value
            )

    def keep_floats(self, code: Code, bits: int, values: list[int]) -> None:
        total = reduce(lambda first, second: code.typed(Op.FAdd, self.float_type(bits), first, second), values)
        total = total if bits == 32 else code.typed(Op.FConvert, self.float_type(32), total)
        self.keep(code, code.uint(Op.Bitcast, total))

    def iterate(
        self, code: Code, type_: int, starts: list[int], rounds: int, steps: int, step: Callable[[int], int]
    ) -> list[int]:
        """Applies `step` to each value, `steps` times in each of `rounds`, which is an id. Returns the results."""
        variables = [self.editor.variable(StorageClass.Private, type_) for _ in starts]
        for variable, start in zip(variables, starts, strict=True):
            code.store(variable, start)
        with code.repeat(rounds):
            values = [code.typed(Op.Load, type_, variable) for variable in variables]
            for _ in range(steps):
                values = list(map(step, values))
            for variable, value in zip(variables, values, strict=True):
                code.store(variable, value)
        return [code.typed(Op.Load, type_, variable) for variable in variables]


def empty_shader(size: Grid) -> RoofShader:
    builder = _Builder(size)
    with builder.main():
        pass
    return builder.finish(1)


def fma_shader(bits: int, *, chains: int = 8, steps: int = 16, rounds: int = 16) -> RoofShader:
    """Independent chains of x * x - 0.5. Halves go in pairs, as GPUs need for their full rate."""
    builder, width = _Builder(), 2 if bits == 16 else 1
    scalar = type_ = builder.float_type(bits)
    constant = builder.real(bits, -0.5)
    with builder.main() as code:
        starts = [builder.start_value(code, bits, number) for number in range(chains * width)]
        if width > 1:
            type_ = builder.editor.type(Op.TypeVector, scalar, width)
            constant = builder.editor.declare(Op.ConstantComposite, type_, constant, constant)
            starts = [code.typed(Op.CompositeConstruct, type_, *starts[at::chains]) for at in range(chains)]
        results = builder.iterate(
            code,
            type_,
            starts,
            builder.editor.number(rounds),
            steps,
            lambda x: code.typed(Op.ExtInst, type_, builder.glsl, Glsl.Fma, x, x, constant),
        )
        if width > 1:
            results = [code.typed(Op.CompositeExtract, scalar, pair, at) for pair in results for at in range(width)]
        builder.keep_floats(code, bits, results)
    return builder.finish(2 * width * chains * steps * rounds)


def special_shader(chains: int = 8, steps: int = 4, rounds: int = 16) -> RoofShader:
    """Chains of 1 / sqrt(x), which GPUs have in the units for their other special functions."""
    builder = _Builder()
    type_ = builder.float_type(32)
    with builder.main() as code:

        def step(x: int) -> int:
            # A compiler would simplify a root of a root.
            root = code.typed(Op.ExtInst, type_, builder.glsl, Glsl.InverseSqrt, x)
            return code.typed(Op.FAdd, type_, root, half)

        half, starts = builder.real(32, 0.5), [builder.start_value(code, 32, 1 + number) for number in range(chains)]
        builder.keep_floats(code, 32, builder.iterate(code, type_, starts, builder.editor.number(rounds), steps, step))
    return builder.finish(chains * steps * rounds)


def integer_shader(chains: int = 8, steps: int = 8, rounds: int = 16) -> RoofShader:
    builder = _Builder()
    with builder.main() as code:
        index = code.scalar_built_in(BuiltIn.LocalInvocationIndex)
        starts = [code.by(Op.IAdd, index, number) for number in range(chains)]
        results = builder.iterate(
            code,
            builder.editor.uint,
            starts,
            builder.editor.number(rounds),
            steps,
            lambda x: code.by(Op.IAdd, code.uint(Op.BitwiseXor, x, index), 12345),
        )
        builder.keep(code, reduce(lambda first, second: code.uint(Op.BitwiseXor, first, second), results))
    return builder.finish(2 * chains * steps * rounds)


def matrix_shader(shape: MatrixShape, version: int, *, chains: int = 4, rounds_a_lane: int = 4) -> RoofShader:
    """Wider subgroups do more rounds, so that the amount is the same whichever size the driver chooses."""
    builder = _Builder(version=version)
    editor, bits = builder.editor, shape.accumulator_bits
    builder.module.memory_model = [Instruction(Op.MemoryModel, (AddressingModel.Logical, MemoryModel.Vulkan))]
    editor.require(Capability.VulkanMemoryModel, extension="SPV_KHR_vulkan_memory_model")
    editor.require(Capability.GroupNonUniform, Capability.CooperativeMatrixKHR, extension="SPV_KHR_cooperative_matrix")
    uses = (16, shape.rows, shape.depth), (16, shape.depth, shape.columns), (bits, shape.rows, shape.columns)
    left, right, sums = (
        editor.type(
            Op.TypeCooperativeMatrixKHR, builder.float_type(width), *map(editor.number, (Scope.Subgroup, *sides, use))
        )
        for use, (width, *sides) in enumerate(uses)
    )
    with builder.main() as code:
        # All lanes must fill a matrix with the same value, which the compiler must not know.
        workgroup = code.by(Op.BitwiseAnd, code.workgroup_index(), 1)

        def filled(type_: int, width: int, number: int) -> int:
            value = code.typed(Op.ConvertUToF, builder.float_type(width), code.by(Op.IAdd, workgroup, number))
            return code.typed(Op.CompositeConstruct, type_, value)

        a, b, starts = (
            filled(left, 16, 0),
            filled(right, 16, 1),
            [filled(sums, bits, number) for number in range(chains)],
        )
        rounds = code.by(Op.IMul, code.scalar_built_in(BuiltIn.SubgroupSize), rounds_a_lane)
        results = builder.iterate(
            code, sums, starts, rounds, 1, lambda x: code.typed(Op.CooperativeMatrixMulAddKHR, sums, a, b, x)
        )
        # The whole of the result is stored, since a driver may drop the part of a product that is never used.
        total = reduce(lambda first, second: code.typed(Op.FAdd, sums, first, second), results)
        row = code.by(Op.UMod, code.workgroup_index(), OUTPUT_BYTES // _MATRIX_BYTES)
        output = editor.storage_buffer((0, 0), editor.uint, 4)
        place = code.in_buffer(output, editor.uint, code.by(Op.IMul, row, _MATRIX_BYTES // 4))
        code.do(Op.CooperativeMatrixStoreKHR, place, total, editor.number(0), editor.number(shape.columns))
    return builder.finish(2 * shape.rows * shape.columns * shape.depth * chains * rounds_a_lane)


def shared_shader(width: int, loads: int = 16, rounds: int = 32) -> RoofShader:
    """Reads `width` words a lane without conflicts, at other places in each round."""
    builder = _Builder()
    editor, uint = builder.editor, builder.editor.uint
    type_ = editor.type(Op.TypeVector, uint, width) if width > 1 else uint
    length = 2 * _SHARED_ELEMENTS
    array = editor.variable(StorageClass.Workgroup, editor.type(Op.TypeArray, type_, editor.number(length)))
    total = editor.private_of(type_, editor.declare(Op.ConstantNull, type_))
    with builder.main() as code:

        def element(index: int, offset: int) -> int:
            pointer = editor.type(Op.TypePointer, StorageClass.Workgroup, type_)
            return code.typed(Op.AccessChain, pointer, array, code.by(Op.IAdd, index, offset))

        index = code.scalar_built_in(BuiltIn.LocalInvocationIndex)
        own = code.typed(Op.CompositeConstruct, type_, *[index] * width) if width > 1 else index
        for offset in range(0, length, WORKGROUP_SIZE):
            code.store(element(index, offset), own)
        code.workgroup_barrier()
        with code.repeat(editor.number(rounds)) as round_:
            first = code.by(Op.UMod, code.uint(Op.IAdd, index, code.by(Op.IMul, round_, 32)), _SHARED_ELEMENTS)
            sum_ = code.typed(Op.Load, type_, total)
            for offset in range(0, _SHARED_ELEMENTS, _SHARED_ELEMENTS // loads):
                sum_ = code.typed(Op.IAdd, type_, sum_, code.typed(Op.Load, type_, element(first, offset)))
            code.store(total, sum_)
        builder.keep(code, _folded(code, code.typed(Op.Load, type_, total), width))
    return builder.finish(4 * width * loads * rounds, 4 * width * length)


def stream_shader(size: int, vectors: int, buffer_bytes: int, *, copies: bool = False, gap: int = 0) -> RoofShader:
    """Reads the buffers at bindings 1 and 2, or copies the first to the second, `vectors` to an invocation.

    It goes round and round their first `buffer_bytes`, which is a power of two. A `gap` of some vectors after each of
    a workgroup's rows keeps one invocation from coming to the same address twice.
    """
    builder = _Builder((size, 1, 1))
    editor = builder.editor
    type_ = editor.type(Op.TypeVector, editor.uint, 4)
    buffers = [editor.storage_buffer((0, number), type_, VECTOR_BYTES) for number in (1, 2)]
    with builder.main() as code:
        first = code.by(Op.IMul, code.workgroup_index(), vectors * (size + gap))
        first = code.uint(Op.IAdd, first, code.scalar_built_in(BuiltIn.LocalInvocationIndex))
        rows = (code.by(Op.IAdd, first, row * (size + gap)) for row in range(vectors))
        indices = [code.by(Op.BitwiseAnd, row, buffer_bytes // VECTOR_BYTES - 1) for row in rows]
        places = [code.in_buffer(buffer, type_, index) for buffer in buffers for index in indices]
        values = [code.typed(Op.Load, type_, place) for place in places[: vectors if copies else None]]
        if copies:
            for place, value in zip(places[vectors:], values, strict=True):
                code.store(place, value)
        else:
            builder.keep(code, _folded(code, reduce(lambda a, b: code.typed(Op.IAdd, type_, a, b), values), 4))
    return builder.finish(2 * vectors * VECTOR_BYTES)


def _folded(code: Code, vector: int, width: int) -> int:
    parts = [code.uint(Op.CompositeExtract, vector, index) for index in range(width)] if width > 1 else [vector]
    return reduce(lambda first, second: code.uint(Op.IAdd, first, second), parts)
