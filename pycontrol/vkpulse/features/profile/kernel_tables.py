"""The terminal report's tables about kernels."""

import textwrap
from collections.abc import Iterator

from vkpulse.analysis.results import Shape
from vkpulse.analysis.shapes import shape_text
from vkpulse.features.draws import text as draw_text
from vkpulse.features.profile.nsight import nsight_advice
from vkpulse.features.profile.results import DeviceResult, KernelResult, LabelNode
from vkpulse.render.page import Page, Row
from vkpulse.text import counted, duration, grid, number, percent, size

_MOST_KERNELS = 20
_MOST_SHAPES = 4
_PUSH_WIDTH = 72
_MOST_LABELS = 8
_MOST_OVERLAP_SETS = 5


def members_text(members: list[tuple[str, int]]) -> str:
    listed = [name if count == 1 else f"{name} ×{count:,}" for name, count in members[:4]]
    return " + ".join(listed + ([f"{len(members) - 4} more"] if len(members) > 4 else []))


def _mark(kernel: KernelResult) -> str:
    return "~" if kernel.total_interval or kernel.split_evenly or kernel.is_apportioned else ""


def _at_most(kernel: KernelResult) -> str:
    return "≤" if kernel.maybe_skipped else ""


def kernel_cells(kernel: KernelResult, *, estimated: bool = False) -> dict[str, str]:
    """A kernel's row, by column, for the terminal, the HTML page and the live view.

    ~ marks an estimate, ≥ the worst of a sample, and ≤ a count that may include skipped dispatches. `estimated` is for
    a total that is an estimate although it has no interval.
    """
    mark = ("~" if estimated else _mark(kernel)) * (kernel.total is not None)
    about, at_least = ("~", "≥") if kernel.timed < kernel.count and kernel.median is not None else ("", "")
    return {
        "share": mark + percent(kernel.share, 1),
        "count": _at_most(kernel) + number(kernel.count),
        "first": duration(kernel.first),
        "median": about + duration(kernel.median),
        "worst": at_least + duration(kernel.worst),
        "total": mark + duration(kernel.total),
        "local size": grid(kernel.kernel.summary.workgroup_size),
        "compile": "~" * bool(kernel.compiled_with_others) + duration(kernel.compile),
    }


def kernel_row(kernel: KernelResult, device: DeviceResult) -> tuple[Row, Row]:
    """The report's heading, and this kernel's row under it."""
    cells = kernel_cells(kernel)
    cells["share"] += _margin(kernel)
    names = list(cells) if device.has_timestamps else ["count", "local size", "compile"]
    return Row("Kernel", names), Row(kernel.title, [cells[name] for name in names])


def _shape_times(kernel: KernelResult, shape: Shape) -> tuple[str, str]:
    """Median and total, marked as the kernel's are."""
    about = "~" if kernel.timed < kernel.count and shape.median is not None else ""
    return about + duration(shape.median), _mark(kernel) * (shape.total is not None) + duration(shape.total)


def _margin(kernel: KernelResult) -> str:
    low, high = kernel.share_interval or (0, 0)
    return f"±{50 * (high - low):.1f}" if high - low >= 0.001 else ""


def kernel_table(page: Page, device: DeviceResult) -> None:
    if shown := device.kernels[:_MOST_KERNELS]:
        heading, _ = kernel_row(shown[0], device)
        page.table(heading, [row for kernel in shown for row in _kernel_rows(kernel, device)])
    kernel_notes(page, device, shown)


def kernel_notes(page: Page, device: DeviceResult, shown: list[KernelResult]) -> None:
    """What a table of these kernels leaves out, and what its marks mean."""
    listed = {*map(id, shown)}
    if rest := [kernel for kernel in device.kernels if id(kernel) not in listed]:
        share = sum(kernel.share or 0 for kernel in rest)
        page.paragraph(f"and {counted(len(rest), 'more kernel')} with {percent(share, 1)}; --json lists all.", "dim")
    if any(kernel.total_interval for kernel in shown):
        timed = sum(kernel.timed for kernel in device.kernels)
        count = sum(kernel.count - kernel.unrecorded for kernel in device.kernels)
        basis = f"{timed:,} timed executions of {count:,}" if timed else "the rest of the run, as none here was timed"
        page.paragraph(
            f"~ is estimated from {basis}, and ± is a share's 95% interval in points. Counts are not estimated.", "dim"
        )


def _kernel_rows(kernel: KernelResult, device: DeviceResult) -> Iterator[Row]:
    yield kernel_row(kernel, device)[1]
    if device.has_timestamps and len(kernel.shapes) > 1 and kernel.kernel.kind != "copy":
        for shape in kernel.shapes[:_MOST_SHAPES]:
            median, total = _shape_times(kernel, shape)
            yield Row(
                f"  {shape_text(shape)}", ["", _at_most(kernel) + number(shape.count), "", median, "", total], "dim"
            )
        if len(kernel.shapes) > _MOST_SHAPES:
            yield Row(f"  and {counted(len(kernel.shapes) - _MOST_SHAPES, 'more shape')}", style="dim")


def kernel_details(page: Page, kernel: KernelResult, device: DeviceResult) -> None:
    definition = kernel.kernel
    cells = kernel_cells(kernel)
    share, total = cells["share"], cells["total"]
    if kernel.share_interval and kernel.total_interval:
        share += " ({} to {})".format(*(percent(edge, 1) for edge in kernel.share_interval))
        total += " ({} to {})".format(*map(duration, kernel.total_interval))
    constants = (f"{index}={int.from_bytes(value, 'little')}" for index, value in definition.specialization.items())
    facts = {
        "id": f"{definition.id} ({definition.kind} on {device.gpu.name})",
        "also named": ", ".join(definition.other_names),
        "source": definition.summary.source_file,
        "entry point": definition.entry_point,
        "specialization": " ".join(constants),
        "workgroup size": definition.summary.workgroup_size and cells["local size"],
        "compile": kernel.compile is not None and cells["compile"],
        "executions": kernel.is_counted and f"{_at_most(kernel)}{kernel.count:,}, of which {kernel.timed:,} were timed",
        "skipped": kernel.skipped and f"{'at least ' * bool(kernel.maybe_skipped)}{kernel.skipped:,} more",
        "draws": definition.kind == "pass" and f"{kernel.amount:,}",
        **draw_text.facts(kernel),
        "moved": definition.kind == "copy" and kernel.amount and f"{size(kernel.amount)} at {_speed(kernel)}",
        "alone": kernel.median is not None and "first {first}, median {median}, worst {worst}".format_map(cells),
        "total": kernel.total is not None and total,
        "share": kernel.share is not None and share,
        "after start-up": device.steady and kernel.steady_share is not None and percent(kernel.steady_share, 1),
    }
    page.gap()
    page.paragraph(kernel.title, "bold")
    for name, fact in facts.items():
        if fact:
            page.paragraph(str(fact), bullet=f"  {name:<16}")
    rows = [row for shape in kernel.shapes for row in _shape_rows(kernel, shape)]
    if definition.kind not in ("pass", "draw"):
        page.table(Row("  Shape", ["count", "median", "total"]), rows)
    nsight_advice(page, kernel, device)


def _shape_rows(kernel: KernelResult, shape: Shape) -> Iterator[Row]:
    """Its figures, and then the push constants that its title leaves out."""
    yield Row(f"  {shape_text(shape)}", [f"{_at_most(kernel)}{shape.count:,}", *_shape_times(kernel, shape)])
    pushed = " ".join(
        f"{name}={'(varies)' if value is None else f'{value:.10g}'}"
        for name, value in shape.push_values.items()
        if name not in shape.push_constants
    )
    for line in textwrap.wrap(pushed, _PUSH_WIDTH, break_on_hyphens=False):
        yield Row(f"    {line}", style="dim")


def _speed(kernel: KernelResult) -> str:
    return "-" if kernel.bytes_per_second is None else f"{size(kernel.bytes_per_second)}/s"


def pipeline_table(page: Page, device: DeviceResult) -> None:
    draw_text.pipeline_table(page, device.kernels, _MOST_KERNELS)


def copy_table(page: Page, device: DeviceResult) -> None:
    rows = [
        Row(kernel.title, [number(kernel.count), size(kernel.amount), _speed(kernel)])
        for kernel in device.kernels
        if kernel.kernel.kind == "copy" and kernel.amount
    ]
    if rows:
        page.table(Row("Copies", ["count", "bytes", "speed"]), rows)


def label_table(page: Page, device: DeviceResult) -> None:
    total = sum(kernel.total or 0 for kernel in device.kernels)
    mark = "~" if any(kernel.total_interval or kernel.is_apportioned for kernel in device.kernels) else ""

    def rows(nodes: list[LabelNode], depth: int) -> Iterator[Row]:
        for node in nodes[:_MOST_LABELS]:
            share = mark + percent(node.total / total, 1) if node.total and total else "-"
            time = mark * bool(node.total) + duration(node.total)
            yield Row("  " * depth + (node.text or "(no name)"), [share, number(node.count), time])
            if (node.total or 0) >= 0.01 * total:
                yield from rows(node.children, depth + 1)
        if len(nodes) > _MOST_LABELS:
            yield Row("  " * depth + f"and {counted(len(nodes) - _MOST_LABELS, 'more label')}", style="dim")

    if device.labels:
        page.table(Row("Label", ["share", "executions", "total"]), list(rows(device.labels, 0)))


def overlap_table(page: Page, device: DeviceResult) -> None:
    rows = [
        Row(members_text(each.members), [number(each.count), duration(each.span), duration(each.sum_alone)])
        for each in device.groups[:_MOST_OVERLAP_SETS]
    ]
    if rows:
        page.table(Row("Overlapping kernels", ["count", "span", "one by one"]), rows)
        known = {each.sum_alone is not None for each in device.groups[:_MOST_OVERLAP_SETS]}
        rule = "in proportion to their times alone" if True in known else "evenly"
        otherwise = ", or evenly where those are unknown" if len(known) > 1 else ""
        page.paragraph(f"By convention, their shares divide the span {rule}{otherwise}.", "dim")
