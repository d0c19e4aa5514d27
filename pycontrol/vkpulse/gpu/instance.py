"""A Vulkan instance and its physical devices. Importing this loads the Vulkan loader."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from vkpulse.errors import VkpulseError
from vkpulse.gpu.description import DeviceFacts

try:
    import vulkan as vk
except OSError as error:
    raise VkpulseError("the Vulkan loader, libvulkan.so.1, is missing. Install it (Debian: libvulkan1).") from error

__all__ = ["Instance", "describe", "loader_version", "vk", "vulkan_errors"]

_NO_DRIVER = (
    "no Vulkan driver has a device here. Install your GPU's driver, or lavapipe, which needs no GPU "
    "(Debian: mesa-vulkan-drivers)."
)
_DEBUG_UTILS = "VK_EXT_debug_utils"
_COUNTERS = "VK_KHR_performance_query"
_CALIBRATION = {"VK_KHR_calibrated_timestamps", "VK_EXT_calibrated_timestamps"}
# By VkPhysicalDeviceType, the most wanted first.
_KINDS = {2: "discrete", 1: "integrated", 3: "virtual", 0: "other", 4: "cpu"}


@contextmanager
def vulkan_errors(action: str) -> Iterator[None]:
    try:
        yield
    except (vk.VkError, vk.VkException) as error:
        raise VkpulseError(f"cannot {action}: {type(error).__name__}. Check the driver with 'vulkaninfo'.") from error


def version_text(version: int) -> str:
    return f"{version >> 22 & 0x7F}.{version >> 12 & 0x3FF}.{version & 0xFFF}"


def loader_version() -> str:
    try:
        return version_text(vk.vkEnumerateInstanceVersion())
    except AttributeError:  # the function came with 1.1
        return "1.0"


class Instance:
    def __init__(self, application: str, *, newest: bool = False) -> None:
        """For Vulkan 1.0, or with `newest` for up to 1.3, which is as far as the `vulkan` package goes."""
        self.minor_version = 3 if newest and not loader_version().startswith("1.0") else 0
        version = vk.VK_MAKE_VERSION(1, self.minor_version, 0)
        with vulkan_errors("start Vulkan"):
            self._has_debug_utils = any(
                extension.extensionName == _DEBUG_UTILS for extension in vk.vkEnumerateInstanceExtensionProperties(None)
            )
            info = vk.VkInstanceCreateInfo(
                pApplicationInfo=vk.VkApplicationInfo(pApplicationName=application, apiVersion=version),
                ppEnabledExtensionNames=[_DEBUG_UTILS] if self._has_debug_utils else None,
            )
            try:
                self.handle = vk.vkCreateInstance(info, None)
            except vk.VkErrorIncompatibleDriver as error:
                raise VkpulseError(_NO_DRIVER) from error

    def __enter__(self) -> "Instance":
        return self

    def __exit__(self, *_: object) -> None:
        vk.vkDestroyInstance(self.handle, None)

    def physical_devices(self) -> list[Any]:
        """At least one, the most capable kind first."""
        devices = []
        with vulkan_errors("list the devices"), suppress(vk.VkErrorInitializationFailed):
            devices = list(vk.vkEnumeratePhysicalDevices(self.handle))
        if not devices:
            raise VkpulseError(_NO_DRIVER)
        return sorted(devices, key=lambda device: list(_KINDS.values()).index(describe(device).kind))

    def find_device(self, wanted: str | None, preferred: str = "") -> Any:
        """By its number or a part of its name; by default the one named `preferred`, else the most capable."""
        devices = self.physical_devices()
        names = [describe(device).name for device in devices]
        if not wanted and preferred in names:
            return devices[names.index(preferred)]
        for number, (device, name) in enumerate(zip(devices, names, strict=True)):
            if not wanted or wanted == str(number) or (not _is_number(wanted) and wanted.lower() in name.lower()):
                return device
        listed = ", ".join(f"{number} ({name})" for number, name in enumerate(names))
        raise VkpulseError(f"no device matches '{wanted}'. Pick one of: {listed}.")

    def function(self, name: str) -> Any:
        """One of an extension, to be called as in C; null if there is none."""
        return vk.ffi.cast(f"PFN_{name}", vk.lib.vkGetInstanceProcAddr(self.handle, name.encode()))

    def debug_function(self, name: str) -> Any:
        """A function of VK_EXT_debug_utils; it does nothing where the extension is missing."""
        return vk.vkGetInstanceProcAddr(self.handle, name) if self._has_debug_utils else lambda *_: None


def _is_number(text: str) -> bool:
    """Longer ones, such as 4090, are parts of names."""
    return text.isdigit() and len(text) < 3


def describe(physical_device: Any) -> DeviceFacts:
    properties = vk.vkGetPhysicalDeviceProperties(physical_device)
    families = vk.vkGetPhysicalDeviceQueueFamilyProperties(physical_device)
    extensions = vk.vkEnumerateDeviceExtensionProperties(physical_device, None)
    return DeviceFacts(
        name=properties.deviceName,
        kind=_KINDS.get(properties.deviceType, "other"),
        api_version=version_text(properties.apiVersion),
        timestamp_period_ns=properties.limits.timestampPeriod,
        timestamp_bits=[family.timestampValidBits for family in families],
        calibrated_timestamps=any(extension.extensionName in _CALIBRATION for extension in extensions),
        vendor_id=properties.vendorID,
        performance_counters=any(extension.extensionName == _COUNTERS for extension in extensions),
        device_id=properties.deviceID,
        driver_version=properties.driverVersion,
        cache_uuid=bytes(properties.pipelineCacheUUID).hex(),
    )
