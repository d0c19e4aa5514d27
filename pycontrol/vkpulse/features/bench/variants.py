"""Turns files and sweeps into compiled variants."""

import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from vkpulse.children.running import Watcher, child_pool
from vkpulse.errors import VkpulseError
from vkpulse.features.bench.plan import Variant
from vkpulse.features.bench.settings import Settings, listed, parse_grid, usage
from vkpulse.gpu.description import Grid
from vkpulse.shaders import EntryPoint, Options, Source, compile_shader, entry_points, pick_entry, read_source
from vkpulse.shaders.scalars import encode
from vkpulse.spirv.constants import inherit_defaults, shared_defaults
from vkpulse.spirv.interface import Interface, SpecializationConstant, reflect
from vkpulse.spirv.module import SpirvError
from vkpulse.spirv.parser import read_declarations
from vkpulse.spirv.summary import summarise
from vkpulse.text import grid

MOST_VARIANTS = 256

_GLSL_SIZE = re.compile(r"\blayout\s*\(([^()]*\blocal_size_[xyz]\b[^()]*)\)\s*in\s*;")
_HLSL_SIZE = re.compile(r"(?<=\[)\s*numthreads\s*\(([^()]*)\)", re.IGNORECASE)


@dataclass(frozen=True)
class _Build:
    """One run of a compiler."""

    title: str
    sweep: int
    source: Source
    entry: EntryPoint
    defines: dict[str, str]
    workgroup: Grid | None


def make_variants(
    paths: Sequence[str | os.PathLike[str] | Source],
    settings: Settings,
    timeout: float = 300,
    original: Variant | None = None,
) -> list[Variant]:
    """`timeout` is for each run of a compiler. Edits of an `original` inherit its constants' values."""
    if not paths:
        raise usage("there is nothing to measure. Give at least one shader.")
    sources = [each if isinstance(each, Source) else read_source(each, settings.language) for each in paths]
    if settings.defines and all(source.language == "spirv" for source in sources):
        raise usage("SPIR-V has no macros to define. Give the source, or set specialization constants with --spec.")
    builds = list(_builds(sources, settings, original))
    sweep = _combinations(settings.constants)
    if len(builds) * len(sweep) > MOST_VARIANTS:
        raise usage(f"the sweeps make {len(builds) * len(sweep):,} variants. Keep to {MOST_VARIANTS}.")
    with child_pool(len(os.sched_getaffinity(0))) as (pool, watch):
        compiled = list(pool.map(lambda build: _compile(build, settings, timeout, watch), builds))

    known = [constant for _, interface in compiled for constant in interface.constants.values()]
    named = [*known, *(original.interface.constants.values() if original else ())]
    compiled = [(code, _with_constant_names(interface, named)) for code, interface in compiled]
    known = [constant for _, interface in compiled for constant in interface.constants.values()]
    for key in settings.constants:
        if not any(_is_called(constant, key) for constant in known):
            names = ", ".join(dict.fromkeys(constant.name or str(constant.id) for constant in known)) or "none"
            raise usage(f"no shader has a specialization constant '{key}'. They have: {names}.")
    variants = []
    for build, (code, interface) in zip(builds, compiled, strict=True):
        # A shader that lacks a constant is measured once, not once for each of its values.
        own = {
            key: values
            for key, values in settings.constants.items()
            if any(_is_called(constant, key) for constant in interface.constants.values())
        }
        variants += [_specialized(build, code, interface, chosen, settings, original) for chosen in _combinations(own)]
    return _told_apart([original, *variants])[1:] if original else _told_apart(variants)


def _combinations(sweeps: Any) -> list[dict[Any, Any]]:
    lists = [listed(values) for values in sweeps.values()]
    if not all(lists) or np.prod([float(len(values)) for values in lists]) > MOST_VARIANTS:
        raise usage(f"a sweep needs at least one value, and all together may make {MOST_VARIANTS} variants.")
    return [dict(zip(sweeps, values, strict=True)) for values in product(*lists)]


def _swept(chosen: dict[Any, Any], sweeps: Any) -> list[str]:
    return [f"{key}={value}" for key, value in chosen.items() if len(listed(sweeps[key])) > 1]


def _builds(sources: list[Source], settings: Settings, original: Variant | None) -> Iterator[_Build]:
    workgroups: list[Grid | None] = [parse_grid(size, "a workgroup size") for size in listed(settings.workgroups)]
    names = Counter(path.name for path in {source.path for source in sources})
    wanted = listed(settings.entry or ())
    for name in wanted:
        if all(source.language == "glsl" for source in sources):
            pick_entry(sources[0], name)
    numbers: dict[object, int] = {}
    for position, source in enumerate(sources):
        file = source.path.name if names[source.path.name] == 1 else str(source.path)
        entries = _entries(source, wanted, sources)
        if original and not wanted:
            own = original.interface.entry_point
            called = own, summarise(original.code, own, {}).function_name
            entries = [each for each in entries if each.name in called] or entries
        sweeps = {} if source.language == "spirv" else settings.defines
        for entry, defines, workgroup in product(entries, _combinations(sweeps), workgroups or [None]):
            title = [file]
            if len(entry_points(source)) > 1:
                title = [f"{file}:{entry.name}" if len(sources) > 1 else entry.name]
            if sum(other.name == entry.name for other in entries) > 1:
                title += [f"{name}={value}" for name, value in entry.defines]
            title += _swept(defines, sweeps)
            title += [f"workgroup={grid(workgroup)}".replace("×", "x")] * (len(workgroups) > 1)
            texts = {name: str(int(value) if isinstance(value, bool) else value) for name, value in defines.items()}
            sweep = numbers.setdefault((position, entries.index(entry)), len(numbers))
            yield _Build(" ".join(title), sweep, source, entry, texts, workgroup)


def _entries(source: Source, wanted: list[str], sources: list[Source]) -> list[EntryPoint]:
    """Those asked for, else every compute kernel. A name that only another file has is not looked for in this one."""
    found = entry_points(source)
    if source.language != "glsl":
        others = {entry.name for other in sources for entry in entry_points(other)} - {entry.name for entry in found}
        chosen = [
            entry
            for name in wanted
            if name not in others
            for entry in [entry for entry in found if entry.name == name] or [pick_entry(source, name, "compute")]
        ]
        found = chosen or [entry for entry in found if entry.stage == "compute"] or found
    for entry in found:
        if entry.stage not in ("compute", None):
            raise VkpulseError(f"{source.path} is a {entry.stage} shader. Only compute shaders can run on their own.")
    return found or [pick_entry(source, None, "compute")]


def _compile(build: _Build, settings: Settings, timeout: float, watch: Watcher) -> tuple[bytes, Interface]:
    options = Options(
        entry=build.entry.name,
        stage="compute",
        defines=dict(build.entry.defines) | build.defines,
        includes=[Path(folder) for folder in listed(settings.includes)],
        target=settings.target or Options.target,
        debug=settings.debug,
        optimize=settings.optimize,
        compiler=settings.compiler,
        flags=listed(settings.flags),
    )
    source = _resized(build.source, build.workgroup) if build.workgroup else build.source
    # Unity may list one function twice, and the defines of the first must not reach the second.
    source = replace(source, text=text, clean=False) if (text := _only_kernel(source, build.entry)) else source
    code = compile_shader(source, options, timeout, watch).code
    try:
        return code, reflect(code, build.entry.name)
    except SpirvError as error:
        raise VkpulseError(f"cannot read {source.path}: {error}") from None


def _only_kernel(source: Source, entry: EntryPoint) -> str | None:
    if source.language != "hlsl" or sum(other.name == entry.name for other in entry_points(source)) < 2:
        return None
    return re.sub(r"(#[ \t]*pragma[ \t]+kernel[ \t]+\w+).*", r"\1", source.text)


def _resized(source: Source, size: Grid) -> Source:
    """Only numbers are replaced. A macro may size arrays too, which would then be wrong."""

    def glsl(found: re.Match[str]) -> str:
        if not re.fullmatch(r"(\s*local_size_[xyz]\s*=\s*\d+u?\s*,?)+", found[1]):
            return found[0]
        sizes = ", ".join(f"local_size_{axis} = {count}" for axis, count in zip("xyz", size, strict=True))
        return f"layout({sizes}) in;" + "\n" * found[0].count("\n")

    def hlsl(found: re.Match[str]) -> str:
        return f"numthreads{size}" + "\n" * found[0].count("\n") if re.fullmatch(r"[\d\s,]+", found[1]) else found[0]

    text = _GLSL_SIZE.sub(glsl, source.text) if source.language == "glsl" else _HLSL_SIZE.sub(hlsl, source.text)
    return source if text == source.text else replace(source, text=text, clean=False)


def _with_constant_names(interface: Interface, known: list[SpecializationConstant]) -> Interface:
    """A stripped module's constants go by the names that another variant has for their ids."""
    names = {each.id: each.name for each in reversed(known) if each.name}
    own = {id_: replace(each, name=each.name or names.get(id_, "")) for id_, each in interface.constants.items()}
    return replace(interface, constants=own)


def _is_called(constant: SpecializationConstant, key: str | int) -> bool:
    return str(key) in (constant.name, str(constant.id))


def _specialized(
    build: _Build,
    code: bytes,
    interface: Interface,
    chosen: dict[Any, Any],
    settings: Settings,
    original: Variant | None,
) -> Variant:
    given = {
        constant.id: encode(value, constant.type, 1, f"the specialization constant {key}")
        for key, value in chosen.items()
        for constant in interface.constants.values()
        if _is_called(constant, key)
    }
    values = shared_defaults(read_declarations(code))
    warnings = tuple(_overridden(build, interface, original, given)) if original else ()
    if original:
        inherited = original.interface.constants
        code = inherit_defaults(code, original.code, ())[0]
        values = {id_: value for id_, value in values.items() if id_ not in inherited} | original.specialization
    values |= given
    for spec_id, count in zip(interface.workgroup_constants, build.workgroup or (), strict=False):
        if spec_id is not None:
            values[spec_id] = encode(count, np.dtype("<u4"), 1, "a workgroup size")
            if given.get(spec_id, values[spec_id]) != values[spec_id]:
                raise usage(f"--spec and --workgroup both set constant {spec_id} of {build.title}. Give one of them.")
    interface = reflect(code, build.entry.name, values) if values or original else interface
    if build.workgroup and interface.workgroup_size != build.workgroup:
        raise VkpulseError(
            f"cannot set the workgroup size of {build.source.path} to {grid(build.workgroup)}: neither plain numbers "
            "in its source nor specialization constants give it. If a macro does, sweep that with --define."
        )
    name = " ".join([build.title, *_swept(chosen, settings.constants)])
    if not interface.workgroup_size or not all(interface.workgroup_size):
        raise VkpulseError(f"{name} has no workgroup size, or one of 0. Set it with --workgroup.")
    for array in interface.empty_arrays:
        raise VkpulseError(
            f"an array in {name} has {array}, and Vulkan needs at least 1. Give another value with --spec."
        )
    return Variant(name, code, interface, values, build.sweep, warnings)


def _overridden(build: _Build, edit: Interface, original: Variant, given: dict[int, bytes]) -> Iterator[str]:
    """Someone who changes a constant's default in the source expects that to have an effect."""
    for id_, constant in edit.constants.items():
        if id_ in given or not (theirs := original.interface.constants.get(id_)):
            continue
        data = original.specialization.get(id_)
        value = np.frombuffer(data, theirs.type)[0].item() if data else theirs.default
        is_implicit = constant.default == 1 and id_ in edit.workgroup_constants
        if constant.default not in (value, theirs.default) and not is_implicit:
            name = constant.name or id_
            yield f"{build.source.path.name} gets the snapshot's value for {name}, {value:g}. --spec sets another."


def _told_apart(variants: list[Variant]) -> list[Variant]:
    seen: Counter[str] = Counter()
    named = []
    for variant in variants:
        seen[variant.name] += 1
        number = seen[variant.name]
        named.append(replace(variant, name=f"{variant.name} ({number})") if number > 1 else variant)
    return named
