"""Turns the ranges that commands had bound into the accesses that they make."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from vkpulse.analysis.arrays import expand_ranges
from vkpulse.features.barriers import rules
from vkpulse.features.barriers.records import (
    LACKS_RECORDS,
    Command,
    MaskFlag,
    RangeFlag,
    Recorded,
    Rows,
    UncheckableError,
    Usage,
    numbered_rows,
)
from vkpulse.features.barriers.results import DOUBTS
from vkpulse.features.barriers.shaders import ShaderAccesses, shader_accesses
from vkpulse.trace.tables import NONE, Bools, Ints, Trace

# What a row does, in the order in which a command's rows come.
READ, WRITE, LIMIT_BARRIER, HOST_MAY_READ = range(4)

_TRANSFER_STAGES = {
    Usage.COPY: rules.COPY,
    Usage.RESOLVE: rules.RESOLVE,
    Usage.BLIT: rules.BLIT,
    Usage.CLEAR: rules.CLEAR,
}


@dataclass(frozen=True, eq=False)
class Accesses:
    """Of the recorded commands. All memories and images lie on one line, on which `begin` and `end` are ranks."""

    first: Ints  # by command, and one more: where its rows begin
    doubt: Ints  # by command: why it may touch other memory too, as an index of DOUBTS; else NONE
    # By row.
    action: Ints
    access: Ints  # an index of ACCESSES; NONE for a barrier's row
    masks: Ints  # a barrier's row of the recorded masks
    begin: Ints
    end: Ints
    range: Ints  # of the recorded ranges; NONE where the host may read all
    points: int  # on the line

    def rows_of(self, commands: Ints) -> tuple[Ints, Ints]:
        """The rows, and for each its place in `commands`."""
        return expand_ranges(self.first[commands], self.first[commands + 1] - self.first[commands])


def find_accesses(trace: Trace, recorded: Recorded, host_reads: Bools) -> Accesses:
    """`host_reads` says which of the recorded masks make memory visible to the host."""
    ranges, masks = recorded.ranges, recorded.masks
    command, usage, flags = (ranges[name].astype(np.int64) for name in ("command", "usage", "flags"))
    kernel = np.append(trace.variants.kernel, [NONE])[recorded.variant]
    dispatched = np.unique(kernel[recorded.kind == Command.DISPATCH]).tolist()
    shaders = {row: shader_accesses(trace.kernels[row]) for row in dispatched}
    read, written, slot = _read_and_written(ranges, kernel[command], shaders)

    of_barrier = usage >= Usage.TRANSITION
    own_masks = np.where(of_barrier, np.searchsorted(masks["command"], ranges["command"]) + ranges["binding"], NONE)
    if (np.append(masks["command"], [NONE])[np.minimum(own_masks, len(masks))] != command)[of_barrier].any():
        raise UncheckableError(LACKS_RECORDS)

    is_used = (read != NONE) | (written != NONE) | (usage == Usage.TRANSITION)
    is_unknown = flags & RangeFlag.UNKNOWN != 0
    doubt = np.full(len(kernel), NONE, np.int8)
    doubt[command[is_used & is_unknown]] = DOUBTS.index("resource")
    doubt[_lacking_descriptors(recorded, kernel, shaders, slot)] = DOUBTS.index("descriptors")
    of_kernels = np.full(len(trace.kernels) + 1, NONE, np.int8)
    for row, shader in shaders.items():
        of_kernels[row] = DOUBTS.index(shader.doubt) if shader.doubt else NONE
    doubt = np.where(of_kernels[kernel] != NONE, of_kernels[kernel], doubt)
    doubt[np.isin(recorded.kind, (Command.OTHER_WORK, Command.OTHER))] = DOUBTS.index("command")
    doubt[masks["command"][masks["flags"] & MaskFlag.UNKNOWN != 0]] = DOUBTS.index("command")
    doubt[recorded.kind == Command.RESET_EVENT] = DOUBTS.index("event")
    doubt[np.isin(recorded.kind, (Command.PASS, Command.RESUMED_PASS))] = DOUBTS.index("pass")

    begin, end, points = _on_one_line(ranges)
    is_known = ~is_unknown & (begin < end)
    # Mostly nothing else uses an image's memory, and its subresources say all.
    of_image = flags & RangeFlag.IMAGE_MEMORY != 0
    if of_image.any():
        in_memory = is_known & is_used & (flags & RangeFlag.SUBRESOURCES == 0)
        is_known &= ~of_image | _overlaps_another(ranges["resource"], begin, end, in_memory)
    limits = is_known & (usage == Usage.BARRIER)
    parts = [
        (READ, np.flatnonzero(is_known & (read != NONE)), read),
        (WRITE, np.flatnonzero(is_known & ((written != NONE) | (usage == Usage.TRANSITION))), written),
        (LIMIT_BARRIER, np.flatnonzero(limits), read),
        (HOST_MAY_READ, np.flatnonzero(limits & np.append(host_reads, False)[own_masks]), read),
    ]
    everywhere = np.flatnonzero(host_reads & (masks["flags"] & MaskFlag.RANGED == 0))
    nowhere = np.full(len(everywhere), NONE)
    source = np.concatenate([*(rows for _, rows, _ in parts), nowhere])
    action = np.concatenate([*(np.full(len(rows), own) for own, rows, _ in parts), nowhere * 0 + HOST_MAY_READ])
    access = np.concatenate([*(column[rows] for _, rows, column in parts), nowhere])
    ranged = source[: len(source) - len(everywhere)]
    owner = np.concatenate([command[ranged], masks["command"][everywhere]])
    order = np.argsort(owner, kind="stable")
    source = source[order]
    return Accesses(
        first=np.append([0], np.cumsum(np.bincount(owner, minlength=len(kernel)))),
        doubt=doubt,
        action=action[order].astype(np.int8),
        access=access[order].astype(np.int8),
        masks=np.concatenate([own_masks[ranged], everywhere])[order],
        begin=np.append(begin, [0])[source],
        end=np.append(end, [0])[source],
        range=source,
        points=points,
    )


def _read_and_written(ranges: Rows, kernel: Ints, shaders: dict[int, ShaderAccesses]) -> tuple[Ints, Ints, Ints]:
    """For each range: how it is read and written, as indices of ACCESSES; and a number for its kernel's binding."""
    is_descriptor = ranges["usage"] == Usage.DESCRIPTOR
    slot = (ranges["set"].astype(np.int64) << 32 | ranges["binding"]) * is_descriptor
    way = ranges["usage"].astype(np.int64) * 2 + (ranges["flags"] & RangeFlag.WRITES != 0)
    first, number = numbered_rows(way, kernel * is_descriptor, slot)
    table = np.full((len(first), 2), NONE, np.int8)
    for index, row in enumerate(first.tolist()):
        for access in _accesses_of(ranges[row], shaders.get(int(kernel[row]))):
            table[index, int(access.writes)] = rules.ACCESSES.index(access)
    read, written = table[number].T
    return read, written, np.where(is_descriptor & ((read != NONE) | (written != NONE)), number, NONE)


def _accesses_of(row: np.void, shader: ShaderAccesses | None) -> Iterator[rules.Access]:
    usage, slot = Usage(row["usage"]), (int(row["set"]), int(row["binding"]))
    if usage == Usage.INDIRECT:
        yield rules.INDIRECT
    elif usage in _TRANSFER_STAGES:
        access = rules.TRANSFER_WRITE if row["flags"] & RangeFlag.WRITES else rules.TRANSFER_READ
        yield rules.Access(_TRANSFER_STAGES[usage], access, access)
    elif usage == Usage.DESCRIPTOR and shader:
        if slot in shader.reads:
            yield shader.reads[slot]
        if slot in shader.writes:
            yield rules.STORED


def _lacking_descriptors(recorded: Recorded, kernel: Ints, shaders: dict[int, ShaderAccesses], slot: Ints) -> Bools:
    """The dispatches that use a binding of which the layer has said nothing. A binding's ranges follow one another."""
    command = recorded.ranges["command"]
    is_first = (slot != NONE) & ((np.diff(slot, prepend=NONE) != 0) | (np.diff(command, prepend=command[:1]) != 0))
    used = np.zeros(int(kernel.max(initial=0)) + 2, np.int64)
    for row, shader in shaders.items():
        used[row] = len(shader.writes.union(shader.reads))
    found = np.bincount(command[is_first], minlength=len(kernel))
    return np.asarray((recorded.kind == Command.DISPATCH) & (found < used[kernel]))


def _on_one_line(ranges: Rows) -> tuple[Ints, Ints, int]:
    offsets = np.concatenate([ranges["begin"] + ranges["base"], ranges["end"] + ranges["base"]])
    first, rank = numbered_rows(np.tile(ranges["space"], 2), offsets)
    return rank[: len(ranges)], rank[len(ranges) :], len(first)


def _overlaps_another(resource: Ints, begin: Ints, end: Ints, among: Bools) -> Bools:
    """Whether the stretch that a range's resource uses meets that of another resource."""
    ids, number = np.unique(resource, return_inverse=True)
    low, high = np.full(len(ids), end.max() + 1), np.zeros(len(ids), np.int64)
    np.minimum.at(low, number[among], begin[among])
    np.maximum.at(high, number[among], end[among])
    order = np.argsort(low)
    low, high = low[order], high[order]
    meets = np.zeros(len(ids), bool)
    meets[order[1:]] = low[1:] < np.maximum.accumulate(high)[:-1]
    meets[order[:-1]] |= low[1:] < high[:-1]
    return np.asarray(meets[number])
