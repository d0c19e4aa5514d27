"""Runs a scenario, bare or under the layer."""

import csv
import re
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import pytest

from support.drivers import Driver
from support.programs import Programs

TIMING_MODES = ("each", "barriers", "auto")
UNSUPPORTED = 77
DEADLINE_SECONDS = 60


@dataclass(frozen=True)
class Outcome:
    status: int
    output: str
    """Standard output, where validation writes too, and then standard error."""

    @property
    def checksums(self) -> list[str]:
        return re.findall(r"^checksum (\w+)$", self.output, re.MULTILINE)

    @property
    def complaints(self) -> set[str]:
        """The ids of the validation layer's errors and warnings."""
        return set(re.findall(r"Validation (?:Error|Warning): \[ (\S+) \]", self.output))


@dataclass(frozen=True)
class Span:
    kind: str
    name: str
    start_ns: int
    end_ns: int


@dataclass(frozen=True)
class Profile(Outcome):
    """An outcome with its trace, seen as `report --json` and `export` show it."""

    trace: Path

    @cached_property
    def report(self) -> dict[str, Any]:
        from vkpulse.features.profile.analysis import analyse
        from vkpulse.features.profile.json_report import report_json
        from vkpulse.trace import open_trace

        return report_json(analyse(open_trace(self.trace)))

    @cached_property
    def spans(self) -> list[Span]:
        """The CSV's rows, by start."""
        from vkpulse.export.csv import write_csv
        from vkpulse.trace import open_trace

        path = self.trace.with_suffix(".csv")
        write_csv(open_trace(self.trace), path)
        with path.open(newline="", encoding="utf-8") as file:
            spans = [Span(r["kind"], r["name"], int(r["start_ns"]), int(r["end_ns"])) for r in csv.DictReader(file)]
        return sorted(spans, key=lambda span: (span.start_ns, span.end_ns))

    @property
    def kernels(self) -> dict[str, dict[str, Any]]:
        return {kernel["name"]: kernel for kernel in self.report["kernels"]}

    @property
    def counts(self) -> dict[str, int]:
        return {name: kernel["count"] for name, kernel in self.kernels.items() if kernel["count"] is not None}

    @property
    def calls(self) -> Counter[str]:
        """What reached the driver. It takes the fault layer, for which "count" is a fault that changes nothing."""
        calls: Counter[str] = Counter()
        for name, count in map(str.split, self.trace.with_suffix(".calls").read_text().splitlines()):
            calls[name] += int(count)
        return calls


@dataclass(frozen=True)
class Runner:
    """Runs scenarios, such as "reuse 500", on one driver. One that the device cannot run skips the test."""

    programs: Programs
    driver: Driver
    folder: Path

    @cached_property
    def is_lavapipe(self) -> bool:
        described = run([self.programs.workload, "--dispatches", "1", "--submits", "1"], self.environment())
        return "llvmpipe" in described.output

    def command(self, scenario: str) -> list[str]:
        return [str(self.programs.scenarios), *scenario.split()]

    def environment(self, *, validate: bool = False, faults: Sequence[str] = ()) -> dict[str, str]:
        return self.driver.environment(self.programs, validate=validate and self.driver.has_validation, faults=faults)

    def bare(self, scenario: str, *, validate: bool = False, faults: Sequence[str] = ()) -> Outcome:
        """Runs once, however many tests ask."""
        return _skip_if_unsupported(_run_bare(self, scenario, validate, tuple(faults)))

    def profile(
        self,
        scenario: str,
        timing: str,
        *,
        validate: bool = False,
        faults: Sequence[str] = (),
        variables: Mapping[str, str] | None = None,
    ) -> Profile:
        """Switches the layer on through the environment, with no launcher."""
        from vkpulse.target.environment import layer_environment

        trace = self.new_trace()
        environment = layer_environment(self.environment(validate=validate, faults=faults)) | {
            "VKPULSE": "1",
            "VKPULSE_OUTPUT": str(trace),
            "VKPULSE_TIMING": timing,
            "VKPULSE_TEST_CALLS": str(trace.with_suffix(".calls")),
            **(variables or {}),
        }
        outcome = _skip_if_unsupported(run(self.command(scenario), environment))
        return Profile(outcome.status, outcome.output, trace)

    def launch(self, command: Sequence[str | Path], timing: str) -> Profile:
        """Profiles any command through `vkpulse run`."""
        trace = self.new_trace()
        outcome = vkpulse("run", "-o", trace, "--timing", timing, "--", *command, environment=self.environment())
        return Profile(outcome.status, outcome.output, trace)

    def new_trace(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.folder), "trace.vkp")


def vkpulse(*arguments: str | Path, environment: Mapping[str, str] | None = None) -> Outcome:
    return run([sys.executable, "-m", "vkpulse", *arguments], environment)


def run(command: Sequence[str | Path], environment: Mapping[str, str] | None = None) -> Outcome:
    """A hang fails the test instead of stopping the suite."""
    result = subprocess.run(command, env=environment, capture_output=True, timeout=DEADLINE_SECONDS, check=False)
    return Outcome(result.returncode, (result.stdout + result.stderr).decode(errors="replace"))


@cache
def _run_bare(runner: Runner, scenario: str, validate: bool, faults: tuple[str, ...]) -> Outcome:
    return run(runner.command(scenario), runner.environment(validate=validate, faults=faults))


def _skip_if_unsupported(outcome: Outcome) -> Outcome:
    if outcome.status == UNSUPPORTED:
        pytest.skip(outcome.output.strip().splitlines()[-1])
    return outcome
