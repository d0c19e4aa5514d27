"""The extensions and features that SPIR-V modules need of a device, by the Vulkan registry's table."""

from collections.abc import Iterable, Iterator
from string import ascii_uppercase
from typing import Any

from vkpulse.gpu.instance import Instance, vk
from vkpulse.spirv import grammar
from vkpulse.spirv._requirements import CORE_STRUCTS, EXTENSIONS, REQUIREMENTS
from vkpulse.spirv.binary import instructions, newest_spirv, read_string, read_words
from vkpulse.spirv.opcodes import Capability, Op

# A shader may need these without declaring any capability.
_UNDECLARED = ("VK_EXT_scalar_block_layout", "VK_KHR_shader_subgroup_extended_types")
# Older compilers declare the EXT. It means the same, and its Vulkan extension excludes the core feature.
_RENAMED = {"SPV_EXT_physical_storage_buffer": "SPV_KHR_physical_storage_buffer"}
# The registry leaves out these capabilities. Their SPIR-V extensions are checked.
_OF_AMD_EXTENSIONS = ("Groups", "Float16ImageAMD")
BOUNDS_CHECKS = ("robustBufferAccess", "robustImageAccess")
_CHECKS = (*BOUNDS_CHECKS, "robustBufferAccess2", "robustImageAccess2", "cooperativeMatrixRobustBufferAccess")
_NEVER = ("protectedMemory", "CaptureReplay", "CaptureReplayMixed", "MultiDevice", "FragmentShadingRateMeshShader")


class Features:
    """All core features, and the extensions that `require` finds necessary.

    Bounds checks cost time, and few programs enable them; so we enable only the features that `robust` names.
    """

    def __init__(
        self, instance: Instance, physical_device: Any, *, robust: Iterable[str] = (), extensions: Iterable[str] = ()
    ) -> None:
        """`extensions` are enabled if the device has them."""
        self._physical = physical_device
        wanted = {name for each in robust for name in (each, each.removesuffix("2"))}
        wanted |= {_CHECKS[-1]} if "robustBufferAccess" in wanted else set()
        self._unwanted = (*_NEVER, *(name for name in _CHECKS if name not in wanted))
        own = vk.vkGetPhysicalDeviceProperties(physical_device).apiVersion >> 12 & 0x3FF
        self._minor = min(own, instance.minor_version)
        self._versions = {f"VK_VERSION_1_{minor}" for minor in range(self._minor + 1)}
        self._offered = {each.extensionName for each in vk.vkEnumerateDeviceExtensionProperties(physical_device, None)}
        self.extensions: set[str] = set()
        self._chain: dict[int, Any] = {}  # structures of features, by sType

        self._basic = vk.vkGetPhysicalDeviceFeatures(physical_device)
        self._basic.robustBufferAccess &= "robustBufferAccess" in wanted
        self._core = _members(self._basic) | self._properties()
        for type_, _, names in CORE_STRUCTS.get(self._minor, ()):
            self._chain[type_], values = self._query(type_, names)
            self._core |= values
        for name in (*extensions, *_UNDECLARED) if self._minor else ():
            self._enable(name)

    def require(self, code: bytes) -> list[str]:
        """Enables what the module declares. Returns what the device lacks for it, which no driver may be given."""
        words = read_words(code)
        lacking: dict[str, str] = {}
        version = words[1] >> 16 & 0xFF, words[1] >> 8 & 0xFF
        if version > newest_spirv(self._minor):
            lacking["SPIR-V {}.{}".format(*version)] = f"compile with --target-env vulkan1.{self._minor}"
        for declared, alternatives in _declared(words):
            if not any(self._satisfy(*each) for each in alternatives):
                name = self._lack(alternatives) if alternatives else declared
                lacking.setdefault(name, f"for {declared}" if alternatives else "which is not part of Vulkan")
        return [f"{name} ({reason})" for name, reason in lacking.items()]

    def enable(self, name: str) -> bool:
        """A feature or an extension, by its name. False if the device lacks it."""
        if name in EXTENSIONS:
            self._enable(name)
            return name in self.extensions
        if self._core.get(name):
            return True
        for extension in sorted(self._offered & EXTENSIONS.keys(), key=lambda each: ("_KHR_" not in each, each)):
            if any(self._query(type_, names)[1][name] for type_, names in self._structs(extension) if name in names):
                self._enable(extension)
                return True
        return False

    def limit(self, name: str) -> int:
        """A property of subgroups or of inline uniform blocks; 0 if the device does not tell."""
        return self._core.get(name, 0)

    def create_info(self) -> dict[str, Any]:
        """Fields of VkDeviceCreateInfo, valid while this object lives."""
        head = vk.ffi.NULL
        for words in self._chain.values():
            structure = vk.ffi.cast("VkBaseOutStructure*", words)
            structure.pNext, head = head, structure
        names = sorted(self.extensions) or None
        return {"pNext": head, "pEnabledFeatures": self._basic, "ppEnabledExtensionNames": names}

    def _satisfy(self, providers: tuple[str, ...], member: str, bits: int) -> bool:
        in_core = bool(self._core.get(member, 0) & bits)
        if self._versions.intersection(providers):
            return in_core or not member
        for name in self._offered.intersection(providers):
            own = (self._query(type_, names)[1] for type_, names in self._structs(name))
            if in_core or not member or any(values.get(member) for values in own):
                self._enable(name)
                return True
        return in_core  # a driver need not list an extension that its version took in

    def _lack(self, alternatives: list[tuple[tuple[str, ...], str, int]]) -> str:
        """The feature, if the device at least knows it; else the extension, else the version."""
        for providers, member, _ in alternatives:
            if member and (self._versions | self._offered).intersection(providers):
                return f"a bit in {member}" if member == "subgroupSupportedOperations" else member
        names = [name for providers, _, _ in alternatives for name in providers]
        return next((name for name in names if name in EXTENSIONS), names[0].replace("VK_VERSION_1_", "Vulkan 1."))

    def _enable(self, name: str) -> None:
        if name in self._offered and name in EXTENSIONS and name not in self.extensions:
            self.extensions.add(name)
            self._chain |= {type_: self._query(type_, names)[0] for type_, names in self._structs(name)}
            for dependency in EXTENSIONS[name][0]:
                self._enable(dependency)

    def _structs(self, extension: str) -> list[tuple[int, tuple[str, ...]]]:
        """Vulkan 1.0 cannot query them, and those of the core version must not be in the chain twice."""
        structs = EXTENSIONS[extension][1]
        return [(type_, names) for type_, core, names in structs if self._minor and (core or 99) > self._minor]

    def _query(self, type_: int, names: tuple[str, ...]) -> tuple[Any, dict[str, int]]:
        """A structure of features as plain words, since the `vulkan` package does not know the newer ones."""
        header = vk.ffi.sizeof("VkBaseOutStructure") // 4
        words = vk.ffi.new("uint32_t[]", header + len(names) + 1)
        words[0] = type_
        query = vk.VkPhysicalDeviceFeatures2()
        query.pNext = words
        vk.vkGetPhysicalDeviceFeatures2(self._physical, vk.ffi.addressof(query))
        for at, name in enumerate(names, header):
            words[at] &= not name.endswith(self._unwanted)
        return words, {name: words[at] for at, name in enumerate(names, header)}

    def _properties(self) -> dict[str, int]:
        structures = [vk.VkPhysicalDeviceSubgroupProperties()] if self._minor else []
        if self._minor >= 2 or (self._minor and "VK_KHR_shader_float_controls" in self._offered):
            structures.append(vk.VkPhysicalDeviceFloatControlsProperties())
        if self._minor >= 3 or (self._minor and "VK_EXT_subgroup_size_control" in self._offered):
            structures.append(vk.VkPhysicalDeviceSubgroupSizeControlProperties())
        if self._minor >= 3 or (self._minor and "VK_EXT_inline_uniform_block" in self._offered):
            structures.append(vk.VkPhysicalDeviceInlineUniformBlockProperties())
        found: dict[str, int] = {}
        for structure in structures:
            query = vk.VkPhysicalDeviceProperties2(pNext=structure)
            vk.vkGetPhysicalDeviceProperties2(self._physical, vk.ffi.addressof(query))
            found |= _members(structure)
        return found | {"subgroupSupportedOperations": found.get("supportedOperations", 0)}


def _members(structure: Any) -> dict[str, int]:
    return {name: getattr(structure, name) for name, _ in vk.ffi.typeof(structure).fields}


def _declared(words: Any) -> Iterator[tuple[str, list[tuple[tuple[str, ...], str, int]]]]:
    """Each capability and extension of a module, with the ways to provide it. Those newer than us are left out."""
    for _, opcode, operands in instructions(words):
        if opcode == Op.Capability and operands:
            title = grammar.enumerant("Capability", operands[0])
            if not title.isdigit() and title not in _OF_AMD_EXTENSIONS:
                names = [name for name in REQUIREMENTS if _is_capability(name, operands[0], title)]
                yield f"SPIR-V's {title}", [each for name in names for each in REQUIREMENTS[name]]
        elif opcode == Op.Extension:
            name = read_string(operands)[0]
            if alternatives := REQUIREMENTS.get(_RENAMED.get(name, name)):
                yield name, list(alternatives)
        else:
            return


def _is_capability(name: str, number: int, title: str) -> bool:
    """The registry may use an alias, or a newer vendor suffix than our grammar."""
    if hasattr(Capability, name):
        return bool(getattr(Capability, name) == number)
    return name.rstrip(ascii_uppercase) == title.rstrip(ascii_uppercase)
