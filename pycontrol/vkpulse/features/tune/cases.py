"""The dispatches of one kernel that a search works on."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from vkpulse.features.bench.contents import initial_content
from vkpulse.features.bench.plan import Plan
from vkpulse.gpu.description import Resource
from vkpulse.gpu.members import Members
from vkpulse.gpu.snapshot import Origin, Snapshot
from vkpulse.gpu.tuning import Shader, Shape

_MOST_SEARCHED = 3


@dataclass(frozen=True, eq=False)
class Case:
    name: str
    snapshot: Snapshot
    share: float | None = None  # that its shape has of the program's GPU time
    kernel: str = ""  # its title in the program's report
    timed: bool = False  # it is the first of its shape
    searched: bool = False  # the others are kept for the winner
    derived: bool = False  # we changed its data, so even the original may not be fit to run on them


def by_kernel(cases: Sequence[Case], seed: int) -> list[list[Case]]:
    """Each kernel's first case is searched. The costliest shapes should come first."""
    shaders: list[object] = []
    kernels: list[list[Case]] = []
    for case in cases:
        if (shader := (Shader.of(case.snapshot.dispatch), case.snapshot.dispatch.features)) not in shaders:
            shaders.append(shader)
            kernels.append([])
        kernels[shaders.index(shader)].append(case)
    return [_with_roles(own, seed) for own in kernels]


def _with_roles(cases: list[Case], seed: int) -> list[Case]:
    shapes = [Shape.of(case.snapshot.dispatch, (0, 0, 0)) for case in cases]
    found: list[Case] = []
    for case, shape in zip(cases, shapes, strict=True):
        first = cases[shapes.index(shape)]
        if case is first or not _has_same_inputs(case.snapshot, first.snapshot):  # a repeat would prove nothing
            found.append(replace(case, timed=case is first))
    searched = [each for each in found if each.timed][: min(_MOST_SEARCHED, max(len(found) - 1, 1))]
    # All samples may share a trait, such as being positive, that lets a setting leave work out.
    if (varied := _with_other_floats(cases[0].snapshot, seed)) is not cases[0].snapshot:
        found.append(Case(f"{cases[0].name} with other floats", varied, derived=True))
    return [replace(each, searched=each in searched) for each in found]


def _inputs(snapshot: Snapshot) -> list[Resource]:
    return list(dict.fromkeys(own for each in snapshot.dispatch.bindings if each.read for own in each.resources))


def _has_same_inputs(first: Snapshot, second: Snapshot) -> bool:
    own, other = ([each.before[resource.name] for resource in _inputs(each)] for each in (first, second))
    return len(own) == len(other) and all(map(np.array_equal, own, other))


def _with_other_floats(snapshot: Snapshot, seed: int) -> Snapshot:
    """Smaller, and of either sign. Integers and uniforms stay, since they may be indices and sizes."""
    members, random, changed = Members(snapshot.dispatch, snapshot.interface), np.random.default_rng(seed), {}
    uniforms = {own for each in snapshot.dispatch.bindings if each.type == "UNIFORM_BUFFER" for own in each.resources}
    for resource in (each for each in _inputs(snapshot) if each not in uniforms):
        data, declared = snapshot.before[resource.name].copy(), members.of(resource)
        for member in (each for each in declared if each.leaf.scalar.kind == "f" and not each.mixed):
            numbers = member.numbers(data)
            factors = random.random(numbers.shape, np.float32) - np.float32(0.5)
            with np.errstate(all="ignore"):
                numbers[...] = numbers * (factors + np.copysign(0.5, factors))
        if not np.array_equal(data, snapshot.before[resource.name]):
            changed[resource.name] = data
    return Snapshot(snapshot.dispatch, Origin(), {**snapshot.before, **changed}, {}) if changed else snapshot


def made_up_cases(plan: Plan) -> Iterator[Case]:
    """For a shader with bench's inputs: two seeds for the random fills."""
    dispatch = plan.programs[0].dispatch
    for seed in (plan.seed, plan.seed + 1):
        before = {each.resource.name: initial_content(each, seed) for each in plan.contents}
        yield Case(f"the inputs of seed {seed}", Snapshot(dispatch, Origin(), before, {}))
