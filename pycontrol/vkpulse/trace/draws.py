"""Reads the records of --draws."""

from dataclasses import fields
from typing import Any

import numpy as np

from vkpulse.trace.records import Records, same_named, short_text, split_fields
from vkpulse.trace.tables import DrawCounts, DrawRecords, DrawSamples, Ints, Kernel

_DEEPEST = 32


def read_draws(
    records: dict[str, Records], kernels: list[Kernel], kernel_of_record: Ints, origin: int
) -> DrawRecords | None:
    if not len(records["DrawCount"].rows):
        return None
    labels = {b"": 0}
    is_pass, is_draw = (np.array([kernel.kind == kind for kernel in kernels]) for kind in ("pass", "draw"))

    def columns(table: type[Any], own: Records) -> dict[str, Any]:
        found = same_named(own, (field.name for field in fields(table)), origin) | {
            "render_pass": kernel_of_record[own.rows["pass"]],
            "kernel": kernel_of_record[own.rows["kernel"]],
            "label": np.fromiter((labels.setdefault(tail, len(labels)) for tail in own.tails), int, len(own.tails)),
        }
        usable = is_pass[found["render_pass"]] & (is_draw[found["kernel"]] == (found["draws"] > 0))
        return {name: column[usable] for name, column in found.items()}

    counts, samples = columns(DrawCounts, records["DrawCount"]), columns(DrawSamples, records["DrawSample"])
    counts = {name: column[counts["draws"] > 0] for name, column in counts.items()}
    paths = [tuple(map(short_text, split_fields(tail)[:_DEEPEST])) for tail in labels]
    return DrawRecords(DrawCounts(**counts), DrawSamples(**samples), paths)


def count_draws(kernels: list[Kernel], draws: DrawRecords) -> None:
    """Raises each pipeline's `executed` to what the records hold. The layer's own count may lag behind them."""
    recorded = np.bincount(draws.counts.kernel, draws.counts.draws, len(kernels))
    for row in np.flatnonzero(recorded).tolist():
        kernels[row].executed = max(kernels[row].executed, int(recorded[row]))
