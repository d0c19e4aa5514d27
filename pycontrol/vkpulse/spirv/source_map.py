"""The source line of each instruction, and the inlined functions that it came from."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from vkpulse.spirv.debug_info import DebugReader, Frame, Frames, Location
from vkpulse.spirv.flow import Flow
from vkpulse.spirv.module import Instruction, Module
from vkpulse.spirv.opcodes import Op
from vkpulse.spirv.source_ranges import SourceRanges
from vkpulse.spirv.source_text import Lines, numbered

__all__ = ["Frame", "Frames", "Location", "SourceMap", "map_source"]

# Optimisers leave stale lines on these, and they do no work.
_UNPLACED = frozenset((Op.Phi, Op.Variable, Op.Undef, Op.Unreachable))
_LOST = "\N{REPLACEMENT CHARACTER}"


@dataclass
class SourceMap:
    function_names: dict[int, str] = field(default_factory=dict)  # by id
    locations: dict[Instruction, Location] = field(default_factory=dict)  # only where the module gives one
    frames: dict[Instruction, Frames] = field(default_factory=dict)  # () is the function's own code; absent is unknown
    texts: dict[str, Lines] = field(default_factory=dict)  # by file, where there is text
    found_texts: dict[str, str] = field(default_factory=dict)  # the files that `find_text` supplied
    garbled: list[str] = field(default_factory=list)  # files whose text ends where the compiler damaged it


def map_source(
    module: Module, flows: Iterable[Flow], find_text: Callable[[str], str | None] = lambda _: None
) -> SourceMap:
    """Maps the functions of `flows`. `find_text` is asked for files that the module names but does not embed."""
    reader, result = DebugReader(module), SourceMap()
    undescribed = []
    for flow in flows:
        name = result.function_names[flow.function.id] = reader.function_name(flow.function)
        inlined = False
        for instruction, location, frames in reader.places(flow.function):
            if instruction.opcode in _UNPLACED:
                continue
            if location:
                result.locations[instruction] = location
            if frames is not None:
                # The source's entry point, inlined into the wrapper that HLSL compilers give it, is no call.
                result.frames[instruction] = frames[1:] if frames and frames[0].function == name else frames
                inlined = inlined or bool(frames)
        if not inlined:
            undescribed.append(flow)
    if not result.locations:
        return result

    embedded = reader.embedded_texts()
    damaged = [file for file, text in embedded.items() if _LOST in text]
    for file in damaged if damaged and reader.garbles_text() else ():
        embedded[file] = _repaired(result, file, _without_preamble(embedded[file]), find_text)
    _gather_texts(result, embedded, find_text)
    ranges = SourceRanges(result.texts if undescribed else {})
    for flow in undescribed:
        code = [
            (each, result.locations[each], loop.header if (loop := flow.loop_of[label]) else 0)
            for label in flow.order
            for each in flow.blocks[label].instructions
            if each in result.locations
        ]
        result.frames.update(ranges.frames(result.function_names[flow.function.id], code))
    return result


def _repaired(result: SourceMap, file: str, text: str, find_text: Callable[[str], str | None]) -> str:
    """The file itself, if it begins alike. Else only that beginning, since later lines would get wrong numbers."""
    whole = text.partition(_LOST)[0].replace("\r\n", "\n")
    if (found := find_text(file)) and found.startswith(whole):
        result.found_texts[file] = found
        return found
    result.garbled.append(file)
    return whole


def _gather_texts(result: SourceMap, embedded: dict[str, str], find_text: Callable[[str], str | None]) -> None:
    for file, text in embedded.items():
        for name, lines in numbered(file, _without_preamble(text)).items():
            result.texts.setdefault(name, {}).update(lines)
    last_lines: dict[str, int] = {}
    for file, line in set(result.locations.values()):
        last_lines[file] = max(line, last_lines.get(file, 0))
    for file, last in sorted(last_lines.items()):
        if not result.texts.get(file) and file not in result.garbled and (found := find_text(file)):
            lines = numbered(file, found)[file]
            # A file that lacks a line which the module names is not the one that was compiled.
            if last in lines:
                result.found_texts[file], result.texts[file] = found, lines
    result.texts = {file: lines for file, lines in result.texts.items() if lines and file in last_lines}


def _without_preamble(text: str) -> str:
    """For SPIR-V 1.0, glslang puts its options in comments ahead of the source."""
    return text.partition("#line 1\n")[2] or text if text.startswith("// OpModuleProcessed") else text
