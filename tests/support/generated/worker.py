"""One thread of a program: its pools, buffers and kernels, and what it may do with them next."""

from dataclasses import dataclass, field
from random import Random

from support.generated.model import Program
from support.generated.objects import (
    INSIDE_PASS,
    ONE_TIME,
    PRIMARY,
    RESETTABLE,
    SECONDARY,
    SIMULTANEOUS,
    Buffer,
    Kernel,
    Pool,
    Recording,
)
from support.generated.recorder import Recorder
from support.generated.submitter import Batch, Submitter

_SALTS = 5
_STORAGES_PER_WORKER = 3
_MOST_WORK_IN_A_BATCH = 40
# The layer's opening credit buys about 6,000 timestamps.
_FILLS_FOR_THE_CREDIT = 3200


@dataclass(frozen=True)
class Preferences:
    """A program that does everything equally often never does one thing for long."""

    barrier_first: bool
    """Whether buffers have a barrier before their work, or after it."""
    secondaries: float
    counters: int
    """How many values a push constant takes."""
    usage: tuple[float, ...]
    """The chances of one-time, flagless and simultaneous buffers."""


@dataclass
class Common:
    """What all threads may use."""

    tally: Kernel
    recordings: list[Recording] = field(default_factory=list)
    workers: list["Worker"] = field(default_factory=list)


class Worker:
    def __init__(self, program: Program, thread: int, rng: Random, preferences: Preferences, common: Common) -> None:
        self.program, self.thread, self.rng, self.preferences, self.common = program, thread, rng, preferences, common
        self.storages = range(thread * _STORAGES_PER_WORKER, (thread + 1) * _STORAGES_PER_WORKER)
        self.submitter = Submitter(program, thread, rng)
        computes = program.setting.device != "transfer"
        self.kernels = [self._new_kernel() for _ in range(rng.randint(1, 2) * computes)]
        self.pools = [self._new_pool() for _ in range(rng.randint(1, 2))]
        self.shared_pool = Pool(program.create(thread, "pool", 0), resettable=False)
        self._buffers: list[Buffer] = []
        self._open: list[Recording] = []
        actions = {
            self._submit: 12,
            self._run_once: 5,
            self._record_each_time: 0.5,
            self._wait: 3,
            self._abandon: 0.7,
            self._drop_buffer: 2,
            self._renew_pool: 1,
            self._renew_kernel: 0.4 * computes,
            self._wait_for_another: 1,
            self.submitter.open_gate: 1,
            self.check: 0.3,
        }
        self._actions = list(actions)
        self._chances = [chance * rng.choice([0.1, 1, 1, 2]) for chance in actions.values()]

    def act(self) -> None:
        self.rng.choices(self._actions, self._chances)[0]()

    def say(self, verb: str, *numbers: int) -> None:
        self.program.say(self.thread, verb, *numbers)

    def check(self) -> None:
        if self.preferences.barrier_first:
            self.submitter.submit([Batch([self._only_a_barrier()])])
        self.submitter.settle(self.submitter.submitted)
        for storage in self.storages:
            self.program.check(self.thread, storage)

    def _only_a_barrier(self) -> Recording:
        recorder = Recorder(self, Recording(PRIMARY, ONE_TIME))
        recorder.barrier()
        recorder.end()
        return recorder.recording

    def spend_credit(self) -> None:
        """A one-time buffer is paid for when it ends, so `auto` starts to sample without this ever running."""
        recorder = Recorder(self, Recording(PRIMARY, ONE_TIME))
        self.say("many-fills", *recorder.recording.buffers, self.storages[0], _FILLS_FOR_THE_CREDIT)
        recorder.end()
        recorder.recording.intact = False

    def record(self, level: int, flags: int, *, shared: bool = False) -> Recording:
        recording = Recording(level, flags, shared)
        self._open.append(recording)
        recorder = Recorder(self, recording)
        recorder.record(self.rng.choice([0, 1, 1, 2, 3, 5, 8] if level == PRIMARY else [0, 1, 1, 2, 3]))
        recorder.end()
        self._open.pop()
        return recording

    def begin(self, recording: Recording) -> None:
        """Adds a buffer to the recording: one that had another use, or a new one."""
        pinned = [each for open_one in self._open for each in open_one.with_secondaries]
        idle = [
            buffer
            for buffer in self._buffers
            if buffer.level == recording.level
            and buffer.last_batch <= self.submitter.ended
            and buffer.recording not in pinned
            and (not buffer.recording or (buffer.pool.resettable and buffer.recording.ended))
        ]
        if self.rng.random() < 0.8:
            idle = [buffer for buffer in idle if not (buffer.recording and buffer.recording.is_executable)]
        if recording.is_shared:
            buffer = self._allocate(self.shared_pool, recording.level)
        elif idle:
            buffer = self.rng.choice(idle)
            buffer.discard()
        else:
            self._buffers.append(buffer := self._allocate(self.rng.choice(self.pools), recording.level))
        buffer.recording = recording
        recording.buffers.append(buffer.id)
        self.say("begin", buffer.id, recording.flags)

    def secondary_for(self, primary: Recording, inside_pass: int) -> Recording:
        """A secondary that the primary may execute now, and from here on does."""

        def fits(secondary: Recording) -> bool:
            if secondary.flags & INSIDE_PASS != inside_pass or (primary.is_shared and not secondary.is_shared):
                return False
            is_free = secondary.parent is not primary and secondary.last_batch <= self.submitter.ended
            return bool(secondary.flags & SIMULTANEOUS) or (is_free and not primary.flags & SIMULTANEOUS)

        known = list(filter(fits, self._executable(SECONDARY)))
        if known and self.rng.random() < 0.7:
            secondary = self.rng.choice(known)
        else:
            usage = SIMULTANEOUS if primary.flags & SIMULTANEOUS else self._usage()
            secondary = self.record(SECONDARY, usage | inside_pass, shared=primary.is_shared)
        if secondary.parent and not secondary.flags & SIMULTANEOUS:
            secondary.parent.intact = False
        secondary.parent = primary
        primary.secondaries.append(secondary)
        return secondary

    def _executable(self, level: int) -> list[Recording]:
        own = dict.fromkeys(buffer.recording for buffer in self._buffers if buffer.recording)
        return [each for each in [*own, *self.common.recordings] if each.level == level and each.is_executable]

    def _submit(self) -> None:
        for _ in range(self.rng.choice([0, 0, 1, 2]) if self._executable(PRIMARY) else 1):
            self.record(PRIMARY, self._usage())
        ready = [each for each in self._executable(PRIMARY) if self._may_submit(each)]
        batches = [Batch() for _ in range(self.rng.choice([0, 1, 1, 1, 1, 1, 2, 3]))]
        for batch in batches:
            for _ in range(self.rng.choice([0, 1, 1, 1, 2, 4])):
                if ready and sum(len(each.works) for each in batch.recordings) < _MOST_WORK_IN_A_BATCH:
                    batch.recordings.append(recording := self.rng.choice(ready))
                    if not recording.flags & SIMULTANEOUS:
                        ready.remove(recording)
        self.submitter.submit(batches)

    def _may_submit(self, recording: Recording) -> bool:
        return bool(recording.flags & SIMULTANEOUS) or recording.last_batch <= self.submitter.ended

    def _run_once(self, flags: int | None = None) -> None:
        self.submitter.submit([Batch([self.record(PRIMARY, self._usage() if flags is None else flags)])])

    def _record_each_time(self) -> None:
        """Long enough for the layer to expect that flagless buffers run once."""
        for _ in range(10):
            self._run_once(0)
            self.submitter.settle(self.submitter.submitted)
            latest = max(self._buffers, key=lambda buffer: (buffer.last_batch, -buffer.level))
            self._drop(latest)

    def _wait(self) -> None:
        self.submitter.settle(self.rng.randint(self.submitter.ended, self.submitter.submitted))

    def _wait_for_another(self) -> None:
        self.submitter.wait_for(self.rng.choice(self.common.workers).submitter)

    def _abandon(self) -> None:
        recording = Recording(self.rng.choice([PRIMARY, SECONDARY]), self._usage())
        self._open.append(recording)
        Recorder(self, recording).record(2)
        # NVIDIA's driver 580 would run a vkCmdUpdateBuffer that no barrier follows in the buffer's next recording.
        self.say("barrier", recording.buffers[-1])
        self._open.pop()

    def _drop_buffer(self) -> None:
        if self._buffers:
            self._drop(self.rng.choice(self._buffers))

    def _drop(self, buffer: Buffer) -> None:
        self.submitter.settle(buffer.last_batch)
        buffer.discard()
        if buffer.pool.resettable and self.rng.random() < 0.6:
            self.say("reset-buffer", buffer.id, self.rng.randrange(2))
        else:
            self.say("free", buffer.id, buffer.pool.id)
            self._buffers.remove(buffer)

    def _renew_pool(self) -> None:
        pool = self.rng.choice(self.pools)
        if self.program.setting.is_modern and self.rng.random() < 0.3:
            self.say("trim-pool", pool.id)
            return
        buffers = [buffer for buffer in self._buffers if buffer.pool is pool]
        self.submitter.settle(max((buffer.last_batch for buffer in buffers), default=0))
        for buffer in buffers:
            buffer.discard()
        if self.rng.random() < 0.6:
            self.say("reset-pool", pool.id, self.rng.randrange(2))
        else:
            self.say("destroy", pool.id)
            self._buffers = [buffer for buffer in self._buffers if buffer.pool is not pool]
            self.pools[self.pools.index(pool)] = self._new_pool()

    def _renew_kernel(self) -> None:
        kernel = self.kernels.pop(0)
        self.submitter.settle(kernel.last_batch)
        kernel.alive = False
        self.say("destroy", kernel.id)
        self.kernels.append(self._new_kernel())

    def _new_kernel(self) -> Kernel:
        salt = self.rng.randint(1, _SALTS)
        return Kernel(self.program.create(self.thread, "kernel", salt), salt)

    def _new_pool(self) -> Pool:
        flags = self.rng.choice([0, 1, 2, 2, 3])
        return Pool(self.program.create(self.thread, "pool", flags), bool(flags & RESETTABLE))

    def _allocate(self, pool: Pool, level: int) -> Buffer:
        return Buffer(self.program.create(self.thread, "allocate", pool.id, level), pool, level)

    def _usage(self) -> int:
        return self.rng.choices([ONE_TIME, 0, SIMULTANEOUS], self.preferences.usage)[0]
