"""Allows for what a recording lacks: its work is counted, and its time is neither busy nor idle."""

from dataclasses import replace

import numpy as np

from vkpulse.analysis.kernels import compile_times, titles_of
from vkpulse.analysis.results import DeviceResult, KernelResult
from vkpulse.analysis.skipping import skippable_variants
from vkpulse.trace.tables import Trace


def with_unrecorded(trace: Trace, device: DeviceResult) -> DeviceResult:
    """Raises the counts to those of the whole run. Nothing that rests on times changes."""
    if trace.unrecorded is None:
        return device
    gpu = trace.row_of(device.gpu)
    results = {result.kernel.id: result for result in device.kernels}
    titles, compiles = titles_of(trace), compile_times(trace)
    skippable = set(trace.variants.kernel[skippable_variants(trace)].tolist())
    for row in np.flatnonzero(trace.unrecorded.executions).tolist():
        kernel, more = trace.kernels[row], int(trace.unrecorded.executions[row])
        if kernel.gpu != gpu:
            continue
        compile_time, compiled_with_others = compiles.get(row, (None, False))
        result = results.get(kernel.id) or KernelResult(
            kernel=kernel,
            title=titles[row],
            count=0,
            timed=0,
            first=None,
            median=None,
            worst=None,
            total=None,
            share=None,
            steady_share=None,
            total_interval=None,
            share_interval=None,
            split_evenly=False,
            compile=compile_time,
            compiled_with_others=compiled_with_others,
            amount=0,
            bytes_per_second=None,
            invocations=None,
            shapes=[],
        )
        results[kernel.id] = replace(
            result,
            count=result.count + more,
            unrecorded=more,
            maybe_skipped=result.maybe_skipped + more * (row in skippable),
        )
    return replace(device, kernels=list(results.values()), submits=device.submits + int(trace.unrecorded.submits[gpu]))
