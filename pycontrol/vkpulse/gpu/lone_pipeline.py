"""Makes the pipeline of a plan, and uses it in a way that has a lazy driver compile it but runs no invocation."""

from itertools import accumulate
from typing import Any

from vkpulse.errors import VkpulseError
from vkpulse.gpu.loader import vk
from vkpulse.gpu.placeholders import SIDE, Placeholders, format_of
from vkpulse.gpu.plan import Descriptor, Image, Plan
from vkpulse.gpu.workshop import EXECUTABLES, Workshop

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


class LonePipeline:
    """`create` and `use` hold nothing but the work that is to be timed."""

    def __init__(self, workshop: Workshop, plan: Plan) -> None:
        self._workshop, self._plan = workshop, plan
        self.stage_bit: int = _STAGE_BITS[plan.stage]
        self._flags = _CAPTURE_BITS[plan.capture] if EXECUTABLES in workshop.extensions else 0
        sets = max((slot.set + 1 for slot in plan.slots), default=0)
        if sets > workshop.most_sets:
            raise VkpulseError(f"{workshop.facts.name} has no descriptor set {sets - 1}. Use a lower number.")
        self._set_layouts = [self._set_layout(number) for number in range(sets)]
        pushed = vk.VkPushConstantRange(stageFlags=self.stage_bit, size=workshop.push_constant_bytes)
        self._layout = workshop.create(
            "PipelineLayout",
            pSetLayouts=self._set_layouts or None,
            pPushConstantRanges=[pushed] if plan.has_push_constants else None,
        )
        self._inputs = {
            slot.attachment: slot.image.format
            for slot in plan.slots
            if slot.image and slot.descriptor == Descriptor.INPUT_ATTACHMENT
        }
        self._render_pass = None if plan.stage == "compute" else self._make_render_pass()
        self.handle: Any = None

    def create(self) -> None:
        plan, device = self._plan, self._workshop.handle
        stage = self._stage(self.stage_bit, plan.code, plan.entry_point, plan.specialization)
        if plan.stage == "compute":
            info = vk.VkComputePipelineCreateInfo(flags=self._flags, stage=stage, layout=self._layout)
            self.handle = vk.vkCreateComputePipelines(device, vk.VK_NULL_HANDLE, 1, [info], None)[0]
            return
        other = _STAGE_BITS["fragment" if plan.stage == "vertex" else "vertex"]
        partner, state = self._stage(other, plan.partner, "main", {}), self._graphics_state()
        info = vk.VkGraphicsPipelineCreateInfo(
            flags=self._flags, pStages=[stage, partner], layout=self._layout, renderPass=self._render_pass, **state
        )
        self.handle = vk.vkCreateGraphicsPipelines(device, vk.VK_NULL_HANDLE, 1, [info], None)[0]

    def prepare_use(self) -> None:
        workshop, plan = self._workshop, self._plan
        pool = workshop.create("CommandPool", queueFamilyIndex=workshop.family)
        allocation = vk.VkCommandBufferAllocateInfo(commandPool=pool, commandBufferCount=1)
        self._allocated = vk.vkAllocateCommandBuffers(workshop.handle, allocation)
        self._commands = commands = self._allocated[0]
        self._point = vk.VK_PIPELINE_BIND_POINT_GRAPHICS if self._render_pass else vk.VK_PIPELINE_BIND_POINT_COMPUTE
        vk.vkBeginCommandBuffer(commands, vk.VkCommandBufferBeginInfo())
        placeholders = Placeholders(workshop, commands)
        if plan.slots:
            sets = placeholders.descriptor_sets(self._set_layouts, plan.slots)
            vk.vkCmdBindDescriptorSets(commands, self._point, self._layout, 0, len(sets), sets, 0, None)
        if plan.has_push_constants:
            zeros = vk.ffi.new("char[]", workshop.push_constant_bytes)
            vk.vkCmdPushConstants(commands, self._layout, self.stage_bit, 0, len(zeros), zeros)
        if self._render_pass:
            self._begin_render_pass(placeholders)

    def use(self) -> None:
        commands, workshop = self._commands, self._workshop
        vk.vkCmdBindPipeline(commands, self._point, self.handle)
        if self._render_pass:
            # Software drivers skip an empty draw, and shade no vertex of an incomplete triangle. A GPU might.
            vk.vkCmdDraw(commands, int(workshop.facts.kind == "cpu"), 1, 0, 0)
            vk.vkCmdEndRenderPass(commands)
        else:
            vk.vkCmdDispatch(commands, 0, 1, 1)
        vk.vkEndCommandBuffer(commands)
        queue = vk.vkGetDeviceQueue(workshop.handle, workshop.family, 0)
        vk.vkQueueSubmit(queue, 1, [vk.VkSubmitInfo(pCommandBuffers=[commands])], vk.VK_NULL_HANDLE)
        vk.vkQueueWaitIdle(queue)

    def _set_layout(self, number: int) -> Any:
        bindings = [
            vk.VkDescriptorSetLayoutBinding(slot.binding, int(slot.descriptor), slot.count, self.stage_bit)
            for slot in self._plan.slots
            if slot.set == number
        ]
        return self._workshop.create("DescriptorSetLayout", pBindings=bindings or None)

    def _stage(self, bit: int, code: bytes, entry_point: str, values: dict[int, bytes]) -> Any:
        data, offsets = b"".join(values.values()), accumulate(map(len, values.values()), initial=0)
        entries = [
            vk.VkSpecializationMapEntry(id_, at, len(values[id_])) for id_, at in zip(values, offsets, strict=False)
        ]
        specialization = values and vk.VkSpecializationInfo(
            pMapEntries=entries, dataSize=len(data), pData=vk.ffi.from_buffer(data)
        )
        module = self._workshop.create("ShaderModule", codeSize=len(code), pCode=code)
        return vk.VkPipelineShaderStageCreateInfo(
            stage=bit, module=module, pName=entry_point, pSpecializationInfo=specialization or None
        )

    def _make_render_pass(self) -> Any:
        """Its attachments are the targets, the inputs, and depth, so that no output of the shader is dead."""
        targets, general = self._plan.targets, vk.VK_IMAGE_LAYOUT_GENERAL
        formats = [*targets.values(), *self._inputs.values(), _DEPTH]

        def references(used: dict[int, str], first: int) -> list[Any] | None:
            index = {place: first + offset for offset, place in enumerate(used)}
            places = range(max(used, default=-1) + 1)
            return [vk.VkAttachmentReference(index.get(place, 0xFFFFFFFF), general) for place in places] or None

        subpass = vk.VkSubpassDescription(
            pColorAttachments=references(targets, 0),
            pInputAttachments=references(self._inputs, len(targets)),
            pDepthStencilAttachment=vk.VkAttachmentReference(len(formats) - 1, general),
        )
        attachments = [
            vk.VkAttachmentDescription(format=format_of(name), samples=1, initialLayout=general, finalLayout=general)
            for name in formats
        ]
        return self._workshop.create("RenderPass", pAttachments=attachments, pSubpasses=[subpass])

    def _graphics_state(self) -> dict[str, Any]:
        plan = self._plan
        attributes = [
            vk.VkVertexInputAttributeDescription(location, 0, format_of(name), _VERTEX_BYTES * index)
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
                pViewports=[vk.VkViewport(width=SIDE, height=SIDE, maxDepth=1)], pScissors=[_whole_area()]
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

    def _begin_render_pass(self, placeholders: Placeholders) -> None:
        views = [
            *(
                placeholders.view(Image(name), vk.VK_IMAGE_USAGE_COLOR_ATTACHMENT_BIT)
                for name in self._plan.targets.values()
            ),
            *(placeholders.input_views[index] for index in self._inputs),
            placeholders.view(Image(_DEPTH), vk.VK_IMAGE_USAGE_DEPTH_STENCIL_ATTACHMENT_BIT),
        ]
        framebuffer = self._workshop.create(
            "Framebuffer", renderPass=self._render_pass, pAttachments=views, width=SIDE, height=SIDE, layers=1
        )
        vertices = placeholders.buffer(vk.VK_BUFFER_USAGE_VERTEX_BUFFER_BIT)
        vk.vkCmdBindVertexBuffers(self._commands, 0, 1, [vertices], [0])
        begin = vk.VkRenderPassBeginInfo(
            renderPass=self._render_pass, framebuffer=framebuffer, renderArea=_whole_area()
        )
        vk.vkCmdBeginRenderPass(self._commands, begin, vk.VK_SUBPASS_CONTENTS_INLINE)


def _whole_area() -> Any:
    return vk.VkRect2D(extent=vk.VkExtent2D(SIDE, SIDE))
