"""A Vulkan program that does what each line of its input says, answers "done", and ends with the input."""

import ctypes
import os
import sys

from vkpulse.gpu.device import open_device
from vkpulse.gpu.scramble import WORKGROUP_SIZE, scramble_shader

with open_device("scripted") as device:
    kernels = {}
    buffer = device.buffer(WORKGROUP_SIZE * 4)
    print("done", flush=True)
    for verb, *arguments in map(str.split, sys.stdin):
        if verb in ("submit", "flood"):
            name, count = arguments
            if name not in kernels:
                # Kernels are known by their code, and the generator's number is free to differ.
                code = bytearray(scramble_shader())
                code[8] = len(kernels) + 1
                kernels[name] = device.kernel(name, bytes(code), [buffer])
            for _ in range(int(count)):
                with device.submission() as commands:
                    commands.dispatch(kernels[name], 1)
                    # A megabyte of records that never repeat.
                    for _ in range(1000 if verb == "flood" else 0):
                        with commands.label(os.urandom(500).hex()):
                            pass
        elif verb == "compile":
            for _ in range(int(arguments[1])):
                device.kernel(arguments[0], scramble_shader(), [buffer])
        elif verb == "close-descriptors":
            os.closerange(3, 4096)
        elif verb == "fork":
            if (child := os.fork()) == 0:
                ctypes.CDLL(None).exit(0)
            os.waitpid(child, 0)
        print("done", flush=True)
