"""A queue's tracks: what was measured on one, and on another the time in which untimed work may have run."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cache

import numpy as np

from vkpulse.analysis.analysed import AnalysedTrace
from vkpulse.analysis.arrays import expand_ranges
from vkpulse.analysis.kernels import count_by_title, titles_of
from vkpulse.analysis.model import members_of, tally_of
from vkpulse.export.execution_rows import SITE_COLUMNS, site_cells
from vkpulse.export.perfetto.writer import END, Look, Writer, lanes
from vkpulse.features.barriers.graph import flows_in
from vkpulse.features.profile.kernel_tables import members_text
from vkpulse.trace.tables import ALONE, COLD, FIRST_OF_SPAN, NONE, SERIALISED, SKIPPED, Ints

_SITE_DETAILS = ("kernel_id", "groups_x", "groups_y", "groups_z", "bytes", "draws")
_WHOLE, _SERIALISED, _IN_PART, _ONLY_ENDS = range(4)
_BATCH_NAMES = ("batch", "batch, serialised by timing", "batch, timed in part", "batch, timed as a whole")
_FLAG_VALUES = 256


class QueueTracks:
    def __init__(self, writer: Writer, analysed: AnalysedTrace, flows: Ints) -> None:
        """`flows` is by batch."""
        self._writer, self._analysed, self._trace, self._flows = writer, analysed, analysed.trace, flows
        self._titles = titles_of(analysed.trace)
        self._content = cache(self._describe_layout)
        # A batch's spans follow one another, in the order of their offsets.
        self._spans = np.flatnonzero(self._trace.executions.flags & FIRST_OF_SPAN)
        self._spans = self._spans[np.argsort(self._trace.executions.batch[self._spans], kind="stable")]
        self._span_counts = np.bincount(self._trace.executions.batch[self._spans], minlength=len(flows))
        self._dependencies = self._dependency_flows() if "SyncEvent" in self._trace.records else {}

    def _dependency_flows(self) -> dict[int, list[int]]:
        """By the execution that begins a span: its flows to and from other spans."""
        executions = self._trace.executions
        first_rows = np.zeros(len(self._flows), np.int64)
        timed = self._span_counts > 0
        first_rows[timed] = self._spans[(np.cumsum(self._span_counts) - self._span_counts)[timed]]
        span_of = np.maximum.accumulate(np.arange(len(executions.flags)) * (executions.flags & FIRST_OF_SPAN != 0))
        pairs = dict.fromkeys(
            tuple(int(span_of[first_rows[work.batch] + work.number]) for work in ends)
            for ends in flows_in(self._trace, self._analysed.model.whole & timed)
        )
        found = defaultdict(list)
        for flow, (earlier, later) in enumerate(pairs, len(self._flows) + 1):
            for span in (earlier, later) if earlier != later else ():
                found[span].append(flow)
        return found

    def write(self, name: str, parent: int, rows: Ints) -> None:
        """`rows` are the batches of one queue that hold work."""
        batches = self._trace.batches
        timed, untimed = rows[batches.start[rows] != NONE], rows[batches.start[rows] == NONE]
        for lane in lanes(batches.start[timed], batches.end[timed]):
            self._write_timed(self._writer.track(name, parent), timed[lane])
        if len(untimed):
            self._write_untimed(self._writer.track(f"{name}, not timed", parent), untimed)

    def _write_untimed(self, track: int, rows: Ints) -> None:
        """A window that reaches into the next is cut there, so that together they cover just the same time."""
        timeline = self._analysed.timeline
        rows = rows[np.argsort(timeline.earliest[rows], kind="stable")]
        start, end = timeline.earliest[rows], np.maximum.accumulate(timeline.latest[rows])
        end[:-1] = np.minimum(end[:-1], start[1:])
        layouts, look = np.unique(self._trace.batches.layout[rows], return_inverse=True)
        meaning = "Untimed work was in flight. Only its submit and the time when it was known to be done are measured."
        looks = [
            Look(f"in flight: {self._content(layout)}", "untimed", {"meaning": meaning}) for layout in layouts.tolist()
        ]
        self._writer.slices(track, looks, look, start, np.maximum(end, start), self._flows[rows])

    def _write_timed(self, track: int, rows: Ints) -> None:
        """Each batch holds its labels, and those hold the spans."""
        batches, executions, sites = self._trace.batches, self._trace.executions, self._trace.sites
        counts = self._span_counts[rows]
        index, owner = expand_ranges((np.cumsum(self._span_counts) - self._span_counts)[rows], counts)
        spans, batch = self._spans[index], rows[owner]
        site, flags = (
            executions.site[spans].astype(np.int64),
            executions.flags[spans] & (ALONE | SERIALISED | COLD | SKIPPED),
        )
        # Ticks are rounded to nanoseconds one by one, which may push an end past the next start.
        start = np.minimum(batches.start[batch] + executions.offset[spans], batches.end[batch])
        end = np.minimum(start + executions.duration[spans], batches.end[batch])
        end[:-1] = np.minimum(end[:-1], start[1:])

        batch_keys, batch_look = np.unique(
            batches.layout[rows].astype(np.int64) * len(_BATCH_NAMES) + self._coverage(rows), return_inverse=True
        )
        span_keys, span_look = np.unique(site * _FLAG_VALUES + flags, return_inverse=True)
        looks = [self._batch_look(*divmod(key, len(_BATCH_NAMES))) for key in batch_keys.tolist()]
        looks += [self._span_look(*divmod(key, _FLAG_VALUES)) for key in span_keys.tolist()]
        first_label_look = len(looks)
        looks += [Look(text, "label") for text in self._trace.labels.text]

        # Each event gets a place: that of its batch or its span, then its turn among those at that place.
        batch_place = np.cumsum(counts + 2) - (counts + 2)
        span_place = np.arange(len(spans)) + 2 * owner + 1
        parts: list[tuple[Ints | int, ...]] = [
            (batch_place, 0, batch_look, batches.start[rows], self._flows[rows]),
            (batch_place + counts + 1, 0, END, batches.end[rows], 0),
            (span_place, 0, span_look + len(batch_keys), start, 0),
            (span_place, 1, END, end, 0),
        ]
        for depth, level in enumerate(self._label_levels(spans, np.where(flags & ALONE, 1, sites.set_size[site]))):
            changes = (np.diff(level) != 0) | (np.diff(owner) != 0)
            opens, closes = np.append(True, changes) & (level != NONE), np.append(changes, True) & (level != NONE)
            parts.append((span_place[opens], depth - 1000, level[opens] + first_label_look, start[opens], 0))
            parts.append((span_place[closes], 2, END, end[closes], 0))
        place, turn, look, time, flow = (
            np.concatenate(column) for column in zip(*(np.broadcast_arrays(*part) for part in parts), strict=True)
        )
        order = np.lexsort((turn, place))
        linked = np.flatnonzero(np.isin(spans, list(self._dependencies))) if self._dependencies else spans[:0]
        events = np.argsort(order)[2 * len(rows) + linked] if len(linked) else linked
        more_flows = dict(
            zip(events.tolist(), map(self._dependencies.__getitem__, spans[linked].tolist()), strict=True)
        )
        self._writer.events(track, looks, look[order], time[order], flow[order], more_flows)

    def _label_levels(self, spans: Ints, sizes: Ints) -> Iterator[Ints]:
        """For each depth, the outermost first: the label that is around all the executions of each span, or NONE."""
        members, _ = expand_ranges(spans, sizes)
        labels, index = np.unique(self._trace.sites.label[self._trace.executions.site[members]], return_inverse=True)
        paths, first = [self._ancestry(label) for label in labels.tolist()], np.cumsum(sizes) - sizes
        for depth in range(max(map(len, paths), default=0)):
            level = np.array([path[depth] if depth < len(path) else NONE for path in paths])[index]
            lowest = np.minimum.reduceat(level, first)
            yield np.where(lowest == np.maximum.reduceat(level, first), lowest, NONE)

    def _ancestry(self, label: int) -> list[int]:
        return [] if label == NONE else [*self._ancestry(int(self._trace.labels.parent[label])), label]

    def _coverage(self, rows: Ints) -> Ints:
        batches, whole = self._trace.batches, self._analysed.model.whole[rows]
        cases = [whole & ~batches.serialised[rows], batches.serialised[rows], batches.timed[rows] > 0]
        return np.select(cases, [_WHOLE, _SERIALISED, _IN_PART], _ONLY_ENDS)

    def _batch_look(self, layout: int, coverage: int) -> Look:
        content = self._content(layout)
        name = _BATCH_NAMES[coverage] + (f": {content}" if coverage == _ONLY_ENDS else "")
        return Look(name, "batch", {"content": content, "executions": int(self._trace.layouts.works[layout])})

    def _span_look(self, site: int, flags: int) -> Look:
        trace = self._trace
        remarks: dict[str, str | int | None] = {"holds_a_first_execution": 1 if flags & COLD else None}
        if flags & SKIPPED:
            return Look(f"{self._titles[trace.sites.kernel[site]]} (skipped)", "skipped")
        if flags & ALONE:
            cells = dict(zip(SITE_COLUMNS, site_cells(trace, site), strict=True))
            remarks["serialised_by_timing"] = 1 if flags & SERIALISED else None
            details = {name: cells[name] for name in _SITE_DETAILS}
            return Look(self._titles[trace.sites.kernel[site]], str(cells["kind"]), details | remarks)
        name = self._names(*members_of(trace, trace.sites.overlap_set[site]))
        return Look(name, "group", {"executions": int(trace.sites.set_size[site])} | remarks)

    def _describe_layout(self, layout: int) -> str:
        sites, counts = tally_of(self._trace, layout)
        return self._names(self._trace.sites.kernel[sites], counts)

    def _names(self, kernels: Ints, counts: Ints) -> str:
        return members_text(count_by_title(self._titles, kernels, counts).most_common()) or "no work"
