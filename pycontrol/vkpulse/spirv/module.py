"""A whole SPIR-V module as lists that can be edited and written back.

An instruction that is newer than the grammar is kept word for word, in its place. It has no known result.
"""

from array import array
from collections.abc import Container, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from vkpulse.errors import VkpulseError
from vkpulse.spirv import grammar
from vkpulse.spirv.binary import LONGEST_NAME, Words, encode, read_string
from vkpulse.spirv.opcodes import MAGIC, ExecutionModel, MemoryModel, Op

# The parts ahead of the functions, in the order that the specification demands.
SECTIONS = (
    "capabilities",
    "extensions",
    "imports",
    "memory_model",
    "entry_points",
    "execution_modes",
    "debug",
    "annotations",
    "globals",
)
# What a missing id, a missing operand, a division by zero or a cycle of definitions raises.
DAMAGE = (LookupError, ValueError, TypeError, ArithmeticError, RecursionError)

MODELS = {"compute": ExecutionModel.GLCompute, "vertex": ExecutionModel.Vertex, "fragment": ExecutionModel.Fragment}

_TYPES = range(Op.TypeVoid, Op.TypeFunction + 1)
_CONSTANTS = range(Op.ConstantTrue, Op.SpecConstantOp + 1)


class SpirvError(VkpulseError):
    """The module is damaged, or beyond what vkpulse handles."""


@dataclass(slots=True, eq=False)
class Instruction:
    opcode: int
    operands: tuple[int, ...]  # every word after the first, result type and result included

    @staticmethod
    def of(opcode: int, *operands: int | str) -> "Instruction":
        return Instruction(opcode, tuple(word for operand in operands for word in encode(operand)))

    @property
    def name(self) -> str:
        return grammar.name(self.opcode)

    @property
    def result(self) -> int:
        """0 if there is none."""
        at = grammar.RESULT_AT.get(self.opcode)
        return 0 if at is None else self.operands[at]

    @property
    def type(self) -> int:
        """The result's type; 0 if there is none."""
        return self.operands[0] if grammar.RESULT_AT.get(self.opcode) else 0

    def string(self, at: int) -> str:
        return read_string(self.operands[at:])[0]


@dataclass(slots=True, eq=False)
class Block:
    label: int
    instructions: list[Instruction] = field(default_factory=list)  # after the label, up to the terminator
    lead: list[Instruction] = field(default_factory=list)  # debug lines ahead of the label

    @property
    def terminator(self) -> Instruction:
        return self.instructions[-1]

    @property
    def merge(self) -> Instruction | None:
        """The OpLoopMerge or OpSelectionMerge of a header."""
        for instruction in self.instructions[-2:-6:-1]:
            if instruction.opcode in (Op.LoopMerge, Op.SelectionMerge):
                return instruction
            if instruction.opcode not in (Op.Line, Op.NoLine, Op.ExtInst):
                break
        return None


@dataclass(slots=True, eq=False)
class Function:
    definition: Instruction  # the OpFunction
    parameters: list[Instruction] = field(default_factory=list)  # and any debug lines among them
    blocks: list[Block] = field(default_factory=list)
    lead: list[Instruction] = field(default_factory=list)  # debug instructions ahead of the definition
    tail: list[Instruction] = field(default_factory=list)  # and between the last block and OpFunctionEnd

    @property
    def id(self) -> int:
        return self.definition.operands[1]

    def instructions(self) -> Iterator[Instruction]:
        """Those in its blocks."""
        for block in self.blocks:
            yield from block.instructions


class Definition(NamedTuple):
    opcode: int
    operands: Words  # those after the result id


class EntryPoint(NamedTuple):
    model: int
    name: str
    function: int
    interface: Words


class Variable(NamedTuple):
    pointer_type: int
    storage_class: int


@dataclass(eq=False)
class Module:
    """The cached look-ups describe the module as it was when each was first used."""

    version: int  # as in the header: 0x00010300 is 1.3
    generator: int
    bound: int
    capabilities: list[Instruction] = field(default_factory=list)
    extensions: list[Instruction] = field(default_factory=list)
    imports: list[Instruction] = field(default_factory=list)
    memory_model: list[Instruction] = field(default_factory=list)
    entry_points: list[Instruction] = field(default_factory=list)
    execution_modes: list[Instruction] = field(default_factory=list)
    debug: list[Instruction] = field(default_factory=list)
    annotations: list[Instruction] = field(default_factory=list)
    globals: list[Instruction] = field(default_factory=list)  # types, constants, variables, debug information
    functions: dict[int, Function] = field(default_factory=dict)  # by id, in the module's order
    tail: list[Instruction] = field(default_factory=list)
    unread: Words = ()  # the functions' words, where only the declarations were read

    def new_id(self) -> int:
        self.bound += 1
        return self.bound - 1

    def entry_point(self, name: str, model: int | None = None) -> Instruction:
        """The OpEntryPoint; its operand 1 is the function."""
        for entry in self.entry_points:
            if entry.string(2) == name and model in (None, entry.operands[0]):
                return entry
        stage = "" if model is None else grammar.enumerant("ExecutionModel", model) + " "
        raise SpirvError(f"the module has no {stage}entry point named {name!r}")

    @cached_property
    def definitions(self) -> dict[int, Instruction]:
        """The instruction behind each id but labels."""
        at = grammar.RESULT_AT
        return {
            each.operands[at[each.opcode]]: each
            for each in self.instructions()
            if each.opcode in at and each.opcode != Op.Label
        }

    @cached_property
    def names(self) -> dict[int, str]:
        return {each.operands[0]: each.string(1)[:LONGEST_NAME] for each in self.debug if each.opcode == Op.Name}

    @cached_property
    def member_names(self) -> dict[tuple[int, ...], str]:
        return {each.operands[:2]: each.string(2)[:LONGEST_NAME] for each in self.debug if each.opcode == Op.MemberName}

    @cached_property
    def strings(self) -> dict[int, str]:
        return {each.operands[0]: each.string(1) for each in self.debug if each.opcode == Op.String}

    @cached_property
    def entries(self) -> list[EntryPoint]:
        found = (
            (each.operands, read_string(each.operands[2:]))
            for each in self.entry_points
            if each.opcode == Op.EntryPoint
        )
        return [EntryPoint(operands[0], name, operands[1], interface) for operands, (name, interface) in found]

    @cached_property
    def modes(self) -> dict[tuple[int, ...], Words]:
        """By function and execution mode."""
        return {each.operands[:2]: each.operands[2:] for each in self.execution_modes if len(each.operands) > 1}

    @cached_property
    def decorations(self) -> dict[tuple[int, ...], int]:
        """By target and decoration; 1 for one without a value."""
        return {each.operands[:2]: (*each.operands, 1)[2] for each in self.annotations if each.opcode == Op.Decorate}

    @cached_property
    def member_decorations(self) -> dict[tuple[int, ...], int]:
        members = (each.operands for each in self.annotations if each.opcode == Op.MemberDecorate)
        return {operands[:3]: (*operands, 1)[3] for operands in members}

    @cached_property
    def types(self) -> dict[int, Definition]:
        return {each.operands[0]: Definition(each.opcode, each.operands[1:]) for each in self._globals(_TYPES)}

    @cached_property
    def constants(self) -> dict[int, Definition]:
        return {each.operands[1]: Definition(each.opcode, each.operands[2:]) for each in self._globals(_CONSTANTS)}

    @cached_property
    def variables(self) -> dict[int, Variable]:
        return {each.result: Variable(each.type, each.operands[2]) for each in self._globals([Op.Variable])}

    @property
    def has_vulkan_memory_model(self) -> bool:
        return self.memory_model[0].operands[1] == MemoryModel.Vulkan

    def pointee(self, variable: Variable) -> int:
        """The type of the variable's value."""
        return self.types[variable.pointer_type].operands[1]

    def _globals(self, opcodes: Container[int]) -> Iterator[Instruction]:
        return (each for each in self.globals if each.opcode in opcodes and grammar.is_known(each.opcode))

    @cached_property
    def instruction_sets(self) -> dict[int, str]:
        return {each.operands[0]: each.string(1) for each in self.imports if each.opcode == Op.ExtInstImport}

    @cached_property
    def non_semantic_sets(self) -> frozenset[int]:
        """The instruction sets that only describe the program."""
        prefixes = ("NonSemantic.", "OpenCL.DebugInfo.", "DebugInfo")
        return frozenset(id_ for id_, name in self.instruction_sets.items() if name.startswith(prefixes))

    def instructions(self) -> Iterator[Instruction]:
        """All of them, in the order in which they are written."""
        for section in SECTIONS:
            yield from getattr(self, section)
        for function in self.functions.values():
            yield from function.lead
            yield function.definition
            yield from function.parameters
            for block in function.blocks:
                yield from block.lead
                yield Instruction(Op.Label, (block.label,))
                yield from block.instructions
            yield from function.tail
            yield Instruction(Op.FunctionEnd, ())
        yield from self.tail

    def code(self) -> bytes:
        words = [MAGIC, self.version, self.generator, self.bound, 0]
        for instruction in self.instructions():
            if len(instruction.operands) >= 0xFFFF:
                raise SpirvError(f"an {instruction.name} would have more operands than SPIR-V can hold")
            words.append(len(instruction.operands) + 1 << 16 | instruction.opcode)
            words += instruction.operands
        return array("I", [*words, *self.unread]).tobytes()
