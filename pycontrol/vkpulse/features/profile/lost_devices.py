"""Names the work that was in flight when a device was lost."""

from collections import Counter

from vkpulse.analysis.kernels import titles_of
from vkpulse.analysis.model import tally_of
from vkpulse.features.profile.results import BatchWork, DeviceLoss, Work
from vkpulse.render.page import Page
from vkpulse.text import counted, duration, printable
from vkpulse.trace.tables import Trace

_MOST_IN_FLIGHT = 100
_MOST_NAMES = 6
_MOST_BATCHES = 8


def device_losses(trace: Trace) -> list[DeviceLoss]:
    """Of the whole run, whatever the phase: it explains why the run ends."""
    titles = titles_of(trace) if trace.lost_devices else []
    return [
        DeviceLoss(
            gpu=trace.gpus[lost.gpu],
            time=lost.time,
            batches_in_flight=len(lost.in_flight),
            in_flight=[_work_of(trace, titles, batch) for batch in lost.in_flight[:_MOST_IN_FLIGHT].tolist()],
            last_ended=[_work_of(trace, titles, batch) for batch in lost.last_ended.tolist()],
        )
        for lost in trace.lost_devices
    ]


def _work_of(trace: Trace, titles: list[str], batch: int) -> BatchWork:
    sites, runs = tally_of(trace, trace.batches.layout[batch])
    counts: Counter[tuple[int, int]] = Counter()
    for site, count in zip(sites.tolist(), runs.tolist(), strict=True):
        counts[int(trace.sites.kernel[site]), int(trace.sites.label[site])] += count
    queue = trace.queues[trace.batches.queue[batch]]
    return BatchWork(
        queue=(queue.family, queue.index),
        submitted=int(trace.batches.submitted[batch]),
        work=[
            Work(titles[kernel], trace.kernels[kernel].id, "/".join(trace.labels.path(label)) or None, count)
            for (kernel, label), count in counts.items()
        ],
    )


def loss_sentence(loss: DeviceLoss) -> str:
    lost = f"The device was lost, as the program learned at {duration(loss.time)}."
    if loss.in_flight:
        batches = counted(loss.batches_in_flight, "batch was", "batches were")
        oldest = "it" if loss.batches_in_flight == 1 else "the oldest"
        return f"{lost} {batches} in flight, and {oldest} held {_names(loss.in_flight[0])}."
    return f"{lost} The trace has no batch that was in flight then."


def print_loss(page: Page, loss: DeviceLoss) -> None:
    page.paragraph(loss_sentence(loss), "bold red")
    several_queues = len({batch.queue for batch in loss.in_flight + loss.last_ended}) > 1
    for state, batches in (("Last to end", loss.last_ended), ("In flight", loss.in_flight[:_MOST_BATCHES])):
        for batch in batches:
            queue = " on queue {}.{}".format(*batch.queue) if several_queues else ""
            age = duration(loss.time - batch.submitted)
            page.paragraph(f"{state}{queue}, submitted {age} earlier: {_names(batch)}", bullet="- ")
    if (more := loss.batches_in_flight - _MOST_BATCHES) > 0:
        page.paragraph(f"In flight: {counted(more, 'later batch', 'later batches')}", bullet="- ")
    page.paragraph(
        "The cause may also lie in the last work to end, since some drivers report success for the work that failed, "
        "or in another program.",
        "dim",
    )
    page.gap()


def _names(batch: BatchWork) -> str:
    names = [
        work.title + (f" ×{work.count:,}" if work.count > 1 else "") + (f" (in {work.label})" if work.label else "")
        for work in batch.work[:_MOST_NAMES]
    ]
    more = len(batch.work) - _MOST_NAMES
    return printable(", ".join(names)) + (f" and {more:,} more" if more > 0 else "")
