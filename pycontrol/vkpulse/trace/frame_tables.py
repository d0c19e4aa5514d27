"""The tables that only a program with frames, or one run with --geometry, has. Columns are as in tables.py."""

from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from vkpulse.trace.records import Records, short_text
from vkpulse.trace.tables import Bools, Ints

# Sources of marks.
PRESENT, BOUNDARY, END_LABEL, BEGIN_LABEL = range(4)
# Kinds of blocks.
IN_FENCE, IN_ACQUIRE, IN_PRESENT = range(3)


@dataclass(frozen=True, eq=False)
class Marks:
    """The end of each frame, or its start for BEGIN_LABEL. The clocks and the two counters only grow."""

    time: Ints
    gpu: Ints
    process: Ints
    device: Ints  # tells logical devices apart
    source: Ints
    surface: Ints
    thread: Ints
    process_cpu: Ints
    thread_cpu: Ints
    uploaded: Ints
    offscreen: Ints
    present_mode: Ints
    width: Ints
    height: Ints


@dataclass(frozen=True, eq=False)
class Blocks:
    """Calls that waited. IN_FENCE stands for every wait for the GPU: fences, semaphores, queries, idle queues."""

    time: Ints
    duration: Ints
    cpu: Ints  # the part of a present that the thread spent working
    process: Ints
    thread: Ints
    kind: Ints


@dataclass(frozen=True, eq=False)
class ThreadTimes:
    """What a thread did between two readings, a few times a second. One that did nothing has no row."""

    begin: Ints
    end: Ints
    cpu: Ints
    runnable: Ints  # waiting for a core
    process: Ints
    thread: Ints
    name: list[str]


@dataclass(frozen=True, eq=False)
class FrameRecords:
    marks: Marks
    blocks: Blocks
    threads: ThreadTimes


@dataclass(frozen=True, eq=False)
class PassRuns:
    """Each execution of a pass. layer/stream/frame_schema.h says what the counts are."""

    time: Ints  # of its submit
    process: Ints
    kernel: Ints
    measured: Bools  # by pipeline statistics
    offscreen: Bools
    pixels: Ints
    draws: Ints
    uncounted_draws: Ints
    vertices: Ints
    primitives: Ints
    vertex_bytes: Ints
    buffered_vertices: Ints
    assembled_vertices: Ints
    assembled_primitives: Ints
    vertex_invocations: Ints
    before_clipping: Ints
    after_clipping: Ints
    fragments: Ints


def read_frame_records(records: dict[str, Records], gpu_of_device: Ints, origin: int) -> FrameRecords:
    marks, threads = records["Frame"], records["ThreadTime"]
    return FrameRecords(
        Marks(gpu=gpu_of_device[marks.rows["device"]], **_columns(Marks, records, "Frame", origin)),
        Blocks(**_columns(Blocks, records, "Blocked", origin)),
        ThreadTimes(name=[*map(short_text, threads.tails)], **_columns(ThreadTimes, records, "ThreadTime", origin)),
    )


def read_pass_runs(records: dict[str, Records], kernel_of_record: Ints, origin: int) -> PassRuns:
    columns = _columns(PassRuns, records, "Geometry", origin)
    columns |= {flag: columns[flag] != 0 for flag in ("measured", "offscreen")}
    return PassRuns(**columns | {"kernel": kernel_of_record[columns["kernel"]]})


def _columns(table: type[Any], records: dict[str, Records], name: str, origin: int) -> dict[str, Any]:
    """Those that the record has under the same name, and the process."""
    own = records[name]
    process_of_stream = np.full(int(own.streams.max(initial=0)) + 1, -1)
    for row, stream in enumerate(records["Process"].streams.tolist()):
        process_of_stream[stream : stream + 1] = row
    columns = {
        field.name: own.rows[field.name].astype(np.int64) - origin * (field.name in ("time", "begin", "end"))
        for field in fields(table)
        if field.name in (own.rows.dtype.names or ())
    }
    return columns | {"process": process_of_stream[own.streams]}
