"""Prints, for each case, what its dispatches wrote: {case: [[mark, workgroup size, words written], ...]}.

A real winner writes what its original does. Here each shader leaves its own mark, so that a test sees which one ran.
"""

import json
import struct
import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "snapshot"))

from plain_vulkan import COMPUTE, POINT, PUSHED, STORAGE, Gpu, compiled, ffi
from vulkan import lib as vk

SLOT = 256  # words for each dispatch
ORIGINAL, OTHER = 1, 2  # marks
CHECKED, ALSO_CHECKED, UNCHECKED = 10, 11, 12  # values of the push constant `shape`


def source(workgroup_size):
    return f"""layout(local_size_x = {workgroup_size}) in;
layout(constant_id = 3) const uint MARK = 0;
layout(push_constant) uniform Pushed {{ uint shape; uint first; }};
layout(binding = 0) buffer Words {{ uint words[]; }};
void main() {{ words[first + gl_GlobalInvocationID.x] = shape << 16 | MARK << 8 | gl_WorkGroupSize.x; }}
"""


class Cases:
    def __init__(self):
        gpu = self.gpu = Gpu()
        self.code = compiled(source(32))
        self.output, self.grid = gpu.buffer(64 * SLOT), gpu.buffer(usage=vk.VK_BUFFER_USAGE_INDIRECT_BUFFER_BIT)
        self.grid.words[:3] = 2, 1, 1
        self.set_layout = gpu.set_layout(STORAGE)
        self.layout, self.set = gpu.layout(self.set_layout), gpu.set(self.set_layout)
        gpu.update(self.set, {"descriptorType": STORAGE, "pBufferInfo": [self.output.range(0, 64 * SLOT)]})
        self.original, self.other = self.pipelines(ORIGINAL, OTHER)

    def stage(self, mark):
        entry = {"constantID": 3, "offset": 4, "size": 4}
        values = {"pMapEntries": [entry], "dataSize": 8, "pData": struct.pack("2I", 99, mark)}
        return {"stage": COMPUTE, "pName": b"main", "pSpecializationInfo": values}

    def pipelines(self, *marks):
        """In one call. Their module is gone before they are used."""
        gpu = self.gpu
        module = gpu.create("ShaderModule", codeSize=len(self.code), pCode=self.code)
        common = {"flags": vk.VK_PIPELINE_CREATE_DISPATCH_BASE_BIT, "layout": self.layout}
        infos = [common | {"stage": self.stage(mark) | {"module": module}} for mark in marks]
        gpu.CreateComputePipelines(gpu.handle, None, len(marks), infos, None, made := ffi.new("VkPipeline[2]"))
        gpu.destroy(module)
        return [gpu.own("DestroyPipeline", made[index]) for index in range(len(marks))]

    def begin(self, pipeline, **how):
        commands = self.gpu.begin(**how)
        self.use(commands, pipeline)
        return commands

    def use(self, commands, pipeline):
        self.gpu.CmdBindDescriptorSets(commands, POINT, self.layout, 0, 1, [self.set], 0, None)
        if pipeline:
            self.gpu.CmdBindPipeline(commands, POINT, pipeline)

    def dispatch(self, commands, shape=CHECKED, groups=2, base=None, indirect=False):
        """Pushes in two parts, and keeps the earlier shape if there is none."""
        gpu = self.gpu
        if shape is not None:
            gpu.CmdPushConstants(commands, self.layout, COMPUTE, 0, 4, struct.pack("I", shape))
        gpu.CmdPushConstants(commands, self.layout, COMPUTE, 4, 4, struct.pack("I", self.slots * SLOT))
        self.slots += 1
        if indirect:
            gpu.CmdDispatchIndirect(commands, self.grid.handle, 0)
        elif base is not None:
            gpu.CmdDispatchBase(commands, base, 0, 0, groups, 1, 1)
        else:
            gpu.CmdDispatch(commands, groups, 1, 1)
        gpu.barrier(commands)

    def submit(self, commands):
        self.gpu.end(commands)
        self.gpu.submit(commands)

    def run(self, name):
        self.output.words[:] = self.slots = 0
        getattr(self, name)()
        written = [slot[slot > 0] for slot in self.output.words.reshape(-1, SLOT)[: self.slots]]
        assert all(len(set(words)) == 1 for words in written)
        return [[int(words[0]) >> 8 & 255, int(words[0]) & 255, len(words)] for words in written]

    def shapes(self):
        commands = self.begin(self.original)
        self.each_shape(commands)
        self.submit(commands)

    def each_shape(self, commands):
        for shape, groups in ((CHECKED, 2), (None, 2), (UNCHECKED, 2), (ALSO_CHECKED, 2), (CHECKED, 2), (CHECKED, 3)):
            self.dispatch(commands, shape, groups)

    def binds(self):
        commands = self.begin(None)
        for pipeline in (self.original, self.other, self.original, self.original):
            self.gpu.CmdBindPipeline(commands, POINT, pipeline)
            self.dispatch(commands)
        self.submit(commands)

    def commands(self):
        commands = self.begin(self.original)
        for how in ({}, {"indirect": True}, {"base": 0}, {"base": 1}, {"base": 2}):
            self.dispatch(commands, **how)
        self.submit(commands)

    def secondaries(self):
        secondary = self.begin(self.original, inheritance={})
        self.dispatch(secondary)
        self.dispatch(secondary, UNCHECKED)
        self.gpu.end(secondary)
        commands = self.begin(self.original)
        self.dispatch(commands)
        self.gpu.CmdExecuteCommands(commands, 1, [secondary])
        self.use(commands, self.original)
        self.dispatch(commands)
        self.submit(commands)

    def reuse(self):
        """Recorded anew, and then submitted twice."""
        commands = self.begin(self.original)
        self.dispatch(commands)
        self.gpu.end(commands)
        self.gpu.ResetCommandPool(self.gpu.handle, self.gpu.pool, 0)
        self.gpu.BeginCommandBuffer(commands, {})
        self.slots = 0
        self.use(commands, self.original)
        self.dispatch(commands)
        self.dispatch(commands, UNCHECKED)
        self.submit(commands)
        self.output.words[:] = 0
        self.gpu.submit(commands)

    def recycled_handle(self):
        self.gpu.destroy(*self.pipelines(ORIGINAL))
        self.dispatch(commands := self.begin(*self.pipelines(OTHER)))
        self.submit(commands)

    def shader_object(self):
        gpu = self.gpu
        info = self.stage(ORIGINAL) | {"codeType": 1, "codeSize": len(self.code), "pCode": self.code}
        info |= {"pSetLayouts": [self.set_layout], "pPushConstantRanges": [PUSHED]}
        gpu.CreateShadersEXT(gpu.handle, 1, info, None, made := ffi.new("VkShaderEXT*"))
        commands = self.begin(self.other)
        gpu.CmdBindShadersEXT(commands, 1, [COMPUTE], [gpu.own("DestroyShaderEXT", made[0])])
        self.each_shape(commands)
        self.submit(commands)


if __name__ == "__main__":
    cases = Cases()
    names = ["shapes", "binds", "commands", "secondaries", "reuse", "recycled_handle"]
    print(json.dumps({name: cases.run(name) for name in sys.argv[1:] or names + ["shader_object"] * cases.gpu.is_new}))
    cases.gpu.close()
