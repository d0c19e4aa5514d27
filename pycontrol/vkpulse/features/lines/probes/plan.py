"""What a rewritten module measures, and where each figure lies among its counters.

The counters are several replicas of one layout, so that workgroups seldom contend for a word. A replica holds:

    for each counted block   lanes, visits                                   64 bits each
    and then for each        the most visits by one subgroup                 32 bits
    with a clock             workgroups in the grid, lost subgroups, spare   32 bits each
                             the worst time of each slot                     32 bits each
                             its least sum in one subgroup, inverted         32 bits each
                             two banks, each with cycles and calls of each   64 bits each
                             slot, and the cost of reading the clock

Slot 0 is the whole invocation. Long-lived subgroups all add to the first bank, and a sample of the rest to the second.
"""

import json
from dataclasses import dataclass, field
from typing import Literal, get_args

from vkpulse.errors import VkpulseError
from vkpulse.spirv.module import MODELS

# When a fragment shader's depth and stencil tests run: early, as it asks itself; early, as the probes ask; the same,
# in a draw that writes nothing, ahead of the original's; or late, as they have to for the original.
Tests = Literal["", "own", "early", "twice", "late"]

VERSION = 1
_CACHE_LINE_WORDS = 32
_MOST_REPLICAS = 32
_WANTED_WORDS = 8192


@dataclass
class Slot:
    """Regions of one function that are timed into the same sums."""

    function: int
    ranges: list[list[int]]  # start and end, in the function's `Body.code`
    parent: int  # the slot around it in the same function, or 0


@dataclass
class Plan:
    """Traces hold it as JSON, so its fields keep their names."""

    entry_point: str
    subgroups: bool  # without them, a visit is one invocation's
    counters: list[list[int]] = field(default_factory=list)  # a block's label, and the weight of its probe
    clock: str | None = None  # "subgroup" or "device"; None if nothing is timed
    has_clock: bool = False  # whether the device has one
    slots: list[Slot] = field(default_factory=list)  # from slot 1
    sampled_groups: int = 0  # workgroups
    settled: list[list[int]] = field(default_factory=list)  # function, load, and the point that waits for it
    texts: dict[str, str] = field(default_factory=dict)  # source files that were read from disk
    version: int = VERSION
    stage: str = "compute"
    tests: Tests = ""

    def encode(self) -> bytes:
        return json.dumps(self, default=vars, separators=(",", ":")).encode()

    @staticmethod
    def decode(text: bytes) -> "Plan":
        fields = json.loads(text)
        if fields["version"] != VERSION:
            raise VkpulseError("another version of vkpulse instrumented this kernel. Read the trace with that one.")
        plan = Plan(**fields | {"slots": [Slot(**slot) for slot in fields["slots"]]})
        if not plan._is_well_formed():
            raise ValueError("the plan is damaged")
        return plan

    def _is_well_formed(self) -> bool:
        """It comes from a trace, where any controller may have put it."""
        rows = [*self.counters, *self.settled, [self.sampled_groups]]
        rows += [row for slot in self.slots for row in (*slot.ranges, [slot.function, slot.parent])]
        return (
            all(type(number) is int and 0 <= number < 2**32 for row in rows for number in row)
            and all(slot.parent < number for number, slot in enumerate(self.slots, 1))
            and self.clock in (None, "subgroup", "device")
            and self.stage in MODELS
            and self.tests in get_args(Tests)
            and isinstance(self.texts, dict)
            and all(isinstance(text, str) for text in self.texts.values())
        )


class Layout:
    """Offsets in 32-bit words, from the start of a replica."""

    def __init__(self, plan: Plan) -> None:
        self.slots = len(plan.slots) + 1
        self.most = 4 * len(plan.counters)
        self.workgroups = self.most + len(plan.counters)
        self.lost = self.workgroups + 1
        self.spare = self.workgroups + 2
        self.worst = self.workgroups + 3
        self.best = self.worst + self.slots
        self.banks = self.best + self.slots
        self.bank_words = 4 * self.slots + 2
        used = self.banks + 2 * self.bank_words if plan.clock else self.workgroups
        self.stride = -(-used // _CACHE_LINE_WORDS) * _CACHE_LINE_WORDS
        self.replicas = min(1 << max(_WANTED_WORDS // self.stride, 1).bit_length() - 1, _MOST_REPLICAS)
        self.bytes = 4 * self.stride * self.replicas
