"""From SPIR-V back to GLSL that can be edited, through spirv-cross."""

import shutil
import tempfile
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


def decompile(code: bytes, entry_point: str, *arguments: str) -> str:
    """Of a valid compute shader. `arguments` go to spirv-cross."""
    if not (program := shutil.which("spirv-cross")):
        raise VkpulseError("spirv-cross is not on PATH. Install it (Debian: apt-get install spirv-cross).")
    module = parse(without_language(code))
    entry = module.entry_point(entry_point)
    module.entry_points.sort(key=lambda each: each is not entry)  # it takes the first
    _name_the_unnamed(module)
    with tempfile.TemporaryDirectory(prefix="vkpulse-") as folder:
        (source := Path(folder, "shader.spv")).write_bytes(module.code())
        output = Path(folder, "shader.comp")
        options = ["--vulkan-semantics", "--version", "460", "--no-es", *arguments]
        outcome = run_child([program, str(source), *options, "--output", str(output)], Limits())
        if not outcome.done:
            cause = last_words(outcome.message).rstrip(".") or outcome.ending.replace("_", " ")
            raise VkpulseError(f"spirv-cross cannot decompile the shader: {cause}. Put a newer spirv-cross on PATH.")
        return as_text(output.read_bytes())


def _name_the_unnamed(module: Module) -> None:
    """A stripped shader reads better with binding_0 than with _25."""
    names = {}
    for id_, variable in module.variables.items():
        if slot := slot_of(module, id_):
            names[id_] = f"binding_{slot[0]}_{slot[1]}" if slot[0] else f"binding_{slot[1]}"
        elif variable.storage_class == StorageClass.PushConstant:
            names[id_] = "push"
    names |= {
        id_: f"constant_{value}" for (id_, kind), value in module.decorations.items() if kind == Decoration.SpecId
    }
    # A block without an instance name has an empty one, and its members stand alone.
    named = {each.operands[0] for each in module.debug if each.opcode == Op.Name}
    at = next((at for at, each in enumerate(module.debug) if each.opcode == Op.ModuleProcessed), len(module.debug))
    module.debug[at:at] = [Instruction.of(Op.Name, id_, name) for id_, name in names.items() if id_ not in named]
