"""Adds to a kernel's result what its trials and the driver say about its insides."""

from collections import Counter
from dataclasses import replace

from vkpulse.analysis.lines import Inside, Run, analyse_lines
from vkpulse.analysis.probed import Grid, choose_trials
from vkpulse.analysis.registers import resources_of
from vkpulse.analysis.replacements import compare_replacement
from vkpulse.analysis.results import KernelResult
from vkpulse.errors import VkpulseError
from vkpulse.spirv.summary import DAMAGE
from vkpulse.trace.tables import Trace, Trial

# A live view asks again and again, and this parses the module.
_latest: dict[tuple[str, int], tuple[tuple[int, int, Grid], Inside | str]] = {}


def with_insides(trace: Trace, result: KernelResult) -> KernelResult:
    kernel = result.kernel
    result = replace(
        result,
        obstacles=tuple(kernel.obstacles),
        resources=tuple(resources_of(kernel.executables, trace.gpus[kernel.gpu].name, kernel.summary.workgroup_size)),
    )
    if compared := _latest_order(kernel.trials, "replacement"):
        result = replace(result, replacements=tuple(compare_replacement(trace, kernel, compared)))
    if probed := _latest_order(kernel.trials, "probes"):
        inside = _inside(trace, result, probed)
        if isinstance(inside, str):
            return replace(result, obstacles=(*result.obstacles, inside))
        result = replace(result, inside=inside)
    return result


def _latest_order(trials: list[Trial], role: str) -> list[Trial]:
    """In the process that has the most of its trials: those of two processes did not take turns with each other."""
    latest = next((trial.substitute.order for trial in reversed(trials) if trial.substitute.role == role), None)
    own = [trial for trial in trials if trial.substitute.order == latest]
    streams = Counter(trial.substitute.stream for trial in own)
    busiest = max(streams, key=streams.__getitem__, default=None)
    return [trial for trial in own if trial.substitute.stream == busiest]


def _inside(trace: Trace, result: KernelResult, trials: list[Trial]) -> Inside | str:
    kernel = result.kernel
    try:
        choice = choose_trials(trace, result, trials)
    except DAMAGE:
        return "the trace's counters do not fit this kernel's module. Run it with --lines again"
    except VkpulseError as error:
        return str(error).rstrip(".")
    state = (trials[0].substitute.order, len(trials), choice.groups)
    if (known := _latest.get((kernel.id, kernel.gpu))) and known[0] == state:
        return known[1]

    own = choice.trials
    runs = [Run(each.substitute.plan, each.counters, each.duration, choice.groups) for each in own if each.counters]
    originals = [trial.duration for trial in own if trial.substitute.role == "original" and trial.duration]
    inside: Inside | str
    try:
        vendor = trace.gpus[kernel.gpu].vendor
        inside = analyse_lines(kernel.code, runs, originals, vendor=vendor, specialization=kernel.specialization)
        inside = replace(inside, notes=[*choice.notes, *inside.notes])
    except VkpulseError as error:
        inside = str(error).rstrip(".")
    _latest[kernel.id, kernel.gpu] = state, inside
    return inside
