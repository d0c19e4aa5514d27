"""The table of pipelines, and what to say about them."""

from collections.abc import Sequence

from vkpulse.analysis.results import DrawFigures, KernelFigures
from vkpulse.render.page import Page, Row, Table
from vkpulse.render.shortening import shortened
from vkpulse.text import counted, duration, mean_count, percent
from vkpulse.trace.tables import Item

_MUCH_OVERDRAW = 2
_NOTABLE = 0.01
_MOST_BYTES_PER_VERTEX = 32
_QUERIES = {"statistics": "pipeline statistics", "occlusion": "occlusion queries"}
_REMEDIES: dict[Item, str] = {
    "text": "Show less text at once, without outline or shadow styles, or try renderType: Text.NativeRendering.",
    "image": "Make images opaque, give them a smaller sourceSize, and hide covered ones. A layer is drawn as one too.",
    "rectangle": "Avoid large translucent or antialiased rectangles on top of each other; hide those that are covered.",
    "shape": "Shrink the Shape, try its geometry renderer, or cache a still one with layer.enabled.",
    "layer": "It draws into a layer: drop layer.enabled, shrink the layer, or keep its content still.",
    "shader effect": "Shrink the effect, simplify its shader, or cache a still result with layer.enabled.",
}


def costliest(kernels: Sequence[KernelFigures]) -> KernelFigures | None:
    """The pipeline to look at, or the rest of a pass; None if other work leads."""

    def cost(kernel: KernelFigures) -> tuple[float, float]:
        share = kernel.share if kernel.steady_share is None else kernel.steady_share
        return share or 0, (kernel.drawn and kernel.drawn.work_share) or 0

    top = max(kernels, key=cost, default=None)
    return top if top and top.draw_method and any(cost(top)) else None


def is_undivided(kernel: KernelFigures, part: float = 0.2) -> bool:
    """Whether more than this part of a pass's own row is draws that no sample divides."""
    return bool(kernel.whole_pass and kernel.whole_pass.undivided > part * (kernel.total or 0))


def culprit(kernel: KernelFigures, *, is_qt: bool) -> str:
    """For the verdict on frames."""
    name = shortened(kernel.title)
    if kernel.whole_pass and not is_undivided(kernel):
        name = f"loading and storing {'the layer ' * (is_qt and kernel.whole_pass.offscreen)}{name}"
    elif kernel.drawn and kernel.drawn.item == "layer":
        name += " in a layer"
    return f"{'probably ' * kernel.is_apportioned}most of all by {name}"


def remedy(kernel: KernelFigures) -> str:
    name, drawn = shortened(kernel.title), kernel.drawn
    if is_undivided(kernel):
        return f"Speed up {name}. No sample caught some of its pipelines: run longer, or add --timing each."
    if drawn is None:
        return f"Shrink {name}, or load, clear, resolve and store less in it."
    if drawn.item:
        return f"Speed up {name}. {_REMEDIES[drawn.item]}"
    if drawn.limited_by == "vertices":
        wide = (drawn.bytes_per_vertex or 0) > _MOST_BYTES_PER_VERTEX
        return f"Give {name} fewer{' or smaller' * wide} vertices, or a simpler vertex shader."
    if drawn.limited_by is None:
        return f"Speed up {name}."
    if (drawn.overdraw or 0) < _MUCH_OVERDRAW:
        return f"Simplify the fragment shader of {name}, or cover fewer pixels with it."
    how = "overlap less, or blend less" if drawn.blends else "draw front to back, with a depth test"
    return f"{name} covers each pixel several times: {how}. Or simplify its fragment shader."


def method_warnings(kernels: Sequence[KernelFigures]) -> list[str]:
    """A line for each reason why one GPU's draws were not timed."""
    pipelines = [kernel.drawn for kernel in kernels if kernel.drawn]
    estimated = [each for each in pipelines if each.method in _QUERIES]
    found = []
    for short_runs in dict.fromkeys(each.short_runs for each in estimated):
        own = [each for each in estimated if each.short_runs == short_runs]
        why = (
            "Some passes change pipeline too often, or draw too little, for timestamps"
            if short_runs
            else "This GPU may render in tiles or lacks timestamps, so draws are not timed"
        )
        queries = " or ".join(dict.fromkeys(_QUERIES[each.method or ""] for each in own))
        found.append(
            f"{why}. Their shares are estimates: vertices and fragments, by {queries}, times the shaders' cost."
        )
    if unknown := sum(each.method is None for each in pipelines):
        found.append(
            f"No query timed the draws of {counted(unknown, 'pipeline')} or counted their fragments, so the time stays "
            "with their passes."
        )
    return found


def _cells(drawn: DrawFigures) -> dict[str, str]:
    fragments = drawn.fragment_invocations if drawn.fragments is None else drawn.fragments
    return {
        "work": "-" if drawn.work_share is None else "~" + percent(drawn.work_share),
        "vertices": "≥" * drawn.at_least + mean_count(drawn.vertices),
        "B/vertex": "-" if drawn.bytes_per_vertex is None else f"{drawn.bytes_per_vertex:.0f}",
        "fragments": "-" if fragments is None else mean_count(fragments),
        "overdraw": "-" if drawn.overdraw is None else f"{drawn.overdraw:.2f}",
        "blends": "yes" if drawn.blends else "no",
        "cost in": drawn.limited_by or "-",
    }


def pipeline_rows(kernels: Sequence[KernelFigures], most: int) -> Table:
    """Without times, the estimated work ranks them."""
    shown = [(kernel, _cells(kernel.drawn)) for kernel in kernels if kernel.drawn][:most]
    has_times = any(kernel.total for kernel, _ in shown)
    columns = [name for _, cells in shown[:1] for name in cells if name != "work" or not has_times]
    return Row("Pipeline, in one pass", columns), [
        Row(k.title, [cells[name] for name in columns]) for k, cells in shown
    ]


def pipeline_table(page: Page, kernels: Sequence[KernelFigures], most: int) -> None:
    heading, rows = pipeline_rows(kernels, most)
    if rows:
        page.table(heading, rows)
    if any(kernel.draw_method == "timestamps" for kernel in kernels):
        rest = ", and the frames that no sample divides" * any(is_undivided(kernel, _NOTABLE) for kernel in kernels)
        page.paragraph(f"Draws are timed by timestamps. A pass's own row is its load, clear and store{rest}.", "dim")


def facts(kernel: KernelFigures) -> dict[str, object]:
    """For the details of one kernel."""
    found: dict[str, object] = {"stages": ", ".join(stage.name for stage in kernel.kernel.stages)}
    if method := kernel.draw_method:
        found["divided by"] = (
            f"{_QUERIES[method]} and the shaders' cost (an estimate)" if method in _QUERIES else method
        )
    if (whole := kernel.whole_pass) and whole.total is not None:
        found["with its draws"] = f"median {duration(whole.median)}, total {duration(whole.total)}"
    if drawn := kernel.drawn:
        found["in one pass"] = f"{mean_count(drawn.draws)} draws, the mean of {drawn.pass_executions:,}"
        found |= {name: cell for name, cell in _cells(drawn).items() if name != "work" and cell != "-"}
    return found
