"""What a module declares ahead of its functions: names, decorations, types, constants and variables."""

from array import array
from dataclasses import dataclass, field
from typing import NamedTuple

from vkpulse.spirv.nesting import NESTING, Nesting
from vkpulse.spirv.opcodes import Op
from vkpulse.spirv.reader import LONGEST_NAME, Words, instructions, read_string, read_words

_TYPES = range(Op.TypeVoid, Op.TypeFunction + 1)
_CONSTANTS = range(Op.ConstantTrue, Op.SpecConstantOp + 1)


class Definition(NamedTuple):
    opcode: int
    operands: Words  # those after the result id


class EntryPoint(NamedTuple):
    name: str
    function: int
    interface: Words


class Variable(NamedTuple):
    pointer_type: int
    storage_class: int


@dataclass
class Declarations:
    words: "array[int]"
    functions_start: int
    entry_points: list[EntryPoint] = field(default_factory=list)
    execution_modes: dict[tuple[int, int], Words] = field(default_factory=dict)  # by function and mode
    names: dict[int, str] = field(default_factory=dict)
    member_names: dict[tuple[int, int], str] = field(default_factory=dict)
    strings: dict[int, str] = field(default_factory=dict)
    source_files: list[int] = field(default_factory=list)  # ids of strings
    decorations: dict[tuple[int, int], int] = field(default_factory=dict)  # by target and decoration
    member_decorations: dict[tuple[int, int, int], int] = field(default_factory=dict)
    types: dict[int, Definition] = field(default_factory=dict)
    constants: dict[int, Definition] = field(default_factory=dict)
    variables: dict[int, Variable] = field(default_factory=dict)
    debug_info_set: int | None = None
    debug_info: dict[int, Definition] = field(default_factory=dict)

    def pointee(self, variable: Variable) -> int:
        """The type of the variable's value."""
        return self.types[variable.pointer_type].operands[1]


def read_declarations(code: bytes) -> Declarations:
    """Reads up to the first function, and skips instructions that lack operands or nest without bounds."""
    words = read_words(code)
    module = Declarations(words, functions_start=len(words))
    nesting = Nesting()
    for position, opcode, operands in instructions(words):
        if opcode == Op.Function:
            module.functions_start = position
            break
        try:
            if opcode not in NESTING or not nesting.fault(opcode, operands):
                _declare(module, opcode, operands)
        except (IndexError, ValueError):
            continue
    return module


def _declare(module: Declarations, opcode: int, operands: Words) -> None:
    if opcode in _CONSTANTS:
        module.constants[operands[1]] = Definition(opcode, operands[2:])
    elif opcode in _TYPES:
        module.types[operands[0]] = Definition(opcode, operands[1:])
    elif opcode == Op.Name:
        module.names[operands[0]] = read_string(operands[1:])[0][:LONGEST_NAME]
    elif opcode == Op.Decorate:
        module.decorations[operands[0], operands[1]] = operands[2] if len(operands) > 2 else 1
    elif opcode == Op.MemberDecorate:
        module.member_decorations[operands[0], operands[1], operands[2]] = operands[3] if len(operands) > 3 else 1
    elif opcode == Op.MemberName:
        module.member_names[operands[0], operands[1]] = read_string(operands[2:])[0][:LONGEST_NAME]
    elif opcode == Op.Variable:
        module.variables[operands[1]] = Variable(operands[0], operands[2])
    elif opcode == Op.ExtInst and operands[2] == module.debug_info_set:
        module.debug_info[operands[1]] = Definition(operands[3], operands[4:])
    elif opcode == Op.String:
        module.strings[operands[0]] = read_string(operands[1:])[0]
    elif opcode == Op.Source:
        module.source_files.extend(operands[2:3])
    elif opcode in (Op.ExecutionMode, Op.ExecutionModeId):
        module.execution_modes[operands[0], operands[1]] = operands[2:]
    elif opcode == Op.EntryPoint:
        name, interface = read_string(operands[2:])
        module.entry_points.append(EntryPoint(name, operands[1], interface))
    elif opcode == Op.ExtInstImport and read_string(operands[1:])[0].startswith("NonSemantic.Shader.DebugInfo."):
        module.debug_info_set = operands[0]
