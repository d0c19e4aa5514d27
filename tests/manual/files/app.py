"""The ./app of the manual's examples: it has the kernels that they name."""

import sys
import time
from itertools import count
from pathlib import Path

from vkpulse.gpu.device import open_device

print("starting", flush=True)
with open_device("app") as device:
    buffers = [device.buffer(1 << 20) for _ in range(2)]
    blur, matmul = (device.kernel(name, Path(f"{name}.spv").read_bytes(), buffers) for name in ("blur", "matmul"))
    for step in count() if "--forever" in sys.argv else range(40):
        with device.submission() as commands, commands.label("frame"):
            for kernel, *groups in ((blur, 4), (blur, 4), (blur, 64, 64) if step % 10 == 9 else (blur, 4), (matmul, 8)):
                commands.dispatch(kernel, *groups)
                commands.barrier()
        time.sleep(0.005)
