"""From SPIR-V back to GLSL that can be edited, through spirv-cross."""

import re
import shutil
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from vkpulse.children import last_words
from vkpulse.children.running import Limits, run_child
from vkpulse.errors import VkpulseError
from vkpulse.spirv.module import Instruction, Module
from vkpulse.spirv.opcodes import Decoration, Op, StorageClass
from vkpulse.spirv.parser import parse
from vkpulse.spirv.pointers import slot_of
from vkpulse.spirv.validation import without_language
from vkpulse.text import as_text

_NEWER = "Put a newer one on PATH: old ones lack cooperative matrices and integer dot products."
_SHIFTS = (Op.ShiftLeftLogical, Op.ShiftRightLogical, Op.ShiftRightArithmetic)
_DECLARATION = re.compile(r"(\s*(?:\w+ )+(\w+)((?:\[\w+\])*))(?: = (.*))?;")
_COPY = re.compile(r"(\s*)([\w.\[\]]+) = ([\w.\[\]]+);")


def decompile(code: bytes, entry_point: str, *arguments: str) -> str:
    """Of a valid shader. `arguments` go to spirv-cross."""
    if not (program := shutil.which("spirv-cross")):
        raise VkpulseError("spirv-cross is not on PATH. Install it (Debian: apt-get install spirv-cross).")
    module = parse(without_language(code))
    entry = module.entry_point(entry_point)
    module.entry_points.sort(key=lambda each: each is not entry)  # it takes the first
    _name_the_unnamed(module)
    _match_shift_widths(module)
    with tempfile.TemporaryDirectory(prefix="vkpulse-") as folder:
        (source := Path(folder, "shader.spv")).write_bytes(module.code())
        output = Path(folder, "shader.glsl")
        options = ["--vulkan-semantics", "--version", "460", "--no-es", *arguments]
        outcome = run_child([program, str(source), *options, "--output", str(output)], Limits())
        if not outcome.done:
            cause = last_words(outcome.message).rstrip(".") or outcome.ending.replace("_", " ")
            raise VkpulseError(f"spirv-cross cannot decompile the shader: {cause}. {_NEWER}")
        return "".join(f"{line}\n" for line in _with_array_loops(as_text(output.read_bytes()).splitlines()))


def _match_shift_widths(module: Module) -> None:
    """spirv-cross casts a shift's count to the width of what is shifted by its bits, which turns it into a vector."""

    def width(type_: int) -> int:
        opcode, operands = module.types[type_]
        return width(operands[0]) if opcode == Op.TypeVector else operands[0]

    for block in (block for function in module.functions.values() for block in function.blocks):
        for shift in [each for each in block.instructions if each.opcode in _SHIFTS]:
            *first, count = shift.operands
            if width(module.definitions[count].type) != width(shift.type):
                converted = Instruction.of(Op.SConvert, shift.type, module.new_id(), count)
                block.instructions.insert(block.instructions.index(shift), converted)
                shift.operands = (*first, converted.result)


def _with_array_loops(lines: list[str]) -> Iterator[str]:
    """GLSL cannot assign an array whose length is a specialization constant, though spirv-cross writes that."""
    lengths: dict[str, list[str]] = {}  # of such arrays, by name

    def loops(target: str, source: str, own: list[str]) -> str:
        heads = (f"for (int i_{axis} = 0; i_{axis} < int({length}); i_{axis}++) " for axis, length in enumerate(own))
        indices = "".join(f"[i_{axis}]" for axis in range(len(own)))
        return f"{''.join(heads)}{target}{indices} = {source}{indices};"

    for line in lines:
        if (declared := _DECLARATION.fullmatch(line)) and not line.lstrip().startswith("return"):
            head, name, source = declared[1], declared[2], declared[4]
            own = re.findall(r"\w+", declared[3])
            lengths[name] = [] if all(map(str.isdigit, own)) else own
            yield f"{head}; {loops(name, source, own)}" if lengths[name] and source else line
        elif (copy := _COPY.fullmatch(line)) and (own := lengths.get(copy[2]) or lengths.get(copy[3], [])):
            yield copy[1] + loops(copy[2], copy[3], own)
        else:
            yield line


def _name_the_unnamed(module: Module) -> None:
    """A stripped shader reads better with binding_0 than with _25."""
    names: dict[int, str] = {}
    views: Counter[str] = Counter()
    for id_, variable in module.variables.items():
        if slot := slot_of(module, id_):
            # spirv-cross tells equal names apart by _1, which would read as another binding.
            name = f"binding_{slot[0]}_{slot[1]}" if slot[0] else f"binding_{slot[1]}"
            views[name] += 1
            names[id_] = name + f"_view{views[name]}" * (views[name] > 1)
            opcode, operands = module.types.get(block := module.pointee(variable), (0, ()))
            block = operands[0] if opcode in (Op.TypeArray, Op.TypeRuntimeArray) else block
            if module.types.get(block, (0,))[0] == Op.TypeStruct:
                names.setdefault(block, names[id_].capitalize())
        elif variable.storage_class == StorageClass.PushConstant:
            names[id_] = "push"
    names |= {
        id_: f"constant_{value}" for (id_, kind), value in module.decorations.items() if kind == Decoration.SpecId
    }
    # A block without an instance name has an empty one, and its members stand alone.
    named = {each.operands[0] for each in module.debug if each.opcode == Op.Name}
    at = next((at for at, each in enumerate(module.debug) if each.opcode == Op.ModuleProcessed), len(module.debug))
    module.debug[at:at] = [Instruction.of(Op.Name, id_, name) for id_, name in names.items() if id_ not in named]
