# The build generates this module from the Vulkan registry (cmake/spirv_requirements.py).

from typing import TypeAlias

# The versions or extensions of which one is needed, then a feature or property (or "") and the bits it must have.
_Alternative: TypeAlias = tuple[tuple[str, ...], str, int]
# A structure of features: its sType, the minor version of Vulkan that took it in, and its members.
_Struct: TypeAlias = tuple[int, int | None, tuple[str, ...]]

REQUIREMENTS: dict[str, tuple[_Alternative, ...]]  # by SPIR-V capability or extension; any one is enough
CORE_STRUCTS: dict[int, tuple[_Struct, ...]]  # by minor version, from 1
EXTENSIONS: dict[str, tuple[tuple[str, ...], tuple[_Struct, ...]]]  # of devices: what each depends on, and its features
