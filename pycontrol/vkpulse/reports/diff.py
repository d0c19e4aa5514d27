"""A comparison of runs: its finding, warnings and tables, for a terminal or as Markdown."""

import re
import shlex
from collections.abc import Callable, Iterator, Sequence
from itertools import product
from typing import TextIO

from vkpulse.analysis.diff.comparing import CPU_WAKING_NS, ENOUGH_RUNS, Change, Diff, KernelDiff, ShapeDiff
from vkpulse.analysis.diff.runs import Run
from vkpulse.analysis.diff.shapes import ShapeKey
from vkpulse.analysis.phase import Phase
from vkpulse.analysis.verdict import CONFIDENCE, Comparison
from vkpulse.reports.page import Page, Row
from vkpulse.reports.verdicts import STYLES, change_text, floor_text
from vkpulse.reports.vitals import vitals_differences
from vkpulse.text import counted, duration, grid, number, printable, size

_MOST_QUIET_KERNELS = 10
_MOST_CHANGED_KERNELS = 60
_MOST_SHAPES = 6
_NOTABLE_COMPILE = 2.0, 20_000_000  # a factor, and nanoseconds
_OTHER_TEMPERATURE = 15
_NOTABLE_UNREST = 0.5
_TOTALS = {"busy": "GPU busy", "idle": "GPU idle", "compile": "making pipelines", "submits": "submits"}
_COLUMNS = ["count", "old", "new", "change", f"{CONFIDENCE:.0%} interval", "verdict"]

Table = tuple[Row, list[Row]]


def finding(diff: Diff) -> str:
    if not diff.kernels:
        narrowed = diff.old[0].report.phase != Phase()
        return f"Neither side ran any kernel{' in the chosen phase' * narrowed}."
    by_verdict = {
        verdict: [kernel for kernel in diff.kernels if kernel.verdict == verdict]
        for verdict in ("slower", "faster", "added", "removed", "unclear", "same")
    }
    first = diff.kernels[0]
    counts = ", ".join(f"{len(own):,} {verdict}" for verdict, own in by_verdict.items() if own)
    if first.verdict in ("slower", "faster") and first.ratio:
        lead = f"{first.name} is {first.verdict}: it takes {change_text(first.ratio)}."
    elif len(by_verdict["same"]) == len(diff.kernels):
        return f"Every kernel takes the same time, within {floor_text(diff.floor)}."
    else:
        lead = "No kernel is surely slower or faster."
    return f"{lead} Kernels: {counts}." if len(diff.kernels) > 1 else lead


def warnings(diff: Diff) -> list[str]:
    """Why times may differ although the program does not."""
    found: list[str] = []
    traits: dict[str, Callable[[Run], str]] = {
        "devices": lambda run: " and ".join(device.gpu.name for device in run.report.devices) or "none",
        "drivers": lambda run: " and ".join(device.gpu.driver for device in run.report.devices) or "none",
        "timing modes": lambda run: ", then ".join(run.report.modes) or "auto",
    }
    for name, trait in traits.items():
        old, new = (" or ".join(sorted(set(map(trait, side)))) for side in (diff.old, diff.new))
        if len(set(map(trait, (*diff.old, *diff.new)))) > 1 and not (found and name == "drivers"):
            found.append(f"The {name} differ: {old} before, {new} now. That alone can change the times.")
    found += _conditions(diff)
    if diff.unrest and abs(diff.unrest) > _NOTABLE_UNREST:
        found.append(
            f"The {'new' if diff.unrest > 0 else 'old'} side's times are far more uneven, as when other work takes "
            "the CPU. The intervals allow for that; record again on a quiet machine."
        )
    for run in (*diff.old, *diff.new):
        if not run.report.complete or run.report.dropped:
            found.append(f"{run.name} lacks a part of its run, so its counts and totals may be too low.")
        if any(kernel.trials for kernel in run.trace.kernels):
            found.append(f"{run.name} is from --lines or --replace, so its times are not the program's own.")
        if not all(device.has_timestamps for device in run.report.devices):
            found.append(f"{run.name} is from a device without timestamps, so only counts can be compared.")
    return found


def _conditions(diff: Diff) -> list[str]:
    """Clocks, temperature and memory, of the first pair of runs in which they differ."""
    for old, new in product(diff.old, diff.new):
        found = []
        for before, after in zip(old.report.devices, new.report.devices, strict=False):
            found += vitals_differences(before.vitals, after.vitals)
            was, now = (device.vitals and device.vitals.temperature for device in (before, after))
            if was and now and abs(now.median - was.median) >= _OTHER_TEMPERATURE:
                found.append(f"The GPU's temperature differs: {was.median:.0f} °C before, {now.median:.0f} °C now.")
        if found:
            return found
    return []


def method(diff: Diff) -> str:
    text = f"{counted(len(diff.old), 'old trace')} and {len(diff.new):,} new. Times are of one execution. "
    text += f"The noise floor is {floor_text(diff.floor)}: a verdict needs the whole interval inside or beyond it."
    if diff.drift:
        text += (
            f" On a CPU, two runs can differ by {floor_text(diff.drift)} and {duration(CPU_WAKING_NS)} for no reason, "
            f"so every interval allows for that. {ENOUGH_RUNS} traces a side, or a --floor of your own, narrow them."
        )
    elif min(len(diff.old), len(diff.new)) < ENOUGH_RUNS:
        text += f" With {ENOUGH_RUNS} or more traces a side, the intervals also cover how runs differ."
    return text


def gate_sentence(diff: Diff, above: float) -> str:
    names = [kernel.name for kernel in diff.regressions(above)]
    if not names:
        return f"No kernel is surely more than {floor_text(above)} slower."
    listed = ", ".join(names[:5]) + (f" and {len(names) - 5:,} more" if len(names) > 5 else "")
    return f"Surely more than {floor_text(above)} slower: {listed}."


def shape_text(key: ShapeKey, kind: str) -> str:
    if key.grid is None:
        size_ = "any size"
    elif kind == "copy":
        size_ = size(key.grid[0] | key.grid[1] << 32)
    else:
        size_ = "indirect" if key.grid[3] else grid(key.grid[:3])
    return " ".join([size_, *(f"{name}={value:.10g}" for name, value in key.push_constants)])


def _change(ratio: float | None) -> str:
    if ratio is None:
        return "-"
    return f"{ratio:.0f}×" if ratio >= 11 else f"{100 * (ratio - 1):+.{1 if abs(ratio - 1) < 0.0995 else 0}f}%"


def _counts(count: Change) -> str:
    old, new = (number(round(each or 0)) for each in count)
    return old if old == new else f"{old}→{new}"


def _cells(time: Change, ratio: float | None, interval: tuple[float, float] | None) -> list[str]:
    span = " to ".join(map(_change, interval)) if interval else "-"
    span = span.replace("%", "", span.count("%") - 1 if "%" in span else 0)
    return [duration(time.old), duration(time.new), _change(ratio), span]


def _shape_row(shape: ShapeDiff, kind: str) -> Row:
    name = " → ".join(dict.fromkeys(shape_text(key, kind) for key in (shape.old, shape.new) if key))
    own = shape.comparison or Comparison(None, None, "unclear")
    verdict = own.verdict if shape.comparison else "added" if shape.new else "removed"
    return Row(f"  {name}", [_counts(shape.count), *_cells(shape.time, own.ratio, own.interval), verdict], "dim")


def _is_quiet(kernel: KernelDiff) -> bool:
    changed_shape = any(each.comparison and each.comparison.verdict in ("slower", "faster") for each in kernel.shapes)
    same_count = round(kernel.count.old or 0) == round(kernel.count.new or 0)
    return kernel.verdict in ("same", "unclear") and same_count and not kernel.edited and not changed_shape


def _shown(diff: Diff, everything: bool) -> list[KernelDiff]:
    if everything:
        return diff.kernels
    changed = [kernel for kernel in diff.kernels if not _is_quiet(kernel)]
    costliest = sorted(filter(_is_quiet, diff.kernels), key=lambda kernel: -(kernel.total.new or 0))
    return changed[:_MOST_CHANGED_KERNELS] + costliest[:_MOST_QUIET_KERNELS]


def _tables(diff: Diff, shown: Sequence[KernelDiff], everything: bool) -> Iterator[Table]:
    rows = []
    for kernel in shown:
        cells = [_counts(kernel.count), *_cells(kernel.time, kernel.ratio, kernel.interval), kernel.verdict]
        rows.append(Row(kernel.name + " (edited)" * kernel.edited, cells, STYLES.get(kernel.verdict, "")))
        if len(kernel.shapes) > 1 and (everything or not _is_quiet(kernel) or kernel.ratio is None):
            rows += [_shape_row(shape, kernel.kind) for shape in kernel.shapes[: None if everything else _MOST_SHAPES]]
    if rows:
        yield Row("Kernel", _COLUMNS), rows

    rows = []
    for total in diff.totals:
        old, new = total.change
        own = total.comparison or Comparison(new / old if old and new else None, None, "unclear")
        cells = _cells(total.change, own.ratio, own.interval)
        if total.name == "submits":
            cells[:2] = (number(round(count or 0)) for count in total.change)
        rows.append(Row(_TOTALS[total.name], [*cells, own.verdict] if total.comparison else cells[:3]))
    factor, least = _NOTABLE_COMPILE
    for kernel in shown:
        old, new = kernel.compile
        if old and new and abs(new - old) > least and max(old, new) > factor * min(old, new):
            rows.insert(-1, Row(f"  {kernel.name}", _cells(kernel.compile, new / old, None)[:3], "dim"))
    yield Row("Whole run", _COLUMNS[1 : 1 + max(len(row.cells) for row in rows)]), rows


def _remarks(diff: Diff, shown: Sequence[KernelDiff]) -> list[tuple[str, str]]:
    """Each with the names that it is about."""
    about: dict[str, list[str]] = {}
    for kernel in shown:
        for note in kernel.notes:
            about.setdefault(note, []).append(kernel.name)
    remarks = [(", ".join(names), f": {note}.") for note, names in about.items()]
    if hidden := len(diff.kernels) - len(shown):
        remarks.append(("", f"--all lists {counted(hidden, 'more kernel')}."))
    return remarks


def print_diff(diff: Diff, file: TextIO, *, everything: bool = False) -> None:
    page, shown = Page(file), _shown(diff, everything)
    page.paragraph(finding(diff), "bold")
    for warning in warnings(diff):
        page.paragraph(warning, "yellow", "! ")
    for heading, rows in _tables(diff, shown, everything):
        page.table(heading, rows)
    page.gap()
    for names, remark in _remarks(diff, shown):
        page.paragraph(names + remark)
    page.paragraph(method(diff), "dim")
    if diff.kernels and (first := diff.kernels[0]).verdict == "slower" and first.new_id:
        page.command(f"Next: vkpulse report {shlex.quote(diff.new[0].name)} --kernel {first.new_id[:8]}")
    page.print()


def diff_markdown(diff: Diff, above: float | None = None, *, everything: bool = False) -> str:
    """Whatever came from a trace stands in code spans, where it can be no markup, link or mention."""
    shown = _shown(diff, everything)
    lead = finding(diff)
    if diff.kernels and lead.startswith(f"{diff.kernels[0].name} is "):
        lead = _code(diff.kernels[0].name) + lead.removeprefix(diff.kernels[0].name)
    parts = [f"**GPU time:** {lead}"]
    if above is not None and (failed := diff.regressions(above)):
        parts.append(f"**Failed:** {counted(len(failed), 'kernel')} surely more than {floor_text(above)} slower.")
    parts += [f"> Warning: {_code(warning)}" for warning in warnings(diff)]
    for heading, rows in _tables(diff, shown, everything):
        lines = [[heading.name, *heading.cells], [":--", *["--:"] * len(heading.cells)]]
        for row in rows:
            name = "↳ " * (row.style == "dim") + _code(row.name.strip()).replace("|", "\\|")
            cells = [f"**{cell}**" if cell == "slower" else cell for cell in row.cells]
            lines.append([name, *cells, *[""] * (len(heading.cells) - len(cells))])
        parts.append("\n".join(f"| {' | '.join(line)} |" for line in lines))
    parts += [f"- {_code(names + remark)}" if names else remark for names, remark in _remarks(diff, shown)]
    return "\n\n".join([*parts, method(diff)]) + "\n"


def _code(text: str) -> str:
    # A backslash before a bar would undo the bar's escape in a table.
    text = re.sub(r"\\(?=\|)", r"\\ ", printable(text[:400]))
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    gap = " " * ("`" in text)
    return f"{fence}{gap}{text}{gap}{fence}"
