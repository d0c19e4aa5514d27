"""Turns the Vulkan registry's table of SPIR-V requirements into a module: `python spirv_requirements.py FILE`."""

import re
import sys
from pathlib import Path
from typing import Any

from vulkan_object import get_vulkan_object

# Before 1.2 there was no structure for a whole version.
STRUCTS_OF_1_1 = ("16BitStorage", "VariablePointers", "Multiview", "ShaderDrawParameters")


def minor(version: str | None) -> int | None:
    return int(version[-1]) if version and version.startswith("VK_VERSION_1_") else None


def main(output: Path) -> None:
    registry = get_vulkan_object()
    values = {"VK_TRUE": 1}
    for each in (*registry.enums["VkStructureType"].fields, *registry.bitmasks["VkSubgroupFeatureFlagBits"].flags):
        values |= dict.fromkeys((each.name, *each.aliases), each.value)

    def layout(struct: Any) -> tuple[int, int | None, tuple[str, ...]]:
        core = minor(struct.version.name) if struct.version else None
        return values[struct.sType], core, tuple(member.name for member in struct.members[2:])

    def alternative(enable: Any) -> tuple[tuple[str, ...], str, int]:
        providers = re.findall(r"\w+", enable.version or enable.extension or enable.requires)
        return tuple(providers), enable.feature or enable.member or "", values[enable.value or "VK_TRUE"]

    features = {
        name: struct
        for name, struct in registry.structs.items()
        if "VkPhysicalDeviceFeatures2" in (struct.extends or ())
    }
    names = {
        1: STRUCTS_OF_1_1,
        2: ("Vulkan11", "Vulkan12"),
        3: ("Vulkan11", "Vulkan12", "Vulkan13"),
    }
    tables = {
        "REQUIREMENTS": {each.name: tuple(map(alternative, each.enable)) for each in registry.spirv},
        "CORE_STRUCTS": {
            version: tuple(layout(features[f"VkPhysicalDevice{name}Features"]) for name in own)
            for version, own in names.items()
        },
        "EXTENSIONS": {
            name: (
                tuple(re.findall(r"\w+", extension.depends or "")),
                tuple(layout(struct) for struct in features.values() if name in struct.extensions),
            )
            for name, extension in registry.extensions.items()
            if extension.device
        },
    }
    lines = ["# Generated from Khronos' Vulkan registry.", *(f"{name} = {table!r}" for name, table in tables.items())]
    output.write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
