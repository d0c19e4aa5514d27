"""In the child process: screens candidates, checks their outputs and times them, on the cases of one kernel."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace as replace_fields
from itertools import islice

import numpy as np
from msgspec.structs import replace

from vkpulse.features.bench.measuring import FEWEST_COPIES, Rules, measure, quick_rounds
from vkpulse.features.bench.reference import Contents
from vkpulse.features.bench.snapshot_check import SnapshotChecker, content_of
from vkpulse.features.bench.snapshot_plan import make_snapshot_plan
from vkpulse.features.bench.worker import find_device
from vkpulse.features.tune.cases import Case
from vkpulse.features.tune.screening import ROUNDS_SHIFT, Fault, Word
from vkpulse.features.tune.trial import Batch, Candidate, Job, Opened, Outcome, Reason, RejectedError, Timed
from vkpulse.gpu.description import Binding, Descriptor, Dispatch, Resource, Turn
from vkpulse.gpu.device import Device
from vkpulse.gpu.instance import vk, vulkan_errors
from vkpulse.gpu.outputs import Array
from vkpulse.gpu.replay import ObstacleError, Replayer, device_for, driver_errors
from vkpulse.trace.tables import Floats

__all__ = ["confirm", "find_device", "open_kernel", "try_batch"]

_Outputs = dict[Resource, Array]

_STATUS = Resource("the screen's status", 4 * len(Word))
_FAULTS: dict[Fault, tuple[Reason, str]] = {
    Fault.LOOP: ("loop-limit", "its loops run far longer than the original's"),
    Fault.BOUNDS: ("out-of-bounds", "an index is outside its array"),
    Fault.BARRIER: ("divergent-barrier", "only some invocations would reach a barrier"),
}
_NO_LIMIT = (1 << 31) - 1
_MORE_ROUNDS = 16  # times the original's, and as many again
_LONGEST_RUN_NS = 250e6  # drivers reset the GPU after some seconds, and a screened run is slower
_LEAST_SLOWDOWN = 2
_FIRST_RUNS = 3
# So many more rounds go to those that are within this factor of the best.
_RACE = ((2, 2.0), (4, 1.25), (10, 1.08))


class _Subset:
    """Some of a replayer's variants, numbered from 0."""

    def __init__(self, replayer: Replayer, variants: Sequence[int]) -> None:
        self._replayer, self._variants, self.tick = replayer, variants, replayer.tick

    @property
    def isolated(self) -> bool:
        return self._replayer.isolated

    def run(self, turns: Sequence[Turn]) -> list[float]:
        return self._replayer.run([turn._replace(variant=self._variants[turn.variant]) for turn in turns])


class _Replay:
    """One case on the device. The replayer's first variant is the original."""

    def __init__(self, device: Device, job: Job, number: int, sibling: "_Replay | None") -> None:
        self.case: Case = job.cases[number]
        self.device, self._number, snapshot = device, number, self.case.snapshot
        plan = make_snapshot_plan(snapshot, [], job.settings)

        def content(resource: Resource) -> Array:
            return np.zeros(resource.size, np.uint8) if resource == _STATUS else content_of(snapshot, resource)

        originals = [plan.programs[0].dispatch]
        other = sibling.replayer if sibling else None
        self.replayer: Replayer = Replayer(device, originals, content, cold=plan.cold, sibling=other)
        self._checker = SnapshotChecker(self.replayer, plan, device.facts.name, screened=True)
        assert device.features
        self._subgroup_size = device.features.limit("subgroupSize")
        self._is_at_home = snapshot.origin.device == device.facts.name
        self.cold = plan.cold
        self.original_ns: float = sibling.original_ns if sibling else 0.0
        # The original's rounds, of one invocation and of all. Until it has run, those of a case with the same shape.
        self._rounds: tuple[int, int] | None = sibling._rounds if sibling and self.case.derived else None

    def calibrate(self, original: Candidate) -> None:
        """Raises RejectedError if even the original does not pass."""
        with self.replayer.temporarily():
            variant = self.add(original, screened=True)
            # Without poison, for which the original would first have to run unscreened.
            status, _ = self._run_screened(variant, self.replayer.run_once)
            self._rounds = int(status[Word.MOST_ROUNDS]), int(status[Word.ALL_ROUNDS])
            _, outputs = self._run_screened(variant, self._checker.run_poisoned)
        own = self._checker.check()[0]
        if own and own.matches is False and self._is_at_home:
            raise RejectedError("wrong", f"a replay of {self.case.name} does not give the outputs that the program got")
        self._require_same(outputs)
        with self.replayer.temporarily():
            self.check_fully(self.add(original))
            self.original_ns = min(self.replayer.run([Turn(0)])[0] for _ in range(2))

    def add(self, candidate: Candidate, *, screened: bool = False) -> int:
        dispatch, own = candidate.dispatches[self._number], candidate.screened
        if self._rounds and self._invocations(dispatch) > self._slowdown * _MORE_ROUNDS:
            raise RejectedError("too-large", "it has far more invocations than the original")
        if own.has_matrices and dispatch.workgroup_size[0] % (dispatch.subgroup_size or self._subgroup_size):
            raise RejectedError("unsupported", "its cooperative matrices need full subgroups")
        if screened:
            status = Binding(*own.status, "STORAGE_BUFFER", {0: Descriptor.of(_STATUS)}, written=True)
            shared_bytes = dispatch.shared_bytes + own.shared_bytes
            dispatch = replace(
                dispatch, code=own.code, bindings=[*dispatch.bindings, status], shared_bytes=shared_bytes
            )
        try:
            return self.replayer.add(dispatch)
        except ObstacleError as error:
            raise RejectedError("unsupported", error.obstacle) from None

    def screen(self, variant: int) -> None:
        self._require_same(self._run_screened(variant, self._checker.run_poisoned)[1])

    def check(self, variant: int) -> None:
        self._require_same(self._checker.run_poisoned(variant, {}))

    def check_fully(self, variant: int) -> None:
        if not (checked := self._checker.check_edit(variant)).matches:
            name = self.replayer.dispatch(variant).name
            raise RejectedError("wrong", f"on {self.case.name}, {checked.reason.replace(name, 'it', 1).rstrip('.')}")

    def timing(self, variants: Sequence[int]) -> _Subset:
        """A wrong candidate may have left anything in the memory, and the others were screened only on its content."""
        for resource, data in self.replayer.initial.items():
            self.replayer.memory.write(resource, data)
        return _Subset(self.replayer, variants)

    @property
    def _slowdown(self) -> float:
        """The most that is safe."""
        return max(_LONGEST_RUN_NS / max(self.original_ns, 1), _LEAST_SLOWDOWN)

    def _invocations(self, dispatch: Dispatch) -> float:
        """Over the original's."""
        own, original = (
            math.prod((*each.groups, *each.workgroup_size)) for each in (dispatch, self.replayer.dispatch(0))
        )
        return max(own, 1) / max(original, 1)

    def _run_screened(self, variant: int, run: Callable[[int, Contents], _Outputs]) -> tuple[Array, _Outputs]:
        limits, original = np.zeros(len(Word), "<u4"), self.replayer.dispatch(0)
        limits[[Word.MOST_ALLOWED, Word.ALL_ALLOWED]] = _NO_LIMIT
        limits[Word.INVOCATIONS] = math.prod(self.replayer.dispatch(variant).workgroup_size)
        if self._rounds:
            # With fewer invocations, each has more to do. The sum leaves out those with under half a unit.
            fewer = max(1 / self._invocations(self.replayer.dispatch(variant)), 1)
            uncounted = math.prod((*original.groups, *original.workgroup_size)) / 2
            most = (self._rounds[0] + _MORE_ROUNDS) * min(_MORE_ROUNDS * fewer, self._slowdown)
            in_all = (self._rounds[1] + uncounted) * min(_MORE_ROUNDS, self._slowdown) + most / (1 << ROUNDS_SHIFT)
            limits[[Word.MOST_ALLOWED, Word.ALL_ALLOWED]] = np.minimum([most, in_all], _NO_LIMIT)
        outputs = run(variant, {_STATUS: limits.view(np.uint8)})
        status = outputs.pop(_STATUS).view("<u4")
        faults = int(status[Word.FAULTS]) | Fault.LOOP * bool(status[Word.ALL_ROUNDS] > limits[Word.ALL_ALLOWED])
        for reason, detail in (words for fault, words in _FAULTS.items() if faults & fault):
            raise RejectedError(reason, f"on {self.case.name}, {detail}")
        return status, outputs

    def _require_same(self, outputs: Contents) -> None:
        if mismatch := self._checker.mismatch_in(outputs):
            raise RejectedError("wrong", f"on {self.case.name}, it differs from the original in {mismatch}")


class _Trial:
    """Candidates on some cases. Each step is only for those that have passed all earlier ones."""

    def __init__(self, replays: list[_Replay], candidates: list[Candidate], deadline: float = math.inf) -> None:
        self.outcomes: list[Outcome] = [None] * len(candidates)
        self.variants: dict[int, list[int]] = {number: [] for number in range(len(candidates))}  # one for each case
        self._replays, self._candidates, self._deadline = replays, candidates, deadline

    def screen_and_check(self) -> None:
        for screened, step in ((True, _Replay.screen), (False, _Replay.check)):
            for number in list(self.variants):
                with self._rejecting(number):
                    self.variants[number] = [
                        own.add(self._candidates[number], screened=screened) for own in self._replays
                    ]
            self._replays[0].replayer.compile(Turn(own[0]) for own in self.variants.values())
            for number in list(self.variants):
                if screened and number and time.monotonic() > self._deadline:
                    del self.variants[number]
                else:
                    self.passes(number, step)

    def passes(self, number: int, step: Callable[[_Replay, int], None]) -> bool:
        with self._rejecting(number):
            for replay, variant in zip(self._replays, self.variants[number], strict=True):
                step(replay, variant)
        return number in self.variants

    def race(self, best: float, rules: Rules) -> dict[int, float]:
        """Each one's time over the original's. Those that are clearly slower than the best get few rounds.

        It goes by the shortest times, since whatever else the machine does can only add to one.
        """
        weights = [each.case.share or max(each.original_ns, 1) for each in self._replays]
        shortest = np.full((len(self._replays), 1 + len(self._candidates)), math.inf)  # the original comes first
        found, running = dict.fromkeys(self.variants, 0.0), list(self.variants)
        for rounds, margin in ((0, math.inf), *_RACE):
            limit = min([best, *found.values()]) * margin if rounds else math.inf
            if not (running := [each for each in running if found[each] <= limit]):
                break
            columns = [0, *(1 + each for each in running)]
            for case, replay in enumerate(self._replays):
                runner = replay.timing([0, *(self.variants[each][case] for each in running)])
                known = shortest[case, columns]
                later = islice(quick_rounds(runner, rules, known), rounds)
                times = later if rounds else _first_runs(runner, len(known))
                shortest[case, columns] = np.maximum(np.min([known, *times], axis=0), 1)
            ratios = np.average(shortest[:, columns[1:]] / shortest[:, :1], axis=0, weights=weights)
            found |= zip(running, ratios.tolist(), strict=True)
        return found

    @contextmanager
    def _rejecting(self, number: int) -> Iterator[None]:
        try:
            yield
        except RejectedError as error:
            self.outcomes[number] = error
            del self.variants[number]


def _first_runs(runner: _Subset, count: int) -> Iterator[Floats]:
    """Each in a submit of its own, since nothing tells yet how long they take."""
    times = np.zeros(count)
    for _ in range(_FIRST_RUNS):
        times = np.array([own if own > _LONGEST_RUN_NS else runner.run([Turn(at)])[0] for at, own in enumerate(times)])
        yield times


class _Kernel:
    def __init__(self) -> None:
        self.cleanup = ExitStack()
        self.replays: list[_Replay] = []
        self.rules = Rules(2, 0, 0)
        self.original: Candidate | None = None

    @contextmanager
    def trial(
        self, replays: list[_Replay], candidates: list[Candidate], deadline: float = math.inf
    ) -> Iterator[_Trial]:
        with driver_errors(), ExitStack() as cleanup:
            for each in self.replays:
                cleanup.enter_context(each.replayer.temporarily())
            trial = _Trial(replays, candidates, deadline)
            trial.screen_and_check()
            yield trial


_kernel = _Kernel()


def open_kernel(job: Job, wanted: str | None, _robust: bool) -> Opened:
    """Replaces the kernel that the other functions work on."""
    _kernel.cleanup.close()
    _kernel.replays, _kernel.original = [], job.original
    snapshots = [case.snapshot for case in job.cases]
    with vulkan_errors("use the GPU"):
        place = find_device(wanted, snapshots[0].origin.device)
        device = device_for([own.dispatch for own in snapshots], *place, robust=False, extras=["subgroupSizeControl"])
    _kernel.cleanup.enter_context(device)
    opened = Opened(device.facts, device.limits.maxComputeWorkGroupInvocations, _subgroup_sizes(device))
    with driver_errors():
        for number, case in enumerate(job.cases):
            replay = _Replay(device, job, number, next(iter(_kernel.replays), None))
            try:
                replay.calibrate(job.original)
                _kernel.replays.append(replay)
            except RejectedError as error:
                if not case.derived:
                    return replace_fields(opened, obstacle=error.detail)
                opened.dropped.append(case.name)
    _kernel.rules = Rules(2, 0, job.settings.floor, cold=any(each.cold for each in _kernel.replays))
    return opened


def _subgroup_sizes(device: Device) -> list[int]:
    features = device.features
    assert features
    can_choose = features.limit("requiredSubgroupSizeStages") & vk.VK_SHADER_STAGE_COMPUTE_BIT
    least, most = features.limit("minSubgroupSize"), features.limit("maxSubgroupSize")
    return [1 << bit for bit in range(8) if can_choose and least <= 1 << bit <= most]


def try_batch(batch: Batch, _wanted: str | None, _robust: bool) -> list[Outcome]:
    searched = [each for each in _kernel.replays if each.case.searched]
    with _kernel.trial(searched, batch.candidates, batch.deadline) as trial:
        ratios = trial.race(batch.best, _kernel.rules)
        for number, ratio in ratios.items():
            trial.outcomes[number] = ratio
        # One that is fast because it leaves work out must not set the pace for the others.
        for number in sorted(ratios, key=ratios.__getitem__):
            if ratios[number] >= batch.best or trial.passes(number, _Replay.check_fully):
                break
        return trial.outcomes


def confirm(work: tuple[Candidate, float], _wanted: str | None, _robust: bool) -> RejectedError | list[Timed]:
    """Checks it on every case. Then it measures each shape as `bench` does, in about so many seconds in all."""
    (candidate, seconds), replays = work, _kernel.replays
    with _kernel.trial(replays, [candidate]) as trial:
        if not trial.variants or not trial.passes(0, _Replay.check_fully):
            assert isinstance(trial.outcomes[0], RejectedError)
            return trial.outcomes[0]
        timed = [(own, variant) for own, variant in zip(replays, trial.variants[0], strict=True) if own.case.timed]
        rules, found = replace_fields(_kernel.rules, seconds=seconds / len(timed)), []
        replays[0].device.has_idled = True  # a search is mostly compiling, and may never have seen the clock high
        for replay, variant in timed:
            assert _kernel.original
            pair = [replay.add(_kernel.original), variant]
            replay.replayer.compile(Turn(each, copy) for each in pair for copy in range(FEWEST_COPIES))
            runner = replay.timing(pair)
            runner.run([Turn(0)])  # so that waking an idle GPU does not count as the cost of a copy
            began = time.monotonic()
            runner.run([Turn(0, 1), Turn(1, 1)])  # some drivers compile a copy only now
            measurement = measure(runner, rules, time.monotonic() - began, time.monotonic)
            original_ns, tuned_ns = np.median(measurement.times, axis=0).tolist()
            found.append(Timed(original_ns, tuned_ns, measurement.against(0, rules.floor)[1]))
        return found
