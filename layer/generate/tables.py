"""Writes the registry's commands, structures and formats as macro lists for the layer."""

import re
from collections.abc import Iterable
from pathlib import Path

from vulkan_object import get_vulkan_object
from vulkan_object.vulkan_object import Command, CommandScope, Format

# Action commands that only observe or delimit other work.
_BOOKKEEPING = re.compile("Quer(y|ies)|Timestamp|Marker|Checkpoint|Conditional|Instrumentation|Video|Properties")
_SCOPE = re.compile("vkCmd(Begin|End)(Query|ShaderInstrumentation)")
_TRANSFER = re.compile("vkCmd(Copy|Fill|Clear|Blit|Resolve|Decompress|Update(Buffer|Memory))(?!.*(Accel|Micromap))")


def role(command: Command) -> str:
    """What the generated forwarder tells the recording. A hand-written hook takes precedence."""
    # A command with a result changes some object as it is recorded. So do those that go on with a GPA session.
    if command.returnType != "void" or "Gpa" in command.name:
        return "unrepeatable"
    if command.name.startswith("vkCmdDraw"):
        return "draw"
    if scope := _SCOPE.match(command.name):
        return f"{scope[1].lower()}_scope"
    if "action" not in command.tasks or command.renderPass == CommandScope.INSIDE or _BOOKKEEPING.search(command.name):
        return "state"
    return "copy" if _TRANSFER.match(command.name) else "other_work"


def _alias_row(command: Command) -> str:
    """The alias, the name that it stands for, and the Vulkan version from which that name may be called."""
    promoted = get_vulkan_object().commands[command.alias]
    return f"{command.name[2:]}, {promoted.name[2:]}, {promoted.version.nameApi if promoted.version else 0}"


def _format_row(form: Format) -> str:
    width, height, _ = form.blockExtent or (1, 1, 1)
    bits = {component.type: int(component.bits) for component in form.components if component.bits.isdigit()}
    planes = [0, 0, 0]
    for plane in form.planes:
        planes[plane.index] = get_vulkan_object().formats[plane.compatible].blockSize
    depth_bytes = {0: 0, 16: 2, 24: 4, 32: 4}[bits.get("D", 0)]
    return f"{form.name}, {form.blockSize}, {width}, {height}, {depth_bytes}, {', '.join(map(str, planes))}"


def macro(name: str, rows: Iterable[str]) -> str:
    return f"#define {name}(X) \\\n" + "".join(f"    X({row}) \\\n" for row in rows) + "\n"


def write_tables(output: Path) -> None:
    vk = get_vulkan_object()
    commands = [command for command in vk.commands.values() if not command.protect]
    chained = {
        name
        for base in ("VkDeviceCreateInfo", "VkSubmitInfo", "VkComputePipelineCreateInfo", "VkBufferCreateInfo")
        for name in vk.structs[base].extendedBy
        if name in vk.structs and not vk.structs[name].protect
    }
    output.write_text(
        "#pragma once\n\n"
        + macro("VKPULSE_DEVICE_COMMANDS", (c.name[2:] for c in commands if c.device and not c.alias))
        + macro("VKPULSE_COMMAND_ALIASES", (_alias_row(c) for c in commands if c.device and c.alias))
        + macro(
            "VKPULSE_RECORDED_COMMANDS",
            (f"{c.name[2:]}, {role(c)}" for c in commands if c.name.startswith("vkCmd") and not c.alias),
        )
        + macro("VKPULSE_DRAW_COMMANDS", (c.name[2:] for c in commands if role(c) == "draw" and not c.alias))
        + macro("VKPULSE_CHAINED_STRUCTURES", (f"{vk.structs[name].sType}, {name}" for name in sorted(chained)))
        + macro("VKPULSE_FORMATS", map(_format_row, vk.formats.values()))
    )
