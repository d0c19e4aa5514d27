"""An explanation as sentences and tables, for the terminal and the HTML page."""

import math
from collections.abc import Sequence
from pathlib import PurePosixPath
from typing import TextIO

from rich.text import Text

from vkpulse.features.explain.limits import BEYOND_ROOF
from vkpulse.features.explain.results import SECTOR, Access, Explanation, Finding
from vkpulse.features.explain.roofline import drawn, roofline_of
from vkpulse.features.lines.text import lines_details
from vkpulse.features.registers.report import usage_sentences, value_text
from vkpulse.render.page import Page, Row
from vkpulse.text import counted, duration, number, percent, printable, rate, size, workgroups

_MOST_ACCESSES = 12
_LONGEST_SOURCE = 400
_MOSTLY_USEFUL = 0.8
_NOTABLE_LAUNCH = 0.3
_LIMITS = {"memory": "memory bandwidth", "cache": "cache bandwidth", "shared memory": "shared memory's bandwidth"}
_UNITS = {"special": "special-function units", "memory": "memory", "cache": "cache", "shared memory": "shared memory"}


def print_explanation(
    explanation: Explanation,
    file: TextIO,
    *,
    everything: bool = False,
    next_steps: Sequence[str] = (),
    program: Sequence[str] = (),
) -> None:
    page = Page(file, program=program)
    show_explanation(page, explanation, everything=everything)
    for index, step in enumerate(next_steps):
        if not index:
            page.gap()
        page.suggest(step)
    page.print()


def show_explanation(page: Page, explanation: Explanation, *, everything: bool = False) -> None:
    show_findings(page, explanation)
    page.gap()
    for line in drawn(roofline_of(explanation)):
        page.unwrapped(line)
    show_details(page, explanation, everything=everything)


def summary(explanation: Explanation) -> str:
    """The limit, how near the kernel is to it, and the line to look at."""
    limit, bound, name = explanation.limit, explanation.bound, explanation.kernel
    unit, share = _UNITS.get(limit.unit, f"{limit.unit} units"), percent(min(limit.share, 1))
    if bound == "launch":
        empty, time = duration(limit.share * explanation.median_ns), duration(explanation.median_ns)
        sentence = (
            f"{name} is limited by launch cost: an empty shader on its grid takes {empty} of its {time} ({share})"
        )
    elif limit.unit == "bus":
        sentence = f"{name} is limited by the bus to host memory, which costs {share} of its time"
    elif bound == "latency":
        sentence = f"{name} is limited by latency: it mostly waits, and keeps even the {unit} only {share} busy"
    elif bound == "unclear" and limit.share > 1:
        sentence = (
            f"What limits {name} is unclear: its counts ask {limit.share:.1f}× the roof of the {unit}, so either the "
            "driver has removed some of the work, or the roofs are too low and need --measure-roofs"
        )
    elif bound == "unclear":
        sentence = (
            f"What limits {name} is unclear: by the counts, it comes nearest to the roof of the {unit}, at {share}"
        )
        if _NOTABLE_LAUNCH <= (launching := explanation.empty_ns / explanation.median_ns) <= 1:
            sentence += f", and an empty shader on its grid takes {percent(launching)} of its time"
    else:
        assert limit.roof
        # A CPU has none of a GPU's units, and a rate far beyond a roof shows that the counts or the roof are off.
        is_ = "seems" if explanation.on_cpu or limit.share > BEYOND_ROOF else "is"
        if bound == "arithmetic":
            sentence = f"{name} {is_} limited by arithmetic: "
            beyond = f"its counts ask {limit.share:.1f}× the roof of the {unit}"
            sentence += beyond if limit.share > BEYOND_ROOF else f"it keeps the {unit} {share} busy"
        else:
            moved, roof = rate(limit.share * limit.roof, "B"), rate(limit.roof, "B")
            verb, near = ("moves", f"{share} of") if limit.share <= 1 else ("asks for", "beyond")
            sentence = f"{name} {is_} limited by {_LIMITS[limit.unit]}: it {verb} {moved}, {near} the roof of {roof}"
        if limit.useful_share < _MOSTLY_USEFUL * limit.share:
            sentence += f", but {percent(1 - limit.useful_share / limit.share)} of that is wasted"
    if explanation.line is None:
        return f"{sentence}."
    return f"{sentence}; look at {_place(explanation, explanation.file, explanation.line)}{_of_glsl(explanation)}."


def show_findings(page: Page, explanation: Explanation) -> None:
    page.paragraph(explanation.summary, "bold")
    if explanation.on_cpu:
        page.paragraph(
            f"That is on {explanation.device}, which is a CPU: its times, roofs and limit say little about a GPU. "
            "The findings rest on counts alone.",
            "yellow",
        )
    if explanation.at_roof:
        page.paragraph("It is at its roof: only doing less of that work can make it faster.")
    elif explanation.bound == "launch" and not explanation.findings:
        page.paragraph("No edit of the shader can win that part: only fewer and larger dispatches or workgroups can.")
    elif not explanation.findings:
        parts = [
            *["accesses", "lanes"] * bool(explanation.active_lanes),
            *["registers"] * bool(explanation.executables),
        ]
        examined = f"{', '.join(parts)} or grid" if parts else "grid"
        page.paragraph(f"No fault that is worth a cure was found in its {examined}.")
    for finding in explanation.findings:
        page.gap()
        where = f", {_place(explanation, finding.file, finding.line)}" if finding.line else ""
        page.paragraph(f"{finding.kind}{where}: {_gain(finding)}", "bold", "- ")
        if text := explanation.line_profile.texts.get(finding.file or "", {}).get(finding.line or 0, "").strip():
            page.unwrapped(Text(f"    {printable(text[:_LONGEST_SOURCE].expandtabs(1))}", "cyan"))
        page.paragraph(f"{finding.problem} {finding.advice}", bullet="  ")


def show_details(page: Page, explanation: Explanation, *, everything: bool = False) -> None:
    page.section("The dispatch")
    page.gap()
    for sentence in _facts(explanation):
        page.paragraph(sentence)
    page.table(Row("Work", ["amount", "rate", "roof"]), _work(explanation))

    page.section("Loads, stores and atomics")
    costliest = sorted(explanation.accesses, key=lambda each: -max(32 * (each.sectors or 0), each.bytes))
    shown = set(costliest if everything else costliest[:_MOST_ACCESSES])
    rows = [_access_row(explanation, each) for each in explanation.accesses if each in shown]
    if left_out := len(costliest) - len(shown):
        rows.append(Row(f"and {left_out} more, which --all shows", style="dim"))
    if rows:
        page.table(Row("Access", ["requests", "bytes", "efficiency", "conflict"]), rows)
        if any(_is_merged(each) for each in shown):
            page.paragraph("* once neighbouring accesses are merged, as drivers do.", "dim")
    page.gap()
    for note in explanation.notes:
        page.paragraph(note, bullet="- ")

    if explanation.counters:
        page.section("Hardware counters")
        values = ((name, value_text(value)) for name, value in explanation.counters.items())
        rows = [Row(name, [f"{value} {explanation.counter_units[name]}".strip()]) for name, value in values]
        page.table(Row("Hardware counter", ["one dispatch"]), rows)
        page.paragraph("They are the whole GPU's, so brief work of another program may be in them.", "dim")

    page.section("Lines")
    page.gap()
    lines_details(page, explanation.line_profile, explanation.kernel, everything=everything)


def _gain(finding: Finding) -> str:
    if finding.measured:
        return f"up to {finding.gain:.3g}× as fast, measured on a variant in which the access is ideal"
    tried = f" (on this CPU, an ideal variant ran {finding.experiment:.1f}× as fast)" if finding.experiment else ""
    return f"up to {finding.gain:,.1f}× as fast, by the counts{tried}"


def _place(explanation: Explanation, file: str | None, line: int | None) -> str:
    """Names the file only where there are several."""
    alone = len({each.file for each in explanation.line_profile.lines}) < 2
    return f"line {line}" if alone else f"{PurePosixPath(file or '').name}:{line}"


def _of_glsl(explanation: Explanation) -> str:
    return " of its decompiled GLSL" if explanation.source == "decompiled" else ""


def _facts(explanation: Explanation) -> list[str]:
    footprint, verb = explanation.footprint, "takes" if math.prod(explanation.groups) == 1 else "take"
    caches = "with cold caches" if explanation.cold else "run after run"
    lanes = f", with {explanation.active_lanes:.3g} active on average" if explanation.active_lanes else ""
    return [
        f"{workgroups(explanation.groups, explanation.workgroup_size)} {verb} "
        f"{duration(explanation.median_ns)} on {explanation.device}, {caches}; an empty dispatch takes "
        f"{duration(explanation.roofs.launch_ns)}. Subgroups have {counted(explanation.subgroup_size, 'lane')}{lanes}. "
        f"Its footprint is {'' if footprint.complete else 'at least '}{size(footprint.total)}: it reads "
        f"{size(footprint.read)} and writes {size(footprint.written)}.",
        *(" ".join(usage_sentences(each)[:2]) for each in explanation.executables),
    ]


def _work(explanation: Explanation) -> list[Row]:
    roofs, seconds, footprint = explanation.roofs, explanation.median_ns / 1e9, explanation.footprint
    shared = sum(each.bytes for each in explanation.accesses if each.space == "shared")
    sectors = SECTOR * sum(each.sectors or 0 for each in explanation.accesses if each.space == "global")
    limit = explanation.limit
    passes = round(limit.share * roofs.shared_bytes_per_second * seconds) * (limit.unit == "shared memory")
    rows = [
        Row(name, [size(amount), rate(amount / seconds, "B"), rate(roof, "B")])
        for name, amount, roof in (
            ("footprint, against memory", footprint.read + footprint.written, roofs.bytes_per_second),
            ("requested, against the cache", explanation.bytes_requested, roofs.cache_bytes_per_second),
            ("their sectors, against the cache", sectors, roofs.cache_bytes_per_second),
            ("shared memory", shared, roofs.shared_bytes_per_second),
            ("its passes through the banks", passes, roofs.shared_bytes_per_second),
        )
        if amount
    ]
    for kind, count in explanation.operations.items():
        roof = roofs.operations_per_second.get(kind)
        rows.append(
            Row(f"{kind} operations", [number(count), rate(count / seconds, "op"), rate(roof, "op") if roof else "-"])
        )
    return rows


def _is_merged(access: Access) -> bool:
    return (access.efficiency, access.conflict_ways) != (access.merged_efficiency, access.merged_conflict_ways)


def _access_row(explanation: Explanation, access: Access) -> Row:
    where, mark = f"{_place(explanation, access.file, access.line)}: " if access.line else "", "*" * _is_merged(access)
    efficiency = percent(access.merged_efficiency) + mark if access.merged_efficiency else "-"
    conflict = "-"
    if access.space == "shared" and access.merged_conflict_ways:
        conflict = f"{access.merged_conflict_ways:.3g}-way{mark}"
    if access.contention and access.contention > (access.merged_conflict_ways or 1):
        conflict = f"{access.contention:.3g} lanes"
    return Row(
        f"{where}{access.op} {access.resource}", [number(access.requests), size(access.bytes), efficiency, conflict]
    )
