"""Names what limits a kernel, from its counts, its time and the device's roofs. Nothing here needs a device.

Counts from SPIR-V only bound what the hardware does. So a unit is named the limit by the least that it can have been
busy, and latency only if even the most leaves every unit idle for much of the time.
"""

import math
from dataclasses import dataclass
from itertools import accumulate
from typing import NamedTuple

from msgspec import Struct

from vkpulse.features.explain.results import Bound, Footprint, Limit, Roofs

AT_ROOF = 0.8  # Nsight Compute's thresholds
BUSY = 0.6
BEYOND_ROOF = 1.25  # a share over this shows that the counts are too high, or the roof too low
_MOSTLY = 0.5  # where no unit is busy, the larger of launching and waiting is the limit
_IMPLAUSIBLE = 2  # a share beyond this means that the compiler has removed much of what was counted
_AHEAD, _BUSY_ON_CPU = 2, 0.2
_CACHED = 1.5  # times the rate of memory
# The first level of cache is emptied between dispatches, so even a small footprint comes from the second.
_SECOND_LEVEL = 1 << 20


class Load(NamedTuple):
    """On one unit: in bytes, operations or nanoseconds."""

    least: float = 0
    most: float = 0
    useful: float = 0  # of `least`, what is not wasted sectors, conflicts or idle lanes

    def at(self, per_second: float) -> "Load":
        return Load(*(1e9 * amount / per_second for amount in self))

    def without_waste(self) -> "Load":
        """Where that is in doubt, it is no part of the least."""
        return self._replace(least=self.useful)


class Demand(Struct, frozen=True, kw_only=True):
    """What one dispatch asks of the device."""

    time_ns: float
    empty_ns: float  # of an empty shader on the same grid
    footprint: Footprint = Footprint(0, 0, 0, True)
    unplaced_bytes: float = 0  # at most this much more of a footprint, from accesses without a known address
    requested_bytes: float = 0
    cache: Load = Load()  # bytes of sectors
    shared: Load = Load()  # bytes of passes
    arithmetic: dict[str, Load] = {}
    cold: bool = False
    on_cpu: bool = False
    proven: Bound | None = None  # by a variant that relieves this alone, and is much faster
    on_bus: float = 0  # the part of the time that such a variant wins with all its data in device memory


@dataclass(frozen=True)
class Verdict:
    bound: Bound
    limit: Limit
    headroom: float  # the speed-up if nothing were wasted and the busiest unit never waited
    headroom_for_lanes: float  # the same for a cure that leaves the traffic to memory as it is
    is_cached: bool  # the footprint fits a cache, in which a replay finds it
    fixed: float  # the part of the time that any dispatch takes

    @property
    def at_roof(self) -> bool:
        is_near = self.headroom <= 1 / AT_ROOF and self.limit.useful_share <= BEYOND_ROOF
        return is_near and self.bound not in ("launch", "unclear", "latency")


class _Use(NamedTuple):
    bound: Bound
    unit: str
    roof: float
    ns: Load


def classify(demand: Demand, roofs: Roofs) -> Verdict:
    time = max(demand.time_ns, 1)
    launch = min(roofs.launch_ns, demand.empty_ns, 0.9 * time)
    working = time - launch
    data = _data(demand, roofs)
    arithmetic = [
        _Use("arithmetic", kind, rate, load.at(rate))
        for kind, load in demand.arithmetic.items()
        if (rate := roofs.operations_per_second.get(kind))
    ]
    # Requests that miss the first level, or that scatter over its lines, go at the pace of the second.
    fastest, second = roofs.cache_bytes_per_second, _rates(roofs, _SECOND_LEVEL)[1]
    cache = demand.cache.at(fastest)._replace(most=demand.cache.at(second).most)
    uses = [
        data,
        _Use("bandwidth", "cache", fastest, cache),
        _Use(
            "shared-memory",
            "shared memory",
            roofs.shared_bytes_per_second,
            demand.shared.at(roofs.shared_bytes_per_second),
        ),
        *arithmetic,
    ]
    plausible = [each for each in uses if demand.on_cpu or each.ns.least <= _IMPLAUSIBLE * working]
    busiest = max(plausible or uses, key=lambda each: each.ns.least)
    most = max(sum(each.ns.most for each in arithmetic), *(each.ns.most for each in uses))
    lacks_roof = any(load.most for kind, load in demand.arithmetic.items() if kind not in roofs.operations_per_second)

    bound: Bound = "unclear"
    # A GPU starts workgroups while earlier ones run, so a unit that needs nearly as long as all that hides it.
    hides_launch = bool(plausible) and not demand.on_cpu and busiest.ns.least > AT_ROOF * demand.empty_ns
    is_idle = most < BUSY * working and not lacks_roof and not demand.on_cpu
    if demand.empty_ns >= (_MOSTLY if is_idle else BUSY) * time and not hides_launch:
        bound, busiest = "launch", _Use("launch", "launch", 0, Load(min(demand.empty_ns, time), time, launch))
    elif demand.proven:
        bound = demand.proven
        busiest = max((each for each in uses if each.bound == bound), key=lambda each: each.ns.least, default=busiest)
    elif plausible and busiest.ns.least >= BUSY * working:
        bound = busiest.bound
    elif demand.on_cpu:
        # Its emulation of lanes hides every unit, so all that can be told is on which side of the roofline it is.
        others = max((each.ns.least for each in uses if each.bound != busiest.bound), default=0)
        bound = busiest.bound if busiest.ns.least > max(_AHEAD * others, _BUSY_ON_CPU * working) else "unclear"
    elif is_idle:
        bound = "latency"
    else:
        busiest = max(uses, key=lambda each: each.ns.least)
    limit = Limit(busiest.unit, busiest.ns.least / time, busiest.ns.useful / time, busiest.roof or None)
    if demand.on_bus:
        bound, limit = "bandwidth", Limit("bus", demand.on_bus, demand.on_bus, None)

    useful = max((each.ns.useful for each in plausible), default=0)
    moved = max((each.ns.least for each in plausible if each.bound == "bandwidth"), default=0)
    headroom, for_lanes = (max(time / max(launch + floor, 1), 1) for floor in (useful, max(useful, moved)))
    is_cached = data.unit == "cache" and demand.footprint.total > 0 and not demand.on_bus
    return Verdict(bound, limit, headroom, for_lanes, is_cached, launch / time)


def _data(demand: Demand, roofs: Roofs) -> _Use:
    """Every sector of the footprint has to come from wherever that much data fits, and to go back if it is written."""
    footprint, memory = demand.footprint, roofs.bytes_per_second
    moved = footprint.read + footprint.written
    fastest = memory if demand.cold else _rates(roofs, footprint.total)[0]
    slowest = memory if demand.cold else _rates(roofs, footprint.total + demand.unplaced_bytes)[1]
    is_cached = fastest > _CACHED * memory
    least = Load(moved, 0, min(moved, demand.requested_bytes)).at(fastest)
    # A cache takes writes more slowly than it gives reads.
    most = 1e9 * (moved + footprint.written * is_cached + demand.unplaced_bytes) / slowest
    return _Use("bandwidth", "cache" if is_cached else "memory", fastest, least._replace(most=most))


def _rates(roofs: Roofs, footprint: float) -> tuple[float, float]:
    """Those of the sweep's sizes on either side. Less data is never slower, whatever the sweep's noise says."""
    points = [(size, rate) for size, rate in roofs.by_footprint if size >= _SECOND_LEVEL]
    sizes = [*(size for size, _ in points), math.inf]
    rates = list(accumulate([roofs.bytes_per_second, *(rate for _, rate in reversed(points))], max))[::-1]
    above = next(index for index, size in enumerate(sizes) if size >= footprint)
    return rates[above if sizes[above] == footprint else max(above - 1, 0)], rates[above]
