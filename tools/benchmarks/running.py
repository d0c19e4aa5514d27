"""Runs a benchmark's program, bare or under the layer, and sums up repeated measurements."""

import json
import os
import subprocess
import tempfile
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from support.programs import build_programs
from vkpulse.analysis.verdict import student_t
from vkpulse.features.profile.analysis import analyse
from vkpulse.features.profile.results import Report
from vkpulse.target.environment import profiling_environment
from vkpulse.trace import open_trace

_SCRATCH = tempfile.TemporaryDirectory(prefix="vkpulse-benchmark-")
TRACE = Path(_SCRATCH.name, "latest.vkp")


@cache
def workload_program() -> str:
    return str(build_programs().workload)


def environment_for(timing: str | None, **variables: str) -> dict[str, str]:
    """With a timing mode, a program runs under the layer and leaves TRACE."""
    if not timing:
        return dict(os.environ) | variables
    TRACE.unlink(missing_ok=True)  # or the layer would keep it, under another name
    return profiling_environment(os.environ) | {"VKPULSE_OUTPUT": str(TRACE), "VKPULSE_TIMING": timing} | variables


def run(command: Sequence[str], timing: str | None = None, **variables: str) -> dict[str, Any]:
    """The JSON that the program prints."""
    environment = environment_for(timing, **variables)
    output = subprocess.run(command, env=environment, stdout=subprocess.PIPE, text=True, check=True).stdout
    result: dict[str, Any] = json.loads(output.splitlines()[-1])
    return result


def workload(options: str, timing: str | None = None, **variables: str) -> dict[str, Any]:
    return run([workload_program(), *options.split()], timing, **variables)


def latest_report() -> Report:
    return analyse(open_trace(TRACE))


def time_per_dispatch(options: str, dispatches: int = 200, submits: int = 20) -> float:
    """In a chain that is recorded once, with no layer and no timestamps."""
    result = workload(f"{options} --poll --record reuse --dispatches {dispatches} --submits {submits}")
    return float(result["wall_ns"]) / (dispatches * submits)


def rounds_for(nanoseconds: float) -> int:
    """The loop length at which the kernel takes about this long on this GPU."""
    short, long = (time_per_dispatch(f"--rounds {rounds}") for rounds in (1, 4001))
    return max(round(nanoseconds * 4000 / (long - short)), 1)


def mean_and_margin(values: Sequence[float]) -> tuple[float, float]:
    """The mean, and half the width of its 95% interval."""
    margin = student_t(np.array(len(values) - 1.0)) * np.std(values, ddof=1) / np.sqrt(len(values))
    return float(np.mean(values)), float(margin)


def met(is_met: bool) -> str:
    return "yes" if is_met else "NO"


def stated_over_true(stated: Sequence[float], ratios: Sequence[float]) -> str:
    """From each run's stated cost as a part of the bare time, and its time as a ratio to that."""
    cost, (ratio, margin) = np.mean(stated), mean_and_margin(ratios)
    if ratio - margin <= 1:
        return f"{cost:.1%} stated; the true cost is lost in noise"
    return f"{cost / (ratio - 1):.2f} ({cost / (ratio + margin - 1):.2f} to {cost / (ratio - margin - 1):.2f})"


def print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_heading(*cells: str) -> None:
    print()
    print_row(*cells)
    print_row(*["---"] * len(cells))
