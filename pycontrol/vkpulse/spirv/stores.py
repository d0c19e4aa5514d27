"""What a shader stores in its buffers: of which types, and whether the order of atomic operations matters."""

from collections import defaultdict
from collections.abc import Iterator

from vkpulse.spirv import grammar
from vkpulse.spirv.constants import Constants
from vkpulse.spirv.editor import Slot
from vkpulse.spirv.module import Instruction, Module
from vkpulse.spirv.opcodes import Glsl, Op
from vkpulse.spirv.pointers import ATOMICS, Access, Pointers, accesses, passed_by, path_to, slot_of

INTEGER = "integer"

_SWAPS = (Op.AtomicCompareExchange, Op.AtomicExchange)
# What a word holds once it is packed: a NumPy type, and NORM where the shader rounds a float to it.
_PACKINGS = {
    Glsl.PackHalf2x16: "<f2",
    Glsl.PackUnorm4x8: "u1 NORM",
    Glsl.PackSnorm4x8: "i1 NORM",
    Glsl.PackUnorm2x16: "<u2 NORM",
    Glsl.PackSnorm2x16: "<i2 NORM",
}
_MOVING = grammar.named("OpComposite", "VectorShuffle", "OpVectorExtract", "OpVectorInsert") | {
    *(Op.Phi, Op.Select, Op.CopyObject, Op.Bitcast)
}
_MASKING = (Op.BitwiseOr, Op.BitwiseAnd, Op.ShiftLeftLogical, Op.ShiftRightLogical, Op.UConvert)


def stored_types(module: Module) -> dict[tuple[Slot | None, int], set[str]]:
    """What is stored at each member, by its binding and its offset, or by address under (None, 0).

    Each is a NumPy type, or INTEGER. Words that are packed from floats count as those floats, and copies as nothing.
    """
    writes = [each for each in accesses(module) if each.writes and each.instruction.opcode != Op.ImageWrite]
    tracer, pointers = _Tracer(module, writes), Pointers(module, Constants(module, {}))
    found: dict[tuple[Slot | None, int], set[str]] = defaultdict(set)
    for access in writes:
        if slot_of(module, access.path[0].result) or access.by_address:
            types = set(_scalars(module, module.definitions[access.path[-1].type].operands[-1]))
            if types == {INTEGER} and not _is_struct(module, access.path[-1]):
                types = tracer.sources(_stored_value(access.instruction))
            found[_place(module, pointers, access)] |= types
    return found


def unordered_outputs(module: Module) -> set[Slot | None]:
    """The bindings in which the order of atomic operations may decide what goes where. None stands for addresses."""
    writes = [each for each in accesses(module) if each.writes]
    stored = stored_types(module) if any(each.instruction.opcode in _SWAPS for each in writes) else {}
    code = [(function, each) for function in module.functions.values() for each in function.instructions()]
    tainted = {each.result for _, each in code if each.opcode in ATOMICS and each.opcode != Op.AtomicLoad} - {0}
    count = 0
    while count < len(tainted):
        count = len(tainted)
        for function, each in code:
            used = grammar.used_ids(each.opcode, each.operands)
            for pair in passed_by(module, each):  # an argument may be a variable that the callee writes
                tainted.update(pair if tainted.intersection(pair) else ())
            if tainted.intersection(used):
                if each.opcode == Op.Store and not slot_of(module, root := path_to(module, used[0])[0].result):
                    tainted.add(root)
                tainted.add(function.id if each.opcode == Op.ReturnValue else each.result)
                tainted.discard(0)
    found, takes_turns, pointers = set(), False, Pointers(module, Constants(module, {}))
    outputs = [(each, slot_of(module, each.path[0].result)) for each in writes]
    outputs = [(each, slot) for each, slot in outputs if slot or each.by_address]
    for access, slot in outputs:
        store = access.instruction
        used = grammar.used_ids(store.opcode, store.operands)
        if tainted.intersection(used[:1] if store.opcode in ATOMICS else used):
            found.add(slot)
        # Swaps of floats stand in for additions. Those of integers claim places, as in a hash table.
        if store.opcode in _SWAPS:
            takes_turns |= not any("f" in name for name in stored[_place(module, pointers, access)])
    return {slot for _, slot in outputs} if takes_turns else found


def _stored_value(store: Instruction) -> int:
    if store.opcode in ATOMICS:
        return store.operands[-2 if store.opcode == Op.AtomicCompareExchange else -1]
    return store.operands[1]


def _is_struct(module: Module, pointer: Instruction) -> bool:
    return bool(module.definitions[module.definitions[pointer.type].operands[-1]].opcode == Op.TypeStruct)


def _scalars(module: Module, type_: int) -> Iterator[str]:
    opcode, operands = module.types.get(type_, (0, ()))
    if opcode == Op.TypeFloat and len(operands) == 1:
        yield f"<f{operands[0] // 8}"
    elif opcode in (Op.TypeStruct, Op.TypeVector, Op.TypeMatrix, Op.TypeArray):
        for part in set(operands if opcode == Op.TypeStruct else operands[:1]):
            yield from _scalars(module, part)
    else:
        yield INTEGER


def _place(module: Module, pointers: Pointers, access: Access) -> tuple[Slot | None, int]:
    slot = slot_of(module, access.path[0].result)
    pointer = slot and pointers.resolve(access.path[-1].result)
    return slot, pointer.member_offset if pointer else 0


class _Tracer:
    """Follows an integer back to what made its bits."""

    def __init__(self, module: Module, writes: list[Access]) -> None:
        self._module = module
        self._held: dict[int, list[int]] = defaultdict(list)  # by variable, parameter or function
        for access in writes:
            if not access.by_address and not slot_of(module, access.path[0].result):
                self._held[access.path[0].result].append(_stored_value(access.instruction))
        for function in module.functions.values():
            for each in function.instructions():
                if each.opcode == Op.ReturnValue:
                    self._held[function.id].append(each.operands[0])
                for parameter, argument in passed_by(module, each):
                    self._held[parameter].append(argument)

    def sources(self, value: int) -> set[str]:
        module, found, masked = self._module, set(), False
        waiting, seen = [value], set()
        while waiting:
            if (id_ := waiting.pop()) in seen or id_ not in module.definitions or id_ in module.constants:
                continue
            seen.add(id_)
            each = module.definitions[id_]
            cast = module.definitions[each.operands[2]].type if each.opcode == Op.Bitcast else 0
            if (floats := set(_scalars(module, cast))) != {INTEGER}:
                found |= floats
            elif set(_scalars(module, each.type)) != {INTEGER}:
                found.add(INTEGER)
            elif each.opcode == Op.ExtInst and each.operands[3] in _PACKINGS:
                found.add(_PACKINGS[each.operands[3]])
            elif each.opcode in (Op.Load, Op.FunctionCall):
                waiting.append(path_to(module, each.operands[2])[0].result)
            elif each.opcode in (Op.Variable, Op.FunctionParameter, Op.Function):
                waiting += self._held[id_]
            elif each.opcode in _MOVING or each.opcode in _MASKING:
                masked |= each.opcode in _MASKING
                waiting += grammar.used_ids(each.opcode, each.operands)[each.opcode == Op.Select :]
            elif each.opcode not in ATOMICS and each.opcode != Op.Undef:
                found.add(INTEGER)
        # Halves are shifted into place. Of anything else, a mask or a shift leaves only some bits.
        return {INTEGER} if masked and found != {"<f2"} else found
