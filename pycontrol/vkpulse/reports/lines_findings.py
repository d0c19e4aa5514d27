"""The inside of a kernel in words."""

from collections.abc import Iterator
from pathlib import PurePosixPath

from vkpulse.analysis.lines.results import Inside, Time
from vkpulse.spirv.source_map import Location
from vkpulse.text import counted, grid, number, percent

_NOTABLE = 0.1
_MOST_WAITS = 3


def place(inside: Inside, where: Location | None) -> str:
    """Names the file only where there are several."""
    if not where:
        return "an unknown line"
    alone = not inside.lines or inside.lines[0].file == inside.lines[-1].file
    return f"line {where.line}" if alone else f"{PurePosixPath(where.file).name}:{where.line}"


def finding(inside: Inside) -> str:
    if not inside.invocations:
        return "No invocation ran in this execution. Pick another with --nth, --groups or --push."
    if not inside.clock:
        busiest = max(inside.lines, key=lambda line: line.executions)
        where = place(inside, Location(busiest.file, busiest.line))
        return f"The most executed is {where}: {counted(busiest.executions, 'time')}. {_divergence(inside)}".strip()
    if inside.distortion:
        return f"{inside.distortion} {_divergence(inside)}".strip()
    return " ".join(filter(None, [_costliest(inside), _barriers(inside), _divergence(inside)]))


def method(inside: Inside) -> Iterator[str]:
    """How the figures came about, and how far the probes disturbed them."""
    groups = grid(inside.groups) if inside.groups else ""
    shape = groups and f" of {groups} workgroup{'s' * (groups != '1')}"
    lanes = f", {inside.lanes:.3g} to a subgroup" if inside.lanes else ""
    yield f"Counts are exact, for one execution{shape} ({counted(inside.invocations, 'invocation')}{lanes})."
    if not inside.clock:
        return
    source = "the same execution" if inside.timed_with_counts else counted(inside.timed_runs, "other execution")
    slowdown = (
        f"The probes made it take {inside.slowdown:.2f}× as long"
        if inside.slowdown
        else "The kernel ran too few times to measure how much the probes slow it"
    )
    whose = "a subgroup's" if inside.lanes else "an invocation's"
    yield (
        f"Times are {whose}, in {inside.clock_unit} of the {inside.clock} clock, from {source}. {slowdown}; "
        f"their own work was {percent(inside.probe_share)} of the time, which is subtracted."
    )
    if inside.queued_share:
        yield (
            f"For {percent(inside.queued_share)} of it, subgroups waited for their turn on a core; "
            "only the worst times include that."
        )
    yield "~ marks an estimate: measured time, spread by counts and by the kind of instruction."


def latency(inside: Inside) -> Iterator[str]:
    if not inside.hottest_line:
        return
    later = [wait for wait in inside.waits if wait.charged_later]
    for wait in later[:_MOST_WAITS]:
        load, use = place(inside, wait.load), place(inside, wait.use)
        yield f"The load on {load} is waited for on {use}; an estimate of that wait is charged to the load."
    if len(later) > _MOST_WAITS:
        yield f"So it is for {counted(len(later) - _MOST_WAITS, 'more load')}; --json lists them."
    if not later and inside.waits and inside.has_source_lines:
        load, use = place(inside, inside.waits[0].load), place(inside, inside.waits[0].use)
        yield f"A load's latency is charged to its own line, though the GPU stalls later: for {load}, on {use}."


def _costliest(inside: Inside) -> str:
    function, sentences = inside.functions[0], []
    if len(inside.functions) > 1:
        share = _share(function.share, function.time)
        calls = ""
        if function.time and function.time.worst is not None and function.time.share < 1:
            mean, worst = (number(round(each or 0)) for each in (function.time.mean, function.time.worst))
            calls = f": {mean} {inside.clock_unit} a call, {worst} at worst"
        sentences.append(f"{function.name} takes {share} of the time{calls}.")
    elif inside.loops and (time := inside.loops[0].time) and time.share >= _NOTABLE:
        sentences.append(
            f"The loop on {place(inside, inside.loops[0].where)} takes {_share(time.share, time)} of the time."
        )
    if line := inside.hottest_line:
        sentences.append(f"The hottest is {place(inside, Location(line.file, line.line))} (~{percent(line.share)}).")
    return " ".join(sentences)


def _share(share: float | None, time: Time | None) -> str:
    return ("" if time and time.measured else "~") + percent(share)


def _barriers(inside: Inside) -> str:
    share = sum(barrier.time.share for barrier in inside.barriers if barrier.time)
    return f"Waiting at barriers takes {percent(share)}." if share >= _NOTABLE else ""


def _divergence(inside: Inside) -> str:
    for loop in inside.loops:
        matters = loop.time.share >= _NOTABLE if loop.time else loop is inside.loops[0]
        if matters and loop.lanes and inside.lanes and loop.lanes < 0.6 * inside.lanes:
            where = place(inside, loop.where)
            return f"Only {loop.lanes:.1f} of {inside.lanes:.3g} lanes are active in the loop on {where}."
    return ""
