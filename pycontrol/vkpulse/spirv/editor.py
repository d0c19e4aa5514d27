"""Add declarations, helper functions and runs of instructions to a module, without splitting any of its blocks."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from vkpulse.spirv import grammar
from vkpulse.spirv.module import Block, Function, Instruction, Module, SpirvError
from vkpulse.spirv.opcodes import (
    AddressingModel,
    BuiltIn,
    Capability,
    Decoration,
    FunctionControl,
    LoopControl,
    MemoryModel,
    MemorySemantics,
    Op,
    Scope,
    SelectionControl,
    StorageClass,
)
from vkpulse.spirv.parser import MOST_IDS

Slot = tuple[int, int]  # a descriptor set, and a binding in it

SPIRV_1_0, _SPIRV_1_3, _SPIRV_1_4 = 0x00010000, 0x00010300, 0x00010400
# SPIR-V forbids declaring most of these twice.
_SHARED_TYPES = frozenset((Op.TypeVoid, Op.TypeBool, Op.TypeInt, Op.TypeFloat, Op.TypeVector, Op.TypeFunction))


class Declarations:
    """Adds types and constants to a module, each once."""

    def __init__(self, module: Module) -> None:
        self.module = module
        self._declared = {
            (each.opcode, *each.operands[1:]): each.operands[0]
            for each in module.globals
            if each.opcode in _SHARED_TYPES
        }
        self._constants: dict[int, int] = {}

    def type(self, opcode: int, *operands: int) -> int:
        key = (opcode, *operands)
        if key not in self._declared:
            self._declared[key] = self.module.new_id()
            self.module.globals.append(Instruction(opcode, (self._declared[key], *operands)))
        return self._declared[key]

    def declare(self, opcode: int, type_: int, *operands: int) -> int:
        result = self.module.new_id()
        self.module.globals.append(Instruction(opcode, (type_, result, *operands)))
        return result

    def number(self, value: int) -> int:
        if value not in self._constants:
            self._constants[value] = self.declare(Op.Constant, self.type(Op.TypeInt, 32, 0), value)
        return self._constants[value]


class Editor(Declarations):
    def __init__(self, module: Module, entry: Instruction) -> None:
        super().__init__(module)
        self._entry = entry
        # Other entry points may share the functions, but would lack the variables that we add.
        module.entry_points = [entry]
        module.execution_modes = [mode for mode in module.execution_modes if mode.operands[0] == entry.operands[1]]
        self._built_ins: dict[int, tuple[int, int]] = {}
        self._insertions: dict[Instruction, list[tuple[int, Code]]] = {}
        self._edited: dict[Block, None] = {}
        self.void, self.bool, self.uint = self.type(Op.TypeVoid), self.type(Op.TypeBool), self.type(Op.TypeInt, 32, 0)
        self.uvec2 = self.type(Op.TypeVector, self.uint, 2)

    def require(self, *capabilities: int, extension: str = "") -> None:
        present = {each.operands[0] for each in self.module.capabilities}
        self.module.capabilities += [
            Instruction(Op.Capability, (each,)) for each in capabilities if each not in present
        ]
        if extension and all(each.string(0) != extension for each in self.module.extensions):
            self.module.extensions.append(Instruction.of(Op.Extension, extension))

    def start_at(self, function: int) -> None:
        """Makes it the entry point's function."""
        self._entry.operands = (self._entry.operands[0], function, *self._entry.operands[2:])
        for mode in self.module.execution_modes:
            mode.operands = (function, *mode.operands[1:])

    def decorate(self, opcode: int, *operands: int) -> None:
        self.module.annotations.append(Instruction(opcode, operands))

    def private(self) -> int:
        """A 32-bit variable of each invocation's own, which starts at 0."""
        return self.private_of(self.uint, self.number(0))

    def private_array(self, length: int) -> int:
        """As many such variables, for `Code.element`."""
        size, array = self.number(length), self.module.new_id()
        self.module.globals.append(Instruction(Op.TypeArray, (array, self.uint, size)))
        return self.private_of(array, self.declare(Op.ConstantNull, array))

    def table(self, values: Sequence[int]) -> int:
        """A private array that starts with these values."""
        size, array = self.number(len(values)), self.module.new_id()
        self.module.globals.append(Instruction(Op.TypeArray, (array, self.uint, size)))
        return self.private_of(array, self.declare(Op.ConstantComposite, array, *map(self.number, values)))

    def private_of(self, type_: int, initial: int) -> int:
        return self.variable(StorageClass.Private, type_, initial)

    def variable(self, storage: int, type_: int, *initial: int) -> int:
        variable = self.declare(Op.Variable, self.type(Op.TypePointer, storage, type_), storage, *initial)
        if storage in (StorageClass.Input, StorageClass.Output) or self.module.version >= _SPIRV_1_4:
            self._entry.operands += (variable,)
        return variable

    def can_use(self, variable: int) -> bool:
        """Whether the entry point may use this variable of the module's, which is no input or output."""
        return self.module.version < _SPIRV_1_4 or variable in grammar.used_ids(Op.EntryPoint, self._entry.operands)

    def block(self, element: int, stride: int) -> int:
        """The type of a buffer whose one member is an array without a length."""
        array, block = self.module.new_id(), self.module.new_id()
        self.module.globals += [
            Instruction(Op.TypeRuntimeArray, (array, element)),
            Instruction(Op.TypeStruct, (block, array)),
        ]
        self.decorate(Op.Decorate, array, Decoration.ArrayStride, stride)
        self.decorate(Op.Decorate, block, Decoration.Block)
        self.decorate(Op.MemberDecorate, block, 0, Decoration.Offset, 0)
        return block

    def storage_buffer(self, slot: Slot, element: int, stride: int) -> int:
        """A variable of such a type, for `Code.in_buffer`."""
        if self.module.version < _SPIRV_1_3:
            self.require(extension="SPV_KHR_storage_buffer_storage_class")
        variable = self.variable(StorageClass.StorageBuffer, self.block(element, stride))
        self.decorate(Op.Decorate, variable, Decoration.DescriptorSet, slot[0])
        self.decorate(Op.Decorate, variable, Decoration.Binding, slot[1])
        return variable

    def built_in(self, which: int, type_: int = 0) -> tuple[int, int]:
        """The variable and the type of an input, by default of three integers. An entry point has one of each."""
        if which not in self._built_ins:
            self._built_ins[which] = self._find_built_in(which, is_triple=not type_) or self._add_built_in(which, type_)
        return self._built_ins[which]

    def insert(self, block: Block, anchor: Instruction, order: int = 0, *, first: bool = False) -> "Code":
        """Straight code, to go ahead of `anchor`. Several go by `order`, and then as they came unless `first`."""
        code, waiting = Code(self), self._insertions.setdefault(anchor, [])
        waiting.insert(0 if first else len(waiting), (order, code))
        self._edited[block] = None
        return code

    @contextmanager
    def function(self, parameters: int = 0) -> Iterator["Code"]:
        """A function of 32-bit integers that returns nothing."""
        type_ = self.type(Op.TypeFunction, self.void, *[self.uint] * parameters)
        function = Function(Instruction(Op.Function, (self.void, self.module.new_id(), FunctionControl.None_, type_)))
        function.parameters = [
            Instruction(Op.FunctionParameter, (self.uint, self.module.new_id())) for _ in range(parameters)
        ]
        code = Code(self, function)
        code.begin(self.module.new_id())
        yield code
        code.do(Op.Return)
        self.module.functions[function.id] = function

    def finish(self) -> bytes:
        if self.module.bound > MOST_IDS:
            raise SpirvError("the module has too few ids left for probes")
        for block in self._edited:
            edited: list[Instruction] = []
            for each in block.instructions:
                if each in self._insertions:
                    for _, code in sorted(self._insertions[each], key=lambda waiting: waiting[0]):
                        edited += code.instructions
                edited.append(each)
            block.instructions = edited
        return self.module.code()

    def _find_built_in(self, which: int, *, is_triple: bool) -> tuple[int, int] | None:
        definitions = self.module.definitions
        interface = grammar.used_ids(Op.EntryPoint, self._entry.operands)
        for each in self.module.annotations:
            if each.opcode == Op.Decorate and each.operands[1:] == (Decoration.BuiltIn, which):
                if each.operands[0] not in interface:
                    continue
                type_ = definitions[definitions[each.operands[0]].type].operands[2]
                if is_triple and (definitions[type_].opcode != Op.TypeVector or definitions[type_].operands[2] != 3):
                    raise SpirvError(f"its {grammar.enumerant('BuiltIn', which)} is not a vector of three")
                return each.operands[0], type_
        return None

    def _add_built_in(self, which: int, type_: int) -> tuple[int, int]:
        type_ = type_ or self.type(Op.TypeVector, self.uint, 3)
        variable = self.variable(StorageClass.Input, type_)
        self.decorate(Op.Decorate, variable, Decoration.BuiltIn, which)
        return variable, type_


class NewShader(Editor):
    """Starts from an empty module, whose one entry point is `main`."""

    def __init__(self, model: int, version: int = SPIRV_1_0) -> None:
        module = Module(version, generator=0, bound=1)
        module.memory_model = [Instruction(Op.MemoryModel, (AddressingModel.Logical, MemoryModel.GLSL450))]
        super().__init__(module, Instruction.of(Op.EntryPoint, model, 0, "main"))
        self.require(Capability.Shader)

    @contextmanager
    def main(self, *mode: int) -> Iterator["Code"]:
        """`mode` is an execution mode and its operands, if it needs one."""
        with self.function() as code:
            yield code
        self._entry.operands = (self._entry.operands[0], code.id, *self._entry.operands[2:])
        self.module.execution_modes = [Instruction(Op.ExecutionMode, (code.id, *mode))] if mode else []


class Code:
    """Appends instructions. Values are ids, and are 32-bit unsigned integers unless a type is given."""

    def __init__(self, editor: Editor, function: Function | None = None) -> None:
        self.editor, self._function = editor, function
        self.instructions: list[Instruction] = []
        self.id = function.id if function else 0
        self.parameters = [each.result for each in function.parameters] if function else []

    def do(self, opcode: int, *operands: int) -> None:
        self.instructions.append(Instruction(opcode, operands))

    def typed(self, opcode: int, type_: int, *operands: int) -> int:
        result = self.editor.module.new_id()
        self.do(opcode, type_, result, *operands)
        return result

    def uint(self, opcode: int, *operands: int) -> int:
        return self.typed(opcode, self.editor.uint, *operands)

    def test(self, opcode: int, *operands: int) -> int:
        return self.typed(opcode, self.editor.bool, *operands)

    def by(self, opcode: int, value: int, number: int) -> int:
        """An operation with a literal number."""
        return self.uint(opcode, value, self.editor.number(number))

    def nonzero(self, value: int) -> int:
        return self.test(Op.INotEqual, value, self.editor.number(0))

    def only_if(self, condition: int, value: int | None = None) -> int:
        """The value, by default 1, or else 0."""
        return self.uint(Op.Select, condition, value or self.editor.number(1), self.editor.number(0))

    def larger(self, first: int, second: int) -> int:
        return self.uint(Op.Select, self.test(Op.UGreaterThan, first, second), first, second)

    def smaller(self, first: int, second: int) -> int:
        return self.uint(Op.Select, self.test(Op.ULessThan, first, second), first, second)

    def load(self, variable: int) -> int:
        return self.uint(Op.Load, variable)

    def store(self, variable: int, value: int) -> None:
        self.do(Op.Store, variable, value)

    def element(self, array: int, index: int) -> int:
        """The variable at an index of a private array."""
        return self.typed(
            Op.AccessChain, self.editor.type(Op.TypePointer, StorageClass.Private, self.editor.uint), array, index
        )

    def in_buffer(self, buffer: int, element: int, index: int) -> int:
        """The pointer to an element of a storage buffer of ours, whose elements have that type."""
        pointer = self.editor.type(Op.TypePointer, StorageClass.StorageBuffer, element)
        return self.typed(Op.AccessChain, pointer, buffer, self.editor.number(0), index)

    def increase(self, variable: int, value: int) -> None:
        self.store(variable, self.uint(Op.IAdd, self.load(variable), value))

    def call(self, function: int, *arguments: int) -> None:
        self.typed(Op.FunctionCall, self.editor.void, function, *arguments)

    def workgroup_barrier(self) -> None:
        semantics = MemorySemantics.AcquireRelease | MemorySemantics.WorkgroupMemory
        self.do(Op.ControlBarrier, *map(self.editor.number, (Scope.Workgroup, Scope.Workgroup, semantics)))

    def built_in(self, which: int) -> list[int]:
        variable, type_ = self.editor.built_in(which)
        vector, unsigned = self.typed(Op.Load, type_, variable), self.editor.type(Op.TypeVector, self.editor.uint, 3)
        if type_ != unsigned:
            vector = self.typed(Op.Bitcast, unsigned, vector)
        return [self.uint(Op.CompositeExtract, vector, index) for index in range(3)]

    def scalar_built_in(self, which: int) -> int:
        return self.built_in_of(which, self.editor.uint)

    def built_in_of(self, which: int, wanted: int) -> int:
        """The module may have declared an integer with the other sign."""
        variable, type_ = self.editor.built_in(which, wanted)
        value = self.typed(Op.Load, type_, variable)
        return value if type_ == wanted else self.typed(Op.Bitcast, wanted, value)

    def workgroup_index(self) -> int:
        """The workgroup's place in the grid, as one number."""
        x, y, z = self.built_in(BuiltIn.WorkgroupId)
        width, height, _ = self.built_in(BuiltIn.NumWorkgroups)
        row = self.uint(Op.IAdd, self.uint(Op.IMul, z, height), y)
        return self.uint(Op.IAdd, self.uint(Op.IMul, row, width), x)

    def begin(self, label: int) -> None:
        assert self._function, "only helper functions have blocks of their own"
        self._function.blocks.append(Block(label))
        self.instructions = self._function.blocks[-1].instructions

    @contextmanager
    def when(self, condition: int) -> Iterator[None]:
        then, merge = self.editor.module.new_id(), self.editor.module.new_id()
        self.do(Op.SelectionMerge, merge, SelectionControl.None_)
        self.do(Op.BranchConditional, condition, then, merge)
        self.begin(then)
        yield
        self.do(Op.Branch, merge)
        self.begin(merge)

    @contextmanager
    def repeat(self, times: int) -> Iterator[int]:
        """A loop that runs at least once; `times` is an id. Gives the round's number, from 0."""
        rounds = self.editor.private()
        self.store(rounds, self.editor.number(0))
        header, body, latch, merge = (self.editor.module.new_id() for _ in range(4))
        self.do(Op.Branch, header)
        self.begin(header)
        self.do(Op.LoopMerge, merge, latch, LoopControl.DontUnroll)
        self.do(Op.Branch, body)
        self.begin(body)
        yield self.load(rounds)
        self.do(Op.Branch, latch)
        self.begin(latch)
        self.increase(rounds, self.editor.number(1))
        self.do(Op.BranchConditional, self.test(Op.ULessThan, self.load(rounds), times), header, merge)
        self.begin(merge)
