"""Runs the analyses that everything else builds on, and finds where start-up ends."""

from dataclasses import dataclass

import numpy as np

from vkpulse.analysis.arrays import sum_by
from vkpulse.analysis.kernels import kernel_results
from vkpulse.analysis.model import Model, fit_model
from vkpulse.analysis.phase import FOREVER, WHOLE_RUN, Phase, sites_in_label, time_window
from vkpulse.analysis.results import KernelFigures
from vkpulse.analysis.samples import collect_samples
from vkpulse.analysis.selection import Selection, select
from vkpulse.analysis.timeline import Timeline, place_batches
from vkpulse.analysis.uncertainty import Margins, margins_of
from vkpulse.trace.tables import Trace

_COVERED = 0.95


@dataclass(frozen=True, eq=False)
class AnalysedTrace:
    trace: Trace
    model: Model
    timeline: Timeline
    phase: Selection
    steady: Selection  # the part of the phase after start-up
    steady_from: int
    kernels: list[KernelFigures]
    margins: Margins
    label: str | None = None  # of the phase


def analyse_trace(trace: Trace, phase: Phase = WHOLE_RUN) -> AnalysedTrace:
    model = fit_model(trace)
    timeline = place_batches(trace, model)
    chosen = select(trace, model, timeline, (0, FOREVER), sites_in_label(trace, None))
    steady_from = _steady_state_begins(trace, timeline, chosen)
    window = time_window(phase, steady_from)
    if window != (0, FOREVER):
        model = fit_model(trace, window)
        timeline = place_batches(trace, model)
    if phase != WHOLE_RUN:
        chosen = select(trace, model, timeline, window, sites_in_label(trace, phase.label))
    steady = select(trace, model, timeline, (max(window[0], steady_from), window[1]), chosen.sites)
    samples, margins = collect_samples(trace, model, timeline, chosen), margins_of(trace, model, timeline, chosen)
    kernels = kernel_results(trace, model, timeline, chosen, steady, samples, margins)
    return AnalysedTrace(trace, model, timeline, chosen, steady, steady_from, kernels, margins, phase.label)


def _steady_state_begins(trace: Trace, timeline: Timeline, everything: Selection) -> int:
    """Once the kernels that do nearly all the later work have each run; a rare late one does not prolong start-up."""
    size = len(trace.kernels)
    later = np.maximum(sum_by(trace.sites.kernel, everything.total - everything.warm_up, size), 0)
    if not later.any():
        later = np.maximum(sum_by(trace.sites.kernel, everything.count, size) - 1, 0)
    # A recording that began late may hold no kernel's true first execution.
    cold_end = timeline.end * trace.batches.has_first_execution
    warm_at = np.array([min(cold_end[kernel.first_batches], default=0) for kernel in trace.kernels], np.int64)
    if not later.any():
        return int(warm_at.max(initial=0))
    order = np.argsort(warm_at)
    covered = np.cumsum(later[order])
    last = int(np.searchsorted(covered, _COVERED * covered[-1]))

    # Minor kernels that follow soon, before the number of batches has doubled, belong to start-up too.
    batches_by = np.searchsorted(np.sort(timeline.end[timeline.has_work]), warm_at[order], side="right")
    return int(warm_at[order[np.searchsorted(batches_by, 2 * batches_by[last], side="right") - 1]])
