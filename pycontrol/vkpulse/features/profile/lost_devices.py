"""Names the work that was in flight when a device was lost."""

from collections import Counter
from dataclasses import dataclass

from vkpulse.analysis.kernels import titles_of
from vkpulse.trace.tables import Gpu, Trace

MOST_BATCHES = 100


@dataclass(frozen=True)
class Work:
    title: str
    kernel_id: str
    label: str  # the path of the labels around it
    count: int


@dataclass(frozen=True)
class BatchWork:
    queue: tuple[int, int]  # family and index
    submitted: int
    work: list[Work]  # in the order of first appearance


@dataclass(frozen=True)
class DeviceLoss:
    gpu: Gpu
    time: int
    batches_in_flight: int
    in_flight: list[BatchWork]  # the oldest of them
    last_ended: list[BatchWork]


def device_losses(trace: Trace) -> list[DeviceLoss]:
    """Of the whole run, whatever the phase: it explains why the run ends."""
    titles = titles_of(trace) if trace.lost_devices else []
    return [
        DeviceLoss(
            gpu=trace.gpus[lost.gpu],
            time=lost.time,
            batches_in_flight=len(lost.in_flight),
            in_flight=[_work_of(trace, titles, batch) for batch in lost.in_flight[:MOST_BATCHES].tolist()],
            last_ended=[_work_of(trace, titles, batch) for batch in lost.last_ended.tolist()],
        )
        for lost in trace.lost_devices
    ]


def _work_of(trace: Trace, titles: list[str], batch: int) -> BatchWork:
    layouts, layout = trace.layouts, trace.batches.layout[batch]
    tallies = slice(layouts.first_tally[layout], layouts.first_tally[layout] + layouts.tallies[layout])
    counts: Counter[tuple[int, int]] = Counter()
    for site, count in zip(layouts.tally_site[tallies].tolist(), layouts.tally_count[tallies].tolist(), strict=True):
        counts[int(trace.sites.kernel[site]), int(trace.sites.label[site])] += count
    queue = trace.queues[trace.batches.queue[batch]]
    return BatchWork(
        queue=(queue.family, queue.index),
        submitted=int(trace.batches.submitted[batch]),
        work=[
            Work(titles[kernel], trace.kernels[kernel].id, "/".join(trace.labels.path(label)), count)
            for (kernel, label), count in counts.items()
        ],
    )
