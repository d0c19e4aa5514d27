"""Turns the passes among a report's kernels into their pipelines and their rests."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TypeVar

import numpy as np
from msgspec.structs import replace

from vkpulse.analysis.analysed import AnalysedTrace
from vkpulse.analysis.arrays import median, rows_by_key, sum_by
from vkpulse.analysis.kernels import compile_times, titles_of
from vkpulse.analysis.results import DrawFigures, DrawMethod, KernelFigures, Shape, WholePass
from vkpulse.features.draws.parts import Parts, Timed, parts_in, sampling_errors, timed_calls
from vkpulse.trace.tables import HAS_STATISTICS, NONE, DrawRecords, Floats, Item, Kernel, Trace

_Figures = TypeVar("_Figures", bound=KernelFigures)
_NEGLIGIBLE = 0.01
_BASES = ("passes", "pixels", "buffered_vertices")


@dataclass
class _Sums:
    """Of one kernel over all passes."""

    figures: dict[str, float] = field(default_factory=lambda: defaultdict(float))
    # By a figure and one of `_BASES`: how much of that the passes hold in which the figure is known.
    bases: dict[tuple[str, str], float] = field(default_factory=lambda: defaultdict(float))
    methods: Counter[DrawMethod] = field(default_factory=Counter)  # by the time that rests on each
    timed: list[Timed] = field(default_factory=list)
    passes: list[str] = field(default_factory=list)
    has_time: bool = False
    has_short_runs: bool = False

    def mean(self, name: str, over: str = "passes") -> float | None:
        return self.figures[name] / self.bases[name, over] if self.bases[name, over] else None

    @property
    def work(self) -> tuple[float, float | None]:
        """For vertices and for fragments. A pass without queries is taken to be like the others."""
        fragments = self.mean("fragment_work")
        return self.figures["vertex_work"], None if fragments is None else fragments * self.figures["passes"]


def divided(analysed: AnalysedTrace, results: Sequence[_Figures], kind: type[_Figures]) -> list[_Figures]:
    """One GPU's results, the costliest first. Totals and shares add up as before."""
    trace = analysed.trace
    if trace.draws is None:
        return list(results)
    row_of = {id(kernel): row for row, kernel in enumerate(trace.kernels)}
    by_row = {row_of[id(result.kernel)]: result for result in results}
    sums: dict[int, _Sums] = defaultdict(_Sums)
    for parts in parts_in(analysed, analysed.phase):
        if whole := by_row.get(parts.of.row):
            _add_pass(sums, parts, whole, trace.draws, is_thinned=trace.thinned is not None)
    for parts in parts_in(analysed, analysed.steady):
        if (whole := by_row.get(parts.of.row)) and whole.steady_share:
            for row, rows in rows_by_key(parts.of.kernel):
                if row in sums:
                    sums[row].figures["steady_share"] += whole.steady_share * float(parts.warm[rows].sum())

    titles, compiles = titles_of(trace), compile_times(trace)
    all_time = max(sum(result.total or 0 for result in results), 1)
    has_steady = any(result.steady_share is not None for result in results)
    pipelines = [own.work for row, own in sums.items() if trace.kernels[row].kind == "draw"]
    all_work = sum(vertices + fragments for vertices, fragments in pipelines if fragments is not None)
    for row, own in sums.items():
        kernel, method = trace.kernels[row], _method(own)
        if kernel.kind == "draw":
            compile_time, with_others = compiles.get(row) or _compile_of_shader_objects(trace, kernel, compiles)
            result = by_row.get(row) or kind(
                kernel=kernel, title=titles[row], compile=compile_time, compiled_with_others=with_others, shapes=[]
            )
            result = replace(result, count=round(own.figures["draws"]), drawn=_drawn(kernel, own, all_work))
        elif method:
            whole, is_offscreen = by_row[row], bool(own.figures["offscreen"])
            with_draws = WholePass(whole.total, whole.median, method, is_offscreen, round(own.figures["undivided"]))
            result = replace(whole, whole_pass=with_draws)
        else:
            continue
        by_row[row] = _with_times(trace, result, own, all_time, has_steady) if own.has_time else result
    return sorted(by_row.values(), key=lambda result: (-(result.total or 0), -_work_share(result), -result.count))


def _compile_of_shader_objects(
    trace: Trace, kernel: Kernel, compiles: dict[int, tuple[int, bool]]
) -> tuple[int | None, bool]:
    """Each stage of a set was made by itself."""
    made = [(trace.kernels[row].stages, time) for row, time in compiles.items() if row != NONE]
    times = [next((time for stages, time in made if stages == (stage,)), None) for stage in kernel.stages]
    known = [time for time in times if time]
    return sum(time for time, _ in known) if known == times != [] else None, any(shared for _, shared in known)


def _work_share(result: KernelFigures) -> float:
    return (result.drawn and result.drawn.work_share) or 0


def _add_pass(
    sums: dict[int, _Sums], parts: Parts, whole: KernelFigures, records: DrawRecords, *, is_thinned: bool
) -> None:
    draws, counts, total = parts.of, records.counts, whole.total or 0
    warm_up = min(whole.warm_up, total)
    time = parts.times(total, warm_up)
    uncounted, recorded = draws.counted(counts.uncounted_draws) > 0, draws.counted(counts.vertices)
    assembled = draws.queried(records.samples.assembled_vertices, HAS_STATISTICS)
    # A pipeline's rows of one call share that call's pixels.
    of_call = 1 / sum_by(draws.pair, None, 0)[draws.pair]
    columns: dict[str, Floats] = {
        "draws": draws.draws,
        "passes": draws.executions[draws.call] * of_call,
        "pixels": draws.pixels[draws.call] * of_call,
        "vertices": np.where(uncounted & ~np.isnan(assembled), assembled, recorded),
        "uncounted": (uncounted & np.isnan(assembled)).astype(float),
        "vertex_bytes": draws.counted(counts.vertex_bytes),
        "buffered_vertices": draws.counted(counts.buffered_vertices),
        "blended_draws": draws.counted(counts.blended_draws),
        "fragments": draws.passed,
        "vertex_invocations": draws.invocations[0],
        "fragment_invocations": draws.invocations[1],
        "vertex_work": draws.work[0],
        "fragment_work": draws.work[1],
    }
    unseen = max(1 - float(parts.draws[draws.is_rest].sum()) / max(whole.count, 1), 0) * is_thinned
    errors = sampling_errors(parts, unseen) if draws.method == "timestamps" else {}
    low, high = whole.total_interval or (total, total)
    chosen = np.flatnonzero(parts.taken > 0)
    timed = dict(timed_calls(draws, sum_by(draws.call, parts.taken, draws.calls) > 0))
    for row, among in rows_by_key(draws.kernel[chosen]):
        rows, own = chosen[among], sums[row]
        for name, column in columns.items():
            known = rows[~np.isnan(column[rows])]
            own.figures[name] += float(column[known] @ parts.taken[known])
            for base in _BASES:
                own.bases[name, base] += float(columns[base][known] @ parts.taken[known])
        own.passes += [whole.kernel.id] * (row != draws.row)
        own.has_short_runs |= draws.has_short_runs
        own_time, error = float(time[rows].sum()), errors.get(row, 0) * (total - warm_up)
        own.figures["offscreen"] += draws.is_offscreen * (own_time or 1)
        own.figures["on_screen"] += (not draws.is_offscreen) * (own_time or 1)
        if draws.method is None or not (row == draws.row or row in timed or draws.fractions[0][rows].any()):
            continue
        own.methods[draws.method] += math.ceil(own_time) or 1
        own.has_time |= whole.total is not None
        own.timed += [timed[row]] if row in timed else []
        own.figures["total"] += own_time
        own.figures["undivided"] += float(time[rows] @ draws.stays_whole[draws.call[rows]])
        own.figures["warm_total"] += (total - warm_up) * float(parts.warm[rows].sum())
        for name, margin, room in (("below", total - low, own_time), ("above", high - total, high - own_time)):
            own.figures[name] += min(math.hypot(margin * own_time / max(total, 1), error), max(room, 0))
        if whole.share_interval and whole.share:
            least, most = whole.share_interval
            error = math.hypot(error, (most - least) / 2 / whole.share * own_time)
        own.figures["share_error"] += error


def _method(own: _Sums) -> DrawMethod | None:
    """An estimate, unless next to nothing rests on one."""
    estimates = [method for method, _ in own.methods.most_common() if method != "timestamps"]
    if not estimates or own.methods["timestamps"] >= (1 - _NEGLIGIBLE) * own.methods.total():
        return "timestamps" if own.methods else None
    return estimates[0]


def _with_times(trace: Trace, result: _Figures, own: _Sums, all_time: int, has_steady: bool) -> _Figures:
    figures, is_timed = own.figures, _method(own) == "timestamps"
    total, share, error = round(figures["total"]), figures["total"] / all_time, figures["share_error"] / all_time
    timed = own.timed if is_timed else []
    each, cold, batch = (
        np.concatenate([getattr(calls, name) for calls in timed] or [np.zeros(0, int)])
        for name in ("each", "cold", "batch")
    )
    later = each if cold.all() else each[~cold]
    began_cold = cold.any() and not trace.missing
    shape = Shape(None, None, {}, False, False, False, result.count, median(later), total, round(figures["warm_total"]))
    return replace(
        result,
        timed=min(round(sum(float(calls.draws.sum()) for calls in timed)), result.count),
        first=round(float(each[cold][batch[cold].argmin()])) if began_cold else None,
        median=shape.median,
        worst=round(float(later.max())) if len(later) else None,
        total=total,
        share=share,
        steady_share=figures["steady_share"] if has_steady else None,
        total_interval=(round(max(total - figures["below"], 0)), round(total + figures["above"]))
        if is_timed and figures["above"]
        else None,
        share_interval=(max(share - error, 0), min(share + error, 1)) if is_timed and error else None,
        shapes=[shape],
    )


def _drawn(kernel: Kernel, own: _Sums, all_work: float) -> DrawFigures:
    figures, mean = own.figures, own.mean
    for_vertices, for_fragments = own.work
    fragments = "fragment_invocations" if mean("fragments") is None else "fragments"
    item: Item | None = kernel.item
    if item and item != "shader effect" and figures["offscreen"] > figures["on_screen"]:
        item = "layer"
    return DrawFigures(
        method=_method(own),
        short_runs=own.has_short_runs,
        passes=own.passes,
        pass_executions=round(figures["passes"]),
        draws=mean("draws") or 0,
        vertices=mean("vertices") or 0,
        at_least=figures["uncounted"] > 0,
        bytes_per_vertex=mean("vertex_bytes", "buffered_vertices"),
        vertex_invocations=mean("vertex_invocations"),
        fragments=mean("fragments"),
        fragment_invocations=mean("fragment_invocations"),
        overdraw=mean(fragments, "pixels"),
        blends=figures["blended_draws"] > 0,
        limited_by=None
        if for_fragments is None or figures["uncounted"]
        else ("vertices" if for_vertices > for_fragments else "fragments"),
        work_share=(for_vertices + for_fragments) / all_work if all_work and for_fragments is not None else None,
        item=item,
    )
