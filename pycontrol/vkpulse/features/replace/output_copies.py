"""Makes shaders write to copies of a kernel's outputs, so that timing them leaves the program's memory alone."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from vkpulse.errors import VkpulseError
from vkpulse.spirv.interface import reflect
from vkpulse.spirv.opcodes import Decoration, Op
from vkpulse.spirv.parser import parse
from vkpulse.substitution.substitutes import Output, Substitute
from vkpulse.trace.tables import Kernel

_MOST_OUTPUTS = 64


def writing_to_copies(kernel: Kernel, substitutes: Sequence[Substitute]) -> list[Substitute]:
    """Each binding that any of them writes moves to a descriptor set after the program's, which the layer binds."""
    interfaces = [
        reflect(each.code, each.entry_point or kernel.entry_point, kernel.specialization) for each in substitutes
    ]
    if any(interface.uses_addresses for interface in interfaces):
        raise _untimed("it may write through device addresses")
    bindings = [binding for interface in interfaces for binding in interface.bindings]
    slots = sorted({binding.slot for binding in bindings if binding.written})
    for binding in bindings:
        if binding.slot in slots and binding.kind != "storage buffer":
            raise _untimed(f"it writes a {binding.kind}")
        if binding.slot in slots and (binding.count != 1 or len(slots) > _MOST_OUTPUTS):
            raise _untimed("it writes an array of buffers")

    output_set = max((binding.set + 1 for binding in bindings), default=0)
    outputs = tuple(Output(*slot, any(each.read for each in bindings if each.slot == slot)) for slot in slots)
    places = {slot: (output_set, index) for index, slot in enumerate(slots)}
    moved = [
        replace(each, code=_moved(each.code, places), output_set=output_set, outputs=outputs) for each in substitutes
    ]
    for each in moved:
        interface = reflect(each.code, each.entry_point or kernel.entry_point, kernel.specialization)
        if any(binding.written and binding.set != output_set for binding in interface.bindings):
            raise _untimed("its outputs' bindings are not plain decorations")
    return moved


def _untimed(reason: str) -> VkpulseError:
    return VkpulseError(f"{reason}, so no edit can be timed beside it")


def _moved(code: bytes, places: Mapping[tuple[int, int], tuple[int, int]]) -> bytes:
    module = parse(code)
    decorations, kinds = module.decorations, (Decoration.DescriptorSet, Decoration.Binding)
    for instruction in module.annotations:
        if instruction.opcode == Op.Decorate and instruction.operands[1] in kinds:
            variable, kind = instruction.operands[:2]
            if place := places.get(
                (decorations.get((variable, kinds[0]), 0), decorations.get((variable, kinds[1]), 0))
            ):
                instruction.operands = (variable, kind, place[kinds.index(kind)])
    return module.code()
