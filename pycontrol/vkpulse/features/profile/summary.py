"""The tables of the one-screen report, and its things to do. All figures are of one period, which it names."""

from collections.abc import Iterator, Sequence
from itertools import accumulate

from vkpulse.features.draws.text import pipeline_table
from vkpulse.features.profile import waiting_tables
from vkpulse.features.profile.findings import IDLE_REASONS, has_verdict, longest_idle, longest_text
from vkpulse.features.profile.kernel_tables import kernel_cells, kernel_row
from vkpulse.features.profile.results import DeviceResult, KernelResult, Report
from vkpulse.render.advice import Advice
from vkpulse.render.page import Page, Row
from vkpulse.text import counted, duration, number, percent

MOST_KERNELS, FEWEST_KERNELS = 8, 3
_ENOUGH = 0.95  # of the kernel time
_WORTH_A_ROW = 0.05
_COVERS = {"steady": "after start-up", "frames": "of these frames"}


def summary_tables(page: Page, report: Report, device: DeviceResult, most_kernels: int = MOST_KERNELS) -> None:
    period = device.in_period
    page.gap()
    page.paragraph(scope(report, device), "dim")
    if period.usage.busy and not has_verdict(report):
        page.table(Row("Time", ["share", "longest", "total"]), list(_time_rows(period)))
    if period.kernels:
        _kernel_table(page, period, most_kernels)
        if not page.full:
            pipeline_table(page, period.kernels, max(most_kernels // 2, 1))
        waiting_tables.submit_kind_table(page, period, FEWEST_KERNELS)


def scope(report: Report, device: DeviceResult) -> str:
    phase, period = report.phase, device.period
    limits = (("from", phase.start), ("to", phase.end), ("inside", phase.label))
    where = " ".join(f"{word} {text}" for word, text in limits if text is not None)
    if period:
        where = f"the {duration(period.end - period.start)} {_COVERS[period.kind]}{', ' * bool(where)}{where}"
    processes = f", in {len(report.processes)} processes" * (len(report.processes) > 1)
    return f"{device.gpu.name}: {where or 'the whole run'}{processes}."


def busy_and_idle(device: DeviceResult) -> dict[str, str]:
    mark = "~" if device.estimated else ""
    margin = f" ±{duration(device.busy_margin)}" if device.estimated and device.busy_margin else ""
    busy, idle = ("busy", "idle") if device.has_timestamps else ("work in flight", "nothing in flight")
    return {busy: mark + duration(device.usage.busy) + margin, idle: mark + duration(device.usage.idle)}


def _time_rows(device: DeviceResult) -> Iterator[Row]:
    usage, mark = device.usage, "~" * device.estimated
    whole = usage.busy + usage.idle

    def row(name: str, time: int, longest: str = "", style: str = "") -> Row:
        cells = [mark + percent(time / whole, 1), longest, mark + duration(time)]
        return Row(name, cells, style)

    busy, idle = busy_and_idle(device)
    yield row(busy, usage.busy)
    in_kernels = sum(kernel.total or 0 for kernel in device.kernels)
    if in_kernels and usage.busy - in_kernels > _WORTH_A_ROW * whole:
        yield row("  outside kernels: barriers, timestamps, warm-up", usage.busy - in_kernels, style="dim")
    yield row(idle, usage.idle)
    for cause, time in sorted(device.idle_by_cause.items(), key=lambda item: -item[1]):
        if time > _WORTH_A_ROW * whole and device.has_timestamps:
            place = longest_idle(device, cause)
            yield row(f"  {IDLE_REASONS[cause]}", time, longest_text(device, place) if place else "", "dim")


def _kernel_table(page: Page, device: DeviceResult, most: int) -> None:
    covered = accumulate((kernel.share or 0 for kernel in device.kernels[:most]), initial=0.0)
    count = max(sum(share < _ENOUGH for share in covered), FEWEST_KERNELS)
    count = min(count, most)
    count += len(device.kernels) == count + 1  # its row is no longer than one for the rest
    shown, rest = device.kernels[:count], device.kernels[count:]
    columns = ["share", "count", "mean", "total"] if device.has_timestamps else ["count"]
    rows = [(name, cells, style) for kernel in shown for name, cells, style in _kernel_rows(kernel, device)]
    if rest:
        rows.append((counted(len(rest), "more kernel"), _cells_of_rest(rest), "dim"))
    page.table(
        Row("Kernel", columns),
        [Row(name, [cells.get(column, "") for column in columns], style) for name, cells, style in rows],
    )
    if device.estimated or any(kernel.total_interval for kernel in shown):
        page.paragraph("~ is an estimate, and ± its 95% interval in points. Counts are not estimated.", "dim")


def _kernel_rows(kernel: KernelResult, device: DeviceResult) -> Iterator[tuple[str, dict[str, str], str]]:
    heading, row = kernel_row(kernel, device)
    cells = dict(zip(heading.cells, row.cells, strict=True))
    mark = "~" * kernel_cells(kernel)["total"].startswith("~")
    yield kernel.title, cells | {"mean": "-" if kernel.mean is None else mark + duration(kernel.mean)}, ""
    if kernel.unrecorded:
        yield "  while it was recorded", {"count": number(kernel.count - kernel.unrecorded)}, "dim"
    if kernel.total and kernel.warm_up > _WORTH_A_ROW * kernel.total:
        yield "  of which warming up", {"total": duration(kernel.warm_up)}, "dim"


def _cells_of_rest(kernels: Sequence[KernelResult]) -> dict[str, str]:
    cells = {"count": "≤" * any(k.maybe_skipped for k in kernels) + number(sum(k.count for k in kernels))}
    if total := sum(kernel.total or 0 for kernel in kernels):
        mark = "~" * any(kernel.total_interval or kernel.is_apportioned for kernel in kernels)
        cells |= {"share": mark + percent(sum(k.share or 0 for k in kernels), 1), "total": mark + duration(total)}
    return cells


def show_advice(page: Page, advice: Sequence[Advice]) -> None:
    if rows := [row for each in advice for row in each.whole_run]:
        page.table(Row("Over the whole run", ["count", "total"]), rows)
    if not advice:
        return
    gains = ["" if each.gain is None else duration(each.gain) for each in advice]
    room = max(map(len, gains))
    page.gap()
    page.paragraph("To do, with the most that each could win" if room else "To do", "bold")
    for rank, (each, gain) in enumerate(zip(advice, gains, strict=True), 1):
        page.paragraph(each.text, bullet=f"{rank}. {gain:>{room}}{'  ' * bool(room)}")
