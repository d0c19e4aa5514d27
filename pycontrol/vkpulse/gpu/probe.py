"""The child process of `vkpulse doctor`: tries one task, and prints the outcome as a line of JSON."""

import ctypes
import json
import os
import sys
from contextlib import suppress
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


def _extensions(answer: dict[str, object]) -> None:
    from vkpulse.gpu.instance import Instance, describe
    from vkpulse.gpu.loader import vk

    with Instance("vkpulse capture") as instance:
        answer["devices"] = {
            describe(device).name: {
                "version": ".".join(describe(device).api_version.split(".")[:2]),
                "extensions": [found.extensionName for found in vk.vkEnumerateDeviceExtensionProperties(device, None)],
            }
            for device in instance.physical_devices()
        }


def _libzmq(answer: dict[str, object]) -> None:
    found = {}
    for path in filter(None, (os.environ.get("VKPULSE_LIBZMQ"), "libzmq.so.5")):
        with suppress(OSError):
            if hasattr(library := ctypes.CDLL(path), "zmq_curve_public"):
                found[path] = library
    if not found:
        raise VkpulseError("there is no libzmq.so.5.")
    path, library = next(iter(found.items()))
    version = [ctypes.c_int() for _ in range(3)]
    library.zmq_version(*map(ctypes.byref, version))
    answer["version"] = ".".join(str(part.value) for part in version)
    answer |= {"path": path, "curve": bool(library.zmq_has(b"curve")), "system": "libzmq.so.5" in found}


def _main(task: str) -> None:
    answer: dict[str, object] = {"probe": task}
    try:
        {"describe": _describe, "dispatch": _dispatch, "extensions": _extensions, "libzmq": _libzmq}[task](answer)
    except VkpulseError as error:
        answer["error"] = str(error)
    print("\n" + json.dumps(answer))


if __name__ == "__main__":
    _main(sys.argv[1])
