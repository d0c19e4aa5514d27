"""What a program does: its script, the work that it submits, and what that leaves in memory."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import numpy as np

from support.cases import PASS
from support.generated.setting import Setting

# As in tests/programs/interpreter/state.h.
STORAGES = 13
WORDS = 256
MOST_GROUPS = 3
GROUP = 64
ROW = 32

SHARED_STORAGE = STORAGES - 1
JOIN = 3
"""What a program asks of its controller: this, or a timing mode by its index."""


@dataclass(frozen=True)
class Work:
    """One execution."""

    name: str
    labels: tuple[str, ...] = ()
    amount: int = 0
    """A copy's bytes, or a pass's draws."""
    effect: Callable[[np.ndarray], None] | None = field(default=None, compare=False, repr=False)


@dataclass(frozen=True)
class Submitted:
    """One batch."""

    works: list[Work]
    repeats: bool = False
    """Whether it has a buffer for simultaneous use."""


@dataclass
class Program:
    setting: Setting
    threads: int
    lines: list[str] = field(default_factory=list)
    objects: int = 1
    submits: int = 0
    batches: dict[int, list[Submitted]] = field(default_factory=lambda: defaultdict(list))
    """By thread."""
    outputs: dict[int, list[list[int]]] = field(default_factory=lambda: defaultdict(list))
    """By storage: its words at each check."""
    memory: np.ndarray = field(default_factory=lambda: np.tile(np.arange(WORDS, dtype=np.uint32), (STORAGES, 1)))

    @property
    def script(self) -> str:
        return "\n".join([f"{self.threads} {self.objects} {len(self.lines)}", *self.lines, ""])

    @property
    def works(self) -> Iterator[Work]:
        return (work for batches in self.batches.values() for batch in batches for work in batch.works)

    def say(self, thread: int, verb: str, *numbers: int) -> None:
        self.lines.append(" ".join([str(thread), verb, *map(str, numbers)]))

    def create(self, thread: int, verb: str, *numbers: int) -> int:
        self.say(thread, verb, self.objects, *numbers)
        self.objects += 1
        return self.objects - 1

    def run(self, thread: int, batch: Submitted) -> None:
        """Threads keep to their own storages or only add, so their order makes no difference."""
        self.batches[thread].append(batch)
        for work in batch.works:
            if work.effect:
                work.effect(self.memory)

    def check(self, thread: int, storage: int) -> None:
        self.say(thread, "check", storage)
        self.outputs[storage].append(self.memory[storage].tolist())


@dataclass
class Totals:
    counts: Counter[str] = field(default_factory=Counter)
    submits: int = 0
    draws: int = 0

    def add(self, *programs: Program) -> "Totals":
        for program in programs:
            self.counts.update(work.name for work in program.works)
            self.submits += program.submits
            self.draws += sum(work.amount for work in program.works if work.name == PASS)
        return self


def mix(memory: np.ndarray, *, storage: int, first: int, groups: int, addend: int) -> None:
    """One round of mix.comp."""
    words = memory[storage, first : first + groups * GROUP]
    words += np.arange(first + addend, first + addend + len(words), dtype=np.uint32)
    words ^= words >> 15
    words *= np.uint32(0x2C1B3C6D)


def tally(memory: np.ndarray, *, groups: int) -> None:
    memory[SHARED_STORAGE, : groups * GROUP] += 1


def write(memory: np.ndarray, *, storage: int, first: int, words: np.ndarray) -> None:
    """`words` may be a view of the memory itself."""
    memory[storage, first : first + len(words)] = words
