"""The terminal report's tables about waiting: barriers, bubbles and the latencies of a submit."""

from vkpulse.analysis.phase import WHOLE_RUN, Phase
from vkpulse.features.profile.findings import cause_of
from vkpulse.features.profile.kernel_tables import members_text
from vkpulse.features.profile.results import DeviceResult
from vkpulse.render.page import Page, Row
from vkpulse.text import counted, duration, number

_NEGLIGIBLE = 0.001
_MOST_RUNS = 3
_MOST_PLACES = 6
_MOST_STARTUP_PLACES = 2
_MOST_KINDS = 8
_NO_KERNEL = "(no kernel)"


def barrier_table(page: Page, device: DeviceResult, phase: Phase = WHOLE_RUN) -> None:
    barriers = device.barriers
    if not barriers.count:
        return
    page.gap()
    # A trace does not say under which label a barrier was.
    scope = "" if phase.label is None else " anywhere in these submits"
    sentence = f"Barriers{scope}: {barriers.count:,}."
    if barriers.total is not None and barriers.total < _NEGLIGIBLE * device.usage.busy:
        sentence += " Beyond waiting for the work before them, they took next to no time."
    elif barriers.total is not None:
        sentence += f" Beyond waiting for the work before them, they took about {duration(barriers.total)}."
    elif device.has_timestamps and any(kernel.timed for kernel in device.kernels):
        sentence += " Their own time was not measured apart from the work around them."
    page.paragraph(sentence)
    rows = [
        Row(
            run.first if run.first == run.last else f"{run.first} … {run.last}",
            [number(run.count), number(run.barriers), duration(run.time), duration(run.without_barriers)],
        )
        for run in barriers.runs[:_MOST_RUNS]
    ]
    if rows:
        page.table(Row("Runs of small dispatches", ["count", "barriers", "time", "at best"]), rows)
        note = "the data may need them" if barriers.checked else "--check-barriers tells which the data needs"
        note = "this driver overlaps nothing" if device.gpu.is_cpu else note
        page.paragraph(f"'At best' is a run's time without its barriers; {note}.", "dim")


def bubble_table(page: Page, device: DeviceResult) -> None:
    steady = [place for place in device.bubble_places if not place.in_startup][:_MOST_PLACES]
    early = [place for place in device.bubble_places if place.in_startup][:_MOST_STARTUP_PLACES]
    rows = [
        Row(
            f"{place.before or _NO_KERNEL} → {place.after or _NO_KERNEL}{' (start-up)' if place.in_startup else ''}",
            [cause_of(place), number(place.count), *map(duration, (place.median, place.longest, place.total))],
            "dim" if place.in_startup else "",
        )
        for place in steady + early
    ]
    if rows:
        page.table(Row("Idle between", ["cause", "count", "median", "longest", "total"]), rows)
        if not all(place.before and place.after for place in steady + early):
            page.paragraph(f"{_NO_KERNEL} is a submit, or the start of one, that holds only barriers.", "dim")
        if device.estimated or not device.has_timestamps:
            page.paragraph("Next to a submit that was not timed, only time that was surely idle is listed.", "dim")


def latency_table(page: Page, device: DeviceResult) -> None:
    latencies = device.latencies
    stages = {
        "in the API call": latencies.call,
        "waiting in the queue": latencies.queued,
        "running on the GPU": latencies.running,
        "until the program saw it": latencies.until_seen,
        "from the call until seen (CPU-side)": None if latencies.running else latencies.round_trip,
    }
    rows = [
        Row(f"  {stage}", [number(spread.count), duration(spread.median), duration(spread.worst)])
        for stage, spread in stages.items()
        if spread
    ]
    if rows:
        page.table(Row(counted(device.submits, "submit"), ["measured", "median", "worst"]), rows)
    if latencies.running and not device.gpu.calibrated:
        page.paragraph(
            "This driver cannot read both clocks together, so the two waits are uncertain by "
            f"±{duration(device.gpu.clock_uncertainty)}.",
            "dim",
        )


def submit_kind_table(page: Page, device: DeviceResult, most: int = _MOST_KINDS) -> None:
    rows = [
        Row(
            members_text(kind.members),
            [number(kind.round_trip.count), duration(kind.round_trip.median), duration(kind.round_trip.total)],
        )
        for kind in device.submit_kinds[:most]
    ]
    if rows:
        page.table(Row("Submits, by CPU-side time", ["count", "median", "total"]), rows)
