"""Puts tests/programs/failing around the layer, and fails the layer's own calls in turn."""

import json
import os
import re
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from pathlib import Path

import pytest

from support.replacing import run_replaced
from support.running import Outcome, Profile, Runner
from vkpulse.features.lines.substitutes import Probing

EVERY_CALL = os.environ.get("VKPULSE_TEST_EVERY_CALL") == "1"


def between_layers(runner: Runner) -> Runner:
    """The observer sits above vkpulse and the injector below it, above validation: loaders look in this order."""
    variables = {}
    for layer, variable in (("observer", "XDG_CONFIG_HOME"), ("injector", "XDG_CONFIG_DIRS")):
        folder = runner.folder / layer / "vulkan" / "implicit_layer.d"
        folder.mkdir(parents=True, exist_ok=True)
        description = {
            "name": f"VK_LAYER_VKPULSE_{layer}",
            "type": "GLOBAL",
            "library_path": str(runner.programs.folder / "libfailing_layers.so"),
            "api_version": "1.4.0",
            "implementation_version": "1",
            "description": "For vkpulse's tests",
            "functions": {"vkNegotiateLoaderLayerInterfaceVersion": f"negotiate_{layer}"},
            "disable_environment": {"VKPULSE_TEST_DISABLE": "1"},
        }
        (folder / "layer.json").write_text(json.dumps({"file_format_version": "1.1.2", "layer": description}))
        variables[variable] = str(runner.folder / layer)
    return with_variables(runner, variables)


def on_failing_heap(runner: Runner) -> Runner:
    return with_variables(runner, {"LD_PRELOAD": str(runner.programs.folder / "libfailing_heap.so")})


def with_variables(runner: Runner, variables: Mapping[str, str]) -> Runner:
    return replace(runner, driver=replace(runner.driver, variables=runner.driver.variables | variables))


def lines_of_vkpulse(outcome: Outcome) -> list[str]:
    return re.findall(r"^vkpulse: (.*)$", outcome.output, re.MULTILINE)


@dataclass(frozen=True)
class Job:
    """A scenario, and what vkpulse is asked to do with it."""

    scenario: str
    timing: str = "each"
    variables: Mapping[str, str] = field(default_factory=dict, hash=False)
    faults: tuple[str, ...] = ()
    probed: bool = False

    def __str__(self) -> str:
        words = [*self.scenario.split(), self.timing, *self.variables, *self.faults, *["probed"] * self.probed]
        return "/".join(words).replace("VKPULSE_", "").lower()


@dataclass(frozen=True)
class Call:
    site: str
    occurrence: int
    name: str


class Sweep:
    """Runs a job once to learn the layer's calls, and then once for each call that is to fail."""

    def __init__(self, runner: Runner, job: Job, *, validate: bool) -> None:
        self._runner, self._job, self._validate = runner, job, validate or job.probed
        self.bare = runner.bare(job.scenario, validate=self._validate, faults=job.faults)
        self.sound, self.calls = self._run("")

    def fail_each(self, trials: Iterable[tuple[str, Call]], check: Callable[[str, Profile], object]) -> None:
        """Each trial is a mode and a call. A call that depends on timing may not recur, but most have to."""

        def attempt(trial: tuple[str, Call]) -> tuple[bool, str | None]:
            mode, call = trial
            profile, failed = self._run(f"{mode} {call.site} {call.occurrence}")
            try:
                check(mode, profile)
            except AssertionError as objection:
                return bool(failed), f"{mode} {call}: {objection}"
            return bool(failed), None

        with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
            results = list(pool.map(attempt, trials))
        print(f"{self._job}: {sum(failed for failed, _ in results)} of {len(results)} runs met their failure")
        assert len(results) < 10 or sum(failed for failed, _ in results) >= len(results) / 3
        if objections := [objection for _, objection in results if objection]:
            pytest.fail("\n\n".join(objections), pytrace=False)

    def _run(self, plan: str) -> tuple[Profile, list[Call]]:
        job, log = self._job, self._runner.new_trace().with_name("calls")
        runner = with_variables(
            self._runner, {"VKPULSE_TEST_FAIL": plan, "VKPULSE_TEST_LOG": str(log), **job.variables}
        )
        if job.probed:
            # A listener without memory gives up, which the controller may notice before the program ends.
            profile = run_replaced(runner, job.scenario, Probing(), faults=job.faults, may_stop_listening=bool(plan))
        else:
            profile = runner.profile(job.scenario, job.timing, validate=self._validate, faults=job.faults)
        return profile, _calls_in(log)


def _calls_in(log: Path) -> list[Call]:
    lines = log.read_text().splitlines() if log.exists() else []
    return [Call(site, int(occurrence), name) for _, site, occurrence, name in map(str.split, lines)]
