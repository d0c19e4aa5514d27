"""The child process of `vkpulse doctor`: tries one task, and prints the outcome as a line of JSON."""

import json
import sys
from dataclasses import asdict

from vkpulse.errors import VkpulseError
from vkpulse.gpu.scramble import WORKGROUP_SIZE, scramble_shader

# The tasks import Vulkan themselves, since a missing loader is one of the outcomes.


def _describe(answer: dict[str, object]) -> None:
    from vkpulse.gpu.instance import Instance, describe
    from vkpulse.gpu.loader import loader_version

    answer["loader"] = loader_version()
    with Instance("vkpulse doctor") as instance:
        answer["devices"] = [asdict(describe(device)) for device in instance.physical_devices()]


def _dispatch(_: dict[str, object]) -> None:
    from vkpulse.gpu.device import open_device

    with open_device("vkpulse doctor") as device:
        kernel = device.kernel("probe", scramble_shader(), [device.buffer(WORKGROUP_SIZE * 4)])
        with device.submission() as commands:
            commands.dispatch(kernel, 1)


def _main(task: str) -> None:
    answer: dict[str, object] = {"probe": task}
    try:
        {"describe": _describe, "dispatch": _dispatch}[task](answer)
    except VkpulseError as error:
        answer["error"] = str(error)
    print("\n" + json.dumps(answer))


if __name__ == "__main__":
    _main(sys.argv[1])
