"""Gives a module without line information the lines of its decompiled GLSL, which is what its user can edit.

The module itself is measured, and not a recompiled copy. To find each instruction's line, a copy gets a numbered
OpLine ahead of each; spirv-cross repeats those as #line directives among the statements that it writes.
"""

import re
from collections.abc import Iterator
from difflib import SequenceMatcher

from vkpulse.features.lines.probes.shader import Body, Shader, read_shader
from vkpulse.shaders.decompiling import decompile
from vkpulse.spirv import grammar
from vkpulse.spirv.module import Instruction
from vkpulse.spirv.opcodes import Op, SourceLanguage

_DIRECTIVE = re.compile(r'\s*#line (\d+) "')
_LOOP = re.compile(r"\s*(for \(|while \(|do$)")
_LONGEST_HEAD = 12  # instructions; more are the loop's body, with its test at the end
_PIECE = 50_000  # characters of the text in one instruction


def with_decompiled_lines(code: bytes, entry_point: str, file: str) -> bytes:
    """Raises VkpulseError if it cannot be decompiled."""
    text = decompile(code, entry_point)
    marked = read_shader(code, entry_point, lambda _: None)
    marks = {each: number for number, each in enumerate(_instructions(marked), 1)}
    in_heads = {each for body in marked.bodies.values() for each in _loop_heads(body)}
    _set_lines(marked, file, {each: number for each, number in marks.items() if each not in in_heads})
    own, following = _statements(decompile(marked.module.code(), entry_point, "--emit-line-directives"), text)

    shader = read_shader(code, entry_point, lambda _: None)
    numbers = {each: number for number, each in enumerate(_instructions(shader), 1)}
    lines: dict[Instruction, int] = {}
    for body in shader.bodies.values():
        lines |= _lines(body, numbers, own, following, text.splitlines())
    name = _set_lines(shader, file, lines)
    first, *rest = (text[start : start + _PIECE] for start in range(0, len(text), _PIECE))
    debug = shader.module.debug
    debug[1:1] = [
        Instruction.of(Op.Source, SourceLanguage.GLSL, 450, name, first),
        *(Instruction.of(Op.SourceContinued, piece) for piece in rest),
    ]
    return shader.module.code()


def _instructions(shader: Shader) -> Iterator[Instruction]:
    return (each for body in shader.bodies.values() for each in body.code)


def _loop_heads(body: Body) -> Iterator[Instruction]:
    """Their instructions go between the brackets of a `for`. A directive among them would change the loop's form."""
    flow = body.flow
    for loop in flow.loops:
        tests = [each for each in flow.successors[loop.header] if loop.merge in flow.successors.get(each, ())]
        head = [body.code[at] for label in {loop.header, *tests} - {loop.latch} for at in body.blocks[label]]
        if len(head) <= _LONGEST_HEAD:
            yield from head


def _set_lines(shader: Shader, file: str, lines: dict[Instruction, int]) -> int:
    """Returns the id of the file's name."""
    module, name = shader.module, shader.module.new_id()
    module.debug.insert(0, Instruction.of(Op.String, name, file))
    for block in (block for function in module.functions.values() for block in function.blocks):
        # Nothing may stand between a merge instruction and its branch.
        merge, terminator = block.merge, block.terminator
        placed: list[Instruction] = []
        for each in block.instructions:
            line = lines.get(terminator if each is merge else each)
            if line and not (merge and each is terminator):
                placed.append(Instruction(Op.Line, (name, line, 0)))
            placed.append(each)
        block.instructions = placed
    return name


def _statements(marked: str, plain: str) -> tuple[dict[int, int], dict[int, int]]:
    """By mark, lines of the plain text: the statement that an instruction wrote itself, and the next in any case."""
    texts: list[str] = []
    marks: list[list[int]] = [[]]  # ahead of each of those
    for line in marked.splitlines():
        if directive := _DIRECTIVE.match(line):
            marks[-1].append(int(directive[1]))
        else:
            texts.append(line.strip())
            marks.append([])
    wanted = [line.strip() for line in plain.splitlines()]
    own: dict[int, int] = {}
    following: dict[int, int] = {}
    for _, start, end, first, last in SequenceMatcher(None, texts, wanted).get_opcodes():
        for index in range(start, end):
            at = min(max(min(first + index - start, last - 1), first) + 1, len(wanted))
            following |= dict.fromkeys(marks[index], at)
            own |= dict.fromkeys(marks[index][-1:], at)
    return own, following


def _lines(
    body: Body, numbers: dict[Instruction, int], own: dict[int, int], following: dict[int, int], text: list[str]
) -> dict[Instruction, int]:
    """An instruction that became part of an expression is on the line of the first that uses its result."""
    lines: dict[Instruction, int] = {}
    for loop in body.flow.loops:
        before = body.code[body.blocks[body.flow.dominator[loop.header]][-1]]
        start = following.get(numbers[before], len(text) + 1)
        head = next((at for at in range(start, len(text) + 1) if _LOOP.match(text[at - 1])), None)
        in_loop = range(body.blocks[loop.header].start, body.blocks[body.flow.order[loop.end - 1]].stop)
        # Inner loops come later, and take their own heads back.
        lines |= {body.code[at]: head for at in in_loop if head and numbers[body.code[at]] not in following}
    first_use: dict[int, int] = {}
    for each in reversed(body.code):
        number = numbers[each]
        if line := own.get(number) or lines.get(each) or first_use.get(each.result) or following.get(number):
            lines[each] = line
            first_use |= dict.fromkeys(grammar.used_ids(each.opcode, each.operands), line)
    return lines
