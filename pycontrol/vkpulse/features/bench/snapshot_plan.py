"""Plans a comparison whose baseline, and all of whose inputs, a snapshot supplies."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from msgspec import structs

from vkpulse.errors import VkpulseError
from vkpulse.features.bench.plan import Plan, Program, Variant
from vkpulse.features.bench.planning import plan_of
from vkpulse.features.bench.settings import Settings, listed, parse_grid, usage
from vkpulse.features.bench.variants import make_variants
from vkpulse.gpu.description import Dispatch, Grid
from vkpulse.gpu.snapshot import Snapshot
from vkpulse.gpu.validity import fitted, misfits
from vkpulse.shaders import Source, target_of
from vkpulse.spirv.opcodes import BuiltIn, Decoration
from vkpulse.spirv.parser import read_declarations
from vkpulse.text import clipped

# A program's data there is mostly fresh from the CPU, while a second replay would find it in the GPU's cache.
_MUCH_HOST_MEMORY = 256 << 10
# Less than for made-up inputs, since someone who edits a kernel waits for each verdict.
_SECONDS_A_VARIANT = 0.25
_LONGEST_NAME = 80


def make_snapshot_plan(
    snapshot: Snapshot, edits: Sequence[str | os.PathLike[str] | Source], settings: Settings, timeout: float = 300
) -> Plan:
    if settings.buffers or settings.images or settings.values:
        raise usage(
            "a snapshot supplies every input, so --buffer, --image and --push do not apply. "
            "To change one, use vkpulse.open_snapshot in Python."
        )
    dispatch = structs.replace(snapshot.dispatch, name=clipped(snapshot.dispatch.name or "original", _LONGEST_NAME))
    original = Variant(dispatch.name, dispatch.code, snapshot.interface, dispatch.specialization, sweep=-1)
    changes = (settings.constants, settings.defines, listed(settings.workgroups), settings.groups, settings.invocations)
    if not edits and any(changes):
        edits = [Source(Path(dispatch.name.replace("/", "_")), "spirv", code=dispatch.code)]
    variants = []
    if edits:
        target = settings.target or max(target_of(dispatch.code), "vulkan1.1")
        variants = make_variants(edits, replace(settings, target=target), timeout, original)
    programs = [Program(original, dispatch, []), *(_program(each, original, dispatch, settings) for each in variants)]
    plan = plan_of(programs, settings, _SECONDS_A_VARIANT)
    warnings = list(dict.fromkeys(text for each in variants for text in each.warnings))
    # A snapshot holds all that addresses might reach, unused staging buffers too, so only bindings count.
    bound = {each for binding in dispatch.bindings for each in binding.resources if each.in_host_memory}
    cold = plan.cold or sum(each.size for each in bound) >= _MUCH_HOST_MEMORY
    return replace(plan, snapshot=snapshot, values=snapshot.values, warnings=warnings, cold=cold)


def _program(edit: Variant, original: Variant, dispatch: Dispatch, settings: Settings) -> Program:
    groups, *others = dict.fromkeys(_grids(edit, dispatch, settings))
    own = structs.replace(
        fitted(dispatch, edit.interface),
        name=edit.name,
        code=edit.code,
        entry_point=edit.interface.entry_point,
        specialization=edit.specialization,
        groups=groups,
    )
    reasons = list(misfits(own, edit.interface))
    if edit.interface.uses_addresses and not original.interface.uses_addresses:
        reasons.append("the shader reaches memory by address, and the snapshot holds no addresses")
    if reasons:
        raise VkpulseError(f"{edit.name} does not fit the snapshot: {reasons[0]}. Start from 'vkpulse export'.")
    return Program(edit, own, [], others[0] if others else None)


def _grids(edit: Variant, dispatch: Dispatch, settings: Settings) -> Iterator[Grid]:
    """A kernel with another workgroup size needs as many invocations as before, or as many workgroups.

    Only a run can tell, so both come, the likelier first.
    """
    if settings.groups is not None:
        yield parse_grid(settings.groups, "a number of workgroups")
        return
    invocations = [count * size for count, size in zip(dispatch.groups, dispatch.workgroup_size, strict=True)]
    if settings.invocations is not None:
        invocations = list(parse_grid(settings.invocations, "a number of invocations"))
    x, y, z = (-(-count // size) for count, size in zip(invocations, edit.workgroup_size, strict=True))
    if settings.invocations is not None:
        yield x, y, z
        return
    decorations = read_declarations(edit.code).decorations
    built_ins = {value for (_, decoration), value in decorations.items() if decoration == Decoration.BuiltIn}
    yield from [(x, y, z), dispatch.groups][:: 1 if BuiltIn.GlobalInvocationId in built_ins else -1]
