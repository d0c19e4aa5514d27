"""Runs the programs that programs.py has saved in a file, and prints a checksum of the buffers after each."""

import pickle
import sys
import zlib
from functools import cache, reduce
from operator import or_
from pathlib import Path

import vulkan as vk

sys.path[0] = str(Path(__file__).parents[2])
from features.barriers import programs as p  # noqa: E402

FOREVER = 2**64 - 1
ADDRESSABLE = 0x20000  # VK_BUFFER_USAGE_SHADER_DEVICE_ADDRESS_BIT, which the package lacks
HOST_COPY, HOST_TRANSFER = "VK_EXT_host_image_copy", 0x400000
IGNORED, EXTERNAL = 2**32 - 1, 2**32 - 2
TYPES = {
    "buffer": vk.VK_DESCRIPTOR_TYPE_STORAGE_BUFFER,
    "uniform": vk.VK_DESCRIPTOR_TYPE_UNIFORM_BUFFER,
    "image": vk.VK_DESCRIPTOR_TYPE_STORAGE_IMAGE,
}
STAGE, POINT = vk.VK_SHADER_STAGE_COMPUTE_BIT, vk.VK_PIPELINE_BIND_POINT_COMPUTE
BYTES = sum(p.BUFFERS["spare"]) * p.SLOT


def joined(masks, field):
    return reduce(or_, (getattr(each, field) for each in masks))


class Player:
    def __init__(self, instance, codes, prefix):
        self.codes, self.prefix, self.made = codes, prefix, []
        self.begin_label, self.end_label, self.set_name = (
            vk.vkGetInstanceProcAddr(instance, name)
            for name in ("vkCmdBeginDebugUtilsLabelEXT", "vkCmdEndDebugUtilsLabelEXT", "vkSetDebugUtilsObjectNameEXT")
        )
        self.physical = vk.vkEnumeratePhysicalDevices(instance)[0]
        offered = vk.VkPhysicalDeviceVulkan12Features()
        vk.vkGetPhysicalDeviceFeatures2(self.physical, vk.VkPhysicalDeviceFeatures2(pNext=offered))
        extensions = vk.vkEnumerateDeviceExtensionProperties(self.physical, None)
        self.host_copies = any(each.extensionName == HOST_COPY for each in extensions)
        host_copy = vk.VkPhysicalDeviceHostImageCopyFeaturesEXT(hostImageCopy=True) if self.host_copies else None
        newest = vk.VkPhysicalDeviceVulkan13Features(pNext=host_copy, synchronization2=True, dynamicRendering=True)
        features = vk.VkPhysicalDeviceVulkan12Features(
            pNext=newest,
            timelineSemaphore=True,
            bufferDeviceAddress=True,
            runtimeDescriptorArray=offered.runtimeDescriptorArray,
            descriptorBindingStorageBufferUpdateAfterBind=offered.descriptorBindingStorageBufferUpdateAfterBind,
        )
        self.late = 2 * bool(offered.descriptorBindingStorageBufferUpdateAfterBind)  # the bit of pools and of layouts
        count = min(vk.vkGetPhysicalDeviceQueueFamilyProperties(self.physical)[0].queueCount, 2)
        queues = vk.VkDeviceQueueCreateInfo(queueCount=count, pQueuePriorities=[1.0] * count)
        info = vk.VkDeviceCreateInfo(
            pNext=features, pQueueCreateInfos=[queues], ppEnabledExtensionNames=[HOST_COPY] * self.host_copies or None
        )
        self.device = vk.vkCreateDevice(self.physical, info, None)
        self.queues = [vk.vkGetDeviceQueue(self.device, 0, index) for index in range(count)]
        self.pool = self.create("CommandPool")
        sizes = [vk.VkDescriptorPoolSize(kind, 20_000) for kind in TYPES.values()]
        self.sets = self.create("DescriptorPool", flags=self.late, maxSets=10_000, pPoolSizes=sizes)
        self.make_resources()
        for name in ("kernel", "descriptor_set", "view", "semaphore", "fence", "structure"):
            setattr(self, name, cache(getattr(self, name)))
        self.command_buffers, self.events, self.fences = {}, {}, 0
        first = [
            p.Masks(p.TOP, 0, p.ALL, p.MEMORY_READ | p.MEMORY_WRITE, p.Place("picture", 0, 2), (p.UNDEFINED, p.GENERAL))
        ]
        clears = [p.Barrier("setup", tuple(first)), p.Fill(p.Place("picture", 0, 2))]
        self.run([p.Record("setup", clears), p.Submit(("setup",))])

    def create(self, kind, **fields):
        handle = getattr(vk, f"vkCreate{kind}")(self.device, getattr(vk, f"Vk{kind}CreateInfo")(**fields), None)
        self.made.append((getattr(vk, f"vkDestroy{kind}"), handle))
        return handle

    def allocate(self, size, bits, wanted, chain=None):
        types = vk.vkGetPhysicalDeviceMemoryProperties(self.physical)
        index = next(i for i in range(32) if bits >> i & 1 and types.memoryTypes[i].propertyFlags & wanted == wanted)
        memory = vk.vkAllocateMemory(
            self.device, vk.VkMemoryAllocateInfo(pNext=chain, allocationSize=size, memoryTypeIndex=index), None
        )
        self.made.insert(0, (vk.vkFreeMemory, memory))
        return memory

    def make_resources(self):
        usage = 0x1 | 0x2 | 0x10 | 0x20 | 0x100 | ADDRESSABLE
        self.handles = {
            name: self.create("Buffer", size=slots * p.SLOT, usage=usage) for name, (_, slots) in p.BUFFERS.items()
        }
        bits = vk.vkGetBufferMemoryRequirements(self.device, self.handles["a"]).memoryTypeBits
        addressed = vk.VkMemoryAllocateFlagsInfo(flags=2)
        memory = self.allocate(
            BYTES, bits, vk.VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | vk.VK_MEMORY_PROPERTY_HOST_COHERENT_BIT, addressed
        )
        for name, (first, _) in p.BUFFERS.items():
            vk.vkBindBufferMemory(self.device, self.handles[name], memory, first * p.SLOT)
        self.bytes = vk.vkMapMemory(self.device, memory, 0, BYTES, 0)
        self.bytes[:] = b"\1\0\0\0" * (BYTES // 4)
        for name in p.IMAGES:
            image = self.handles[name] = self.create(
                "Image",
                imageType=vk.VK_IMAGE_TYPE_2D,
                format=vk.VK_FORMAT_R32_UINT,
                extent=vk.VkExtent3D(8, 8, 1),
                mipLevels=1,
                arrayLayers=2,
                samples=1,
                usage=0x1
                | 0x2
                | vk.VK_IMAGE_USAGE_STORAGE_BIT
                | HOST_TRANSFER * (self.host_copies and name == p.IMAGES[0]),
            )
            needs = vk.vkGetImageMemoryRequirements(self.device, image)
            if name != p.IMAGES[-1]:
                memory = self.allocate(needs.size, needs.memoryTypeBits, 0)
            vk.vkBindImageMemory(self.device, image, memory, 0)

    def close(self):
        for destroy, handle in reversed(self.made):
            destroy(self.device, handle, None)
        vk.vkDestroyDevice(self.device, None)

    def kernel(self, name, late):
        bindings = [
            vk.VkDescriptorSetLayoutBinding(i, TYPES[kind], 1, STAGE) for i, (kind, _) in enumerate(p.KERNELS[name][2])
        ]
        chain = vk.VkDescriptorSetLayoutBindingFlagsCreateInfo(pBindingFlags=[1] * len(bindings)) if late else None
        set_layout = self.create("DescriptorSetLayout", pNext=chain, flags=self.late * late, pBindings=bindings or None)
        layout = self.create(
            "PipelineLayout", pSetLayouts=[set_layout], pPushConstantRanges=[vk.VkPushConstantRange(STAGE, 0, 8)]
        )
        module = self.create("ShaderModule", codeSize=len(self.codes[name]), pCode=self.codes[name])
        stage = vk.VkPipelineShaderStageCreateInfo(stage=STAGE, module=module, pName="main")
        info = vk.VkComputePipelineCreateInfo(stage=stage, layout=layout)
        pipeline = vk.vkCreateComputePipelines(self.device, vk.VK_NULL_HANDLE, 1, [info], None)[0]
        self.made.append((vk.vkDestroyPipeline, pipeline))
        handle = int(vk.ffi.cast("uint64_t", pipeline))
        naming = vk.VkDebugUtilsObjectNameInfoEXT(
            objectType=vk.VK_OBJECT_TYPE_PIPELINE, objectHandle=handle, pObjectName=self.prefix + name
        )
        self.set_name(self.device, naming)
        return pipeline, layout, set_layout

    def descriptor_set(self, kernel, places, late_set):
        """A late set goes by its name alone."""
        info = vk.VkDescriptorSetAllocateInfo(
            descriptorPool=self.sets, pSetLayouts=[self.kernel(kernel, bool(late_set))[2]]
        )
        handle = vk.vkAllocateDescriptorSets(self.device, info)[0]
        self.write_set(handle, kernel, places)
        return handle

    def write_set(self, handle, kernel, places):
        for binding, ((kind, _), place) in enumerate(zip(p.KERNELS[kernel][2], places, strict=False)):
            if kind == "image":
                descriptor = {
                    "pImageInfo": [vk.VkDescriptorImageInfo(imageView=self.view(place), imageLayout=p.GENERAL)]
                }
            else:
                descriptor = {"pBufferInfo": [vk.VkDescriptorBufferInfo(*self.bytes_of(place))]}
            write = vk.VkWriteDescriptorSet(
                dstSet=handle, dstBinding=binding, descriptorCount=1, descriptorType=TYPES[kind], **descriptor
            )
            vk.vkUpdateDescriptorSets(self.device, 1, [write], 0, None)

    def bytes_of(self, place):
        return self.handles[place.resource], place.first * p.SLOT, place.count * p.SLOT

    def layers_of(self, place):
        return vk.VkImageSubresourceRange(vk.VK_IMAGE_ASPECT_COLOR_BIT, 0, 1, place.first, place.count)

    def view(self, place):
        fields = {"viewType": vk.VK_IMAGE_VIEW_TYPE_2D, "format": vk.VK_FORMAT_R32_UINT}
        return self.create(
            "ImageView", image=self.handles[place.resource], subresourceRange=self.layers_of(place), **fields
        )

    def semaphore(self, name, is_timeline):
        return self.create("Semaphore", pNext=vk.VkSemaphoreTypeCreateInfo(semaphoreType=int(is_timeline)))

    def event(self, number):
        """Each program has new ones, since synchronization validation does not see the host reset one."""
        if number not in self.events:
            self.events[number] = vk.vkCreateEvent(self.device, vk.VkEventCreateInfo(), None)
        return self.events[number]

    def fence(self, number):
        return self.create("Fence")

    def structure(self, masks, generation):
        """Which of a barrier's three arrays it belongs to, and the structure."""
        fields = {"srcAccessMask": masks.src_access, "dstAccessMask": masks.dst_access}
        if generation == 2:
            fields |= {"srcStageMask": masks.src_stages, "dstStageMask": masks.dst_stages}
        suffix = "MemoryBarrier2" if generation == 2 else "MemoryBarrier"
        if masks.place is None:
            return 0, getattr(vk, f"Vk{suffix}")(**fields)
        families = (0, EXTERNAL) if masks.releases else (IGNORED, IGNORED)
        fields |= dict(zip(("srcQueueFamilyIndex", "dstQueueFamilyIndex"), families, strict=True))
        if masks.place.resource in p.BUFFERS:
            fields |= dict(zip(("buffer", "offset", "size"), self.bytes_of(masks.place), strict=True))
            return 1, getattr(vk, f"VkBuffer{suffix}")(**fields)
        fields |= {"image": self.handles[masks.place.resource], "subresourceRange": self.layers_of(masks.place)}
        return 2, getattr(vk, f"VkImage{suffix}")(oldLayout=masks.layouts[0], newLayout=masks.layouts[1], **fields)

    def arrays(self, command):
        structures = [self.structure(each, command.generation) for each in command.masks]
        return [[each for kind, each in structures if kind == wanted] or None for wanted in range(3)]

    def dependency(self, command):
        names = ("pMemoryBarriers", "pBufferMemoryBarriers", "pImageMemoryBarriers")
        return vk.VkDependencyInfo(**dict(zip(names, self.arrays(command), strict=True)))

    def record_barrier(self, commands, barrier):
        self.begin_label(commands, vk.VkDebugUtilsLabelEXT(pLabelName=barrier.label))
        waited = () if barrier.event is None else (1, [self.event(barrier.event)])
        if barrier.generation == 2:
            dependency = self.dependency(barrier)
            vk.vkCmdWaitEvents2(commands, *waited, [dependency]) if waited else vk.vkCmdPipelineBarrier2(
                commands, dependency
            )
        else:
            stages = joined(barrier.masks, "src_stages"), joined(barrier.masks, "dst_stages")
            arrays = [item for own in self.arrays(barrier) for item in (len(own or ()), own)]
            vk.vkCmdWaitEvents(commands, *waited, *stages, *arrays) if waited else vk.vkCmdPipelineBarrier(
                commands, *stages, 0, *arrays
            )
        self.end_label(commands)

    def record_dispatch(self, commands, dispatch):
        kernel, places, arguments, late_set = dispatch
        pipeline, layout, _ = self.kernel(kernel, bool(late_set))
        vk.vkCmdBindPipeline(commands, POINT, pipeline)
        if kernel == "chase":
            buffer, offset, _ = self.bytes_of(places[0])
            # The package's own wrapper drops the result.
            info = vk.VkBufferDeviceAddressInfo(buffer=buffer)
            address = vk.lib.vkGetBufferDeviceAddress(self.device, vk.ffi.addressof(info)) + offset
            vk.vkCmdPushConstants(commands, layout, STAGE, 0, 8, vk.ffi.new("uint64_t*", address))
        else:
            own = self.descriptor_set(kernel, () if late_set else places, late_set)
            vk.vkCmdBindDescriptorSets(commands, POINT, layout, 0, 1, [own], 0, None)
        vk.vkCmdDispatchIndirect(commands, *self.bytes_of(arguments)[:2]) if arguments else vk.vkCmdDispatch(
            commands, 1, 1, 1
        )

    def record_copy(self, commands, copy):
        source, target, layout = copy
        if source.resource in p.BUFFERS and target.resource in p.BUFFERS:
            region = vk.VkBufferCopy(source.first * p.SLOT, target.first * p.SLOT, target.count * p.SLOT)
            vk.vkCmdCopyBuffer(commands, self.handles[source.resource], self.handles[target.resource], 1, [region])
            return
        bytes_, image = (source, target) if source.resource in p.BUFFERS else (target, source)
        layers = vk.VkImageSubresourceLayers(vk.VK_IMAGE_ASPECT_COLOR_BIT, 0, image.first, 1)
        region = vk.VkBufferImageCopy(
            bufferOffset=bytes_.first * p.SLOT, imageSubresource=layers, imageExtent=vk.VkExtent3D(8, 8, 1)
        )
        buffer, handle = self.handles[bytes_.resource], self.handles[image.resource]
        if image is target:
            vk.vkCmdCopyBufferToImage(commands, buffer, handle, layout, 1, [region])
        else:
            vk.vkCmdCopyImageToBuffer(commands, handle, layout, buffer, 1, [region])

    def record_command(self, commands, command):
        match command:
            case p.Dispatch():
                self.record_dispatch(commands, command)
            case p.Barrier():
                self.record_barrier(commands, command)
            case p.Copy():
                self.record_copy(commands, command)
            case p.Fill(target) if target.resource in p.BUFFERS:
                vk.vkCmdFillBuffer(commands, *self.bytes_of(target), 1)
            case p.Fill(target):
                colour = vk.VkClearColorValue(uint32=[2] * 4)
                vk.vkCmdClearColorImage(
                    commands, self.handles[target.resource], p.GENERAL, colour, 1, [self.layers_of(target)]
                )
            case p.SetEvent(event, masks, generation):
                if generation == 2:
                    vk.vkCmdSetEvent2(commands, self.event(event), self.dependency(command))
                else:
                    vk.vkCmdSetEvent(commands, self.event(event), joined(masks, "src_stages"))
            case p.EmptyPass():
                area = vk.VkRect2D(vk.VkOffset2D(0, 0), vk.VkExtent2D(8, 8))
                vk.vkCmdBeginRendering(commands, vk.VkRenderingInfo(renderArea=area, layerCount=1))
                vk.vkCmdEndRendering(commands)
            case p.Execute(secondary):
                vk.vkCmdExecuteCommands(commands, 1, [self.command_buffers[secondary]])

    def record(self, step):
        info = vk.VkCommandBufferAllocateInfo(commandPool=self.pool, level=int(step.is_secondary), commandBufferCount=1)
        commands = self.command_buffers[step.name] = vk.vkAllocateCommandBuffers(self.device, info)[0]
        inherited = vk.VkCommandBufferInheritanceInfo()
        usage = vk.VK_COMMAND_BUFFER_USAGE_SIMULTANEOUS_USE_BIT
        vk.vkBeginCommandBuffer(commands, vk.VkCommandBufferBeginInfo(flags=usage, pInheritanceInfo=inherited))
        for command in step.commands:
            self.record_command(commands, command)
        vk.vkEndCommandBuffer(commands)

    def submit(self, step):
        handles = [self.command_buffers[name] for name in step.command_buffers]
        waits, signals = (
            [self.semaphore(name, value > 0) for name, value, _ in own] for own in (step.waits, step.signals)
        )
        self.fences += 1
        queue, fence = self.queues[step.queue], self.fence(self.fences)
        if step.generation == 2:
            wait_infos, signal_infos = (
                [
                    vk.VkSemaphoreSubmitInfo(semaphore=handle, value=value, stageMask=stages)
                    for handle, (_, value, stages) in zip(*own, strict=True)
                ]
                for own in ((waits, step.waits), (signals, step.signals))
            )
            infos = [vk.VkCommandBufferSubmitInfo(commandBuffer=handle) for handle in handles]
            batch = vk.VkSubmitInfo2(
                pWaitSemaphoreInfos=wait_infos or None,
                pCommandBufferInfos=infos,
                pSignalSemaphoreInfos=signal_infos or None,
            )
            vk.vkQueueSubmit2(queue, 1, [batch], fence)
            return
        values = vk.VkTimelineSemaphoreSubmitInfo(
            pWaitSemaphoreValues=[each[1] for each in step.waits] or None,
            pSignalSemaphoreValues=[each[1] for each in step.signals] or None,
        )
        batch = vk.VkSubmitInfo(
            pNext=values,
            pWaitSemaphores=waits or None,
            pWaitDstStageMask=[each[2] for each in step.waits] or None,
            pCommandBuffers=handles,
            pSignalSemaphores=signals or None,
        )
        vk.vkQueueSubmit(queue, 1, [batch], fence)

    def wait(self, polls):
        while polls:
            try:
                return vk.vkGetFenceStatus(self.device, self.fence(self.fences))
            except vk.VkNotReady:
                continue
        return vk.vkWaitForFences(self.device, 1, [self.fence(self.fences)], True, FOREVER)

    def run(self, steps):
        for step in steps:
            match step:
                case p.Record():
                    self.record(step)
                case p.Submit():
                    self.submit(step)
                case p.Wait(polls):
                    self.wait(polls)
                case p.Signal(name, value):
                    vk.vkSignalSemaphore(
                        self.device, vk.VkSemaphoreSignalInfo(semaphore=self.semaphore(name, True), value=value)
                    )
                case p.Update(late_set, kernel, places):
                    self.write_set(self.descriptor_set(kernel, (), late_set), kernel, places)
        vk.vkDeviceWaitIdle(self.device)
        vk.vkResetFences(self.device, self.fences, [self.fence(number + 1) for number in range(self.fences)])
        for event in self.events.values():
            vk.vkDestroyEvent(self.device, event, None)
        vk.vkFreeCommandBuffers(self.device, self.pool, len(self.command_buffers), list(self.command_buffers.values()))
        self.command_buffers, self.events, self.fences = {}, {}, 0


def main():
    programs, codes, apart = pickle.loads(Path(sys.argv[1]).read_bytes())
    application = vk.VkApplicationInfo(apiVersion=vk.VK_MAKE_VERSION(1, 3, 0))
    instance = vk.vkCreateInstance(
        vk.VkInstanceCreateInfo(pApplicationInfo=application, ppEnabledExtensionNames=["VK_EXT_debug_utils"]), None
    )
    for group in [[each] for each in programs] if apart else [programs]:
        player = Player(instance, codes, f"{group[0][0]}/" if apart else "")
        for name, steps in group:
            player.run(steps)
            print(f"played {name} {zlib.crc32(player.bytes[: 64 * p.SLOT]):08x}", flush=True)
        player.close()
    vk.vkDestroyInstance(instance, None)


if __name__ == "__main__":
    main()
