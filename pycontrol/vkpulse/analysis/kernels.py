"""Each kernel's counts, times and share."""

import math
from collections import Counter

import numpy as np

from vkpulse.analysis.arrays import ratio, rows_by_key, sum_by
from vkpulse.analysis.model import Model
from vkpulse.analysis.phase import matches, no_kernel_matches
from vkpulse.analysis.results import KernelFigures, Shape
from vkpulse.analysis.samples import Samples
from vkpulse.analysis.selection import Selection
from vkpulse.analysis.shapes import VariantTotals, find_shapes
from vkpulse.analysis.timeline import Timeline
from vkpulse.analysis.uncertainty import Margins, unexplained_by_kernel
from vkpulse.errors import VkpulseError
from vkpulse.trace.naming import with_short_id
from vkpulse.trace.tables import ALONE, COLD, NONE, RAN, SKIPPED, Bools, Floats, Ints, Kernel, Trace

_SHORTEST_ID_PREFIX = 3


def titles_of(trace: Trace) -> list[str]:
    uses = Counter((kernel.gpu, kernel.name) for kernel in trace.kernels if kernel.is_used)
    return [kernel.name if uses[kernel.gpu, kernel.name] < 2 else with_short_id(kernel) for kernel in trace.kernels]


def count_by_title(titles: list[str], kernels: Ints, counts: Ints) -> Counter[str]:
    found: Counter[str] = Counter()
    for kernel, count in zip(kernels.tolist(), counts.tolist(), strict=True):
        found[titles[kernel]] += count
    return found


def has_id(kernel: Kernel, pattern: str) -> bool:
    prefix = pattern.lower().removeprefix("#")
    return len(prefix) >= _SHORTEST_ID_PREFIX and (kernel.id.startswith(prefix) or kernel.shader_id.startswith(prefix))


def match_kernels(trace: Trace, pattern: str) -> list[Kernel]:
    """By name or glob; failing that, by the start of an id."""
    ran = [(kernel, title) for kernel, title in zip(trace.kernels, titles_of(trace), strict=True) if kernel.is_used]
    found = (
        [kernel for kernel, title in ran if pattern in (kernel.name, title)]
        or [kernel for kernel, _ in ran if any(matches(name, pattern) for name in (kernel.name, *kernel.other_names))]
        or [kernel for kernel, _ in ran if has_id(kernel, pattern)]
    )
    if not found:
        raise VkpulseError(no_kernel_matches(pattern, (kernel.name for kernel, _ in ran)))
    return found


def kernel_results(
    trace: Trace,
    model: Model,
    timeline: Timeline,
    selection: Selection,
    steady: Selection,
    samples: Samples,
    margins: Margins,
) -> list[KernelFigures]:
    """The kernels that ran in the phase, the costliest first."""
    sites, size = trace.sites, len(trace.kernels)
    gpu = trace.kernel_gpus

    def by_kernel(values: Floats) -> Floats:
        return sum_by(sites.kernel, values, size)

    def on_same_gpu(values: Floats) -> Floats:
        return np.take(sum_by(gpu, values, len(trace.gpus)), gpu)

    count, timed, total, estimated = map(
        by_kernel, (selection.count, selection.timed, selection.total, selection.estimated)
    )
    skipped, in_doubt = by_kernel(selection.skipped), by_kernel(maybe_skipped(trace, selection))
    steady_total, amount = by_kernel(steady.total - steady.warm_up), by_kernel(selection.count * sites.amount)
    gpu_total, gpu_steady_total = on_same_gpu(total), on_same_gpu(steady_total)
    unexplained = unexplained_by_kernel(trace, timeline, selection)
    split_evenly = by_kernel(selection.count * (model.split_evenly & (model.fraction < 1) & _mixes_kernels(trace))) > 0
    speed = _bytes_per_second(trace, selection)
    compiles = compile_times(trace)
    by_variant = VariantTotals(
        *(
            sum_by(sites.variant, v, len(trace.variants.kernel))
            for v in (selection.count - selection.skipped, selection.total, selection.warm_up)
        )
    )
    ran = np.flatnonzero(sum_by(sites.variant, selection.count, len(trace.variants.kernel)))
    titles = titles_of(trace)

    results = []
    for row, own in rows_by_key(trace.variants.kernel[ran]):
        kernel, variants = trace.kernels[row], ran[own].tolist()
        known = bool(timed[row] or round(total[row]))
        share, margin, share_margin = total[row] / max(gpu_total[row], 1), margins.total[row], margins.share[row]
        shapes = find_shapes(trace, kernel, variants, samples, by_variant)
        compile_time, compiled_with_others = compiles.get(row, (None, False))
        firsts = samples.firsts(variants)
        results.append(
            KernelFigures(
                kernel=kernel,
                title=titles[row],
                count=round(count[row] - skipped[row]),
                timed=round(timed[row] - skipped[row]),
                first=firsts[0][1] if firsts else None,
                median=shapes[0].median if len(shapes) == 1 else samples.median(variants),
                worst=samples.worst(variants),
                total=round(total[row]) if known else None,
                share=float(share) if known else None,
                steady_share=float(steady_total[row] / gpu_steady_total[row])
                if known and gpu_steady_total[row]
                else None,
                total_interval=(
                    round(total[row] - min(margin, estimated[row])),
                    round(total[row] + margin + margins.shortfall[row] + unexplained[row]),
                )
                if round(estimated[row])
                else None,
                share_interval=(max(float(share - share_margin), 0), min(float(share + share_margin), 1))
                if known and margins.busy[gpu[row]]
                else None,
                split_evenly=bool(split_evenly[row]),
                compile=compile_time,
                compiled_with_others=compiled_with_others,
                amount=round(amount[row]),
                bytes_per_second=speed.get(row),
                invocations=_invocations(kernel, shapes[0]),
                shapes=shapes,
                skipped=round(skipped[row]),
                maybe_skipped=round(in_doubt[row]),
            )
        )
    return sorted(results, key=lambda result: (-(result.total or 0), -result.count))


def _mixes_kernels(trace: Trace) -> Bools:
    """By site: whether its overlap set holds another kernel."""
    members = trace.members
    kernel = trace.variants.kernel[members.variant]
    changes = (np.diff(kernel, prepend=NONE) != 0) & (np.diff(members.overlap_set, prepend=NONE) == 0)
    return sum_by(members.overlap_set, changes, 0)[trace.sites.overlap_set] > 0


def _bytes_per_second(trace: Trace, selection: Selection) -> dict[int, float]:
    """From copies that were timed alone. A first execution counts only if it moved most of the bytes."""
    if not trace.sites.amount.any():
        return {}
    cells = selection.cells
    amount = trace.sites.amount[cells.site] * cells.count.astype(float) * (cells.flags & ALONE != 0)
    kernel, warm = trace.sites.kernel[cells.site], cells.flags & COLD == 0
    moved, time, warm_moved, warm_time = (
        sum_by(kernel, column * usable, len(trace.kernels))
        for usable in (amount > 0, warm & (amount > 0))
        for column in (amount, cells.time)
    )
    speeds = 1e9 * np.where(2 * warm_moved >= moved, ratio(warm_moved, warm_time), ratio(moved, time))
    return {row: float(speeds[row]) for row in np.flatnonzero(speeds > 0).tolist() if trace.kernels[row].kind == "copy"}


def compile_times(trace: Trace) -> dict[int, tuple[int, bool]]:
    """The longest that each kernel took: making it again is usually a cache hit."""
    compiles = trace.compiles
    each = compiles.duration // compiles.pipelines_in_call
    return {
        int(compiles.kernel[row]): (int(each[row]), bool(compiles.pipelines_in_call[row] > 1))
        for row in np.argsort(each).tolist()
    }


def _invocations(kernel: Kernel, shape: Shape) -> int | None:
    size = kernel.summary.workgroup_size if kernel.kind == "dispatch" else None
    return math.prod(size) * math.prod(shape.groups) if size and shape.groups else None


def skippable_variants(trace: Trace) -> Bools:
    """An indirect dispatch is in doubt only once its kernel was seen with an empty grid."""
    variants, cells = trace.variants, trace.cells
    seen_skipped = sum_by(trace.sites.kernel[cells.site[cells.flags & SKIPPED != 0]], None, len(trace.kernels)) > 0
    indirect = np.array([words[3] for words in variants.words], bool)
    return np.asarray(variants.conditional | (indirect & seen_skipped[variants.kernel]))


def maybe_skipped(trace: Trace, selection: Selection) -> Floats:
    """By site: the dispatches of which nothing says whether they ran."""
    cells = selection.cells
    known = sum_by(cells.site, cells.count * (cells.flags & (RAN | SKIPPED) != 0), len(selection.count))
    return np.asarray((selection.count - known) * skippable_variants(trace)[trace.sites.variant])
