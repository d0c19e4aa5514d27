"""A Vulkan program that makes one submit for each line of its input, such as "blur:4 sum:1", and answers "done".

The number is the dispatch's grid. The argument is how many megabytes of noise its buffer holds.
"""

import os
import sys

from vkpulse.gpu.device import open_device
from vkpulse.gpu.scramble import scramble_shader

with open_device("submit_program") as device:
    kernels = {}
    buffer = device.buffer(int(sys.argv[1]) * 1_000_000, mapped=True)
    buffer.memory[:] = os.urandom(buffer.size)
    for line in sys.stdin:
        with device.submission() as commands:
            for name, groups in (word.split(":") for word in line.split()):
                if name not in kernels:
                    code = bytearray(scramble_shader())
                    code[8] = len(kernels) + 1  # the generator's number, so that the kernels differ
                    kernels[name] = device.kernel(name, bytes(code), [buffer])
                commands.dispatch(kernels[name], int(groups))
                commands.barrier()
        print("done", flush=True)
