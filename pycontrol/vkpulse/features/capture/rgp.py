"""Radeon GPU Profiler traces, which RADV takes once the layer has switched its tracing on.

Before a launch, a child process finds out whether RADV can trace here. Afterwards the file's structure is checked.
"""

import os
import struct
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import BinaryIO

from vkpulse.errors import VkpulseError
from vkpulse.features.capture.tool import CaptureError, Tool
from vkpulse.gpu.child import probe

_MIB = 1 << 20
_RADVS_DEFAULT = 32 * _MIB
_LARGEST = 1024 * _MIB
_GROWTH = 4
_SIZE_VARIABLE = "RADV_THREAD_TRACE_BUFFER_SIZE"
_OVERFLOW = "trace buffer was full"  # in the layer's reason


class Rgp(Tool):
    name = "rgp"
    title = "RGP"
    suffix = ".rgp"
    viewer = "AMD's Radeon GPU Profiler"

    _launched_size = _RADVS_DEFAULT

    def check(self, environment: Mapping[str, str]) -> str:
        if self.options.buffer_size is not None and not _MIB <= self.options.buffer_size <= _LARGEST:
            raise VkpulseError("--buffer-size must be between 1MiB and 1GiB.", 2)
        return check_radv({**environment, **self._variables()})

    def launching(self, environment: Mapping[str, str]) -> AbstractContextManager[dict[str, str]]:
        variables = self._variables()
        try:
            self._launched_size = max(int({**environment, **variables}[_SIZE_VARIABLE], 0), _MIB)
        except (KeyError, ValueError):
            self._launched_size = _RADVS_DEFAULT
        return nullcontext(variables)

    def notes(self) -> list[str]:
        if self.options.frame:
            notes = ["RADV starts tracing at a present, so the file will hold the frame after the chosen execution's."]
        else:
            notes = ["RADV traces every submit and waits for it, so the whole program runs slower. One trace is kept."]
        if size := self.options.buffer_size:
            notes.append(f"the trace buffer has {size / _MIB:g} MiB for each shader engine.")
        return notes

    def verify(self, path: Path) -> None:
        verify_rgp(path)

    def retry(self, error: CaptureError) -> "Rgp | None":
        if _OVERFLOW not in str(error) or self._launched_size >= _LARGEST:
            return None
        return Rgp(replace(self.options, buffer_size=min(self._launched_size * _GROWTH, _LARGEST)))

    def _variables(self) -> dict[str, str]:
        variables = {"VKPULSE_RGP_FRAME": str(int(self.options.frame))}
        if size := self.options.buffer_size:
            # A full buffer of cache counters loses the trace just the same.
            variables |= {_SIZE_VARIABLE: str(size), "RADV_CACHE_COUNTERS_BUFFER_SIZE": str(max(size, _RADVS_DEFAULT))}
        return variables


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


_HEADER = struct.Struct("<4sI8xi36x")  # magic, major version, offset of the first chunk
_CHUNK = struct.Struct("<B7xi4x")  # type, size with this header
_MAGIC = b"B00P"
_MAJOR_VERSION = 1
_REQUIRED = {0: "description of the chip", 2: "trace", 9: "shader code"}
_CUT_OFF = "RADV's file is cut off or damaged, as when the program's disk fills up. Make room there, and try again."


def verify_rgp(path: Path) -> None:
    try:
        with path.open("rb") as file:
            types = set(_chunk_types(file))
    except OSError as error:
        raise CaptureError(f"cannot read {path}: {error.strerror}.") from None
    if missing := [content for kind, content in _REQUIRED.items() if kind not in types]:
        raise CaptureError(f"RADV's file has no {' and no '.join(missing)}. Try another kernel, or a newer Mesa.")


def _chunk_types(file: BinaryIO) -> Iterator[int]:
    """Reads only the headers: the file may have gigabytes."""
    end = os.fstat(file.fileno()).st_size
    if end < _HEADER.size:
        raise CaptureError(_CUT_OFF)
    magic, version, offset = _HEADER.unpack(file.read(_HEADER.size))
    if magic != _MAGIC or version != _MAJOR_VERSION:
        raise CaptureError("RADV's file is not in a format that vkpulse knows. Update vkpulse.")
    while offset != end:
        if not _HEADER.size <= offset <= end - _CHUNK.size:
            raise CaptureError(_CUT_OFF)
        file.seek(offset)
        kind, size = _CHUNK.unpack(file.read(_CHUNK.size))
        if size < _CHUNK.size:
            raise CaptureError(_CUT_OFF)
        yield kind
        offset += size
