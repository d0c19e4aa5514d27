"""What works on this machine. Only a child loads Vulkan, since a broken driver may crash or hang."""

from collections.abc import Iterator, Mapping
from enum import Enum
from pathlib import Path
from typing import NamedTuple

from vkpulse.errors import VkpulseError
from vkpulse.features.capture.tools import TOOLS
from vkpulse.features.counters.session import Cupti
from vkpulse.features.explain.hardware import why_no_counters
from vkpulse.features.profile.analysis import analyse
from vkpulse.gpu.child import probe
from vkpulse.gpu.description import DeviceFacts
from vkpulse.shaders.commands import choose_compiler, find_program
from vkpulse.shaders.source import Source
from vkpulse.substitution.substitutes import NVIDIA
from vkpulse.target import manifests
from vkpulse.target.environment import DRIVER_VARIABLES, LIBRARY_NAME, layer_folder, profiling_environment, search_paths
from vkpulse.target.parts import Parts
from vkpulse.trace import open_trace


class Verdict(Enum):
    OK = "ok"
    NOTE = "note"
    FAIL = "FAIL"


class Check(NamedTuple):
    verdict: Verdict
    subject: str
    finding: str
    remedy: str = ""

    @property
    def failed(self) -> bool:
        return self.verdict is Verdict.FAIL


def run_checks(environment: Mapping[str, str]) -> Iterator[Check]:
    vulkan = list(_check_vulkan(environment))
    yield from vulkan
    try:
        library = layer_folder() / LIBRARY_NAME
        yield Check(Verdict.OK, "layer", str(library))
        for other in layer_folder().glob(f"*/{LIBRARY_NAME}"):
            yield Check(Verdict.OK, "32-bit layer", str(other))
        if not any(check.failed for check in vulkan):
            yield _check_profiling(environment)
        yield from _check_manifests(environment)
    except VkpulseError as error:
        yield Check(Verdict.FAIL, "layer", str(error))
    yield from _check_variables(environment)
    yield from _check_compilers()
    yield from _check_capture_tools(environment)
    yield from _check_libzmq(environment)


def _check_vulkan(environment: Mapping[str, str]) -> Iterator[Check]:
    answer = probe("describe", {**environment, "VKPULSE_DISABLE": "1"})
    if "loader" not in answer:
        yield Check(Verdict.FAIL, "loader", answer["error"])
        return
    yield Check(Verdict.OK, "loader", f"Vulkan {answer['loader']}")
    if "error" in answer:
        yield Check(Verdict.FAIL, "driver", answer["error"])
        return
    devices = [DeviceFacts(**device) for device in answer["devices"]]
    for device in devices:
        yield from check_device(device)
        yield _check_counters(device, environment)
    if all(device.kind == "cpu" for device in devices):
        yield Check(
            Verdict.NOTE,
            "driver",
            "Only a software device was found, so times say little about a real GPU.",
            "If this machine has one, install its Vulkan driver; in a container, pass the device in.",
        )


def check_device(device: DeviceFacts) -> Iterator[Check]:
    yield Check(Verdict.OK, "device", f"{device.name}: {device.kind}, Vulkan {device.api_version}")
    bits = [bits for bits in device.timestamp_bits if bits]
    if not bits or not 0 < device.timestamp_period_ns < float("inf"):
        yield Check(
            Verdict.NOTE,
            "timestamps",
            "None: reports have exact counts and CPU-side times only.",
            "A newer driver may have them.",
        )
        return
    families = f"{len(bits)} of {len(device.timestamp_bits)} queue families"
    finding = f"{device.timestamp_period_ns:g} ns a tick, {min(bits)} bits, on {families}"
    yield Check(Verdict.OK, "timestamps", finding)
    if device.calibrated_timestamps:
        yield Check(Verdict.OK, "calibration", "The driver relates the GPU's clock to the CPU's.")
    else:
        yield Check(
            Verdict.NOTE,
            "calibration",
            "None: the GPU's clock is fitted to submits and waits, so latencies are less exact.",
            "A newer driver may have VK_KHR_calibrated_timestamps.",
        )


def _check_counters(device: DeviceFacts, environment: Mapping[str, str]) -> Check:
    if device.performance_counters:
        return Check(Verdict.OK, "counters", "'vkpulse explain' can read the GPU's hardware counters.")
    problem = why_no_counters(device.vendor_id)
    if device.vendor_id == NVIDIA:
        try:
            with Cupti(environment) as cupti:
                chip = cupti.ask("check")
            return Check(Verdict.OK, "counters", f"'vkpulse explain' and 'run --counters' can sample a {chip}.")
        except VkpulseError as error:
            problem = str(error)
    return Check(Verdict.NOTE, "counters", f"'vkpulse explain' works without them: {problem}")


def _check_profiling(environment: Mapping[str, str]) -> Check:
    remedy = "Run 'VK_LOADER_DEBUG=error,layer vkpulse demo' to see the loader's reasons."
    with Parts() as parts:
        answer = probe("dispatch", profiling_environment(environment) | {"VKPULSE_OUTPUT": parts.pattern})
        if "error" in answer:
            return Check(Verdict.FAIL, "profiling", f"Under the layer, {answer['error']}", remedy)
        if not parts.files():
            return Check(Verdict.FAIL, "profiling", "The loader did not load the layer.", remedy)
        devices = analyse(open_trace(parts.files()[0])).devices
    dispatches = [each for device in devices for each in device.kernels if each.kernel.kind == "dispatch"]
    if [each.count for each in dispatches] != [1]:
        return Check(Verdict.FAIL, "profiling", "The layer missed a test dispatch.", "Please report this as a bug.")
    outcome = "timed" if dispatches[0].timed else "counted, without a time,"
    return Check(Verdict.OK, "profiling", f"The layer loaded and {outcome} a test dispatch.")


def _check_manifests(environment: Mapping[str, str]) -> Iterator[Check]:
    for manifest in manifests.system_manifests():
        if manifests.library_of(manifest) is None:
            yield Check(Verdict.NOTE, "manifests", f"{manifest} is stale: its library is gone.", "Delete it.")
    try:
        paths = manifests.user_manifests(environment)
    except VkpulseError:
        paths = []
    libraries = {manifests.library_of(path) for path in paths}
    remedy = "Run 'vkpulse install' again, or 'vkpulse install --remove'."
    if not any(path.exists() for path in paths):
        finding = "Not installed for this user. 'vkpulse run' needs none; for VKPULSE=1 alone, run 'vkpulse install'."
        yield Check(Verdict.OK, "manifests", finding)
    elif libraries == {(layer_folder() / LIBRARY_NAME).resolve()}:
        yield Check(Verdict.OK, "manifests", f"Installed in {paths[0].parents[1]}")
    elif None in libraries:
        yield Check(Verdict.NOTE, "manifests", "Stale: a manifest or the library that it names is gone.", remedy)
    else:
        yield Check(Verdict.NOTE, "manifests", f"Stale: they load another copy, {libraries.pop()}", remedy)


def _check_variables(environment: Mapping[str, str]) -> Iterator[Check]:
    for variable in DRIVER_VARIABLES:
        if environment.get(variable):
            finding = f"With {variable} set, some programs (ncnn) open the driver themselves and bypass all layers."
            yield Check(Verdict.NOTE, "environment", finding, "For those, use VK_LOADER_DRIVERS_SELECT instead.")
    for variable in ("VKPULSE_DISABLE", "VK_LOADER_LAYERS_DISABLE"):
        if environment.get(variable):
            finding = f"{variable} is set, which can keep VKPULSE=1 from working."
            yield Check(Verdict.NOTE, "environment", finding, "Unset it, or use 'vkpulse run', which overrides it.")


def _check_compilers() -> Iterator[Check]:
    try:
        choose_compiler(Source(Path(), "glsl"), None)
    except VkpulseError:
        finding = "There is none for GLSL, so bench, compile and run --replace take only SPIR-V or another language."
        yield Check(Verdict.NOTE, "compiler", finding, "Install glslc or glslang (Debian: glslang-tools).")
    try:
        find_program("spirv-opt")
    except VkpulseError as error:
        yield Check(Verdict.NOTE, "optimiser", f"'vkpulse compile' cannot time it: {error}")


def _check_libzmq(environment: Mapping[str, str]) -> Iterator[Check]:
    """In a child, as the layer would load it."""
    remedy = "Install libzmq5 (4.2 or newer). Traces in files work without it."
    try:
        answer = probe("libzmq", {**environment, **search_paths(environment)})
    except VkpulseError as error:
        answer = {"error": str(error)}
    if "error" in answer:
        yield Check(Verdict.NOTE, "streaming", f"Programs cannot be watched live: {answer['error']}", remedy)
        return
    finding = f"libzmq {answer['version']}, {answer['path']}"
    if not answer["curve"]:
        yield Check(Verdict.NOTE, "streaming", f"{finding}, lacks CURVE.", "Reach other machines by an SSH tunnel.")
        return
    if not answer["system"]:
        finding += ". The system has none, so programs need the VKPULSE_LIBZMQ that 'vkpulse env' prints."
    yield Check(Verdict.OK, "streaming", finding)


def _check_capture_tools(environment: Mapping[str, str]) -> Iterator[Check]:
    for name, tool in TOOLS.items():
        try:
            yield Check(Verdict.OK, name, f"Captures are possible: {tool().check(environment).rstrip('.')}.")
        except VkpulseError as error:
            yield Check(Verdict.NOTE, name, f"No captures: {error}")
