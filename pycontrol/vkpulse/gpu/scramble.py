"""A compute shader whose cost is proportional to a constant, assembled here so that no compiler is needed.

layout(local_size_x = 64) in;
layout(constant_id = 0) const uint rounds = 1;
layout(binding = 0) buffer Data { uint values[]; };

void main() {
    uint x = values[gl_GlobalInvocationID.x];
    for (uint i = 0; i < rounds; i++) x = (x ^ (x >> 15)) * 2654435761u + i;
    values[gl_GlobalInvocationID.x] = x;
}
"""

from vkpulse.spirv.binary import Writer
from vkpulse.spirv.opcodes import BuiltIn, Decoration, ExecutionMode, Op, StorageClass

WORKGROUP_SIZE = 64
ROUNDS_ID = 0

_SHADER_CAPABILITY, _LOGICAL_ADDRESSING, _GLSL450_MEMORY, _COMPUTE_MODEL, _NO_CONTROL = 1, 0, 1, 5, 0


def scramble_shader() -> bytes:
    spirv = Writer()
    main, invocation, rounds, values, block, data = (spirv.new_id() for _ in range(6))

    spirv.write(Op.Capability, _SHADER_CAPABILITY)
    spirv.write(Op.MemoryModel, _LOGICAL_ADDRESSING, _GLSL450_MEMORY)
    spirv.write(Op.EntryPoint, _COMPUTE_MODEL, main, "main", invocation)
    spirv.write(Op.ExecutionMode, main, ExecutionMode.LocalSize, WORKGROUP_SIZE, 1, 1)
    spirv.write(Op.Name, rounds, "rounds")
    spirv.write(Op.Decorate, invocation, Decoration.BuiltIn, BuiltIn.GlobalInvocationId)
    spirv.write(Op.Decorate, rounds, Decoration.SpecId, ROUNDS_ID)
    spirv.write(Op.Decorate, values, Decoration.ArrayStride, 4)
    spirv.write(Op.Decorate, block, Decoration.BufferBlock)
    spirv.write(Op.MemberDecorate, block, 0, Decoration.Offset, 0)
    spirv.write(Op.Decorate, data, Decoration.DescriptorSet, 0)
    spirv.write(Op.Decorate, data, Decoration.Binding, 0)

    void, boolean, uint = spirv.type(Op.TypeVoid), spirv.type(Op.TypeBool), spirv.type(Op.TypeInt, 32, 0)
    uvec3 = spirv.type(Op.TypeVector, uint, 3)
    spirv.type(Op.TypeStruct, spirv.type(Op.TypeRuntimeArray, uint, result=values), result=block)
    uint_pointer = spirv.type(Op.TypePointer, StorageClass.Uniform, uint)
    for variable, storage, type_ in ((invocation, StorageClass.Input, uvec3), (data, StorageClass.Uniform, block)):
        spirv.value(Op.Variable, spirv.type(Op.TypePointer, storage, type_), storage, result=variable)
    zero, one, shift, multiplier = (spirv.value(Op.Constant, uint, n) for n in (0, 1, 15, 2654435761))
    spirv.value(Op.SpecConstant, uint, 1, result=rounds)

    entry, header, body, done, next_x, next_i = (spirv.new_id() for _ in range(6))
    spirv.value(Op.Function, void, _NO_CONTROL, spirv.type(Op.TypeFunction, void), result=main)
    spirv.write(Op.Label, entry)
    index = spirv.value(Op.CompositeExtract, uint, spirv.value(Op.Load, uvec3, invocation), 0)
    element = spirv.value(Op.AccessChain, uint_pointer, data, zero, index)
    first_x = spirv.value(Op.Load, uint, element)
    spirv.write(Op.Branch, header)

    spirv.write(Op.Label, header)
    x = spirv.value(Op.Phi, uint, first_x, entry, next_x, body)
    i = spirv.value(Op.Phi, uint, zero, entry, next_i, body)
    more = spirv.value(Op.ULessThan, boolean, i, rounds)
    spirv.write(Op.LoopMerge, done, body, _NO_CONTROL)
    spirv.write(Op.BranchConditional, more, body, done)

    spirv.write(Op.Label, body)
    mixed = spirv.value(Op.BitwiseXor, uint, x, spirv.value(Op.ShiftRightLogical, uint, x, shift))
    spirv.value(Op.IAdd, uint, spirv.value(Op.IMul, uint, mixed, multiplier), i, result=next_x)
    spirv.value(Op.IAdd, uint, i, one, result=next_i)
    spirv.write(Op.Branch, header)

    spirv.write(Op.Label, done)
    spirv.write(Op.Store, element, x)
    spirv.write(Op.Return)
    spirv.write(Op.FunctionEnd)
    return spirv.code()
