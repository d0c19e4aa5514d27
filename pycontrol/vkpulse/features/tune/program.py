"""Runs a program twice: to see which kernels and shapes its GPU time goes to, and to lift executions of those."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from vkpulse.analysis.analysed import analyse_trace
from vkpulse.analysis.arrays import sum_by
from vkpulse.analysis.kernels import has_id
from vkpulse.analysis.phase import matches, no_kernel_matches
from vkpulse.errors import VkpulseError
from vkpulse.features.capture.launching import Launcher, lift_launched
from vkpulse.features.profile.analysis import open_for_report
from vkpulse.features.tune.cases import Case
from vkpulse.gpu.snapshot import open_snapshot
from vkpulse.target.environment import profiling_environment
from vkpulse.target.launcher import Run
from vkpulse.target.parts import trace_path
from vkpulse.target.selector import Selector
from vkpulse.target.started import run_to_end
from vkpulse.text import counted, grid
from vkpulse.trace import Trace
from vkpulse.trace.tables import EXACT, GRID_WORDS

_MOST_KERNELS, _MOST_SHAPES, _EXECUTIONS = 12, 6, 2
_LEAST_SHARE = 0.01  # of the program's GPU time, for a kernel that the user did not select
_LEAST_OF_KERNEL = 0.01  # for a shape

_Words = tuple[int, ...]


@dataclass(frozen=True)
class _Shape:
    kernel_id: str
    shader_id: str
    title: str
    words: _Words
    share: float


@contextmanager
def launch_beside(
    command: Sequence[str],
    environment: Mapping[str, str],
    *,
    meanwhile: Callable[[], object] = lambda: None,
    **_: object,
) -> Iterator[Run]:
    """As `launch`, for a script, which keeps its own signals and children."""
    with trace_path(None) as trace:
        meanwhile()
        yield Run(run_to_end(command, profiling_environment(environment), trace), trace)


def lifted_cases(
    command: Sequence[str],
    environment: Mapping[str, str],
    select: str | None,
    folder: Path,
    launcher: Launcher,
    notify: Callable[[str], object],
) -> tuple[list[Case], int]:
    """The costliest come first. Also gives the program's GPU time, without what first executions took longer."""
    notify("running the program, to see where its GPU time goes.")
    with launcher(command, environment, notify=notify) as run:
        shapes, total = _costly_shapes(open_for_report(run.trace), select)
        if run.status:
            notify(f"the program ended with status {run.status}. What it ran until then is tuned.")
    kernels = counted(len({each.kernel_id for each in shapes}), "kernel")
    notify(f"running it again, to lift {counted(len(shapes), 'shape')} of {kernels}.")
    wanted = frozenset((each.shader_id, each.words) for each in shapes)
    saved = lift_launched(
        command, environment, Selector(nth=_EXECUTIONS, each_kernel=True, shapes=wanted), folder, launcher
    )
    for text in dict.fromkeys(each.text for each in saved if not each.path):
        notify(text)
    cases = []
    for shape in shapes:
        place = [each for each in shapes if each.kernel_id == shape.kernel_id].index(shape) + 1
        paths = [
            own.path for own in saved if own.path and (own.kernel_id, own.arguments) == (shape.kernel_id, shape.words)
        ]
        for number, path in enumerate(paths[:_EXECUTIONS], 1):
            name = f"execution {number} of shape {place} (grid {grid(shape.words[:3])})"
            cases.append(Case(name, open_snapshot(path), shape.share, shape.title))
    if not cases:
        raise VkpulseError("the second run had none of the first one's shapes. Make the program's runs alike.")
    return cases, total


def _costly_shapes(trace: Trace, select: str | None) -> tuple[list[_Shape], int]:
    analysed, variants = analyse_trace(trace), trace.variants
    times = np.maximum(
        sum_by(trace.sites.variant, analysed.phase.total - analysed.phase.warm_up, len(variants.words)), 0
    )
    titles = {each.kernel.id: each.title for each in analysed.kernels if each.kernel.kind == "dispatch" and each.count}
    by_kernel: dict[str, dict[_Words, _Shape]] = {}
    total = float(times.sum())
    for row in np.argsort(-times)[: np.count_nonzero(times)].tolist():
        kernel, words = trace.kernels[variants.kernel[row]], variants.words[row]
        names = (titles.get(kernel.id, ""), kernel.name, *kernel.other_names)
        is_meant = select is None or any(matches(name, select) for name in names) or has_id(kernel, select)
        # A tuning holds only for shapes that the layer can recognise, so not for an indirect one.
        is_exact = set(variants.precision[row]) == {EXACT} and not words[GRID_WORDS - 1]
        if kernel.id in titles and is_meant:
            own = by_kernel.setdefault(kernel.id, {})
            shape = own.get(words) or _Shape(kernel.id, kernel.shader_id, titles[kernel.id], words, 0)
            own.update({words: replace(shape, share=shape.share + float(times[row]) / total)} if is_exact else {})
    if select is not None and not by_kernel:
        raise VkpulseError(no_kernel_matches(select, titles.values()), 2)
    ranked = [sorted(own.values(), key=lambda shape: -shape.share)[:_MOST_SHAPES] for own in by_kernel.values() if own]
    ranked.sort(key=lambda own: -sum(shape.share for shape in own))
    kept = [own for own in ranked if select is not None or sum(shape.share for shape in own) >= _LEAST_SHARE]
    shapes = [each for own in kept[:_MOST_KERNELS] for each in own if each.share >= _LEAST_OF_KERNEL * own[0].share]
    if not shapes:
        raise VkpulseError(
            "no compute kernel takes 1% of the GPU time with a direct grid and push constants that repeat. "
            "'vkpulse run' shows where the time goes."
        )
    return shapes, round(total)
