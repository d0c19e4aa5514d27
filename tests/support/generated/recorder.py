"""Fills a command buffer with random work, and with the barriers that make its outcome certain."""

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from support.cases import PASS
from support.generated import model
from support.generated.model import GROUP, MOST_GROUPS, ROW, SHARED_STORAGE, STORAGES, WORDS, Work
from support.generated.objects import INSIDE_PASS, PRIMARY, SECONDARY, Recording

if TYPE_CHECKING:
    from support.generated.worker import Worker

# Vulkan's values.
_WITH_SECONDARIES, _SUSPENDING, _RESUMING = 1, 2, 4

_EVERYTHING = frozenset(range(STORAGES))


class Recorder:
    def __init__(self, worker: "Worker", recording: Recording) -> None:
        self.worker, self.recording = worker, recording
        self.rng, self.program, self.setting = worker.rng, worker.program, worker.program.setting
        self._labels: list[str] = []
        self._state: dict[str, tuple[int, ...]] = {}
        self._touched = self._touched_at_start = _EVERYTHING if worker.preferences.barrier_first else frozenset()
        self._has_barrier = False
        worker.begin(recording)

    def record(self, steps: int) -> None:
        if self.recording.flags & INSIDE_PASS:
            self.recording.draws, self.recording.colour = self._paint()
            return
        is_private, computes = not self.recording.is_shared, self.setting.device != "transfer"
        chances = {
            self._dispatch: 5 * computes,
            self._transfer: 2 * is_private,
            self.barrier: 1,
            self._label: self.setting.is_modern,
            self._execute: 4 * self.worker.preferences.secondaries * (self.recording.level == PRIMARY),
            self._render: 2 * (is_private and self.worker.thread == 0 and self.setting.rendering != "none"),
        }
        for step in self.rng.choices(list(chances), list(chances.values()), k=steps):
            step()
        while self._labels:
            self._close_label()
        if self._touched and not self._touched_at_start:
            self.barrier()

    def end(self) -> None:
        self._say("end")
        self.recording.ended = True

    def barrier(self) -> None:
        self._say("barrier2" if self.setting.is_modern and self.rng.random() < 0.3 else "barrier")
        self._touched = frozenset()
        self._has_barrier = True

    def _touch(self, *storages: int) -> None:
        if not self._touched.isdisjoint(storages):
            self.barrier()
        self._touched |= set(storages)

    def _dispatch(self) -> None:
        groups = self.rng.randint(1, MOST_GROUPS)
        if self.recording.is_shared:
            kernel, storage, effect = self.worker.common.tally, SHARED_STORAGE, partial(model.tally, groups=groups)
        else:
            kernel, storage = self.rng.choice(self.worker.kernels), self.rng.choice(self.worker.storages)
            first = self.rng.choice([0, GROUP])
            counter = self.rng.randrange(self.worker.preferences.counters)
            effect = partial(model.mix, storage=storage, first=first, groups=groups, addend=kernel.salt + counter)
            self._set("push", first, counter)
        self._touch(storage)
        self._set("bind", kernel.id)
        self._set("use", storage)
        self._say("dispatch" if self.rng.random() < 0.85 else "dispatch-indirectly", groups)
        self.recording.kernels.append(kernel)
        self._add(f"kernel{kernel.salt}", 0, effect)

    def _transfer(self) -> None:
        storage, source = self.rng.sample(self.worker.storages, 2)
        size, value = self.rng.randint(1, 16), self.rng.randrange(1 << 31)
        first, origin = (self.rng.randrange(WORDS - size) for _ in range(2))
        verb = self.rng.choice(["fill", "update", "copy"])
        if verb == "copy":
            self._touch(storage, source)
            self._say(verb, storage, first, size, source, origin)
            words = self.program.memory[source, origin : origin + size]
        else:
            self._touch(storage)
            self._say(verb, storage, first, size, value)
            words = value + np.arange(size) * (verb == "update")
        self._add(f"{verb} buffer", 4 * size, partial(model.write, storage=storage, first=first, words=words))

    def _label(self) -> None:
        if len(self._labels) > self.rng.randrange(2):
            self._close_label()
            return
        # A label directly inside one of the same name would count as that one.
        number = 100 * self.recording.level + 10 * len(self._labels) + self.rng.randrange(2)
        self._say("open-label", number)
        self._labels.append(f"label{number}")

    def _close_label(self) -> None:
        self._say("close-label")
        self._labels.pop()

    def _execute(self) -> None:
        # Across submits, validation overlooks the barriers inside secondaries.
        if self._touched and not (self._touched_at_start and self._has_barrier):
            self.barrier()
        for secondary in self._execute_some(0):
            self.recording.works += [replace(work, labels=(*self._labels, *work.labels)) for work in secondary.works]
        self._touched = self._touched_at_start

    def _execute_some(self, flags: int) -> list[Recording]:
        secondaries = [self.worker.secondary_for(self.recording, flags) for _ in range(self.rng.randint(1, 3))]
        self._say("execute", *(buffer for secondary in secondaries for buffer in secondary.buffers))
        self._state.clear()
        return secondaries

    def _render(self) -> None:
        self.barrier()
        if self.recording.level == PRIMARY and self.rng.random() < 0.4:
            self._say("begin-pass", _WITH_SECONDARIES)
            parts = [(secondary.draws, secondary.colour) for secondary in self._execute_some(INSIDE_PASS)]
            self._say("end-pass")
        elif self.recording.level == SECONDARY and self.setting.rendering == "classic":
            return
        else:
            parts = self._render_in_pieces(self.rng.randint(1, 3) if self.setting.rendering == "dynamic" else 1)
        self._add(PASS, sum(draws for draws, _ in parts), None)
        self.barrier()
        storage, first = self.rng.choice(self.worker.storages), self.rng.randrange(WORDS - ROW)
        self._say("copy-first-row", storage, first)
        row = np.full(ROW, parts[-1][1])
        self._add("copy image to buffer", 4 * ROW, partial(model.write, storage=storage, first=first, words=row))
        self.barrier()

    def _render_in_pieces(self, pieces: int) -> list[tuple[int, int]]:
        parts = []
        for piece in range(pieces):
            if piece and not self._labels and self.rng.random() < 0.5:
                self._say("end")
                self._state.clear()
                self.worker.begin(self.recording)
            self._say("begin-pass", _RESUMING * (piece > 0) | _SUSPENDING * (piece < pieces - 1))
            parts.append(self._paint())
            self._say("end-pass")
        return parts

    def _paint(self) -> tuple[int, int]:
        draws, colour = self.rng.randrange(3), self.rng.randrange(256)
        self._say("paint", draws, colour)
        return draws, colour

    def _add(self, name: str, amount: int, effect: partial | None) -> None:
        self.recording.works.append(Work(name, tuple(self._labels), amount, effect))

    def _set(self, verb: str, *numbers: int) -> None:
        """State that is already set stays, so that a shadow which lacks a command gives another output."""
        if self._state.get(verb) != numbers:
            self._state[verb] = numbers
            self._say(verb, *numbers)

    def _say(self, verb: str, *numbers: int) -> None:
        self.worker.say(verb, self.recording.buffers[-1], *numbers)
