"""The workload of `vkpulse demo`, shaped like a simulation that reads its result back after every step.

The report should find that `solve` costs most, that `smooth` runs at two sizes, and that the GPU waits for the CPU
before each `predict`. In `solve`, one invocation does the work of its whole workgroup.
"""

import os
import signal
import struct
import sys
import time
from pathlib import Path

from vkpulse.errors import VkpulseError
from vkpulse.gpu.scramble import ROUNDS_ID, WORKGROUP_SIZE, scramble_shader

# Compiled by `glslangValidator -V -g NAME.comp -o NAME.spv`, so that the demo needs no compiler.
SHADERS = Path(__file__).with_name("demo_shaders")

_STEPS = 40
_COSTS = {"predict": 1, "smooth": 3, "solve": 16}
_CPU_WORK_SECONDS = 0.002
# Workgroups, and rounds for a cost of 1, by kind of device: a step should take a few milliseconds on each.
_SIZES = {"discrete": (16384, 1000), "integrated": (2048, 100)}
_SMALLEST_SIZE = (128, 60)


def simulate() -> None:
    from vkpulse.gpu.device import open_device  # raises if there is no loader

    with open_device("vkpulse demo") as device:
        groups, rounds = _SIZES.get(device.facts.kind, _SMALLEST_SIZE)
        state = device.buffer(groups * WORKGROUP_SIZE * 4)
        readback = device.buffer(state.size, mapped=True)
        # The flaw multiplies the cost by the lanes of a subgroup.
        flawed = "solve", (SHADERS / "solve.spv").read_bytes(), 8 if device.facts.kind == "cpu" else 32
        shaders = ("predict", scramble_shader(), 1), ("smooth", scramble_shader(), 1), flawed
        predict, smooth, solve = (
            device.kernel(name, code, [state], {ROUNDS_ID: struct.pack("I", _COSTS[name] * rounds // lanes)})
            for name, code, lanes in shaders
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
