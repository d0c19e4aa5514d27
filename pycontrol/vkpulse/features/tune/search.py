"""The search for one kernel: how its grid follows the settings, which are fastest, and whether the best holds up."""

import math
import os
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, Protocol

from vkpulse.features.tune.candidates import Builder
from vkpulse.features.tune.optimiser import Optimiser, Point
from vkpulse.features.tune.results import Stop
from vkpulse.features.tune.space import Parameter, Setting, Space, number_in
from vkpulse.features.tune.trial import Batch, Candidate, Outcome, RejectedError, Timed
from vkpulse.gpu.child import RunError

_FOR_SEARCHING = 0.75  # of the time; the rest is for the finalists
_FINALISTS = 8
_SMALLEST_BATCH, _LARGEST_BATCH = 4, 32
_MOST_CRASHES = 3
_MEASURING_SECONDS = (0.3, 5.0)

_Key = tuple[Any, ...]
_Follows = Mapping[str, int]


class Device(Protocol):
    """The child process, with this kernel open. Both raise RunError if the driver fails."""

    def try_batch(self, batch: Batch) -> list[Outcome]: ...

    def confirm(self, candidate: Candidate, seconds: float) -> RejectedError | list[Timed]: ...


@dataclass(frozen=True)
class Finalist:
    setting: Setting
    candidate: Candidate
    shapes: list[Timed]


class Search:
    """`on_progress` is called after each batch."""

    def __init__(self, space: Space, builder: Builder, device: Device, on_progress: Callable[[], object]) -> None:
        self.outcomes: dict[_Key, tuple[Setting, float | RejectedError]] = {}
        self.stopped: Stop = "time"
        self.best_ratio = 1.0
        self._space, self._builder, self._device, self._on_progress = space, builder, device, on_progress
        self._floor, self._tries = space.wishes.settings.floor, space.wishes.tries or math.inf
        self._cores = len(os.sched_getaffinity(0))
        self._batch = min(max(self._cores, _SMALLEST_BATCH), _LARGEST_BATCH)
        self._crashes, self._original = 0, space.original
        self._deadline = self._end = self._seconds = 0.0

    def run(self, seconds: float) -> None:
        self._seconds, self._end = seconds, time.monotonic() + seconds
        self._deadline = self._end - (1 - _FOR_SEARCHING) * seconds
        try:
            self._probe()
            self._optimise()
        except KeyboardInterrupt:
            self.stopped, self._end = "interrupted", 0

    def finish(self) -> Finalist | None:
        """The best that is right on every case. Only that one is measured afresh, so no luck goes into its ratio."""
        self._deadline = math.inf
        try:
            return self._finalist()
        except KeyboardInterrupt:
            if self.stopped == "interrupted":
                raise
            self.stopped, self._end = "interrupted", 0
            return self._finalist()

    def _finalist(self) -> Finalist | None:
        waiting = [setting for ratio, setting in self._ranked() if ratio < 1]
        for number in range(0, len(waiting), _FINALISTS):
            finalists = waiting[number : number + _FINALISTS]
            if len(finalists) > 1 and self.stopped != "interrupted":
                self._try_and_note(finalists, best=math.inf)
            for ratio, setting in self._ranked(finalists):
                if ratio < 1 and (found := self._confirmed(self._simplified(setting)) or self._confirmed(setting)):
                    return found
            if time.monotonic() > self._end + self._seconds:
                break
        return None

    def _ranked(self, among: Sequence[Setting] | None = None) -> list[tuple[float, Setting]]:
        found = self.outcomes.values() if among is None else (self.outcomes[self._key(each)] for each in among)
        right = ((own, setting) for setting, own in found if isinstance(own, float))
        return sorted(((own, each) for own, each in right if self._is_in_space(each)), key=lambda pair: pair[0])

    def _key(self, setting: Setting) -> _Key:
        """Stays the same when a parameter is dropped."""
        return tuple((name, value) for name, value in setting.items() if value != self._original[name])

    def _is_in_space(self, setting: Setting) -> bool:
        return all(setting[each.name] in each.values for each in self._space.parameters)

    def _may_go_on(self) -> bool:
        if self._crashes >= _MOST_CRASHES:
            self.stopped = "crashes"
        elif len(self.outcomes) >= self._tries:
            self.stopped = "tries"
        return self.stopped == "time" and (time.monotonic() < self._deadline or not self.outcomes)

    def _probe(self) -> None:
        """Changes each parameter by itself, on each grid that might suit. Drops a guessed one that is never right."""
        space = self._space
        waiting = [each for each in space.parameters if each.guessed or space.may_move_grid(each)]
        # Guesses get no more than half of the time, or the rest would never be searched.
        patience = (time.monotonic() + self._deadline) / 2
        for larger in (False, True):
            probes = [(each, value) for each in waiting if (value := self._neighbour(each, larger)) is not None]
            while probes and self._may_go_on():
                room = int(min(self._batch, self._tries - len(self.outcomes)))
                now, probes = probes[:room], probes[room:]
                now = [pair for pair in now if not pair[0].guessed or time.monotonic() < patience]
                for parameter in self._find_axes(now):
                    waiting.remove(parameter)
        space.parameters = [each for each in space.parameters if not (each.guessed and each in waiting)]

    def _neighbour(self, parameter: Parameter, larger: bool) -> Any:
        original, settings = number_in(parameter.original), self._space.original
        values = sorted(parameter.values, key=number_in, reverse=not larger)
        beyond = (each for each in values if number_in(each) != original and (number_in(each) > original) == larger)
        return next((each for each in beyond if self._space.allows(settings | {parameter.name: each})), None)

    def _find_axes(self, probes: list[tuple[Parameter, Any]]) -> Iterator[Parameter]:
        """Gives those that were right. Of the grids on which they are, the smallest is taken as the one they need."""
        space, work, owners = self._space, [], []
        for parameter, value in probes:
            setting, options = space.original | {parameter.name: value}, dict[tuple[Any, ...], _Follows]()
            for axis in (None, 0, 1, 2) if space.may_move_grid(parameter) else (None,):
                follows: _Follows = {} if axis is None else {parameter.name: axis}
                grids = tuple(space.groups(setting, case, (1, 1, 1), follows) for case in range(len(space.snapshots)))
                options.setdefault(grids, follows)
            for _, follows in sorted(options.items(), key=lambda pair: sum(math.prod(each or ()) for each in pair[0])):
                work.append((setting, follows))
                owners.append(parameter)
        outcomes = self._try(work, self.best_ratio)
        for parameter, _ in probes:
            own = [(*work[at], outcomes[at]) for at, owner in enumerate(owners) if owner is parameter]
            right = [each for each in own if isinstance(each[2], float)]
            setting, follows, outcome = (right or [each for each in own if not each[1]])[0]
            self._note(setting, outcome)
            space.follows |= follows
            yield from [parameter] * bool(right)
        self._on_progress()

    def _optimise(self) -> None:
        space = self._space
        parameters = space.parameters
        places = [{value: index for index, value in enumerate(each.values)} for each in parameters]

        def setting_of(point: Point) -> Setting:
            return {each.name: each.values[index] for each, index in zip(parameters, point, strict=True)}

        def tell(setting: Setting, outcome: Outcome) -> None:
            point = tuple(own[setting[each.name]] for own, each in zip(places, parameters, strict=True))
            optimiser.tell(point, outcome if isinstance(outcome, float) else None)

        seed = space.wishes.settings.seed
        optimiser = Optimiser([*map(len, places)], lambda point: space.allows(setting_of(point)), seed)
        # Another source, or a formula, makes a candidate even of the original's values.
        known = [(space.original, 1.0)] * self._builder.has_original
        for setting, outcome in (*known, *self.outcomes.values()):
            if self._is_in_space(setting) and all(name in space.original for name, _ in self._key(setting)):
                tell(setting, outcome)
        while self._may_go_on():
            settings: list[Setting] = []
            room = min(self._batch, self._tries - len(self.outcomes))
            while len(settings) < room and not optimiser.exhausted:
                settings += [setting_of(point)] if (point := optimiser.ask()) is not None else []
                if time.monotonic() > self._deadline:
                    break
            outcomes = self._try_and_note(settings, self.best_ratio)
            for setting, own in zip(settings, outcomes, strict=True):
                tell(setting, own)
            if optimiser.exhausted and None not in outcomes:
                self.stopped = "exhausted"
            elif not settings:
                break

    def _simplified(self, setting: Setting) -> Setting:
        """Without the changes that win nothing: each is one more thing that only samples vouch for."""
        for name, original in self._space.original.items():
            plainer = setting | {name: original}
            is_possible = plainer not in (setting, self._space.original) and self._is_in_space(plainer)
            if is_possible and time.monotonic() < self._end and self._space.allows(plainer):
                own, changed = self._try([(each, self._space.follows) for each in (plainer, setting)], math.inf)
                if isinstance(own, float) and isinstance(changed, float) and own <= changed * (1 + self._floor / 2):
                    setting = plainer
        return setting

    def _confirmed(self, setting: Setting) -> Finalist | None:
        if isinstance(self.outcomes.get(self._key(setting), (None, None))[1], RejectedError):
            return None
        least, most = _MEASURING_SECONDS
        seconds = min(max((self._end - time.monotonic()) * _FOR_SEARCHING, least), most)
        candidate = self._builder.candidate(setting, self._space.follows, describe(setting))
        try:
            found = self._device.confirm(candidate, seconds)
        except RunError as error:
            found = RejectedError("crashed", str(error).rstrip("."))
        if isinstance(found, RejectedError):
            self._note(setting, found)
            return None
        return Finalist(setting, candidate, found)

    def _note(self, setting: Setting, outcome: Outcome) -> None:
        if outcome is not None:
            self.outcomes[self._key(setting)] = setting, outcome
        if isinstance(outcome, float) and self._is_in_space(setting):
            self.best_ratio = min(self.best_ratio, outcome)

    def _try_and_note(self, settings: list[Setting], best: float) -> list[Outcome]:
        outcomes = self._try([(each, self._space.follows) for each in settings], best)
        for setting, outcome in zip(settings, outcomes, strict=True):
            self._note(setting, outcome)
        self._on_progress()
        return outcomes

    def _try(self, work: Sequence[tuple[Setting, _Follows]], best: float) -> list[Outcome]:
        def build(pair: tuple[Setting, _Follows]) -> Candidate | RejectedError:
            try:
                return self._builder.candidate(*pair, describe(pair[0]))
            except RejectedError as error:
                return error

        with ThreadPoolExecutor(self._cores) as pool:
            built = list(pool.map(build, work))
        ran = iter(self._run([each for each in built if isinstance(each, Candidate)], best))
        return [next(ran) if isinstance(each, Candidate) else each for each in built]

    def _run(self, candidates: list[Candidate], best: float) -> list[Outcome]:
        """If the driver fails, each runs by itself to find out for which."""
        if not candidates or self._crashes >= _MOST_CRASHES:
            return [None] * len(candidates)
        try:
            return self._device.try_batch(Batch(candidates, best, self._deadline))
        except RunError as error:
            if len(candidates) == 1:
                self._crashes += 1
                return [RejectedError("crashed", str(error).rstrip("."))]
        return [outcome for each in candidates for outcome in self._run([each], best)]


def describe(setting: Setting) -> str:
    return " ".join(f"{name}={value}" for name, value in setting.items()) or "the edit"
