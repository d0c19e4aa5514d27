"""A kernel's line profile in a report. Its counts and times come from different trials, so those must be alike."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from vkpulse.analysis.analysed import AnalysedTrace
from vkpulse.analysis.results import KernelFigures, without
from vkpulse.analysis.shapes import push_constant
from vkpulse.errors import VkpulseError
from vkpulse.features.lines.probes.plan import Plan
from vkpulse.features.lines.profile import COUNTERS_DO_NOT_FIT, analyse_lines
from vkpulse.features.lines.readings import Run, read_work
from vkpulse.features.lines.results import LineProfile
from vkpulse.features.lines.text import lines_details
from vkpulse.render.page import Page
from vkpulse.spirv.module import DAMAGE
from vkpulse.substitution.substitutes import shader_of
from vkpulse.trace.tables import EXACT, GRID_WORDS, Floats, Kernel, Trace, Trial
from vkpulse.trace.trials import latest_trials, warm_trials

Grid = tuple[int, ...] | None
_Counted = list[tuple[Trial, Floats]]

_ALIKE = 0.1  # two executions did the same work if their counts differ by less than this part
_MOST_COMPARED = 16
_MOST_NAMED = 3
_MOST_IN_FULL = 3  # of the kernels that a glob chose
_FEWEST_TURNS = 2  # of each version, whose first is cold


# A live view asks again and again, and this parses the module. A failure is kept as its message.
_latest: dict[tuple[str, int], tuple[tuple[int, int, Grid], LineProfile | str]] = {}


@dataclass(frozen=True)
class Choice:
    grid: Grid
    trials: list[Trial]
    notes: list[str]


def analyse(analysed: AnalysedTrace, kernel: KernelFigures) -> LineProfile | None:
    if not (trials := latest_trials(kernel.kernel, "probes")):
        return None
    try:
        choice = choose_trials(analysed.trace, kernel, trials)
    except DAMAGE as error:
        raise VkpulseError(COUNTERS_DO_NOT_FIT) from error
    key, state = (kernel.kernel.id, kernel.kernel.gpu), (trials[0].substitute.order, len(trials), choice.grid)
    if key not in _latest or _latest[key][0] != state:
        try:
            _latest[key] = state, _profile_of(analysed.trace, kernel.kernel, choice)
        except VkpulseError as error:
            _latest[key] = state, str(error)
    if isinstance(profile := _latest[key][1], str):
        raise VkpulseError(profile)
    return profile


def show(page: Page, found: list[tuple[KernelFigures, LineProfile]], detailed: bool) -> None:
    for kernel, profile in found[:_MOST_IN_FULL]:
        page.gap()
        lines_details(page, profile, kernel.title, everything=detailed)
    if rest := found[_MOST_IN_FULL:]:
        page.gap()
        page.paragraph(f"{len(rest)} more kernels were measured; 'vkpulse report --kernel' shows each.")


def json_keys(profile: LineProfile) -> LineProfile:
    return without(profile, "texts")


def _profile_of(trace: Trace, kernel: Kernel, choice: Choice) -> LineProfile:
    own, vendor = choice.trials, trace.gpus[kernel.gpu].vendor
    runs = [Run(each.substitute.plan, each.counters, each.duration, choice.grid) for each in own if each.counters]
    originals = [trial.duration for trial in own if trial.substitute.role == "original" and trial.duration]
    shader = shader_of(kernel, Plan.decode(runs[0].plan).stage if runs else None)
    profile = analyse_lines(shader.code, runs, originals, vendor=vendor, specialization=shader.specialization)
    profile.probes.notes[:0] = choice.notes
    return profile


def choose_trials(trace: Trace, result: KernelFigures, trials: list[Trial]) -> Choice:
    """The trials of the costliest grid; and where those did unlike work, the ones that did the most."""
    plan_of = lru_cache(None)(Plan.decode)
    by_grid: dict[Grid, list[Trial]] = defaultdict(list)
    counted: dict[Grid, _Counted] = defaultdict(list)
    for trial in trials:
        grid = _grid_of(trace, trial.variant)
        by_grid[grid].append(trial)
        if trial.counters and (plan := plan_of(trial.substitute.plan)).counters:
            counted[grid].append((trial, read_work(plan, trial.counters)))
    if not counted:
        return Choice(None, [], [])

    warm: dict[Grid, list[int]] = defaultdict(list)
    for trial in warm_trials(trials):
        warm[_grid_of(trace, trial.variant)].append(trial.duration or 0)
    # A first execution's time may hold the driver's compile. Where a grid has no other, the counts decide.
    by_time = all(warm[grid] for grid in counted)

    def cost(grid: Grid) -> float:
        count = sum(shape.count for shape in result.shapes if shape.groups == grid) or len(by_grid[grid])
        return count * (min(warm[grid]) if by_time else float(np.mean([work.sum() for _, work in counted[grid]])))

    grid, notes = max(counted, key=cost), []
    if len(counted) > 1 and result.kernel.kind == "draw":
        notes = [
            f"This is the costliest of {len(counted)} sizes of render pass that draw with it. --nth picks another."
        ]
    elif len(counted) > 1:
        where = f"{','.join(map(str, grid))} groups" if grid else "an indirect or unknown grid"
        notes = [f"This is the costliest of {len(counted)} grids that were measured: {where}. --groups picks another."]
    kept, others = _alike(by_grid[grid], counted[grid][:_MOST_COMPARED])
    if others:
        first = next(trial for trial in kept if trial in dict(counted[grid]))
        notes.append(_about_the_others(trace, result.kernel, first, others))
    return Choice(grid, kept, notes)


def _alike(trials: list[Trial], counted: _Counted) -> tuple[list[Trial], list[Trial]]:
    """The trials that did the costliest work, and the rest. One that did not count is known only by its arguments."""
    costliest, unlike = _costliest_work(counted)
    sure = {trial.variant for trial in costliest} - {trial.variant for trial in unlike}
    kept = [trial for trial in trials if trial.variant in sure or trial in costliest]
    turns = Counter(trial.substitute for trial in kept)
    # Push constants that never repeat would leave no times. Where they have made no difference, they are trusted.
    if not unlike and len(sure) > 1 and any(turns[trial.substitute] < _FEWEST_TURNS for trial in trials):
        return trials, []
    return kept, [trial for trial in trials if trial not in kept]


def _costliest_work(counted: _Counted) -> tuple[list[Trial], list[Trial]]:
    """The executions that did it, and the rest."""
    works = np.array([work for _, work in counted])
    totals = works.sum(axis=1)
    alike = np.array([np.abs(works - work).sum(axis=1) <= _ALIKE * np.maximum(totals, work.sum()) for work in works])
    chosen = alike[np.argmax(alike @ totals)]
    return (
        [trial for (trial, _), is_chosen in zip(counted, chosen, strict=True) if is_chosen],
        [trial for (trial, _), is_chosen in zip(counted, chosen, strict=True) if not is_chosen],
    )


def _about_the_others(trace: Trace, kernel: Kernel, chosen: Trial, others: list[Trial]) -> str:
    words, precision = trace.variants.words, trace.variants.precision[chosen.variant]
    differing = [
        push_constant(kernel, at, word)
        for at, word in enumerate(words[chosen.variant])
        if at >= GRID_WORDS
        and precision[at] == EXACT
        and any(word not in words[other.variant][at : at + 1] for other in others)
    ]
    values = ", ".join(f"{name}={value:.10g}" for name, value in differing[:_MOST_NAMED])
    which = f", with {values}. --push or --nth" if values else ". --nth"
    what = "Render passes of this size" if kernel.kind == "draw" else "Executions of this grid"
    return f"{what} differ. This is the costliest that was counted{which} picks another."


def _grid_of(trace: Trace, variant: int) -> Grid:
    *grid, indirect = trace.variants.words[variant][:GRID_WORDS]
    return None if indirect or any(word != EXACT for word in trace.variants.precision[variant][:3]) else tuple(grid)
