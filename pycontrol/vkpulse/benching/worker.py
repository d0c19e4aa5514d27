"""The child process, which alone touches the driver. It takes plans and answers each."""

import os
import resource
import sys
import threading
import time
from contextlib import ExitStack
from multiprocessing.connection import Connection

from vkpulse.errors import VkpulseError

_LOST = (
    "the device was lost while {}. It may reach outside its buffers, or run so long that the driver reset the GPU. "
    "Try larger buffers, --robust, or fewer --groups."
)


class _Worker:
    def __init__(self, parent: Connection) -> None:
        self._parent = parent
        self._step = "starting"

    def doing(self, step: str, subject: str) -> None:
        self._step = f"{step} {subject}"
        self._parent.send((step, subject))

    def serve(self, wanted: str, robust: bool) -> None:
        # A missing loader is one of the outcomes.
        from vkpulse.benching.checking import check_outputs
        from vkpulse.benching.limits import check
        from vkpulse.benching.measuring import Rules, measure
        from vkpulse.benching.results import Answer
        from vkpulse.benching.rig import Rig
        from vkpulse.gpu.device import Device
        from vkpulse.gpu.features import Features
        from vkpulse.gpu.instance import Instance, describe
        from vkpulse.gpu.loader import vk, vulkan_errors

        instance = Instance("vkpulse bench", newest=True)
        with vulkan_errors("use the GPU"):
            physical = instance.find_device(wanted)
        while True:
            plan = self._parent.recv()
            features = Features(instance, physical, robust=robust)
            for program in plan.programs:
                if lacks := features.require(program.variant.code):
                    raise VkpulseError(
                        f"{program.variant.name} cannot run on {describe(physical).name}: the device lacks "
                        f"{', '.join(lacks)}. Pick another with --device."
                    )
            with ExitStack() as cleanup:
                with vulkan_errors("use the GPU"):
                    device = Device(instance, physical, cleanup, features)
                if not device.facts.timestamp_bits[device.family] or not 0 < device.facts.timestamp_period_ns < 1e9:
                    raise VkpulseError(
                        f"{device.facts.name} has no timestamps, which bench needs. Pick another with --device."
                    )
                for program in plan.programs:
                    check(program, device)
                try:
                    rig = Rig(device, plan, self.doing)
                    seen = check_outputs(rig, plan)
                    rules = Rules(len(plan.programs), plan.seconds, plan.floor, plan.strict_time, plan.cold)
                    measurement = measure(rig, rules, sum(each.seconds for each in seen), time.monotonic)
                except vk.VkErrorDeviceLost:
                    self.fail(VkpulseError(_LOST.format(self._step)))
                except (vk.VkErrorOutOfDeviceMemory, vk.VkErrorOutOfHostMemory, MemoryError):
                    self.fail(VkpulseError(f"memory ran out while {self._step}. Give smaller buffers."))
                except (vk.VkError, vk.VkException, KeyError) as error:  # the last for a result that is too new
                    cause = f"{type(error).__name__} {error}".strip()
                    self.fail(VkpulseError(f"the driver failed while {self._step}: {cause}. Check it with spirv-val."))
                self._parent.send(Answer(device.facts.name, measurement, seen))

    def fail(self, error: VkpulseError) -> None:
        """Destroys nothing: on a lost device that may hang."""
        self._parent.send(error)
        os._exit(1)


def _end_with_parent() -> None:
    """Even if it is killed while a shader of ours hangs."""
    os.read(sys.stdin.fileno(), 1)
    os._exit(0)


def _main(descriptor: str, wanted: str, robust: str) -> None:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    threading.Thread(target=_end_with_parent, daemon=True).start()
    worker = _Worker(Connection(int(descriptor)))
    try:
        worker.serve(wanted, bool(robust))
    except VkpulseError as error:
        worker.fail(error)


if __name__ == "__main__":
    _main(*sys.argv[1:])
