"""Runs each variant once on fresh inputs, and looks at what it wrote."""

import time
from dataclasses import dataclass, field

import numpy as np

from vkpulse.benching.contents import as_array, leaves_of, view
from vkpulse.benching.measuring import Turn
from vkpulse.benching.plan import Array, Plan, Program, Resource
from vkpulse.benching.rig import Rig

_POISON = 0xA5
# By size. Sums taken in another order differ by about this much.
_TOLERANCES = {2: 1e-2, 4: 1e-4, 8: 1e-9}


@dataclass
class Inspection:
    outputs: list[dict[str, Array]] = field(default_factory=list)  # by variant, then by every name of the binding
    matches: list[bool | None] = field(default_factory=list)  # the baseline's outputs; None if none can be compared
    warnings: list[str] = field(default_factory=list)
    first_seconds: float = 0  # to compile and run every variant


def inspect_outputs(rig: Rig, plan: Plan) -> Inspection:
    found = Inspection()
    baseline: dict[str, tuple[Resource, Array]] = {}
    dirty: list[Resource] = []
    for number, program in enumerate(plan.programs):
        for resource in dirty:
            rig.write(resource, rig.initial[resource])
        began = time.monotonic()
        rig.run([Turn(number)])
        found.first_seconds += time.monotonic() - began
        dirty = [resource for binding, resource in program.resources if binding.written]
        written = {resource: rig.read(resource) for resource in dirty}

        name = program.variant.name
        if not written:
            found.warnings.append(f"{name} writes nothing, so the driver may have optimised all of it away.")
        elif not _changes_anything(rig, number, written):
            found.warnings.append(
                f"{name} writes nothing new with these inputs, so its time may mean little. "
                "Check its bounds against the values and sizes."
            )
        if number == 0:
            baseline = {resource.identity: (resource, data) for resource, data in written.items()}
        found.matches.append(_compare(name, plan, written, baseline, found.warnings) if number else None)
        found.outputs.append(_named(program, written) if plan.keep_outputs else {})
    return found


def _changes_anything(rig: Rig, variant: int, written: dict[Resource, Array]) -> bool:
    if any(not np.array_equal(data, rig.initial[resource]) for resource, data in written.items()):
        return True
    # It may have written zeros over zeros.
    poisoned = [resource for resource in written if not resource.read]
    for resource in poisoned:
        rig.write(resource, np.full(resource.size, _POISON, np.uint8))
    rig.run([Turn(variant)])
    return any((rig.read(resource) != _POISON).any() for resource in poisoned)


def _named(program: Program, written: dict[Resource, Array]) -> dict[str, Array]:
    return {
        name: as_array(written[resource], resource)
        for binding, resource in program.resources
        if resource in written
        for name in (binding.place, *binding.names)
    }


def _compare(
    name: str,
    plan: Plan,
    written: dict[Resource, Array],
    baseline: dict[str, tuple[Resource, Array]],
    warnings: list[str],
) -> bool | None:
    first = plan.programs[0].variant.name
    both, compared = f"The outputs of {name} and {first}", set()
    for resource, data in written.items():
        other, expected = baseline.get(resource.identity, (None, data))
        if other and other.size == resource.size:
            compared.add(resource.identity)
            if difference := _difference(resource, data, expected):
                warnings.append(f"{both} differ in {resource.binding.title}: {difference}.")
                return False
    ours, theirs = (
        ", ".join(resource.binding.title for resource in side if resource.identity not in compared)
        for side in (written, [resource for resource, _ in baseline.values()])
    )
    if ours and theirs:
        where = f" in {ours}" if compared else ""
        warnings.append(f"{both} could not be compared{where}: they differ in binding or size.")
    elif compared and (ours or theirs):
        warnings.append(f"{both} differ: only {name if ours else first} writes {ours or theirs}.")
        return False
    return True if compared and not ours else None


def _difference(resource: Resource, data: Array, expected: Array) -> str | None:
    if np.array_equal(data, expected):
        return None
    for leaf in leaves_of(resource):
        ours, theirs = view(data, leaf).reshape(-1), view(expected, leaf).reshape(-1)
        if leaf.scalar.kind == "f":
            tolerance, finite = _TOLERANCES[leaf.scalar.itemsize], np.abs(theirs[np.isfinite(theirs)])
            # A sum that cancels keeps the error of its terms, for which a typical value stands.
            typical = float(np.median(finite[:: len(finite) // 4096 + 1])) if len(finite) else 0
            with np.errstate(all="ignore"):
                unlike = ~np.isclose(ours, theirs, tolerance, tolerance * typical, equal_nan=True)
        elif resource.format.endswith("NORM"):  # these were floats, which may round either way
            unlike = np.abs(ours - theirs.astype(int)) > 1
        else:
            unlike = ours != theirs
        if unlike.any():
            at = int(unlike.argmax())
            counts = f"{int(unlike.sum()):,} of {len(unlike):,} values"
            return f"{counts}, first {leaf.name}[{at}]: {ours[at]!s} against {theirs[at]!s}"
    return None
