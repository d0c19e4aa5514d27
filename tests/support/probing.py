"""Runs compute shaders, plain and instrumented, as the layer would.

A driver is chosen when a process starts, so `on_driver` does the work in a child.
"""

import pickle
import struct
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from vkpulse.features.lines.probes.instrument import Abilities, Instrumented, instrument
from vkpulse.features.lines.probes.plan import Layout, Plan
from vkpulse.features.lines.profile import analyse_lines
from vkpulse.features.lines.readings import Run
from vkpulse.features.lines.results import LineProfile


@dataclass(frozen=True)
class Job:
    code: bytes
    data: bytes  # of the storage buffer at binding 0, before each execution
    groups: tuple[int, int, int]
    # As in `instrument`, or "original".
    turns: Sequence[str] = ("original", "both")
    without: Mapping[str, object] = field(default_factory=dict)  # abilities to override
    entry_point: str = "main"
    read_back: bool = True
    fill: int = 0  # each word of the counters starts as this


@dataclass(frozen=True)
class Outcome:
    abilities: Abilities
    outputs: list[bytes]  # the buffer after each turn
    runs: list[Run]
    original_durations: list[int]
    modules: list[bytes]  # the rewritten ones
    profile: LineProfile


def on_driver(jobs: Sequence[Job], environment: Mapping[str, str]) -> list[Outcome]:
    """Fails on anything that the child prints, which is where the validation layer complains."""
    child = subprocess.run(
        [sys.executable, "-c", "from support.probing import serve; serve()"],
        input=pickle.dumps(list(jobs)),
        env={**environment, "PYTHONPATH": str(Path(__file__).parents[1])},
        capture_output=True,
        check=False,
    )
    assert child.returncode == 0, child.stderr.decode()
    assert child.stdout.startswith(b"\x80"), child.stdout[:2000].decode(errors="replace")
    assert b"Validation Error" not in child.stdout + child.stderr
    return pickle.loads(child.stdout)


def made_up_times(code, counted: Outcome, ticks, best=(), *, reading=30, clock="subgroup", duration=None, lost=False):
    """A run of the timing version, whose regions must each run once. Every subgroup takes `ticks` in each slot."""
    version = instrument(code, "main", {}, Abilities(subgroup_operations=0xFF, subgroup_clock=True), "time")
    plan = replace(Plan.decode(version.plan), clock=clock)
    layout, subgroups = Layout(plan), round(counted.profile.probes.invocations / counted.profile.probes.lanes)
    readings = np.ones(layout.slots, int)
    for number, slot in reversed(list(enumerate(plan.slots, 1))):
        readings[slot.parent] += readings[number] + 1
    assert len(ticks) == layout.slots, plan.slots

    words = np.zeros(layout.bytes // 4, "<u4")
    words[layout.lost] = lost
    words[layout.worst : layout.best] = 2 * np.array(ticks) + readings * reading
    words[layout.best : layout.banks] = ~((best or ticks) + readings * reading).astype("<u4")
    bank = words[layout.banks : layout.banks + layout.bank_words]
    bank[:-2:4], bank[2::4], bank[-2] = subgroups * (ticks + readings * reading), subgroups, subgroups * reading
    return Run(plan.encode(), words.tobytes(), duration, counted.runs[0].groups)


@contextmanager
def open_gpu() -> Iterator["Gpu"]:
    with ExitStack() as cleanup:
        yield Gpu(cleanup)


class Gpu:
    """The most capable device, with the features that the layer would add."""

    def __init__(self, cleanup: ExitStack) -> None:
        import vulkan as vk  # this loads the Vulkan loader

        self.vk, self._cleanup = vk, cleanup
        application = vk.VkApplicationInfo(apiVersion=vk.VK_MAKE_VERSION(1, 3, 0))
        instance = vk.vkCreateInstance(vk.VkInstanceCreateInfo(pApplicationInfo=application), None)
        cleanup.callback(vk.vkDestroyInstance, instance, None)
        kinds = [vk.VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU, vk.VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU]
        self._physical = max(
            vk.vkEnumeratePhysicalDevices(instance),
            key=lambda each: vk.vkGetPhysicalDeviceProperties(each).deviceType in kinds,
        )
        properties = vk.vkGetPhysicalDeviceProperties(self._physical)
        self.name, self.is_real = properties.deviceName, properties.deviceType in kinds
        self._period = properties.limits.timestampPeriod

        subgroups = vk.VkPhysicalDeviceSubgroupProperties()
        vk.lib.vkGetPhysicalDeviceProperties2(
            self._physical, vk.ffi.addressof(vk.VkPhysicalDeviceProperties2(pNext=subgroups))
        )
        clock = vk.VkPhysicalDeviceShaderClockFeaturesKHR()
        version_1_3 = vk.VkPhysicalDeviceVulkan13Features(pNext=clock)
        version_1_2 = vk.VkPhysicalDeviceVulkan12Features(pNext=version_1_3)
        version_1_1 = vk.VkPhysicalDeviceVulkan11Features(pNext=version_1_2)
        features = vk.VkPhysicalDeviceFeatures2(pNext=version_1_1)
        vk.lib.vkGetPhysicalDeviceFeatures2(self._physical, vk.ffi.addressof(features))
        features.features.robustBufferAccess = False
        self.abilities = Abilities(
            api_version=properties.apiVersion,
            subgroup_size=subgroups.subgroupSize,
            subgroup_operations=subgroups.supportedOperations,
            subgroup_clock=bool(clock.shaderSubgroupClock),
            device_clock=bool(clock.shaderDeviceClock),
            int64=bool(features.features.shaderInt64),
            vendor_id=properties.vendorID,
        )
        queue = vk.VkDeviceQueueCreateInfo(queueFamilyIndex=0, queueCount=1, pQueuePriorities=[1.0])
        info = vk.VkDeviceCreateInfo(
            pNext=features, pQueueCreateInfos=[queue], ppEnabledExtensionNames=["VK_KHR_shader_clock"]
        )
        self._device = vk.vkCreateDevice(self._physical, info, None)
        cleanup.callback(vk.vkDestroyDevice, self._device, None)
        self._queue = vk.vkGetDeviceQueue(self._device, 0, 0)

    def run(self, job: Job) -> Outcome:
        abilities = replace(self.abilities, **job.without)
        measures = [turn for turn in dict.fromkeys(job.turns) if turn != "original"]
        versions = {each: instrument(job.code, job.entry_point, {}, abilities, each) for each in measures}
        outputs, runs, originals = [], [], []
        with ExitStack() as self._cleanup:
            bench = _Bench(self, job, max(version.counter_bytes for version in versions.values()))
            pipelines = {turn: bench.pipeline(_with_address(each, bench.address)) for turn, each in versions.items()}
            pipelines["original"] = bench.pipeline(job.code)
            for turn in job.turns:
                duration, output, counters = bench.execute(pipelines[turn])
                outputs.append(output)
                if turn == "original":
                    originals.append(duration)
                else:
                    runs.append(
                        Run(versions[turn].plan, counters[: versions[turn].counter_bytes], duration, job.groups)
                    )
        modules = [version.code for version in versions.values()]
        profile = analyse_lines(job.code, runs, originals, vendor=abilities.vendor_id)
        return Outcome(abilities, outputs, runs, originals, modules, profile)

    def _create(self, kind, **fields):
        vk = self.vk
        handle = getattr(vk, f"vkCreate{kind}")(self._device, getattr(vk, f"Vk{kind}CreateInfo")(**fields), None)
        self._cleanup.callback(getattr(vk, f"vkDestroy{kind}"), self._device, handle, None)
        return handle

    def _buffer(self, size, *, mapped):
        vk = self.vk
        usage = vk.VK_BUFFER_USAGE_STORAGE_BUFFER_BIT | vk.lib.VK_BUFFER_USAGE_SHADER_DEVICE_ADDRESS_BIT
        usage |= vk.VK_BUFFER_USAGE_TRANSFER_SRC_BIT | vk.VK_BUFFER_USAGE_TRANSFER_DST_BIT
        buffer = self._create("Buffer", size=size, usage=usage)
        needs = vk.vkGetBufferMemoryRequirements(self._device, buffer)
        host = vk.VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | vk.VK_MEMORY_PROPERTY_HOST_COHERENT_BIT
        wanted = host if mapped else vk.VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT
        types = vk.vkGetPhysicalDeviceMemoryProperties(self._physical)
        index = next(
            index
            for index in range(types.memoryTypeCount)
            if needs.memoryTypeBits >> index & 1 and types.memoryTypes[index].propertyFlags & wanted == wanted
        )
        flags = vk.VkMemoryAllocateFlagsInfo(flags=vk.lib.VK_MEMORY_ALLOCATE_DEVICE_ADDRESS_BIT)
        allocation = vk.VkMemoryAllocateInfo(pNext=flags, allocationSize=needs.size, memoryTypeIndex=index)
        memory = vk.vkAllocateMemory(self._device, allocation, None)
        self._cleanup.callback(vk.vkFreeMemory, self._device, memory, None)
        vk.vkBindBufferMemory(self._device, buffer, memory, 0)
        return buffer, memoryview(vk.vkMapMemory(self._device, memory, 0, size, 0)) if mapped else None


class _Bench:
    """One job's buffers, and the commands that run a pipeline on them."""

    def __init__(self, gpu: Gpu, job: Job, counter_bytes: int) -> None:
        vk = self._vk = gpu.vk
        self._gpu, self._job, self._counter_bytes = gpu, job, counter_bytes
        self._data, _ = gpu._buffer(len(job.data), mapped=False)
        self._counters, _ = gpu._buffer(counter_bytes, mapped=False)
        self._input, memory = gpu._buffer(len(job.data), mapped=True)
        memory[:] = job.data
        self._output, self._read = gpu._buffer(counter_bytes + len(job.data) * job.read_back, mapped=True)
        info = vk.VkBufferDeviceAddressInfo(buffer=self._counters)
        self.address = vk.lib.vkGetBufferDeviceAddress(gpu._device, vk.ffi.addressof(info))

        storage = vk.VK_DESCRIPTOR_TYPE_STORAGE_BUFFER
        binding = vk.VkDescriptorSetLayoutBinding(
            descriptorType=storage, descriptorCount=1, stageFlags=vk.VK_SHADER_STAGE_COMPUTE_BIT
        )
        layouts = [gpu._create("DescriptorSetLayout", pBindings=[binding])]
        self._layout = gpu._create("PipelineLayout", pSetLayouts=layouts)
        sizes = [vk.VkDescriptorPoolSize(type=storage, descriptorCount=1)]
        pool = gpu._create("DescriptorPool", maxSets=1, pPoolSizes=sizes)
        allocation = vk.VkDescriptorSetAllocateInfo(descriptorPool=pool, pSetLayouts=layouts)
        self._set = vk.vkAllocateDescriptorSets(gpu._device, allocation)[0]
        whole = [vk.VkDescriptorBufferInfo(buffer=self._data, range=len(job.data))]
        write = vk.VkWriteDescriptorSet(dstSet=self._set, descriptorCount=1, descriptorType=storage, pBufferInfo=whole)
        vk.vkUpdateDescriptorSets(gpu._device, 1, [write], 0, None)
        self._queries = gpu._create("QueryPool", queryType=vk.VK_QUERY_TYPE_TIMESTAMP, queryCount=2)
        self._pool = gpu._create("CommandPool")
        allocation = vk.VkCommandBufferAllocateInfo(commandPool=self._pool, commandBufferCount=1)
        self._commands = vk.vkAllocateCommandBuffers(gpu._device, allocation)[0]

    def pipeline(self, code: bytes):
        vk, gpu = self._vk, self._gpu
        module = gpu._create("ShaderModule", codeSize=len(code), pCode=code)
        stage = vk.VkPipelineShaderStageCreateInfo(
            stage=vk.VK_SHADER_STAGE_COMPUTE_BIT, module=module, pName=self._job.entry_point
        )
        info = vk.VkComputePipelineCreateInfo(stage=stage, layout=self._layout)
        pipeline = vk.vkCreateComputePipelines(gpu._device, vk.VK_NULL_HANDLE, 1, [info], None)[0]
        gpu._cleanup.callback(vk.vkDestroyPipeline, gpu._device, pipeline, None)
        return pipeline

    def execute(self, pipeline) -> tuple[int, bytes, bytes]:
        """The duration in nanoseconds, the buffer and the counters."""
        vk, gpu, commands, size = self._vk, self._gpu, self._commands, len(self._job.data)
        compute, bottom = vk.VK_PIPELINE_BIND_POINT_COMPUTE, vk.VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT
        vk.vkResetCommandPool(gpu._device, self._pool, 0)
        vk.vkBeginCommandBuffer(commands, vk.VkCommandBufferBeginInfo())
        self._barrier()
        vk.vkCmdResetQueryPool(commands, self._queries, 0, 2)
        vk.vkCmdCopyBuffer(commands, self._input, self._data, 1, [vk.VkBufferCopy(size=size)])
        vk.vkCmdFillBuffer(commands, self._counters, 0, self._counter_bytes, self._job.fill)
        vk.vkCmdBindPipeline(commands, compute, pipeline)
        vk.vkCmdBindDescriptorSets(commands, compute, self._layout, 0, 1, [self._set], 0, None)
        self._barrier()
        vk.vkCmdWriteTimestamp(commands, bottom, self._queries, 0)
        vk.vkCmdDispatch(commands, *self._job.groups)
        vk.vkCmdWriteTimestamp(commands, bottom, self._queries, 1)
        self._barrier()
        vk.vkCmdCopyBuffer(commands, self._counters, self._output, 1, [vk.VkBufferCopy(size=self._counter_bytes)])
        if self._job.read_back:
            region = vk.VkBufferCopy(dstOffset=self._counter_bytes, size=size)
            vk.vkCmdCopyBuffer(commands, self._data, self._output, 1, [region])
        self._barrier()
        vk.vkEndCommandBuffer(commands)
        vk.vkQueueSubmit(gpu._queue, 1, [vk.VkSubmitInfo(pCommandBuffers=[commands])], vk.VK_NULL_HANDLE)
        vk.vkQueueWaitIdle(gpu._queue)
        ticks = vk.ffi.new("uint64_t[2]")
        flags = vk.VK_QUERY_RESULT_64_BIT | vk.VK_QUERY_RESULT_WAIT_BIT
        vk.vkGetQueryPoolResults(gpu._device, self._queries, 0, 2, 16, ticks, 8, flags)
        read = bytes(self._read)
        return round((ticks[1] - ticks[0]) * gpu._period), read[self._counter_bytes :], read[: self._counter_bytes]

    def _barrier(self) -> None:
        vk = self._vk
        access = vk.VK_ACCESS_MEMORY_READ_BIT | vk.VK_ACCESS_MEMORY_WRITE_BIT
        memory = vk.VkMemoryBarrier(srcAccessMask=access, dstAccessMask=access)
        stages = vk.VK_PIPELINE_STAGE_ALL_COMMANDS_BIT
        later = stages | vk.VK_PIPELINE_STAGE_HOST_BIT
        vk.vkCmdPipelineBarrier(self._commands, stages, later, 0, 1, [memory], 0, None, 0, None)


def _with_address(version: Instrumented, address: int) -> bytes:
    code = bytearray(version.code)
    for word, half in zip(version.address_words, (address & 0xFFFFFFFF, address >> 32), strict=True):
        struct.pack_into("=I", code, 4 * word, half)
    return bytes(code)


def serve() -> None:
    with open_gpu() as gpu:
        outcomes = [gpu.run(job) for job in pickle.load(sys.stdin.buffer)]
    sys.stdout.buffer.write(pickle.dumps(outcomes))
