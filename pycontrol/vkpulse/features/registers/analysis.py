"""Registers, spills, shared memory and occupancy, from statistics that each driver names and counts in its own way."""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from msgspec import Struct

from vkpulse.executables import Executable, Representation, Value
from vkpulse.trace.tables import Kernel

Limit = Literal["registers", "scalar registers", "shared memory", "workgroup size"]
Scope = Literal["invocation", "subgroup"]


@dataclass(frozen=True)
class _Demand:
    registers: int
    shared_bytes: int
    subgroup_size: int
    invocations: int | None  # of a workgroup
    on_compute_queue: bool


class Occupancy(Struct):
    """How many subgroups fit on a part of the GPU at once, and what keeps that number down."""

    resident: int
    most: int | None  # None where the chip is not known
    unit: str
    limit: Limit | None = None
    calculated: bool = False  # by us, from the chip's published sizes
    next_step: tuple[int, int] | None = None  # with this many registers or bytes, that many would be resident
    fraction: float | None = None

    def __post_init__(self) -> None:
        self.fraction = self.resident / self.most if self.most else None


class Resources(Struct, frozen=True):
    """What one executable uses; None where the driver does not say. The fields are JSON keys: rename none."""

    name: str
    subgroup_size: int | None
    registers: int | None  # of 32 bits, if they are an invocation's
    registers_per: Scope
    spilled_registers: int | None
    spill_instructions: int | None
    scratch_bytes: int | None  # of one invocation
    shared_bytes: int | None
    occupancy: Occupancy | None
    statistics: dict[str, Value]  # the driver's own, without hashes
    left_out: list[str]  # the statistics whose value cannot be true
    assembly: str | None
    assembly_name: str | None

    @property
    def spills(self) -> bool:
        return bool(self.spilled_registers or self.spill_instructions)


class Registers(Struct, frozen=True):
    """Of one kernel."""

    executables: list[Resources]
    statistics: dict[str, Value]
    device: str
    compiled_for: str | None = None  # the device, if the kernel ran on another


_Bounds = Callable[[_Demand], dict[Limit, int]]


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
# What an H200 gives a Vulkan queue, of the 228 KiB that CUDA can have.
_SHARED_KIB_FOR_GRAPHICS, _SHARED_KIB_FOR_COMPUTE = 48, 100
_SCHEDULERS, _REGISTERS_OF_A_SCHEDULER = 4, 16384
_MALI_HALF = 32


@dataclass(frozen=True)
class _Driver:
    """The names of its statistics, in lower case."""

    registers: Mapping[str, float]  # and how many 32-bit registers each stands for
    scratch: str = ""
    scratch_per: Scope = "invocation"
    shared: str = ""
    spilled_registers: str = ""
    spill_instructions: tuple[str, ...] = ()
    registers_per: Scope = "invocation"


_HONEYKRISP = _Driver({"gprs": 0.5, "number of gprs": 0.5}, "scratch", spill_instructions=("spills",))
# A register of Intel's has 32 or 64 bytes, by the generation, and holds one value for several lanes.
_ANV = _Driver(
    {"max live registers": 1},
    "scratch memory size",
    "subgroup",
    "workgroup memory size",
    spill_instructions=("spill count", "spills"),
    registers_per="subgroup",
)
# A driver is told by the first of these statistics that it gives.
_DRIVERS = {
    "vgprs": _Driver({"vgprs": 1}, "scratch size", "subgroup", "lds size", "spilled vgprs"),  # RADV
    "register count": _Driver({"register count": 1}, "local memory size", shared="shared memory size"),  # NVIDIA
    "number of gprs": _Driver({"number of gprs": 1}, "slm size", spill_instructions=("spills to memory",)),  # NVK
    "max live registers": _ANV,
    "scratch memory size": _ANV,
    # Turnip counts vec4s. Half registers are counted apart only where they do not overlap the full ones.
    "max waves per core": _Driver({"registers used": 4, "half-registers used": 2}, spill_instructions=("stp count",)),
    "tmu spills": _Driver({}, "spill size", "subgroup", spill_instructions=("tmu spills",)),  # V3DV
    "temp count": _Driver({"temp count": 1}, "scratch size", spilled_registers="spill count"),  # PowerVR
    "threads": _Driver({"registers used": 1}, spill_instructions=("spills",)),  # PanVK
}
_ASSEMBLY_WORDS = ("assembly", "isa", "sass")
_IMPLAUSIBLE = 2**32 - 1
_LOCAL_MEMORY, _ADDED_TO_LOCAL_MEMORY = "Local Memory Size", 2**36  # by NVIDIA's driver


def resources_of(
    executables: Sequence[Executable],
    device: str,
    workgroup_size: Sequence[int] | None = None,
    *,
    on_compute_queue: bool = False,
) -> list[Resources]:
    """`device` is the GPU's name, which tells the chip."""
    invocations = math.prod(workgroup_size) if workgroup_size else None
    return [_resources(executable, device, invocations, on_compute_queue) for executable in executables]


def resources_in(kernel: Kernel, device: str) -> list[Resources]:
    size = kernel.summary.workgroup_size
    return resources_of(kernel.executables, device, size, on_compute_queue=kernel.on_compute_queue)


def all_statistics(found: Sequence[Resources]) -> dict[str, Value]:
    """By the driver's names, each after its executable's where there are several."""
    return {
        f"{resources.name}: {name}" if len(found) > 1 else name: value
        for resources in found
        for name, value in resources.statistics.items()
    }


def _resources(executable: Executable, device: str, invocations: int | None, on_compute_queue: bool) -> Resources:
    given = {each.name: each.value for each in executable.statistics if "hash" not in each.name.lower()}
    if given.get(_LOCAL_MEMORY, 0) >= _ADDED_TO_LOCAL_MEMORY:
        given[_LOCAL_MEMORY] -= _ADDED_TO_LOCAL_MEMORY
    # A NaN fails both comparisons.
    kept = {name: value for name, value in given.items() if 0 <= value < _IMPLAUSIBLE}
    values = {name.lower(): int(value) for name, value in kept.items()}
    # Apple's statistics share their names with NVK's and PanVK's, but count 16-bit registers.
    known = (driver for name, driver in _DRIVERS.items() if name in values)
    driver = _HONEYKRISP if device.startswith("Apple") else next(known, _Driver({}))

    parts = [values[name] * size for name, size in driver.registers.items() if name in values]
    registers = math.ceil(sum(parts)) if parts else None
    scratch, shared, lanes = values.get(driver.scratch), values.get(driver.shared), executable.subgroup_size
    if scratch and driver.scratch_per == "subgroup":
        scratch = _parts(scratch, lanes) if lanes else None
    assembly = _assembly(executable.representations)
    return Resources(
        name=executable.name,
        subgroup_size=lanes or None,
        registers=registers,
        registers_per=driver.registers_per,
        spilled_registers=values.get(driver.spilled_registers),
        spill_instructions=next((values[name] for name in driver.spill_instructions if name in values), None),
        scratch_bytes=scratch,
        shared_bytes=shared,
        occupancy=_occupancy(
            device, values, _Demand(registers or 0, shared or 0, lanes, invocations, on_compute_queue)
        ),
        statistics=kept,
        left_out=[name for name in given if name not in kept],
        assembly=assembly.text if assembly else None,
        assembly_name=assembly.name if assembly else None,
    )


def _assembly(texts: Sequence[Representation]) -> Representation | None:
    """Drivers list their texts in the order of compiling, so the last is nearest to the machine."""
    filled = [text for text in texts if text.text.strip()]
    named = [text for text in filled if any(word in text.name.lower() for word in _ASSEMBLY_WORDS)]
    return (named or filled)[-1] if filled else None


def _occupancy(device: str, statistics: Mapping[str, int], demand: _Demand) -> Occupancy | None:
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
        half = Occupancy(1, 2, "thread slots", "registers", next_step=(_MALI_HALF, 2))
        return half if statistics["threads"] == 1 else Occupancy(2, 2, "thread slots")
    return None


def _amd(device: str, reported: int, scalars: int, demand: _Demand) -> Occupancy:
    unit = "subgroups per SIMD"
    as_reported = Occupancy(reported, None, f"{unit}, as the driver counts")
    chip = device.lower().partition("radv ")[2]
    simd = next((simd for pattern, simd in _AMD.items() if re.match(pattern, chip)), None)
    if simd is None or demand.subgroup_size not in (32, 64):
        return as_reported
    narrow = 64 // demand.subgroup_size

    def bounds(demand: _Demand) -> dict[Limit, int]:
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


def _nvidia(device: str, demand: _Demand) -> Occupancy | None:
    sm = next((sm for pattern, sm in _NVIDIA.items() if re.search(rf"\b({pattern})\b", device)), None)
    if sm is None or not demand.registers or not demand.invocations:
        return None
    warps = _parts(demand.invocations, _WARP)
    shared_kib = min(sm.shared_kib, _SHARED_KIB_FOR_COMPUTE if demand.on_compute_queue else _SHARED_KIB_FOR_GRAPHICS)

    def bounds(demand: _Demand) -> dict[Limit, int]:
        by_registers = _SCHEDULERS * (_REGISTERS_OF_A_SCHEDULER // (_rounded_up(demand.registers, 8) * _WARP))
        found: dict[Limit, int] = {
            "workgroup size": min(sm.workgroups, sm.warps // warps) * warps,
            "registers": by_registers // warps * warps,
        }
        if demand.shared_bytes:
            found["shared memory"] = shared_kib * 1024 // _rounded_up(demand.shared_bytes, 256) * warps
        return found

    found = _limited(sm.warps, "warps per SM", bounds, demand)
    found.calculated = True
    return found if found.resident else None


def _limited(most: int, unit: str, bounds: _Bounds, demand: _Demand) -> Occupancy:
    def resident(demand: _Demand) -> int:
        return min([most, *bounds(demand).values()])

    now = resident(demand)
    if now == most:
        return Occupancy(most, most, unit)
    limit = next(limit for limit, bound in bounds(demand).items() if bound == now)
    smaller: list[tuple[int, _Demand]] = []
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
