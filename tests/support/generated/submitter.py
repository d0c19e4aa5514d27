"""One thread's submits and waits. Its batches are numbered from 1, and run in that order on whichever queues."""

from dataclasses import dataclass, field
from random import Random

from support.generated.model import Program, Submitted
from support.generated.objects import ONE_TIME, SIMULTANEOUS, Recording


@dataclass
class Batch:
    recordings: list[Recording] = field(default_factory=list)
    waits: list[tuple[int, int]] = field(default_factory=list)
    signals: list[tuple[int, int]] = field(default_factory=list)


class Submitter:
    def __init__(self, program: Program, thread: int, rng: Random) -> None:
        self.program, self.thread, self.rng = program, thread, rng
        self.is_modern = program.setting.is_modern
        self.queue = rng.randrange(program.setting.queues)
        self.submitted = self.ended = 0
        self.uses_gates = False
        """While any thread may hold work back, none may wait for idle or for a binary semaphore."""
        self.foreign_values: list[tuple[int, int]] = []
        """Timeline values whose signals other threads have surely submitted."""
        self.semaphores: list[int] = []
        self.value = 0
        self.timeline = self._semaphore(timeline=True) if self.is_modern else 0
        self._gate = self._semaphore(timeline=True) if self.is_modern else 0
        self._gate_value = 0
        self._gate_is_closed = False
        self._values: dict[int, int] = {}  # by batch
        self._fences: dict[int, int] = {}  # by batch
        self._spare_fences: list[int] = []
        self._signalling = rng.random()

    def submit(self, batches: list[Batch]) -> None:
        rng, queues = self.rng, self.program.setting.queues
        if batches and queues > 1 and rng.random() < 0.2:
            link = self._link()
            self._call([Batch(signals=[link])], fenced=False)
            self.queue = rng.randrange(queues)
            batches[0].waits.append(link)
        for batch, later in zip(batches, [*batches[1:], None], strict=False):
            if self.uses_gates and rng.random() < 0.2:
                self._gate_is_closed = True
                batch.waits.append((self._gate, self._gate_value + 1))
            if self.foreign_values and rng.random() < 0.1:
                batch.waits.append(rng.choice(self.foreign_values))
            if later and rng.random() < 0.3:
                batch.signals.append(link := self._link())
                later.waits.append(link)
            elif self.is_modern and rng.random() < self._signalling:
                batch.signals.append(self._next_value())
        self._call(batches, fenced=rng.random() < 1 - self._signalling * self.is_modern * 0.8)

    def settle(self, batch: int) -> None:
        """Waits, in any way that shows that this batch has ended."""
        if batch <= self.ended:
            return
        self.open_gate()
        fences, values = ([later for later in marks if later >= batch] for marks in (self._fences, self._values))
        if not self.uses_gates and self.rng.random() < (0.1 if fences or values else 0.5):
            if self.rng.random() < 0.7:
                self._say("wait-for-queue", self.queue)
            else:
                self._say("wait-for-device")
            self.ended = self.submitted
        elif values and (not fences or self.rng.random() < 0.5):
            self.ended = self.rng.choice(values)
            self._wait_for_value(self._values[self.ended])
        elif len(fences) > 1 and self.rng.random() < 0.3:
            self._say("wait-for-any-fence", *(self._fences[later] for later in fences))
            # Validation does not learn from that wait which fence it was.
            self._wait_for_fence(fences[0])
        elif fences:
            self._wait_for_fence(self.rng.choice(fences))
        else:
            self._call([Batch()] * self.rng.randrange(2), fenced=True)
            self._wait_for_fence(self.submitted)

    def wait_for(self, other: "Submitter") -> None:
        """That thread may have yet to submit the signal."""
        if other.value:
            self.open_gate()
            self._say("wait-for-any-value", other.timeline, other.value)

    def open_gate(self) -> None:
        if self._gate_is_closed:
            self._gate_is_closed = False
            self._gate_value += 1
            self._say("set-value", self._gate, self._gate_value)

    def finish(self) -> None:
        self.settle(self.submitted)
        for batch in list(self._fences):
            self._wait_for_fence(batch)
        for fence in self._spare_fences:
            self._say("destroy", fence)

    def _call(self, batches: list[Batch], *, fenced: bool) -> None:
        for batch in batches:
            self._add(batch)
        if not batches:
            self.submitted += 1
            self.program.run(self.thread, Submitted([]))
        fence = 0
        if fenced:
            fence = self._spare_fences.pop() if self._spare_fences else self.program.create(self.thread, "fence")
            self._fences[self.submitted] = fence
        self._say("submit", self.queue, fence, self.rng.choice([1, 2]) if self.is_modern else 1)
        self.program.submits += 1

    def _add(self, batch: Batch) -> None:
        self.submitted += 1
        self._say("batch")
        for wait in batch.waits:
            self._say("after", *wait)
        for recording in batch.recordings:
            for buffer in recording.buffers:
                self._say("run", buffer)
            for each in recording.with_secondaries:
                for used in [] if each.is_shared else [each, *each.kernels]:
                    used.last_batch = self.submitted
                each.intact = not each.flags & ONE_TIME
        for semaphore, value in batch.signals:
            self._say("signal", semaphore, value)
            if value:
                self._values[self.submitted] = value
        works = [work for recording in batch.recordings for work in recording.works]
        repeats = any(
            each.flags & SIMULTANEOUS for recording in batch.recordings for each in recording.with_secondaries
        )
        self.program.run(self.thread, Submitted(works, repeats))

    def _wait_for_fence(self, batch: int) -> None:
        fence = self._fences.pop(batch)
        self._say("wait-for-any-fence" if self.rng.random() < 0.8 else "poll-fence", fence)
        self.ended = max(self.ended, batch)
        if self.rng.random() < 0.7:
            self._say("reset-fence", fence)
            self._spare_fences.append(fence)
        else:
            self._say("destroy", fence)

    def _wait_for_value(self, value: int) -> None:
        if self.rng.random() < 0.2:
            self._say("wait-for-any-value", self._gate, self._gate_value + 1, self.timeline, value)
        self._say(self.rng.choice(["wait-for-any-value", "poll-value"]), self.timeline, value)

    def _link(self) -> tuple[int, int]:
        if self.uses_gates or (self.is_modern and self.rng.random() < 0.5):
            return self._next_value()
        return self._semaphore(timeline=False), 0

    def _next_value(self) -> tuple[int, int]:
        self.value += self.rng.randint(1, 3)
        return self.timeline, self.value

    def _semaphore(self, *, timeline: bool) -> int:
        self.semaphores.append(self.program.create(self.thread, "semaphore", int(timeline)))
        return self.semaphores[-1]

    def _say(self, verb: str, *numbers: int) -> None:
        self.program.say(self.thread, verb, *numbers)
