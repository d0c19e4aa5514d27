"""Doubles ones with the kernel `scale`, and prints a letter for each step: o if that gave exactly 2, else e.

usage: scale_program.py SPIRV one-time|reused|unused-set ROUNDS STEP...
A step is one command buffer, with a dispatch for each of its comma-separated counts. The last one decides the letter.
"""

import struct
import sys
from pathlib import Path

from vkpulse.gpu.description import Binding
from vkpulse.gpu.device import Kernel, open_device
from vkpulse.gpu.instance import vk

SIZE = 256

if __name__ == "__main__":
    spirv, how, rounds, *steps = sys.argv[1:]
    with open_device("scale") as device:
        x, y = (device.buffer(4 * SIZE, mapped=True) for _ in range(2))
        x.memory[:] = struct.pack("f", 1) * SIZE
        y.memory[:] = struct.pack("f", 2) * SIZE  # so that an edit which skips some leaves no trace
        slots = [(0, 0), (0, 1), (1, 0)][: 2 + (how == "unused-set")]
        layout = device.layout([Binding(*slot, "STORAGE_BUFFER") for slot in slots], 4)
        stage = device.shader_stage(vk.VK_SHADER_STAGE_COMPUTE_BIT, Path(spirv).read_bytes(), "main", {})
        whole = [{"pBufferInfo": [vk.VkDescriptorBufferInfo(each.handle, 0, each.size)]} for each in (x, y, x)]
        pipeline = device.pipeline("Compute", "scale", layout, stage=stage)
        kernel = Kernel(pipeline, layout.handle, device.descriptor_sets(layout, whole[: len(slots)]))

        def record(context, step):
            with context as commands:
                commands.bind(kernel)
                for count in map(int, step.split(",")):
                    commands.push(kernel, struct.pack("I", count))
                    vk.vkCmdDispatch(commands.handle, -(-count // 64), 1, 1)
                    commands.barrier()
            return commands.handle

        kept = {step: record(device.recording(), step) for step in steps if how == "reused"}
        letters = ""
        for step in steps * int(rounds):
            if kept:
                device.submit([kept[step]])
            else:
                record(device.submission(), step)
            letters += "o" if struct.unpack_from("f", y.memory)[0] == 2 else "e"
    print("steps", letters)
