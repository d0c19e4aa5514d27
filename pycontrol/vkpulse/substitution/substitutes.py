"""What is to run in a chosen kernel's place."""

import json
from dataclasses import dataclass
from typing import Protocol

from vkpulse.substitution.contract import Abilities
from vkpulse.trace.tables import Kernel, Role


@dataclass(frozen=True)
class Device:
    """As the program made it, with the layer's additions."""

    abilities: Abilities
    has_addresses: bool
    most_shared_bytes: int | None = None


@dataclass(frozen=True)
class Substitute:
    role: Role
    code: bytes
    entry_point: str = ""  # empty for the kernel's own
    name: str = ""
    counter_bytes: int = 0
    address_words: tuple[int, int] = (0, 0)
    plan: bytes = b""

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
