"""Finds the submit that Nsight Graphics should trace to show a kernel."""

import numpy as np

from vkpulse.analysis.arrays import sum_by
from vkpulse.analysis.results import NsightTarget
from vkpulse.analysis.selection import Selection
from vkpulse.trace.ranks import distinct
from vkpulse.trace.tables import NONE, Kernel, Trace

NVIDIA = 0x10DE


def nsight_target(trace: Trace, phase: Selection, kernel: Kernel) -> NsightTarget | None:
    """The phase's earliest submit of the kernel, passing over that of its first execution if there is another.

    None on another vendor's GPU, and where the trace lacks submits that would have to be counted.
    """
    if trace.gpus[kernel.gpu].vendor != NVIDIA or trace.dropped or trace.unrecorded or not trace.complete:
        return None
    batches, layouts = trace.batches, trace.layouts
    is_kernel = np.array([other is kernel for other in trace.kernels], bool)[trace.sites.kernel] & phase.sites
    layout_of_tally = np.repeat(np.arange(len(layouts.tallies)), layouts.tallies)
    holds = sum_by(layout_of_tally, is_kernel[layouts.tally_site], len(layouts.tallies)) > 0
    process = np.array([queue.process for queue in trace.queues], int)[batches.queue]
    candidates = np.flatnonzero(holds[batches.layout] & phase.batches & (process != NONE))
    if not len(candidates):
        return None

    # A call's batches lie together.
    call = np.cumsum(batches.first_of_call)
    warm = candidates[~np.isin(call[candidates], call[kernel.first_batches])]
    pool = warm if len(warm) else candidates
    chosen = int(pool[np.argmin(batches.submitted[pool])])
    # Within one process, the table's order is the order of the calls.
    on_nvidia = np.array([gpu.vendor == NVIDIA for gpu in trace.gpus], bool)[batches.gpu]
    calls = np.flatnonzero(batches.first_of_call & (process == process[chosen]) & on_nvidia & (call <= call[chosen]))
    return NsightTarget(
        process=trace.processes[process[chosen]],
        submits_before=len(calls) - 1,
        is_first_execution=not len(warm),
        several_threads=len(distinct(batches.thread[calls])) > 1,
    )
