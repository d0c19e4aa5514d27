"""Finds out before a launch whether RADV can trace here, by letting it try in a child process."""

import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from vkpulse.errors import VkpulseError
from vkpulse.features.capture.rgp_file import verify_rgp
from vkpulse.gpu.child import probe

_AMD = 0x1002
_FIRST_MESA = 25


@dataclass(frozen=True)
class Found:
    name: str
    vendor: int
    product: int
    version: int

    @property
    def mesa(self) -> tuple[int, int, int]:
        return self.version >> 22, self.version >> 12 & 0x3FF, self.version & 0xFFF

    def __str__(self) -> str:
        return f"{self.name} with Mesa {'.'.join(map(str, self.mesa))}"


def check_radv(environment: Mapping[str, str]) -> str:
    """Names the devices that can be traced. All of RADV's must be, since the program may pick any."""
    plain = {name: value for name, value in environment.items() if not name.startswith("MESA_VK_TRACE")}
    plain["VKPULSE_DISABLE"] = "1"
    answer = probe("drivers", plain)
    if "error" in answer:
        raise VkpulseError(f"RGP needs a working Vulkan driver, but {answer['error']}")
    devices = [Found(**device) for device in answer["devices"]]
    radv = {number: device for number, device in enumerate(devices) if "RADV" in device.name}
    if not radv:
        names = ", ".join(dict.fromkeys(device.name for device in devices))
        if any(device.vendor == _AMD for device in devices):
            raise VkpulseError(
                f"RGP needs Mesa's RADV, but another driver runs {names}. Install RADV (Debian: mesa-vulkan-drivers)."
            )
        raise VkpulseError(f"RGP needs an AMD GPU with Mesa's RADV; this machine has {names}. Try RenderDoc.")

    faults = {device: fault for number, device in radv.items() if (fault := _fault(number, device, plain))}
    good = [device for device in radv.values() if device not in faults]
    if faults:
        remedy = ""
        if good:
            select = f"MESA_VK_DEVICE_SELECT='{good[0].vendor:04x}:{good[0].product:04x}!'"
            remedy = f" To leave the program only {good[0].name}, set {select}."
        raise VkpulseError(next(iter(faults.values())) + remedy)
    return ", ".join(dict.fromkeys(map(str, good)))


def _fault(number: int, device: Found, environment: Mapping[str, str]) -> str | None:
    if device.mesa[0] < _FIRST_MESA:
        return f"RGP needs Mesa {_FIRST_MESA}.0 or newer, but found {device}. Update Mesa."
    try:
        with tempfile.TemporaryDirectory(prefix="vkpulse-rgp-") as folder:
            # RADV puts "/tmp/" before the name.
            name = "../" * len(Path("/tmp").resolve().parts) + f"{Path(folder).resolve()}/trial"
            tracing = {"MESA_VK_TRACE": "rgp", "MESA_VK_TRACE_PER_SUBMIT": "1", "MESA_PROCESS_NAME": name}
            answer = probe("dispatch", {**environment, **tracing}, number)
            if "error" not in answer and (files := sorted(Path(folder).iterdir())):
                verify_rgp(files[-1])
                return None
    except OSError as error:
        return f"cannot make a folder for RADV's trial file: {error.strerror}. Set TMPDIR to one with room."
    return _explain(device, answer.get("error"), answer["stderr"])


def _explain(device: Found, error: str | None, said: str) -> str | None:
    if "hardware not supported" in said:
        return (
            f"RADV cannot trace {device}, and would abort the program. "
            "It needs GCN 3 or later, and for a new chip a newer Mesa."
        )
    if "power_dpm_force_performance_level" in said:
        return (
            f"RADV will not trace {device.name} at its present power level. As root, write profile_peak to "
            "/sys/class/drm/card*/device/power_dpm_force_performance_level."
        )
    if "too small" in said:
        return None  # tracing works, and the retry sees to the size
    if error and "Failed to allocate" in said:
        return (
            f"{device.name} has too little memory for a trace buffer of this size on each shader engine. "
            "Give a smaller --buffer-size, and choose a submit with less work."
        )
    if error:
        return f"with tracing on for {device.name}, {error} Another profiler may be holding the GPU."
    return f"RADV wrote no trace of a test dispatch on {device}. This Mesa may be built without libelf; try another."
