"""The commands that can go into one submission."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from vkpulse.gpu.instance import Instance
from vkpulse.gpu.loader import vk

_STAGES = vk.VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT | vk.VK_PIPELINE_STAGE_TRANSFER_BIT
_WRITES = vk.VK_ACCESS_SHADER_WRITE_BIT | vk.VK_ACCESS_TRANSFER_WRITE_BIT
_READS = vk.VK_ACCESS_SHADER_READ_BIT | vk.VK_ACCESS_TRANSFER_READ_BIT | vk.VK_ACCESS_HOST_READ_BIT


@dataclass(frozen=True)
class Buffer:
    handle: Any
    size: int
    memory: memoryview | None  # of a mapped buffer, valid while its device is open


@dataclass(frozen=True)
class Kernel:
    pipeline: Any
    layout: Any
    descriptors: Any


class Recorder:
    def __init__(self, instance: Instance, commands: Any) -> None:
        self._instance, self._commands = instance, commands

    @property
    def handle(self) -> Any:
        return self._commands

    def dispatch(self, kernel: Kernel, x: int, y: int = 1, z: int = 1) -> None:
        point = vk.VK_PIPELINE_BIND_POINT_COMPUTE
        vk.vkCmdBindPipeline(self._commands, point, kernel.pipeline)
        vk.vkCmdBindDescriptorSets(self._commands, point, kernel.layout, 0, 1, [kernel.descriptors], 0, None)
        vk.vkCmdDispatch(self._commands, x, y, z)

    def fill(self, buffer: Buffer, word: int) -> None:
        vk.vkCmdFillBuffer(self._commands, buffer.handle, 0, buffer.size, word)

    def copy(self, source: Buffer, destination: Buffer) -> None:
        region = vk.VkBufferCopy(size=min(source.size, destination.size))
        vk.vkCmdCopyBuffer(self._commands, source.handle, destination.handle, 1, [region])

    def barrier(self) -> None:
        """Later commands, and the CPU, see all that earlier commands wrote."""
        memory = vk.VkMemoryBarrier(srcAccessMask=_WRITES, dstAccessMask=_READS | _WRITES)
        later = _STAGES | vk.VK_PIPELINE_STAGE_HOST_BIT
        vk.vkCmdPipelineBarrier(self._commands, _STAGES, later, 0, 1, [memory], 0, None, 0, None)

    @contextmanager
    def label(self, name: str) -> Iterator[None]:
        begin = self._instance.debug_function("vkCmdBeginDebugUtilsLabelEXT")
        begin(self._commands, vk.VkDebugUtilsLabelEXT(pLabelName=name))
        yield
        self._instance.debug_function("vkCmdEndDebugUtilsLabelEXT")(self._commands)
