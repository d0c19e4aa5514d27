"""What the child process does with a plan: it checks each variant's outputs, and then has them all timed."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache, partial
from typing import Any

import numpy as np

from vkpulse.features.bench.contents import as_given, initial_content, leaves_of
from vkpulse.features.bench.measuring import Rules, measure
from vkpulse.features.bench.plan import Content, Plan, Program
from vkpulse.features.bench.results import Answer, Checked, SelfCheck
from vkpulse.features.bench.snapshot_check import SnapshotChecker, content_of
from vkpulse.gpu.description import Resource
from vkpulse.gpu.instance import Instance, vulkan_errors
from vkpulse.gpu.members import view
from vkpulse.gpu.outputs import REPEATS, Array, Difference, compare, compare_sorted
from vkpulse.gpu.replay import Replayer, device_for, driver_errors

_POISON = 0xA5


@dataclass(eq=False)
class _Run:
    number: int
    program: Program
    written: dict[str, tuple[Content, Array]]  # by identity
    repeats: "list[_Run]" = field(default_factory=list)


@cache
def _instance() -> Instance:
    return Instance("vkpulse bench", newest=True)


def find_device(wanted: str | None, preferred: str = "") -> tuple[Instance, Any]:
    return _instance(), _instance().find_device(wanted, preferred)


def run_plan(plan: Plan, wanted: str | None, robust: bool) -> Answer:
    with _replaying(plan, wanted, robust) as (replayer, device):
        own, checked = (
            SnapshotChecker(replayer, plan, device).check()
            if plan.snapshot
            else (None, _Checker(replayer, plan).check())
        )
        rules = Rules(len(plan.programs), plan.seconds, plan.floor, plan.strict_time, plan.cold)
        measurement = measure(replayer, rules, sum(each.seconds for each in checked), time.monotonic)
        return Answer(device, measurement, checked, own, [each.name for each in replayer.restored()])


def check_snapshot(plan: Plan, wanted: str | None, robust: bool) -> SelfCheck | None:
    with _replaying(plan, wanted, robust) as (replayer, device):
        return SnapshotChecker(replayer, plan, device).check()[0]


@contextmanager
def _replaying(plan: Plan, wanted: str | None, robust: bool) -> Iterator[tuple[Replayer, str]]:
    """Also gives the device's name."""
    dispatches, snapshot = [program.dispatch for program in plan.programs], plan.snapshot
    contents = {content.resource: content for content in plan.contents}

    def made_up(resource: Resource) -> Array:
        return initial_content(contents[resource], plan.seed)

    with vulkan_errors("use the GPU"):
        device = device_for(dispatches, *find_device(wanted, snapshot.origin.device if snapshot else ""), robust=robust)
    with driver_errors(), device:
        replayer = Replayer(device, dispatches, partial(content_of, snapshot) if snapshot else made_up, cold=plan.cold)
        replayer.separately = plan.separately
        yield replayer, device.facts.name


class _Checker:
    def __init__(self, replayer: Replayer, plan: Plan) -> None:
        self._replayer, self._plan = replayer, plan

    def check(self) -> list[Checked]:
        found = []
        baseline = first_of_sweep = None
        for number, program in enumerate(self._plan.programs):
            began = time.monotonic()
            run = self._run(number)
            checked = Checked(seconds=time.monotonic() - began, warnings=list(self._idleness(run)))
            checked.outputs = _named(run) if self._plan.keep_outputs else {}
            found.append(checked)
            baseline = baseline or run
            if not first_of_sweep or first_of_sweep.program.variant.sweep != program.variant.sweep:
                first_of_sweep = run
            if number and self._plan.check:
                checked.matches = self._matches(run, baseline, checked.warnings)
                if not checked.matches and first_of_sweep not in (run, baseline):
                    checked.wrong = self._matches(run, first_of_sweep, checked.warnings) is False
        # A sweep is held to the baseline once any of its variants computes the same as that.
        sweeps = [program.variant.sweep for program in self._plan.programs]
        right = {sweeps[0]} | {sweep for sweep, checked in zip(sweeps, found, strict=True) if checked.matches}
        for sweep, checked in zip(sweeps, found, strict=True):
            checked.wrong = checked.matches is False if sweep in right else checked.wrong
            checked.reason = next((each for each in checked.warnings if " differ" in each), "")
        return found

    def _run(self, number: int) -> _Run:
        program, outputs = self._plan.programs[number], self._replayer.run_once(number)
        written = {c.identity: (c, outputs[c.resource]) for binding, c in program.contents if binding.written}
        return _Run(number, program, written)

    def _idleness(self, run: _Run) -> Iterator[str]:
        replayer, name = self._replayer, run.program.variant.name
        if not run.written:
            yield f"{name} writes nothing, so the driver may have optimised all of it away."
        elif all(np.array_equal(data, replayer.initial[content.resource]) for content, data in run.written.values()):
            # It may have written zeros over zeros.
            unread = [content.resource for content, _ in run.written.values() if not content.read]
            poisoned = {each: np.full(each.size, _POISON, np.uint8) for each in unread}
            if all((data == _POISON).all() for data in replayer.run_once(run.number, poisoned, unread).values()):
                yield (
                    f"{name} writes nothing new with these inputs, so its time may mean little. "
                    "Check its bounds against the values and sizes."
                )

    def _matches(self, run: _Run, reference: _Run, warnings: list[str]) -> bool | None:
        own, other = run.program.variant, reference.program.variant
        both = f"The outputs of {own.name} and {other.name}"
        share_none = run.written and reference.written and not run.written.keys() & reference.written
        if share_none and own.sweep != other.sweep:
            warnings.append(f"{both} could not be compared: they write different bindings.")
            return None
        any_order = own.interface.reads_atomic_results or other.interface.reads_atomic_results
        matches, notes = True if run.written else None, []
        for identity, (content, _) in (reference.written | run.written).items():
            title = content.binding.title
            if (identity in run.written) != (identity in reference.written):
                writer = own if identity in run.written else other
                warnings.append(f"{both} differ: only {writer.name} writes {title}.")
                return False
            if (members := self._members(run, reference, identity)) is None:
                sizes = (each.written[identity][0].size for each in (run, reference))
                warnings.append(f"{both} differ in the size of {title}: " + "{:,} against {:,} bytes.".format(*sizes))
                return False
            if members and not any(np.isfinite(expected).any() for _, _, expected in members):
                matches = None
                notes.append(f"{other.name} writes only NaN or infinity to {title}. Set its inputs.")
            for index, (member, actual, expected) in enumerate(members):
                if not (in_place := compare(actual, expected, self._plan.tolerance, content.format)):
                    continue
                difference = compare_sorted(actual, expected, self._plan.tolerance) if any_order else in_place
                if not difference:
                    notes.append(f"{both} hold the same values in {title}, in the order that atomic operations gave.")
                elif self._varies_as_much(reference, identity, index, difference, any_order):
                    matches = None
                    notes.append(f"{both} could not be compared in {title}: it varies from run to run of {other.name}.")
                else:
                    warnings.append(f"{both} differ in {title}: {in_place.describe(member)}.{difference.remedy}")
                    return False
        warnings += dict.fromkeys(notes)
        return matches

    def _members(self, run: _Run, reference: _Run, identity: str) -> list[tuple[str, Array, Array]] | None:
        """Each member's name, and its numbers in both runs. None if those do not correspond."""
        (content, data), (other, expected) = run.written[identity], reference.written[identity]
        ours, theirs = leaves_of(content), leaves_of(other)
        kinds = [[(leaf.size, leaf.scalar.kind == "f") for leaf in leaves] for leaves in (ours, theirs)]
        if kinds[0] != kinds[1]:
            if content.size != other.size:
                return None
            ours = theirs  # two views of the same bytes
        members = []
        for own, leaf in zip(ours, theirs, strict=True):
            numbers = view(data, own).reshape(-1), view(expected, leaf).reshape(-1)
            initial = (
                view(self._replayer.initial[content.resource], own),
                view(self._replayer.initial[other.resource], leaf),
            )
            end = self._common_end((run.program, reference.program), numbers, initial)
            members.append((leaf.name, numbers[0][:end], numbers[1][:end]))
        return members

    def _common_end(
        self, programs: tuple[Program, ...], numbers: tuple[Array, ...], initial: tuple[Array, ...]
    ) -> int | None:
        """Leaves out what is written by the invocations that only fill up the last, larger workgroup."""
        launched = [math.prod((*each.dispatch.groups, *each.variant.workgroup_size)) for each in programs]
        if self._plan.fixed_groups or launched[0] == launched[1]:
            return None
        changed = (np.flatnonzero(after != before.reshape(-1)) for after, before in zip(numbers, initial, strict=True))
        ends = [int(indices[-1]) + 1 if len(indices) else 0 for indices in changed]
        return max(1, *(-(-end * min(launched) // own) for end, own in zip(ends, launched, strict=True)))

    def _varies_as_much(
        self, reference: _Run, identity: str, index: int, difference: Difference, any_order: bool
    ) -> bool:
        """As sums by atomic operations do, and races."""
        reference.repeats = reference.repeats or [self._run(reference.number) for _ in range(REPEATS)]
        for repeat in reference.repeats:
            _, actual, expected = (self._members(repeat, reference, identity) or [])[index]
            own = compare_sorted(actual, expected, 0) if any_order else compare(actual, expected, 0)
            if own and difference.is_like(own):
                return True
        return False


def _named(run: _Run) -> dict[str, Array]:
    return {
        name: as_given(run.written[content.identity][1], content)
        for binding, content in run.program.contents
        if binding.written
        for name in (binding.place, *binding.names)
    }
