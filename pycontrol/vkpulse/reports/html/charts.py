"""The numbers behind the page's charts. Their size does not grow with the trace, and they hold none of its text."""

from typing import Any

import numpy as np

from vkpulse.analysis.load import even_edges, load_of
from vkpulse.analysis.report import Study
from vkpulse.reports.text import duration
from vkpulse.trace.tables import Floats, Ints

Chart = dict[str, Any]

_LOAD_STEPS = 19_200
_MOST_HOLES = 200
_BINS = 40
_TICK_EVERY = 8


def time_unit(length: int) -> tuple[float, str]:
    return (1e9, "s") if length > 2e9 else (1e6, "ms")


def with_nulls(values: Floats, decimals: int) -> list[float | None]:
    return [None if np.isnan(value) else value for value in np.round(values, decimals).tolist()]


def load_chart(study: Study, gpu: int, startup_until: int | None) -> Chart | None:
    timeline = study.timeline
    working = timeline.has_work & (study.trace.batches.gpu == gpu)
    if not working.any():
        return None
    first, last = int(timeline.earliest[working].min()), int(timeline.latest[working].max())
    last = max(last, first + _LOAD_STEPS)
    load = load_of(study, gpu, even_edges(first, last, _LOAD_STEPS))
    scale, unit = time_unit(last)
    holes = sorted(study.trace.missing, key=lambda hole: hole[0] - hole[1])[:_MOST_HOLES]
    return {
        "kind": "load",
        "unit": unit,
        "start": first / scale,
        "end": last / scale,
        "batches": int(working.sum()),
        "measured": with_nulls(100 * load.measured, 1),
        "estimated": None if load.is_exact or np.isnan(load.estimated).all() else with_nulls(100 * load.estimated, 1),
        "possible": None if load.is_exact else with_nulls(100 * load.possible, 1),
        "missing": [[max(begin, first) / scale, min(end, last) / scale] for begin, end in holes if end > first],
        "startup": startup_until and startup_until / scale,
    }


def histogram(times: Ints, noun: str) -> Chart:
    """On a logarithmic scale, so that a few slow ones leave room for the rest."""
    times = np.maximum(times, 1)
    edges = np.geomspace(times.min() * 0.98, times.max() * 1.02, _BINS + 1)
    names = [duration(edge) for edge in edges.tolist()]
    return {
        "kind": "histogram",
        "noun": noun,
        "counts": np.histogram(times, edges)[0].tolist(),
        "edges": names,
        "ticks": list(range(0, _BINS + 1, _TICK_EVERY)),
    }
