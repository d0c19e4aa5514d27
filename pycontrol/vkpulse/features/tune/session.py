"""The way in, for the command and for Python."""

import os
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import fields
from numbers import Integral
from pathlib import Path
from typing import Any

from msgspec import structs

from vkpulse.errors import VkpulseError
from vkpulse.features.bench.session import Session
from vkpulse.features.bench.settings import Settings, usage
from vkpulse.features.capture.launching import Launcher
from vkpulse.features.tune.candidates import Builder
from vkpulse.features.tune.cases import by_kernel
from vkpulse.features.tune.outcome import program_gain, result_of, unlike_the_program
from vkpulse.features.tune.program import launch_beside, lifted_cases
from vkpulse.features.tune.results import KernelTuning, Progress, TuneResult
from vkpulse.features.tune.search import Search
from vkpulse.features.tune.space import Space, Wishes
from vkpulse.features.tune.subjects import Kernel, Subject, kernels_in, require_snapshot_options
from vkpulse.features.tune.trial import Batch, Candidate, Job, Opened, Outcome, RejectedError, Timed
from vkpulse.gpu.tuning import TunedDevice, Tuning, Winner
from vkpulse.target.environment import command_and_variables

DEFAULT_SECONDS = 60.0
DEFAULT_TIMEOUT = 60.0

_ONLY_FOR_BENCH = ("bytes", "items", "outputs", "check", "debug")


class _Device(Session):
    """Opens the kernel again after its child has ended."""

    _worker = "vkpulse.features.tune.worker"
    _job: Job

    def open(self, job: Job) -> Opened:
        self._job = job
        opened: Opened = self._call("open_kernel", job)
        return opened

    def try_batch(self, batch: Batch) -> list[Outcome]:
        outcomes: list[Outcome] = self._with_kernel("try_batch", batch)
        return outcomes

    def confirm(self, candidate: Candidate, seconds: float) -> RejectedError | list[Timed]:
        found: RejectedError | list[Timed] = self._with_kernel("confirm", (candidate, seconds))
        return found

    def _with_kernel(self, function: str, work: object) -> Any:
        if not self._child and (obstacle := self.open(self._job).obstacle):
            raise VkpulseError(f"the original kernel no longer passes its checks: {obstacle}.")
        return self._call(function, work)


class _Tuner:
    def __init__(self, device: _Device, wishes: Wishes, progress: Callable[[Progress], object]) -> None:
        self._device, self._wishes, self._progress = device, wishes, progress
        self._seconds = self._left = wishes.settings.seconds or DEFAULT_SECONDS
        self._is_interrupted = False
        self._facts: TunedDevice | None = None
        self._winners: list[Winner] = []

    def tune(self, kernels: list[Kernel], gpu_ns: int | None) -> TuneResult:
        """Each kernel gets a part of the time by its share, and passes on what it does not need."""
        spaces = [self._space(each) for each in kernels]
        if all(isinstance(each, VkpulseError) for each in spaces):
            raise next(each for each in spaces if isinstance(each, VkpulseError))
        weights = [(own.share or 1) * isinstance(space, Space) for own, space in zip(kernels, spaces, strict=True)]
        results = []
        for number, (kernel, space) in enumerate(zip(kernels, spaces, strict=True)):
            found = KernelTuning(name=kernel.name, id=kernel.cases[0].snapshot.origin.kernel_id, share=kernel.share)
            try:
                if isinstance(space, VkpulseError):
                    found.note = f"Not searched: {space}"
                elif self._is_interrupted or self._left <= 0:
                    found.note = f"Not searched: {'interrupted' if self._is_interrupted else 'the time was up'}."
                else:
                    found = self._search(found, kernel, space, self._left * weights[number] / sum(weights[number:]))
            except KeyboardInterrupt:
                self._is_interrupted, found.stopped = True, "interrupted"
                found.note = "Interrupted before a candidate was checked on every snapshot."
            except (RejectedError, VkpulseError) as error:
                if len(kernels) == 1 and isinstance(error, VkpulseError):
                    raise
                cause = f"{error.detail}." if isinstance(error, RejectedError) else error
                found.note = f"Not searched, since the original itself does not pass: {cause}"
            results.append(found)
        program = None if gpu_ns is None else program_gain(results, gpu_ns)
        tuning = Tuning(self._facts, self._winners) if self._facts else None
        return TuneResult(results, program, self._seconds - self._left, tuning)

    def _space(self, kernel: Kernel) -> Space | VkpulseError:
        """Among several kernels, some may lack a constant that the user names."""
        try:
            return kernel.space(self._wishes)
        except VkpulseError as error:
            return error

    def _open(self, kernel: Kernel, space: Space, *, robust: bool) -> tuple[Builder, Opened]:
        given, builder = self._wishes.settings, Builder(space, kernel.compiler, robust=robust)
        settings = Settings(cold=given.cold, floor=given.floor, tolerance=given.tolerance, outputs=False)
        opened = self._device.open(Job(kernel.cases, builder.original(), settings))
        if opened.obstacle:
            raise RejectedError("invalid", opened.obstacle)
        return builder, opened

    def _search(self, found: KernelTuning, kernel: Kernel, space: Space, seconds: float) -> KernelTuning:
        self._progress(Progress(kernel.name, 0, 0, 1.0))
        try:
            # Even if the program has the device's checks: at another execution, a longer range may be bound.
            builder, opened = self._open(kernel, space, robust=False)
        except RejectedError:
            if not any(name.startswith("robustBufferAccess") for name in space.snapshots[0].dispatch.features):
                raise
            builder, opened = self._open(kernel, space, robust=True)
        self._facts = self._facts or TunedDevice.of(opened.device)
        if self._facts != TunedDevice.of(opened.device):
            return structs.replace(found, note=f"Not searched: it runs on {opened.device.name}. Give that to --device.")
        space.propose(opened.most_invocations, opened.subgroup_sizes, fixed=kernel.is_made_up)
        found.searched_on = [each.name for each in kernel.cases if each.searched]
        found.unseen = [each.name for each in kernel.cases if not each.searched and each.name not in opened.dropped]

        def report() -> None:
            rejected = sum(isinstance(outcome, RejectedError) for _, outcome in search.outcomes.values())
            self._progress(Progress(kernel.name, len(search.outcomes), rejected, search.best_ratio))

        search, began = Search(space, builder, self._device, report), time.monotonic()
        try:
            search.run(seconds)
            found, winner = result_of(found, kernel.cases, space, search, search.finish())
            self._is_interrupted = search.stopped == "interrupted"
        finally:
            self._left -= time.monotonic() - began
        self._winners += [winner] if winner else []
        if opened.device.kind != "cpu":
            found.note = unlike_the_program(found, kernel.cases, opened.device.name)
        if not found.tried and not self._is_interrupted:
            found.note = "No other setting that meets the constraints was found."
            found.note = found.note if space.parameters else space.why_nothing_varies()
        return found


def tune(
    *subjects: Subject,
    command: Sequence[str | os.PathLike[str]] | None = None,
    select: str | None = None,
    environment: Mapping[str, str | None] | None = None,
    subgroup_sizes: Sequence[Any] = (),
    constraints: str | Sequence[str] = (),
    tries: int | None = None,
    device: str | int | None = None,
    timeout: float = DEFAULT_TIMEOUT,
    progress: Callable[[Progress], object] = lambda _: None,
    notify: Callable[[str], object] = lambda _: None,
    launcher: Launcher = launch_beside,
    **options: Any,
) -> TuneResult:
    """Takes a shader, snapshots, or a program's `command`. The options are bench's, and a list in them is searched.

    Ctrl-C ends the search, and the best so far is still checked and measured.
    """
    known = [field.name for field in fields(Settings) if field.name not in _ONLY_FOR_BENCH]
    for name in options.keys() - set(known):
        raise usage(f"tune has no option '{name}'. It has bench's: {', '.join(known)}.")
    if tries is not None and (not isinstance(tries, Integral) or tries < 1):
        raise usage("the number of tries must be a whole number above 0.")
    if (command is not None and subjects) or (command is None and select is not None):
        raise usage("give files, or else a program after '--'. --select is for a program's kernels.")
    settings = Settings(**options)
    wishes = Wishes(settings, subgroup_sizes, constraints, tries)
    with _Device(device, timeout=timeout) as session, tempfile.TemporaryDirectory(prefix="vkpulse-") as folder:
        if command is None:
            kernels, gpu_ns = kernels_in(subjects, settings, timeout), None
        else:
            require_snapshot_options(settings, has_source=False)
            words, variables = command_and_variables(command, environment)
            cases, gpu_ns = lifted_cases(words, variables, select, Path(folder), launcher, notify)
            kernels = [*map(Kernel, by_kernel(cases, settings.seed))]
        return _Tuner(session, wishes, progress).tune(kernels, gpu_ns)
