"""Checks each device of a trace, and puts the findings together."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any, TypeVar

import numpy as np
from msgspec import Struct
from msgspec.structs import asdict, replace

from vkpulse.analysis.analysed import AnalysedTrace
from vkpulse.analysis.arrays import sum_by
from vkpulse.features.barriers.check import check, without_garbage_collection
from vkpulse.features.barriers.graph import MOST_POSITIONS, Graph, critical_path, graph_of, moves
from vkpulse.features.barriers.places import UNKNOWN, UNNEEDED, VERDICT_NAMES, Places
from vkpulse.features.barriers.records import LACKS_RECORDS, Command, UncheckableError, checked_devices, read_device
from vkpulse.features.barriers.results import CriticalPath, Dependencies, FlowChart, Move
from vkpulse.features.barriers.savings import costs_of, savings
from vkpulse.features.barriers.sequence import unroll
from vkpulse.features.barriers.trials import confirmations
from vkpulse.trace.ranks import distinct
from vkpulse.trace.tables import NONE, Bools

_Place = TypeVar("_Place", bound=Struct)
_MOST_KINDS_OF_BATCH = 20
_STEPS_IN_CHART = 80
_SUMMED = ("count", "saving", "overlap")


def find_dependencies(analysed: AnalysedTrace) -> Dependencies:
    """Every batch is checked, and those of the phase are counted."""
    trace = analysed.trace
    device_of_batch = trace.records["Queue"].rows["device"][trace.batches.queue]
    barriers = trace.layouts.barriers[trace.batches.layout] * analysed.phase.batches
    parts = [Dependencies(barriers=0, overlaps_nothing=True)]
    for device in sorted({*checked_devices(trace)} & {*distinct(device_of_batch).tolist()}):
        try:
            with without_garbage_collection():
                parts.append(_DeviceCheck(analysed, device, device_of_batch == device).result())
        except UncheckableError as error:
            count = int(barriers[device_of_batch == device].sum())
            parts.append(Dependencies(barriers=count, unknown=count, not_checked=str(error)))

    with_path = max(parts, key=lambda part: path.work_time * path.count if (path := part.critical_path) else -1)
    savings = [part.saving for part in parts if part.saving is not None]
    confirmed = (each for part in parts for each in part.confirmed)
    return Dependencies(
        barriers=sum(part.barriers for part in parts),
        saving=sum(savings) if savings else None,
        unneeded=_merged(part.unneeded for part in parts),
        wider=_merged(part.wider for part in parts),
        needed=_merged(part.needed for part in parts),
        unknown=sum(part.unknown for part in parts),
        unknown_places=_merged(part.unknown_places for part in parts),
        missing=_merged(part.missing for part in parts),
        critical_path=with_path.critical_path,
        moves=_merged(part.moves for part in parts),
        confirmed=sorted(confirmed, key=lambda each: -each.count * (each.original_median or 0)),
        not_checked=next(filter(None, (part.not_checked for part in parts)), None),
        busy=sum(part.busy for part in parts),
        overlaps_nothing=all(part.overlaps_nothing for part in parts),
        chart=with_path.chart,
    )


def _merged(lists: Iterable[Iterable[_Place]]) -> list[_Place]:
    """Those that differ only in their figures and their example become one."""
    found: dict[tuple[Any, ...], _Place] = {}
    for place in (each for own in lists for each in own):
        values = asdict(place)
        key = tuple(value for name, value in values.items() if name not in (*_SUMMED, "range"))
        if key in found:
            sums = {
                name: own + (values[name] or 0)
                for name in _SUMMED
                if (own := getattr(found[key], name, None)) is not None
            }
            found[key] = replace(found[key], **sums)
        else:
            found[key] = place
    return sorted(found.values(), key=lambda place: [-(getattr(place, name, 0) or 0) for name in _SUMMED[::-1]])


class _DeviceCheck:
    def __init__(self, analysed: AnalysedTrace, device: int, own_batches: Bools) -> None:
        trace = self._trace = analysed.trace
        self._device = device
        # One batch that is missing may hold the work that a barrier is for.
        if not trace.complete or trace.missing or trace.unrecorded:
            raise UncheckableError(LACKS_RECORDS)
        sequence = self._sequence = unroll(trace, read_device(trace, device))
        works = sum_by(sequence.batch, sequence.kind <= Command.OTHER_WORK, len(sequence.batches))
        if works.sum() < trace.layouts.works[trace.batches.layout[own_batches]].sum():
            raise UncheckableError(LACKS_RECORDS)

        self._verdicts = check(sequence)
        self._counted = np.append(analysed.phase.batches, False)[sequence.batch_rows]  # by the sequence's batch
        self._places = Places(trace, sequence, self._verdicts, self._counted[sequence.batch])
        gpu = int(trace.batches.gpu[own_batches][0])
        self._gpu, self._costs = trace.gpus[gpu], costs_of(analysed, sequence, gpu)
        self._saving = savings(sequence, self._costs, self._places.verdict == UNNEEDED)
        self._has_times = bool((trace.batches.start[own_batches] != NONE).any())
        self._busy = round(analysed.model.duration[own_batches & analysed.phase.batches].sum())

    def result(self) -> Dependencies:
        places, counted = self._places, self._counted[self._sequence.batch]
        needed, saving = list(places.needed()), self._saving if self._has_times else None
        graphs = list(self._graphs())
        return Dependencies(
            barriers=int((counted & (places.verdict != NONE)).sum()),
            saving=round(self._saving[counted].sum()) if self._has_times else None,
            unneeded=list(places.unneeded(saving)),
            wider=[each for each in needed if each.would_do],
            needed=[each for each in needed if not each.would_do],
            unknown=int((counted & (places.verdict == UNKNOWN)).sum()),
            unknown_places=list(places.unknown()),
            missing=list(places.races()),
            critical_path=self._critical_path(*graphs[0]) if graphs else None,
            moves=list(self._moves(graphs)),
            confirmed=list(confirmations(self._trace, self._device, self._sequence, places, saving)),
            busy=self._busy,
            overlaps_nothing=self._gpu.is_cpu,
            chart=self._chart(graphs[0][0]) if graphs else None,
        )

    def _graphs(self) -> Iterator[tuple[Graph, int]]:
        """Of the kinds of batch that take the most time, each with how often it ran."""
        sequence = self._sequence
        kinds = defaultdict(list)
        for index in np.flatnonzero(self._counted).tolist():
            kinds[tuple(sequence.batches[index].runs)].append(index)
        times = sum_by(sequence.batch, self._costs.time, 0)
        works = sum_by(sequence.batch, sequence.kind <= Command.OTHER_WORK, 0)
        several = [own for own in kinds.values() if works[own[0]] > 1]
        several.sort(key=lambda own: (-times[own[0]] * len(own), -works[own[0]]))
        room = MOST_POSITIONS
        for own in several[:_MOST_KINDS_OF_BATCH]:
            batch = sequence.batches[own[0]]
            positions = np.arange(batch.begin, min(batch.end, batch.begin + room))
            room -= len(positions)
            if graph := graph_of(sequence, positions):
                yield graph, len(own)

    def _critical_path(self, graph: Graph, count: int) -> CriticalPath:
        time, is_blind = self._costs.time, self._sequence.by_position(self._sequence.accesses.doubt) != NONE
        path = critical_path(graph, time, is_blind)
        titles = [*map(self._places.title, path)]
        return CriticalPath(titles, round(time[path].sum()), len(graph), round(time[list(graph)].sum()), count)

    def _moves(self, graphs: list[tuple[Graph, int]]) -> Iterator[Move]:
        sequence, places, time = self._sequence, self._places, self._costs.time
        is_wall = sequence.by_position(sequence.accesses.doubt) != NONE
        is_wall |= sequence.by_position(self._verdicts.changes_state[sequence.recorded.identity].astype(int)) > 0
        is_wall |= (places.verdict == UNKNOWN) | np.isin(sequence.kind, (Command.WAIT_EVENTS, Command.SET_EVENT))
        kept_before, walls_before = np.cumsum(places.verdict > UNNEEDED, dtype=int), np.cumsum(is_wall, dtype=int)
        for graph, count in graphs:
            for position, beside in moves(graph, time, kept_before, walls_before):
                overlap = round(min(time[position], time[beside]) * count)
                yield Move(places.title(position), places.title(beside), places.label(position), count, overlap)

    def _chart(self, graph: Graph) -> FlowChart:
        verdict = self._places.verdict
        shown = [at for at in range(min(graph), max(graph) + 1) if at in graph or verdict[at] != NONE][:_STEPS_IN_CHART]
        rows = {position: row for row, position in enumerate(shown)}
        return FlowChart(
            [
                (self._places.title(at), "work") if at in graph else ("barrier", VERDICT_NAMES[verdict[at]])
                for at in shown
            ],
            [(rows[earlier], rows[at], reason) for at in shown for earlier, reason in graph.get(at, {}).items()],
        )
