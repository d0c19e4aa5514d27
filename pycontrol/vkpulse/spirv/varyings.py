"""The inputs and outputs of a vertex or a fragment shader."""

from collections.abc import Iterator

from vkpulse.spirv.constants import Constants
from vkpulse.spirv.module import EntryPoint, Module
from vkpulse.spirv.opcodes import Decoration, Op, StorageClass

Place = tuple[int, int, int]  # location, component, and the index of a second source for blending


def varying_misfits(old: Module, old_entry: EntryPoint, new: Module, new_entry: EntryPoint) -> Iterator[str]:
    """An edit may read fewer inputs. The next stage needs all its outputs."""
    for storage, noun in ((StorageClass.Input, "input"), (StorageClass.Output, "output")):
        before, after = _varyings(old, old_entry, storage), _varyings(new, new_entry, storage)
        for place, type_ in after.items():
            if place not in before and storage == StorageClass.Input:
                yield f"it has an input at location {place[0]}, which the original lacks"
            elif before.get(place, type_) != type_:
                yield f"its {noun} at location {place[0]} is {type_}, where the original has {before[place]}"
        if storage == StorageClass.Output:
            yield from (f"it lacks the original's output at location {each[0]}" for each in before if each not in after)


def _varyings(module: Module, entry: EntryPoint, storage: int) -> dict[Place, str]:
    found = {}
    for id_ in entry.interface:
        if (variable := module.variables.get(id_)) is None or variable.storage_class != storage:
            continue
        type_ = module.pointee(variable)
        of_block = module.member_decorations.get((type_, 0, Decoration.Location))
        if (location := module.decorations.get((id_, Decoration.Location), of_block)) is not None:
            component, index = (
                module.decorations.get((id_, each), 0) for each in (Decoration.Component, Decoration.Index)
            )
            found[location, component, index] = _described(module, type_)
    return found


def _described(module: Module, type_: int) -> str:
    opcode, operands = module.types[type_]
    if opcode == Op.TypeStruct:
        return f"{{{', '.join(_described(module, each) for each in operands)}}}"
    if opcode == Op.TypeArray:
        return f"{_described(module, operands[0])}[{Constants(module, {}).scalar(operands[1])}]"
    if opcode in (Op.TypeVector, Op.TypeMatrix):
        return f"{_described(module, operands[0])}x{operands[1]}"
    return f"{'float' if opcode == Op.TypeFloat else 'int' if operands[1] else 'uint'}{operands[0]}"
