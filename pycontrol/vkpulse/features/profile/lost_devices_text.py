"""A lost device: as a warning, for a terminal and as JSON."""

from typing import TYPE_CHECKING, Any

from vkpulse.features.profile.lost_devices import BatchWork, DeviceLoss
from vkpulse.text import counted, duration, printable

if TYPE_CHECKING:
    from vkpulse.render.page import Page

_MOST_NAMES = 6
_MOST_BATCHES = 8


def loss_sentence(loss: DeviceLoss) -> str:
    lost = f"The device was lost, as the program learned at {duration(loss.time)}."
    if loss.in_flight:
        batches = counted(loss.batches_in_flight, "batch was", "batches were")
        oldest = "it" if loss.batches_in_flight == 1 else "the oldest"
        return f"{lost} {batches} in flight, and {oldest} held {_names(loss.in_flight[0])}."
    return f"{lost} The trace has no batch that was in flight then."


def print_loss(page: "Page", loss: DeviceLoss) -> None:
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


def loss_json(loss: DeviceLoss) -> dict[str, Any]:
    return {
        "name": loss.gpu.name,
        "time_ns": loss.time,
        "batches_in_flight": loss.batches_in_flight,
        "in_flight": [*map(_batch_json, loss.in_flight)],
        "last_ended": [*map(_batch_json, loss.last_ended)],
    }


def _batch_json(batch: BatchWork) -> dict[str, Any]:
    return {
        "queue": list(batch.queue),
        "submitted_ns": batch.submitted,
        "kernels": [
            {"id": work.kernel_id, "name": work.title, "label": work.label or None, "count": work.count}
            for work in batch.work
        ],
    }


def _names(batch: BatchWork) -> str:
    names = [
        work.title + (f" ×{work.count:,}" if work.count > 1 else "") + (f" (in {work.label})" if work.label else "")
        for work in batch.work[:_MOST_NAMES]
    ]
    more = len(batch.work) - _MOST_NAMES
    return printable(", ".join(names)) + (f" and {more:,} more" if more > 0 else "")
