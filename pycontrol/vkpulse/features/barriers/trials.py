"""The verdicts of --confirm, from the times of the shadows that took turns."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from vkpulse.analysis.arrays import median
from vkpulse.analysis.verdict import compare_turns, shared_confidence
from vkpulse.features.barriers.places import UNNEEDED, Places
from vkpulse.features.barriers.records import Command
from vkpulse.features.barriers.results import Confirmation
from vkpulse.features.barriers.sequence import Sequence
from vkpulse.trace.tables import Floats, Trace

_TURNS_TO_SPARE_THE_FIRST = 10


def confirmations(
    trace: Trace, device: int, sequence: Sequence, places: Places, saving: Floats | None
) -> Iterator[Confirmation]:
    records = trace.records["BarrierTrial"]
    rows_of = defaultdict(list)
    for row in np.flatnonzero(records.rows["device"] == device).tolist():
        rows_of[int(records.rows["command_buffer"][row])].append(row)
    if not rows_of:
        return
    tick = trace.gpus[trace.queues[sequence.batches[0].queue].gpu].tick
    for command_buffer, executions in _executions(sequence).items():
        if not (rows := rows_of.get(command_buffer)):
            continue
        positions = np.array(executions[0], np.int64)
        works = positions[sequence.kind[positions] <= Command.OTHER_WORK].tolist()
        left_out = positions[np.isin(sequence.command[positions], _named_commands(sequence, records.tails[rows[0]]))]

        times, without = records.rows["duration"][rows], records.rows["leaves_out"][rows] != 0
        if len(rows) >= _TURNS_TO_SPARE_THE_FIRST:
            cold = [without.argmax(), without.argmin()]
            times, without = np.delete(times, cold), np.delete(without, cold)
        comparison = compare_turns(
            times[~without], times[without], without, confidence=shared_confidence(len(rows_of)), tick=tick
        )
        yield Confirmation(
            first=places.title(works[0]) if works else None,
            last=places.title(works[-1]) if works else None,
            left_out=len(left_out),
            # Of two that could stand in for each other, the whole run may have kept the other.
            needed_elsewhere=max(len(left_out) - int((places.verdict[positions] == UNNEEDED).sum()), 0),
            count=len(executions),
            turns=len(rows),
            original_median=median(times[~without]),
            median=median(times[without]),
            estimated_saving=None if saving is None else round(saving[positions].sum()),
            ratio=comparison.ratio,
            ratio_interval=comparison.interval,
            verdict=comparison.verdict,
        )


def _executions(sequence: Sequence) -> dict[int, list[range]]:
    """The positions of each command buffer, by its hash."""
    found = defaultdict(list)
    for batch in sequence.batches:
        at = batch.begin + 1
        for command_buffer, commands in batch.command_buffers:
            found[command_buffer].append(range(at, min(at + commands, batch.end)))
            at += commands
    return found


def _named_commands(sequence: Sequence, tail: bytes) -> list[int]:
    lists = sequence.recorded.lists
    pairs = np.frombuffer(tail, "<u4", len(tail) // 8 * 2).reshape(-1, 2).tolist()
    return [lists[id_].start + index for id_, index in pairs if id_ in lists]
