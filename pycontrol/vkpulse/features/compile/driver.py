"""Has a Vulkan driver compile one shader in a child process, with its caches off."""

import os
import tempfile
import time
from collections.abc import Mapping
from dataclasses import dataclass, replace

from vkpulse.children import last_words
from vkpulse.children.running import Ending, Limits, Outcome, Running, Watcher
from vkpulse.errors import VkpulseError
from vkpulse.executables import Executable
from vkpulse.features.compile.planning import plan_pipeline
from vkpulse.gpu import amd
from vkpulse.gpu.child import Child, ChildEndedError, Step
from vkpulse.gpu.description import Plan
from vkpulse.target.environment import LAYER_NAME

_NO_CACHES = {"MESA_SHADER_CACHE_DISABLE": "true", "__GL_SHADER_DISK_CACHE": "0"}
_TIMED_STEPS = (("creating", "created"), ("using", "used"))


@dataclass(frozen=True)
class Compiled:
    device: str
    outcome: Outcome  # of compiling alone, without the start of the process and of the driver
    lazy_ns: int | None  # the part that came at the first dispatch or draw; None if there was none
    executables: list[Executable]
    idle_memory: int = 0  # the part of the peak that the process held before it began


class NoDeviceError(VkpulseError):
    """The driver never got as far as the shader."""


class Driver:
    """The machine's most capable device or, with `chip`, RADV pretending to have that chip."""

    def __init__(self, chip: str | None = None) -> None:
        self._chip = chip
        base = {name: value for name, value in os.environ.items() if not name.startswith("VKPULSE")}
        if layers := base.get("VK_INSTANCE_LAYERS"):
            base["VK_INSTANCE_LAYERS"] = ":".join(layer for layer in layers.split(":") if layer != LAYER_NAME)
        base |= _NO_CACHES
        self._environments = [base] if chip is None else list(amd.radv_environments(chip, base))

    def compile(self, plan: Plan, limits: Limits, watch: Watcher | None = None) -> Compiled:
        """`watch` is called only once compiling has begun. Raises VkpulseError if there is no such device."""
        if (chip := self._chip) is None:
            return _compile(plan, limits, watch, self._environments[0], None)
        plan = replace(plan, submits=False)
        for environment in self._environments:
            try:
                compiled = _compile(plan, limits, watch, environment, chip)
            except NoDeviceError:
                continue
            self._environments = [environment]
            return compiled
        raise amd.unknown_chip(chip, os.environ)


def compile_for_amd(
    code: bytes, entry_point: str, specialization: Mapping[int, bytes], chip: str, seconds: float = 120
) -> Compiled:
    """With statistics and assembly. Any failure is a VkpulseError."""
    plan = replace(plan_pipeline(code, entry_point, specialization), capture="assembly")
    compiled = Driver(chip).compile(plan, Limits(seconds))
    if compiled.outcome.cut_short:
        lack = "time" if compiled.outcome.ending == "timed_out" else "memory"
        raise VkpulseError(f"RADV ran out of {lack} on this shader. 'vkpulse compile --amd {chip}' can say why.")
    if not compiled.outcome.done:
        said = " ".join(compiled.outcome.message.split())[-200:]
        raise VkpulseError(f"RADV could not compile this shader for {chip}. {said} Try a newer chip or Mesa.".strip())
    return compiled


def _compile(
    plan: Plan, limits: Limits, watch: Watcher | None, environment: dict[str, str], chip: str | None
) -> Compiled:
    last_seen, executables, error = 0, None, None

    def follow(running: Running) -> None:
        nonlocal last_seen
        last_seen = time.monotonic_ns()
        if creating := child.steps.get("creating"):  # one limit holds for all that follows
            running.began = creating.began_ns / 1e9
            if watch:
                watch(running)

    # A driver whose switch we do not know finds an empty cache.
    with (
        tempfile.TemporaryDirectory(prefix="vkpulse-") as cache,
        Child(environment | {"XDG_CACHE_HOME": cache}) as child,
    ):
        try:
            executables = child.call("vkpulse.gpu.compiling:compile_pipeline", plan, chip, limits=limits, watch=follow)
        except ChildEndedError:
            pass
        except VkpulseError as raised:
            if child.step.name == "checking":
                raise
            error = str(raised)
        whole, steps = child.close(), child.steps

    device = steps["checking"].subject if "checking" in steps else ""
    if "creating" not in steps:
        if whole.ending == "out_of_memory":
            return Compiled(device, replace(whole, ns=0, cpu_ns=0), None, [])
        cause = last_words(whole.message) or whole.ending.replace("_", " ")
        raise NoDeviceError(error or f"the driver did not start ({cause}). Run 'vkpulse doctor'.")
    if error:
        ending: Ending = "out_of_memory" if "OutOfHostMemory" in error else "failed"
        whole = replace(whole, ending=ending, status=1, message=f"{whole.message} {error}".strip())
    elif executables is not None:
        whole = replace(whole, ending="done", status=0)
    cut = Step("", None, last_seen, whole.cpu_ns)
    spans = [(steps[first], steps.get(last, cut)) for first, last in _TIMED_STEPS if first in steps]
    wall = [max(end.began_ns - start.began_ns, 0) for start, end in spans]
    outcome = replace(whole, ns=sum(wall), cpu_ns=sum(max(end.cpu_ns - start.cpu_ns, 0) for start, end in spans))
    return Compiled(device, outcome, wall[1] if len(wall) > 1 else None, executables or [], steps["creating"].subject)
