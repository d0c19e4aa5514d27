"""The records of --counters: writing them, and reading them back."""

from typing import Any, NamedTuple

import numpy as np

from vkpulse.trace.definitions import merge_gpus
from vkpulse.trace.records import chunk_of
from vkpulse.trace.tables import NONE, Floats, Ints, Trace

COLUMNS = 6

_NVIDIA = 0x10DE
_IN_A_RECORD, _MOST_COLUMNS = 4096, 256
_LARGEST = 1e15


class CounterSamples(NamedTuple):
    """In the order of time. None overlaps another."""

    start: Ints
    end: Ints
    values: Floats  # by sample and column; NaN is unknown


def _sample(columns: int) -> np.dtype[Any]:
    return np.dtype([("start", "<i8"), ("end", "<i8"), ("values", "<f4", (columns,))])


def counter_chunks(samples: CounterSamples, uuid: bytes, gpus: int) -> bytes:
    chunks = []
    for first in range(0, len(samples.start), _IN_A_RECORD):
        start, end, values = (column[first : first + _IN_A_RECORD] for column in samples)
        rows = np.zeros(len(start), _sample(values.shape[1]))
        rows["start"], rows["end"], rows["values"] = start - start[0], end - start[0], values
        fixed: dict[str, Any] = {"begin": start[0], "end": end[-1], "uuid": list(uuid), "columns": values.shape[1]}
        chunks.append(chunk_of("CounterSamples", rows.tobytes(), gpus=gpus, **fixed))
    return b"".join(chunks)


def counters_in(trace: Trace) -> dict[int, CounterSamples]:
    """By GPU, or under NONE if the program did not use the one that was sampled."""
    if "CounterSamples" not in trace.records:
        return {}
    devices, gpu_of_device = trace.records["Device"].rows, merge_gpus(trace.records["Device"])[1]
    parts: dict[int, list[CounterSamples]] = {}
    for record, _, tail in trace.records["CounterSamples"]:
        if not COLUMNS <= record["columns"] <= _MOST_COLUMNS:
            continue
        # A Vulkan 1.0 program cannot learn the UUID.
        is_only = ~devices["uuid"].any(axis=1) & (devices["vendor"] == _NVIDIA) & (record["gpus"] == 1)
        same = gpu_of_device[(devices["uuid"] == record["uuid"]).all(axis=1) | is_only]
        rows = np.frombuffer(tail, sample := _sample(record["columns"]), len(tail) // sample.itemsize)
        rows = rows[
            (rows["start"] >= 0) & (rows["start"] < rows["end"]) & (rows["end"] <= record["end"] - record["begin"])
        ]
        with np.errstate(invalid="ignore"):
            values = rows["values"][:, :COLUMNS].astype(float)
        values[~((values >= 0) & (values < _LARGEST))] = np.nan
        shift = record["begin"] - trace.origin
        own = parts.setdefault(int(same[0]) if len(same) else NONE, [])
        own.append(CounterSamples(rows["start"] + shift, rows["end"] + shift, values))
    return {gpu: _in_order(own) for gpu, own in parts.items()}


def _in_order(parts: list[CounterSamples]) -> CounterSamples:
    start, end, values = (np.concatenate(column) for column in zip(*parts, strict=True))
    kept = start >= np.maximum.accumulate(np.append(start[:1], end))[:-1]
    return CounterSamples(start[kept], end[kept], values[kept])
