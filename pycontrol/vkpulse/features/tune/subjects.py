"""From the files that the user names to kernels, each with its cases and the shader to vary."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from vkpulse.features.bench.plan import Variant
from vkpulse.features.bench.planning import make_plan
from vkpulse.features.bench.settings import Settings, listed, usage
from vkpulse.features.bench.snapshot_plan import make_snapshot_plan
from vkpulse.features.bench.variants import make_variants
from vkpulse.features.tune.candidates import Compiler
from vkpulse.features.tune.cases import Case, by_kernel, made_up_cases
from vkpulse.features.tune.expressions import Expression
from vkpulse.features.tune.space import (
    AXES,
    Space,
    Wishes,
    constant_called,
    constant_names,
    evaluate_grid,
    expanded,
    grid_formula,
    is_formula,
    macro_text,
    number_in,
)
from vkpulse.gpu.snapshot import Snapshot, is_snapshot, open_snapshot
from vkpulse.shaders import Source, read_source

Subject = str | os.PathLike[str] | Source | Snapshot


@dataclass(frozen=True)
class Kernel:
    cases: list[Case]
    shader: Variant | None = None  # to vary, if not the snapshots' own
    compiler: Compiler | None = None
    defines: dict[str, str | None] | None = None
    is_made_up: bool = False

    @property
    def name(self) -> str:
        return self.cases[0].kernel or self.cases[0].snapshot.dispatch.name

    @property
    def share(self) -> float | None:
        return sum(each.share or 0 for each in self.cases if each.timed) or None

    def space(self, wishes: Wishes) -> Space:
        snapshots = [each.snapshot for each in self.cases]
        shader = self.shader or snapshots[0].dispatch
        interface = self.shader.interface if self.shader else snapshots[0].interface
        return Space(wishes, snapshots, interface, shader.code, shader.specialization, self.defines or {})


def kernels_in(subjects: Sequence[Subject], settings: Settings, timeout: float) -> list[Kernel]:
    cases, sources = [], []
    for number, each in enumerate(subjects, 1):
        if isinstance(each, Snapshot):
            cases.append(Case(f"snapshot {number}", each))
        elif not isinstance(each, Source) and is_snapshot(each):
            cases.append(Case(Path(each).name, open_snapshot(each)))
        else:
            sources.append(each if isinstance(each, Source) else read_source(each, settings.language))
    if len(sources) > 1 or not subjects:
        raise usage("tune takes one shader, or snapshots, or a program after '--'.")
    if not cases:
        return [_of_shader(sources[0], settings, timeout)]
    require_snapshot_options(settings, has_source=bool(sources))
    kernels = by_kernel(cases, settings.seed)
    if sources and len(kernels) > 1:
        raise usage(
            f"the snapshots are of {len(kernels)} kernels, and {sources[0].path} can be the source of only one."
        )
    return [_of_edit(kernels[0], sources[0], settings, timeout)] if sources else [*map(Kernel, kernels)]


def require_snapshot_options(settings: Settings, *, has_source: bool) -> None:
    if settings.buffers or settings.images or settings.values:
        raise usage("a lifted dispatch has all its inputs, so --buffer, --image and --push do not apply.")
    if settings.defines and not has_source:
        raise usage("SPIR-V has no macros to define. Give the kernel's source after its snapshots, or use --spec.")
    if (settings.groups or settings.invocations) and not grid_formula(settings):
        raise usage("a lifted dispatch has its grid. To have it follow a setting, write one like 'ceil(n/TILE)'.")


def _macros(source: Source, settings: Settings) -> tuple[dict[str, str], dict[str, str | None]]:
    """Those with one value; and the original's value of the others, which is the source's own or else the first."""
    fixed, varied = {}, dict[str, str | None]()
    for name, given in settings.defines.items():
        first, *others = map(macro_text, expanded(given))
        own = re.search(rf"^[ \t]*#[ \t]*define[ \t]+{re.escape(name)}[ \t]+(\w+)[ \t]*(//.*)?$", source.text, re.M)
        if others:
            varied[name] = own[1] if own else first
        else:
            fixed[name] = first
    return fixed, varied


def _only(variants: list[Variant]) -> Variant:
    if len(variants) > 1:
        raise usage(f"tune takes one kernel, not {variants[0].name} and {variants[1].name}. Pick one with --entry.")
    return variants[0]


def _of_edit(cases: list[Case], source: Source, settings: Settings, timeout: float) -> Kernel:
    fixed, varied = _macros(source, settings)
    plain = replace(settings, constants={}, workgroups=(), groups=None, invocations=None)

    def compiler(defines: dict[str, Any]) -> Variant:
        plan = make_snapshot_plan(cases[0].snapshot, [source], replace(plain, defines=fixed | defines), timeout)
        return _only([each.variant for each in plan.programs[1:]])

    return Kernel(cases, compiler(varied), compiler, varied)


def _of_shader(source: Source, settings: Settings, timeout: float) -> Kernel:
    """The original is the shader as it is, with every setting that has only one value."""
    fixed, varied = _macros(source, settings)
    sizes = expanded(settings.workgroups) if listed(settings.workgroups) else []
    base = replace(settings, constants={}, workgroups=sizes * (len(sizes) == 1))

    def compiler(defines: dict[str, Any]) -> Variant:
        return _only(make_variants([source], replace(base, defines=fixed | defines), timeout))

    shader = compiler(varied)
    texts = {**settings.values, **fixed, **varied}
    names = {str(name): number for name, text in texts.items() if (number := number_in(text)) is not None}
    names |= constant_names(shader.interface, shader.specialization)
    chosen, formulas = dict[str | int, Any](), {}
    for key, given in settings.constants.items():
        constant, values = constant_called(shader.interface, key, shader.name), expanded(given)
        # `local_size_x_id` by itself has a default of 1 that nobody chose.
        lacks_default = constant.default == 1 and constant.id in shader.interface.workgroup_constants
        if is_formula(values):
            formulas[constant.id] = values[0]
        elif len(values) == 1 or lacks_default:
            chosen[constant.id] = names[constant.name or f"spec_{constant.id}"] = number_in(values[0])
    if (
        sizes
        and shader.workgroup_size == (1, 1, 1)
        and any(each is not None for each in shader.interface.workgroup_constants)
    ):
        base = replace(base, workgroups=sizes[:1])
    for id_, text in formulas.items():
        if not (value := Expression(text, names).values(names)):
            raise usage(f"'{text}' has no value for the original's settings.")
        chosen[id_] = names[shader.interface.constants[id_].name or f"spec_{id_}"] = float(value[0])
    base = replace(base, constants=chosen)
    shader = compiler(varied)

    if formula := grid_formula(settings):
        names |= dict(zip(AXES, shader.workgroup_size, strict=True))
        if not (grid := evaluate_grid(Expression(formula, names, 3), names)):
            raise usage(f"'{formula}' gives no grid for the original's settings.")
        base = replace(base, **dict[str, Any]({"groups" if settings.groups is not None else "invocations": grid}))
    [cases] = by_kernel(list(made_up_cases(make_plan([shader], base))), settings.seed)
    return Kernel(cases, shader, compiler, varied, is_made_up=True)
