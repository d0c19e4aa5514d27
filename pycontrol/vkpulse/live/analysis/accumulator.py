"""Adds up a running program from overlapping stretches of its trace, in memory that does not grow.

Each stretch gets the report's analysis. Of it, only the steps of time that are new and settled are added.
`auto` samples seldom, so what a stretch lacks is recalled from earlier ones.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from itertools import chain

import numpy as np

from vkpulse.analysis.analysed import AnalysedTrace, analyse_trace
from vkpulse.analysis.arrays import expand_ranges, ratio, rows_by_key, sum_by
from vkpulse.analysis.idle import find_stalls
from vkpulse.analysis.load import where_recorded
from vkpulse.analysis.results import Usage
from vkpulse.features.draws.parts import times_by_row
from vkpulse.features.profile.analysis import report_of, with_unrecorded
from vkpulse.features.profile.results import DeviceResult, KernelResult, Latencies
from vkpulse.live.analysis.draws import DrawTallies
from vkpulse.live.analysis.figures import DeviceFigures, History, RunFigures, browse
from vkpulse.live.analysis.lanes import lanes_of
from vkpulse.live.analysis.steps import busy_and_submit_rate, step_of, thinned_trace, with_few_labels
from vkpulse.live.analysis.tally import ACTIVITY_SECONDS, Tally, follow_renames
from vkpulse.trace.tables import COLD, NONE, Floats, Ints, Trace, Unrecorded

_SECOND = 1_000_000_000
_STEPS_PER_SECOND = 4
STEP = _SECOND // _STEPS_PER_SECOND
_HISTORY_STEPS = 1024
_ACTIVITY_STEPS = ACTIVITY_SECONDS * _STEPS_PER_SECOND
_MOST_EXECUTIONS = 20_000  # of a stretch that go through the whole analysis
_IN_TRANSIT = STEP  # records this young may not have arrived
_LONG = 2 * _SECOND
_PATIENCE = 5 * _SECOND  # with a batch in flight while later ones finish
_MOST_IDLE = 200  # in the table, of a program with very many pipelines
_IDLE_LEFT_OUT = (
    f"The program has very many pipelines. Of the kernels that no longer run, only the {_MOST_IDLE} costliest since "
    "the view began are listed. Shares are of all."
)


def _unknown(steps: int) -> Floats:
    return np.full(steps, np.nan)


def _shifted(series: Floats, latest: Floats) -> Floats:
    return np.concatenate([series, latest])[-len(series) :]


def _edges(start: int, stop: int) -> Ints:
    """The steps that no chart has room for are joined into the first, however far the program's clock has jumped."""
    edges = range(start, stop, STEP)
    return np.array([*edges[:1], *edges[1:][-_HISTORY_STEPS - 1 :]], np.int64)


@dataclass
class _Device:
    tallies: dict[str, Tally] = field(default_factory=dict)
    busy: Floats = field(default_factory=lambda: _unknown(_HISTORY_STEPS))
    submit_rate: Floats = field(default_factory=lambda: _unknown(_HISTORY_STEPS))
    figures: DeviceFigures | None = None
    unlisted: dict[str, list[Tally]] = field(default_factory=dict)  # by shader
    unlisted_total: float = 0

    def unlist_idle(self, trace: Trace) -> None:
        active = {kernel.shader_id for kernel in trace.kernels}
        idle = [key for key, tally in self.tallies.items() if tally.result.kernel.shader_id not in active]
        for key in sorted(idle, key=lambda key: -self.tallies[key].total)[_MOST_IDLE:]:
            tally = self.tallies.pop(key)
            tally.activity = _unknown(0)
            self.unlisted.setdefault(tally.result.kernel.shader_id, []).append(tally)
            self.unlisted_total += tally.total

    def list_active(self, trace: Trace) -> None:
        for kernel in trace.kernels:
            for tally in self.unlisted.pop(kernel.shader_id, ()):
                tally.activity = _unknown(_ACTIVITY_STEPS)
                self.tallies[tally.result.kernel.id] = tally
                self.unlisted_total -= tally.total


class Accumulator:
    """Follows one run of one program."""

    def __init__(self) -> None:
        self._devices: dict[int, _Device] = {}
        self._draws = DrawTallies()
        self._start: int | None = None
        self._until = 0
        self._was_reset = False
        self._joined_late = False

    def reach(self, now: int) -> int:
        """How far back from `now` the next stretch must go, to hold all the work that is not yet added."""
        return 0 if self._start is None else now - self._until + STEP

    def reset(self) -> None:
        self._start, self._was_reset, self._joined_late = self._until, True, False
        for device in self._devices.values():
            device.unlisted_total = 0
            for tally in chain(device.tallies.values(), *device.unlisted.values()):
                tally.reset()

    def catch_up(
        self, recent: Callable[[float], Trace], now: int, seconds: float, *, ended: bool = False
    ) -> tuple[RunFigures, Trace]:
        """Advances by a stretch of at least that many seconds, which `recent` gives. Returns that too."""
        seconds = max(seconds, self.reach(now) / 1e9)
        trace = recent(seconds)
        return self.advance(trace, max(now - round(seconds * 1e9), 0), now, ended=ended), trace

    def advance(self, trace: Trace, since: int, now: int, *, ended: bool = False) -> RunFigures:
        """`trace` covers the time from `since` to `now`."""
        analysed = analyse_trace(thinned_trace(with_few_labels(trace), _MOST_EXECUTIONS))
        report = report_of(analysed)
        holds_all = round(analysed.phase.count.sum()) == sum(k.executed for k in trace.kernels if k.kind != "draw")
        holds_all &= not trace.lacks_idle_kernels
        if ended and holds_all and not self._was_reset:
            return browse(trace)
        if self._start is None:
            self._joined_late = not holds_all
            first = int(trace.batches.submitted.min(initial=now))
            # A late start counts its steps from the first thing that it saw, so that it sees each of them whole.
            self._start = self._until = first if self._joined_late else first // STEP * STEP

        in_flight_since = _in_flight_since(analysed, now)
        if ended:
            last = max(int(analysed.timeline.end.max(initial=0)) + 1, self._until)
            edges = np.append(_edges(self._until, last), [last])
        else:
            edges = _edges(self._until, max(min(now - _IN_TRANSIT, in_flight_since), self._until) + 1)
        self._until = int(edges[-1])

        results = {trace.row_of(device.gpu): device for device in report.devices}
        measured = time_each(analysed)
        tallies = self._tallies(trace, results, measured)
        recalled = np.array([tally.each if tally and tally.each is not None else np.nan for tally in tallies])
        if len(edges) > 1:
            self._add_work(analysed, edges, tallies, measured)
            for row, times in times_by_row(trace, int(edges[0]), self._until).items():
                if tally := tallies[row]:
                    tally.add_samples(times)
        analysed = with_recalled_lengths(analysed, measured, recalled)
        unsampled = {kernel.id for kernel, each in zip(trace.kernels, measured, strict=True) if np.isnan(each)}
        unsampled -= {kernel.id for kernel in trace.kernels if kernel.kind == "draw"}
        colours = [tally.colour if tally else 0 for tally in tallies]

        for gpu in results.keys() | self._devices.keys():
            device = self._devices[gpu]
            stalls = find_stalls(analysed.trace, gpu)
            busy, submit_rate = busy_and_submit_rate(analysed, gpu, stalls, edges)
            device.busy, device.submit_rate = _shifted(device.busy, busy), _shifted(device.submit_rate, submit_rate)
            result, earlier = results.get(gpu), device.figures
            if result and (result.kernels or not earlier):
                latest, stretch = _lately(device, result, unsampled, max(self._until - since, 0))
                lanes = lanes_of(analysed, gpu, stalls, colours)
            elif earlier:
                latest, stretch, lanes = earlier.latest, earlier.stretch, earlier.lanes
            if trace.lacks_idle_kernels:
                device.unlist_idle(trace)
            gpu_total = device.unlisted_total + sum(tally.total for tally in device.tallies.values())
            running_for = 0 if ended else now - in_flight_since
            quiet_for = 0 if ended or running_for else now - (lanes.end or self._start)
            device.figures = DeviceFigures(
                latest=latest,
                stretch=stretch,
                quiet_for=quiet_for if quiet_for > _LONG else 0,
                running_for=running_for if running_for > _LONG else 0,
                kernels=[tally.figures(gpu_total, _STEPS_PER_SECOND) for tally in device.tallies.values()],
                history=History(STEP, device.busy, device.submit_rate),
                lanes=lanes,
            )
        figures = [device.figures for _, device in sorted(self._devices.items()) if device.figures]
        report = replace(report, devices=[replace(device.latest, unfinished=0) for device in figures])
        if trace.lacks_idle_kernels:
            report = replace(report, notices=[*report.notices, _IDLE_LEFT_OUT])
        return RunFigures(report, figures, self._start, self._until, self._joined_late)

    def _tallies(self, trace: Trace, results: dict[int, DeviceResult], measured: Floats) -> list[Tally | None]:
        """By kernel, brought up to date but for their times. None for those that never ran."""
        ran = {(gpu, result.kernel.id): result for gpu, device in results.items() for result in device.kernels}
        executed = np.array([kernel.executed for kernel in trace.kernels], np.int64)
        counted = replace(trace, unrecorded=Unrecorded(executed, np.zeros(len(trace.gpus), np.int64), 0))
        for watched in self._devices.values():
            watched.list_active(trace)
            watched.tallies = follow_renames(watched.tallies, trace)
        for gpu, device in results.items():
            known = self._devices.setdefault(gpu, _Device()).tallies
            if any(kernel.executed and kernel.gpu == gpu and kernel.id not in known for kernel in trace.kernels):
                # Some may have run only while nothing was recorded.
                for result in with_unrecorded(counted, device).kernels:
                    new = Tally(result, len(known), _unknown(_ACTIVITY_STEPS))
                    if self._was_reset and trace.lacks_idle_kernels:
                        lately = ran.get((gpu, result.kernel.id))
                        new.count_at_reset = result.kernel.executed - (lately.count if lately else 0)
                    known.setdefault(result.kernel.id, new)
        tallies = []
        for kernel, each in zip(trace.kernels, measured.tolist(), strict=True):
            tally = self._devices[kernel.gpu].tallies.get(kernel.id) if kernel.gpu in self._devices else None
            tallies.append(tally)
            if tally:
                tally.count, tally.pipeline_counts = kernel.executed, kernel.pipeline_counts
                if (kernel.gpu, kernel.id) in ran:
                    tally.describe(ran[kernel.gpu, kernel.id], not np.isnan(each))
                if not np.isnan(each):
                    tally.each = each
        return tallies

    def _add_work(self, analysed: AnalysedTrace, edges: Ints, tallies: list[Tally | None], measured: Floats) -> None:
        start, end = int(edges[0]), int(edges[-1])
        step = step_of(analysed, start, end)
        per_time = where_recorded(analysed, edges, np.full(len(edges) - 1, 1 / (end - start)))
        before = [tally.total if tally else 0 for tally in tallies]
        times = np.array(
            [tally.add(step, row, not np.isnan(measured[row])) if tally else 0.0 for row, tally in enumerate(tallies)]
        )
        counts = step.count + self._draws.take_from_passes(analysed, (start, end), tallies, before, times)
        for tally, time, count in zip(tallies, times.tolist(), counts.tolist(), strict=True):
            if tally:
                tally.activity = _shifted(tally.activity, time * per_time)
                tally.rate = count * _SECOND * per_time.mean()
        added = set(map(id, tallies))
        for tally in chain.from_iterable(device.tallies.values() for device in self._devices.values()):
            if id(tally) not in added:
                tally.activity, tally.rate = _shifted(tally.activity, 0 * per_time), 0


def _in_flight_since(analysed: AnalysedTrace, now: int) -> int:
    """When the oldest batch that has not ended was submitted, or `now`."""
    batches = analysed.trace.batches
    ended = (batches.start != NONE) | (batches.seen != NONE)
    oldest = now
    for _, rows in rows_by_key(batches.queue):
        # A queue's batches end in order, so one that has ended vouches for those before it.
        open_rows = rows[int(np.flatnonzero(ended[rows]).max(initial=NONE)) + 1 :]
        submitted = int(batches.submitted[open_rows[analysed.timeline.has_work[open_rows]]].min(initial=now))
        if batches.submitted.max() - submitted < _PATIENCE:
            oldest = min(oldest, submitted)
    return oldest


def _lately(device: _Device, result: DeviceResult, unsampled: set[str], length: int) -> tuple[DeviceResult, int]:
    """The stretch's result, with the usage that the chart shows; and the time that it covers."""
    known = device.busy[len(device.busy) - length // STEP :]
    known = known[~np.isnan(known)]
    busy = round(known.sum() * STEP)
    usage = Usage(busy, len(known) * STEP - busy, 0) if busy else result.usage
    tallies = [device.tallies[kernel.kernel.id] for kernel in result.kernels]
    recalled = [
        kernel.count * (tally.each or 0)
        if kernel.kernel.id in unsampled and kernel.timed < kernel.count and not kernel.whole_pass
        else None
        for kernel, tally in zip(result.kernels, tallies, strict=True)
    ]
    earlier = device.figures.latest if device.figures else result
    return replace(
        result,
        usage=usage,
        estimated=result.estimated or (result.has_timestamps and any(total is not None for total in recalled)),
        steady=None,
        startup=None,
        kernels=with_recalled_shares(result.kernels, recalled),
        bubble_places=[replace(place, in_startup=False) for place in result.bubble_places],
        latencies=with_recalled_latencies(result.latencies, earlier.latencies),
    ), usage.busy + usage.idle


def time_each(analysed: AnalysedTrace) -> Floats:
    """By kernel: the GPU time of one execution after its first; NaN where the stretch has no sample of that."""
    trace, cells, size = analysed.trace, analysed.trace.cells, len(analysed.trace.kernels)
    kernel, cold = trace.sites.kernel[cells.site], cells.flags & COLD != 0
    total = sum_by(trace.sites.kernel, analysed.phase.total - analysed.phase.warm_up, size)
    count = sum_by(trace.sites.kernel, analysed.phase.count, size)
    return np.where(sum_by(kernel, ~cold, size) > 0, ratio(np.maximum(total, 0), count), np.nan)


def with_recalled_lengths(analysed: AnalysedTrace, measured: Floats, recalled: Floats) -> AnalysedTrace:
    """Gives untimed batches of unsampled kernels their recalled length; failing that, all that they may have taken."""
    trace, timeline, layouts = analysed.trace, analysed.timeline, analysed.trace.layouts
    rows, layout = expand_ranges(layouts.first_tally, layouts.tallies)
    kernel, size = trace.sites.kernel[layouts.tally_site[rows]], len(layouts.tallies)
    unsampled = sum_by(layout, np.isnan(measured[kernel]), size)[trace.batches.layout] > 0
    guessed = unsampled & (trace.batches.start == NONE)
    if not guessed.any():
        return analysed
    length = sum_by(layout, layouts.tally_count[rows] * recalled[kernel], size)[trace.batches.layout]
    start = np.where(guessed & np.isnan(length), timeline.earliest, timeline.start)
    end = np.where(guessed, np.maximum(np.fmin(start + length, timeline.latest), start), timeline.end).astype(np.int64)
    busy_until = np.where(guessed, end, timeline.busy_until)
    return replace(analysed, timeline=replace(timeline, start=start, end=end, busy_until=busy_until))


def with_recalled_shares(results: list[KernelResult], recalled: list[float | None]) -> list[KernelResult]:
    """`recalled` has the total of each result that lacks a sample, and None for the others."""
    if all(total is None for total in recalled):
        return results
    totals = [result.total or 0 if total is None else total for result, total in zip(results, recalled, strict=True)]
    shares = [total / max(sum(totals), 1) for total in totals]
    return [
        replace(result, total=round(total) or None, share=share or None, share_interval=(0, 1))
        for result, total, share in zip(results, totals, shares, strict=True)
    ]


def with_recalled_latencies(latest: Latencies, earlier: Latencies) -> Latencies:
    return Latencies(**{name: spread or getattr(earlier, name) for name, spread in vars(latest).items()})
