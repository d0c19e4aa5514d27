"""The workload of `vkpulse demo`, shaped like a simulation that reads its result back after every step.

The report should find that `solve` costs most, that `smooth` runs at two sizes, and that the GPU waits for the CPU
before each `predict`.
"""

import os
import signal
import struct
import sys
import time

from vkpulse.errors import VkpulseError
from vkpulse.gpu.scramble import ROUNDS_ID, WORKGROUP_SIZE, scramble_shader

_STEPS = 40
_COSTS = {"predict": 1, "smooth": 3, "solve": 6}
_CPU_WORK_SECONDS = 0.003
# Workgroups, and rounds for a cost of 1, by kind of device: a step should take a few milliseconds on each.
_SIZES = {"discrete": (16384, 1000), "integrated": (2048, 100)}
_SMALLEST_SIZE = (128, 60)


def simulate() -> None:
    from vkpulse.gpu.device import open_device  # raises if there is no loader

    with open_device("vkpulse demo") as device:
        groups, rounds = _SIZES.get(device.facts.kind, _SMALLEST_SIZE)
        state = device.buffer(groups * WORKGROUP_SIZE * 4)
        readback = device.buffer(state.size, mapped=True)
        predict, smooth, solve = (
            device.kernel(name, scramble_shader(), [state], {ROUNDS_ID: struct.pack("I", cost * rounds)})
            for name, cost in _COSTS.items()
        )
        with device.submission() as commands, commands.label("initialise"):
            commands.fill(state, 1)
            commands.barrier()
        for _ in range(_STEPS):
            with device.submission() as commands, commands.label("step"):
                commands.dispatch(predict, groups)
                commands.barrier()
                with commands.label("pressure"):
                    for kernel, size in ((smooth, groups), (smooth, groups // 4), (solve, groups)):
                        commands.dispatch(kernel, size)
                        commands.barrier()
                with commands.label("read back"):
                    commands.copy(state, readback)
                    commands.barrier()
            time.sleep(_CPU_WORK_SECONDS)


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGINT])
    try:
        simulate()
    except VkpulseError as error:
        print(f"vkpulse: {error}", file=sys.stderr)
        sys.exit(os.EX_UNAVAILABLE)
