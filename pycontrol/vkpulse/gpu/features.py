"""Every feature of a device that a compute shader may need."""

from collections.abc import Iterable
from typing import Any

from vkpulse.gpu.instance import Instance
from vkpulse.gpu.loader import vk

# Each with its structure of features, if it has one, and the minor version of Vulkan that took it in.
_EXTENSIONS = {
    "VK_KHR_8bit_storage": ("8BitStorageFeatures", 2),
    "VK_KHR_shader_float16_int8": ("ShaderFloat16Int8Features", 2),
    "VK_KHR_shader_atomic_int64": ("ShaderAtomicInt64Features", 2),
    "VK_KHR_vulkan_memory_model": ("VulkanMemoryModelFeatures", 2),
    "VK_EXT_scalar_block_layout": ("ScalarBlockLayoutFeatures", 2),
    "VK_KHR_shader_integer_dot_product": ("ShaderIntegerDotProductFeatures", 3),
    "VK_KHR_shader_non_semantic_info": (None, 3),
    "VK_KHR_cooperative_matrix": ("CooperativeMatrixFeaturesKHR", None),
    "VK_NV_cooperative_matrix": ("CooperativeMatrixFeaturesNV", None),
    "VK_KHR_shader_clock": ("ShaderClockFeaturesKHR", None),
    "VK_KHR_shader_subgroup_uniform_control_flow": ("ShaderSubgroupUniformControlFlowFeaturesKHR", None),
    "VK_KHR_workgroup_memory_explicit_layout": ("WorkgroupMemoryExplicitLayoutFeaturesKHR", None),
    "VK_EXT_shader_atomic_float": ("ShaderAtomicFloatFeaturesEXT", None),
    "VK_EXT_shader_atomic_float2": ("ShaderAtomicFloat2FeaturesEXT", None),
    "VK_EXT_shader_image_atomic_int64": ("ShaderImageAtomicInt64FeaturesEXT", None),
    "VK_EXT_shader_subgroup_ballot": (None, None),
    "VK_EXT_shader_subgroup_vote": (None, None),
    "VK_GOOGLE_hlsl_functionality1": (None, None),
    "VK_GOOGLE_user_type": (None, None),
}
# The feature behind each of SPIR-V's capabilities that devices often lack.
_NEEDS = {
    "Float64": "shaderFloat64",
    "Float16": "shaderFloat16",
    "Int64": "shaderInt64",
    "Int16": "shaderInt16",
    "Int8": "shaderInt8",
    "Int64Atomics": "shaderBufferInt64Atomics",
    "Int64ImageEXT": "shaderImageInt64Atomics",
    "StorageBuffer16BitAccess": "storageBuffer16BitAccess",
    "StorageBuffer8BitAccess": "storageBuffer8BitAccess",
    "AtomicFloat32AddEXT": "shaderBufferFloat32AtomicAdd",
    "AtomicFloat64AddEXT": "shaderBufferFloat64AtomicAdd",
    "AtomicFloat16AddEXT": "shaderBufferFloat16AtomicAdd",
    "AtomicFloat32MinMaxEXT": "shaderBufferFloat32AtomicMinMax",
    "CooperativeMatrixKHR": "cooperativeMatrix",
    "CooperativeMatrixNV": "cooperativeMatrix",
    "DotProduct": "shaderIntegerDotProduct",
    "ShaderClockKHR": "shaderSubgroupClock",
    "VulkanMemoryModel": "vulkanMemoryModel",
    "VariablePointers": "variablePointers",
    "VariablePointersStorageBuffer": "variablePointersStorageBuffer",
    "RuntimeDescriptorArray": "runtimeDescriptorArray",
}
_BOUNDS_CHECKS = ("robustBufferAccess", "robustImageAccess", "cooperativeMatrixRobustBufferAccess")
_NOT_FOR_US = ("protectedMemory", "bufferDeviceAddressCaptureReplay", "bufferDeviceAddressMultiDevice")


class Features:
    """Bounds checks cost time, and few programs enable them; so we do only if `robust`."""

    def __init__(self, instance: Instance, physical_device: Any, *, robust: bool = False) -> None:
        own = vk.vkGetPhysicalDeviceProperties(physical_device).apiVersion >> 12 & 0x3FF
        self.minor_version = minor = min(own, instance.minor_version)
        offered = {found.extensionName for found in vk.vkEnumerateDeviceExtensionProperties(physical_device, None)}
        wanted = {name: features for name, (features, core) in _EXTENSIONS.items() if 0 < minor < (core or 99)}
        self._extensions = [name for name in wanted if name in offered]
        names = [f"Vulkan1{each}Features" for each in range(1, minor + 1)]
        if minor == 1:  # the structure for 1.1 came with 1.2
            names = ["16BitStorageFeatures", "VariablePointersFeatures"]
        names += filter(None, map(wanted.get, self._extensions))

        self._chain = [getattr(vk, f"VkPhysicalDevice{name}")() for name in ("Features2", *names)]
        for structure, following in zip(self._chain, self._chain[1:], strict=False):
            structure.pNext = vk.ffi.addressof(following)
        if minor:
            vk.vkGetPhysicalDeviceFeatures2(physical_device, vk.ffi.addressof(self._chain[0]))
        else:
            self._chain[0].features = vk.vkGetPhysicalDeviceFeatures(physical_device)
        self._enabled = set()
        for structure in (self._chain[0].features, *self._chain[1:]):
            for name, _ in vk.ffi.typeof(structure).fields:
                if name in _NOT_FOR_US or (name in _BOUNDS_CHECKS and not robust):
                    setattr(structure, name, vk.VK_FALSE)
                elif getattr(structure, name):
                    self._enabled.add(name)

    def fields(self) -> dict[str, Any]:
        """For VkDeviceCreateInfo."""
        if not self.minor_version:
            return {"pEnabledFeatures": self._chain[0].features}
        return {"pNext": self._chain[0], "ppEnabledExtensionNames": self._extensions or None}

    def missing(self, capabilities: Iterable[str]) -> list[str]:
        return sorted({_NEEDS[name] for name in capabilities if name in _NEEDS} - self._enabled)
