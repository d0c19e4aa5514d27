"""The substitutes of --lines."""

from dataclasses import dataclass

from vkpulse.errors import VkpulseError
from vkpulse.features.lines.probes.instrument import instrument
from vkpulse.spirv.module import SpirvError
from vkpulse.spirv.validation import validate
from vkpulse.substitution.substitutes import Device, Measure, Substitute, shader_of
from vkpulse.trace.tables import Kernel, Stage

_STORES = {"vertex": "vertexPipelineStoresAndAtomics", "fragment": "fragmentStoresAndAtomics"}


@dataclass(frozen=True)
class Probing:
    """The first execution is both counted and timed, since there may be no second. Later ones are only timed, which
    disturbs less, or run the original, which shows by how much."""

    only_one: bool = False
    trials_per_grid: int = 15
    stage: str | None = None

    @property
    def turns(self) -> int:
        return 1 if self.only_one else 3

    def substitutes(self, kernel: Kernel, device: Device) -> list[Substitute]:
        if not device.has_addresses:
            raise VkpulseError("the device has no buffer addresses (VK_KHR_buffer_device_address) for the counters")
        shader = shader_of(kernel, self.stage)
        if shader.name in _STORES and shader.name not in device.stores_in:
            raise VkpulseError(f"the device lets no {shader.name} shader write to counters ({_STORES[shader.name]})")
        found = [_probed(shader, device, "both")]
        if self.only_one:
            return found
        if device.abilities.clock:
            found.append(_probed(shader, device, "time"))
        # Against a pass that draws twice, the original's time would say nothing about the probes.
        return found if found[0].before_original else [*found, Substitute("original", shader.code, stage=shader.name)]


def _probed(shader: Stage, device: Device, measure: Measure) -> Substitute:
    made = instrument(
        shader.code,
        shader.entry_point,
        shader.specialization,
        device.abilities_in(shader.name),
        measure,
        stage=shader.name,
        alpha_to_coverage=device.alpha_to_coverage,
    )
    try:
        validate(made.code, "its shader with probes")
    except SpirvError:
        validate(shader.code, "the program's own shader")
        raise
    return Substitute(
        "probes",
        made.code,
        counter_bytes=made.counter_bytes,
        address_words=made.address_words,
        plan=made.plan,
        stage=shader.name,
        before_original=made.before_original,
    )
