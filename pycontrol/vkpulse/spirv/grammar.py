"""What Khronos' grammar says about an instruction: its name, its class and the kind of each operand."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from vkpulse.spirv._grammar import ENUMS, GLSL, INSTRUCTIONS, MASKS, PAIRS
from vkpulse.spirv.opcodes import Op


class Operand(NamedTuple):
    kind: str
    start: int
    end: int


def _result_positions() -> Iterator[tuple[int, int]]:
    for opcode, (_, _, listed) in INSTRUCTIONS.items():
        yield from ((opcode, at) for at, (kind, _) in enumerate(listed[:2]) if kind == "IdResult")


# Which operand is the result id. It is 1 exactly when operand 0 is the result's type.
RESULT_AT = dict(_result_positions())
# Most instructions take nothing but ids, which spares them the walk through the grammar.
_ONLY_IDS = frozenset(
    opcode
    for opcode, (_, _, listed) in INSTRUCTIONS.items()
    if all(kind.startswith("Id") or kind == "PairIdRefIdRef" for kind, _ in listed)
)
FEWEST_OPERANDS = {
    opcode: sum(not quantifier for _, quantifier in listed) for opcode, (_, _, listed) in INSTRUCTIONS.items()
}


def is_known(opcode: int) -> bool:
    return opcode in INSTRUCTIONS


def name(opcode: int) -> str:
    return INSTRUCTIONS[opcode][0] if opcode in INSTRUCTIONS else f"Op{opcode}"


def glsl_name(number: int) -> str:
    return GLSL.get(number, str(number))


def of_class(*classes: str) -> frozenset[int]:
    """The opcodes of classes such as "Atomic", "Image" and "Non-Uniform"."""
    return frozenset(opcode for opcode, (_, class_, _) in INSTRUCTIONS.items() if class_ in classes)


def named(*parts: str) -> frozenset[int]:
    """The opcodes whose name contains one of the parts."""
    return frozenset(opcode for opcode, (text, _, _) in INSTRUCTIONS.items() if any(part in text for part in parts))


def enumerant(kind: str, value: int) -> str:
    """The name of an operand's value; the number itself if it has none."""
    names = ENUMS.get(kind, {})
    return "|".join(names[part][0] if part in names else str(part) for part in _parts(kind, value))


def operands(opcode: int, words: Sequence[int]) -> list[Operand]:
    """Splits the words after the opcode. Those that the grammar does not explain have the kind "Unknown"."""
    found: list[Operand] = []
    at = _walk(INSTRUCTIONS[opcode][2], words, 0, found) if opcode in INSTRUCTIONS else 0
    return found + [Operand("Unknown", index, index + 1) for index in range(at, len(words))]


def used_ids(opcode: int, words: Sequence[int]) -> Sequence[int]:
    """The ids that an instruction reads, without its result type. A word of unknown kind might be one, so it counts."""
    if opcode in _ONLY_IDS:
        return words[RESULT_AT.get(opcode, -1) + 1 :]
    if opcode == Op.CompositeExtract or (opcode == Op.Load and len(words) == 3):
        return words[2:3]
    if (opcode == Op.Store and len(words) == 2) or opcode == Op.BranchConditional:
        return words[:3]
    if opcode == Op.ExtInst:
        return words[4:]
    kinds = ("IdRef", "IdScope", "IdMemorySemantics", "Unknown")
    return [words[operand.start] for operand in operands(opcode, words) if operand.kind in kinds]


def _parts(kind: str, value: int) -> list[int]:
    if kind not in MASKS or not value:
        return [value]
    return [1 << bit for bit in range(value.bit_length()) if value >> bit & 1]


def _walk(listed: Sequence[tuple[str, str]], words: Sequence[int], at: int, found: list[Operand]) -> int:
    for kind, quantifier in listed:
        while at < len(words):
            at = _take(kind, words, at, found)
            if quantifier != "*":
                break
    return at


def _take(kind: str, words: Sequence[int], at: int, found: list[Operand]) -> int:
    if kind in PAIRS:
        return _walk([(base, "") for base in PAIRS[kind]], words, at, found)
    end = at + 1
    if kind == "LiteralString":
        while end < len(words) and words[end - 1] >> 24:
            end += 1
    elif kind == "LiteralContextDependentNumber":
        end = len(words)
    found.append(Operand(kind, at, end))
    if kind == "LiteralSpecConstantOpInteger" and words[at] in INSTRUCTIONS and words[at] != Op.SpecConstantOp:
        return _walk(INSTRUCTIONS[words[at]][2][2:], words, end, found)
    if kind in ENUMS:
        for part in _parts(kind, words[at]):
            end = _walk(ENUMS[kind].get(part, ("", ()))[1], words, end, found)
    return end
