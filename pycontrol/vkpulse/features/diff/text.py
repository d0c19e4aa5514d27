"""Prints a comparison of runs, for a terminal or as Markdown."""

import re
import shlex
from collections.abc import Iterator, Sequence
from typing import TextIO

from vkpulse.analysis.verdict import CONFIDENCE
from vkpulse.features.diff.results import Change, Diff, KernelDiff, ShapeDiff
from vkpulse.render.page import Page, Row, Table
from vkpulse.render.verdicts import STYLES
from vkpulse.text import counted, duration, number, printable

_MOST_QUIET_KERNELS = 10
_MOST_CHANGED_KERNELS = 60
_MOST_SHAPES = 6
_NOTABLE_COMPILE = 2.0, 20_000_000  # a factor, and nanoseconds
_TOTALS = {"busy_ns": "GPU busy", "idle_ns": "GPU idle", "compile_ns": "making pipelines", "submits": "submits"}
_COLUMNS = ["count", "old", "new", "change", f"{CONFIDENCE:.0%} interval", "verdict"]


def _change(ratio: float | None) -> str:
    if ratio is None:
        return "-"
    return f"{ratio:.0f}×" if ratio >= 11 else f"{100 * (ratio - 1):+.{1 if abs(ratio - 1) < 0.0995 else 0}f}%"


def _counts(count: Change[int]) -> str:
    old, new = number(count.old or 0), number(count.new or 0)
    return old if old == new else f"{old}→{new}"


def _cells(time: Change[int], ratio: float | None, interval: tuple[float, float] | None) -> list[str]:
    span = " to ".join(map(_change, interval)) if interval else "-"
    span = span.replace("%", "", span.count("%") - 1 if "%" in span else 0)
    return [duration(time.old), duration(time.new), _change(ratio), span]


def _row(name: str, each: KernelDiff | ShapeDiff, style: str) -> Row:
    cells = _cells(each.time_ns, each.ratio, each.ratio_interval)
    return Row(name, [_counts(each.count), *cells, each.verdict or ""], style)


def _is_quiet(kernel: KernelDiff) -> bool:
    changed_shape = any(shape.verdict in ("slower", "faster") for shape in kernel.shapes)
    same_count = kernel.count.old == kernel.count.new
    return kernel.verdict in ("same", "unclear") and same_count and not kernel.edited and not changed_shape


def _shown(diff: Diff, everything: bool) -> list[KernelDiff]:
    if everything:
        return diff.kernels
    changed = [kernel for kernel in diff.kernels if not _is_quiet(kernel)]
    costliest = sorted(filter(_is_quiet, diff.kernels), key=lambda kernel: -(kernel.total_ns.new or 0))
    return changed[:_MOST_CHANGED_KERNELS] + costliest[:_MOST_QUIET_KERNELS]


def _tables(diff: Diff, shown: Sequence[KernelDiff], everything: bool) -> Iterator[Table]:
    rows = []
    for kernel in shown:
        rows.append(_row(kernel.name + " (edited)" * kernel.edited, kernel, STYLES.get(kernel.verdict or "", "")))
        if len(kernel.shapes) > 1 and (everything or not _is_quiet(kernel) or kernel.ratio is None):
            rows += [
                _row("  " + " → ".join(dict.fromkeys([shape.old_name or shape.name, shape.name])), shape, "dim")
                for shape in kernel.shapes[: None if everything else _MOST_SHAPES]
            ]
    if rows:
        yield Row("Kernel", _COLUMNS), rows
    if renamed := diff.renamed[: None if everything else _MOST_CHANGED_KERNELS]:
        yield Row("Probably renamed", _COLUMNS), [_row(k.name, k, STYLES.get(k.verdict or "", "")) for k in renamed]

    rows = []
    for key, name in _TOTALS.items():
        total = getattr(diff.totals, key)
        ratio = total.ratio or (total.new / total.old if total.old and total.new else None)
        cells = _cells(Change(total.old, total.new), ratio, total.ratio_interval)
        if key == "submits":
            cells[:2] = number(total.old), number(total.new)
        rows.append(Row(name, [*cells, total.verdict] if total.verdict else cells[:3]))
    factor, least = _NOTABLE_COMPILE
    for kernel in shown:
        old, new = kernel.compile_ns.old, kernel.compile_ns.new
        if old and new and abs(new - old) > least and max(old, new) > factor * min(old, new):
            rows.insert(-1, Row(f"  {kernel.name}", _cells(kernel.compile_ns, new / old, None)[:3], "dim"))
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
    page.paragraph(diff.finding, "bold")
    for warning in diff.warnings:
        page.paragraph(warning, "yellow", "! ")
    for heading, rows in _tables(diff, shown, everything):
        page.table(heading, rows)
    page.gap()
    for names, remark in _remarks(diff, shown):
        page.paragraph(names + remark)
    page.paragraph(diff.method, "dim")
    if diff.kernels and (first := diff.kernels[0]).verdict == "slower" and first.id.new:
        page.command(f"Next: vkpulse report {shlex.quote(diff.new[0])} --kernel {first.id.new[:8]}")
    page.print()


def diff_markdown(diff: Diff, *, everything: bool = False) -> str:
    """Whatever came from a trace stands in code spans, where it can be no markup, link or mention."""
    shown = _shown(diff, everything)
    names = [kernel.name for kernel in (*diff.kernels[:1], *diff.renamed[:1])]
    named = "|".join(re.escape(name) for name in sorted(names, key=len, reverse=True))
    lead = re.sub(rf"(?:^|(?<=\. ))({named})(?= is (?:slower|faster): it)", lambda name: _code(name[1]), diff.finding)
    parts = [f"**GPU time:** {lead}"]
    if diff.gate:
        parts.append(f"**{'Passed' if diff.gate.passed else 'Failed'}:** {_code(diff.gate.finding)}")
    parts += [f"> Warning: {_code(warning)}" for warning in diff.warnings]
    for heading, rows in _tables(diff, shown, everything):
        lines = [[heading.name, *heading.cells], [":--", *["--:"] * len(heading.cells)]]
        for row in rows:
            name = "↳ " * (row.style == "dim") + _code(row.name.strip()).replace("|", "\\|")
            cells = [f"**{cell}**" if cell == "slower" else cell for cell in row.cells]
            lines.append([name, *cells, *[""] * (len(heading.cells) - len(cells))])
        parts.append("\n".join(f"| {' | '.join(line)} |" for line in lines))
    parts += [f"- {_code(names + remark)}" if names else remark for names, remark in _remarks(diff, shown)]
    return "\n\n".join([*parts, diff.method]) + "\n"


def _code(text: str) -> str:
    # A backslash before a bar would undo the bar's escape in a table.
    text = re.sub(r"\\(?=\|)", r"\\ ", printable(text[:400]))
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    gap = " " * ("`" in text)
    return f"{fence}{gap}{text}{gap}{fence}"
