"""Registers, spills and shared memory, from statistics that each driver names in its own way."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from vkpulse.analysis.occupancy import Demand, Occupancy, occupancy_of
from vkpulse.executables import Executable, Representation, Statistic

# In lower case, from RADV, NVIDIA, NVK, Intel, panvk, Turnip and the other drivers of Mesa.
_REGISTERS = ("vgprs", "register count", "number of gprs", "registers used", "registers", "max live registers", "gprs")
_SPILLED_REGISTERS = ("spilled vgprs",)
_SPILL_INSTRUCTIONS = ("spill count", "spills", "tmu spills", "spills to memory")
_SCRATCH = ("scratch size", "scratch memory size", "local memory size", "slm size", "scratch", "spill size")
_SHARED = ("lds size", "shared memory size", "workgroup memory size")
_ASSEMBLY_WORDS = ("assembly", "isa", "sass")
_IMPLAUSIBLE = 2**32 - 1


@dataclass(frozen=True)
class Resources:
    """What one executable uses. None where the driver does not say."""

    executable: Executable
    statistics: tuple[Statistic, ...]  # without garbage and hashes
    garbage: tuple[str, ...]  # the names of those left out as garbage
    registers: int | None
    spilled_registers: int | None
    spill_instructions: int | None
    scratch_bytes: int | None
    shared_bytes: int | None
    occupancy: Occupancy | None
    assembly: Representation | None

    @property
    def spills(self) -> bool:
        return bool(self.spilled_registers or self.spill_instructions)


def resources_of(
    executables: Sequence[Executable], device: str, workgroup_size: Sequence[int] | None = None
) -> list[Resources]:
    """`device` is the GPU's name, which tells the chip."""
    invocations = math.prod(workgroup_size) if workgroup_size else None
    return [_resources(executable, device, invocations) for executable in executables]


def _resources(executable: Executable, device: str, invocations: int | None) -> Resources:
    figures = [statistic for statistic in executable.statistics if "hash" not in statistic.name.lower()]
    kept = tuple(filter(_is_plausible, figures))
    values = {statistic.name.lower(): int(statistic.value) for statistic in kept}

    def first(names: Sequence[str]) -> int | None:
        return next((values[name] for name in names if name in values), None)

    registers, shared = first(_REGISTERS), first(_SHARED)
    return Resources(
        executable=executable,
        statistics=kept,
        garbage=tuple(statistic.name for statistic in figures if not _is_plausible(statistic)),
        registers=registers,
        spilled_registers=first(_SPILLED_REGISTERS),
        spill_instructions=first(_SPILL_INSTRUCTIONS),
        scratch_bytes=first(_SCRATCH),
        shared_bytes=shared,
        occupancy=occupancy_of(
            device, values, Demand(registers or 0, shared or 0, executable.subgroup_size, invocations)
        ),
        assembly=_assembly(executable.representations),
    )


def _is_plausible(statistic: Statistic) -> bool:
    """NVIDIA gives 2^36 as the "Local Memory Size" of a shader that uses none. A NaN fails both comparisons."""
    return 0 <= statistic.value < _IMPLAUSIBLE


def _assembly(texts: Sequence[Representation]) -> Representation | None:
    """Drivers list their texts in the order of compiling, so the last is nearest to the machine."""
    filled = [text for text in texts if text.text.strip()]
    named = [text for text in filled if any(word in text.name.lower() for word in _ASSEMBLY_WORDS)]
    return (named or filled)[-1] if filled else None
