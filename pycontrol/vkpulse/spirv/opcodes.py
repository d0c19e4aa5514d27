"""The numbers from the SPIR-V specification that vkpulse uses."""

from enum import IntEnum

MAGIC = 0x07230203
HEADER_WORDS = 5


class Op(IntEnum):
    Source = 3
    Name = 5
    MemberName = 6
    String = 7
    Line = 8
    ExtInstImport = 11
    ExtInst = 12
    MemoryModel = 14
    EntryPoint = 15
    ExecutionMode = 16
    Capability = 17
    TypeVoid = 19
    TypeBool = 20
    TypeInt = 21
    TypeFloat = 22
    TypeVector = 23
    TypeMatrix = 24
    TypeArray = 28
    TypeRuntimeArray = 29
    TypeStruct = 30
    TypePointer = 32
    TypeFunction = 33
    ConstantTrue = 41
    ConstantFalse = 42
    Constant = 43
    ConstantComposite = 44
    SpecConstantTrue = 48
    SpecConstantFalse = 49
    SpecConstant = 50
    SpecConstantComposite = 51
    SpecConstantOp = 52
    Function = 54
    FunctionEnd = 56
    Variable = 59
    Load = 61
    Store = 62
    AccessChain = 65
    Decorate = 71
    MemberDecorate = 72
    CompositeExtract = 81
    UConvert = 113
    SConvert = 114
    IAdd = 128
    ISub = 130
    IMul = 132
    UDiv = 134
    SDiv = 135
    UMod = 137
    Select = 169
    IEqual = 170
    INotEqual = 171
    UGreaterThan = 172
    SGreaterThan = 173
    ULessThan = 176
    SLessThan = 177
    ShiftRightLogical = 194
    ShiftLeftLogical = 196
    BitwiseOr = 197
    BitwiseXor = 198
    BitwiseAnd = 199
    Phi = 245
    LoopMerge = 246
    Label = 248
    Branch = 249
    BranchConditional = 250
    Return = 253
    ExecutionModeId = 331


class Decoration(IntEnum):
    SpecId = 1
    Block = 2
    BufferBlock = 3
    ArrayStride = 6
    MatrixStride = 7
    BuiltIn = 11
    Binding = 33
    DescriptorSet = 34
    Offset = 35


class BuiltIn(IntEnum):
    WorkgroupSize = 25
    GlobalInvocationId = 28


class ExecutionMode(IntEnum):
    LocalSize = 17
    LocalSizeId = 38


class StorageClass(IntEnum):
    UniformConstant = 0
    Input = 1
    Uniform = 2
    Workgroup = 4
    PushConstant = 9
    StorageBuffer = 12


class DebugInfo(IntEnum):
    """Instructions of NonSemantic.Shader.DebugInfo.100."""

    CompilationUnit = 1
    Source = 35
