"""The `vulkan` package, with its failures turned into ours. Importing this loads the Vulkan loader."""

from collections.abc import Iterator
from contextlib import contextmanager

from vkpulse.errors import VkpulseError

try:
    import vulkan as vk
except OSError as error:
    raise VkpulseError("the Vulkan loader, libvulkan.so.1, is missing. Install it (Debian: libvulkan1).") from error

__all__ = ["loader_version", "version_text", "vk", "vulkan_errors"]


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
