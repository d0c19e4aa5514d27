"""What a kernel's code reads and writes, whatever its qualifiers allow."""

from dataclasses import dataclass, field
from functools import lru_cache

from vkpulse.features.barriers import rules
from vkpulse.features.barriers.results import Doubt
from vkpulse.spirv.interface import reflect
from vkpulse.spirv.module import SpirvError
from vkpulse.trace.tables import Kernel

_READS = {
    "uniform buffer": rules.UNIFORM,
    "sampled image": rules.SAMPLED,
    "combined image sampler": rules.SAMPLED,
    "uniform texel buffer": rules.SAMPLED,
}
# With these, a shader reaches memory through something that is no plain variable.
_UNFOLLOWED = ("Untyped", "DescriptorHeap", "Bindless", "Tensor")


@dataclass
class ShaderAccesses:
    """By set and binding."""

    reads: dict[tuple[int, int], rules.Access] = field(default_factory=dict)
    writes: set[tuple[int, int]] = field(default_factory=set)
    titles: dict[tuple[int, int], str] = field(default_factory=dict)
    doubt: Doubt | None = None  # why it may touch other memory too


def shader_accesses(kernel: Kernel) -> ShaderAccesses:
    return _accesses(kernel.code, kernel.entry_point)


@lru_cache(maxsize=1024)
def _accesses(code: bytes, entry_point: str) -> ShaderAccesses:
    try:
        interface = reflect(code, entry_point)
    except SpirvError:
        return ShaderAccesses(doubt="shader")
    found = ShaderAccesses(doubt="addresses" if interface.uses_addresses else None)
    # TensorAddressingNV only computes offsets into a buffer.
    if any(part in name for name in interface.capabilities - {"TensorAddressingNV"} for part in _UNFOLLOWED):
        found.doubt = "shader"
    # A pointer that is chosen in a loop may be any of them.
    chooses_pointers = any("VariablePointers" in name for name in interface.capabilities)
    for binding in interface.bindings:
        if binding.kind == "sampler":
            continue
        if binding.kind == "other resource" or not binding.count:
            found.doubt = "descriptors" if binding.kind == "other resource" else "arrays"
            continue
        in_doubt = chooses_pointers and binding.kind == "storage buffer"
        found.titles.setdefault(binding.slot, binding.title)
        if binding.read or in_doubt:
            found.reads[binding.slot] = _READS.get(binding.kind, rules.LOADED)
        if binding.written or in_doubt:
            found.writes.add(binding.slot)
    return found
