"""From a kernel's module and the counters of its instrumented executions to its line profile."""

from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache

from vkpulse.errors import VkpulseError
from vkpulse.features.lines import tables
from vkpulse.features.lines.probes.plan import Plan
from vkpulse.features.lines.probes.shader import read_shader
from vkpulse.features.lines.probes.waits import find_waits
from vkpulse.features.lines.readings import Run, combine, read_clocks, read_counts
from vkpulse.features.lines.results import LineProfile, Method, Place
from vkpulse.features.lines.spread import Spread, Spreader
from vkpulse.features.lines.tables import Measured, make_listing
from vkpulse.spirv.constants import Constants
from vkpulse.spirv.debug_info import NAGA
from vkpulse.spirv.module import DAMAGE
from vkpulse.spirv.weights import Weights
from vkpulse.substitution.substitutes import MESA_SOFTWARE, tick_of
from vkpulse.text import percent

COUNTERS_DO_NOT_FIT = "the trace's counters do not fit this kernel's module. Run it with --lines again."
_MOST_COMPARED = 8
_MOST_SLOWDOWN = 2


# By the tool's number in the module's header.
_DEBUG_FLAGS = {
    8: "glslangValidator -g (or -gVS)",
    13: "glslc -g",
    14: "dxc -fspv-debug=line (or -fspv-debug=vulkan-with-source)",
    NAGA: "wgpu's InstanceFlags::DEBUG, or naga -g",
    40: "slangc -g",
}
_ANY_DEBUG_FLAG = "-g (glslangValidator, glslc, slangc) or -fspv-debug=line (dxc)"


def analyse_lines(
    code: bytes,
    runs: Sequence[Run],
    original_durations: Sequence[int] = (),
    *,
    vendor: int = 0,
    specialization: Mapping[int, bytes] | None = None,
) -> LineProfile:
    """`code` is the original module. `runs` are in order; those with another grid than the first are left out."""
    try:
        alike = [run for run in runs if run.groups == runs[0].groups]
        return _analyse(code, alike, original_durations, vendor, specialization or {})
    except DAMAGE as error:
        raise VkpulseError(COUNTERS_DO_NOT_FIT) from error


def _analyse(
    code: bytes, runs: list[Run], original_durations: Sequence[int], vendor: int, specialization: Mapping[int, bytes]
) -> LineProfile:
    plan_of = lru_cache(None)(Plan.decode)
    counted = [run for run in runs if plan_of(run.plan).counters]
    if not counted:
        raise VkpulseError("no execution of this kernel was counted. Run it with --lines again.")
    plan = plan_of(counted[0].plan)
    shader = read_shader(code, plan.entry_point, plan.texts.get, plan.stage)
    counts, *later = (read_counts(shader, plan_of(run.plan), run.counters) for run in counted[:_MOST_COMPARED])
    weights = Weights(shader.module, Constants(shader.module, specialization))
    waits = find_waits(shader, weights)

    spreader, spreads = Spreader(shader, counts, weights, waits, vendor), list[Spread]()
    timed: list[Run] = []
    with_clock = [run for run in runs if plan_of(run.plan).clock]
    # The counting version has more probes, and the timing version disturbs less. Its times win where there are any.
    for counts_too in (True, False):
        version = [run for run in with_clock if bool(plan_of(run.plan).counters) == counts_too]
        readings = [
            (run, read_clocks(plan_of(run.plan), run.counters)) for run in version if run.plan == version[0].plan
        ]
        if times := [each for _, each in readings if each]:
            own = plan_of(version[0].plan)
            usable = [each for each in spreads if not each.is_mostly_probes]
            finer = usable[0] if usable and len(plan_of(timed[0].plan).slots) > len(own.slots) else None
            if (spread := spreader.spread(own, combine(times), finer)).total:
                spreads, timed = [spread, *usable], [run for run, each in readings if each]

    slowdown, clock = _slowdown(timed, original_durations), plan_of(timed[0].plan).clock if timed else None
    distortion = _distortion(spreads[0], slowdown) if spreads else None
    measured = Measured(shader, make_listing(shader), counts, plan.subgroups, spreads, distorted=bool(distortion))
    entry, lines = [shader.main.flow.order[0]], tables.lines(measured)
    hottest = max((line for line in lines if line.share), key=lambda line: line.share or 0, default=None)
    notes = _notes(
        measured,
        plan,
        clock_failed=bool(with_clock) and not spreads and measured.executions(entry) > 0,
        counts_vary=any(other.lanes != counts.lanes for other in later),
        on_cpu=vendor == MESA_SOFTWARE,
    )
    return LineProfile(
        probes=Method(
            distortion=distortion,
            hottest_line=Place(hottest.file, hottest.line) if hottest else None,
            groups=runs[0].groups if plan.stage == "compute" else None,
            stage=plan.stage,
            render_area=runs[0].groups[:2] if runs[0].groups and plan.stage != "compute" else None,
            invocations=measured.executions(entry),
            lanes=measured.lanes(entry),
            clock=clock,
            clock_unit=tick_of(vendor, clock).unit if clock else None,
            timed_runs=len(timed),
            timed_with_counts=bool(timed and plan_of(timed[0].plan).counters),
            subtracted=float(spreads[0].probe_share) if spreads else None,
            queued=float(spreads[0].queued_share) if spreads else None,
            slowdown=slowdown,
            counting_slowdown=_slowdown(
                [run for run in counted if not plan_of(run.plan).clock] or counted, original_durations
            ),
            notes=list(notes),
        ),
        functions=tables.functions(measured),
        lines=lines if measured.listing.is_source else [],
        disassembly=[] if measured.listing.is_source else lines,
        loops=tables.loops(measured),
        barriers=tables.barriers(measured),
        branches=tables.branches(measured),
        waits=tables.waits(measured, waits),
        texts=measured.listing.texts,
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


def _notes(measured: Measured, plan: Plan, *, clock_failed: bool, counts_vary: bool, on_cpu: bool) -> Iterator[str]:
    """What the result lacks, and how to get it."""
    shader = measured.shader
    if not measured.listing.is_source:
        flag = _DEBUG_FLAGS.get(tables.compiler_of(shader), _ANY_DEBUG_FLAG)
        yield (
            "The shader has no line information, so this is its disassembly, and functions that were inlined are lost. "
            f"For source lines, compile it with {flag}."
        )
    elif absent := sorted({file for file, _ in shader.source.locations.values()} - shader.source.texts.keys()):
        yield (
            f"The text of {', '.join(file or 'the source' for file in absent)} is neither in the module nor on disk, "
            "so inlined functions may be missing. Run from the folder that it was compiled in, or embed it "
            "(glslangValidator -g, glslc -g, slangc -g2, dxc -fspv-debug=vulkan-with-source)."
        )
    if shader.source.garbled:
        yield (
            f"The compiler garbled its copy of {', '.join(shader.source.garbled)} from the first character that is not "
            "ASCII, so later text and inlined functions are missing. Run from the folder that it was compiled in."
        )
    if shader.source.found_texts:
        yield f"The text of {', '.join(shader.source.found_texts)} was read from disk, and may have changed since."
    if any(region.frames and region.frames[-1].from_ranges for region in measured.regions):
        yield (
            "Inlined functions were recovered from line numbers, so back-to-back calls can count as one. "
            "Full debug information (glslangValidator -gVS, slangc -g2) tells them apart."
        )
    if not plan.has_clock:
        yield "This device has no shader clock (VK_KHR_shader_clock), so there are counts but no times."
    elif clock_failed:
        yield (
            "There are no times: the shader clock stood still or wrapped around, or one invocation ran for more than "
            "2^32 ticks. Pick a shorter execution with --nth, --groups or --push."
        )
    if plan.tests == "late":
        yield (
            "The shader writes depth, stencil or memory, so fragments that turn out to be hidden run too, and count. "
            "If it may, let it ask for early tests."
        )
    if plan.tests == "twice":
        yield (
            "The shader can discard, so each draw ran with probes and without writing depth, and then as it is. "
            "A fragment that only its own draw hides is counted."
        )
    if shader.discards:
        yield "In a shader that discards, active lanes are unknown, and times are an invocation's."
    elif not plan.subgroups:
        yield (
            "Active lanes are unknown, and times are an invocation's: the probes need Vulkan 1.1 and subgroup "
            "arithmetic for more."
        )
    if shader.callback_functions:
        yield (
            "Functions that a cooperative-matrix instruction calls have no counts, and their time is in that "
            "instruction's."
        )
    if on_cpu and measured.spreads and any(region.kind == "barrier" for region in measured.regions):
        yield (
            "A CPU runs a workgroup's subgroups one after another, so the time at a barrier is the others' work, and "
            "is left out. What a barrier costs on a GPU cannot be told here."
        )
    if measured.distorted:
        yield (
            "Each invocation does too little beside its probes. The counts are exact; to price a line, change it and "
            "compare with --replace."
        )
    if counts_vary:
        yield "The counts differ between executions. They are those of one of them; pick another with --nth."
