"""Turn a SPIR-V binary into a Module, or say where it is damaged."""

from collections.abc import Iterator

from vkpulse.spirv import grammar
from vkpulse.spirv.module import SECTIONS, Block, Function, Instruction, Module, SpirvError
from vkpulse.spirv.nesting import NESTING, Nesting
from vkpulse.spirv.opcodes import HEADER_WORDS, Op
from vkpulse.spirv.reader import MOST_BYTES, read_words

MOST_IDS = 0x3FFFFF  # the specification's own limit

_LINES = frozenset((Op.Line, Op.NoLine))
# What may stand between blocks and between functions.
_BETWEEN = _LINES | {Op.ExtInst, Op.ExtInstWithForwardRefsKHR, Op.Nop}
_SECTION_OF = {
    **dict.fromkeys(grammar.of_class("Debug") - _LINES, "debug"),
    **dict.fromkeys(grammar.of_class("Annotation"), "annotations"),
    Op.Capability: "capabilities",
    Op.Extension: "extensions",
    Op.ExtInstImport: "imports",
    Op.MemoryModel: "memory_model",
    Op.EntryPoint: "entry_points",
    Op.ExecutionMode: "execution_modes",
    Op.ExecutionModeId: "execution_modes",
}
TERMINATORS = frozenset(
    (
        *(Op.Branch, Op.BranchConditional, Op.Switch, Op.Return, Op.ReturnValue, Op.Unreachable, Op.Kill),
        *(Op.TerminateInvocation, Op.IgnoreIntersectionKHR, Op.TerminateRayKHR, Op.EmitMeshTasksEXT),
    )
)


def damaged(what: str) -> SpirvError:
    return SpirvError(f"the SPIR-V is damaged: {what}. Check it with spirv-val.")


def parse(code: bytes) -> Module:
    """Checks the framing and the layout, not the meaning: that is spirv-val's work."""
    if len(code) > MOST_BYTES:
        raise SpirvError(f"the module has {len(code) >> 20} MiB, and vkpulse reads at most {MOST_BYTES >> 20} MiB.")
    words = tuple(read_words(code))
    if not words:
        raise SpirvError("this is not SPIR-V: it does not start with SPIR-V's header. Compile the shader first.")
    if len(code) % 4:
        raise damaged("it ends in the middle of a word")
    if not 0 < words[3] <= MOST_IDS:
        raise damaged(f"its header claims {words[3]:,} ids")
    module = Module(version=words[1], generator=words[2], bound=words[3])
    stream = _instructions(words)
    section = 0
    lead: list[Instruction] = []
    for instruction in stream:
        if instruction.opcode == Op.Function:
            if not module.functions:
                while module.globals and module.globals[-1].opcode in _LINES:
                    lead.insert(0, module.globals.pop())
            function = _function(instruction, stream)
            function.lead, lead = lead, []
            if module.functions.setdefault(function.id, function) is not function:
                raise damaged(f"function %{function.id} is defined twice")
        elif module.functions:
            if instruction.opcode not in _BETWEEN and grammar.is_known(instruction.opcode):
                raise damaged(f"{instruction.name} stands between functions")
            lead.append(instruction)
        else:
            if grammar.is_known(instruction.opcode):
                section = SECTIONS.index(_SECTION_OF.get(instruction.opcode, "globals"))
            getattr(module, SECTIONS[section]).append(instruction)
    module.tail = lead
    if not module.memory_model or module.memory_model[0].opcode != Op.MemoryModel:
        raise damaged("it has no OpMemoryModel")
    nesting = Nesting()
    for each in module.globals:
        if each.opcode in NESTING and (fault := nesting.fault(each.opcode, each.operands)):
            raise SpirvError(f"vkpulse cannot read the SPIR-V: {fault}. Check it with spirv-val.")
    return module


def _instructions(words: tuple[int, ...]) -> Iterator[Instruction]:
    fewest, result_at = grammar.FEWEST_OPERANDS, grammar.RESULT_AT
    position, size, bound = HEADER_WORDS, len(words), words[3]
    while position < size:
        opcode, count = words[position] & 0xFFFF, words[position] >> 16
        if position + count > size:
            raise damaged(f"it ends in the middle of the {grammar.name(opcode)} at byte {position * 4}")
        if count <= fewest.get(opcode, 0):
            raise damaged(f"the {grammar.name(opcode)} at byte {position * 4} lacks operands")
        operands = words[position + 1 : position + count]
        if opcode in result_at and not 0 < operands[result_at[opcode]] < bound:
            raise damaged(f"the {grammar.name(opcode)} at byte {position * 4} defines an id outside the header's bound")
        yield Instruction(opcode, operands)
        position += count


def _function(definition: Instruction, stream: Iterator[Instruction]) -> Function:
    function = Function(definition)
    body = function.parameters
    boundaries = frozenset((Op.Label, Op.FunctionEnd, Op.Function))
    for instruction in stream:
        if instruction.opcode not in boundaries:
            body.append(instruction)
            continue
        if instruction.opcode == Op.Function:
            break
        between = _close(function.blocks[-1]) if function.blocks else []
        if instruction.opcode == Op.FunctionEnd:
            function.tail = between
            return function
        function.blocks.append(Block(instruction.operands[0], lead=between))
        body = function.blocks[-1].instructions
    raise damaged(f"function %{function.id} has no end")


def _close(block: Block) -> list[Instruction]:
    """Takes off what follows the terminator."""
    body, end = block.instructions, len(block.instructions)
    while end and body[end - 1].opcode in _BETWEEN:
        end -= 1
    if not end or (body[end - 1].opcode not in TERMINATORS and grammar.is_known(body[end - 1].opcode)):
        raise damaged(f"block %{block.label} does not end in a branch or a return")
    between = body[end:]
    del body[end:]
    return between
