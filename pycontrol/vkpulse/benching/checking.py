"""Runs each variant once on fresh inputs, and compares what it wrote with the baseline's outputs."""

import math
import time
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from vkpulse.benching.contents import as_array, leaves_of, view
from vkpulse.benching.measuring import Turn
from vkpulse.benching.plan import Array, Plan, Program, Resource
from vkpulse.benching.results import Checked
from vkpulse.benching.rig import Rig
from vkpulse.gpu.outputs import Difference, compare

_POISON = 0xA5
_REPEATS = 4  # of a baseline, to see whether its outputs vary by themselves
_BEYOND_VARIATION = 10  # times that variation, a difference is the variant's own


@dataclass(eq=False)
class _Run:
    number: int
    program: Program
    written: dict[str, tuple[Resource, Array]]  # by identity
    repeats: "list[_Run]" = field(default_factory=list)


def check_outputs(rig: Rig, plan: Plan) -> list[Checked]:
    return _Checker(rig, plan).check()


class _Checker:
    def __init__(self, rig: Rig, plan: Plan) -> None:
        self._rig, self._plan = rig, plan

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
        return found

    def _run(self, number: int) -> _Run:
        rig, program = self._rig, self._plan.programs[number]
        for _, resource in program.resources:
            if resource.written:
                rig.write(resource, rig.initial[resource])
        rig.run([Turn(number)])
        written = [resource for binding, resource in program.resources if binding.written]
        return _Run(number, program, {resource.identity: (resource, rig.read(resource)) for resource in written})

    def _idleness(self, run: _Run) -> Iterator[str]:
        rig, name = self._rig, run.program.variant.name
        if not run.written:
            yield f"{name} writes nothing, so the driver may have optimised all of it away."
        elif all(np.array_equal(data, rig.initial[resource]) for resource, data in run.written.values()):
            # It may have written zeros over zeros.
            poisoned = [resource for resource, _ in run.written.values() if not resource.read]
            for resource in poisoned:
                rig.write(resource, np.full(resource.size, _POISON, np.uint8))
            rig.run([Turn(run.number)])
            if all((rig.read(resource) == _POISON).all() for resource in poisoned):
                yield (
                    f"{name} writes nothing new with these inputs, so its time may mean little. "
                    "Check its bounds against the values and sizes."
                )

    def _matches(self, run: _Run, reference: _Run, warnings: list[str]) -> bool | None:
        own, other = run.program.variant, reference.program.variant
        both = f"The outputs of {own.name} and {other.name}"
        if (
            run.written
            and reference.written
            and own.sweep != other.sweep
            and not run.written.keys() & reference.written
        ):
            warnings.append(f"{both} could not be compared: they write different bindings.")
            return None
        matches: bool | None = True if run.written else None
        notes = []
        for identity, (resource, _) in (reference.written | run.written).items():
            title = resource.binding.title
            if identity not in run.written or identity not in reference.written:
                warnings.append(
                    f"{both} differ: only {own.name if identity in run.written else other.name} writes {title}."
                )
                return False
            if (members := self._members(run, reference, identity)) is None:
                sizes = (each.written[identity][0].size for each in (run, reference))
                warnings.append(f"{both} differ in the size of {title}: " + "{:,} against {:,} bytes.".format(*sizes))
                return False
            if members and not any(np.isfinite(expected).any() for _, _, expected in members):
                matches = None
                notes.append(
                    f"{other.name} writes only NaN or infinity to {title}, which checks little. Set its inputs."
                )
            for index, (member, actual, expected) in enumerate(members):
                if not (difference := self._compare(actual, expected, resource)):
                    continue
                if (own.interface.reads_atomic_results or other.interface.reads_atomic_results) and not self._compare(
                    np.sort(actual), np.sort(expected), resource
                ):
                    notes.append(f"{both} hold the same values in {title}, in the order that atomic operations gave.")
                elif self._varies_as_much(reference, identity, index, difference):
                    matches = None
                    notes.append(f"{both} could not be compared in {title}: it varies from run to run of {other.name}.")
                else:
                    warnings.append(f"{both} differ in {title}: {difference.describe(member)}.{_remedy(difference)}")
                    return False
        warnings += dict.fromkeys(notes)
        return matches

    def _compare(self, actual: Array, expected: Array, resource: Resource) -> Difference | None:
        return compare(actual, expected, self._plan.tolerance, resource.format)

    def _members(self, run: _Run, reference: _Run, identity: str) -> list[tuple[str, Array, Array]] | None:
        """Each member's name, and its numbers in both runs. None if those do not correspond."""
        (resource, data), (other, expected) = run.written[identity], reference.written[identity]
        ours, theirs = leaves_of(resource), leaves_of(other)
        kinds = [[(leaf.size, leaf.scalar.kind == "f") for leaf in leaves] for leaves in (ours, theirs)]
        if kinds[0] != kinds[1]:
            if resource.size != other.size:
                return None
            ours = theirs  # two views of the same bytes
        members = []
        for own, leaf in zip(ours, theirs, strict=True):
            numbers = view(data, own).reshape(-1), view(expected, leaf).reshape(-1)
            initial = view(self._rig.initial[resource], own), view(self._rig.initial[other], leaf)
            end = self._common_end((run.program, reference.program), numbers, initial)
            members.append((leaf.name, numbers[0][:end], numbers[1][:end]))
        return members

    def _common_end(
        self, programs: tuple[Program, ...], numbers: tuple[Array, ...], initial: tuple[Array, ...]
    ) -> int | None:
        """Leaves out what is written by the invocations that only fill up the last, larger workgroup."""
        launched = [math.prod((*each.groups, *each.variant.workgroup_size)) for each in programs]
        if self._plan.fixed_groups or launched[0] == launched[1]:
            return None
        changed = (np.flatnonzero(after != before.reshape(-1)) for after, before in zip(numbers, initial, strict=True))
        ends = [int(indices[-1]) + 1 if len(indices) else 0 for indices in changed]
        return max(1, *(-(-end * min(launched) // own) for end, own in zip(ends, launched, strict=True)))

    def _varies_as_much(self, reference: _Run, identity: str, index: int, difference: Difference) -> bool:
        """As sums by atomic operations do, and races."""
        reference.repeats = reference.repeats or [self._run(reference.number) for _ in range(_REPEATS)]
        for repeat in reference.repeats:
            _, actual, expected = (self._members(repeat, reference, identity) or [])[index]
            own = compare(actual, expected, 0, reference.written[identity][0].format)
            if own and all(
                theirs <= _BEYOND_VARIATION * ours
                for theirs, ours in ((difference.error, own.error), (difference.count, own.count))
            ):
                return True
        return False


def _remedy(difference: Difference) -> str:
    """Only an error that rounding could explain is worth a tolerance."""
    if difference.error > 0.05:
        return ""
    return f" --tolerance {10 ** math.ceil(math.log10(difference.error)):g} would accept that."


def _named(run: _Run) -> dict[str, Array]:
    return {
        name: as_array(run.written[resource.identity][1], resource)
        for binding, resource in run.program.resources
        if binding.written
        for name in (binding.place, *binding.names)
    }
