"""`run --check-barriers` for scripts. docs/reference/python-api.md is the manual."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from vkpulse.features.barriers.confirming import confirming
from vkpulse.features.barriers.results import Dependencies
from vkpulse.features.profile.analysis import analyse
from vkpulse.features.profile.results import Report
from vkpulse.target.environment import command_and_variables, profiling_environment
from vkpulse.target.parts import trace_path
from vkpulse.target.started import run_to_end
from vkpulse.trace import open_trace

PathLike = str | os.PathLike[str]


@dataclass(frozen=True)
class BarrierCheck:
    dependencies: Dependencies
    report: Report  # of the whole run
    status: int  # the program's, as a shell reports it


def check_barriers(
    command: Sequence[PathLike],
    *,
    confirm: bool = False,
    output: PathLike | None = None,
    environment: Mapping[str, str | None] | None = None,
) -> BarrierCheck:
    """Runs the program to its end. `environment` adds to this process's variables; None as a value removes one."""
    words, variables = command_and_variables(command, environment)
    variables = profiling_environment(variables) | {"VKPULSE_CHECK_BARRIERS": "1", "VKPULSE_CONFIRM": str(int(confirm))}
    with trace_path(output) as path:
        if confirm:
            with confirming(notify=lambda _: None) as serving:
                status = serving.run_to_end(words, variables, path)
        else:
            status = run_to_end(words, variables, path)
        report = analyse(open_trace(path))
    found = report.features.get("barriers")
    return BarrierCheck(found if isinstance(found, Dependencies) else Dependencies(barriers=0), report, status)
