"""Adds to a kernel's result what its trials and the driver say about its insides."""

from collections import Counter, defaultdict
from dataclasses import replace

from vkpulse.analysis.lines import Inside, Run, analyse_lines
from vkpulse.analysis.registers import resources_of
from vkpulse.analysis.replacements import compare_replacement
from vkpulse.analysis.results import KernelResult
from vkpulse.errors import VkpulseError
from vkpulse.trace.tables import EXACT, GRID_WORDS, Trace, Trial

Grid = tuple[int, ...] | None

_BARRIERS_ON_A_CPU = (
    "A CPU runs a workgroup's subgroups one after another, so a barrier's time is the others' work and probes. "
    "It says nothing of what the barrier costs."
)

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
    by_grid: dict[Grid, list[Trial]] = defaultdict(list)
    for trial in trials:
        by_grid[_grid_of(trace, trial.variant)].append(trial)
    probed = [groups for groups, own in by_grid.items() if any(trial.counters for trial in own)]

    def cost(groups: Grid) -> int:
        count = sum(shape.count for shape in result.shapes if shape.groups == groups) or len(by_grid[groups])
        return count * min((trial.duration for trial in by_grid[groups] if trial.duration), default=1)

    groups = max(probed, key=cost, default=None)
    kernel, own = result.kernel, by_grid[groups]
    state = (trials[0].substitute.order, len(trials), groups)
    if (known := _latest.get((kernel.id, kernel.gpu))) and known[0] == state:
        return known[1]

    runs = [Run(trial.substitute.plan, trial.counters, trial.duration, groups) for trial in own if trial.counters]
    originals = [trial.duration for trial in own if trial.substitute.role == "original" and trial.duration]
    inside: Inside | str
    try:
        inside = analyse_lines(kernel.code, runs, originals)
        if len(probed) > 1:
            where = f"{','.join(map(str, groups))} groups" if groups else "an indirect or unknown grid"
            note = f"This is the costliest of {len(probed)} grids that were measured: {where}. --groups picks another."
            inside = replace(inside, notes=[note, *inside.notes])
        if trace.gpus[kernel.gpu].is_cpu and inside.clock and any(each.executions for each in inside.barriers):
            inside = replace(inside, notes=[*inside.notes, _BARRIERS_ON_A_CPU])
    except VkpulseError as error:
        inside = str(error).rstrip(".")
    _latest[kernel.id, kernel.gpu] = state, inside
    return inside


def _grid_of(trace: Trace, variant: int) -> Grid:
    *groups, indirect = trace.variants.words[variant][:GRID_WORDS]
    return None if indirect or any(word != EXACT for word in trace.variants.precision[variant][:3]) else tuple(groups)
