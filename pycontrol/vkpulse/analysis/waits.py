"""How long untimed batches took, going by the program's own waits for them."""

import numpy as np

from vkpulse.analysis.arrays import ratio, rows_by_key, sum_by
from vkpulse.analysis.verdict import student_t
from vkpulse.trace.tables import NONE, Bools, Floats, Trace

_FEWEST_SAMPLES = 8
_MOSTLY = 0.9
_MISSED = 3  # batches in each so many as there are samples may be of a sort that no sample was
_ADDED_BY_TIMING = 0.5  # at most this part of a timed batch's delay


def durations_from_waits(trace: Trace, expected: Floats, stamp_time: Floats) -> tuple[Floats, Floats]:
    """By batch, its duration; and by layout, half the relative width of a 95% interval for their sum.

    Both are NaN unless a layout's timed batches show that its waits say more than its samples do. `stamp_time` is what
    the timestamps inside a timed batch added to it.
    """
    batches, layouts = trace.batches, len(trace.layouts.works)
    timed = batches.start != NONE
    durations, doubts = np.full(len(timed), np.nan), np.full(layouts, np.nan)
    awaited = _awaited_alone(trace, expected)
    sampled = awaited & timed & ~batches.serialised & ~batches.has_first_execution
    samples, told, untimed = (sum_by(batches.layout, rows, layouts) for rows in (sampled, awaited & ~timed, ~timed))
    candidates = (samples >= _FEWEST_SAMPLES) & (told > _MOSTLY * untimed)
    if not candidates.any():
        return durations, doubts

    def mean_and_spread(values: Floats) -> tuple[Floats, Floats]:
        layout, values = batches.layout[sampled], values[sampled]
        mean = ratio(sum_by(layout, values, layouts), samples)
        return mean, np.sqrt(ratio(sum_by(layout, (values - mean[layout]) ** 2, layouts), samples - 1))

    turnaround, span = (batches.seen - batches.submitted).astype(float), batches.end - batches.start
    delay, delay_spread = mean_and_spread(turnaround - span)
    _, spread = mean_and_spread(span - stamp_time)
    longest = np.zeros(layouts)
    np.maximum.at(longest, batches.layout[sampled], (span - stamp_time)[sampled])

    # A wait that outlasts every sample may have been the CPU's fault, so the excess only adds to the doubt.
    rows = np.flatnonzero(awaited & ~timed & candidates[batches.layout])
    layout = batches.layout[rows]
    implied = np.maximum(turnaround[rows] - delay[layout], 0)
    taken = np.minimum(implied, longest[layout])
    excess = ratio(sum_by(layout, implied - taken, layouts), told)

    error_of_mean = np.full(layouts, np.nan)
    error_of_mean[candidates] = student_t(samples[candidates] - 1) / np.sqrt(samples[candidates])
    parts = [error_of_mean * delay_spread, _ADDED_BY_TIMING * delay, ratio(_MISSED * spread, samples)]
    doubt = np.linalg.norm(parts, axis=0) + excess
    better = candidates & (doubt < error_of_mean * spread)
    durations[rows] = np.where(better[layout], taken, np.nan)
    return durations, np.where(better, ratio(doubt * told, sum_by(layout, taken, layouts)), np.nan)


def _awaited_alone(trace: Trace, expected: Floats) -> Bools:
    """The batches that went to an idle queue, and that the program waited for at once, before it submitted more."""
    batches = trace.batches
    alone = np.zeros(len(expected), bool)
    for _, rows in rows_by_key(batches.queue):
        seen = batches.seen[rows]
        ends_first = (seen[:-1] != NONE) & (seen[:-1] <= batches.submitted[rows][1:])
        alone[rows] = np.append(True, ends_first) & np.append(ends_first, seen[-1] != NONE)
    return np.asarray(
        alone & ~batches.waits & ~batches.altered & (batches.wait_began - batches.submitted < expected / 2)
    )
