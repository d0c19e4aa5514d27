"""NVIDIA's CUPTI, as far as PM sampling needs it. Only a child process loads it.

NVIDIA's own Python bindings have PM sampling only from CUPTI 13.3 on, while 13.0 works with every driver from 580.
"""

import ctypes
from collections.abc import Sequence
from ctypes import c_char_p, c_int, c_size_t, c_uint8, c_uint32, c_uint64, c_void_p
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

from vkpulse.errors import VkpulseError
from vkpulse.extras import needing

PACKAGE = "nvidia-cuda-cupti==13.0.*"
INVALID_PARAMETER, OUT_OF_MEMORY, INVALID_METRIC_NAME = 1, 8, 17

_OLDEST_CUDA = 13000
_HOST, _SAMPLER = {"pHostObject": c_void_p}, {"pPmSamplingObject": c_void_p}
_METRICS = {"ppMetricNames": c_void_p, "numMetrics": c_size_t}
_IMAGE = {"pCounterDataImage": c_void_p, "counterDataImageSize": c_size_t}
_CONFIG = {"configImageSize": c_size_t, "pConfigImage": c_void_p}
# Each function takes one structure, which has these members after its size and a null pointer.
_MEMBERS: dict[str, dict[str, Any]] = {
    "ProfilerInitialize": {},
    "DeviceGetChipName": {"deviceIndex": c_size_t, "pChipName": c_char_p},
    "ProfilerHostInitialize": {
        "profilerType": c_int,
        "pChipName": c_char_p,
        "pCounterAvailabilityImage": c_void_p,
        **_HOST,
    },
    "ProfilerHostDeinitialize": _HOST,
    "ProfilerHostConfigAddMetrics": _HOST | _METRICS,
    "ProfilerHostGetConfigImageSize": {**_HOST, "configImageSize": c_size_t},
    "ProfilerHostGetConfigImage": _HOST | _CONFIG,
    "ProfilerHostGetNumOfPasses": {**_CONFIG, "numOfPasses": c_size_t},
    "ProfilerHostEvaluateToGpuValues": {
        **_HOST,
        **_IMAGE,
        "rangeIndex": c_size_t,
        **_METRICS,
        "pMetricValues": c_void_p,
    },
    "PmSamplingGetCounterAvailability": {
        "deviceIndex": c_size_t,
        "counterAvailabilityImageSize": c_size_t,
        "pCounterAvailabilityImage": c_void_p,
    },
    "PmSamplingEnable": {"deviceIndex": c_size_t, **_SAMPLER},
    "PmSamplingDisable": _SAMPLER,
    "PmSamplingSetConfig": {
        **_SAMPLER,
        "configSize": c_size_t,
        "pConfig": c_void_p,
        "hardwareBufferSize": c_size_t,
        "samplingInterval": c_uint64,
        "triggerMode": c_int,
        "hwBufferAppendMode": c_int,
    },
    "PmSamplingStart": _SAMPLER,
    "PmSamplingStop": _SAMPLER,
    "PmSamplingGetCounterDataSize": {
        **_SAMPLER,
        "pMetricNames": c_void_p,
        "numMetrics": c_size_t,
        "maxSamples": c_uint32,
        "counterDataSize": c_size_t,
    },
    "PmSamplingCounterDataImageInitialize": {**_SAMPLER, "counterDataSize": c_size_t, "pCounterData": c_void_p},
    "PmSamplingDecodeData": {**_SAMPLER, **_IMAGE, "decodeStopReason": c_int, "overflow": c_uint8},
    "PmSamplingGetCounterDataInfo": {
        **_IMAGE,
        "numTotalSamples": c_size_t,
        "numPopulatedSamples": c_size_t,
        "numCompletedSamples": c_size_t,
    },
    "PmSamplingCounterDataGetSampleInfo": {
        **_SAMPLER,
        **_IMAGE,
        "sampleIndex": c_size_t,
        "startTimestamp": c_uint64,
        "endTimestamp": c_uint64,
    },
}
STRUCTURES: dict[str, Any] = {
    name: type(name, (ctypes.Structure,), {"_fields_": [("structSize", c_size_t), ("pPriv", c_void_p), *own.items()]})
    for name, own in _MEMBERS.items()
}
_ELSEWHERE = "Use a GPU of your own, from Turing on."
# By CUptiResult.
_CAUSES = {
    **dict.fromkeys((7, 26, 39), "another profiler has the GPU's counters. End it, or pause DCGM's profiling."),
    15: "CUPTI does not fit the NVIDIA driver. Install the driver 580 or newer.",
    27: f"CUPTI cannot sample this GPU. {_ELSEWHERE}",
    **dict.fromkeys((33, 40), "this virtual GPU has none. Ask its host's administrator to enable profiling."),
    35: "NVIDIA's driver keeps them for administrators. Run as root, in a container with CAP_SYS_ADMIN, or load the "
    "module nvidia with NVreg_RestrictProfilingToAdminUsers=0.",
    **dict.fromkeys(range(41, 46), f"CUPTI gives none with MIG, SLI, WSL, mining cards or encryption. {_ELSEWHERE}"),
    46: "this CUPTI does not know the GPU. Install a newer nvidia-cuda-cupti.",
}


class CuptiError(VkpulseError):
    def __init__(self, function: str, result: int) -> None:
        unknown = f"cupti{function} failed with error {result}. Sandboxes and some hosts allow no counters."
        super().__init__(_CAUSES.get(result, unknown))
        self.result = result

    def __reduce__(self) -> tuple[Any, ...]:
        return VkpulseError, self.args


@cache
def _library() -> ctypes.CDLL:
    with needing(PACKAGE, "reading NVIDIA's counters"):
        # Other wheels of NVIDIA's share this folder.
        files = (Path(folder, "libcupti.so.13") for folder in import_module("nvidia.cu13.lib").__path__)
        if not (file := next(filter(Path.exists, files), None)):
            raise ImportError
    try:
        return ctypes.CDLL(str(file))
    except OSError as error:
        raise VkpulseError(f"CUPTI does not load: {error}. Install {PACKAGE} again.") from None


def parameters(function: str, **members: object) -> Any:
    """A member that points to an array takes the array, which the caller keeps alive."""
    structure = STRUCTURES[function]
    last = getattr(structure, structure._fields_[-1][0])
    values = {
        name: ctypes.addressof(each) if isinstance(each, ctypes.Array) else each for name, each in members.items()
    }
    return structure(last.offset + last.size, **values)  # CUPTI refuses a size with the padding at the end


def invoke(structure: Any) -> None:
    function = type(structure).__name__
    if result := getattr(_library(), f"cupti{function}")(ctypes.byref(structure)):
        raise CuptiError(function, result)


def call(function: str, **members: object) -> Any:
    """Returns the structure, with the results in it."""
    invoke(structure := parameters(function, **members))
    return structure


def strings(texts: Sequence[str]) -> "ctypes.Array[c_char_p]":
    return (c_char_p * len(texts))(*(each.encode() for each in texts))


def cuda_devices() -> list[bytes]:
    """Their UUIDs, which are Vulkan's too. No context is made, so nothing runs on a GPU."""
    try:
        cuda = ctypes.CDLL("libcuda.so.1")
    except OSError:
        raise VkpulseError(
            "they need an NVIDIA GPU with its driver's libcuda.so.1. In a container, add 'compute' to "
            "NVIDIA_DRIVER_CAPABILITIES."
        ) from None
    number = c_int()
    if cuda.cuDriverGetVersion(ctypes.byref(number)) or number.value < _OLDEST_CUDA:
        raise VkpulseError(_CAUSES[15])
    _library()
    if result := cuda.cuInit(0) or cuda.cuDeviceGetCount(ctypes.byref(number)):
        raise VkpulseError(f"CUDA finds no GPU (error {result}). Check nvidia-smi and CUDA_VISIBLE_DEVICES.")
    found = []
    for index in range(number.value):
        device, uuid = c_int(), ctypes.create_string_buffer(16)
        cuda.cuDeviceGet(ctypes.byref(device), index)
        cuda.cuDeviceGetUuid_v2(uuid, device)
        found.append(uuid.raw)
    return found
