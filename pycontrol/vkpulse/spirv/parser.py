"""Turn a SPIR-V binary into a Module, or say where it is damaged."""

from collections.abc import Iterator, Sequence

from vkpulse.spirv import grammar
from vkpulse.spirv.binary import MOST_BYTES, Words, instructions, read_words
from vkpulse.spirv.module import Block, Function, Instruction, Module, SpirvError
from vkpulse.spirv.opcodes import HEADER_WORDS, Op

MOST_IDS = 0x3FFFFF  # the specification's own limit
MOST_DEPTH = 255  # the specification's own limit for structs
MOST_MEMBERS = 1 << 16  # in a type, with those of its members; an array's element counts once
MOST_CONSTANTS = 1 << 22

_OF_ONE_TYPE = frozenset((Op.TypeVector, Op.TypeMatrix, Op.TypeArray, Op.TypeRuntimeArray))
_COMPOSITES = frozenset((Op.ConstantComposite, Op.SpecConstantComposite))
_NESTING = _OF_ONE_TYPE | _COMPOSITES | {Op.TypeStruct, Op.SpecConstantOp}
_SCALAR = (0, 1)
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
    stream = _instructions(words, _declare(module, words, strict=True))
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
        elif instruction.opcode not in _BETWEEN and grammar.is_known(instruction.opcode):
            raise damaged(f"{instruction.name} stands between functions")
        else:
            lead.append(instruction)
    module.tail = lead
    if not module.memory_model or module.memory_model[0].opcode != Op.MemoryModel:
        raise damaged("it has no OpMemoryModel")
    return module


def read_declarations(code: bytes) -> Module:
    """Quick, and raises nothing: it leaves the functions unread, and skips what is damaged."""
    words = read_words(code)
    module = Module(*words[1:4] or (0, 0, 0))
    module.unread = words[_declare(module, words, strict=False) :]
    return module


def _declare(module: Module, words: Words, *, strict: bool) -> int:
    """Fills the sections ahead of the functions, and returns the position at which they end."""
    nesting, section, end = _Nesting(), module.capabilities, HEADER_WORDS
    for position, opcode, operands in instructions(words):
        if opcode == Op.Function:
            break
        end = position + 1 + len(operands)
        error = _fault(position, opcode, operands, module.bound)
        if not error and opcode in _NESTING and (fault := nesting.fault(opcode, operands)):
            error = SpirvError(f"vkpulse cannot read the SPIR-V: {fault}. Check it with spirv-val.")
        if error and strict:
            raise error
        if not error:
            section = getattr(module, _SECTION_OF.get(opcode, "globals")) if grammar.is_known(opcode) else section
            section.append(Instruction(opcode, tuple(operands)))
    return end


def _instructions(words: tuple[int, ...], end: int) -> Iterator[Instruction]:
    for position, opcode, operands in instructions(words, end):
        if error := _fault(position, opcode, operands, words[3]):
            raise error
        yield Instruction(opcode, tuple(operands))
        end = position + 1 + len(operands)
    if end < len(words):
        where = f"the {grammar.name(words[end] & 0xFFFF)} at byte {end * 4}"
        raise damaged(f"it ends in the middle of {where}" if words[end] >> 16 else f"{where} lacks operands")


def _fault(position: int, opcode: int, operands: Words, bound: int) -> SpirvError | None:
    if len(operands) < grammar.FEWEST_OPERANDS.get(opcode, 0):
        return damaged(f"the {grammar.name(opcode)} at byte {position * 4} lacks operands")
    if opcode in grammar.RESULT_AT and not 0 < operands[grammar.RESULT_AT[opcode]] < bound:
        return damaged(f"the {grammar.name(opcode)} at byte {position * 4} defines an id outside the header's bound")
    return None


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


class _Nesting:
    """Bounds composite types and constants, so that whatever walks through one comes to an end.

    A few words can name a type twice in the next, and so on, or a type in itself.
    """

    def __init__(self) -> None:
        self._known: dict[int, tuple[int, int]] = {}  # depth and size, by id

    def fault(self, opcode: int, operands: Sequence[int]) -> str | None:
        """Takes the instructions of _NESTING in the module's order, and says what is wrong with one."""
        if opcode == Op.SpecConstantOp:  # its result may be a part of an operand
            sources = [self._known.get(id_, _SCALAR) for id_ in operands[1:]]
            self._known[operands[1]] = max(depth for depth, _ in sources), max(size for _, size in sources)
            return None
        if opcode in _COMPOSITES:
            noun, id_, parts, most = "constant", operands[1], operands[2:], MOST_CONSTANTS
        else:
            parts = operands[1:2] if opcode in _OF_ONE_TYPE else operands[1:]
            noun, id_, most = "type", operands[0], MOST_MEMBERS
        inner = [self._known.setdefault(part, _SCALAR) for part in parts]
        if id_ in self._known:
            return f"{noun} %{id_} is defined twice, or after its use"
        depth, size = 1 + max((depth for depth, _ in inner), default=0), 1 + sum(size for _, size in inner)
        self._known[id_] = min(depth, MOST_DEPTH + 1), min(size, most + 1)
        if depth > MOST_DEPTH:
            return f"{noun} %{id_} nests more than {MOST_DEPTH} deep"
        return f"{noun} %{id_} has more than {most:,} members" if size > most else None
