"""Dispatches that the GPU may skip: those under conditional rendering, and indirect ones, whose grid may be empty."""

import numpy as np

from vkpulse.analysis.arrays import sum_by
from vkpulse.analysis.selection import Selection
from vkpulse.trace.tables import RAN, SKIPPED, Bools, Floats, Trace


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
