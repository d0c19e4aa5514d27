"""The table that CSV and Parquet both hold: one row for each timed execution, in the order of their start."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from vkpulse.analysis.arrays import rows_by_key
from vkpulse.text import printable
from vkpulse.trace.tables import ALONE, EXACT, MAYBE_SKIPPED, NONE, SKIPPED, Ints, Trace

# A row is the start of its site's cells, its numbers, its queue's cells, and the rest of its site's.
NUMBER_COLUMNS = ("start_ns", "end_ns", "duration_ns", "alone", "submit")
QUEUE_COLUMNS = ("device", "pid", "queue")
SITE_COLUMNS = ("kind", "name", "kernel_id", "label", "groups_x", "groups_y", "groups_z", "bytes", "draws")
SITE_COLUMNS_IN_FRONT = 2
COLUMNS = (
    *SITE_COLUMNS[:SITE_COLUMNS_IN_FRONT], *NUMBER_COLUMNS, *QUEUE_COLUMNS, *SITE_COLUMNS[SITE_COLUMNS_IN_FRONT:]
)  # fmt: skip

Cell = str | int | None


@dataclass(frozen=True, eq=False)
class Block:
    site: Ints
    queue: Ints
    numbers: tuple[Ints, ...]


def blocks(trace: Trace, rows_at_once: int) -> Iterator[Block]:
    executions, batches = trace.executions, trace.batches
    start = batches.start[executions.batch] + executions.offset
    order = np.argsort(start, kind="stable")
    order = order[executions.flags[order] & SKIPPED == 0]
    submit = submit_numbers(trace)
    for first in range(0, len(order), rows_at_once):
        rows = order[first : first + rows_at_once]
        batch, began, took = executions.batch[rows], start[rows], executions.duration[rows]
        numbers = (began, began + took, took, executions.flags[rows] & ALONE, submit[batch])
        yield Block(executions.site[rows], batches.queue[batch], numbers)


def submit_numbers(trace: Trace) -> Ints:
    """By batch: the number of its submit call, from 1. Calls to other queues may come between one call's batches."""
    first_of_call = trace.batches.first_of_call
    numbers = np.where(first_of_call, np.cumsum(first_of_call), 0)
    for _, rows in rows_by_key(trace.batches.queue):
        numbers[rows] = np.maximum.accumulate(numbers[rows])
    return numbers


def queue_cells(trace: Trace) -> list[tuple[Cell, ...]]:
    return [
        (
            printable(trace.gpus[queue.gpu].name),
            None if queue.process == NONE else trace.processes[queue.process].pid,
            row,
        )
        for row, queue in enumerate(trace.queues)
    ]


def site_cells(trace: Trace, site: int) -> tuple[Cell, ...]:
    kernel, variant = trace.kernels[trace.sites.kernel[site]], trace.sites.variant[site]
    words, precision = trace.variants.words[variant], trace.variants.precision[variant]
    has_grid = kernel.kind in ("dispatch", "trace_rays") and not words[3] and set(precision[:4]) == {EXACT}
    amount = int(trace.sites.amount[site])
    return (
        kernel.kind,
        printable(kernel.name),
        kernel.id,
        printable("/".join(trace.labels.path(int(trace.sites.label[site])))),
        *(words[:3] if has_grid else (None, None, None)),
        amount if kernel.kind == "copy" and amount else None,
        amount if kernel.kind in ("pass", "draw") else None,
    )


def caveats(trace: Trace) -> list[str]:
    """What someone who adds up the rows must know."""
    timed, executed = len(trace.executions.batch), sum(k.executed for k in trace.kernels if k.kind != "draw")
    found = [printable(notice) for notice in trace.notices]
    if timed < executed:
        found.append(
            f"{timed:,} of {executed:,} executions were timed, and only those have rows. So sums are not totals and "
            "gaps are not idle time; 'vkpulse report --json' has both."
        )
    if trace.draws:
        found.append(
            "A row of the kind draw sums one pipeline's timed draws under one label in one submit. It has the start of "
            "its pass, whose row includes that time. Draws that were only estimated have no rows."
        )
    if skipped := np.count_nonzero(trace.executions.flags & SKIPPED):
        found.append(f"The GPU skipped {skipped:,} of the timed dispatches. They are not exported as executions.")
    if in_doubt := np.count_nonzero(trace.executions.flags & MAYBE_SKIPPED):
        found.append(f"Conditional rendering may have skipped {in_doubt:,} of the timed dispatches.")
    return found
