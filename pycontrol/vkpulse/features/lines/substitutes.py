"""The substitutes of --lines."""

from dataclasses import dataclass

from vkpulse.errors import VkpulseError
from vkpulse.features.lines.probes.instrument import instrument
from vkpulse.spirv.module import SpirvError
from vkpulse.spirv.validation import validate
from vkpulse.substitution.substitutes import Device, Measure, Substitute
from vkpulse.trace.tables import Kernel


@dataclass(frozen=True)
class Probing:
    """The first execution is both counted and timed, since there may be no second. Later ones are only timed, which
    disturbs less, or run the original, which shows by how much."""

    only_one: bool = False
    trials_per_grid: int = 15

    @property
    def turns(self) -> int:
        return 1 if self.only_one else 3

    def substitutes(self, kernel: Kernel, device: Device) -> list[Substitute]:
        if not device.has_addresses:
            raise VkpulseError("the device has no buffer addresses (VK_KHR_buffer_device_address) for the counters")
        found = [_probed(kernel, device, "both")]
        if self.only_one:
            return found
        if device.abilities.clock:
            found.append(_probed(kernel, device, "time"))
        return [*found, Substitute("original", kernel.code)]


def _probed(kernel: Kernel, device: Device, measure: Measure) -> Substitute:
    made = instrument(kernel.code, kernel.entry_point, kernel.specialization, device.abilities, measure)
    try:
        validate(made.code, "its shader with probes")
    except SpirvError:
        validate(kernel.code, "the program's own shader")
        raise
    return Substitute(
        "probes", made.code, counter_bytes=made.counter_bytes, address_words=made.address_words, plan=made.plan
    )
