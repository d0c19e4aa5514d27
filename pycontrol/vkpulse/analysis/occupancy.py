"""How many subgroups of a shader fit on the GPU at once, and what keeps that number down."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Literal

Limit = Literal["registers", "scalar registers", "shared memory", "workgroup size"]


@dataclass(frozen=True)
class Demand:
    registers: int
    shared_bytes: int
    subgroup_size: int
    invocations: int | None  # of a workgroup


@dataclass(frozen=True)
class Occupancy:
    resident: int
    most: int | None  # None where the chip is not known
    unit: str
    limit: Limit | None = None
    calculated: bool = False  # by us, from the chip's published sizes
    next_step: tuple[int, int] | None = None  # with this many registers or bytes, that many would be resident

    @property
    def fraction(self) -> float | None:
        return self.resident / self.most if self.most else None


_Bounds = Callable[[Demand], dict[Limit, int]]


@dataclass(frozen=True)
class _Simd:
    waves: int
    registers: int  # for each lane of a wave of 64
    register_step: int
    shared_bytes: int
    shared_step: int
    scalar_registers: int = 0  # 0 where every wave has its own


_AMD = {
    "polaris|vegam": _Simd(8, 256, 4, 16384, 512, 800),
    "vega|raven|renoir|fiji|carrizo|stoney": _Simd(10, 256, 4, 16384, 512, 800),
    "navi1": _Simd(20, 512, 4, 32768, 512),
    "navi3[12]|navi4|gfx110[01]|gfx1151|strix_halo|gfx120": _Simd(16, 768, 12, 32768, 1024),
    "navi[23]|vangogh|rembrandt|raphael|phoenix|strix|krackan|gfx1[01]": _Simd(16, 512, 8, 32768, 1024),
}


@dataclass(frozen=True)
class _Multiprocessor:
    warps: int
    workgroups: int
    shared_kib: int


# The first that matches.
_NVIDIA = {
    r"G?H[12]00|H800|H20|G?B200": _Multiprocessor(64, 32, 228),
    r"A100|A800|A30": _Multiprocessor(64, 32, 164),
    r"V100|GTX 10[5-8]0": _Multiprocessor(64, 32, 96),
    r"Quadro RTX|TITAN RTX|GeForce RTX 20[678]0|GTX 16\d0|T4": _Multiprocessor(32, 16, 64),
    r"GeForce RTX 40\d0|Ada|L4|L40S?": _Multiprocessor(48, 24, 100),
    r"GeForce RTX 30\d0|RTX A\d+|A10G?|A40": _Multiprocessor(48, 16, 100),
}
_WARP = 32
_SCHEDULERS, _REGISTERS_OF_A_SCHEDULER = 4, 16384
_MALI_HALF = 32


def occupancy_of(device: str, statistics: Mapping[str, int], demand: Demand) -> Occupancy | None:
    """`statistics` has the driver's names in lower case."""
    if "subgroups per simd" in statistics:
        return _amd(device, statistics["subgroups per simd"], statistics.get("sgprs", 0), demand)
    if "max warps/sm" in statistics:
        return Occupancy(statistics["max warps/sm"], None, "warps per SM")
    if "register count" in statistics:
        return _nvidia(device, demand)
    if "max waves per core" in statistics:
        return Occupancy(statistics["max waves per core"], None, "waves per core")
    if statistics.get("threads") in (1, 2) and "Mali-G" in device:
        # Bifrost and Valhall halve their threads for a shader that needs the upper half of the registers.
        full = Occupancy(2, 2, "thread slots")
        return (
            full
            if statistics["threads"] == 2
            else replace(full, resident=1, limit="registers", next_step=(_MALI_HALF, 2))
        )
    return None


def _amd(device: str, reported: int, scalars: int, demand: Demand) -> Occupancy:
    unit = "subgroups per SIMD"
    as_reported = Occupancy(reported, None, f"{unit}, as the driver counts")
    chip = device.lower().partition("radv ")[2]
    simd = next((simd for pattern, simd in _AMD.items() if re.match(pattern, chip)), None)
    if simd is None or demand.subgroup_size not in (32, 64):
        return as_reported
    narrow = 64 // demand.subgroup_size

    def bounds(demand: Demand) -> dict[Limit, int]:
        found: dict[Limit, int] = {}
        if demand.registers:
            found["registers"] = simd.registers * narrow // _rounded_up(demand.registers, simd.register_step * narrow)
        if scalars and simd.scalar_registers:
            found["scalar registers"] = simd.scalar_registers // _rounded_up(scalars, 16)
        if demand.shared_bytes and demand.invocations:
            waves = _parts(demand.invocations, demand.subgroup_size)
            found["shared memory"] = _parts(
                simd.shared_bytes, _rounded_up(demand.shared_bytes, simd.shared_step) // waves
            )
        return found

    ours = _limited(simd.waves, unit, bounds, demand)
    # On RDNA, RADV counts a wave of 64 as two. We name a limit only where our sum gives the driver's figure.
    counts_twice = not simd.scalar_registers and demand.subgroup_size == 64
    return ours if reported in (ours.resident, ours.resident * (1 + counts_twice)) else as_reported


def _nvidia(device: str, demand: Demand) -> Occupancy | None:
    sm = next((sm for pattern, sm in _NVIDIA.items() if re.search(rf"\b({pattern})\b", device)), None)
    if sm is None or not demand.registers or not demand.invocations:
        return None
    warps = _parts(demand.invocations, _WARP)

    def bounds(demand: Demand) -> dict[Limit, int]:
        by_registers = _SCHEDULERS * (_REGISTERS_OF_A_SCHEDULER // (_rounded_up(demand.registers, 8) * _WARP))
        found: dict[Limit, int] = {
            "workgroup size": min(sm.workgroups, sm.warps // warps) * warps,
            "registers": by_registers // warps * warps,
        }
        if demand.shared_bytes:
            found["shared memory"] = sm.shared_kib * 1024 // _rounded_up(demand.shared_bytes, 256) * warps
        return found

    found = replace(_limited(sm.warps, "warps per SM", bounds, demand), calculated=True)
    return found if found.resident else None


def _limited(most: int, unit: str, bounds: _Bounds, demand: Demand) -> Occupancy:
    def resident(demand: Demand) -> int:
        return min([most, *bounds(demand).values()])

    now = resident(demand)
    if now == most:
        return Occupancy(most, most, unit)
    limit = next(limit for limit, bound in bounds(demand).items() if bound == now)
    smaller: list[tuple[int, Demand]] = []
    if limit == "registers":
        smaller = [(count, replace(demand, registers=count)) for count in range(min(demand.registers, 256), 0, -1)]
    elif limit == "shared memory":
        sizes = range(min(demand.shared_bytes, 2**18) // 256 * 256, 0, -256)
        smaller = [(size, replace(demand, shared_bytes=size)) for size in sizes]
    step = next(((amount, resident(less)) for amount, less in smaller if resident(less) > now), None)
    return Occupancy(now, most, unit, limit, next_step=step)


def _parts(whole: int, part: int) -> int:
    return -(-whole // max(part, 1))


def _rounded_up(value: int, step: int) -> int:
    return _parts(value, step) * step
