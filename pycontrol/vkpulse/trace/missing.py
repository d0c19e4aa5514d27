"""What a recording over a connection lacks: stretches of time, and the work in them."""

from typing import Any

import numpy as np

from vkpulse.trace.tables import Ints, Trace, Unrecorded

_LARGEST_COUNT = 2**53


def count_executions(trace: Trace, decoded: dict[str, Any], kernel_of_record: Ints, gpu_of_device: Ints) -> Unrecorded:
    """Sets each kernel's `executed`, and returns what of it the batches do not hold."""
    batches, layouts, counts = trace.batches, trace.layouts, decoded["counts"]

    def beyond(recorded: Any, rows: Ints, totals: Any) -> Ints:
        claimed = np.bincount(rows, totals.astype(float), len(recorded))
        return np.asarray(np.clip(claimed - recorded, 0, _LARGEST_COUNT), np.int64)

    uses = np.bincount(batches.layout, minlength=len(layouts.tallies))
    runs = np.repeat(uses, layouts.tallies) * layouts.tally_count
    recorded = np.bincount(trace.sites.kernel[layouts.tally_site], runs, len(trace.kernels))
    executions = beyond(recorded, kernel_of_record, decoded["executed"])
    for kernel, executed in zip(trace.kernels, (recorded + executions).tolist(), strict=True):
        kernel.executed = round(executed)

    calls = np.bincount(batches.gpu[batches.first_of_call], minlength=len(trace.gpus))
    draws = beyond(np.array([uses @ layouts.draws]), np.zeros(len(counts), int), counts["draws"])
    return Unrecorded(executions, beyond(calls, gpu_of_device, counts["submits"]), int(draws[0]))


def describe_scope(missing: list[tuple[int, int]], unrecorded: Unrecorded) -> str:
    seconds = sum(end - begin for begin, end in missing) / 1e9
    return (
        f"Counts are exact for the run as a whole. Times, shapes and phases cover only what was recorded, which "
        f"leaves out {seconds:,.1f} s and {int(unrecorded.submits.sum()):,} of the submits."
    )
