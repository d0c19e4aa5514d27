"""Where a shader follows pointers into buffers and images, and what it stores there."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from vkpulse.spirv import grammar
from vkpulse.spirv.editor import Slot
from vkpulse.spirv.flow import call_order, callbacks
from vkpulse.spirv.module import Block, Instruction, Module
from vkpulse.spirv.opcodes import Decoration, Glsl, Op, StorageClass

ACCESS_CHAINS = (Op.AccessChain, Op.InBoundsAccessChain)
INTEGER = "integer"

_ATOMICS = grammar.of_class("Atomic")
_STORES = grammar.named("MatrixStore", "VectorStore") | {Op.Store, Op.AtomicStore, Op.ImageWrite}
_SWAPS = (Op.AtomicCompareExchange, Op.AtomicExchange)
_COPIES = (Op.CopyMemory, Op.CopyMemorySized)
_ACCESSES = _ATOMICS | _STORES | grammar.named("MatrixLoad", "CooperativeVector") | {Op.Load, *_COPIES}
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


class Access(NamedTuple):
    block: Block
    instruction: Instruction
    operand: int  # the position of the pointer, or of an image
    path: list[Instruction]  # the root, and then each step that leads from it to that operand
    reads: bool
    writes: bool
    by_address: bool


def accesses(module: Module) -> Iterator[Access]:
    """Not those in the decoders of cooperative matrices, whose pointers the driver makes."""
    definitions, decoders = module.definitions, set(call_order(module, *callbacks(module)))
    physical = {
        each.result
        for each in module.globals
        if "Pointer" in each.name and each.result and not each.type
        if each.operands[1] == StorageClass.PhysicalStorageBuffer
    }
    for function in (each for each in module.functions.values() if each.id not in decoders):
        for block in function.blocks:
            for each in (each for each in block.instructions if each.opcode in _ACCESSES):
                first = 2 if each.type else 0
                places = [first, 1] if each.opcode in _COPIES else [first]
                if "MatrixMul" in each.name:  # of cooperative vectors, which take a matrix and a bias by pointer
                    listed = grammar.operands(each.opcode, each.operands)
                    places = [operand.start for operand in listed if operand.kind == "IdRef"]
                for at in (at for at in places if each.operands[at] in definitions):
                    path = path_to(module, each.operands[at])
                    only_writes = each.opcode in _STORES or (each.opcode in _COPIES and not at)
                    updates = (each.opcode in _ATOMICS and each.opcode != Op.AtomicLoad) or "Accumulate" in each.name
                    yield Access(
                        block, each, at, path, not only_writes, only_writes or updates, path[0].type in physical
                    )


def path_to(module: Module, pointer: int) -> list[Instruction]:
    path = [module.definitions[pointer]]
    while (step := path[0]).opcode in (*ACCESS_CHAINS, Op.CopyObject, Op.ImageTexelPointer) or (
        step.opcode == Op.Load and module.definitions[step.type].opcode == Op.TypeImage
    ):
        path.insert(0, module.definitions[step.operands[2]])
    return path


def slot_of(module: Module, variable: int) -> Slot | None:
    if (number := module.decorations.get((variable, Decoration.Binding))) is None:
        return None
    return module.decorations.get((variable, Decoration.DescriptorSet), 0), number


def stored_types(module: Module) -> dict[tuple[Slot | None, int], set[str]]:
    """What is stored at each member, by its binding and its offset, or by address under (None, 0).

    Each is a NumPy type, or INTEGER. Words that are packed from floats count as those floats, and copies as nothing.
    """
    writes = [each for each in accesses(module) if each.writes and each.instruction.opcode != Op.ImageWrite]
    tracer = _Tracer(module, writes)
    found: dict[tuple[Slot | None, int], set[str]] = defaultdict(set)
    for access in writes:
        slot = slot_of(module, access.path[0].result)
        if slot or access.by_address:
            types = set(_scalars(module, module.definitions[access.path[-1].type].operands[-1]))
            if types == {INTEGER} and not _is_struct(module, access.path[-1]):
                types = tracer.sources(_stored_value(access.instruction))
            found[slot, _offset(module, access.path) if slot else 0] |= types
    return found


def unordered_outputs(module: Module) -> set[Slot | None]:
    """The bindings in which the order of atomic operations may decide what goes where. None stands for addresses."""
    writes = [each for each in accesses(module) if each.writes]
    stored = stored_types(module) if any(each.instruction.opcode in _SWAPS for each in writes) else {}
    code = [(function, each) for function in module.functions.values() for each in function.instructions()]
    tainted = {each.result for _, each in code if each.opcode in _ATOMICS and each.opcode != Op.AtomicLoad} - {0}
    count = 0
    while count < len(tainted):
        count = len(tainted)
        for function, each in code:
            used = grammar.used_ids(each.opcode, each.operands)
            if each.opcode == Op.FunctionCall:  # an argument may be a variable that the callee writes
                parameters = [own.result for own in module.functions[used[0]].parameters if own.result]
                for pair in zip(parameters, used[1:], strict=False):
                    tainted.update(pair if tainted.intersection(pair) else ())
            if tainted.intersection(used):
                if each.opcode == Op.Store and not slot_of(module, root := path_to(module, used[0])[0].result):
                    tainted.add(root)
                tainted.add(function.id if each.opcode == Op.ReturnValue else each.result)
                tainted.discard(0)
    found, takes_turns = set(), False
    outputs = [(each, slot_of(module, each.path[0].result)) for each in writes]
    outputs = [(each, slot) for each, slot in outputs if slot or each.by_address]
    for access, slot in outputs:
        store = access.instruction
        used = grammar.used_ids(store.opcode, store.operands)
        if tainted.intersection(used[:1] if store.opcode in _ATOMICS else used):
            found.add(slot)
        # Swaps of floats stand in for additions. Those of integers claim places, as in a hash table.
        if store.opcode in _SWAPS:
            takes_turns |= not any("f" in name for name in stored[slot, _offset(module, access.path) if slot else 0])
    return {slot for _, slot in outputs} if takes_turns else found


def _stored_value(store: Instruction) -> int:
    if store.opcode in _ATOMICS:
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


def _offset(module: Module, path: list[Instruction]) -> int:
    """With every index into an array taken as 0."""
    offset, type_ = 0, module.definitions[path[0].type].operands[-1]
    for index in (index for step in path if step.opcode in ACCESS_CHAINS for index in step.operands[3:]):
        opcode, operands = module.types.get(type_, (0, (0,)))
        member = module.constants[index].operands[0] if opcode == Op.TypeStruct else 0
        offset += module.member_decorations.get((type_, member, Decoration.Offset), 0)
        type_ = operands[member]
    return offset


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
                elif each.opcode == Op.FunctionCall:
                    parameters = [own.result for own in module.functions[each.operands[2]].parameters if own.result]
                    for parameter, argument in zip(parameters, each.operands[3:], strict=False):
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
            elif each.opcode not in _ATOMICS and each.opcode != Op.Undef:
                found.add(INTEGER)
        # Halves are shifted into place. Of anything else, a mask or a shift leaves only some bits.
        return {INTEGER} if masked and found != {"<f2"} else found
