"""Adds to a kernel's result its registers, its line profile and the comparison with its replacements."""

from collections import Counter
from dataclasses import replace

from vkpulse.analysis.results import KernelResult
from vkpulse.features.lines.trials import profile_from_trials
from vkpulse.features.registers.analysis import resources_of
from vkpulse.features.replace.analysis import compare_replacement
from vkpulse.trace.tables import Trace, Trial


def with_details(trace: Trace, result: KernelResult) -> KernelResult:
    kernel = result.kernel
    result = replace(
        result,
        obstacles=tuple(kernel.obstacles),
        resources=tuple(resources_of(kernel.executables, trace.gpus[kernel.gpu].name, kernel.summary.workgroup_size)),
    )
    if compared := _latest_order(kernel.trials, "replacement"):
        result = replace(result, replacements=tuple(compare_replacement(trace, kernel, compared)))
    if probed := _latest_order(kernel.trials, "probes"):
        profile = profile_from_trials(trace, result, probed)
        if isinstance(profile, str):
            return replace(result, obstacles=(*result.obstacles, profile))
        result = replace(result, line_profile=profile)
    return result


def _latest_order(trials: list[Trial], role: str) -> list[Trial]:
    """The latest order's trials, from the process that has the most: those of two processes are not comparable."""
    latest = next((trial.substitute.order for trial in reversed(trials) if trial.substitute.role == role), None)
    own = [trial for trial in trials if trial.substitute.order == latest]
    streams = Counter(trial.substitute.stream for trial in own)
    busiest = max(streams, key=streams.__getitem__, default=None)
    return [trial for trial in own if trial.substitute.stream == busiest]
