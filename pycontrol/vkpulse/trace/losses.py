"""What a run or its trace lost: work that a recording lacks, a device, or a process that ended badly."""

from collections import Counter
from collections.abc import Iterator, Mapping
from enum import IntEnum
from typing import Any

import numpy as np

from vkpulse.text import ending_text
from vkpulse.trace.records import Records, chunk_of
from vkpulse.trace.tables import NONE, Ints, LostDevice, Trace, Unrecorded

_LARGEST_COUNT = 2**53


class State(IntEnum):
    """How far a process got."""

    RUNNING = 0
    DESTROYED_DEVICE = 1
    EXITED = 2
    KILLED = 3


def count_executions(
    trace: Trace, decoded: dict[str, Any], records: dict[str, Records], kernel_of_record: Ints, gpu_of_device: Ints
) -> Unrecorded:
    """Sets each kernel's `executed`, and returns what of it the batches do not hold.

    It goes by logical device, since one stream of a trace may have counts and another none.
    """
    batches, layouts, counts = trace.batches, trace.layouts, decoded["counts"]

    def beyond(totals: Any, rows: Ints, amounts: Any) -> Any:
        return np.clip(totals.astype(float) - np.bincount(rows, amounts, len(totals)), 0, None)

    def merged(rows: Ints, amounts: Any, size: int) -> Ints:
        return np.asarray(np.minimum(np.bincount(rows, amounts, size), _LARGEST_COUNT), np.int64)

    runs = np.repeat(np.bincount(batches.layout, minlength=len(layouts.tallies)), layouts.tallies) * layouts.tally_count
    record = records["Variant"].rows["kernel"][trace.sites.variant[layouts.tally_site]]
    work, calls = decoded["thinned_work"], decoded["thinned_submits"]
    record, runs = np.append(record, work["kernel"]), np.append(runs, work["count"])
    executions = merged(kernel_of_record, beyond(decoded["executed"], record, runs), len(trace.kernels))
    recorded = merged(kernel_of_record[record], runs, len(trace.kernels))
    for kernel, executed in zip(trace.kernels, (recorded + executions).tolist(), strict=True):
        kernel.executed = executed
    for row in np.flatnonzero(decoded["executed"]).tolist():
        pipeline = int(records["Kernel"].rows["id"][row])
        trace.kernels[kernel_of_record[row]].pipeline_counts[pipeline] = int(decoded["executed"][row])
    executions *= np.array([kernel.kind != "draw" for kernel in trace.kernels], bool)  # no batch lists those

    device = records["Queue"].rows["device"][np.append(batches.queue, calls["queue"])]
    submits = beyond(counts["submits"], device, np.append(batches.first_of_call, calls["count"]))
    draws = beyond(counts["draws"], device[: len(batches.queue)], layouts.draws[batches.layout]).sum()
    draws -= records["Thinned"].rows["draws"].sum(dtype=float)
    return Unrecorded(executions, merged(gpu_of_device, submits, len(trace.gpus)), int(max(draws, 0)))


def describe_scope(missing: list[tuple[int, int]], unrecorded: Unrecorded, *, counts_are_whole: bool) -> str:
    seconds = sum(end - begin for begin, end in missing) / 1e9
    counts = (
        "Counts are exact, from the program's start to the recording's end."
        if counts_are_whole
        else "Counts begin at the program's start, but may be too low."
    )
    return (
        f"{counts} Times, shapes and phases cover only what was recorded, which "
        f"leaves out {seconds:,.1f} s and {int(unrecorded.submits.sum()):,} of the submits."
    )


def read_lost_devices(
    decoded: dict[str, Any], records: dict[str, Records], gpu_of_device: Ints, origin: int
) -> list[LostDevice]:
    batches = decoded["batches"]
    has_work = decoded["layouts"]["works"][batches["layout"]] > 0
    ended = (batches["seen"] != NONE) | (batches["harvested"] != NONE)
    lost = []
    for record, _, _ in records["Lost"]:
        in_flight: list[int] = []
        last_ended: list[int] = []
        gaps = records["Thinned"].rows
        is_thinned = ((gaps["begin"] < record["time"]) & (record["time"] <= gaps["end"] + 1)).any()
        for queue in np.flatnonzero((records["Queue"].rows["device"] == record["device"]) & ~is_thinned):
            rows = np.flatnonzero((batches["queue"] == queue) & (batches["submitted"] <= record["time"]))
            # A batch that has ended vouches for those before it on its queue.
            before, after = np.split(rows, [np.flatnonzero(ended[rows]).max(initial=NONE) + 1])
            in_flight += after[has_work[after]].tolist()
            last_ended += before[has_work[before]][-1:].tolist()
        in_flight_rows, ended_rows = (np.array(sorted(own), np.int64) for own in (in_flight, last_ended))
        lost.append(
            LostDevice(int(gpu_of_device[record["device"]]), record["time"] - origin, in_flight_rows, ended_rows)
        )
    return lost


def ending_chunk(pid: int, code: int) -> bytes:
    """Records how a launched command ended. `code` is negative for a signal."""
    state = State.KILLED if code < 0 else State.EXITED
    return chunk_of("ProcessState", pid=pid, state=state, code=abs(code), is_command=1)


def read_failures(records: Mapping[str, Records]) -> Iterator[str]:
    """A clause for each, the command first. A stream without states, as from `record`, has none.

    A process that made no device does not count, since a script may well try one that fails.
    """
    states = [
        (State(row["state"]), row, stream) for row, stream, _ in records["ProcessState"] if row["state"] in {*State}
    ]
    # The command's ending is told first, and not again for its process.
    ended = {row["pid"]: row["code"] for state, row, _ in states if state == State.EXITED}
    ended |= {row["pid"]: 0 for _, row, _ in states if row["is_command"]}
    for state, row, _ in states:
        if row["is_command"] and (code := row["code"]):
            yield f"its command {ending_text(-code if state == State.KILLED else code)}"

    devices = Counter(stream for _, stream, _ in records["Device"])
    destroyed = Counter(stream for state, _, stream in states if state == State.DESTROYED_DEVICE)
    started = {stream for state, _, stream in states if state == State.RUNNING}
    # A process that calls exec writes a second stream, and the last one tells its end.
    last_streams = {
        row["pid"]: stream for row, stream, _ in sorted(records["Process"], key=lambda each: each[0]["time"])
    }
    for pid, stream in last_streams.items():
        if devices[stream] and ended.get(pid):
            yield f"process {pid} exited with status {ended[pid]}"
        elif stream in started and pid not in ended and destroyed[stream] < devices[stream]:
            yield f"process {pid} crashed, was killed or still runs: it has neither exited nor destroyed its device"
