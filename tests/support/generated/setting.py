"""The circumstances in which a program runs."""

from dataclasses import dataclass
from random import Random

from support.running import TIMING_MODES


@dataclass(frozen=True)
class Setting:
    device: str = "1.3"
    """Or "1.0", or "transfer" for queues that can only copy."""
    queues: int = 1
    rendering: str = "none"
    timing: str = "auto"
    budget: int = 1
    switches: bool = False
    """Whether a controller changes the timing mode on the way."""
    controller: str = "none"
    """Or "early" beside the trace file, "late" with no file, or "lines" for one that orders probes."""
    geometry: bool = False
    draws: bool = False
    secondaries: bool = True
    gates: bool = True
    """Whether work may wait for a signal that the host has yet to give."""
    ending: str = "destroy"
    """Or "exit" with everything alive, or "vanish" without even the exit handlers."""

    @property
    def is_modern(self) -> bool:
        """Whether it has timelines, labels, and the second versions of barriers and submits."""
        return self.device != "1.0"


def draw_setting(seed: int) -> Setting:
    rng = Random(f"setting {seed}")

    def pick(**weights: int) -> str:
        return rng.choices(list(weights), list(weights.values()))[0]

    device = rng.choices(["1.3", "1.0", "transfer"], [7, 2, 1])[0]
    rendering = pick(none=15 + 2 * (device == "1.0"), classic=2, dynamic=4 * (device == "1.3"))
    controller = pick(none=84, early=7, late=7, lines=2 * (device == "1.3"))
    return Setting(
        device=device,
        queues=rng.choice([1, 2, 3]),
        rendering="none" if device == "transfer" else rendering,
        timing=rng.choice([*TIMING_MODES, "auto"]),
        budget=rng.choice([1, 100]),
        switches=rng.random() < 0.3,
        controller=controller,
        geometry=rendering != "none" and rng.random() < 0.5,
        gates=device != "1.0",
        ending=pick(destroy=6, exit=1, vanish=controller == "none"),
        draws=rendering != "none" and rng.random() < 0.5,
    )
