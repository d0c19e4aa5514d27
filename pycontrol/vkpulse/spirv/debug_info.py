"""What a module says about its source, through OpLine and through NonSemantic.Shader.DebugInfo.100."""

from collections.abc import Iterator
from typing import NamedTuple

from vkpulse.spirv.module import Function, Instruction, Module
from vkpulse.spirv.opcodes import DebugInfo, Op

NAGA = 28  # wgpu's compiler, in a module's header
_EXTENDED = (Op.ExtInst, Op.ExtInstWithForwardRefsKHR)
# Where each kind of scope names the one around it.
_PARENT_AT = {DebugInfo.LexicalBlock: 3, DebugInfo.LexicalBlockDiscriminator: 2}
_DEEPEST = 256


class Location(NamedTuple):
    file: str
    line: int


class Frame(NamedTuple):
    """One copy of a function that the compiler inlined."""

    function: str
    copy: int  # tells apart the copies in one SPIR-V function
    call: Location | None  # where it was called, if that is known
    from_ranges: bool = False  # recovered from the lines that the function spans, not from DebugInlinedAt


Frames = tuple[Frame, ...]  # the outermost first


class DebugReader:
    """References that lead nowhere are read as "no information": debug information never makes a module unusable."""

    def __init__(self, module: Module) -> None:
        self._module = module
        self._sets = {id_ for id_, name in module.instruction_sets.items() if "NonSemantic.Shader.DebugInfo." in name}
        self._strings = module.strings
        self._constants = {each.operands[1]: each.operands[2] for each in module.globals if each.opcode == Op.Constant}
        # Padded, so that a missing operand reads as id 0.
        self._records = {
            each.operands[1]: (each.operands[3], each.operands[4:] + (0,) * 6)
            for each in module.globals
            if each.opcode in _EXTENDED and each.operands[2] in self._sets
        }
        self._frames: dict[tuple[int, ...], Frames] = {}

    def embedded_texts(self) -> dict[str, str]:
        pieces: dict[str, list[str]] = {}
        last: list[str] = []
        for each in self._module.debug:
            if each.opcode == Op.Source and len(each.operands) > 3:
                last = pieces[self._strings.get(each.operands[2], "")] = [each.string(3)]
            elif each.opcode == Op.SourceContinued:
                last.append(each.string(0))
        for number, operands in self._records.values():
            if number == DebugInfo.Source and self._strings.get(operands[1]):
                last = pieces[self._strings.get(operands[0], "")] = [self._strings[operands[1]]]
            elif number == DebugInfo.SourceContinued:
                last.append(self._strings.get(operands[0], ""))
        return {file: text for file, parts in pieces.items() if (text := "".join(parts)).strip()}

    def garbles_text(self) -> bool:
        """glslang 12 turns the rest of a word into 0xFF after any byte that is not ASCII, and line ends with it."""
        return any(
            word >> 24 == 0xFF
            for each in self._module.debug
            if each.opcode in (Op.Source, Op.SourceContinued, Op.String)
            for word in each.operands
        )

    def function_name(self, function: Function) -> str:
        for each in function.instructions():
            defines = each.opcode == Op.ExtInst and each.operands[3] == DebugInfo.FunctionDefinition
            if defines and each.operands[2] in self._sets and each.operands[5:] == (function.id,):
                if name := self._scope_name(each.operands[4]):
                    return name
                break
        entries = (each.string(2) for each in self._module.entry_points if each.operands[1] == function.id)
        return _plain(self._module.names.get(function.id, "")) or next(entries, f"%{function.id}")

    def places(self, function: Function) -> Iterator[tuple[Instruction, Location | None, Frames | None]]:
        """Every instruction that is not itself debug information, with its line and its DebugScope's frames."""
        descriptive = self._module.non_semantic_sets
        for block in function.blocks:
            line: Location | None = None
            frames: Frames | None = None
            for each in (*block.lead, *block.instructions):
                opcode, operands = each.opcode, each.operands
                if opcode == Op.Line:
                    # What naga cannot place, it puts at the first character of the file.
                    unknown = not operands[1] or (self._module.generator == NAGA and operands[1:] == (1, 1))
                    line = None if unknown else Location(self._strings.get(operands[0], ""), operands[1])
                elif opcode == Op.NoLine:
                    line = None
                elif opcode not in _EXTENDED or operands[2] not in descriptive:
                    yield each, line, frames
                elif operands[2] not in self._sets:
                    continue
                elif operands[3] == DebugInfo.Line and len(operands) > 5:
                    line = self._location(operands[4], operands[5])
                elif operands[3] == DebugInfo.NoLine:
                    line = None
                elif operands[3] == DebugInfo.Scope and len(operands) > 4:
                    frames = self._inlined(operands[4:])
                elif operands[3] == DebugInfo.NoScope:
                    frames = None

    def _record(self, id_: int) -> tuple[int, tuple[int, ...]]:
        return self._records.get(id_, (DebugInfo.InfoNone, (0,) * 6))

    def _location(self, source: int, line: int) -> Location | None:
        number = self._constants.get(line)
        return Location(self._strings.get(self._record(source)[1][0], ""), number) if number else None

    def _scope_function(self, scope: int) -> tuple[int, ...]:
        """The operands of the DebugFunction around a scope."""
        for _ in range(_DEEPEST):
            number, operands = self._record(scope)
            if number == DebugInfo.Function:
                return operands
            if number not in _PARENT_AT:
                break
            scope = operands[_PARENT_AT[number]]
        return self._record(0)[1]

    def _scope_name(self, scope: int) -> str:
        return _plain(self._strings.get(self._scope_function(scope)[0], ""))

    def _inlined(self, key: tuple[int, ...]) -> Frames:
        if key not in self._frames:
            frames: list[Frame] = []
            scope, site = (*key, 0)[:2]
            while self._record(site)[0] == DebugInfo.InlinedAt and len(frames) < _DEEPEST:
                line, caller, outer = self._record(site)[1][:3]
                call = self._location(self._scope_function(caller)[2], line)
                frames.append(Frame(self._scope_name(scope) or f"%{scope}", site, call))
                scope, site = caller, outer
            self._frames[key] = tuple(reversed(frames))
        return self._frames[key]


def _plain(name: str) -> str:
    """glslang appends the parameters' types, and it and DXC mark the source's own entry point with a prefix."""
    return name.partition("(")[0].removeprefix("@").removeprefix("src.")
