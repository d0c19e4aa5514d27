"""Give every instruction a line: the source's, or without debug information, its own in the disassembly."""

from dataclasses import dataclass

from vkpulse.probes.shader import Shader
from vkpulse.spirv.disassembly import Disassembler
from vkpulse.spirv.module import Instruction
from vkpulse.spirv.opcodes import Op
from vkpulse.spirv.source_map import Location

DISASSEMBLY = "disassembly"


@dataclass(frozen=True)
class Listing:
    is_source: bool
    locations: dict[Instruction, Location]
    texts: dict[str, dict[int, str]]


def make_listing(shader: Shader) -> Listing:
    if shader.source.locations:
        return Listing(True, shader.source.locations, shader.source.texts)
    disassembler = Disassembler(shader.module)
    lines: list[str] = []
    locations: dict[Instruction, Location] = {}
    for body in shader.bodies.values():
        lines.append(f"function {shader.source.function_names[body.id]}")
        for label, block in body.blocks.items():
            indent = "  " * min(len(list(body.flow.loops_around(label))), 8)
            merge = body.flow.blocks[label].merge
            lines.append(f"{indent}%{label}:{' loop' if merge and merge.opcode == Op.LoopMerge else ''}")
            if merge:
                locations[merge] = Location(DISASSEMBLY, len(lines))
            lines += (f"{indent}  {disassembler.text(phi)}" for phi in body.phis.get(label, ()))
            for at in block:
                lines.append(f"{indent}  {disassembler.text(body.code[at])}")
                locations[body.code[at]] = Location(DISASSEMBLY, len(lines))
    return Listing(False, locations, {DISASSEMBLY: dict(enumerate(lines, 1))})
