"""What the layer recorded for one logical device, as tables. layer/format/barrier_schema.h defines the rows."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum, IntFlag
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vkpulse import _decoder
from vkpulse.errors import VkpulseError
from vkpulse.trace.ranks import numbered
from vkpulse.trace.records import short_text, split_fields
from vkpulse.trace.tables import NONE, Ints, Trace

Rows = NDArray[Any]


class Command(IntEnum):
    DISPATCH = 0
    TRANSFER = 1
    PASS = 2
    OTHER_WORK = 3
    BARRIER = 4
    WAIT_EVENTS = 5
    SET_EVENT = 6
    OTHER = 7  # it touches memory or events, but is no step
    RESET_EVENT = 8
    RESUMED_PASS = 9
    BATCH = 10  # never recorded: it stands before the commands of each batch


class Usage(IntEnum):
    DESCRIPTOR = 0
    INDIRECT = 1
    COPY = 2
    RESOLVE = 3
    BLIT = 4
    CLEAR = 5
    TRANSITION = 6
    BARRIER = 7


class RangeFlag(IntFlag):
    WRITES = 1
    UNKNOWN = 2
    HOST_VISIBLE = 4
    SUBRESOURCES = 8
    IMAGE_MEMORY = 16
    WHOLE_IMAGE = 32


class MaskFlag(IntFlag):
    RANGED = 1
    TRANSITION = 2
    OWNERSHIP = 4
    UNKNOWN = 8


class Event(IntEnum):
    BATCH = 0
    WAIT = 1
    RUN = 2
    SIGNAL = 3
    REFUSED = 4
    FENCE_WAITED = 5
    SEMAPHORE_WAITED = 6
    QUEUE_IDLE = 7
    DEVICE_IDLE = 8
    BINARY_SEMAPHORE = 9
    TIMELINE_SEMAPHORE = 10
    EXTERNAL_SEMAPHORE = 11
    HOST_SIGNAL = 12
    HOST_SET_EVENT = 13
    HOST_RESET_EVENT = 14
    HOST_POLLS_EVENTS = 15
    UNKNOWN_COMMANDS = 16
    DEVICE_GROUP = 17


class UncheckableError(VkpulseError):
    """Its text completes "The barriers were not checked, since"."""


LACKS_RECORDS = "the trace lacks some of their records"


@dataclass(frozen=True, eq=False)
class Recorded:
    """All access lists, end to end. The `command` of a range or of masks is a row of these first columns."""

    kind: Ints
    variant: Ints  # NONE for what is no work
    label: Ints
    identity: Ints  # the same command in its recording's first list: descriptors may change between submits
    labels: list[str]
    ranges: Rows
    masks: Rows
    lists: dict[int, range]  # by id
    events: Rows
    queues: dict[int, int]  # the trace's rows, by id


def checked_devices(trace: Trace) -> list[int]:
    """Rows of Device records."""
    return sorted(set(trace.records["SyncEvent"].rows["device"].tolist()))


def read_device(trace: Trace, device: int) -> Recorded:
    records = trace.records
    own = np.flatnonzero(records["AccessList"].rows["device"] == device)
    heads = records["AccessList"].rows[own]
    tails = [split_fields(records["AccessList"].tails[row], 4) for row in own.tolist()]
    (commands, sizes), (ranges, range_counts), (masks, mask_counts) = (
        _joined([tail[index] for tail in tails], _decoder.ACCESS_ROWS[name])
        for index, name in enumerate(("AccessCommand", "AccessRange", "BarrierMasks"))
    )
    first = np.cumsum(sizes) - sizes
    lists = {
        id_: range(at, at + size)
        for id_, at, size in zip(heads["id"].tolist(), first.tolist(), sizes.tolist(), strict=True)
    }
    originals = [lists.get(id_, range(0)) for id_ in heads["first_version"].tolist()]
    for rows, counts in ((ranges, range_counts), (masks, mask_counts)):
        _require(rows["command"] < np.repeat(sizes, counts))
        rows["command"] += np.repeat(first, counts).astype(np.uint32)
    _require([len(original) for original in originals] == sizes, commands["kind"] < Command.BATCH)
    _require(np.diff(masks["command"].astype(np.int64)) >= 0, ranges["usage"] <= Usage.BARRIER)

    labels = {"": 0}
    known = [[labels.setdefault(text, len(labels)) for text in _labels(tail[3])] for tail in tails]
    counts = np.array([len(own) for own in known], np.int64)
    _require(commands["label"] < np.repeat(counts, sizes))
    label = np.array([row for own in known for row in own], np.int32)
    shift = np.array([original.start for original in originals], np.int64) - first
    queues = records["Queue"].rows
    return Recorded(
        kind=commands["kind"].astype(np.uint8),
        variant=_variant_rows(trace, device, commands),
        label=label[commands["label"] + np.repeat(np.cumsum(counts) - counts, sizes)],
        identity=np.arange(len(commands)) + np.repeat(shift, sizes),
        labels=list(labels),
        ranges=ranges,
        masks=masks,
        lists=lists,
        events=records["SyncEvent"].rows[records["SyncEvent"].rows["device"] == device],
        queues={int(queues["id"][row]): row for row in np.flatnonzero(queues["device"] == device).tolist()},
    )


def _require(*conditions: Any) -> None:
    if not all(np.all(condition) for condition in conditions):
        raise UncheckableError(LACKS_RECORDS)


def _joined(parts: list[bytes], dtype: np.dtype[np.void]) -> tuple[Rows, Ints]:
    counts, rest = np.divmod(np.array([len(part) for part in parts], np.int64), dtype.itemsize)
    _require(rest == 0)
    return np.frombuffer(bytearray().join(parts), dtype), counts


def _labels(field: bytes) -> Iterator[str]:
    """The first stands for none."""
    yield ""
    yield from map(short_text, split_fields(field))


def _variant_rows(trace: Trace, device: int, commands: Rows) -> Ints:
    variants = trace.records["Variant"].rows
    own = np.flatnonzero(trace.records["Kernel"].rows["device"][variants["kernel"]] == device)
    own = own[np.argsort(variants["id"][own])]
    ids, rows = np.append(variants["id"][own].astype(np.int64), [1 << 32]), np.append(own, [NONE])
    found = np.searchsorted(ids, commands["variant"])
    is_work = commands["kind"] <= Command.OTHER_WORK
    _require((ids[found] == commands["variant"])[is_work])
    return np.where(is_work, rows[found], NONE)


def numbered_rows(*columns: Ints) -> tuple[Ints, Ints]:
    """The first row of each distinct combination of values, and each row's number among those, in their order."""
    number: Ints = np.zeros(len(columns[0]), np.int64)
    size = min(len(number), 1)
    for column in columns:
        if len(column) and (column != column[0]).any():
            values, rank = numbered(column)
            values, number = numbered(number * len(values) + rank) if size > 1 else (values, rank)
            size = len(values)
    first = np.full(size, len(number))
    np.minimum.at(first, number, np.arange(len(number)))
    return first, number
