"""The steps of an explanation: count, record addresses, try the suspects' variants, and name the limit."""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from vkpulse.errors import VkpulseError
from vkpulse.features.bench.plan import Plan as Inputs
from vkpulse.features.explain import findings
from vkpulse.features.explain.accesses import Traffic, add_patterns, by_line, count_traffic, local_array_bytes, overruns
from vkpulse.features.explain.coverage import Coverage
from vkpulse.features.explain.findings import Suspect
from vkpulse.features.explain.hardware import Hardware
from vkpulse.features.explain.kernel import Kernel
from vkpulse.features.explain.limits import Demand, Load, Verdict, classify
from vkpulse.features.explain.operations import Operations, count_operations, find_branching
from vkpulse.features.explain.patterns import BANK_BYTES
from vkpulse.features.explain.probes import LONGEST_MARKED, AddressPlan, Subgroups, with_address_probes
from vkpulse.features.explain.results import SECTOR, Explanation, Finding, Footprint, Roofs, Source
from vkpulse.features.explain.roof_shaders import empty_shader
from vkpulse.features.explain.slices import Slices
from vkpulse.features.lines.probes.instrument import CannotInstrument, Instrumented, instrument
from vkpulse.features.lines.probes.plan import Plan
from vkpulse.features.lines.profile import analyse_lines
from vkpulse.features.lines.readings import Counts, Run, read_counts
from vkpulse.features.lines.results import LineProfile
from vkpulse.features.registers.analysis import Resources
from vkpulse.gpu.child import announce
from vkpulse.gpu.description import Dispatch
from vkpulse.gpu.outputs import Array
from vkpulse.spirv.source_map import Location
from vkpulse.spirv.validation import is_valid, validate
from vkpulse.substitution.substitutes import NVIDIA, Measure
from vkpulse.text import counted

_TIMED_RUNS = 4
_MOST_EXPERIMENTS = 4
# lavapipe compiles each probe to a loop over the lanes, and takes minutes over thousands of them.
_MOST_SITES, _MOST_SITES_ON_CPU = 2048, 256
_MANY_BLOCKS, _MANY_BLOCKS_ON_CPU = 200, 24
_LARGE = 1000  # instructions
_SECONDS, _SECONDS_ON_CPU, _MOST_SECONDS = 1.0, 0.1, 5.0
# Marking the footprint adds some integer operations to every access. Drivers reset a GPU after as little as 0.5 s.
_MARKING_OPERATIONS, _MARKING_SECONDS, _MARKING_SECONDS_ON_CPU = 30, 0.2, 60
_UNSTEADY = 1.25
_DISTURBED = "Its time varies much from run to run. If other work is using the GPU, end that, and give --measure-roofs."
_PADDED = "The driver has padded its shared arrays. The conflicts shown are of the declared layout, and may be gone."
_WORKGROUP_SIZE = re.compile(r"\b(local_size_x|local_size_x_id|numthreads|workgroup_size)\b", re.IGNORECASE)


@dataclass(frozen=True)
class Request:
    dispatch: Dispatch
    inputs: Inputs  # a snapshot's, or made up
    source: Source = "source"
    cold: bool = False
    measure_roofs: bool = False
    shared: bool = False


class Replays(Protocol):
    """Variants of one dispatch, which is itself number 0. A variant may have one more buffer, at the spare slot."""

    def add(self, name: str, code: bytes, buffer: Array | None = None, *, kept: bool = True) -> int: ...

    def add_in_device_memory(self) -> int: ...

    def add_empty(self, code: bytes) -> int: ...

    def run(self, variant: int) -> float: ...

    def read(self, variant: int) -> Array: ...

    def resuming(self, variant: int) -> Callable[[Array], tuple[float, Array]]:
        """Runs it on that content of its buffer, and on the data as the run before has left it."""

    def resources(self) -> list[Resources]: ...

    def times(self, variants: Sequence[int], seconds: float, *, cold: bool) -> Array:
        """By round and variant."""


class LineProbes(NamedTuple):
    versions: list[Instrumented]  # the first one counts
    notes: list[str]


def line_probes(kernel: Kernel, hardware: Hardware, live: set[int] | None = None) -> LineProbes:
    dispatch = kernel.dispatch

    def probed(measure: Measure) -> Instrumented:
        arguments = dispatch.code, dispatch.entry_point, dispatch.specialization, hardware.abilities
        version = instrument(*arguments, measure, kernel.spare_slot, live)
        validate(version.code, f"{dispatch.name} with probes")
        return version

    note = "Lines have counts but no times: a CPU's driver would take minutes to compile those probes."
    try:
        if not hardware.on_cpu or sum(len(body.code) for body in kernel.shader.bodies.values()) <= _LARGE:
            return LineProbes([probed("both"), *([probed("time")] if hardware.abilities.clock else [])], [])
    except CannotInstrument as error:
        note = f"Lines have counts but no times: {error}."
    try:
        return LineProbes([probed("counts")], [note])
    except CannotInstrument as error:
        raise VkpulseError(f"cannot explain {dispatch.name}: {error}. 'vkpulse bench' can still time it.") from None


def investigate(
    kernel: Kernel, probes: LineProbes, replays: Replays, hardware: Hardware, roofs: Roofs, request: Request
) -> Explanation:
    dispatch, has_lines = kernel.dispatch, request.source != "disassembly"
    originals = [replays.run(0) for _ in range(_TIMED_RUNS)]
    counts, profile = _profile_lines(kernel, probes, replays, hardware, originals)
    traffic = count_traffic(kernel, counts)
    marking = _affordable_marking(traffic, counts, roofs, hardware)
    footprint, unplaced = _record_addresses(kernel, traffic, counts, replays, hardware, marking)
    executables = replays.resources()

    announce("analysing", dispatch.name)
    entry = kernel.shader.main.flow.order[0]
    lanes = subgroup_size(dispatch, counts.lanes[entry] / counts.visits[entry], executables, hardware)
    operations = count_operations(kernel, counts, lanes if hardware.abilities.subgroups else 1)
    branching, size_line = find_branching(kernel, counts), _size_line(kernel)
    hottest = _hottest(profile, traffic) or size_line
    is_padded = _is_padded_by_driver(dispatch, executables, hardware)
    barriers = sum(each.executions for each in profile.barriers) // counts.lanes[entry]
    suspects = [
        *findings.host_memory(kernel, traffic),
        *findings.uncoalesced(kernel, traffic, footprint.total, hardware),
        *findings.bank_conflicts(kernel, traffic, branching.work, hardware, is_padded=is_padded),
        *findings.contended_atomics(kernel, traffic, branching.work, hardware),
        *findings.wasted_lanes(kernel, branching, counts.visits[entry], lanes, hardware, size_line),
        *findings.small_grid(kernel, branching.work / counts.visits[entry], barriers, roofs, hardware, size_line),
        *findings.register_pressure(executables, hottest),
    ]
    time, empty, is_unsteady = _time(kernel, suspects, replays, min(originals), hardware, cold=request.cold)

    in_global = [each for each in traffic if each.site.space == "global"]
    cache, shared = _cache_load(in_global), _shared_load(traffic, BANK_BYTES * min(hardware.banks, lanes))
    if scratch := counts.lanes[entry] * ((executables[0].scratch_bytes or 0) if executables else 0):
        # Which arrays the driver keeps in memory is its secret, so this only bounds their traffic.
        unplaced += max(local_array_bytes(kernel, counts), scratch)
    harmless = findings.harmless_kinds(suspects, on_cpu=hardware.on_cpu)
    demand = Demand(
        time_ns=time,
        empty_ns=empty,
        footprint=footprint,
        unplaced_bytes=unplaced,
        requested_bytes=sum(each.bytes * (1 + (each.site.op == "atomic")) for each in in_global),
        cache=cache.without_waste() if "uncoalesced" in harmless else cache,
        shared=shared.without_waste() if "bank-conflict" in harmless else shared,
        arithmetic=operations.loads,
        cold=request.cold,
        on_cpu=hardware.on_cpu,
        proven=None if hardware.on_cpu else findings.proven_bound(suspects),
        on_bus=0 if hardware.on_cpu else findings.time_on_bus(suspects),
    )
    verdict = classify(demand, roofs)
    gains = [(each, findings.gain_of(each, verdict, on_cpu=hardware.on_cpu)) for each in suspects]
    ranked = sorted(((each, gain) for each, gain in gains if gain), key=lambda pair: -pair[1])
    place = (ranked[0][0].location if ranked else None) or _busiest_line(verdict, traffic, operations) or hottest

    def where(location: Location | None) -> tuple[int | None, str | None]:
        return (location.line, location.file) if location and has_lines else (None, None)

    return Explanation(
        kernel=dispatch.name,
        device=hardware.name,
        on_cpu=hardware.on_cpu,
        bound=verdict.bound,
        limit=verdict.limit,
        at_roof=verdict.at_roof and not ranked,
        line=where(place)[0],
        file=where(place)[1],
        source=request.source,
        median_ns=time,
        empty_ns=empty,
        cold=request.cold,
        groups=dispatch.groups,
        workgroup_size=dispatch.workgroup_size,
        subgroup_size=(executables and executables[0].subgroup_size) or lanes,
        active_lanes=round(branching.active_lanes, 2) if hardware.abilities.subgroups else None,
        bytes_requested=sum(each.bytes for each in in_global if each.site.op != "atomic"),
        footprint=footprint,
        flops=operations.flops,
        operations=dict(operations.counts),
        roofs=roofs,
        accesses=by_line(traffic, has_lines=has_lines),
        findings=[
            Finding(
                kind=each.kind,
                line=where(each.location)[0],
                file=where(each.location)[1],
                problem=each.problem,
                advice=each.advice,
                gain=round(gain, 2),
                measured=each.experiment is not None and not hardware.on_cpu,
                experiment=each.experiment and round(each.experiment, 2),
            )
            for each, gain in ranked
        ],
        executables=executables,
        line_profile=profile,
        notes=[
            *[_DISTURBED] * (is_unsteady and not hardware.on_cpu),
            *[_PADDED] * (is_padded and shared.useful < shared.least),
            *probes.notes,
            *_notes(kernel, traffic, footprint, marking, verdict, hardware),
        ],
    )


def subgroup_size(dispatch: Dispatch, started: float, executables: Sequence[Resources], hardware: Hardware) -> int:
    """`started` is the mean of the lanes that start together, which shows how wide a driver's choice is at least."""
    if dispatch.subgroup_size:
        return dispatch.subgroup_size
    lanes = max(1 << (math.ceil(started) - 1).bit_length(), hardware.narrowest_subgroup)
    # The statistics are the original's. With probes, a larger workgroup may have been split in another way.
    if executables and math.prod(dispatch.workgroup_size) <= lanes:
        return max(lanes, executables[0].subgroup_size or 0)
    return lanes


def _is_padded_by_driver(dispatch: Dispatch, executables: Sequence[Resources], hardware: Hardware) -> bool:
    """NVIDIA's pads some nested arrays, which then take more than they declare. Others only round their size up."""
    used = (executables[0].shared_bytes or 0) if executables else 0
    return hardware.abilities.vendor_id == NVIDIA and used > dispatch.shared_bytes


def _profile_lines(
    kernel: Kernel, probes: LineProbes, replays: Replays, hardware: Hardware, originals: list[float]
) -> tuple[Counts, LineProfile]:
    dispatch, name, runs = kernel.dispatch, f"{kernel.dispatch.name} with probes", list[Run]()
    slices = Slices(dispatch, min(originals), on_cpu=hardware.on_cpu)

    def run_once(code: bytes, size: int) -> tuple[float, Array]:
        if not slices.are_needed:
            variant = replays.add(name, code, np.zeros(size, np.uint8))
            return replays.run(variant), replays.read(variant)
        validate(code := slices.code(code, kernel.spare_slot, size), name)
        return slices.run(replays.resuming(replays.add(name, code, np.zeros(size + 8, np.uint8))), size)

    if len((coverage := Coverage(kernel)).words) > (_MANY_BLOCKS_ON_CPU if hardware.on_cpu else _MANY_BLOCKS):
        validate(code := coverage.code(), name)
        probes = line_probes(kernel, hardware, coverage.blocks_that_ran(run_once(code, 4 * len(coverage.words))[1]))
    for number, version in enumerate(probes.versions):
        if number:
            variant = replays.add(name, version.code, np.zeros(version.counter_bytes, np.uint8))
            results = [(replays.run(variant), replays.read(variant)) for _ in range(_TIMED_RUNS)]
        else:
            results = [run_once(version.code, version.counter_bytes)]
        runs += (Run(version.plan, content.tobytes(), round(time), dispatch.groups) for time, content in results)
    announce("analysing", dispatch.name)
    counts = read_counts(kernel.shader, Plan.decode(runs[0].plan), runs[0].counters)
    if not counts.visits[kernel.shader.main.flow.order[0]]:
        raise VkpulseError(f"no invocation of {dispatch.name} ran, so there is nothing to explain. Check its grid.")
    vendor, specialization = hardware.abilities.vendor_id, dispatch.specialization
    return counts, analyse_lines(
        dispatch.code, runs, list(map(round, originals)), vendor=vendor, specialization=specialization
    )


def _affordable_marking(traffic: Sequence[Traffic], counts: Counts, roofs: Roofs, hardware: Hardware) -> float:
    """The share of the workgroups that can mark the footprint without making one dispatch take too long."""
    marks = sum(
        counts.lanes[each.site.label] for each in traffic if each.site.space == "global" and each.site.has_address
    )
    seconds = _MARKING_SECONDS_ON_CPU if hardware.on_cpu else _MARKING_SECONDS
    rate = roofs.operations_per_second.get("integer", roofs.flops_per_second)
    return min(seconds * rate / max(_MARKING_OPERATIONS * marks, 1), 1)


def _record_addresses(
    kernel: Kernel, traffic: list[Traffic], counts: Counts, replays: Replays, hardware: Hardware, marking: float
) -> tuple[Footprint, int]:
    """Fills in the patterns of `traffic`. Also returns the most bytes that the footprint may lack."""
    dispatch = kernel.dispatch
    busiest = sorted((each for each in traffic if each.site.has_address), key=lambda each: -each.bytes)
    chosen = {each.number: each.site for each in busiest[: _MOST_SITES_ON_CPU if hardware.on_cpu else _MOST_SITES]}
    sizes = (0, 0, 0)
    if chosen:
        subgroups = Subgroups(*[dispatch.subgroup_size] * 2)
        if not dispatch.subgroup_size:
            subgroups = Subgroups(hardware.narrowest_subgroup, hardware.widest_subgroup)
        plan = AddressPlan(
            chosen, counts.visits, kernel.memory, subgroups if hardware.abilities.subgroups else None, marking
        )
        copy, name = kernel.copy(), f"{dispatch.name} with address probes"
        code = with_address_probes(copy.shader, copy.pointers, copy.sites, plan, kernel.spare_slot)
        validate(code, name)
        replays.run(variant := replays.add(name, code, plan.content()))
        content = replays.read(variant)
        announce("analysing", dispatch.name)
        add_patterns(traffic, plan.records(content), hardware)
        sizes = plan.footprint(content)

    unplaced: Counter[tuple[int, int] | None] = Counter()
    for each in traffic:
        if each.site.space == "global" and (
            marking < 1 or each.number not in chosen or each.site.size > LONGEST_MARKED
        ):
            unplaced[each.site.slot] += each.most_bytes
    held = {slot: sum(each.size for each in kernel.memory.resources(slot)) for slot in unplaced}
    return Footprint(*sizes, complete=not unplaced), sum(min(own, held[slot] or own) for slot, own in unplaced.items())


def _time(
    kernel: Kernel, suspects: list[Suspect], replays: Replays, roughly: float, hardware: Hardware, *, cold: bool
) -> tuple[float, float, bool]:
    """Of the original and of an empty shader, and whether the first varies much. Fills in the suspects' experiments."""
    tried: dict[int, Suspect] = {}
    for suspect in sorted(suspects, key=lambda each: -each.most_gain):
        if suspect.kind == "host-memory":
            with suppress(VkpulseError):
                tried[replays.add_in_device_memory()] = suspect
        elif (variant := suspect.variant) and len(tried) < _MOST_EXPERIMENTS and is_valid(variant.code):
            scratch = np.zeros(variant.scratch_bytes, np.uint8) if variant.scratch_bytes else None
            with suppress(VkpulseError):  # it is one buffer too many for the device
                name = f"a variant of {kernel.dispatch.name} with an ideal access"
                tried[replays.add(name, variant.code, scratch, kept=False)] = suspect
    variants = [0, replays.add_empty(empty_shader(kernel.dispatch.workgroup_size).code), *tried]
    rounds = min(5 * (len(variants) - 1) * roughly / 1e9, _MOST_SECONDS)
    seconds = max(_SECONDS_ON_CPU if hardware.on_cpu else _SECONDS, rounds)
    times = replays.times(variants, seconds, cold=cold)
    time, empty, *ideal = np.median(times, axis=0).tolist()
    for suspect, own in zip(tried.values(), ideal, strict=True):
        suspect.experiment = time / own
    fast, slow = np.percentile(times[:, 0], (10, 75))
    return time, empty, bool(slow > _UNSTEADY * min(fast, roughly))


def _cache_load(traffic: Sequence[Traffic]) -> Load:
    """An access without known sectors may have had one for all lanes, or one for each."""
    known = SECTOR * sum(each.merged_sectors for each in traffic)
    useful = known - SECTOR * sum(each.excess for each in traffic)
    unknown = sum(each.most_bytes for each in traffic if not each.sectors)
    return Load(known, known + unknown, useful)


def _shared_load(traffic: Sequence[Traffic], pass_bytes: int) -> Load:
    shared = [each for each in traffic if each.site.space == "shared"]
    least = pass_bytes * sum(each.least_passes for each in shared)
    most = pass_bytes * sum(each.passes * (each.contention or 1) for each in shared)
    useful = pass_bytes * sum(min(each.least_passes, each.merged_fewest) for each in shared)
    # A matrix takes at least its bytes, and with conflicts several times that.
    matrices = sum(each.bytes for each in shared if each.site.rows)
    unknown = sum(each.bytes for each in shared if not each.passes)
    # Wide accesses of a narrow subgroup move more than `pass_bytes` in a pass.
    most = max(most, sum(each.bytes for each in shared if each.passes))
    return Load(least + matrices, most + 8 * unknown, useful + matrices)


def _size_line(kernel: Kernel) -> Location | None:
    """Where the source gives the workgroup size; else where its code starts."""
    texts = kernel.shader.source.texts.items()
    found = (Location(file, at) for file, lines in texts for at, text in lines.items() if _WORKGROUP_SIZE.search(text))
    return next(found, None) or next(iter(kernel.shader.source.locations.values()), None)


def _hottest(profile: LineProfile, traffic: Sequence[Traffic]) -> Location | None:
    if (line := profile.probes.hottest_line) and line.file is not None and line.line:
        return Location(line.file, line.line)
    return _heaviest(Counter(), [each for each in traffic if each.site.space == "global"] or traffic)


def _busiest_line(verdict: Verdict, traffic: Sequence[Traffic], operations: Operations) -> Location | None:
    """The one that asks most of the limiting unit."""
    if verdict.bound == "arithmetic":
        return _heaviest(operations.lines[verdict.limit.unit].copy(), [])
    space = {"bandwidth": "global", "shared-memory": "shared"}.get(verdict.bound)
    return _heaviest(Counter(), [each for each in traffic if each.site.space == space])


def _heaviest(lines: Counter[Location | None], traffic: Sequence[Traffic]) -> Location | None:
    for each in traffic:
        lines[each.location] += round(SECTOR * (each.merged_sectors + each.merged_passes)) or each.bytes
    return lines.most_common(1)[0][0] if lines else None


def _notes(
    kernel: Kernel,
    traffic: Sequence[Traffic],
    footprint: Footprint,
    marking: float,
    verdict: Verdict,
    hardware: Hardware,
) -> Iterator[str]:
    if beyond := overruns(kernel, traffic):
        yield f"The kernel reaches outside {', '.join(beyond)}, so its figures may mean little. Check its sizes."
    if verdict.is_cached and not hardware.on_cpu:
        yield "Its data fits a cache, where replays find it. If the program's other work evicts it, give --cold."
    if sampled := sum(each.sampled for each in traffic):
        yield (
            f"Efficiency, conflicts and contention of {counted(sampled, 'access', 'accesses')} come from a sample of "
            "workgroups. Requests, bytes and operations are of the whole grid."
        )
    if marking < 1:
        yield "The footprint is a lower bound from a sample of workgroups: probing all could make the driver time out."
    elif not footprint.complete:
        yield "The footprint is a lower bound: some accesses, such as filtered samples, have no recorded address."
    if not hardware.abilities.subgroups:
        yield "The device has no subgroup arithmetic, so coalescing, conflicts and idle lanes are unknown."
    elif any(each.sectors or each.passes for each in traffic):
        yield hardware.rules
