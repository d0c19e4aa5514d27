"""Timed draws in the form of executions, for the tables that have a row for each."""

from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from vkpulse.features.draws.passes import passes_of
from vkpulse.trace.tables import ALONE, GRID_WORDS, Executions, Labels, Sites, Trace, Variants

_Table = TypeVar("_Table", Executions, Sites, Variants)


def with_draw_rows(trace: Trace) -> Trace:
    """The result is fit only for listing: its times no longer add up."""
    if not trace.draws:
        return trace
    executions, parents, texts = trace.executions, trace.labels.parent.tolist(), [*trace.labels.text]
    kernel_of = trace.sites.kernel[executions.site]
    labels: dict[tuple[int, str], int] = {}
    sites: dict[tuple[int, int, int], int] = {}
    rows = []
    for draws in passes_of(trace):
        own = np.flatnonzero(kernel_of == draws.row)[::-1]
        first_in_batch = dict(zip(executions.batch[own].tolist(), own.tolist(), strict=True))
        for row in np.flatnonzero(~np.isnan(draws.time) & ~draws.is_rest).tolist():
            if (execution := first_in_batch.get(int(draws.batch[draws.call[row]]))) is None:
                continue
            label = int(trace.sites.label[executions.site[execution]])
            for text in trace.draws.paths[draws.label[row]]:
                label = labels.setdefault((label, text), len(texts) + len(labels))
            site = sites.setdefault((int(draws.kernel[row]), label, int(draws.draws[row])), len(sites))
            rows.append((execution, len(trace.sites.kernel) + site, round(draws.time[row])))
    passes, site_column, duration = np.array(rows, np.int64).reshape(-1, 3).T
    kernel, label_column, amount = np.array([*sites], np.int64).reshape(-1, 3).T
    variants = Variants(kernel, [(0,) * GRID_WORDS] * len(sites), [bytes(GRID_WORDS)] * len(sites), kernel < 0)
    variant, unused = len(trace.variants.kernel) + np.arange(len(sites)), np.zeros(len(sites), int)
    flags = np.full(len(rows), ALONE, executions.flags.dtype)
    return replace(
        trace,
        variants=_joined(trace.variants, variants),
        labels=Labels(np.array(parents + [parent for parent, _ in labels], int), texts + [text for _, text in labels]),
        sites=_joined(trace.sites, Sites(variant, kernel, label_column, unused, unused, amount)),
        executions=_joined(
            executions, Executions(executions.batch[passes], site_column, executions.offset[passes], duration, flags)
        ),
    )


def _joined(first: _Table, second: _Table) -> _Table:
    columns = zip(vars(first).values(), vars(second).values(), strict=True)
    joined: list[Any] = [a + b if isinstance(a, list) else np.concatenate([a, b]) for a, b in columns]
    return type(first)(*joined)
