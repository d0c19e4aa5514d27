"""What the measurements say about optimising first."""

from typing import Literal

from vkpulse.children.running import Outcome
from vkpulse.compiling.results import Investigation, driver_stage

Effect = Literal["helps", "hurts", "same", "unknown"]

# Each compile is timed once, so a smaller difference in CPU time may be noise.
_RATIO = 1.3
_LEAST_NS = 100_000_000


def effect_on_driver(found: Investigation, level: str) -> Effect:
    plain, optimised = found.stage(driver_stage(None)), found.stage(driver_stage(level))
    if not plain or not optimised:
        return "unknown"
    before, after = plain.outcome, optimised.outcome
    if _is_faster(after, before):
        return "helps"
    if _is_faster(before, after):
        return "hurts"
    return "same" if before.done and after.done else "unknown"


def _is_faster(one: Outcome, other: Outcome) -> bool:
    comparable = one.done and (other.done or other.cut_short)
    return comparable and other.cpu_ns > max(_RATIO * one.cpu_ns, one.cpu_ns + _LEAST_NS)
