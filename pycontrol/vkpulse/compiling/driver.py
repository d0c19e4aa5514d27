"""Has a Vulkan driver compile one shader in a child process, with its caches off."""

import json
import os
import pickle
import tempfile
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from vkpulse.children import SAFE_IMPORTS, last_words, module_command
from vkpulse.children.running import Limits, Outcome, Running, Watcher, run_child
from vkpulse.compiling.planning import plan_pipeline
from vkpulse.errors import VkpulseError
from vkpulse.executables import Executable, Representation, Statistic
from vkpulse.gpu import amd
from vkpulse.gpu.plan import Plan

_NO_CACHES = {"MESA_SHADER_CACHE_DISABLE": "true", "__GL_SHADER_DISK_CACHE": "0"}
_LAYER = "VK_LAYER_VKPULSE_profiler"
_START_SECONDS = 60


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
            base["VK_INSTANCE_LAYERS"] = ":".join(layer for layer in layers.split(":") if layer != _LAYER)
        base |= _NO_CACHES | SAFE_IMPORTS
        self._environments = [base] if chip is None else list(amd.radv_environments(chip, base))

    def compile(self, plan: Plan, limits: Limits, watch: Watcher | None = None) -> Compiled:
        """`watch` is called only once compiling has begun. Raises VkpulseError if there is no such device."""
        if (chip := self._chip) is None:
            return _compile(plan, limits, watch, self._environments[0], lambda _: True)
        plan = replace(plan, submits=False)
        for environment in self._environments:
            try:
                compiled = _compile(plan, limits, watch, environment, lambda device: amd.is_chip(device, chip))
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


class _News:
    """All that the child has told so far."""

    def __init__(self, path: Path) -> None:
        self.path, self._read = path, 0
        self.facts: dict[str, Any] = {}
        path.touch()

    def update(self) -> None:
        with self.path.open("rb") as file:
            file.seek(self._read)
            for line in file:
                if line.endswith(b"\n"):
                    self.facts |= json.loads(line)
                    self._read += len(line)


def _compile(
    plan: Plan, limits: Limits, watch: Watcher | None, environment: dict[str, str], accepts: Callable[[str], bool]
) -> Compiled:
    with tempfile.TemporaryDirectory(prefix="vkpulse-") as folder:
        Path(folder, "plan").write_bytes(pickle.dumps(plan))
        news, spawned = _News(Path(folder, "news")), time.monotonic()
        facts, last_seen = news.facts, time.monotonic_ns()

        def follow(child: Running) -> None:
            nonlocal last_seen
            news.update()
            last_seen = time.monotonic_ns()
            if "create_began" not in facts:
                # The limit is for compiling. Starting has one of its own.
                child.began = spawned + _START_SECONDS - limits.seconds
                return
            if not accepts(facts["device"]):
                raise NoDeviceError(facts["device"])
            child.began = facts["create_began"] / 1e9
            if watch:
                watch(child)

        command = module_command("vkpulse.gpu.compile_child", f"{folder}/plan", str(news.path))
        # A driver whose switch we do not know finds an empty cache.
        whole = run_child(command, limits, follow, environment | {"XDG_CACHE_HOME": folder})
        news.update()
    if "lacks" in facts and accepts(facts["device"]):
        raise VkpulseError(
            f"{facts['device']} lacks {', '.join(facts['lacks'])}. "
            "Pick another device with --device or --amd, or give --predict-only."
        )
    if "create_began" not in facts or not accepts(facts["device"]):
        if whole.ending == "out_of_memory":
            return Compiled(facts.get("device", ""), replace(whole, ns=0, cpu_ns=0), None, [])
        cause = last_words(whole.message) or whole.ending.replace("_", " ")
        raise NoDeviceError(facts.get("error", f"the driver did not start ({cause}). Run 'vkpulse doctor'."))
    return _result(facts, whole, last_seen)


def _result(facts: dict[str, Any], whole: Outcome, last_seen: int) -> Compiled:
    steps = [step for step in ("create", "use") if f"{step}_began" in facts]
    wall = {step: facts.get(f"{step}_ns", max(last_seen - facts[f"{step}_began"], 0)) for step in steps}
    cpu = sum(facts.get(f"{step}_cpu_ns", max(whole.cpu_ns - facts[f"{step}_cpu_began"], 0)) for step in steps)
    outcome = replace(whole, ns=sum(wall.values()), cpu_ns=cpu)
    executables = list(map(_executable, facts.get("executables", ())))
    return Compiled(facts["device"], outcome, wall.get("use"), executables, facts["idle_memory"])


def _executable(fields: dict[str, Any]) -> Executable:
    return replace(
        Executable(**fields),
        statistics=tuple(Statistic(**statistic) for statistic in fields["statistics"]),
        representations=tuple(Representation(**text) for text in fields["representations"]),
    )
