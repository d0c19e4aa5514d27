"""Writes the code that copies all that a recorded command's arguments point to. See features/lift/copier.h."""

import re
from collections.abc import Iterator
from pathlib import Path

from vulkan_object import get_vulkan_object
from vulkan_object.vulkan_object import Command, CommandScope, Member, Param

from generate.tables import macro, role

_LABEL = re.compile("Label|DebugMarker")
_PASSIVE = re.compile("PipelineBarrier|WriteTimestamp")
# Pointers that are only passed on, and never read.
_OPAQUE = ("pCheckpointMarker", "hostAddress")
# Their length is not in the registry.
_UNSIZED = ("pViewportDepths",)
_STRIDED = ("pVertexInfo", "pIndexInfo")


def _effect(command: Command) -> str:
    if role(command) == "unrepeatable":
        return "Unrepeatable"
    if role(command).endswith("_scope") or "ConditionalRendering" in command.name:
        return "BeginsScope" if "Begin" in command.name else "EndsScope"
    if _LABEL.search(command.name) or _PASSIVE.search(command.name):
        return "Passive"
    lasts = command.renderPass != CommandScope.INSIDE
    return "SetsState" if command.tasks == ["state"] and lasts else "Acts"


def _statement(field: Member | Param, owner: str) -> str | None:
    """`owner` is what precedes the names of the field and of its length."""
    value, length = owner + field.name, field.length or "1"
    if field.name == "pNext":
        return f"copier.chain({value});"
    if field.name in _OPAQUE:
        return None
    if field.name in _STRIDED and not owner:
        return f"copier.strided({value}, {length}, stride);"
    if field.fixedSizeArray and not owner:
        return f"copier.array({value}, {field.fixedSizeArray[0]});"
    if field.type == "VkPipelineLayout":
        return f"copier.layout({value});"
    if not field.pointer:
        is_deep = field.type in get_vulkan_object().structs
        return f"deepen(copier, {value});" if is_deep and not field.fixedSizeArray else None
    if field.fullType.count("*") == 1 and field.const and field.name not in _UNSIZED:
        if field.nullTerminated:
            return f"copier.text({value});"
        if (field.length or field.type != "void") and (not owner or length.isalnum()):
            return f"copier.array({value}, {owner * length.isidentifier()}{length});"
    return f"if ({value} != nullptr) copier.refuse();"


def _reachable(types: list[str], found: set[str]) -> set[str]:
    structs = get_vulkan_object().structs
    for name in types:
        if name in structs and name not in found and not structs[name].protect:
            found.add(name)
            _reachable([*(each.type for each in structs[name].members), *(structs[name].extendedBy or [])], found)
    return found


def _lines() -> Iterator[str]:
    vk = get_vulkan_object()
    commands = [c for c in vk.commands.values() if c.name.startswith("vkCmd") and not c.alias and not c.protect]
    roots = ["VkCommandBufferBeginInfo", *(each.type for command in commands for each in command.params)]
    structs = [vk.structs[name] for name in sorted(_reachable(roots, set()))]
    bodies = {}
    for struct in structs:
        statements = [text for member in struct.members if (text := _statement(member, "item."))]
        if struct.name == "VkWriteDescriptorSet":
            statements.insert(0, "drop_ignored_arrays(item);")
        if statements and struct.name != "VkClearValue":
            # Which member of a union is meant, only hand-written code could tell.
            bodies[struct.name] = "copier.refuse();" if struct.union else " ".join(statements)

    yield macro("VKPULSE_LOGGED_COMMANDS", (f"{command.name[2:]}, {_effect(command)}" for command in commands))
    yield "namespace vkpulse {"
    yield from (f"inline void deepen(Copier& copier, {name}& item);" for name in bodies)
    yield from (f"inline void deepen(Copier& copier, {name}& item) {{ {body} }}" for name, body in bodies.items())
    yield "inline const void* copy_link(Copier& copier, const void* link) {"
    yield "switch (static_cast<const VkBaseInStructure*>(link)->sType) {"
    for struct in structs:
        if struct.sType and struct.extends:
            yield f"case {struct.sType}: return copier.copy(static_cast<const {struct.name}*>(link), 1);"
    yield "default: copier.refuse(); return nullptr; } }"
    for command in commands:
        if statements := [text for each in command.params[1:] if (text := _statement(each, ""))]:
            names = "".join(f", auto& {each.name}" for each in command.params[1:])
            tag = f"CommandTag<&DeviceTable::{command.name[2:]}>"
            yield f"void deepen_arguments(Copier& copier, {tag}{names}) {{ {' '.join(statements)} }}"
    yield "}"


def write_arguments(output: Path) -> None:
    output.write_text("#pragma once\n\n" + "\n".join(_lines()) + "\n")
