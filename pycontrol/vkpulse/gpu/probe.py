"""Small tasks that show what works here, for `doctor` and `capture`. `child.probe` runs them."""

import ctypes
import json
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict

from vkpulse.errors import VkpulseError
from vkpulse.gpu.scramble import WORKGROUP_SIZE, scramble_shader

# The tasks import Vulkan themselves, since a missing loader is one of the outcomes.


def _describe(found: dict[str, object]) -> None:
    from vkpulse.gpu.instance import Instance, describe, loader_version

    found["loader"] = loader_version()
    with Instance("vkpulse doctor") as instance:
        found["devices"] = [asdict(describe(device)) for device in instance.physical_devices()]


def _drivers(found: dict[str, object]) -> None:
    from vkpulse.gpu.instance import Instance, vk

    with Instance("vkpulse capture") as instance:
        found["devices"] = [
            {"name": p.deviceName, "vendor": p.vendorID, "product": p.deviceID, "version": p.driverVersion}
            for p in map(vk.vkGetPhysicalDeviceProperties, instance.physical_devices())
        ]


def _dispatch(_: dict[str, object], number: int = 0) -> None:
    from vkpulse.gpu.device import open_device

    with open_device("vkpulse doctor", number) as device:
        kernel = device.kernel("probe", scramble_shader(), [device.buffer(WORKGROUP_SIZE * 4)])
        with device.submission() as commands:
            commands.dispatch(kernel, 1)


def _extensions(found: dict[str, object]) -> None:
    from vkpulse.gpu.instance import Instance, describe, vk

    with Instance("vkpulse capture") as instance:
        found["devices"] = {
            describe(device).name: {
                "version": ".".join(describe(device).api_version.split(".")[:2]),
                "extensions": [each.extensionName for each in vk.vkEnumerateDeviceExtensionProperties(device, None)],
            }
            for device in instance.physical_devices()
        }


def _libzmq(found: dict[str, object]) -> None:
    libraries = {}
    for path in filter(None, (os.environ.get("VKPULSE_LIBZMQ"), "libzmq.so.5")):
        with suppress(OSError):
            if hasattr(library := ctypes.CDLL(path), "zmq_curve_public"):
                libraries[path] = library
    if not libraries:
        raise VkpulseError("there is no libzmq.so.5.")
    path, library = next(iter(libraries.items()))
    version = [ctypes.c_int() for _ in range(3)]
    library.zmq_version(*map(ctypes.byref, version))
    found["version"] = ".".join(str(part.value) for part in version)
    found |= {"path": path, "curve": bool(library.zmq_has(b"curve")), "system": "libzmq.so.5" in libraries}


_TASKS: dict[str, Callable[..., None]] = {
    task.__name__.lstrip("_"): task for task in (_describe, _drivers, _dispatch, _extensions, _libzmq)
}


def answer(task: str, *arguments: object) -> dict[str, object]:
    """What the task found out before any error is kept."""
    found: dict[str, object] = {"probe": task}
    try:
        _TASKS[task](found, *arguments)
    except VkpulseError as error:
        found["error"] = str(error)
    return found


if __name__ == "__main__":
    print(json.dumps(answer(sys.argv[1])))
