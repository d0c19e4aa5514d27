"""Makes the pipeline of a plan, and uses it in a way that has a lazy driver compile it but runs no invocation."""

import os
from collections.abc import Collection
from pathlib import Path
from typing import Any

from vkpulse.errors import VkpulseError
from vkpulse.executables import Executable
from vkpulse.gpu import amd
from vkpulse.gpu.child import announce
from vkpulse.gpu.description import Descriptor, Plan, Resource
from vkpulse.gpu.device import Device, Kernel, Recorder, enumerant
from vkpulse.gpu.executables import EXECUTABLES, read_executables
from vkpulse.gpu.features import Features
from vkpulse.gpu.instance import Instance, describe, vk, vulkan_errors
from vkpulse.gpu.memory import Memory

_STAGE_BITS = {
    "compute": vk.VK_SHADER_STAGE_COMPUTE_BIT,
    "vertex": vk.VK_SHADER_STAGE_VERTEX_BIT,
    "fragment": vk.VK_SHADER_STAGE_FRAGMENT_BIT,
}
_STATISTICS = vk.VK_PIPELINE_CREATE_CAPTURE_STATISTICS_BIT_KHR
_CAPTURE_BITS = {
    "nothing": 0,
    "statistics": _STATISTICS,
    "assembly": _STATISTICS | vk.VK_PIPELINE_CREATE_CAPTURE_INTERNAL_REPRESENTATIONS_BIT_KHR,
}
_DEPTH = "D16_UNORM"
_VERTEX_BYTES = 32
_ALL_CHANNELS = 0xF
_SIDE = 4


def compile_pipeline(plan: Plan, chip: str | None) -> list[Executable]:
    """In a child process, which is killed afterwards: destroying a huge pipeline takes long, and is not compiling."""
    with vulkan_errors("use the GPU"):
        instance = Instance("vkpulse compile", newest=True)
        physical_device = instance.find_device(plan.device)
        name = describe(physical_device).name
        if chip and not amd.is_chip(name, chip):
            raise VkpulseError(f"{name} is not {chip}.")
        features = Features(instance, physical_device, extensions=[EXECUTABLES])
        announce("checking", name)
        if lacks := [lack for code in (plan.code, plan.other_stage) if code for lack in features.require(code)]:
            raise VkpulseError(
                f"{name} lacks {', '.join(dict.fromkeys(lacks))}. "
                "Pick another device with --device or --amd, or give --predict-only."
            )
        announce("opening")
        pipeline = _Pipeline(Device(instance, physical_device, features, graphics=plan.stage != "compute"), plan)
    capture = plan.capture if EXECUTABLES in features.extensions else "nothing"
    idle_memory = int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")
    try:
        announce("creating", idle_memory)
        handle = pipeline.create(_CAPTURE_BITS[capture])
        announce("created")
        found = []
        if capture != "nothing":
            found = read_executables(pipeline.device.handle, handle, with_text=capture == "assembly")
        if plan.submits:
            pipeline.use(handle)
    except (vk.VkError, vk.VkException) as error:
        raise VkpulseError(f"{type(error).__name__}.") from None
    return [each for each in found if each.stages & _STAGE_BITS[plan.stage]]


class _Pipeline:
    def __init__(self, device: Device, plan: Plan) -> None:
        self.device, self._plan, self._stage = device, plan, _STAGE_BITS[plan.stage]
        if (highest := max((each.set for each in plan.bindings), default=0)) >= device.limits.maxBoundDescriptorSets:
            raise VkpulseError(f"{device.facts.name} has no descriptor set {highest}. Use a lower number.")
        self._pushed = bytes(device.limits.maxPushConstantsSize * plan.has_push_constants)
        self._layout = device.layout(plan.bindings, len(self._pushed), self._stage)
        self._memory = Memory(device)
        self._inputs = {
            each.attachment: each.descriptors[0] for each in plan.bindings if each.type == "INPUT_ATTACHMENT"
        }
        self._render_pass = None if plan.stage == "compute" else self._make_render_pass()

    def create(self, flags: int) -> Any:
        plan, device = self._plan, self.device
        stage = device.shader_stage(self._stage, plan.code, plan.entry_point, plan.specialization)
        if plan.stage == "compute":
            return device.pipeline("Compute", plan.entry_point, self._layout, flags=flags, stage=stage)
        other = _STAGE_BITS["fragment" if plan.stage == "vertex" else "vertex"]
        stages = [stage, device.shader_stage(other, plan.other_stage, "main", {})]
        state = self._graphics_state() | {"pStages": stages, "renderPass": self._render_pass}
        return device.pipeline("Graphics", plan.entry_point, self._layout, flags=flags, **state)

    def use(self, pipeline: Any) -> None:
        """A lazy driver compiles for the formats that it finds bound, so every binding gets a resource."""
        device = self.device
        self._memory.allocate(self._plan.bindings)
        kernel = Kernel(pipeline, self._layout.handle, self._memory.descriptor_sets(self._layout))
        with device.recording() as commands:
            commands.push(kernel, self._pushed, self._stage)
            if self._render_pass:
                self._begin_render_pass(commands)
                announce("using")
                commands.bind(kernel, vk.VK_PIPELINE_BIND_POINT_GRAPHICS)
                # Software drivers skip an empty draw, and shade no vertex of an incomplete triangle. A GPU might.
                vk.vkCmdDraw(commands.handle, int(device.facts.kind == "cpu"), 1, 0, 0)
                vk.vkCmdEndRenderPass(commands.handle)
            else:
                announce("using")
                commands.dispatch(kernel, 0)
        device.submit([commands.handle])
        announce("used")

    def _make_render_pass(self) -> Any:
        """Its attachments are the targets, the inputs, and depth, so that no output of the shader is dead."""
        targets, general = self._plan.targets, vk.VK_IMAGE_LAYOUT_GENERAL
        formats = [*targets.values(), *(each.format for each in self._inputs.values()), _DEPTH]

        def references(used: Collection[int], first: int) -> list[Any] | None:
            index = {place: first + offset for offset, place in enumerate(used)}
            places = range(max(used, default=-1) + 1)
            return [vk.VkAttachmentReference(index.get(place, 0xFFFFFFFF), general) for place in places] or None

        subpass = vk.VkSubpassDescription(
            pColorAttachments=references(targets, 0),
            pInputAttachments=references(self._inputs, len(targets)),
            pDepthStencilAttachment=vk.VkAttachmentReference(len(formats) - 1, general),
        )
        attachments = [
            vk.VkAttachmentDescription(
                format=enumerant("FORMAT", name), samples=1, initialLayout=general, finalLayout=general
            )
            for name in formats
        ]
        return self.device.create("RenderPass", pAttachments=attachments, pSubpasses=[subpass])

    def _graphics_state(self) -> dict[str, Any]:
        plan = self._plan
        attributes = [
            vk.VkVertexInputAttributeDescription(location, 0, enumerant("FORMAT", name), _VERTEX_BYTES * index)
            for index, (location, name) in enumerate(plan.attributes.items())
        ]
        binding = vk.VkVertexInputBindingDescription(stride=_VERTEX_BYTES * len(attributes))
        blend = vk.VkPipelineColorBlendAttachmentState(colorWriteMask=_ALL_CHANNELS)
        return {
            "pVertexInputState": vk.VkPipelineVertexInputStateCreateInfo(
                pVertexBindingDescriptions=[binding] if attributes else None,
                pVertexAttributeDescriptions=attributes or None,
            ),
            "pInputAssemblyState": vk.VkPipelineInputAssemblyStateCreateInfo(
                topology=vk.VK_PRIMITIVE_TOPOLOGY_TRIANGLE_LIST
            ),
            "pViewportState": vk.VkPipelineViewportStateCreateInfo(
                pViewports=[vk.VkViewport(width=_SIDE, height=_SIDE, maxDepth=1)], pScissors=[_whole_area()]
            ),
            "pRasterizationState": vk.VkPipelineRasterizationStateCreateInfo(lineWidth=1),
            "pMultisampleState": vk.VkPipelineMultisampleStateCreateInfo(rasterizationSamples=1),
            "pDepthStencilState": vk.VkPipelineDepthStencilStateCreateInfo(
                depthTestEnable=True, depthWriteEnable=True, depthCompareOp=vk.VK_COMPARE_OP_LESS
            ),
            "pColorBlendState": vk.VkPipelineColorBlendStateCreateInfo(
                pAttachments=[blend] * (max(plan.targets, default=-1) + 1) or None
            ),
        }

    def _begin_render_pass(self, commands: Recorder) -> None:
        def view(name: str, format_: str, use: str) -> Any:
            whole = Descriptor.of(image := Resource(name, format=format_, dimensions=2, extent=(_SIDE, _SIDE, 1)))
            self._memory.add(image, [(use, whole)])
            return self._memory.view(use, whole)

        views = [
            *(view(f"target {place}", name, "COLOR_ATTACHMENT") for place, name in self._plan.targets.items()),
            *(self._memory.view("INPUT_ATTACHMENT", each) for each in self._inputs.values()),
            view("depth", _DEPTH, "DEPTH_STENCIL_ATTACHMENT"),
        ]
        framebuffer = self.device.create(
            "Framebuffer", renderPass=self._render_pass, pAttachments=views, width=_SIDE, height=_SIDE, layers=1
        )
        vertices = self.device.buffer(_VERTEX_BYTES * 512, uses=["VERTEX_BUFFER"])
        vk.vkCmdBindVertexBuffers(commands.handle, 0, 1, [vertices.handle], [0])
        begin = vk.VkRenderPassBeginInfo(
            renderPass=self._render_pass, framebuffer=framebuffer, renderArea=_whole_area()
        )
        vk.vkCmdBeginRenderPass(commands.handle, begin, vk.VK_SUBPASS_CONTENTS_INLINE)


def _whole_area() -> Any:
    return vk.VkRect2D(extent=vk.VkExtent2D(_SIDE, _SIDE))
