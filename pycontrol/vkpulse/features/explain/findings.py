"""From the counts to suspects, and from their experiments and the kernel's limit to findings."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

from vkpulse.features.explain import patterns
from vkpulse.features.explain.accesses import Traffic
from vkpulse.features.explain.hardware import Hardware
from vkpulse.features.explain.kernel import Kernel
from vkpulse.features.explain.limits import Verdict
from vkpulse.features.explain.operations import Branching
from vkpulse.features.explain.results import SECTOR, Bound, Kind, Roofs
from vkpulse.features.explain.variants import (
    Region,
    Variant,
    find_padding,
    redirected,
    spread_in_shared_memory,
    with_padding,
)
from vkpulse.features.registers.analysis import Resources
from vkpulse.spirv.source_map import Location
from vkpulse.text import counted, percent

_Key = TypeVar("_Key")

WORTHWHILE = 1.15  # the least gain of a finding
_DECISIVE = 1.5  # an experiment that wins this much has shown what the limit is
_RELIEVES: dict[Kind, Bound] = {
    "host-memory": "bandwidth",
    "uncoalesced": "bandwidth",
    "bank-conflict": "shared-memory",
    "atomics": "latency",
}
# Without an experiment, a suspect counts only under a limit that it can have caused.
_WAITING: tuple[Bound, ...] = ("latency", "unclear")
_CAN_CAUSE: dict[Kind, tuple[Bound, ...]] = {
    "uncoalesced": ("bandwidth", *_WAITING),
    "bank-conflict": ("shared-memory",),
    "atomics": ("shared-memory", *_WAITING),
    "idle-lanes": ("arithmetic", "shared-memory", "launch", *_WAITING),
    "divergence": ("arithmetic", "shared-memory", *_WAITING),
    "small-grid": _WAITING,
    "occupancy": ("latency",),
    "spills": _WAITING,
}

_WASTED = 0.4  # of an access's sectors or of the lanes
_MATERIAL = 0.15  # of all the kernel's traffic of that kind
_NOTICEABLE = 0.02  # of all its work
_CONFLICT_WAYS = 1.9
_CONTENDED = 4  # lanes on one address
_COLLIDING = 1.5
_SHORT_WORK, _LONG_WORK = 100, 1000  # weighted instructions of a subgroup
_MANY_BARRIERS = 4
_LOW_OCCUPANCY = 0.35
_MOST_SCRATCH_BYTES, _ATOMICS_SCRATCH_BYTES = 256 << 20, 1 << 18
_VERBS = {"load": "loads from", "store": "stores to", "atomic": "atomics on"}


@dataclass
class Suspect:
    kind: Kind
    location: Location | None
    problem: str
    advice: str
    most_gain: float = math.inf  # by the counts alone
    is_sure: bool = True  # the counts show waste that neither a driver nor a cache is likely to hide
    variant: Variant | None = None
    experiment: float | None = None  # the variant's speed-up


def gain_of(suspect: Suspect, verdict: Verdict, *, on_cpu: bool) -> float | None:
    """None if it is no finding. A CPU's times say little about a GPU, so there the counts decide."""
    if on_cpu:
        return (suspect.most_gain if suspect.most_gain < math.inf else verdict.headroom) if suspect.is_sure else None
    if suspect.experiment is not None:
        gain = suspect.experiment
    elif suspect.is_sure and not verdict.at_roof and verdict.bound in _CAN_CAUSE[suspect.kind]:
        gain = verdict.headroom if suspect.kind == "uncoalesced" else verdict.headroom_for_lanes
        gain = 1 / max(1 / gain, verdict.fixed + (1 - verdict.fixed) / suspect.most_gain)
        if verdict.bound == "launch" and verdict.limit.useful_share > verdict.limit.share / 2:
            return None  # the dispatch itself costs the time, and not its many workgroups
    else:
        return None
    return gain if gain >= WORTHWHILE else None


def proven_bound(suspects: Sequence[Suspect]) -> Bound | None:
    best = max(suspects, key=lambda each: each.experiment or 0, default=None)
    return _RELIEVES[best.kind] if best and (best.experiment or 0) >= _DECISIVE else None


def harmless_kinds(suspects: Sequence[Suspect], *, on_cpu: bool) -> set[Kind]:
    """Those whose suspects all won nothing, or are doubtful and untried. Their waste cannot show what the limit is."""
    harmful = {
        each.kind
        for each in suspects
        if (each.experiment >= WORTHWHILE if each.experiment and not on_cpu else each.is_sure)
    }
    return {each.kind for each in suspects} - harmful


def time_on_bus(suspects: Sequence[Suspect]) -> float:
    """The part of the kernel's, if it is most."""
    gain = next((each.experiment or 1 for each in suspects if each.kind == "host-memory"), 1)
    return (1 - 1 / gain) * (gain >= 2)


def host_memory(kernel: Kernel, traffic: Sequence[Traffic]) -> Iterator[Suspect]:
    in_global = (each for each in traffic if each.site.space == "global")
    if on_host := [e for e in in_global if any(own.in_host_memory for own in kernel.memory.resources(e.site.slot))]:
        worst = _worst_line(on_host, lambda each: each.bytes)
        verb = "go" if all(each.in_host_memory for each in kernel.memory.resources(worst.site.slot)) else "may go"
        yield Suspect(
            "host-memory",
            worst.location,
            f"The {_VERBS[worst.site.op]} {worst.site.resource} {verb} to host memory, over the GPU's bus.",
            "Give that buffer device-local memory. If the CPU writes it for one use, write less, or copy it meanwhile.",
            is_sure=False,
        )


def uncoalesced(kernel: Kernel, traffic: Sequence[Traffic], footprint: int, hardware: Hardware) -> Iterator[Suspect]:
    # An access without known addresses takes at least the sectors that its bytes fill.
    total = sum(each.merged_sectors or each.bytes / SECTOR for each in traffic if each.site.space == "global")
    wasteful = [each for each in traffic if _is_wasteful(each) and not each.counters]
    resources = _grouped(wasteful, lambda each: each.site.resource)
    worst_of = {name: _worst_line(own, lambda each: each.excess) for name, own in resources.items()}
    causes = {name: _stride(worst) or name for name, worst in worst_of.items()}
    # Buffers with one stride have one cause and one cure, which wins more than either's alone.
    for stride, group in _grouped(wasteful, lambda each: causes[each.site.resource]).items():
        excess, sectors = sum(each.excess for each in group), sum(each.merged_sectors for each in group)
        if excess < _MATERIAL * total:
            continue
        names = [name for name in resources if causes[name] == stride]
        names.sort(key=lambda name: -sum(each.excess for each in resources[name]))
        used = percent(sum(each.merged_distinct for each in group) / (SECTOR * sectors))
        accesses = [f"{_VERBS[worst_of[name].site.op]} {name}" for name in names]
        if len(names) > 2:
            accesses[1:] = [f"accesses to {len(names) - 1} more buffers"]
        problem = f"The {' and the '.join(accesses)} use {used} of the bytes in their sectors: "
        is_sure = sum(each.lasting_excess for each in group) >= _WASTED * sectors
        if isinstance(stride, int):
            problem += f"neighbouring lanes are {stride:,} bytes apart."
            advice = (
                "Let neighbouring invocations use neighbouring elements: swap the indices, keep each member of a "
                "struct in an array of its own, or pass a tile through shared memory."
            )
        else:
            problem += "the lanes' addresses are scattered."
            advice = "Sort the data or the indices so that a subgroup's fall together, or use whole sectors."
        if not is_sure:
            advice += " Nearby accesses fill those gaps, so you can also make one vector of them, such as a vec4."
        most = min(footprint or _MOST_SCRATCH_BYTES, _MOST_SCRATCH_BYTES, hardware.most_buffer_bytes // 2 // len(names))
        variant = redirected(kernel, *(_region(kernel, resources[name], most) for name in names))
        place = worst_of[names[0]].location
        yield Suspect("uncoalesced", place, problem, advice, total / (total - excess), is_sure, variant)


def _stride(traffic: Traffic) -> int | None:
    assert traffic.addresses is not None
    return patterns.usual_stride(traffic.addresses)


def _region(kernel: Kernel, traffic: Sequence[Traffic], most_bytes: int) -> Region:
    """As large as the data that these accesses to one resource would use without their gaps."""
    needed = max(sum(each.bytes for each in traffic if each.site.op == op) for op in _VERBS)
    held = sum(each.size for each in kernel.memory.resources(traffic[0].site.slot))
    return Region([each.number for each in traffic], min(needed, held, most_bytes))


def bank_conflicts(
    kernel: Kernel, traffic: Sequence[Traffic], work: float, hardware: Hardware, *, is_padded: bool
) -> Iterator[Suspect]:
    shared = [each for each in traffic if each.passes]
    total = sum(each.merged_passes for each in shared)
    for variable, group in _grouped(shared, lambda each: each.site.pointer.root if each.site.pointer else 0).items():
        conflicting = [each for each in group if each.merged_passes >= _CONFLICT_WAYS * each.merged_fewest]
        excess = sum(each.merged_passes - each.merged_fewest for each in conflicting)
        if excess < max(_MATERIAL * total, _NOTICEABLE * work):
            continue
        worst = _worst_line(conflicting, lambda each: each.merged_passes - each.merged_fewest)
        ways = worst.merged_passes / worst.merged_fewest
        problem = (
            f"The {_VERBS[worst.site.op]} {worst.site.resource} have {ways:.3g}-way bank conflicts: "
            "lanes need different words of one bank, and take turns."
        )
        advice, variant = "Lay the array out so that neighbouring lanes use neighbouring words.", None
        if padding := find_padding(kernel, variable, group, hardware.banks):
            advice = f"Leave one element unused after every {padding.period}: index with i + i / {padding.period}."
            if padding.transposed:
                advice = "Swap its first and last indices, in its declaration and wherever it is used."
            elif padding.by_rows:
                advice = f"Make its rows one element longer: {padding.period + 1} in place of {padding.period}."
            variant = with_padding(kernel, variable, padding)
        if variant and kernel.dispatch.shared_bytes + variant.more_shared_bytes > hardware.most_shared_bytes:
            variant = None
        is_sure = (hardware.has_known_banks and not is_padded) or hardware.on_cpu
        yield Suspect("bank-conflict", worst.location, problem, advice, total / (total - excess), is_sure, variant)


def contended_atomics(kernel: Kernel, traffic: Sequence[Traffic], work: float, hardware: Hardware) -> Iterator[Suspect]:
    def turns(each: Traffic) -> float:
        if each.counters and _falls_anywhere(each):
            return each.bytes / each.site.size
        return max(each.requests * (each.contention or 0), each.sectors if each.counters else 0)

    contended = [each for each in traffic if (each.contention or 0) >= _CONTENDED or each.counters]
    for resource, group in _grouped(contended, lambda each: each.site.resource).items():
        if (all_turns := sum(map(turns, group))) < _NOTICEABLE * work:
            continue
        worst = _worst_line(group, turns)
        if (worst.contention or 0) >= _CONTENDED:
            lanes = f"about {worst.contention:.0f} lanes of a subgroup"
            problem = f"In the atomics on {resource}, {lanes} take turns at one address."
            advice = "Combine their values first, by subgroup operations or in shared memory, and do one atomic."
            if worst.site.space == "shared":
                advice = "Combine their values first with subgroup operations, or spread the lanes over several copies."
            # Where all lanes have one address, most drivers make one atomic of them. Only an experiment can tell.
            is_sure = _stride(worst) != 0 or hardware.on_cpu
        else:
            about = "about " * worst.sampled
            problem = (
                f"The atomics on {resource} all go to {about}{worst.counters:,} addresses, where subgroups take turns."
            )
            advice = (
                "Let each workgroup gather many values in a copy in shared memory, and add that to the buffer once."
            )
            is_sure = _falls_anywhere(worst)
        numbers = [each.number for each in group]
        if worst.site.space == "shared":
            variant = spread_in_shared_memory(kernel, numbers, hardware.narrowest_subgroup)
        else:
            variant = redirected(kernel, Region(numbers, _ATOMICS_SCRATCH_BYTES))
        yield Suspect(
            "atomics",
            worst.location,
            problem,
            advice,
            most_gain=all_turns / sum(each.requests for each in group) if hardware.on_cpu else math.inf,
            is_sure=is_sure,
            variant=variant,
        )


def wasted_lanes(
    kernel: Kernel, branching: Branching, subgroups: int, lanes: int, hardware: Hardware, size_line: Location | None
) -> Iterator[Suspect]:
    """`subgroups` is how many ran, and `lanes` their size."""
    dispatch = kernel.dispatch
    invocations = math.prod(dispatch.workgroup_size)
    filled = invocations / (math.ceil(invocations / lanes) * lanes)
    if filled <= 1 - _WASTED and math.prod(dispatch.groups) > 1:
        yield Suspect(
            "idle-lanes",
            size_line,
            f"A workgroup of {counted(invocations, 'invocation')} leaves {percent(1 - filled)} of the lanes idle in "
            f"subgroups of {lanes}.",
            f"Make the workgroup size a multiple of {max(hardware.widest_subgroup, 64)}, with fewer workgroups.",
            most_gain=1 / filled,
        )
    if branching.lost >= _WASTED and branching.lost * branching.work >= _SHORT_WORK * subgroups:
        where = (
            "Lanes leave this loop after different numbers of rounds" if branching.is_loop else "Lanes part ways here"
        )
        yield Suspect(
            "divergence",
            branching.location,
            f"{where}, and sit out {percent(branching.lost)} of the work.",
            "Give the lanes of a subgroup like work: sort the items by their case or length, or branch by subgroup.",
            most_gain=1 / (1 - branching.lost),
        )


def small_grid(
    kernel: Kernel, work_of_one: float, barriers: int, roofs: Roofs, hardware: Hardware, size_line: Location | None
) -> Iterator[Suspect]:
    """The work and the barriers are one subgroup's. A CPU is no measure of a GPU, but two workgroups fill none."""
    workgroups, lanes = math.prod(kernel.dispatch.groups), hardware.narrowest_subgroup
    launched = workgroups * math.ceil(math.prod(kernel.dispatch.workgroup_size) / lanes) * lanes
    problem, gain = f"The grid has {counted(workgroups, 'workgroup')}, ", math.inf
    if hardware.on_cpu and workgroups <= 2 and work_of_one >= _LONG_WORK:
        problem += "which leaves most cores of any GPU idle."
    elif not hardware.on_cpu and 2 * launched <= roofs.filling_invocations and work_of_one >= _SHORT_WORK:
        problem += f"or {launched:,} lanes, and it takes about {roofs.filling_invocations:,} to keep this GPU busy."
        gain = roofs.filling_invocations / launched
    else:
        return
    advice = "Split the work among more invocations, or put several dispatches into one."
    if barriers >= _MANY_BARRIERS:
        advice += (
            f" Or wait less, since nothing else runs meanwhile: each invocation passes {barriers:,} barriers. "
            "Reduce by subgroup operations, and start loads before a barrier."
        )
    yield Suspect("small-grid", size_line, problem, advice, gain)


def register_pressure(executables: Sequence[Resources], hottest: Location | None) -> Iterator[Suspect]:
    for each in executables[:1]:
        if each.spills or each.scratch_bytes:
            amount = f": {each.scratch_bytes:,} bytes for each invocation" if each.scratch_bytes else ""
            yield Suspect(
                "spills",
                hottest,
                f"The driver keeps spilled registers or local arrays in memory{amount}.",
                "Keep fewer values alive at once: smaller local arrays, constant indices into them, or less unrolling.",
            )
        occupancy = each.occupancy
        if occupancy and occupancy.limit and occupancy.fraction and occupancy.fraction <= _LOW_OCCUPANCY:
            advice = "Use larger workgroups." if occupancy.limit == "workgroup size" else "Keep fewer values alive."
            if occupancy.next_step:
                unit = "registers" if occupancy.limit == "registers" else "bytes of shared memory"
                advice = f"Use at most {occupancy.next_step[0]:,} {unit}, and {occupancy.next_step[1]} will fit."
            yield Suspect(
                "occupancy",
                hottest,
                f"Because of its {occupancy.limit}, only {occupancy.resident} of {occupancy.most} {occupancy.unit} "
                "fit, which is too few to hide their waits.",
                advice,
                most_gain=1 / occupancy.fraction,
            )


def _is_wasteful(traffic: Traffic) -> bool:
    return traffic.excess > 0 and traffic.excess >= _WASTED * traffic.merged_sectors


def _falls_anywhere(atomic: Traffic) -> bool:
    """As a histogram's values do. Adding a workgroup's whole copy to the buffer leaves no gaps and no collisions."""
    return _is_wasteful(atomic) or (atomic.contention or 0) > _COLLIDING


def _grouped(traffic: Sequence[Traffic], key: Callable[[Traffic], _Key]) -> dict[_Key, list[Traffic]]:
    groups = defaultdict(list)
    for each in traffic:
        groups[key(each)].append(each)
    return groups


def _worst_line(traffic: Sequence[Traffic], cost: Callable[[Traffic], float]) -> Traffic:
    """The costliest site of the costliest line."""
    lines = _grouped(traffic, lambda each: each.location).values()
    return max(max(lines, key=lambda line: sum(map(cost, line))), key=cost)
