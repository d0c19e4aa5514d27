"""In the child process: whether a snapshot replays as it was recorded, and whether each edit does what it does.

Equal outputs are not enough, since memory often holds the right values already. So an edit must also write in the same
places. docs/internals/methods.md has the method.
"""

import time
from collections.abc import Iterator
from functools import cached_property

import numpy as np
from msgspec.structs import replace

from vkpulse.features.bench.plan import PROBING, Plan
from vkpulse.features.bench.reference import Contents, Judgement, Reference
from vkpulse.features.bench.results import Checked, SelfCheck
from vkpulse.gpu.description import Binding, Dispatch, Resource
from vkpulse.gpu.members import Member, Members, arrays_of
from vkpulse.gpu.memory import MARGIN
from vkpulse.gpu.outputs import Array, typical_magnitude
from vkpulse.gpu.replay import ObstacleError, Replayer
from vkpulse.gpu.snapshot import Snapshot
from vkpulse.spirv.redirecting import MIRROR_BIT, with_fixed_lengths, with_mirrored_writes
from vkpulse.text import counted, grid

_MIRROR = "'s mirror"
_FLIPPED_BITS = 0x55  # takes every byte far from its value
_IN_MARGINS = 0x35
_FACTORS = (-3, 1024)  # so that a float changes its sign, and leaves any range that it is clamped to


def content_of(snapshot: Snapshot, resource: Resource) -> Array:
    return snapshot.before[resource.name.removesuffix(_MIRROR)]


class SnapshotChecker:
    """The replayer's first variant is the snapshot's own.

    With `screened`, the edits are known to stay within their buffers on the snapshot's data, and run on no other.
    """

    def __init__(self, replayer: Replayer, plan: Plan, device: str, *, screened: bool = False) -> None:
        assert plan.snapshot
        self._replayer, self._plan, self._snapshot, self._device = replayer, plan, plan.snapshot, device
        self._name, self._screened = replayer.dispatch(0).name, screened
        self._members = Members(plan.snapshot.dispatch, plan.snapshot.interface)
        self._real = self._reference(0, {})
        # Of all that any variant writes: what the original does not read can be filled with anything.
        self._unread = [each for each in replayer.writes(0) if each not in replayer.reads(0)]
        self._updated = [each for each in replayer.initial if each not in self._unread]
        self._original_marks: Contents | None = None

    def check(self) -> tuple[SelfCheck | None, list[Checked]]:
        began = time.monotonic()
        outputs = self._real.outputs
        original = Checked(self._named(0, outputs), seconds=time.monotonic() - began)
        own = self._self_check() if self._plan.check else None
        if own:
            original.matches = own.matches
            original.warnings += [own.text] * (own.matches is False or own.varies)
        return own, [original, *map(self._edit, range(1, len(self._plan.programs)))]

    def run_poisoned(self, number: int, more: Contents) -> dict[Resource, Array]:
        """For `mismatch_in`. `more` are the contents of resources that only this variant has."""
        compared = dict.fromkeys([*self._replayer.writes(0), *self._replayer.writes(number)])
        return self._replayer.run_once(number, {**self._poison, **more}, compared)

    def mismatch_in(self, outputs: Contents) -> str:
        """The part of `check_edit` that one run can do. It is empty for most edits that only write in wrong places."""
        mismatch = self._poisoned.judge(outputs).mismatch
        return mismatch.text if mismatch else ""

    def _self_check(self) -> SelfCheck:
        after, origin = self._snapshot.after, self._snapshot.origin.device
        recorded = {each: after[each.name] for each in self._real.outputs if each.name in after}
        found, spread = self._real.judge(recorded), self._real.spread
        varies = bool(spread or found.reordered)
        errors = [each.error for differences in spread.values() for each in differences]
        variation = " Its results come in an order that varies from run to run." * varies
        if errors:
            amount = f" by up to {max(errors):.1g} of their size" if np.isfinite(max(errors)) else ""
            variation = f" Its results vary from run to run{amount}, which sets the tolerance."
        if found.mismatch:
            elsewhere = f" The program ran on {origin}." if origin not in ("", self._device) else ""
            text = (
                f"The self-check failed: the program's outputs differ from those of {self._name} on replay in "
                f"{found.mismatch.text}.{elsewhere} Edits are compared with the replay."
            )
            return SelfCheck(False, varies, text)
        if not recorded and self._real.outputs:
            return SelfCheck(None, varies, f"The snapshot has no recorded outputs to check {self._name} by.{variation}")
        if found.unknown:
            return SelfCheck(None, True, f"{self._name} cannot be checked in {found.unknown[0]}.{variation}")
        return SelfCheck(True, varies, f"On replay {self._name} gives the outputs that the program got.{variation}")

    def _edit(self, number: int) -> Checked:
        program = self._plan.programs[number]
        checked = self.check_edit(number)
        if checked.wrong and program.other_groups:
            try:
                self._replayer.set_grid(number, program.other_groups)
            except ObstacleError:
                return checked
            if not (second := self.check_edit(number)).wrong:
                second.seconds += checked.seconds
                return second
            self._replayer.set_grid(number, program.dispatch.groups)
            checked.reason += (
                f" It ran on {grid(program.dispatch.groups)} workgroups, and is wrong on {grid(program.other_groups)} "
                "too; --groups sets another grid."
            )
        return checked

    def check_edit(self, number: int) -> Checked:
        replayer, name, began = self._replayer, self._replayer.dispatch(number).name, time.monotonic()
        compared = list(dict.fromkeys([*replayer.writes(0), *replayer.writes(number)]))
        outputs = replayer.run_once(number, reading=compared)
        checked = Checked(self._named(number, outputs), seconds=time.monotonic() - began)
        checked.groups = replayer.dispatch(number).groups
        if not self._plan.check:
            return checked
        found = self._real.judge(outputs)
        if mismatch := found.mismatch:
            cause = " It does not write there." * mismatch.is_missing
            cause += " The original does not write there." * mismatch.is_extra
            reason = f"{name} differs from the original in {mismatch.text}.{cause or mismatch.difference.remedy}"
        else:
            reason = next(self._misplaced_writes(number, compared, checked), "")
        if reason:
            checked.matches, checked.wrong, checked.reason = False, True, reason
            return checked
        doubts = [*self._doubts(name, found), *checked.warnings]
        checked.matches, checked.reason = (None, doubts[0]) if doubts else (True, "")
        notes = (f"{name} has the right values in {each}, in another order." for each in found.reordered)
        checked.warnings = list(dict.fromkeys([*doubts, *notes]))
        return checked

    def _doubts(self, name: str, found: Judgement) -> Iterator[str]:
        for title in found.unknown:
            yield f"{name} could not be compared in {title}: it varies from run to run of the original."
        if self._writes_no_numbers:
            yield f"{name} could not be compared: the original writes only NaN or infinity. Lift another execution."

    @cached_property
    def _writes_no_numbers(self) -> bool:
        written = []
        for resource in self._real.outputs:
            run = self._poisoned if resource in self._unread else self._real
            for member in (each for each in self._members.of(resource) if each.written):
                after = run.after(resource)
                written.append(member.numbers(after)[member.bits(after) != member.bits(run.before(resource))])
        return any(map(len, written)) and not any(np.isfinite(each).any() for each in written)

    def _misplaced_writes(self, number: int, compared: list[Resource], checked: Checked) -> Iterator[str]:
        """For an edit whose outputs are right."""
        name = self._replayer.dispatch(number).name
        if self._unread:
            outputs = self._replayer.run_once(number, self._poison, compared)
            yield from _footprint_reasons(name, self._poisoned.judge(outputs))
        if name in self._plan.unprobed:
            checked.warnings.append(f"It could not be checked where {name} writes: that crashed or hung the driver.")
            return
        try:
            yield from () if self._screened else self._overruns(number)
            yield from self._misplaced_updates(number, compared)
        except ObstacleError as error:
            checked.warnings.append(f"It could not be checked where {name} writes. {error}")

    @cached_property
    def _poison(self) -> Contents:
        """Unlike every value that the original writes. Floats are NaN, which also shows through any arithmetic."""
        contents = {}
        for resource in self._unread:
            right = self._real.outputs[resource]
            contents[resource] = data = right ^ _FLIPPED_BITS
            for member in self._members.of(resource):
                if member.leaf.scalar.kind == "f":
                    member.numbers(data)[...] = np.where(np.isnan(member.numbers(right)), 1, np.nan)
        return contents

    @cached_property
    def _poisoned(self) -> Reference:
        return self._reference(0, self._poison)

    def _overruns(self, number: int) -> Iterator[str]:
        dispatch = self._replayer.dispatch(number)
        for resource, offsets in self._written_outside(dispatch, dispatch.name).items():
            allowed = self._written_outside(self._replayer.dispatch(0), dispatch.name).get(resource, offsets[:0])
            if len(extra := np.setdiff1d(offsets, allowed)):
                title = self._members.of(resource)[0].title
                yield (
                    f"{dispatch.name} writes {counted(len(extra), 'byte')} outside the range of {title}, first byte "
                    f"{extra[0]:,} of a buffer of {resource.size:,}. In the program that is other data."
                )

    def _written_outside(self, dispatch: Dispatch, edit: str) -> dict[Resource, Array]:
        """Binds longer ranges, since many devices drop a write beyond one. With robustness, all do."""
        is_robust = any(name.startswith("robustBufferAccess") for name in dispatch.features)
        sizes, bindings = {}, []
        for binding in dispatch.bindings:
            own = {each.size for each in binding.descriptors.values() if each.resource}
            if binding.written and binding.type == "STORAGE_BUFFER" and len(own) == 1 and not is_robust:
                sizes[binding.slot] = size = own.pop()
                longer = {index: replace(each, size=size + MARGIN) for index, each in binding.descriptors.items()}
                binding = replace(binding, descriptors=longer)  # noqa: PLW2901
            bindings.append(binding)
        buffers = [each for binding in bindings if binding.slot in sizes for each in binding.resources]
        buffers = list(dict.fromkeys(buffers + [each for each in dispatch.addressed if each in self._replayer.initial]))
        if not buffers:
            return {}
        code = with_fixed_lengths(dispatch.code, dispatch.entry_point, sizes)
        variant = self._replayer.add(replace(dispatch, name=edit + PROBING, code=code, bindings=bindings))
        memory, found = self._replayer.memory, {}
        for resource in buffers:
            memory.fill_margins(resource, _IN_MARGINS)
        for resource, data in self._replayer.run_once(variant, reading=buffers).items():
            changed = (data != self._before(resource)) & (resource not in dispatch.addressed)
            for each in (each for own in dispatch.bindings if own.written for each in own.descriptors.values()):
                if each.resource == resource:
                    changed[each.offset : each.offset + each.size] = False
            ahead, behind = (
                np.flatnonzero(memory.read(resource, at, MARGIN) != _IN_MARGINS) + at for at in (-MARGIN, resource.size)
            )
            if len(offsets := np.concatenate([ahead, np.flatnonzero(changed), behind])):
                found[resource] = offsets
            memory.fill_margins(resource, 0)
        return found

    def _misplaced_updates(self, number: int, compared: list[Resource]) -> Iterator[str]:
        """Memory that is read cannot be poisoned: it may hold indices, or the ends of loops. Mirrors show where each
        writes. Where only one does, it may be rightly saving a store; so just those values are changed, to find out."""
        name = self._replayer.dispatch(number).name
        if not (updated := [each for each in compared if each in self._updated]):
            return
        self._original_marks = self._original_marks or self._marks(0, name)
        marks, suspects = self._marks(number, name), {}
        for resource in updated:
            mirrors = marks[resource], self._original_marks[resource], self._blank(resource)
            masks = [(each, _suspects(each, *mirrors)) for each in reversed(self._members.of(resource))]
            if any(mask.any() for _, mask in masks):
                suspects[resource] = masks
        if self._screened:
            for resource in suspects:
                blank, members = self._blank(resource), self._members.of(resource)
                both = marks[resource], self._original_marks[resource]
                if any(_differences(each, *both, blank).any() for each in members[:-1] or members):
                    yield f"{name} does not write in the same places of {members[0].title} as the original."
            return
        for attempt in range(len(_FACTORS)):
            contents = {each: _changed(self._before(each), masks, attempt) for each, masks in suspects.items()}
            if all(np.array_equal(data, self._before(each)) for each, data in contents.items()):
                continue
            original, edit = (
                self._replayer.add(replace(self._replayer.dispatch(n), name=name + PROBING)) for n in (0, number)
            )
            reference, outputs = self._reference(original, contents), self._replayer.run_once(edit, contents, contents)
            # On such inputs the two may round differently. It counts only where one of them left a value alone.
            for resource, data in outputs.items():
                right, outputs[resource] = reference.after(resource), reference.after(resource).copy()
                for member, mask in suspects[resource]:
                    own, expected, before = (member.bits(each) for each in (data, right, contents[resource]))
                    counts = mask & ((own == before) | (expected == before))
                    member.bits(outputs[resource])[...] = np.where(counts, own, expected)
            yield from _footprint_reasons(name, reference.judge(outputs))

    def _marks(self, number: int, edit: str) -> Contents:
        """Each updated resource's mirror, after a run."""
        dispatch, blanks = self._replayer.dispatch(number), {_mirror(each): self._blank(each) for each in self._updated}
        dispatches = [dispatch, *(program.dispatch for program in self._plan.programs)]
        written = {each.slot for own in dispatches for each in own.bindings if each.written}
        mirrored = [
            each for each in dispatch.bindings if each.slot in written and set(each.resources) & {*self._updated}
        ]
        free = max((each.number for each in dispatch.bindings), default=0) + 1
        mirrors = [_mirror_binding(each, free + index) for index, each in enumerate(mirrored)]
        addresses = any(each in self._updated for each in dispatch.addressed)
        slots = {each.slot: mirror.slot for each, mirror in zip(mirrored, mirrors, strict=True)}
        probed = replace(
            dispatch,
            name=edit + PROBING,
            code=with_mirrored_writes(dispatch.code, dispatch.entry_point, slots, addresses=addresses),
            bindings=dispatch.bindings + mirrors,
            addressed=dispatch.addressed + [_mirror(each) for each in dispatch.addressed if addresses],
        )
        outputs = self._replayer.run_once(self._replayer.add(probed), blanks, blanks)
        return {each: outputs[_mirror(each)] for each in self._updated}

    def _blank(self, resource: Resource) -> Array:
        return self._real.after(resource) ^ _FLIPPED_BITS

    def _before(self, resource: Resource) -> Array:
        return self._snapshot.before[resource.name]

    def _reference(self, variant: int, contents: Contents) -> Reference:
        return Reference(
            lambda: self._replayer.run_once(variant, contents),
            lambda resource: contents[resource] if resource in contents else self._before(resource),
            self._members,
            self._plan.tolerance,
        )

    def _named(self, number: int, outputs: Contents) -> dict[str, Array]:
        if not self._plan.keep_outputs:
            return {}
        program, contents = self._plan.programs[number], {each.name: data for each, data in outputs.items()}
        return arrays_of(program.dispatch, program.variant.interface, contents)


def _footprint_reasons(name: str, found: Judgement) -> Iterator[str]:
    if mismatch := found.mismatch:
        if mismatch.is_extra:
            yield f"{name} writes {mismatch.place}, where the original does not write."
        else:
            yield (
                f"{name} does not {'write' if mismatch.is_missing else 'overwrite'} {mismatch.place}, as the original "
                "does. Its outputs are right only because of what the memory held before."
            )


def _suspects(member: Member, own: Array, originals: Array, blank: Array) -> Array:
    suspects = _differences(member, own, originals, blank)
    # An atomic operation writes a whole word to set one half of it, which hides whether the other is ever set.
    if member.atomic and member.leaf.scalar == np.float16:
        suspects |= member.bits(own) != member.bits(blank)
    return suspects


def _differences(member: Member, own: Array, originals: Array, blank: Array) -> Array:
    """The values that only one of two shaders writes, by their mirrors."""
    first, second = (member.bits(each) != member.bits(blank) for each in (own, originals))
    differences: Array = first != second
    return differences


def _changed(before: Array, suspects: list[tuple[Member, Array]], attempt: int) -> Array:
    """An integer may be an index, so it gets a value near its own, or one that its array has."""
    data = before.copy()
    for member, mask in suspects:
        numbers = member.numbers(before)
        with np.errstate(all="ignore"):
            if numbers.dtype.kind == "f":
                size = np.abs(np.nan_to_num(numbers.astype(float))) + (typical_magnitude(numbers.reshape(-1)) or 1)
                largest = float(np.finfo(numbers.dtype).max) / 4
                others = np.clip(size * _FACTORS[attempt], -largest, largest).astype(numbers.dtype)
            elif member.format.endswith("NORM"):
                others = numbers ^ _FLIPPED_BITS
            else:
                others = numbers.max(initial=0) if attempt else np.where(numbers > 0, numbers - 1, numbers + 1)
        member.numbers(data)[...] = np.where(mask, others, numbers)
    return data


def _mirror(resource: Resource) -> Resource:
    return replace(resource, name=resource.name + _MIRROR, address=resource.address and resource.address ^ MIRROR_BIT)


def _mirror_binding(binding: Binding, number: int) -> Binding:
    descriptors = {
        index: replace(each, resource=each.resource and _mirror(each.resource))
        for index, each in binding.descriptors.items()
    }
    return replace(binding, number=number, descriptors=descriptors, read=False, written=True)
