"""Turns the decoder's batches and executions, which are in ticks, into tables in nanoseconds."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from vkpulse import _decoder
from vkpulse.trace.clock import Readings, TimedBatches, fit_clock, is_period
from vkpulse.trace.ranks import distinct
from vkpulse.trace.records import Records
from vkpulse.trace.tables import NONE, BarrierGaps, Batches, Cells, Executions, Floats, Gpu, Ints

_BLOCK = 1 << 14


@dataclass(frozen=True, eq=False)
class Timings:
    batches: Batches
    executions: Executions
    cells: Cells
    barrier_gaps: BarrierGaps
    disbelieved: int  # batches whose timestamps cannot be right


def convert_times(
    decoded: dict[str, Any], records: dict[str, Records], gpus: list[Gpu], gpu_of_device: Ints, origin: int
) -> Timings:
    raw = decoded["batches"]
    device = records["Queue"].rows["device"][raw["queue"]]
    start, period = _fit_devices(raw, device, records, [gpus[gpu] for gpu in gpu_of_device], origin)
    timed = start != NONE
    disbelieved = ~timed & (raw["span"] != NONE)

    def clock(column: str) -> Ints:
        times: Ints = raw[column].copy()
        times[times != NONE] -= origin
        return times

    def length(column: str) -> Ints:
        return np.asarray(np.rint(raw[column] * period * timed), np.int64)

    batch_flags = raw["flags"].copy()
    batches = Batches(
        gpu=gpu_of_device[device],
        queue=raw["queue"].copy(),
        thread=raw["thread"].copy(),
        layout=raw["layout"].copy(),
        first_of_call=batch_flags & _decoder.FIRST_OF_CALL != 0,
        waits=batch_flags & _decoder.WAITS != 0,
        altered=batch_flags & _decoder.ALTERED != 0,
        submitted=clock("submitted"),
        returned=clock("returned"),
        start=start,
        end=np.where(timed, start + length("span"), NONE),
        seen=clock("seen"),
        wait_began=clock("wait_began"),
        timed=raw["timed"].astype(np.int64) * timed,
        open_time=length("open_span") * timed,
        stamps=raw["stamps"].astype(np.int64),
        stamp_gap=np.where(timed & (raw["stamp_gap"] != NONE), length("stamp_gap"), NONE),
        cost=raw["cost"].copy(),
        serialised=timed & (batch_flags & _decoder.BATCH_SERIALISED != 0),
        has_first_execution=batch_flags & _decoder.HAS_FIRST_EXECUTION != 0,
    )

    columns = decoded["executions"]
    gap_execution, gap_duration = decoded["barrier_gaps"]
    cells = decoded["cells"]
    if disbelieved.any():
        cells = cells[timed[cells["batch"]]]
        kept = timed[columns[0]]
        columns = [column[kept] for column in columns]
        gap_execution, gap_duration = (
            (np.cumsum(kept) - 1)[gap_execution[kept[gap_execution]]],
            gap_duration[kept[gap_execution]],
        )
    batch, site, offset, duration, flags = columns
    if np.any(period != 1):
        _to_nanoseconds(offset, batch, period)
        _to_nanoseconds(duration, batch, period)
        _to_nanoseconds(cells["time"], cells["batch"], period)
        _to_nanoseconds(gap_duration, batch[gap_execution], period)
    return Timings(
        batches,
        Executions(batch, site, offset, duration, flags),
        Cells(*(cells[name].copy() for name in ("batch", "site", "flags", "count", "time"))),
        BarrierGaps(gap_execution, gap_duration),
        int(disbelieved.sum()),
    )


def _to_nanoseconds(ticks: Ints, batch: Ints, period: Floats) -> None:
    """In place and by blocks: these are the largest columns."""
    for first in range(0, len(ticks), _BLOCK):
        block = slice(first, first + _BLOCK)
        ticks[block] = np.rint(ticks[block] * period[batch[block]])


def _fit_devices(
    raw: Any, device: Ints, records: dict[str, Records], gpu_of_device: list[Gpu], origin: int
) -> tuple[Ints, Floats]:
    """The start and the tick period of each batch."""
    start = np.full(len(raw), NONE, np.int64)
    period = np.ones(len(raw))
    stated_periods = records["Device"].rows["tick_period"].copy().view(np.float32).tolist()
    bits = np.minimum(records["Queue"].rows["timestamp_bits"], 64).astype(np.int64)[raw["queue"]]
    has_times = (raw["span"] != NONE) & (bits > 0)
    for row in distinct(device[has_times]).tolist():
        if not is_period(stated_periods[row]):
            continue
        rows = np.flatnonzero(has_times & (device == row))
        own = raw[rows]
        clock = records["Clock"].rows[records["Clock"].rows["device"] == row]
        ended_by = np.where(own["seen"] == NONE, own["harvested"], np.minimum(own["seen"], own["harvested"]))
        batches = TimedBatches(
            queue=own["queue"],
            bits=bits[rows],
            submitted=own["submitted"] - origin,
            ended_by=ended_by - origin,
            first_tick=own["first_tick"],
            span_ticks=own["span"],
        )
        fit = fit_clock(
            batches, Readings(clock["time"] - origin, clock["tick"], clock["uncertainty"]), stated_periods[row]
        )
        start[rows], period[rows] = fit.start, fit.period
        gpu = gpu_of_device[row]
        gpu.calibrated &= fit.calibrated
        gpu.clock_uncertainty = max(gpu.clock_uncertainty, fit.uncertainty)
    return start, period
