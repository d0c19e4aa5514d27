"""Runs the cases that the arguments name, and prints a checksum of each one's output. A case's kernel has its name.

Most compute SUM over the same three ranges, and differ only in how those are bound.
"""

import hashlib
import os
import signal
import struct
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
from plain_vulkan import COMPUTE, EVERYTHING, FOREVER, POINT, PUSHED, STORAGE, Gpu, compiled, ffi, new, subresources
from vulkan import lib as vk

HEAD = "layout(local_size_x = 32) in;\n#define I gl_GlobalInvocationID.x\n"
OUTPUT = "layout(binding = 2) writeonly buffer Output { uint sum[]; };\n"
SUM = f"""{HEAD}{OUTPUT}
layout(binding = 0) readonly buffer A {{ uint a[]; }};
layout(binding = 1) readonly buffer B {{ uint b[]; }};
layout(push_constant) uniform Pushed {{ uint more; }};
void main() {{ sum[I] = a[I] + 2 * b[I] + more; }}
"""
COUNT = f"{HEAD}layout(binding = 0) buffer Counts {{ uint counts[]; }};\nvoid main() {{ counts[I] += 1000; }}"
OFFSETS = (1024, 2048, 4096)
PUSHABLE = vk.VK_DESCRIPTOR_SET_LAYOUT_CREATE_PUSH_DESCRIPTOR_BIT_KHR
SIMULTANEOUS = vk.VK_COMMAND_BUFFER_USAGE_SIMULTANEOUS_USE_BIT
READ_ONLY = vk.VK_IMAGE_LAYOUT_SHADER_READ_ONLY_OPTIMAL
SAMPLED = vk.VK_DESCRIPTOR_TYPE_SAMPLED_IMAGE
REMAINING = 2**32 - 1
EXTERNAL = 2**32 - 2
RGBA8 = vk.VK_FORMAT_R8G8B8A8_UNORM


def write(binding, *ranges, type_=STORAGE, element=0):
    return {
        "dstBinding": binding,
        "dstArrayElement": element,
        "descriptorType": type_,
        "descriptorCount": len(ranges),
        "pBufferInfo": list(ranges),
        "pImageInfo": ffi.cast("void*", 1),  # ignored, so it may be garbage
    }


def write_images(binding, type_, *images):
    infos = [{"imageView": view, "imageLayout": layout, "sampler": sampler} for view, layout, sampler in images]
    return {"dstBinding": binding, "descriptorType": type_, "pImageInfo": infos}


class Case:
    def __init__(self, gpu, name):
        self.gpu, self.name = gpu, name
        self.data = gpu.buffer(usage=vk.VK_BUFFER_USAGE_UNIFORM_TEXEL_BUFFER_BIT)
        self.ranges = [self.data.range(offset) for offset in OFFSETS]
        self.commands = gpu.begin()

    def prepare(self, *bindings, source=SUM, pipeline_flags=0, **options):
        gpu = self.gpu
        self.set_layout = gpu.set_layout(*(bindings or [STORAGE] * 3), **options)
        self.layout = gpu.layout(self.set_layout)
        gpu.CmdBindPipeline(self.commands, POINT, gpu.pipeline(self.name, source, self.layout, pipeline_flags))
        gpu.CmdPushConstants(self.commands, self.layout, COMPUTE, 0, 4, struct.pack("I", 7))

    def bind(self, *writes, offsets=(), chain=None):
        self.gpu.update(set_ := self.gpu.set(self.set_layout, chain), *writes)
        self.gpu.CmdBindDescriptorSets(self.commands, POINT, self.layout, 0, 1, [set_], len(offsets), list(offsets))
        return set_

    def finish(self):
        self.gpu.CmdDispatch(self.commands, 2, 1, 1)
        self.gpu.end(self.commands)

    def run(self):
        self.finish()
        self.gpu.submit(self.commands)

    def make_template(self, type_=0):
        """Its data has gaps, and its one entry runs on through all three bindings."""
        entry = {"descriptorCount": 3, "descriptorType": STORAGE, "offset": 8, "stride": 32}
        template = self.gpu.create(
            "DescriptorUpdateTemplate",
            pDescriptorUpdateEntries=[entry],
            templateType=type_,
            descriptorSetLayout=self.set_layout,
            pipelineBindPoint=POINT,
            pipelineLayout=self.layout,
        )
        handle = int(ffi.cast("uintptr_t", self.data.handle))
        return template, b"".join(struct.pack("4Q", 1, handle, offset, 256) for offset in OFFSETS)

    def timeline(self):
        kind = new("VkSemaphoreTypeCreateInfo", semaphoreType=vk.VK_SEMAPHORE_TYPE_TIMELINE)
        return self.gpu.create("Semaphore", pNext=kind)

    def wait(self, semaphore, value):
        self.gpu.WaitSemaphores(self.gpu.handle, {"pSemaphores": [semaphore], "pValues": [value]}, FOREVER)

    def run_on(self):
        """The layout also has an empty binding, and an unused one whose buffer is gone."""
        self.prepare(STORAGE, STORAGE, STORAGE, {"descriptorType": STORAGE, "descriptorCount": 0}, STORAGE)
        gone = self.gpu.buffer()
        self.gpu.update(set_ := self.gpu.set(self.set_layout), write(0, *self.ranges), write(4, gone.range(0)))
        if self.gpu.is_new:  # an old lavapipe reads the buffer of every descriptor
            self.gpu.destroy(gone.handle)
        self.gpu.CmdBindDescriptorSets(self.commands, POINT, self.layout, 0, 1, [set_], 0, None)
        self.run()

    def copies(self):
        gpu = self.gpu
        self.prepare()
        source, set_ = gpu.set(self.set_layout), gpu.set(self.set_layout)
        gpu.update(source, write(0, self.ranges[2], *self.ranges[:2]))
        pair = {"srcSet": source, "dstSet": set_}
        # An old validation layer crashes on a copy that runs on.
        moves = [(1, 0, 2), (0, 2, 1)] if gpu.is_new else [(1, 0, 1), (2, 1, 1), (0, 2, 1)]
        gpu.update(set_, copies=[pair | {"srcBinding": a, "dstBinding": b, "descriptorCount": n} for a, b, n in moves])
        gpu.update(source, write(0, *[self.data.range(0)] * 3))
        gpu.CmdBindDescriptorSets(self.commands, POINT, self.layout, 0, 1, [set_], 0, None)
        self.run()

    def template(self):
        self.prepare()
        self.gpu.UpdateDescriptorSetWithTemplate(
            self.gpu.handle, set_ := self.gpu.set(self.set_layout), *self.make_template()
        )
        self.gpu.CmdBindDescriptorSets(self.commands, POINT, self.layout, 0, 1, [set_], 0, None)
        self.run()

    def dynamic_offsets(self):
        dynamic = vk.VK_DESCRIPTOR_TYPE_STORAGE_BUFFER_DYNAMIC
        self.prepare(dynamic, STORAGE, dynamic)
        shifted = [write(binding, self.data.range(256), type_=dynamic) for binding in (0, 2)]
        self.bind(*shifted, write(1, self.ranges[1]), offsets=(OFFSETS[0] - 256, OFFSETS[2] - 256))
        self.run()

    def update_after_bind(self):
        flags = vk.VK_DESCRIPTOR_SET_LAYOUT_CREATE_UPDATE_AFTER_BIND_POOL_BIT
        self.prepare(flags=flags, binding_flags=[vk.VK_DESCRIPTOR_BINDING_UPDATE_AFTER_BIND_BIT] * 3)
        set_ = self.bind(write(0, *[self.data.range(0)] * 3))
        self.finish()
        self.gpu.update(set_, write(0, *self.ranges))
        self.gpu.submit(self.commands)

    def partly_bound(self):
        source = f"""#extension GL_EXT_nonuniform_qualifier : require
        {HEAD}{OUTPUT}layout(binding = 3) readonly buffer All {{ uint words[]; }} inputs[];
        layout(push_constant) uniform Pushed {{ uint more; }};
        void main() {{ sum[I] = inputs[more - 6].words[I] + 2 * inputs[more - 2].words[I] + more; }}"""
        flags = vk.VK_DESCRIPTOR_BINDING_PARTIALLY_BOUND_BIT | vk.VK_DESCRIPTOR_BINDING_VARIABLE_DESCRIPTOR_COUNT_BIT
        many = {"descriptorType": STORAGE, "descriptorCount": 20}
        self.prepare(STORAGE, STORAGE, STORAGE, many, source=source, binding_flags=[0, 0, 0, flags])
        count = new("VkDescriptorSetVariableDescriptorCountAllocateInfo", pDescriptorCounts=[8])
        a, b, output = self.ranges
        self.bind(write(3, a, element=1), write(3, b, element=5), write(2, output), chain=count)
        self.run()

    def pushed(self):
        """In two steps, and with a layout that is gone by the submit."""
        self.prepare(flags=PUSHABLE)
        layout = self.gpu.layout(self.set_layout)
        a, b, output = self.ranges
        self.gpu.CmdPushDescriptorSetKHR(
            self.commands, POINT, layout, 0, 3, [write(0, a), write(1, a), write(2, output)]
        )
        self.gpu.CmdPushDescriptorSetKHR(self.commands, POINT, layout, 0, 1, write(1, b))
        self.finish()
        if self.gpu.is_new:  # an old validation layer takes it amiss
            self.gpu.destroy(layout)
        self.gpu.submit(self.commands)

    def pushed_template(self):
        self.prepare(flags=PUSHABLE)
        template, data = self.make_template(vk.VK_DESCRIPTOR_UPDATE_TEMPLATE_TYPE_PUSH_DESCRIPTORS_KHR)
        self.gpu.CmdPushDescriptorSetWithTemplateKHR(self.commands, template, self.layout, 0, data)
        self.run()

    def pushed_2(self):
        self.prepare(flags=PUSHABLE)
        own = {"layout": self.layout, "stageFlags": COMPUTE}
        self.gpu.CmdPushDescriptorSet2KHR(self.commands, own | {"pDescriptorWrites": [write(0, *self.ranges)]})
        self.gpu.CmdPushConstants(self.commands, self.layout, COMPUTE, 0, 4, bytes(4))
        self.gpu.CmdPushConstants2KHR(self.commands, own | {"size": 4, "pValues": struct.pack("I", 7)})
        self.run()

    def pushed_template_2(self):
        self.prepare(flags=PUSHABLE)
        template, data = self.make_template(vk.VK_DESCRIPTOR_UPDATE_TEMPLATE_TYPE_PUSH_DESCRIPTORS_KHR)
        info = {"layout": self.layout, "descriptorUpdateTemplate": template, "pData": data}
        self.gpu.CmdPushDescriptorSetWithTemplate2KHR(self.commands, info)
        self.run()

    def descriptor_buffer(self):
        gpu, usage = self.gpu, vk.VK_BUFFER_USAGE_RESOURCE_DESCRIPTOR_BUFFER_BIT_EXT
        flags = vk.VK_DESCRIPTOR_SET_LAYOUT_CREATE_DESCRIPTOR_BUFFER_BIT_EXT
        self.prepare(flags=flags, pipeline_flags=vk.VK_PIPELINE_CREATE_DESCRIPTOR_BUFFER_BIT_EXT)
        sizes = new("VkPhysicalDeviceDescriptorBufferPropertiesEXT")
        gpu.GetPhysicalDeviceProperties2(gpu.physical, {"pNext": sizes})
        size, descriptors = sizes[0].robustStorageBufferDescriptorSize, gpu.buffer(usage=usage)
        for binding, offset in enumerate(OFFSETS):
            gpu.GetDescriptorSetLayoutBindingOffsetEXT(
                gpu.handle, self.set_layout, binding, place := ffi.new("uint64_t*")
            )
            info = {"type": STORAGE, "data": {"pStorageBuffer": {"address": self.data.address + offset, "range": 256}}}
            gpu.GetDescriptorEXT(gpu.handle, info, size, ffi.from_buffer(descriptors.words) + 512 + place[0])
        gpu.CmdBindDescriptorBuffersEXT(self.commands, 1, {"address": descriptors.address, "usage": usage})
        gpu.CmdSetDescriptorBufferOffsetsEXT(self.commands, POINT, self.layout, 0, 1, [0], [512])
        self.run()

    def shader_object(self):
        gpu, code = self.gpu, compiled(SUM)
        self.prepare()
        info = {"stage": COMPUTE, "codeType": 1, "codeSize": len(code), "pCode": code, "pName": b"main"}
        info |= {"pSetLayouts": [self.set_layout], "pPushConstantRanges": [PUSHED]}
        gpu.CreateShadersEXT(gpu.handle, 1, info, None, made := ffi.new("VkShaderEXT*"))
        shader = gpu.named(vk.VK_OBJECT_TYPE_SHADER_EXT, gpu.own("DestroyShaderEXT", made[0]), self.name)
        gpu.CmdBindShadersEXT(self.commands, 1, [COMPUTE], [shader])
        self.bind(write(0, *self.ranges))
        self.run()

    def indirect(self):
        """The command buffer itself writes the grid."""
        gpu = self.gpu
        grid = gpu.buffer(usage=vk.VK_BUFFER_USAGE_INDIRECT_BUFFER_BIT | vk.VK_BUFFER_USAGE_TRANSFER_DST_BIT)
        self.prepare()
        self.bind(write(0, *self.ranges))
        gpu.CmdUpdateBuffer(self.commands, grid.handle, 16, 12, struct.pack("3I", 2, 1, 1))
        gpu.barrier(self.commands)
        gpu.CmdDispatchIndirect(self.commands, grid.handle, 16)
        gpu.end(self.commands)
        gpu.submit(self.commands)

    def base_group(self):
        self.prepare(pipeline_flags=vk.VK_PIPELINE_CREATE_DISPATCH_BASE_BIT)
        self.bind(write(0, *self.ranges))
        self.gpu.CmdDispatchBase(self.commands, 1, 0, 0, 1, 1, 1)
        self.gpu.end(self.commands)
        self.gpu.submit(self.commands)

    def semaphores(self):
        """In the second of three batches of vkQueueSubmit2, each of which waits for the one before."""
        gpu, timeline = self.gpu, self.timeline()
        self.prepare()
        self.bind(write(0, *self.ranges))
        self.finish()
        at = [[{"semaphore": timeline, "value": value, "stageMask": EVERYTHING}] for value in range(4)]
        batches = [{"pWaitSemaphoreInfos": at[index], "pSignalSemaphoreInfos": at[index + 1]} for index in range(3)]
        batches[1]["pCommandBufferInfos"] = [{"commandBuffer": self.commands}]
        gpu.QueueSubmit2(gpu.queue, 3, batches, fence := gpu.create("Fence"))
        self.wait(timeline, 3)
        gpu.WaitForFences(gpu.handle, 1, [fence], True, FOREVER)

    def inline_and_texels(self):
        source = f"""{HEAD}{OUTPUT}layout(binding = 0) uniform usamplerBuffer a;
        layout(binding = 1) uniform Inline {{ uint b; uint more; }};
        void main() {{ sum[I] = texelFetch(a, int(I)).x + 2 * (b + I) + more; }}"""
        texels, inline = vk.VK_DESCRIPTOR_TYPE_UNIFORM_TEXEL_BUFFER, vk.VK_DESCRIPTOR_TYPE_INLINE_UNIFORM_BLOCK
        self.prepare(texels, {"descriptorType": inline, "descriptorCount": 16}, STORAGE, source=source)
        view = self.gpu.create("BufferView", format=vk.VK_FORMAT_R32_UINT, **self.ranges[0])
        block = new("VkWriteDescriptorSetInlineUniformBlock", dataSize=16, pData=struct.pack("4I", 512, 7, 0, 0))
        self.bind(
            {"descriptorType": texels, "pTexelBufferView": [view]},
            {"pNext": block, "dstBinding": 1, "descriptorType": inline, "descriptorCount": 16},
            write(2, self.ranges[2]),
        )
        self.run()

    def overlap(self):
        """Another buffer of the same memory has the second half of the output as the first half of `b`."""
        alias = self.gpu.create("Buffer", size=4096, usage=vk.VK_BUFFER_USAGE_STORAGE_BUFFER_BIT)
        self.gpu.BindBufferMemory(self.gpu.handle, alias, self.data.memory, 4096)
        self.prepare()
        self.bind(write(0, self.ranges[0], {"buffer": alias, "offset": 256, "range": 512}, self.data.range(4096, 512)))
        self.run()

    def addresses(self):
        """A list of three buffers, of which only the first's address is pushed. A fourth is in no list."""
        source = f"""#extension GL_EXT_buffer_reference : require
        {HEAD}layout(buffer_reference) buffer Node;
        layout(buffer_reference, buffer_reference_align = 8) buffer Node {{ Node next; uint words[]; }};
        layout(push_constant) uniform Pushed {{ Node first; }};
        void main() {{ first.next.next.words[I] = first.words[I] + 2 * first.next.words[I]; }}"""
        self.prepare(source=source)
        first, second, _ = (self.gpu.buffer(size) for size in (512, 1024, 2048))
        first.words[:2].view(np.uint64)[0] = second.address + 256
        second.words[64:66].view(np.uint64)[0] = self.data.address + 4096
        self.gpu.CmdPushConstants(self.commands, self.layout, COMPUTE, 0, 8, struct.pack("Q", first.address))
        self.run()

    def images(self):
        """It samples two levels of an image and what a render pass cleared, and stores into the first level."""
        gpu, commands, general = self.gpu, self.commands, vk.VK_IMAGE_LAYOUT_GENERAL
        source = f"""{HEAD}{OUTPUT}layout(binding = 0) uniform sampler2D mips;
        layout(binding = 1, rgba8) writeonly uniform image2D stored;
        layout(binding = 3) uniform texture2D cleared;
        layout(binding = 4) uniform sampler plain;
        void main() {{
            vec4 texel = textureLod(mips, vec2(0.5), I % 2) + textureLod(sampler2D(cleared, plain), vec2(2), 0);
            imageStore(stored, ivec2(I % 8, I / 8), texel);
            sum[I] = packUnorm4x8(texel);
        }}"""
        usage = vk.VK_IMAGE_USAGE_SAMPLED_BIT | vk.VK_IMAGE_USAGE_STORAGE_BIT | vk.VK_IMAGE_USAGE_TRANSFER_DST_BIT
        image, filled = gpu.image(RGBA8, 8, usage, levels=3), vk.VK_IMAGE_LAYOUT_TRANSFER_DST_OPTIMAL
        gpu.transition(commands, image, 0, filled, levels=3)
        for level in range(3):
            gpu.CmdClearColorImage(
                commands, image, filled, {"float32": (10 * level / 255, 0, 0, 0)}, 1, subresources(level)
            )
        gpu.transition(commands, image, filled, general)
        gpu.transition(commands, image, filled, READ_ONLY, level=1, levels=2)
        cleared = self._cleared_by_a_pass()

        sampler, plain = gpu.create("Sampler", maxLod=float("inf")), gpu.create("Sampler", addressModeU=2)
        immutable = {"descriptorType": vk.VK_DESCRIPTOR_TYPE_SAMPLER, "pImmutableSamplers": [plain]}
        combined, stored, sampled = 1, 3, 2
        self.prepare(combined, stored, STORAGE, sampled, immutable, source=source)
        swapped = {"r": vk.VK_COMPONENT_SWIZZLE_G, "g": vk.VK_COMPONENT_SWIZZLE_R}
        self.bind(
            write_images(0, combined, (gpu.view(image, RGBA8, 1, 2, components=swapped), READ_ONLY, sampler)),
            write_images(1, stored, (gpu.view(image, RGBA8), general, None)),
            write(2, self.ranges[2]),
            write_images(3, sampled, (cleared, READ_ONLY, None)),
        )
        self.run()

    def image_shapes(self):
        """Each image is filled with 0, 1, 2 and so on. The last is larger than the layer's staging buffer."""
        source = f"""#extension GL_EXT_samplerless_texture_functions : require
        {HEAD}{OUTPUT}layout(binding = 0) uniform utexture2DArray layers;
        layout(binding = 1) uniform utexture3D volume;
        layout(binding = 3) uniform texture2D depth;
        layout(binding = 4) uniform utexture2D large;
        void main() {{
            sum[I] = texelFetch(layers, ivec3(0, 0, 1), 0).x + texelFetch(volume, ivec3(3), 0).x +
                     uint(round(texelFetch(depth, ivec2(2, 0), 0).x * 65535)) + texelFetch(large, ivec2(I, 1099), 0).x;
        }}"""
        numbers = self.gpu.buffer(2048 * 1100 * 4, vk.VK_BUFFER_USAGE_TRANSFER_SRC_BIT)
        views = [
            self._filled(numbers, (4, 4, 1), vk.VK_IMAGE_VIEW_TYPE_2D_ARRAY, layers=4, first_layer=1),
            self._filled(numbers, (4, 4, 4), vk.VK_IMAGE_VIEW_TYPE_3D),
            self._filled(numbers, (4, 4, 1), format_=vk.VK_FORMAT_D16_UNORM, aspect=vk.VK_IMAGE_ASPECT_DEPTH_BIT),
            self._filled(numbers, (2048, 1100, 1)),
        ]
        self.prepare(SAMPLED, SAMPLED, STORAGE, SAMPLED, SAMPLED, source=source)
        bound = zip((0, 1, 3, 4), views, strict=True)
        self.bind(write(2, self.ranges[2]), *(write_images(n, SAMPLED, (view, READ_ONLY, None)) for n, view in bound))
        self.run()

    def other_layouts(self):
        """It reads the first element. The second is not in the layout that its descriptor says, the third in none.

        The fourth is still being filled, the fifth is given away to another device, and the sixth shares its memory.
        """
        source = f"""#extension GL_EXT_samplerless_texture_functions : require
        {HEAD}{OUTPUT}layout(binding = 0) uniform utexture2D pictures[6];
        layout(push_constant) uniform Pushed {{ uint more; }};
        void main() {{ sum[I] = texelFetch(pictures[more - 7], ivec2(3), 0).x; }}"""
        gpu, format_ = self.gpu, vk.VK_FORMAT_R32_UINT
        numbers = gpu.buffer(usage=vk.VK_BUFFER_USAGE_TRANSFER_SRC_BIT)
        views = [self._filled(numbers, (4, 4, 1), layout=each) for each in (READ_ONLY, vk.VK_IMAGE_LAYOUT_GENERAL)]
        views.append(gpu.view(gpu.image(format_, 4, vk.VK_IMAGE_USAGE_SAMPLED_BIT), format_))
        views.append(self._filled(numbers, (4, 4, 1), layout=vk.VK_IMAGE_LAYOUT_TRANSFER_DST_OPTIMAL))
        views.append(self._filled(numbers, (4, 4, 1), families=(0, EXTERNAL)))
        views.append(self._filled(numbers, (4, 4, 1)))
        alias = gpu.create("Buffer", size=16, usage=vk.VK_BUFFER_USAGE_STORAGE_BUFFER_BIT)
        gpu.BindBufferMemory(gpu.handle, alias, gpu.image_memory, 0)
        flags = [vk.VK_DESCRIPTOR_BINDING_PARTIALLY_BOUND_BIT, 0, 0]
        self.prepare(
            {"descriptorType": SAMPLED, "descriptorCount": 6}, STORAGE, STORAGE, source=source, binding_flags=flags
        )
        self.bind(write(2, self.ranges[2]), write_images(0, SAMPLED, *((view, READ_ONLY, None) for view in views)))
        self.run()

    def _two_readers(self):
        """Two command buffers that sample one image. The second has the case's kernel."""
        source = f"""#extension GL_EXT_samplerless_texture_functions : require
        {HEAD}layout(binding = 0) uniform utexture2D picture;
        layout(binding = 1) writeonly buffer Output {{ uint sum[]; }};
        void main() {{ sum[I] = texelFetch(picture, ivec2(3), 0).x; }}"""
        gpu, own = self.gpu, self.name
        view = self._filled(gpu.buffer(usage=vk.VK_BUFFER_USAGE_TRANSFER_SRC_BIT), (4, 4, 1))
        gpu.end(self.commands)
        gpu.submit(self.commands)
        for name, output, code in [
            ("other", gpu.buffer(), source.replace("(3)", "(2)")),
            (own, self.data, source),
        ]:
            self.name, self.commands = name, gpu.begin()
            self.prepare(SAMPLED, STORAGE, source=code)
            self.bind(write_images(0, SAMPLED, (view, READ_ONLY, None)), write(1, output.range(0)))
            self.finish()
            yield self.commands

    def two_queues(self):
        """Another queue reads the same image, and nothing has waited for it."""
        gpu, (other, own) = self.gpu, self._two_readers()
        gpu.QueueSubmit(gpu.queue_at(1), 1, {"pCommandBuffers": [other]}, fence := gpu.create("Fence"))
        gpu.submit(own)
        gpu.WaitForFences(gpu.handle, 1, [fence], True, FOREVER)

    def waiting_queue(self):
        """The other queue waits for a signal from the same call."""
        gpu, (other, own), timeline = self.gpu, self._two_readers(), self.timeline()
        at = [{"semaphore": timeline, "value": 1, "stageMask": EVERYTHING}]
        waiting = {"pWaitSemaphoreInfos": at, "pCommandBufferInfos": [{"commandBuffer": other}]}
        gpu.QueueSubmit2(gpu.queue_at(1), 1, waiting, None)
        batches = [{"pSignalSemaphoreInfos": at}, {"pCommandBufferInfos": [{"commandBuffer": own}]}]
        gpu.QueueSubmit2(gpu.queue, 2, batches, None)
        gpu.DeviceWaitIdle(gpu.handle)

    def destroyed_meanwhile(self):
        """Its constants hold the address of a buffer that it never reads. A thread frees that once the lift is on."""
        source = f"""#extension GL_EXT_buffer_reference : require
        {HEAD}{OUTPUT}layout(buffer_reference) buffer Words {{ uint words[]; }};
        layout(binding = 0) readonly buffer A {{ uint a[]; }};
        layout(push_constant) uniform Pushed {{ Words unread; }};
        void main() {{ sum[I] = a[I] > 0 ? a[I] : unread.words[I]; }}"""
        gpu, done, unread = self.gpu, threading.Event(), self.gpu.buffer(48 << 20)
        self.prepare(source=source)
        self.bind(write(0, *self.ranges))
        gpu.CmdPushConstants(self.commands, self.layout, COMPUTE, 0, 8, struct.pack("Q", unread.address))
        folder = Path(os.environ["VKPULSE_CAPTURE_FOLDER"])

        def free():
            while not done.wait(0.001):
                with suppress(FileNotFoundError):
                    if any(file.stat().st_size > 1 << 20 for file in folder.glob("vkpulse-lift-*")):
                        break
            gpu.DestroyBuffer(gpu.handle, unread.handle, None)
            gpu.FreeMemory(gpu.handle, unread.memory, None)

        gpu.disown(unread.handle)
        gpu.disown(unread.memory)
        (thread := threading.Thread(target=free)).start()
        self.run()
        done.set()
        thread.join()

    def _filled(
        self,
        source,
        size,
        view=1,
        format_=vk.VK_FORMAT_R32_UINT,
        aspect=1,
        layers=1,
        first_layer=0,
        layout=READ_ONLY,
        **last,
    ):
        gpu, filled = self.gpu, vk.VK_IMAGE_LAYOUT_TRANSFER_DST_OPTIMAL
        extent = dict(zip(("width", "height", "depth"), size, strict=True))
        usage = vk.VK_IMAGE_USAGE_SAMPLED_BIT | vk.VK_IMAGE_USAGE_TRANSFER_DST_BIT
        image = gpu.image(format_, 0, usage, extent=extent, imageType=1 + (size[2] > 1), arrayLayers=layers)
        part = {"aspectMask": aspect, "layerCount": layers}
        gpu.transition(self.commands, image, 0, filled, **part)
        region = {"imageSubresource": part, "imageExtent": extent}
        gpu.CmdCopyBufferToImage(self.commands, source.handle, image, filled, 1, region)
        gpu.transition(self.commands, image, filled, layout, **part, **last)
        rest = part | {"levelCount": 1, "baseArrayLayer": first_layer, "layerCount": REMAINING}
        return gpu.create("ImageView", image=image, viewType=view, format=format_, subresourceRange=rest)

    def _cleared_by_a_pass(self, samples=1):
        """Only the pass says what its layout becomes. It holds a secondary."""
        gpu = self.gpu
        usage = vk.VK_IMAGE_USAGE_SAMPLED_BIT | vk.VK_IMAGE_USAGE_COLOR_ATTACHMENT_BIT
        view = gpu.view(gpu.image(RGBA8, 4, usage, samples=samples), RGBA8)
        attachment = {"format": RGBA8, "samples": samples, "loadOp": 1, "stencilLoadOp": 2, "finalLayout": READ_ONLY}
        subpass = {"pColorAttachments": [{"layout": vk.VK_IMAGE_LAYOUT_COLOR_ATTACHMENT_OPTIMAL}]}
        onwards = {"dstSubpass": 2**32 - 1, "srcStageMask": vk.VK_PIPELINE_STAGE_COLOR_ATTACHMENT_OUTPUT_BIT}
        onwards |= {"srcAccessMask": vk.VK_ACCESS_COLOR_ATTACHMENT_WRITE_BIT, "dstStageMask": EVERYTHING}
        onwards |= {"dstAccessMask": vk.VK_ACCESS_MEMORY_READ_BIT}
        pass_ = gpu.create("RenderPass", pAttachments=[attachment], pSubpasses=[subpass], pDependencies=[onwards])
        framebuffer = gpu.create("Framebuffer", renderPass=pass_, pAttachments=[view], width=4, height=4, layers=1)
        area = {"extent": {"width": 4, "height": 4}}
        inside = gpu.begin(vk.VK_COMMAND_BUFFER_USAGE_RENDER_PASS_CONTINUE_BIT, {"renderPass": pass_})
        blue = {"aspectMask": 1, "clearValue": {"color": {"float32": (0, 0, 3 / 255, 0)}}}
        gpu.CmdClearAttachments(inside, 1, blue, 1, {"rect": area, "layerCount": 1})
        gpu.EndCommandBuffer(inside)
        info = {"renderPass": pass_, "framebuffer": framebuffer, "renderArea": area, "pClearValues": [{}]}
        gpu.CmdBeginRenderPass(self.commands, info, vk.VK_SUBPASS_CONTENTS_SECONDARY_COMMAND_BUFFERS)
        gpu.CmdExecuteCommands(self.commands, 1, [inside])
        gpu.CmdEndRenderPass(self.commands)
        return view

    def large(self):
        """It changes a few words at the start of 96 MB."""
        self.data = self.gpu.buffer(96 << 20)
        self.prepare(STORAGE, source=COUNT)
        self.bind(write(0, self.data.range(0, 96 << 20)))
        self.run()

    def counting(self):
        """Each execution adds 1000. A round has one in a primary, then four in a secondary recorded before it."""
        gpu, primary = self.gpu, self.commands
        self.commands = secondary = gpu.begin(SIMULTANEOUS, {})
        self.prepare(STORAGE, source=COUNT)
        self.bind(write(0, self.data.range(0)))
        gpu.CmdDispatch(secondary, 2, 1, 1)
        gpu.barrier(secondary)
        self.finish()
        gpu.CmdExecuteCommands(primary, 2, [secondary] * 2)
        gpu.end(primary)
        self.commands = gpu.begin(SIMULTANEOUS)
        self.prepare(STORAGE, source=COUNT)
        self.bind(write(0, self.data.range(0)))
        self.finish()
        for _ in range(2):
            gpu.submit(self.commands, primary)
        return self.commands, primary

    def in_query(self, dispatches=1):
        """Between timestamps too. The checksum covers the count of invocations."""
        gpu, commands, kind = self.gpu, self.commands, vk.VK_QUERY_TYPE_PIPELINE_STATISTICS
        queries = gpu.create("QueryPool", queryType=kind, queryCount=1, pipelineStatistics=0x400)
        stamps = gpu.create("QueryPool", queryType=vk.VK_QUERY_TYPE_TIMESTAMP, queryCount=2)
        gpu.CmdResetQueryPool(commands, queries, 0, 1)
        gpu.CmdResetQueryPool(commands, stamps, 0, 2)
        gpu.CmdWriteTimestamp(commands, EVERYTHING, stamps, 0)
        gpu.CmdBeginQuery(commands, queries, 0, 0)
        self.prepare()
        self.bind(write(0, *self.ranges))
        for _ in range(dispatches):
            gpu.CmdDispatch(commands, 2, 1, 1)
            gpu.barrier(commands)
        gpu.CmdWriteTimestamp(commands, EVERYTHING, stamps, 1)
        gpu.CmdEndQuery(commands, queries, 0)
        gpu.end(commands)
        gpu.submit(commands)
        wait = vk.VK_QUERY_RESULT_WAIT_BIT
        gpu.GetQueryPoolResults(gpu.handle, stamps, 0, 2, 8, ffi.new("uint32_t[2]"), 4, wait)
        gpu.GetQueryPoolResults(gpu.handle, queries, 0, 1, 4, ffi.from_buffer(self.data.words), 4, wait)

    def in_shared_query(self):
        self.in_query(dispatches=2)

    def multisampled(self):
        source = f"""{HEAD}{OUTPUT}layout(binding = 0) uniform sampler2DMS picture;
        void main() {{ sum[I] = packUnorm4x8(texelFetch(picture, ivec2(0), 1)); }}"""
        picture = self._cleared_by_a_pass(samples=4), READ_ONLY, self.gpu.create("Sampler")
        self.prepare(1, STORAGE, STORAGE, source=source)
        self.bind(write_images(0, 1, picture), write(2, self.ranges[2]))
        self.run()

    def waits_first(self):
        """Its first submit waits for a signal that comes only after the call. Its second does not."""
        gpu, timeline = self.gpu, self.timeline()
        self.prepare(STORAGE, source=COUNT)
        self.bind(write(0, self.data.range(0)))
        self.finish()
        values = new("VkTimelineSemaphoreSubmitInfo", pWaitSemaphoreValues=[1])
        batch = {"pNext": values, "pWaitSemaphores": [timeline], "pWaitDstStageMask": [EVERYTHING]}
        for submit in range(2):
            gpu.QueueSubmit(gpu.queue, 1, batch | {"pCommandBuffers": [self.commands]}, fence := gpu.create("Fence"))
            if not submit:
                gpu.SignalSemaphore(gpu.handle, {"semaphore": timeline, "value": 1})
            gpu.WaitForFences(gpu.handle, 1, [fence], True, FOREVER)

    def waits_for_event(self):
        """Vulkan no longer allows the host to set it after the submit, but programs do."""
        gpu, event = self.gpu, self.gpu.create("Event")
        self.prepare()
        self.bind(write(0, *self.ranges))
        gpu.CmdWaitEvents(
            self.commands, 1, [event], vk.VK_PIPELINE_STAGE_HOST_BIT, EVERYTHING, 0, None, 0, None, 0, None
        )
        self.finish()
        gpu.QueueSubmit(gpu.queue, 1, {"pCommandBuffers": [self.commands]}, fence := gpu.create("Fence"))
        gpu.SetEvent(gpu.handle, event)
        gpu.WaitForFences(gpu.handle, 1, [fence], True, FOREVER)

    def killed(self):
        os.kill(os.getpid(), signal.SIGKILL)

    def endless(self):
        both = self.counting()
        print("running", flush=True)
        while True:
            self.gpu.submit(*both)
            time.sleep(0.01)


def main():
    gpu = Gpu()
    for name in sys.argv[1:]:
        getattr(case := Case(gpu, name), name)()
        print("checksum", hashlib.sha256(case.data.words).hexdigest(), flush=True)
    gpu.close()


if __name__ == "__main__":
    main()
