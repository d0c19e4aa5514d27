"""What a device tells about itself, and the rules of its vendor."""

from dataclasses import dataclass
from typing import Literal

from vkpulse.substitution.substitutes import AMD, NVIDIA, QUALCOMM, Abilities

INTEL = 0x8086
# Mali and VideoCore keep shared memory behind their ordinary caches. Other vendors do not publish their banks.
_BANKS = {NVIDIA: 32, AMD: 32, INTEL: 16}
_USUAL_BANKS = 32
_FOR_COUNTERS = {
    INTEL: "Allow them with 'sudo sysctl dev.i915.perf_stream_paranoid=0', or dev.xe.observation_paranoid=0.",
    AMD: "RADV has them from RDNA 2 on; use a newer Mesa.",
    QUALCOMM: "With Turnip, set TU_DEBUG=perfc.",
}


def why_no_counters(vendor_id: int) -> str:
    remedy = _FOR_COUNTERS.get(vendor_id, "Mesa's drivers for AMD, Intel, Adreno and Raspberry Pi have it.")
    return f"the driver offers no VK_KHR_performance_query. {remedy}"


@dataclass(frozen=True)
class MatrixShape:
    """Of a cooperative multiplication of 16-bit floats by one subgroup."""

    rows: int
    columns: int
    depth: int
    accumulator_bits: Literal[16, 32]


@dataclass(frozen=True)
class Hardware:
    name: str
    kind: str  # discrete, integrated, virtual, cpu or other
    identity: str  # of the chip and the driver's version
    abilities: Abilities
    narrowest_subgroup: int
    widest_subgroup: int
    most_invocations: int = 1024  # in a workgroup
    most_shared_bytes: int = 32768
    most_buffer_bytes: int = 1 << 27
    float16: bool = False
    float64: bool = False
    matrices: tuple[MatrixShape, ...] = ()

    @property
    def on_cpu(self) -> bool:
        return self.kind == "cpu"

    @property
    def banks(self) -> int:
        return _BANKS.get(self.abilities.vendor_id, _USUAL_BANKS)

    @property
    def has_known_banks(self) -> bool:
        return self.abilities.vendor_id in _BANKS

    @property
    def merges_global_accesses(self) -> bool:
        """Mesa's compilers make vectors of neighbours. NVIDIA's only drops repeats, and even takes structs apart."""
        return self.abilities.vendor_id != NVIDIA

    @property
    def rules(self) -> str:
        """Whose rules the figures follow."""
        vendor = self.abilities.vendor_id
        if vendor == NVIDIA:
            return "Sectors of 32 bytes and 32 banks of 4 bytes are NVIDIA's rules."
        if vendor in _BANKS:
            return (
                f"{self.banks} banks of 4 bytes are {'AMD' if vendor == AMD else 'Intel'}'s rule. Sectors of 32 bytes "
                "are NVIDIA's; this GPU's cache lines are longer, so gaps can cost it more."
            )
        return "Sectors of 32 bytes and 32 banks of 4 bytes are NVIDIA's rules, which this device need not follow."
