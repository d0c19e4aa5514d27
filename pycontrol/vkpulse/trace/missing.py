"""What a recording over a connection lacks: stretches of time, and the work in them."""

from typing import Any

import numpy as np

from vkpulse.trace.records import Records
from vkpulse.trace.tables import Ints, Trace, Unrecorded

_LARGEST_COUNT = 2**53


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
    executions = merged(kernel_of_record, beyond(decoded["executed"], record, runs), len(trace.kernels))
    recorded = merged(kernel_of_record[record], runs, len(trace.kernels))
    for kernel, executed in zip(trace.kernels, (recorded + executions).tolist(), strict=True):
        kernel.executed = executed
    for row in np.flatnonzero(decoded["executed"]).tolist():
        trace.kernels[kernel_of_record[row]].pipeline_counts[row] = int(decoded["executed"][row])

    device = records["Queue"].rows["device"][batches.queue]
    submits = merged(gpu_of_device, beyond(counts["submits"], device, batches.first_of_call), len(trace.gpus))
    return Unrecorded(executions, submits, int(beyond(counts["draws"], device, layouts.draws[batches.layout]).sum()))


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
