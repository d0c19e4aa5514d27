"""Whether a shader can run in the place of another, with the same descriptors, push constants and grid."""

from collections.abc import Collection, Iterator, Mapping

from vkpulse.spirv.accesses import writes_memory
from vkpulse.spirv.interface import Binding, Interface, reflect
from vkpulse.spirv.layouts import DType, Layout, Leaf
from vkpulse.spirv.module import DAMAGE, MODELS, EntryPoint, Module
from vkpulse.spirv.parser import damaged, parse
from vkpulse.spirv.varyings import varying_misfits

# Every Vulkan device has these, with no feature to enable.
_ALWAYS = frozenset(
    (
        *("Matrix", "Shader", "InputAttachment", "Sampled1D", "Image1D", "SampledBuffer", "ImageBuffer"),
        *("ImageQuery", "DerivativeControl", "StorageImageExtendedFormats"),
    )
)
# The others matter only together with a capability.
_EXTENSIONS_OF_THEIR_OWN = (
    *("SPV_KHR_non_semantic_info", "SPV_KHR_relaxed_extended_instruction", "SPV_GOOGLE_", "SPV_AMD_"),
    *("SPV_KHR_subgroup_uniform_control_flow", "SPV_KHR_maximal_reconvergence"),
)


def misfits(
    original: bytes,
    entry_point: str,
    replacement: bytes,
    replacement_entry_point: str,
    specialization: Mapping[int, bytes],
    *,
    stage: str = "compute",
    also_enabled: Collection[str] = (),
    most_shared_bytes: int | None = None,
    newest_version: tuple[int, int] = (1, 0),
) -> list[str]:
    """Each reason why the replacement does not fit, as a clause about "it"; none if it fits.

    Only what the original uses is sure to be bound and enabled. `also_enabled` names further capabilities and
    extensions that the device is known to accept, and `newest_version` the SPIR-V that it is known to take.
    Raises SpirvError for a damaged module.
    """
    old = reflect(original, entry_point, specialization)
    new = reflect(replacement, replacement_entry_point, specialization)
    if stage == "compute" and not (old.is_compute and new.is_compute):
        return [f"{'it' if old.is_compute else 'the original'} is not a compute shader"]
    reasons = [reason for binding in new.bindings for reason in _binding(binding, old)]
    if stage != "compute":
        reasons += _in_pipeline(
            _entry(original, entry_point, stage), _entry(replacement, replacement_entry_point, stage)
        )
    if new.push_constants:
        reasons += _push_constants(new.push_constants, old.push_constants)
    if new.workgroup_size != old.workgroup_size:
        sizes = ("×".join(map(str, each.workgroup_size or "?")) for each in (new, old))
        reasons.append("its workgroup size is {}, and the program's grids are made for {}".format(*sizes))
    reasons += _constants(new, old, specialization)
    reasons += [f"it has an array of {array}" for array in new.empty_arrays if array not in old.empty_arrays]
    if most_shared_bytes is not None and new.shared_bytes > most_shared_bytes:
        reasons.append(f"it needs {new.shared_bytes:,} bytes of shared memory, and there are {most_shared_bytes:,}")

    extensions = {name for name in new.extensions - old.extensions if name.startswith(_EXTENSIONS_OF_THEIR_OWN)}
    added = (new.capabilities - old.capabilities - _ALWAYS) | (new.features - old.features) | extensions
    if needed := sorted(added - set(also_enabled)):
        reasons.append(f"it needs {', '.join(needed)}, which the original does not, and the program may not enable")
    if new.version > max(old.version, newest_version):
        reasons.append("it is SPIR-V {}.{}, newer than the original's {}.{}".format(*new.version, *old.version))
    return list(dict.fromkeys(reasons))


def _entry(code: bytes, name: str, stage: str) -> tuple[Module, EntryPoint]:
    module = parse(code)
    return module, module.entries[module.entry_points.index(module.entry_point(name, MODELS[stage]))]


def _in_pipeline(old: tuple[Module, EntryPoint], new: tuple[Module, EntryPoint]) -> list[str]:
    try:
        writes = writes_memory(new[0], new[1].function)
        return [*varying_misfits(*old, *new), *["it writes to memory, where no check could undo that"] * writes]
    except DAMAGE as error:
        raise damaged("the types of its inputs and outputs cannot be worked out") from error


def _binding(new: Binding, original: Interface) -> Iterator[str]:
    views = [binding for binding in original.bindings if binding.slot == new.slot]
    if not views:
        yield f"it uses {new.title}, which the original does not"
        return
    alike = [view for view in views if view.kind == new.kind]
    if not alike:
        yield f"its {new.title} is a {new.kind}, and the original's a {views[0].kind}"
        return
    most = max(view.count for view in alike)
    if all(view.count for view in alike) and not 0 < new.count <= most:
        yield f"its {new.title} has {new.count or 'any number of'} descriptors, and the original's {most}"
    if new.written and not any(view.written for view in alike):
        yield f"it writes to {new.title}, which the original does not"
    if new.image and _image(new) not in map(_image, alike):
        yield f"its {new.title} is a {_image(new)}, and the original's a {_image(alike[0])}"
    layouts = [view.layout for view in alike if view.layout]
    if new.layout and all(layout.element is None for layout in layouts):
        needed, known = _end(new.layout), max(map(_end, layouts))
        if needed > known:
            yield f"its {new.title} has {needed:,} bytes, and the original's {known:,}"
        elif new.kind == "uniform buffer" and len(layouts) == 1:
            yield from _members(new.layout, layouts[0], "uniform")


def _image(binding: Binding) -> str:
    image = binding.image
    assert image
    scalar = {"f": "float", "i": "int", "u": "uint"}[image.scalar]
    words = ["multisampled"] * image.multisampled + [image.dimensions, "image"] + ["array"] * image.arrayed
    return f"{' '.join(words)} of {scalar if image.format == 'Unknown' else image.format.lower()}"


def _end(layout: Layout) -> int:
    return max((leaf.end for leaf in layout.leaves()), default=0)


def _push_constants(new: Layout, old: Layout | None) -> Iterator[str]:
    if old is None:
        yield "it uses push constants, and the original uses none"
        return
    (start, end), (old_start, old_end) = (
        (min((leaf.offset for leaf in layout.leaves()), default=0), _end(layout)) for layout in (new, old)
    )
    if start < old_start or end > old_end:
        yield f"its push constants take bytes {start} to {end}, and the original's {old_start} to {old_end}"
    else:
        yield from _members(new, old, "push constant")


def _members(new: Layout, old: Layout, noun: str) -> Iterator[str]:
    """Members may be renamed or regrouped, but one that moved or changed its type would read the wrong value."""
    originals = old.leaves()[::-1]  # so that the first of a name or an offset wins
    by_name = {each.name: each for each in originals if "@" not in each.name}
    by_offset = {each.offset: each for each in originals}
    for leaf in new.leaves():
        namesake, beneath = by_name.get(leaf.name), by_offset.get(leaf.offset)
        if namesake and namesake.offset != leaf.offset:
            yield f"its {noun} {leaf.name} is at byte {leaf.offset}, and the original's at byte {namesake.offset}"
        elif beneath and _kind(leaf) != _kind(beneath):
            yield f"its {noun} {leaf.name} is {_type(leaf.scalar)}, where the original has {_type(beneath.scalar)}"


def _kind(leaf: Leaf) -> tuple[bool, int]:
    return leaf.scalar.kind == "f", leaf.scalar.itemsize


def _type(type_: DType) -> str:
    return "an address" if type_.kind == "V" else type_.name


def _constants(new: Interface, old: Interface, values: Mapping[int, bytes]) -> Iterator[str]:
    numbers = {constant.name: constant.id for constant in old.constants.values() if constant.name}
    for constant in new.constants.values():
        title = f"specialization constant {constant.name or constant.id}"
        before = old.constants.get(constant.id)
        if numbers.get(constant.name, constant.id) != constant.id:
            yield f"its {title} has the id {constant.id}, and the original's {numbers[constant.name]}"
        elif constant.id not in values:
            continue
        elif len(values[constant.id]) != constant.type.itemsize:
            yield f"its {title} has {constant.type.itemsize} bytes, and the program gives {len(values[constant.id])}"
        elif before and (before.type.kind == "f") != (constant.type.kind == "f"):
            yield f"its {title} is {_type(constant.type)}, where the original has {_type(before.type)}"
