"""Edits that send a shader's accesses to other memory than it was written for, and change nothing else."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

from vkpulse.spirv import grammar
from vkpulse.spirv.editor import Code, Editor, Slot
from vkpulse.spirv.module import Instruction, Module, SpirvError
from vkpulse.spirv.opcodes import Decoration, Op
from vkpulse.spirv.parser import parse
from vkpulse.spirv.pointers import ACCESS_CHAINS, accesses, path_to, slot_of

MIRROR_BIT = 1 << 62  # tells the address of a region's mirror from the region's own

_WORD = 0xFFFFFFFF
_MOST_COMPARISONS = 8  # more regions than that are searched by halves


class Move(NamedTuple):
    address: int  # where a region was
    size: int
    target: int  # where it is now


def with_moved_addresses(code: bytes, entry_point: str, moves: Sequence[Move]) -> bytes:
    """Translates each address where it is followed. So the data keep the old ones, and nothing has to guess which of
    their words are addresses.

    It translates the pointer ahead of its member and array indices, which lets a compiler do so once for a loop.
    """
    editor = _editor(code, entry_point)
    translation = _Translation(editor, sorted(moves))
    for access in [each for each in accesses(editor.module) if each.by_address]:
        out, operands = editor.insert(access.block, access.instruction), list(access.instruction.operands)
        root = _pointer(out, access.path[0].type, *translation.apply(out, *_words(out, access.path[0].result)))
        operands[access.operand] = _repeat(out, access.path, root)
        access.instruction.operands = tuple(operands)
    return editor.finish()


def with_mirrored_writes(code: bytes, entry_point: str, mirrors: Mapping[Slot, Slot], *, addresses: bool) -> bytes:
    """Repeats each write to a binding in its mirror, which then shows where the shader wrote, whatever the values."""
    editor = _editor(code, entry_point)
    module, variables = editor.module, {}
    for access in [each for each in accesses(module) if each.writes]:
        root, store = access.path[0], access.instruction
        mirror = mirrors.get(slot) if (slot := slot_of(module, root.result)) else None
        if not mirror and not (addresses and access.by_address):
            continue
        out, operands = editor.insert(access.block, store), list(store.operands)
        if mirror:
            if root.result not in variables:
                variables[root.result] = variable = editor.variable(
                    root.operands[2], module.types[root.type].operands[1]
                )
                changes = {Decoration.DescriptorSet: mirror[0], Decoration.Binding: mirror[1]}
                _copy_decorations(module, root.result, variable, changes)
            start = variables[root.result]
        else:
            low, high = _words(out, root.result)
            start = _pointer(out, root.type, low, out.by(Op.BitwiseXor, high, MIRROR_BIT >> 32))
        operands[access.operand] = _repeat(out, access.path, start)
        if store.result:
            operands[1] = module.new_id()
        if store.opcode == Op.AtomicCompareExchange:  # the mirror never holds what it is compared with
            out.do(Op.AtomicExchange, *operands[:5], operands[6])
        else:
            out.do(store.opcode, *operands)
    return editor.finish()


def with_shifted_members(code: bytes, entry_point: str, shifts: Mapping[Slot, int]) -> bytes:
    """For buffers that are bound that many bytes before their start, since the device cannot align the start."""
    editor = _editor(code, entry_point)
    module = editor.module
    for variable in [each for each in module.globals if each.opcode == Op.Variable]:
        if (slot := slot_of(module, variable.result)) not in shifts or not slot:
            continue
        types = [module.definitions[variable.type]]  # the pointer, any arrays of descriptors, and the block
        while types[-1].opcode != Op.TypeStruct:
            types.append(module.definitions[types[-1].operands[2 if len(types) == 1 else 1]])
        for function in module.functions.values():
            for each in function.instructions():
                is_inside = each.opcode in ACCESS_CHAINS and len(each.operands) > len(types) + 1
                is_harmless = is_inside or each.opcode in (Op.ArrayLength, Op.ExtInst)
                if not is_harmless and variable.result in grammar.used_ids(each.opcode, each.operands):
                    raise SpirvError(f"it takes binding {slot[0]}.{slot[1]} as a whole")
        # Other variables may share these types.
        copies: list[Instruction] = []
        for type_ in reversed(types):
            operands = [module.new_id(), *type_.operands[1:]]
            if copies:
                operands[2 if type_ is types[0] else 1] = copies[-1].result
            copies.append(Instruction(type_.opcode, tuple(operands)))
            _copy_decorations(module, type_.result, operands[0], shift=shifts[slot])
        at = module.globals.index(variable)
        module.globals[at:at] = copies
        variable.operands = (copies[-1].result, *variable.operands[1:])
    return editor.finish()


def with_fixed_lengths(code: bytes, entry_point: str, sizes: Mapping[Slot, int]) -> bytes:
    """The shader takes these for the sizes of its buffers, whatever is bound."""
    module = parse(code)
    asking = [each for own in module.functions.values() for each in own.instructions() if each.opcode == Op.ArrayLength]
    if not asking:
        return code
    editor = Editor(module, module.entry_point(entry_point))
    for each in asking:
        path, member = path_to(module, each.operands[2]), each.operands[3]
        if (slot := slot_of(module, path[0].result)) and slot in sizes:
            block = module.types[path[-1].type].operands[1]
            start = module.member_decorations[block, member, Decoration.Offset]
            stride = module.decorations[module.types[block].operands[member], Decoration.ArrayStride]
            length = editor.number(max(sizes[slot] - start, 0) // stride & _WORD)
            each.opcode, each.operands = Op.CopyObject, (each.type, each.result, length)
    return editor.finish()


def _editor(code: bytes, entry_point: str) -> Editor:
    module = parse(code)
    return Editor(module, module.entry_point(entry_point))


def _words(out: Code, pointer: int) -> tuple[int, int]:
    """As two words, since a device may lack 64-bit integers. The older EXT extension does not allow that cast."""
    out.editor.require(extension="SPV_KHR_physical_storage_buffer")
    pair = out.typed(Op.Bitcast, out.editor.uvec2, pointer)
    return out.uint(Op.CompositeExtract, pair, 0), out.uint(Op.CompositeExtract, pair, 1)


def _pointer(out: Code, type_: int, low: int, high: int) -> int:
    return out.typed(Op.Bitcast, type_, out.typed(Op.CompositeConstruct, out.editor.uvec2, low, high))


def _repeat(out: Code, path: list[Instruction], root: int) -> int:
    """The same steps from another root."""
    module = out.editor.module
    for step in path[1:]:
        root = out.typed(step.opcode, step.type, root, *step.operands[3:])
        if (step.result, Decoration.NonUniform) in module.decorations:
            out.editor.decorate(Op.Decorate, root, Decoration.NonUniform)
    return root


def _copy_decorations(
    module: Module, source: int, target: int, changes: Mapping[int, int] | None = None, shift: int = 0
) -> None:
    for each in [each for each in module.annotations if each.operands[0] == source]:
        operands = [target, *each.operands[1:]]
        if each.opcode == Op.Decorate and changes and operands[1] in changes:
            operands[2] = changes[operands[1]]
        elif each.opcode == Op.MemberDecorate and operands[2] == Decoration.Offset:
            operands[3] += shift
        module.annotations.append(Instruction(each.opcode, tuple(operands)))


class _Translation:
    """An address in a gap belongs to the next region, since indices count upwards. One just past an end does not."""

    def __init__(self, editor: Editor, moves: list[Move]) -> None:
        starts = [0, *(min(first.address + first.size + 1, second.address) for first, second in pairwise(moves))]
        distances = [(move.target - move.address) % (1 << 64) for move in moves]
        # For each region, the two words of its first address and the two of how far it has moved.
        self._rows = [(a & _WORD, a >> 32, b & _WORD, b >> 32) for a, b in zip(starts, distances, strict=True)]
        self._tables = []
        if len(moves) > _MOST_COMPARISONS:
            self._tables = [editor.table(column) for column in zip(*self._rows, strict=True)]

    def apply(self, out: Code, low: int, high: int) -> tuple[int, int]:
        by_low, by_high = (self._search if self._tables else self._compare)(out, low, high)
        sum_ = out.uint(Op.IAdd, low, by_low)
        carry = out.only_if(out.test(Op.ULessThan, sum_, low))
        return sum_, out.uint(Op.IAdd, out.uint(Op.IAdd, high, by_high), carry)

    def _compare(self, out: Code, low: int, high: int) -> list[int]:
        first, *others = ([out.editor.number(word) for word in row] for row in self._rows)
        distance = first[2:]
        for row in others:
            is_reached = _is_at_least(out, low, high, *row[:2])
            distance = [out.uint(Op.Select, is_reached, *pair) for pair in zip(row[2:], distance, strict=True)]
        return distance

    def _search(self, out: Code, low: int, high: int) -> list[int]:
        found, last = out.editor.number(0), len(self._rows) - 1
        for bit in reversed(range(last.bit_length())):
            tried = out.smaller(out.by(Op.IAdd, found, 1 << bit), out.editor.number(last))
            start = (out.load(out.element(table, tried)) for table in self._tables[:2])
            found = out.uint(Op.Select, _is_at_least(out, low, high, *start), tried, found)
        return [out.load(out.element(table, found)) for table in self._tables[2:]]


def _is_at_least(out: Code, low: int, high: int, least_low: int, least_high: int) -> int:
    by_low, by_high = out.test(Op.UGreaterThanEqual, low, least_low), out.test(Op.UGreaterThan, high, least_high)
    return out.test(Op.Select, out.test(Op.IEqual, high, least_high), by_low, by_high)
