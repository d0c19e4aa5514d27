"""Runs a kernel with workgroups of one invocation, on two grids and changing data, and prints a checksum."""

import sys
import zlib
from pathlib import Path

import numpy as np

from vkpulse.gpu.device import open_device

with open_device("chains") as device:
    buffers, checksum = [device.buffer(1024, mapped=True) for _ in range(2)], 0
    hops, ends = (np.frombuffer(each.memory, "u4") for each in buffers)
    kernel = device.kernel("chains", Path(sys.argv[1]).read_bytes(), buffers)
    for length in (1, 2, 4, 4):
        for groups in (256, 128):
            hops[:], ends[:] = np.arange(256) % length != length - 1, 0
            with device.submission() as commands:
                commands.dispatch(kernel, groups)
            checksum = zlib.crc32(ends, checksum)
print("checksum", checksum)
