"""Reads VK_KHR_pipeline_executable_properties. The `vulkan` package's wrappers of it set no sType and fetch no text."""

from collections.abc import Callable
from typing import Any

from vkpulse.executables import Executable, Representation, Statistic
from vkpulse.gpu.instance import vk
from vkpulse.text import as_text

EXECUTABLES = "VK_KHR_pipeline_executable_properties"

# By VkPipelineExecutableStatisticFormatKHR.
_VALUES: dict[int, Callable[[Any], bool | int | float]] = {
    0: lambda value: bool(value.b32),
    1: lambda value: int(value.i64),
    2: lambda value: int(value.u64),
    3: lambda value: float(value.f64),
}


def read_executables(device: Any, pipeline: Any, *, with_text: bool) -> list[Executable]:
    """The pipeline must have been made with the flags that capture what is asked for."""
    executables = []
    for index, found in enumerate(
        _Query(device, "Properties", "Properties", vk.VkPipelineInfoKHR(pipeline=pipeline)).items
    ):
        which = vk.VkPipelineExecutableInfoKHR(pipeline=pipeline, executableIndex=index)
        statistics = tuple(
            Statistic(_text(item.name), _text(item.description), _VALUES[item.format](item.value))
            for item in _Query(device, "Statistics", "Statistic", which).items
            if item.format in _VALUES
        )
        texts = _representations(device, which) if with_text else ()
        executables.append(
            Executable(_text(found.name), _text(found.description), found.stages, found.subgroupSize, statistics, texts)
        )
    return executables


def _representations(device: Any, which: Any) -> tuple[Representation, ...]:
    query = _Query(device, "InternalRepresentations", "InternalRepresentation", which)
    buffers = [vk.ffi.new("char[]", item.dataSize + 1) for item in query.items]
    for item, buffer in zip(query.items, buffers, strict=True):
        item.pData = buffer
    query.fill()
    return tuple(
        Representation(_text(item.name), _text(item.description), _text(buffer))
        for item, buffer in zip(query.items, buffers, strict=True)
        if item.isText
    )


class _Query:
    def __init__(self, device: Any, function: str, structure: str, subject: Any) -> None:
        name, structure = f"vkGetPipelineExecutable{function}KHR", f"VkPipelineExecutable{structure}KHR"
        call = vk.ffi.cast(f"PFN_{name}", vk.lib.vkGetDeviceProcAddr(device, name.encode()))
        count = vk.ffi.new("uint32_t*")
        call(device, vk.ffi.addressof(subject), count, vk.ffi.NULL)
        self.items = vk.ffi.new(f"{structure}[]", count[0])
        for item in self.items:
            item.sType = getattr(vk, structure)().sType
        self.fill: Callable[[], object] = lambda: call(device, vk.ffi.addressof(subject), count, self.items)
        self.fill()


def _text(characters: Any) -> str:
    return as_text(vk.ffi.string(characters))
