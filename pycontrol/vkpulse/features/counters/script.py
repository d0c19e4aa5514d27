"""`run --counters` for scripts. docs/reference/python-api.md is the manual."""

import logging
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from vkpulse.features.counters.analysis import Counters
from vkpulse.features.counters.session import Sampling
from vkpulse.features.profile.analysis import analyse
from vkpulse.features.profile.results import Report
from vkpulse.target.environment import command_and_variables, profiling_environment
from vkpulse.target.parts import trace_path
from vkpulse.target.started import run_to_end
from vkpulse.trace import open_trace

_LOG = logging.getLogger("vkpulse")


@dataclass(frozen=True)
class SampledRun:
    counters: Counters | None  # None if there are none for a GPU that the program used
    report: Report  # of the whole run
    status: int  # the program's, as a shell reports it


def sample_counters(
    command: Sequence[str | os.PathLike[str]],
    *,
    output: str | os.PathLike[str] | None = None,
    environment: Mapping[str, str | None] | None = None,
    notify: Callable[[str], object] = _LOG.warning,
) -> SampledRun:
    """Runs the program to its end. `notify` is told why there are no counters."""
    words, variables = command_and_variables(command, environment)
    with trace_path(output) as path, Sampling(variables, notify) as sampling:
        status = run_to_end(words, profiling_environment(variables), path, sampling.finish)
        sampling.check(trace := open_trace(path))
    report = analyse(trace)
    found = (device.features["counters"] for device in report.devices if "counters" in device.features)
    return SampledRun(next(found, None), report, status)
