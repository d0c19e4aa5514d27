"""Vulkan's C interface with dicts for structures and lists for arrays, and a device to run kernels on."""

import hashlib
import os
import subprocess
from pathlib import Path

import numpy as np
import vulkan
from vulkan import ffi
from vulkan import lib as vk

NULL = ffi.NULL
COMPUTE = vk.VK_SHADER_STAGE_COMPUTE_BIT
POINT = vk.VK_PIPELINE_BIND_POINT_COMPUTE
STORAGE = vk.VK_DESCRIPTOR_TYPE_STORAGE_BUFFER
EVERYTHING = vk.VK_PIPELINE_STAGE_ALL_COMMANDS_BIT
ANY_ACCESS = vk.VK_ACCESS_MEMORY_READ_BIT | vk.VK_ACCESS_MEMORY_WRITE_BIT
FOREVER = 2**64 - 1

_LOADER = ffi.dlopen("libvulkan.so.1")
_EXTENSIONS = {
    "VK_KHR_push_descriptor": None,
    "VK_KHR_maintenance6": "VkPhysicalDeviceMaintenance6FeaturesKHR",
    "VK_EXT_descriptor_buffer": "VkPhysicalDeviceDescriptorBufferFeaturesEXT",
    "VK_EXT_shader_object": "VkPhysicalDeviceShaderObjectFeaturesEXT",
}
_kept = []


def new(type_, **fields):
    """A pointer to a structure."""
    return array(ffi.typeof(type_), [fields])


def array(type_, items):
    _kept.append(made := ffi.new(f"{type_.cname}[]", max(len(items), 1)))
    for index, item in enumerate(items):
        if isinstance(item, dict):
            _fill(made[index], type_, item)
        else:
            made[index] = _converted(type_, item)
    return made


def _fill(structure, type_, values):
    """A list also sets the count that last precedes it."""
    count = None
    for name, field in type_.fields:
        value = values.get(name)
        if name == "sType":
            structure.sType = getattr(vulkan, type_.cname.removeprefix("struct "))().sType
        elif isinstance(value, dict) and field.type.kind != "pointer":
            _fill(getattr(structure, name), field.type, value)
        elif value is not None:
            setattr(structure, name, _converted(field.type, value))
            if isinstance(value, list) and field.type.kind == "pointer" and count not in (None, *values):
                setattr(structure, count, len(value))
        count = name if name.endswith("Count") else count
    assert values.keys() <= dict(type_.fields).keys(), values


def _converted(type_, value):
    if type_.kind != "pointer":
        return value
    if isinstance(value, bytes):
        _kept.append(text := ffi.new("char[]", value))
        return ffi.cast(type_, text)
    if isinstance(value, dict | list):
        return array(type_.item, value if isinstance(value, list) else [value])
    return NULL if value is None else value


def _call(address, name):
    function = ffi.cast(f"PFN_vk{name}", address)

    def call(*arguments):
        result = function(*map(_converted, ffi.typeof(function).args, arguments))
        assert ffi.typeof(function).result.kind != "enum" or result == 0, (name, result)
        return result

    return call


class Gpu:
    """`gpu.CmdDispatch(...)` calls vkCmdDispatch. All the features of Vulkan 1.3 that the device has are on."""

    def __init__(self, instance_extensions=(b"VK_EXT_debug_utils",)):
        self.handle, self._made = None, []
        self.instance = NULL
        instance = ffi.new("VkInstance*")
        application = {"apiVersion": vulkan.VK_MAKE_VERSION(1, 3, 0)}
        info = {"pApplicationInfo": application, "ppEnabledExtensionNames": [*instance_extensions]}
        self.CreateInstance(info, None, instance)
        self.instance = instance[0]
        self.physical = self._list("EnumeratePhysicalDevices", "VkPhysicalDevice", self.instance)[0]
        offered = self._list("EnumerateDeviceExtensionProperties", "VkExtensionProperties", self.physical, None)
        self.extensions = _EXTENSIONS.keys() & {ffi.string(each.extensionName).decode() for each in offered}
        self.is_new = self.extensions == _EXTENSIONS.keys()

        chain = self.features = new("VkPhysicalDeviceVulkan12Features")
        for name in ("VkPhysicalDeviceVulkan13Features", *filter(None, map(_EXTENSIONS.get, self.extensions))):
            chain = new(name, pNext=chain)
        self.GetPhysicalDeviceFeatures2(self.physical, chain := new("VkPhysicalDeviceFeatures2", pNext=chain))
        family = self._list("GetPhysicalDeviceQueueFamilyProperties", "VkQueueFamilyProperties", self.physical)[0]
        info = {
            "pNext": chain,
            "pQueueCreateInfos": [{"pQueuePriorities": [1.0] * min(family.queueCount, 2)}],
            "ppEnabledExtensionNames": [name.encode() for name in self.extensions],
        }
        self.CreateDevice(self.physical, info, None, device := ffi.new("VkDevice*"))
        self.handle = device[0]
        self.queue = self.queue_at(0)
        self.pool = self.create("CommandPool")

    def queue_at(self, index):
        self.GetDeviceQueue(self.handle, 0, index, queue := ffi.new("VkQueue*"))
        return queue[0]

    def __getattr__(self, name):
        return _call(_LOADER.vkGetInstanceProcAddr(self.instance, f"vk{name}".encode()), name)

    def _list(self, command, item, *arguments):
        getattr(self, command)(*arguments, count := ffi.new("uint32_t*"), None)
        _kept.append(items := ffi.new(f"{item}[]", count[0]))
        getattr(self, command)(*arguments, count, items)
        return list(items)

    def create(self, kind, **info):
        getattr(self, f"Create{kind}")(self.handle, info, None, made := ffi.new(f"Vk{kind}*"))
        return self.own(f"Destroy{kind}", made[0])

    def own(self, destroy, handle):
        self._made.append((destroy, handle))
        return handle

    def disown(self, handle):
        """Returns the command that destroys it."""
        (entry,) = (each for each in self._made if each[1] is handle)
        self._made = [each for each in self._made if each is not entry]
        return entry[0]

    def destroy(self, handle):
        getattr(self, self.disown(handle))(self.handle, handle, None)

    def close(self):
        for destroy, handle in reversed(self._made):
            getattr(self, destroy)(self.handle, handle, None)
        self.DestroyDevice(self.handle, None)
        self.DestroyInstance(self.instance, None)

    def memory(self, kind, handle, flags=0):
        getattr(self, f"Get{kind}MemoryRequirements")(self.handle, handle, needs := new("VkMemoryRequirements"))
        self.GetPhysicalDeviceMemoryProperties(self.physical, offered := new("VkPhysicalDeviceMemoryProperties"))
        types = enumerate(offered[0].memoryTypes)
        index = next(i for i, each in types if needs[0].memoryTypeBits >> i & 1 and each.propertyFlags & flags == flags)
        addressable = new("VkMemoryAllocateFlagsInfo", flags=vk.VK_MEMORY_ALLOCATE_DEVICE_ADDRESS_BIT)
        info = {"pNext": addressable, "allocationSize": needs[0].size, "memoryTypeIndex": index}
        self.AllocateMemory(self.handle, info, None, memory := ffi.new("VkDeviceMemory*"))
        getattr(self, f"Bind{kind}Memory")(self.handle, handle, memory[0], 0)
        return self.own("FreeMemory", memory[0])

    def buffer(self, size=8192, usage=0):
        """Its words start as 0, 1, 2 and so on. It cannot be a copy's source."""
        usage |= vk.VK_BUFFER_USAGE_STORAGE_BUFFER_BIT | vk.VK_BUFFER_USAGE_SHADER_DEVICE_ADDRESS_BIT
        handle = self.create("Buffer", size=size, usage=usage)
        coherent = vk.VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | vk.VK_MEMORY_PROPERTY_HOST_COHERENT_BIT
        memory = self.memory("Buffer", handle, coherent)
        self.MapMemory(self.handle, memory, 0, size, 0, mapped := ffi.new("void**"))
        words = np.frombuffer(ffi.buffer(mapped[0], size), np.uint32)
        words[:] = np.arange(len(words), dtype=np.uint32)
        return Buffer(handle, memory, words, self.GetBufferDeviceAddress(self.handle, {"buffer": handle}))

    def image(self, format_, side, usage, levels=1, samples=1, **more):
        info = {"imageType": 1, "extent": {"width": side, "height": side, "depth": 1}, "arrayLayers": 1} | more
        image = self.create("Image", format=format_, mipLevels=levels, samples=samples, usage=usage, **info)
        self.image_memory = self.memory("Image", image)  # of the latest
        return image

    def view(self, image, format_, level=0, levels=1, **more):
        part = subresources(level, levels)
        return self.create("ImageView", image=image, viewType=1, format=format_, subresourceRange=part, **more)

    def set_layout(self, *bindings, flags=0, binding_flags=None):
        """Each binding is a type, or a dict."""
        plain = {"descriptorCount": 1, "stageFlags": COMPUTE}
        described = [
            plain | {"binding": number} | (each if isinstance(each, dict) else {"descriptorType": each})
            for number, each in enumerate(bindings)
        ]
        chain = binding_flags and new("VkDescriptorSetLayoutBindingFlagsCreateInfo", pBindingFlags=binding_flags)
        return self.create("DescriptorSetLayout", pNext=chain, flags=flags, pBindings=described)

    def set(self, layout, chain=None):
        sizes = [
            {"type": type_, "descriptorCount": 64} for type_ in (*range(10), vk.VK_DESCRIPTOR_TYPE_INLINE_UNIFORM_BLOCK)
        ]
        pool = self.create(
            "DescriptorPool",
            pNext=new("VkDescriptorPoolInlineUniformBlockCreateInfo", maxInlineUniformBlockBindings=1),
            flags=vk.VK_DESCRIPTOR_POOL_CREATE_UPDATE_AFTER_BIND_BIT,
            maxSets=1,
            pPoolSizes=sizes,
        )
        info = {"pNext": chain, "descriptorPool": pool, "pSetLayouts": [layout]}
        self.AllocateDescriptorSets(self.handle, info, made := ffi.new("VkDescriptorSet*"))
        return made[0]

    def update(self, set_, *writes, copies=()):
        self.UpdateDescriptorSets(
            self.handle, len(writes), [each | {"dstSet": set_} for each in writes], len(copies), list(copies)
        )

    def layout(self, *sets):
        return self.create("PipelineLayout", pSetLayouts=list(sets), pPushConstantRanges=[PUSHED])

    def pipeline(self, name, source, layout, flags=0):
        code = compiled(source)
        module = self.create("ShaderModule", codeSize=len(code), pCode=code)
        info = {"flags": flags, "stage": {"stage": COMPUTE, "module": module, "pName": b"main"}, "layout": layout}
        self.CreateComputePipelines(self.handle, None, 1, info, None, made := ffi.new("VkPipeline*"))
        self.destroy(module)
        return self.named(vk.VK_OBJECT_TYPE_PIPELINE, self.own("DestroyPipeline", made[0]), name)

    def named(self, type_, handle, name):
        info = {"objectType": type_, "objectHandle": int(ffi.cast("uintptr_t", handle)), "pObjectName": name.encode()}
        self.SetDebugUtilsObjectNameEXT(self.handle, info)
        return handle

    def begin(self, flags=0, inheritance=None):
        info = {"commandPool": self.pool, "level": int(inheritance is not None), "commandBufferCount": 1}
        self.AllocateCommandBuffers(self.handle, info, made := ffi.new("VkCommandBuffer*"))
        self.BeginCommandBuffer(made[0], {"flags": flags, "pInheritanceInfo": inheritance})
        return made[0]

    def barrier(self, commands):
        everything = {"srcAccessMask": ANY_ACCESS, "dstAccessMask": ANY_ACCESS | vk.VK_ACCESS_HOST_READ_BIT}
        later = EVERYTHING | vk.VK_PIPELINE_STAGE_HOST_BIT
        self.CmdPipelineBarrier(commands, EVERYTHING, later, 0, 1, everything, 0, None, 0, None)

    def transition(self, commands, image, old, layout, level=0, levels=1, families=(0, 0), **more):
        barrier = {
            "srcQueueFamilyIndex": families[0],
            "dstQueueFamilyIndex": families[1],
            "image": image,
            "oldLayout": old,
            "newLayout": layout,
            "subresourceRange": subresources(level, levels) | more,
        }
        barrier |= {"srcAccessMask": ANY_ACCESS, "dstAccessMask": ANY_ACCESS}
        self.CmdPipelineBarrier(commands, EVERYTHING, EVERYTHING, 0, 0, None, 0, None, 1, barrier)

    def end(self, commands):
        self.barrier(commands)
        self.EndCommandBuffer(commands)

    def submit(self, *commands):
        fence = self.create("Fence")
        self.QueueSubmit(self.queue, 1, {"pCommandBuffers": list(commands)}, fence)
        self.WaitForFences(self.handle, 1, [fence], True, FOREVER)


class Buffer:
    def __init__(self, handle, memory, words, address):
        self.handle, self.memory, self.words, self.address = handle, memory, words, address

    def range(self, offset, size=256):
        return {"buffer": self.handle, "offset": offset, "range": size}


PUSHED = {"stageFlags": COMPUTE, "size": 8}


def subresources(level=0, levels=1):
    return {"aspectMask": vk.VK_IMAGE_ASPECT_COLOR_BIT, "baseMipLevel": level, "levelCount": levels, "layerCount": 1}


def compiled(source):
    """Kept in the folder that SHADER_CACHE names."""
    path = Path(os.environ["SHADER_CACHE"], f"{hashlib.sha256(source.encode()).hexdigest()}.spv")
    if not path.exists():
        command = ["glslangValidator", "--quiet", "--target-env", "vulkan1.2", "--stdin", "-S", "comp", "-o", path]
        subprocess.run(command, input=f"#version 460\n{source}", text=True, check=True)
    return path.read_bytes()
