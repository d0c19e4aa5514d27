"""Bounds the composite types and constants of a module, so that whatever walks through one comes to an end."""

from collections.abc import Sequence

from vkpulse.spirv.opcodes import Op

MOST_DEPTH = 255  # the specification's own limit for structs
MOST_MEMBERS = 1 << 16  # in a type, with those of its members; an array's element counts once
MOST_CONSTANTS = 1 << 22

_OF_ONE_TYPE = frozenset((Op.TypeVector, Op.TypeMatrix, Op.TypeArray, Op.TypeRuntimeArray))
_COMPOSITES = frozenset((Op.ConstantComposite, Op.SpecConstantComposite))
NESTING = _OF_ONE_TYPE | _COMPOSITES | {Op.TypeStruct, Op.SpecConstantOp}
_SCALAR = (0, 1)


class Nesting:
    """A few words can name a type twice in the next, and so on, or a type in itself."""

    def __init__(self) -> None:
        self._known: dict[int, tuple[int, int]] = {}  # depth and size, by id

    def fault(self, opcode: int, operands: Sequence[int]) -> str | None:
        """Takes the instructions of NESTING in the module's order, and says what is wrong with one."""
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
