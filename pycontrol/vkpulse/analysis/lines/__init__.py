"""From a kernel's module and the counters of its instrumented executions to what happened inside it."""

from collections.abc import Mapping, Sequence
from functools import lru_cache

from vkpulse.analysis.lines import tables
from vkpulse.analysis.lines.evidence import Evidence
from vkpulse.analysis.lines.listing import make_listing
from vkpulse.analysis.lines.notes import notes
from vkpulse.analysis.lines.readings import combine, read_clocks, read_counts
from vkpulse.analysis.lines.results import Inside, Run
from vkpulse.analysis.lines.spread import Spread, Spreader
from vkpulse.errors import VkpulseError
from vkpulse.probes.contract import MESA_SOFTWARE, tick_of
from vkpulse.probes.plan import Plan
from vkpulse.probes.shader import read_shader
from vkpulse.probes.waits import find_waits
from vkpulse.probes.weights import Weights
from vkpulse.spirv.constants import Constants
from vkpulse.spirv.declarations import read_declarations
from vkpulse.spirv.summary import DAMAGE
from vkpulse.text import percent

__all__ = ["Inside", "Run", "analyse_lines"]

_MOST_COMPARED = 8
_MOST_SLOWDOWN = 2


def analyse_lines(
    code: bytes,
    runs: Sequence[Run],
    original_durations: Sequence[int] = (),
    *,
    vendor: int = 0,
    specialization: Mapping[int, bytes] | None = None,
) -> Inside:
    """`code` is the original module. `runs` are in order; those with another grid than the first are left out."""
    try:
        alike = [run for run in runs if run.groups == runs[0].groups]
        return _analyse(code, alike, original_durations, vendor, specialization or {})
    except DAMAGE as error:
        raise VkpulseError(
            "the trace's counters do not fit this kernel's module. Run it with --lines again."
        ) from error


def _analyse(
    code: bytes, runs: list[Run], original_durations: Sequence[int], vendor: int, specialization: Mapping[int, bytes]
) -> Inside:
    plan_of = lru_cache(None)(Plan.decode)
    counted = [run for run in runs if plan_of(run.plan).counters]
    if not counted:
        raise VkpulseError("no execution of this kernel was counted. Run it with --lines again.")
    plan = plan_of(counted[0].plan)
    shader = read_shader(code, plan.entry_point, plan.texts.get)
    counts, *later = (read_counts(shader, plan_of(run.plan), run.counters) for run in counted[:_MOST_COMPARED])
    weights = Weights(shader.module, Constants(read_declarations(code), specialization))
    waits = find_waits(shader, weights)

    timed_alone = [run for run in runs if not plan_of(run.plan).counters]
    counted_alone = [run for run in counted if not plan_of(run.plan).clock]
    timed_too = [run for run in counted if plan_of(run.plan).clock]
    spreader, spreads = Spreader(shader, counts, weights, waits, vendor), list[Spread]()
    timed: list[Run] = []
    for group in (timed_too, timed_alone):
        readings = [(run, read_clocks(plan_of(run.plan), run.counters)) for run in group if run.plan == group[0].plan]
        if clocks := [clocked for _, clocked in readings if clocked]:
            own = plan_of(group[0].plan)
            spreads = [each for each in spreads if not each.is_mostly_probes]
            finer = spreads[0] if spreads and len(plan_of(timed[0].plan).slots) > len(own.slots) else None
            spread = spreader.spread(own, combine(clocks), finer)
            if spread.total:
                spreads.insert(0, spread)
                timed = [run for run, clocked in readings if clocked]

    slowdown, clock = _slowdown(timed, original_durations), plan_of(timed[0].plan).clock if spreads else None
    distortion = _distortion(spreads[0], slowdown) if spreads else None
    evidence = Evidence(shader, make_listing(shader), counts, plan.subgroups, spreads, distorted=bool(distortion))
    entry = [shader.main.flow.order[0]]
    counts_vary = any(other.lanes != counts.lanes for other in later)
    clock_failed = bool(timed_too or timed_alone) and not spreads and evidence.executions(entry) > 0
    return Inside(
        has_source_lines=evidence.listing.is_source,
        texts=evidence.listing.texts,
        lines=tables.lines(evidence),
        functions=tables.functions(evidence),
        loops=tables.loops(evidence),
        barriers=tables.barriers(evidence),
        branches=tables.branches(evidence),
        waits=tables.waits(evidence, waits),
        invocations=evidence.executions(entry),
        lanes=evidence.lanes(entry),
        groups=runs[0].groups,
        clock=clock,
        clock_unit=tick_of(vendor, clock).unit if clock else None,
        distortion=distortion,
        timed_runs=len(timed),
        timed_with_counts=bool(timed and plan_of(timed[0].plan).counters),
        probe_share=spreads[0].probe_share if spreads else None,
        queued_share=spreads[0].queued_share if spreads else None,
        slowdown=slowdown,
        counting_slowdown=_slowdown(counted_alone or counted, original_durations),
        notes=list(
            notes(evidence, plan, clock_failed=clock_failed, counts_vary=counts_vary, on_cpu=vendor == MESA_SOFTWARE)
        ),
    )


def _distortion(spread: Spread, slowdown: float | None) -> str | None:
    """A kernel that runs once has no slowdown, but its probes' share of the time is known."""
    if slowdown and slowdown > _MOST_SLOWDOWN:
        why = f"they made it take {slowdown:.1f}× as long"
    elif spread.is_mostly_probes:
        why = f"they took {percent(min(spread.probe_share / (1 - spread.queued_share or 1), 1))} of its time"
    else:
        return None
    return f"The probes distort this kernel too much to name a hottest line: {why}."


def _slowdown(runs: list[Run], original_durations: Sequence[int]) -> float | None:
    """Compares the fastest of each. Leaves out each version's first execution, in which some drivers compile it."""
    durations = [run.duration for run in runs[1:] if run.duration]
    originals = [duration for duration in original_durations[1:] if duration]
    return min(durations) / min(originals) if durations and originals else None
