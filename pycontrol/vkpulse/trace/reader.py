"""Opens a trace."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import fields, replace
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import IO, Any, get_args

import numpy as np

from vkpulse import _decoder
from vkpulse.errors import VkpulseError
from vkpulse.files import SNAPSHOT, TELLING_BYTES, what_became_of
from vkpulse.text import as_text
from vkpulse.trace.definitions import merge_gpus, merge_kernels, read_variants
from vkpulse.trace.draws import count_draws, read_draws
from vkpulse.trace.losses import count_executions, describe_scope, read_failures, read_lost_devices
from vkpulse.trace.naming import name_kernels
from vkpulse.trace.records import Records, listed_records, same_named, short_text
from vkpulse.trace.sensors import read_sensors
from vkpulse.trace.tables import (
    GRAPHICS_QUEUE,
    NONE,
    Blocks,
    Compiles,
    FrameRecords,
    Ints,
    Labels,
    Layouts,
    Marks,
    Members,
    Mode,
    PassRuns,
    Process,
    Queue,
    Sites,
    ThreadTimes,
    Trace,
)
from vkpulse.trace.thinning import describe_thinning, read_thinned
from vkpulse.trace.timing import convert_times
from vkpulse.trace.trials import add_executables_and_trials
from vkpulse.trace_parts import unjoined_parts, write_joined
from vkpulse.units import parse_time

MOST_PIPED_BYTES = 16 << 30
_MOST_MEMORY_FOR_BYTE = 200  # in the analysis of a real trace
_NO_END = 2**62
_BLOCK = 1 << 24
_COLUMN_NAMES = {"group": "overlap_set", "group_size": "set_size", "groups": "overlap_sets"}  # for the decoder's


def open_trace(
    path: str | os.PathLike[str], start: str | None = None, end: str | None = None, *, memory: int | None = None
) -> Trace:
    """Reads all that can be read; `complete` and `notices` say what is missing.

    With `start` or `end`, as in a `Phase`, a large file is read only as far as that time needs. A trace whose analysis
    would take more than about `memory` bytes is thinned; by default, that is a quarter of the machine's.
    """
    most_memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 4
    memory = memory or most_memory
    since, until = [
        default if text is None or text == "steady" else parse_time(text)
        for text, default in ((start, 0), (end, _NO_END))
    ]
    with _explaining(path), _opened(Path(path)) as file:
        size = file.seek(0, os.SEEK_END)
        file.seek(0)
        if size * _MOST_MEMORY_FOR_BYTE <= memory:
            decoded = _decoder.decode(file.read())  # to its end, since it may have grown
        else:
            decoded = _decoder.decode_file(file.fileno(), size, since, until, memory)
            # The barrier check needs every submit.
            if all(len(listed_records(decoded)[name].rows) for name in ("SyncEvent", "Thinned")):
                decoded.clear()
                decoded = _decoder.decode_file(file.fileno(), size, 0, _NO_END, max(memory, most_memory))
    return _trace_of(decoded, {}, excerpt=False)


@contextmanager
def _opened(path: Path) -> Iterator[IO[bytes]]:
    """One file that can be read more than once."""
    parts = unjoined_parts(path)
    if len(parts) > 1:
        with SpooledTemporaryFile(_BLOCK) as joined:
            write_joined(parts, joined)
            joined.flush()
            yield joined
        return
    with (parts[0] if parts else path).open("rb") as file:
        # A foreign file may be huge, or a device without end.
        start = file.read(TELLING_BYTES)
        if start.startswith(b"vkpulse-"):
            raise ValueError("it holds a board's samples. Only 'vkpulse report' reads those, and not from a pipe")
        if re.match(SNAPSHOT.start, start, re.DOTALL):
            raise ValueError("it is a snapshot, which 'vkpulse explain', 'bench' and 'export' take")
        if cause := what_became_of(start):
            raise ValueError(cause)
        is_trace = start.startswith(_decoder.MAGIC)
        if is_trace and file.seekable():
            yield file
            return
        with SpooledTemporaryFile(_BLOCK) as copy:
            copy.write(start)
            while is_trace and (block := file.read(_BLOCK)):
                copy.write(block)
                if copy.tell() > MOST_PIPED_BYTES:
                    raise ValueError(f"vkpulse reads at most {MOST_PIPED_BYTES >> 30} GiB from a pipe. Name the file")
            copy.flush()
            yield copy


@contextmanager
def _explaining(source: object) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise VkpulseError(f"cannot read {source}: {error.strerror}.") from None
    except ValueError as error:
        raise VkpulseError(f"cannot read {source}: {error}.") from None
    except MemoryError:
        raise VkpulseError(
            f"cannot read {source}: there is not enough memory. Free some, or read less with --from and --to."
        ) from None


def read_trace(
    data: bytes, source: str = "the trace", modules: Mapping[int, bytes] | None = None, *, excerpt: bool = False
) -> Trace:
    """`modules` adds SPIR-V by its hash. An `excerpt` stands only for its own batches, not for the whole run."""
    with _explaining(source):
        decoded = _decoder.decode(data)
    return _trace_of(decoded, modules or {}, excerpt=excerpt)


def _trace_of(decoded: dict[str, Any], modules: Mapping[int, bytes], *, excerpt: bool) -> Trace:
    records = listed_records(decoded)
    origin = _origin(decoded, records)
    gpus, gpu_of_device = merge_gpus(records["Device"])
    kernels, clues, kernel_of_record = merge_kernels(records, gpu_of_device, decoded["first_batches"], modules)
    variants = read_variants(records["Variant"], kernel_of_record)
    labels = Labels(decoded["label_parents"], [as_text(label) for label in decoded["label_texts"]])
    sites = Sites(kernel=variants.kernel[decoded["sites"]["variant"]], **_columns(decoded["sites"]))
    timings = convert_times(decoded, records, gpus, gpu_of_device, origin)

    losses = _losses(decoded) + [short_text(tail) for notice, _, tail in records["Notice"] if notice["data_lost"]]
    remarks = [short_text(tail) for notice, _, tail in records["Notice"] if not notice["data_lost"]]
    if timings.disbelieved:
        remarks.append(
            f"The timestamps of {timings.disbelieved:,} of the batches do not fit the CPU's clock, and were left out. "
            "Such work may have outlasted a lap of the GPU's counter, and the totals are then too low."
        )
    counts_are_whole = not losses  # dropped batches are still counted
    if dropped := sum(records["Gap"].rows["dropped"].tolist()):
        losses.append(f"{dropped:,} of the batches were dropped on the way to the controller.")
    modes = dict(enumerate(get_args(Mode)))
    process_of_stream = {stream: row for row, (_, stream, _) in enumerate(records["Process"])}
    trace = Trace(
        processes=[
            Process(process["pid"], tuple(as_text(tail).rstrip("\0").split("\0")), process["time"] - origin)
            for process, _, tail in records["Process"]
        ],
        gpus=gpus,
        queues=[
            Queue(
                int(gpu_of_device[queue["device"]]),
                process_of_stream.get(stream, NONE),
                queue["family"],
                queue["index"],
                queue["timestamp_bits"],
            )
            for queue, stream, _ in records["Queue"]
        ],
        kernels=kernels,
        variants=variants,
        labels=labels,
        sites=sites,
        members=Members(**_columns(decoded["members"])),
        layouts=Layouts(
            tally_site=decoded["tallies"]["site"].copy(),
            tally_count=decoded["tallies"]["count"].copy(),
            sequence=decoded["sequence"],
            **_columns(decoded["layouts"]),
        ),
        batches=timings.batches,
        executions=timings.executions,
        cells=timings.cells,
        barrier_gaps=timings.barrier_gaps,
        compiles=_compiles(records["Compile"], gpu_of_device, kernel_of_record, origin),
        modes=list(dict.fromkeys(modes.get(mode, "auto") for mode in records["Timing"].rows["mode"].tolist())),
        budget=int(records["Timing"].rows["budget_ppm"].max(initial=0)) / 1e6,
        upkeep=int(records["Upkeep"].rows["cost"].sum()),
        origin=origin,
        notices=[],
        complete=True,
        dropped=decoded["unreadable_submits"] + dropped,
        missing=[(max(gap["begin"] - origin, 0), max(gap["end"] - origin, 0)) for gap, _, _ in records["Gap"]],
        lost_devices=read_lost_devices(decoded, records, gpu_of_device, origin),
        failures=list(read_failures(records)),
        frames=_read_frame_records(records, gpu_of_device, origin) if len(records["Frame"].rows) else None,
        geometry=_read_pass_runs(records, kernel_of_record, origin) if len(records["Geometry"].rows) else None,
        draws=read_draws(records, kernels, kernel_of_record, origin),
        sensors=read_sensors(records, gpu_of_device, origin),
        records=_left_to_features(records),
    )
    unrecorded = count_executions(trace, decoded, records, kernel_of_record, gpu_of_device)
    if trace.draws:
        count_draws(kernels, trace.draws)
    add_executables_and_trials(kernels, records, kernel_of_record)
    for kernel in (each for each in kernels if each.executables and each.first_batches):
        queue = trace.batches.queue[kernel.first_batches[0]]
        kernel.on_compute_queue = not records["Queue"].rows["flags"][queue] & GRAPHICS_QUEUE
    name_kernels(trace, clues)
    thinned = read_thinned(decoded, records, kernel_of_record, gpu_of_device, origin)
    is_whole = not excerpt and not (thinned and thinned.unread.any())
    if is_whole and (unrecorded.submits.any() or unrecorded.executions.any()):
        trace = replace(trace, unrecorded=unrecorded)
        remarks.append(describe_scope(trace.missing, unrecorded, counts_are_whole=counts_are_whole))
    if thinned:
        gaps = [gap for gap in zip(thinned.begin.tolist(), thinned.end.tolist(), strict=True) if gap[0] < gap[1]]
        trace = replace(trace, thinned=thinned, missing=trace.missing + gaps)
        remarks += describe_thinning(trace, is_sampled=decoded["is_sampled"], counts_are_whole=counts_are_whole)
    return replace(trace, notices=list(dict.fromkeys(losses + remarks)), complete=not losses)


def _left_to_features(records: dict[str, Records]) -> dict[str, Records]:
    """A feature's own type is there only if the trace has such records."""
    absent = [name for name in ("SyncEvent", "CounterSamples") if not len(records[name].rows)]
    return {name: own for name, own in records.items() if name not in absent} if len(absent) < 2 else {}


def _columns(table: Any) -> dict[str, Any]:
    return {_COLUMN_NAMES.get(name, name): table[name].copy() for name in table.dtype.names}


def _origin(decoded: dict[str, Any], records: dict[str, Records]) -> int:
    times = np.concatenate(
        [records["Process"].rows["time"], records["Compile"].rows["time"], decoded["batches"]["submitted"]]
    )
    return int(times.min()) if len(times) else 0


def _losses(decoded: dict[str, Any]) -> list[str]:
    losses = []
    if decoded["cut_off"]:
        losses.append("The trace is cut off: its end is missing.")
    if decoded["damaged"]:
        losses.append("The trace is damaged: parts of it were skipped.")
    if decoded["impossible_records"]:
        losses.append(f"{decoded['impossible_records']:,} of the records had impossible values, and were left out.")
    if decoded["unreadable_submits"]:
        losses.append(f"The content of {decoded['unreadable_submits']:,} of the batches is missing.")
    return losses


def _compiles(compiles: Records, gpu_of_device: Ints, kernel_of_record: Ints, origin: int) -> Compiles:
    rows = compiles.rows
    return Compiles(
        gpu=gpu_of_device[rows["device"]],
        kernel=np.append(kernel_of_record, [NONE])[np.minimum(rows["kernel"], len(kernel_of_record))],
        start=rows["time"] - origin,
        duration=rows["duration"].copy(),
        pipelines_in_call=np.maximum(rows["pipelines"], 1),
        own_duration=np.where(rows["own_duration"] > 0, rows["own_duration"], NONE),
        cache=rows["cache"].copy(),
    )


def _read_frame_records(records: dict[str, Records], gpu_of_device: Ints, origin: int) -> FrameRecords:
    marks, threads = records["Frame"], records["ThreadTime"]
    return FrameRecords(
        Marks(gpu=gpu_of_device[marks.rows["device"]], **_same_named(Marks, records, "Frame", origin)),
        Blocks(**_same_named(Blocks, records, "Blocked", origin)),
        ThreadTimes(name=[*map(short_text, threads.tails)], **_same_named(ThreadTimes, records, "ThreadTime", origin)),
    )


def _read_pass_runs(records: dict[str, Records], kernel_of_record: Ints, origin: int) -> PassRuns:
    columns = _same_named(PassRuns, records, "Geometry", origin)
    columns |= {flag: columns[flag] != 0 for flag in ("measured", "offscreen")}
    return PassRuns(**columns | {"kernel": kernel_of_record[columns["kernel"]]})


def _same_named(table: type[Any], records: dict[str, Records], name: str, origin: int) -> dict[str, Any]:
    """Those that the record has under the same name, and the process."""
    own = records[name]
    process_of_stream = np.full(int(own.streams.max(initial=0)) + 1, -1)
    for row, stream in enumerate(records["Process"].streams.tolist()):
        process_of_stream[stream : stream + 1] = row
    columns = same_named(own, (field.name for field in fields(table)), origin)
    return columns | {"process": process_of_stream[own.streams]}
