"""Gives every variant its grid, resources and push constants."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain, groupby
from typing import Literal

from vkpulse.errors import VkpulseError
from vkpulse.features.bench.contents import as_bytes, leaves_of, texel_format
from vkpulse.features.bench.inputs import Input, Inputs, Values, is_image, members_of
from vkpulse.features.bench.plan import Content, Plan, Program, Variant
from vkpulse.features.bench.settings import Settings, listed, parse_grid, usage
from vkpulse.gpu import description
from vkpulse.gpu.description import Descriptor, Grid
from vkpulse.spirv.interface import Binding
from vkpulse.spirv.layouts import Layout

_DEFAULT_INVOCATIONS: dict[int, Grid] = {1: (1 << 20, 1, 1), 2: (1024, 1024, 1), 3: (128, 128, 64)}
_MOST_GROUPS_EVERYWHERE = 65535
_SECONDS_A_VARIANT = 0.75
_AXES: dict[str, Literal[1, 2, 3]] = {"1D": 1, "2D": 2, "3D": 3}


def make_plan(variants: list[Variant], settings: Settings) -> Plan:
    for variant in variants:
        _refuse_the_unsupported(variant)
    inputs = Inputs(settings.buffers, settings.images, [each for v in variants for each in v.interface.bindings])
    slots = [list(_slots(variant)) for variant in variants]
    everywhere = set.intersection(*({name for binding in own for name in binding.names[:1]} for own in slots))

    def identity(binding: Binding) -> str:
        """A compiler may number the same buffer differently in two kernels."""
        name = binding.names[0] if binding.names else ""
        unique = all(sum(other.names[:1] == (name,) for other in own) == 1 for own in slots)
        return name if name in everywhere and unique else binding.place

    peers: dict[str, list[Binding]] = {}
    for binding in chain.from_iterable(slots):
        peers.setdefault(identity(binding), []).append(binding)
    given = [[inputs.of(binding, peers[identity(binding)]) for binding in own] for own in slots]
    groups, invocations = _grids(variants, settings, list(zip(slots[0], given[0], strict=True)))
    # A buffer must hold the invocations that fill up the last workgroup too.
    launched = [
        tuple(map(math.prod, zip(own, v.workgroup_size, strict=True))) for own, v in zip(groups, variants, strict=True)
    ]
    elements = max(map(math.prod, launched))
    values = Values(settings.values, invocations)
    pushed = [layout for variant in variants if (layout := variant.interface.push_constants)]
    shared: dict[object, Content] = {}
    programs = []
    for variant, own, described, grid in zip(variants, slots, given, groups, strict=True):
        contents = {}
        for binding, input_ in zip(own, described, strict=True):
            if binding.kind != "sampler":
                content = Content(identity(binding), binding)
                _shape(content, input_, invocations, elements)
                _fill(content, input_, values, peers[content.identity])
                if (key := _content_key(content)) not in shared:
                    content.resource = _resource(content, shared.values())
                contents[binding] = content = shared.setdefault(key, content)
                content.read |= binding.read
                content.written |= binding.written
        dispatch = description.Dispatch(
            name=variant.name,
            code=variant.code,
            entry_point=variant.interface.entry_point,
            groups=grid,
            workgroup_size=variant.workgroup_size,
            bindings=[_described(binding, contents.get(binding)) for binding in own],
            specialization=variant.specialization,
            push_constants=_push_constants(variant.interface.push_constants, pushed, values),
            shared_bytes=variant.interface.shared_bytes,
        )
        programs.append(Program(variant, dispatch, list(contents.items())))
    unused = [
        *_unused("binding", inputs.unused, inputs.offered, variants),
        *_unused("push constant or uniform", values.unused, values.offered, variants),
    ]
    warnings = [*unused, *_warnings(variants, settings, launched)]
    return replace(plan_of(programs, settings, _SECONDS_A_VARIANT), values=values.chosen, warnings=warnings)


def plan_of(programs: list[Program], settings: Settings, seconds_a_variant: float) -> Plan:
    return Plan(
        programs=programs,
        values={},
        warnings=[],
        seed=settings.seed,
        cold=settings.cold,
        seconds=settings.seconds or seconds_a_variant * max(len(programs), 2),
        strict_time=settings.seconds is not None,
        floor=settings.floor,
        keep_outputs=settings.outputs,
        check=settings.check,
        tolerance=settings.tolerance,
        fixed_groups=settings.groups is not None,
    )


def _refuse_the_unsupported(variant: Variant) -> None:
    if not variant.interface.is_compute:
        raise VkpulseError(f"{variant.name} is not a compute shader. Only compute shaders can run on their own.")
    remedy = "Lift it out of its program, with 'vkpulse capture snapshot'."
    if variant.interface.uses_addresses:
        raise VkpulseError(f"{variant.name} reaches memory by address, and bench cannot make that up. {remedy}")
    for binding in variant.interface.bindings:
        image = binding.image
        exotic = image and (image.multisampled or image.dimensions not in (*_AXES, "Buffer"))
        if binding.kind == "other resource" or exotic or not binding.count:
            raise VkpulseError(f"bench cannot make up a resource for {binding.title} of {variant.name}. {remedy}")


def _slots(variant: Variant) -> Iterator[Binding]:
    """Several views of one buffer become one: that with the widest elements, which needs the most room."""
    for _, group in groupby(variant.interface.bindings, lambda binding: binding.slot):
        views = sorted(group, key=lambda view: -view.layout.size_for(1024) if view.layout else 0)
        if {view.kind for view in views} == {"sampled image", "sampler"}:
            views = [replace(view, kind="combined image sampler") for view in views if view.image]
        if len({view.kind for view in views}) > 1:
            kinds = " and a ".join(dict.fromkeys(view.kind for view in views))
            raise VkpulseError(f"{views[0].title} of {variant.name} is both a {kinds}. Number them apart.")
        yield replace(
            views[0],
            names=tuple(dict.fromkeys(name for view in views for name in view.names)),
            read=any(view.read for view in views),
            written=any(view.written for view in views),
            atomic=any(view.atomic for view in views),
        )


def _grids(
    variants: list[Variant], settings: Settings, baseline: list[tuple[Binding, Input]]
) -> tuple[list[Grid], Grid]:
    """Each variant's workgroups, and the invocations that are asked for."""
    if settings.groups is not None:
        groups = parse_grid(settings.groups, "a number of workgroups")
        x, y, z = (count * max(v.workgroup_size[axis] for v in variants) for axis, count in enumerate(groups))
        return [groups] * len(variants), (x, y, z)
    if settings.invocations is not None:
        wanted = parse_grid(settings.invocations, "a number of invocations")
    else:
        wanted = _default_invocations(variants, baseline)
    grids = ([-(-count // size) for count, size in zip(wanted, v.workgroup_size, strict=True)] for v in variants)
    return [(x, y, z) for x, y, z in grids], wanted


def _default_invocations(variants: list[Variant], baseline: list[tuple[Binding, Input]]) -> Grid:
    """One for each texel or element of the largest input that the user gave the baseline."""
    axes = max(axis + 1 for v in variants for axis, size in enumerate(v.workgroup_size) if size > 1 or not axis)
    sizes: list[Grid] = []
    for binding, given in baseline:
        content = Content("", binding)
        if given.size or given.extent or given.array is not None:
            _shape(content, given, (1, 1, 1), 1)
            assert content.layout
            if is_image(binding):
                return content.extent
            count = content.layout.elements_in(content.size)
            if axes == 1 and count:
                sizes.append((count, 1, 1))
            elif count and content.shape and len(content.shape) >= axes:
                sizes.append(parse_grid(content.shape[:axes][::-1], "an array's shape"))
            elif count:
                raise usage("the workgroups have several dimensions, which a size does not tell. Give --invocations.")
    if sizes:
        return max(sizes, key=math.prod)
    axes = max([axes, *(_AXES[each.image.dimensions] for each, _ in baseline if each.image and is_image(each))])
    x, y, z = _DEFAULT_INVOCATIONS[axes]
    return min(x, _MOST_GROUPS_EVERYWHERE * min(variant.workgroup_size[0] for variant in variants)), y, z


def _shape(content: Content, given: Input, invocations: Grid, elements: int) -> None:
    binding, array = content.binding, given.array
    layout = binding.layout
    if binding.image:
        axes = _AXES.get(binding.image.dimensions, 1) + binding.image.arrayed
        channels = 4 if array is None else array.shape[axes] if array.ndim > axes else 1
        content.format, layout = texel_format(binding.image, channels if channels in (1, 2) else 4)
    assert layout
    content.layout = layout
    if array is not None:
        content.array = as_bytes(array, layout, binding.title, normalised=content.format.endswith("NORM"))
        content.shape = array.shape
    own = len(content.array) if content.array is not None else 0

    if is_image(binding):
        assert layout.element is not None
        from_array = array.shape[:axes][::-1] if array is not None and array.ndim else None
        content.extent = given.extent or parse_grid(from_array or invocations[:axes], "an image's size")
        content.size = layout.size_for(math.prod(content.extent))
        texel = layout.element.shape if math.prod(layout.element.shape) > 1 else ()
        content.shape = (*content.extent[:axes][::-1], *texel)
        if math.prod(content.extent[axes:]) > 1 or own not in (0, content.size):
            raise usage(
                f"{binding.title} is an image of {axes} dimensions in {content.format}, which the size or the array "
                "does not fit. An array goes rows first, then columns, then channels."
            )
        return
    size = given.size or own or layout.size_for(elements)
    least = max((leaf.end for leaf in layout.leaves(1)), default=1)
    if size < max(least, own):
        raise usage(f"{binding.title} needs at least {max(least, own):,} bytes, and was given {size:,}.")
    content.size = max(size, layout.size_for(1))


def _fill(content: Content, given: Input, values: Values, peers: list[Binding]) -> None:
    """`peers` play the same part in all variants, which all get the same content."""
    layout = content.layout
    assert layout
    is_input = any(each.read for each in peers)
    only_members = layout.element is None and len(members_of(layout)) == len(layout.leaves())
    content.fill = given.fill or ("random" if is_input and not only_members else "zeros")
    # A fill is for the arrays, unless there are none. Beside atomic operations, a member is likely a counter.
    defaults = given.array is None and not (only_members and given.fill) and is_input
    layouts = [each.layout or layout for each in peers]
    content.members = values.of(layout, layouts, defaults=defaults, counters=any(each.atomic for each in peers))


def _content_key(content: Content) -> object:
    leaves = tuple(leaf[1:] for leaf in leaves_of(content))
    kind = content.binding.kind, content.binding.image, content.format, content.extent
    return content.identity, kind, content.size, content.fill, leaves, tuple(content.members.items())


def _resource(content: Content, others: Iterable[Content]) -> description.Resource:
    binding, extent = content.binding, content.extent
    namesakes = sum(other.binding.title == binding.title for other in others)
    name = binding.title + f" #{namesakes + 1}" * bool(namesakes)
    if not binding.image or not is_image(binding):
        return description.Resource(name, content.size)
    axes = _AXES[binding.image.dimensions]
    x, y, z = (*extent[:axes], 1, 1)[:3]
    return description.Resource(
        name, content.size, format=content.format, dimensions=axes, extent=(x, y, z), layers=math.prod(extent[axes:])
    )


def _described(binding: Binding, content: Content | None) -> description.Binding:
    type_ = binding.kind.upper().replace(" ", "_")
    sampler = description.Sampler() if type_.endswith("SAMPLER") else None
    view = binding.image.dimensions + "_ARRAY" * binding.image.arrayed if binding.image else ""
    whole = Descriptor.of(content.resource, view, content.format, sampler) if content else Descriptor(sampler=sampler)
    return description.Binding(*binding.slot, type_, {0: whole}, binding.count, binding.read, binding.written)


def _push_constants(layout: Layout | None, peers: list[Layout], values: Values) -> bytes:
    if layout is None:
        return b""
    data = bytearray(-(-layout.fixed.itemsize // 4) * 4)
    for offset, value in values.of(layout, peers, defaults=True, pushed=True).items():
        data[offset : offset + len(value)] = value
    return bytes(data)


def _unused(noun: str, names: list[str], offered: Iterable[str], variants: list[Variant]) -> Iterator[str]:
    """An unknown name is likely a slip, unless a compiler has removed it along with a shader's dead code."""
    for name in names:
        if not any(name in each.interface.declared or not each.interface.writes for each in variants):
            raise usage(f"no shader uses a {noun} '{name}'. They use: {', '.join(offered) or 'none'}.")
        yield f"No shader uses the {noun} '{name}', so what was given for it has no effect."


def _warnings(variants: list[Variant], settings: Settings, launched: list[tuple[int, ...]]) -> Iterator[str]:
    if settings.groups is not None and len(set(launched)) > 1:
        yield (
            "The variants' workgroups differ in size, so with --groups they run different numbers of invocations. "
            "--invocations gives each the same."
        )
    first: dict[object, Variant] = {}
    for variant in variants if any(len(listed(values)) > 1 for values in settings.defines.values()) else ():
        twin = first.setdefault((variant.code, variant.interface.entry_point, *variant.specialization.items()), variant)
        if twin is not variant:
            yield f"{twin.name} and {variant.name} compile to the same code. Check the names of the defines."
            return
