"""The child process of the checks before an RGP launch: lists the devices, or makes one dispatch on device number N."""

import json
import resource
import sys
from contextlib import ExitStack
from typing import Any

from vkpulse.errors import VkpulseError
from vkpulse.gpu.scramble import WORKGROUP_SIZE, scramble_shader


def _answer(task: str) -> dict[str, Any]:
    # A missing loader is one of the outcomes.
    from vkpulse.gpu.device import Device
    from vkpulse.gpu.instance import Instance
    from vkpulse.gpu.loader import vk, vulkan_errors

    with Instance("vkpulse capture") as instance, vulkan_errors("use the GPU"), ExitStack() as cleanup:
        devices = instance.physical_devices()
        if task == "list":
            return {
                "devices": [
                    {"name": p.deviceName, "vendor": p.vendorID, "product": p.deviceID, "version": p.driverVersion}
                    for p in map(vk.vkGetPhysicalDeviceProperties, devices)
                ]
            }
        device = Device(instance, devices[int(task)], cleanup)
        kernel = device.kernel("probe", scramble_shader(), [device.buffer(WORKGROUP_SIZE * 4)])
        with device.submission() as commands:
            commands.dispatch(kernel, 1)
    return {}


def _main(task: str) -> None:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # RADV aborts on a chip that it cannot trace
    try:
        answer = _answer(task)
    except VkpulseError as error:
        answer = {"error": str(error)}
    print("\n" + json.dumps({"probe": task} | answer))


if __name__ == "__main__":
    _main(sys.argv[1])
