"""What is to run in a chosen kernel's place, and what the device offers to it."""

import json
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple, Protocol

from vkpulse.errors import VkpulseError
from vkpulse.trace.tables import Kernel, Role, Stage

Measure = Literal["counts", "time", "both"]

_VULKAN_1_1 = 1 << 22 | 1 << 12
_BASIC_AND_ARITHMETIC = 0x1 | 0x4
AMD, NVIDIA, QUALCOMM, MESA_SOFTWARE = 0x1002, 0x10DE, 0x5143, 0x10005


@dataclass(frozen=True)
class Tick:
    """One step of the shader clock. Vulkan does not say what it is, so it is known only by the vendor."""

    unit: Literal["cycles", "ns", "ticks"] = "ticks"
    cycles: int = 1  # roughly; only for allowances, never to convert a figure

    @property
    def is_coarse(self) -> bool:
        return self.cycles > 1


_TICKS: dict[tuple[int, str | None], Tick] = {
    (NVIDIA, "subgroup"): Tick("cycles"),
    (AMD, "subgroup"): Tick("cycles"),
    (AMD, "device"): Tick(cycles=20),  # real time, at about 100 MHz
    **dict.fromkeys(((QUALCOMM, "subgroup"), (QUALCOMM, "device")), Tick(cycles=40)),  # real time, at 19.2 MHz
    **dict.fromkeys(((MESA_SOFTWARE, "subgroup"), (MESA_SOFTWARE, "device")), Tick("ns")),
}


def tick_of(vendor: int, clock: str | None) -> Tick:
    return _TICKS.get((vendor, clock), Tick())


class CannotInstrument(VkpulseError):
    """The message is the reason."""


@dataclass(frozen=True)
class Abilities:
    """What is enabled on the device, beyond bufferDeviceAddress."""

    api_version: int = _VULKAN_1_1  # packed as Vulkan does; the lower of the program's and the device's
    subgroup_size: int = 0
    subgroup_operations: int = 0  # VkSubgroupFeatureFlags, or 0 if compute shaders have none
    subgroup_clock: bool = False
    device_clock: bool = False
    int64: bool = False
    vendor_id: int = 0

    @property
    def subgroups(self) -> bool:
        enough = self.subgroup_operations & _BASIC_AND_ARITHMETIC == _BASIC_AND_ARITHMETIC
        return enough and self.api_version >= _VULKAN_1_1

    @property
    def clock(self) -> Literal["subgroup", "device"] | None:
        # On RDNA 2 and 3, the subgroup clock has 20 bits, and wraps within a millisecond.
        if self.device_clock and (not self.subgroup_clock or self.vendor_id == AMD):
            return "device"
        return "subgroup" if self.subgroup_clock else None

    @property
    def on_cpu(self) -> bool:
        return self.vendor_id == MESA_SOFTWARE

    @property
    def slow_clock(self) -> bool:
        """A real-time clock is far from the shader core, and on a CPU the clock is a call into the C library."""
        return self.clock == "device" or self.on_cpu or tick_of(self.vendor_id, self.clock).is_coarse


@dataclass(frozen=True)
class Instrumented:
    code: bytes
    address_words: tuple[int, int]  # the words of `code` that take the low and the high half of the counters' address
    counter_bytes: int
    plan: bytes
    before_original: bool = False  # see Substitute


@dataclass(frozen=True)
class Device:
    """As the program made it, with the layer's additions."""

    abilities: Abilities
    has_addresses: bool
    most_shared_bytes: int | None = None
    stores_in: tuple[str, ...] = ()  # of the stages "vertex" and "fragment"
    subgroups_in: tuple[str, ...] = ()
    alpha_to_coverage: bool = False  # of the draw that is asked about

    def abilities_in(self, stage: str) -> Abilities:
        has_subgroups = stage == "compute" or stage in self.subgroups_in
        return self.abilities if has_subgroups else replace(self.abilities, subgroup_operations=0)


def shader_of(kernel: Kernel, stage: str | None) -> Stage:
    """By default its compute shader, or its fragment shader, or else its vertex shader."""
    if kernel.kind != "draw":
        shaders = {"compute": Stage("compute", kernel.code, kernel.entry_point, kernel.specialization)}
    else:
        shaders = {each.name: each for each in kernel.stages}
    wanted = stage or next((name for name in ("compute", "fragment") if name in shaders), "vertex")
    if wanted not in shaders:
        raise VkpulseError(f"it has no {wanted} shader, only: {', '.join(shaders)}")
    if not shaders[wanted].code:
        raise VkpulseError("the layer has no SPIR-V for it")
    return shaders[wanted]


class Output(NamedTuple):
    """A storage buffer that a kernel writes, as the program binds it."""

    set: int
    binding: int
    is_read: bool


@dataclass(frozen=True)
class Substitute:
    role: Role
    code: bytes
    entry_point: str = ""  # empty for the kernel's own
    name: str = ""
    counter_bytes: int = 0
    address_words: tuple[int, int] = (0, 0)
    plan: bytes = b""
    outputs: tuple[Output, ...] = ()  # it writes to copies of these, and the kernel's own shader runs after it
    output_set: int = 0  # the descriptor set with those copies, in order
    stage: str = "compute"
    before_original: bool = False  # each draw runs it without writing depth or stencil, and then the original
    only_on_copies: bool = False  # of a pass's attachments, unless it is applied

    @property
    def notes(self) -> bytes:
        """The layer puts them into the trace as they are."""
        return json.dumps({"role": self.role, "name": self.name}).encode() + b"\n" + self.plan


class Substitution(Protocol):
    @property
    def turns(self) -> int:
        """The most substitutes that a kernel gets."""

    @property
    def trials_per_grid(self) -> int: ...

    def substitutes(self, kernel: Kernel, device: Device) -> list[Substitute]:
        """In the order of their first turns. A VkpulseError says why the kernel has to run untouched."""
