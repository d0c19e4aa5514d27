"""From the counts and the recorded addresses to what each load, store and atomic operation costs."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from vkpulse.features.explain import patterns
from vkpulse.features.explain.hardware import Hardware
from vkpulse.features.explain.kernel import Kernel
from vkpulse.features.explain.probes import Records
from vkpulse.features.explain.results import SECTOR, Access
from vkpulse.features.explain.sites import Site
from vkpulse.features.lines.readings import Counts
from vkpulse.spirv.opcodes import Scope, StorageClass
from vkpulse.spirv.pointers import accesses
from vkpulse.spirv.source_map import Location
from vkpulse.trace.tables import Ints


@dataclass(eq=False)
class Traffic:
    """Of one site in the whole grid. Those that a driver can merge share the merged request's figures equally."""

    number: int
    site: Site
    location: Location | None
    requests: int
    bytes: int
    addresses: Ints | None = None  # of the recorded requests; without them, the rest is unknown
    sampled: bool = False
    contention: float | None = None
    counters: int = 0  # the few addresses in global memory that the atomics of many subgroups share
    # In global memory:
    distinct: float = 0  # bytes
    sectors: float = 0
    merged_distinct: float = 0
    merged_sectors: float = 0
    revisited: float = 0  # further sectors, for lanes whose atomics take turns
    excess: float = 0  # merged sectors that gaps between the lanes cost
    lasting_excess: float = 0  # those of them whose gaps the accesses around it do not fill either
    # In shared memory:
    passes: float = 0
    fewest: float = 0
    merged_passes: float = 0
    merged_fewest: float = 0
    least_passes: float = 0

    @property
    def most_bytes(self) -> int:
        """Of its sectors, if each lane takes one of its own."""
        return self.bytes * max(SECTOR // max(self.site.size, 1), 1)


def count_traffic(kernel: Kernel, counts: Counts) -> list[Traffic]:
    """For the sites that ran."""
    found = []
    for number, site in enumerate(kernel.sites):
        if requests := counts.visits[site.label]:
            times = counts.lanes[site.label]
            if site.rows:
                times = site.rows.number * cooperative_runs(kernel, counts, site.label, site.rows.scope)
            found.append(Traffic(number, site, kernel.location(site.body, site.at), requests, times * site.size))
    return found


def local_array_bytes(kernel: Kernel, counts: Counts) -> int:
    """Of the loads and stores that reach an invocation's own arrays by an index that is no constant."""
    total = 0
    for block, instruction, operand, path, *_ in accesses(kernel.shader.module):
        if kernel.weights.storage(path[0].result) in (StorageClass.Function, StorageClass.Private) and len(path) > 1:
            pointer = kernel.pointers.resolve(instruction.operands[operand])
            if pointer and pointer.terms:
                total += counts.lanes.get(block.label, 0) * kernel.pointers.extent(pointer.type, False).size
    return total


def cooperative_runs(kernel: Kernel, counts: Counts, label: int, scope: int) -> int:
    """How often a block ran, counted in the subgroups or the workgroups that share a matrix."""
    if scope == Scope.Workgroup:
        return counts.lanes[label] // math.prod(kernel.dispatch.workgroup_size)
    return counts.visits[label]


def add_patterns(traffic: Sequence[Traffic], blocks: Iterable[Records], hardware: Hardware) -> None:
    by_number = {each.number: each for each in traffic}
    for records in blocks:
        together: dict[object, list[Traffic]] = defaultdict(list)
        for number, addresses in records.addresses.items():
            each = by_number[number]
            each.addresses, each.sampled, site = addresses, not records.complete, each.site
            if site.op == "atomic":
                each.contention = patterns.contention(addresses)
                each.counters = patterns.crowded_addresses(addresses) if site.space == "global" else 0
            # How the lanes share out a matrix is the driver's choice, and so are its bank conflicts.
            if not site.is_tiled and not (site.rows and site.space == "shared"):
                alone = site.op == "atomic" or site.rows or site.strides
                together[number if alone else (site.resource, site.op)].append(each)
        for group in together.values():
            if group[0].site.space == "global":
                _add_sectors(group, records, merges=hardware.merges_global_accesses)
            else:
                _add_passes(group, records, hardware.banks)


def _merged(group: Sequence[Traffic], records: Records, widest: int) -> list[tuple[list[Traffic], Ints, int]]:
    """The requests that are left after merging: each with its sites, its addresses and its size."""
    addresses = [records.addresses[each.number] for each in group]
    merged = patterns.merge_neighbours(addresses, [each.site.size for each in group], widest)
    return [([group[index] for index in members], addresses[members[0]], size) for members, size in merged]


def _add_sectors(group: Sequence[Traffic], records: Records, *, merges: bool) -> None:
    def cost(site: Site, addresses: Ints, size: int) -> patterns.Coalescing:
        if len(site.leaves) <= 1:
            return patterns.coalescing(addresses, size)
        widest = [(at, min(size - at, patterns.WIDEST)) for at in range(0, size, patterns.WIDEST)]
        pieces = widest if merges else site.leaves
        parts = (patterns.coalescing(patterns.shifted(addresses, at), own) for at, own in pieces)
        return patterns.Coalescing(*map(sum, zip(*parts, strict=True)))

    scale, requests = group[0].requests / len(records.subgroups), _merged(group, records, patterns.WIDEST * merges)
    for members, addresses, size in requests:
        merged = cost(members[0].site, addresses, size)
        for each in members:
            own = merged if len(members) == 1 else cost(each.site, records.addresses[each.number], each.site.size)
            if each.site.op == "atomic":
                each.revisited = scale * (patterns.atomic_sectors(addresses) - own.sectors)
            each.distinct, each.sectors = scale * own.distinct, scale * own.sectors
            each.merged_distinct, each.merged_sectors, each.excess = (scale * n / len(members) for n in merged)
    if not (excess := sum(each.excess for each in group)):
        return
    # The rest of the block, or the loop's next few rounds, may use what these requests fetch in vain.
    rounds = max(patterns.WIDEST // max(size for _, _, size in requests), 2)
    joined = patterns.side_by_side(np.hstack([addresses for _, addresses, _ in requests]), records.subgroups, rounds)
    sizes = np.concatenate([np.full(addresses.shape[1], size) for _, addresses, size in requests])
    around = patterns.coalescing(joined, np.tile(sizes, rounds))
    sectors = sum(each.merged_sectors for each in group)
    for each in group:
        each.lasting_excess = each.excess * min(around.excess / around.sectors * sectors / excess, 1)


def _add_passes(group: Sequence[Traffic], records: Records, banks: int) -> None:
    scale = group[0].requests / len(records.subgroups)
    for members, addresses, size in _merged(group, records, patterns.WIDEST):
        merged = patterns.bank_passes(addresses, size, banks)
        for each in members:
            own = merged
            if len(members) > 1:
                own = patterns.bank_passes(records.addresses[each.number], each.site.size, banks)
            each.passes, each.fewest = scale * own.needed, scale * own.fewest
            each.merged_passes, each.merged_fewest, each.least_passes = (scale * n / len(members) for n in merged)


def overruns(kernel: Kernel, traffic: Iterable[Traffic]) -> list[str]:
    """The buffers that a recorded address lies outside of."""
    found: dict[str, None] = {}
    for each in traffic:
        site = each.site
        descriptors = kernel.memory.descriptors(site.slot) if site.slot and site.strides is None else []
        if each.addresses is not None and len(descriptors) == 1 and descriptors[0].resource:
            offsets = each.addresses[each.addresses != patterns.INACTIVE] - kernel.memory.start(descriptors[0])
            if offsets.min() < 0 or offsets.max() + site.size > descriptors[0].size:
                found[site.resource] = None
    return list(found)


def by_line(traffic: Iterable[Traffic], *, has_lines: bool) -> list[Access]:
    """In the order of the lines."""
    groups: dict[tuple[Location, str, str], list[Traffic]] = defaultdict(list)
    for each in traffic:
        place = each.location if has_lines and each.location else Location("", 0)
        groups[place, each.site.resource, each.site.op].append(each)
    return [_access(key[0], group) for key, group in sorted(groups.items())]


def _access(place: Location, group: Sequence[Traffic]) -> Access:
    def total(name: str) -> float:
        return float(sum(getattr(each, name) for each in group))

    def ratio(part: str, whole: str, unit: int = 1) -> float | None:
        return round(total(part) / (unit * total(whole)), 4) if total(whole) else None

    site, is_global = group[0].site, group[0].site.space == "global"
    contended = [(each.contention, each.requests) for each in group if each.contention]
    return Access(
        line=place.line or None,
        file=place.file if place.line else None,
        resource=site.resource,
        space=site.space,
        op=site.op,
        requests=sum(each.requests for each in group),
        bytes=sum(each.bytes for each in group),
        efficiency=ratio("distinct", "sectors", SECTOR),
        conflict_ways=1 if is_global else ratio("passes", "fewest"),
        merged_efficiency=ratio("merged_distinct", "merged_sectors", SECTOR),
        merged_conflict_ways=1 if is_global else ratio("merged_passes", "merged_fewest"),
        sectors=round(total("merged_sectors") + total("revisited")) if all(each.sectors for each in group) else None,
        conflicts=round(total("merged_passes") - total("merged_fewest"))
        if all(each.passes for each in group)
        else None,
        contention=round(sum(a * b for a, b in contended) / sum(b for _, b in contended), 2) if contended else None,
        sampled=any(each.sampled for each in group),
    )
