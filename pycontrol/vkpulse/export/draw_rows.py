"""Timed draws in the form of executions, for the tables that have a row for each."""

from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from vkpulse.features.draws.passes import passes_of
from vkpulse.trace.tables import ALONE, GRID_WORDS, Executions, Sites, Trace, Variants

_Table = TypeVar("_Table", Executions, Sites, Variants)


def with_draw_rows(trace: Trace) -> Trace:
    """The result is fit only for listing: its times no longer add up."""
    if not trace.draws:
        return trace
    executions = trace.executions
    kernel_of = trace.sites.kernel[executions.site]
    sites: dict[tuple[int, int, int, int], int] = {}  # by kernel, draws, and the labels around and inside the pass
    rows = []
    for draws in passes_of(trace):
        own = np.flatnonzero(kernel_of == draws.row)[::-1]
        first_in_batch = dict(zip(executions.batch[own].tolist(), own.tolist(), strict=True))
        for row in np.flatnonzero(~np.isnan(draws.time) & ~draws.is_rest).tolist():
            if (execution := first_in_batch.get(int(draws.batch[draws.call[row]]))) is None:
                continue
            around, inside = int(trace.sites.label[executions.site[execution]]), int(draws.label[row])
            site = sites.setdefault((int(draws.kernel[row]), int(draws.draws[row]), around, inside), len(sites))
            rows.append((execution, len(trace.sites.kernel) + site, round(draws.time[row])))
    passes, site_column, duration = np.array(rows, np.int64).reshape(-1, 3).T
    kernel, amount, _, _ = np.array([*sites], np.int64).reshape(-1, 4).T
    labels, innermost = trace.labels.with_inner([(around, trace.draws.paths[inside]) for *_, around, inside in sites])
    variants = Variants(kernel, [(0,) * GRID_WORDS] * len(sites), [bytes(GRID_WORDS)] * len(sites), kernel < 0)
    variant, unused = len(trace.variants.kernel) + np.arange(len(sites)), np.zeros(len(sites), int)
    flags = np.full(len(rows), ALONE, executions.flags.dtype)
    return replace(
        trace,
        variants=_joined(trace.variants, variants),
        labels=labels,
        sites=_joined(trace.sites, Sites(variant, kernel, np.array(innermost, int), unused, unused, amount)),
        executions=_joined(
            executions, Executions(executions.batch[passes], site_column, executions.offset[passes], duration, flags)
        ),
    )


def _joined(first: _Table, second: _Table) -> _Table:
    columns = zip(vars(first).values(), vars(second).values(), strict=True)
    joined: list[Any] = [a + b if isinstance(a, list) else np.concatenate([a, b]) for a, b in columns]
    return type(first)(*joined)
