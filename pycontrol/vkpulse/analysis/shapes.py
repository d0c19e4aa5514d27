"""Splits a kernel's executions by grid, and by the push constants that explain differences in time."""

import math
import struct
from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from vkpulse.analysis.arrays import ratio, sum_by
from vkpulse.analysis.results import Shape
from vkpulse.analysis.samples import Samples
from vkpulse.trace.ranks import distinct
from vkpulse.trace.tables import EXACT, GRID_WORDS, ROUNDED, UNKNOWN, Floats, Ints, Kernel, Trace

MOST_SHAPES = 16
_MOST_WORDS = 3
_SAMPLES_PER_VARIANT = 64
_LEAST_EXPLAINED = 0.5
_LEAST_OF_ALL = 0.1
_LEAST_F = 12.0
_LEAST_DIFFERENCE = math.log(1.25)


@dataclass(frozen=True, eq=False)
class VariantTotals:
    count: Floats
    total: Floats
    warm_up: Floats


def find_shapes(
    trace: Trace, kernel: Kernel, variants: list[int], samples: Samples, totals: VariantTotals
) -> list[Shape]:
    """The costliest comes first, warm-up aside."""
    return [shape for shape, _ in split_variants(trace, kernel, variants, samples, totals)]


def split_variants(
    trace: Trace, kernel: Kernel, variants: list[int], samples: Samples, totals: VariantTotals
) -> list[tuple[Shape, list[int]]]:
    """Each shape, with its variants."""
    count, total, warm_up = totals.count, totals.total, totals.warm_up
    words, precision = _words_of(trace, variants)
    candidates = [word for word in range(GRID_WORDS, words.shape[1]) if np.ptp(words[:, word])]
    if len(candidates) and kernel.summary.push_constants:
        candidates = [word for word in candidates if word - GRID_WORDS in kernel.summary.push_constants]
    for word in candidates:
        for bits in (3, 1):
            if len(distinct(words[:, word])) > MOST_SHAPES:
                words[:, word], precision[word] = _leading_bits(words[:, word], bits), ROUNDED
    telling = _telling_words(words, candidates, [samples.of(variant) for variant in variants])

    columns = [*range(GRID_WORDS), *telling]
    members: dict[tuple[int, ...], list[int]] = defaultdict(list)
    for key, variant in zip(words[:, columns].tolist(), variants, strict=True):
        members[tuple(key)].append(variant)
    ranked = sorted(
        members.items(), key=lambda item: (warm_up[item[1]].sum() - total[item[1]].sum(), -count[item[1]].sum())
    )

    def shape(key: tuple[int, ...] | None, own: list[int]) -> Shape:
        known = key if key and UNKNOWN not in precision[:GRID_WORDS] else None
        has_grid = kernel.kind in ("dispatch", "trace_rays")
        return Shape(
            groups=known[:3] if known and has_grid and not known[3] else None,
            bytes=(known[0] | known[1] << 32 or None) if known and kernel.kind == "copy" else None,
            push_constants=dict(push_constant(kernel, *pair) for pair in zip(telling, key[GRID_WORDS:], strict=True))
            if key
            else {},
            indirect=bool(key and key[3]),
            rounded=key is not None and ROUNDED in precision[columns],
            is_rest=key is None,
            count=round(count[own].sum()),
            median=samples.median(own),
            total=round(total[own].sum()) or None,
            warm_total=round(total[own].sum() - warm_up[own].sum()),
        )

    listed = ranked if len(ranked) <= MOST_SHAPES else ranked[: MOST_SHAPES - 1]
    rest = [variant for _, own in ranked[len(listed) :] for variant in own]
    return [(shape(key, own), own) for key, own in listed] + ([(shape(None, rest), rest)] if rest else [])


def _leading_bits(values: Ints, bits: int) -> Ints:
    dropped = np.maximum(np.frexp(values)[1] - bits, 0)
    kept: Ints = values >> dropped << dropped
    return kept


def _words_of(trace: Trace, variants: list[int]) -> tuple[Ints, Ints]:
    """One row for each variant, and each word as coarse as the layer ever made it."""
    width = max(len(trace.variants.words[variant]) for variant in variants)
    words = np.zeros((len(variants), width), np.int64)
    precision = np.full(width, EXACT)
    for row, variant in enumerate(variants):
        own = trace.variants.words[variant]
        words[row, : len(own)] = own
        precision[: len(own)] = np.maximum(
            precision[: len(own)], np.frombuffer(trace.variants.precision[variant], np.uint8)
        )
    words[:, precision == ROUNDED] = _leading_bits(words[:, precision == ROUNDED], 3)
    words[:, precision >= UNKNOWN] = 0
    return words, precision


def _telling_words(words: Ints, candidates: list[int], durations: list[Ints]) -> list[int]:
    """Adds words one by one while each explains most of what still varies in the logarithm of time."""
    thinned = [own[:: max(len(own) // _SAMPLES_PER_VARIANT, 1)] for own in durations]
    if not candidates or sum(map(len, thinned)) < 3:
        return []
    variant = np.repeat(np.arange(len(thinned)), [len(own) for own in thinned])
    times = np.log(np.maximum(np.concatenate(thinned), 1))

    def fit(classes: Ints) -> tuple[Floats, int]:
        """Each sample's class mean, and the degrees of freedom left."""
        own = np.unique(classes, return_inverse=True)[1][variant]
        sizes = sum_by(own, None, 0)
        return ratio(sum_by(own, times, 0), sizes)[own], len(times) - int(np.count_nonzero(sizes))

    def refined(classes: Ints, word: int) -> Ints:
        return np.unique(classes << 32 | words[:, word], return_inverse=True)[1]

    classes: Ints = np.zeros(len(words), np.int64)
    for word in range(GRID_WORDS):
        classes = refined(classes, word)
    # After a word that explains nearly everything, a counter could still "explain" a drift of the clocks.
    least_gain = _LEAST_OF_ALL * float(np.sum((times - fit(classes)[0]) ** 2))
    telling: list[int] = []
    while len(telling) < _MOST_WORDS:
        means, freedom = fit(classes)
        varying = float(np.sum((times - means) ** 2))
        scores = {}
        for word in candidates:
            finer, left = fit(refined(classes, word))
            if left == freedom or left < 2 or np.ptp(finer - means) < _LEAST_DIFFERENCE:
                continue
            noise = max(float(np.sum((times - finer) ** 2)), 1e-9)
            f_ratio = (varying - noise) / (freedom - left) / (noise / left)
            if (
                f_ratio > _LEAST_F
                and varying - noise > least_gain
                and noise / left < (1 - _LEAST_EXPLAINED) * varying / freedom
            ):
                scores[word] = f_ratio
        if not scores:
            break
        telling.append(max(scores, key=scores.__getitem__))
        classes = refined(classes, telling[-1])
    return sorted(telling)


def push_constant(kernel: Kernel, word: int, value: int) -> tuple[str, float]:
    index = word - GRID_WORDS
    declared = kernel.summary.push_constants.get(index)
    code = {"f": "f", "i": "i"}.get(declared.kind if declared else "u", "I")
    number = struct.unpack(code, struct.pack("I", value))[0]
    return (declared and declared.name) or f"push[{index}]", number if math.isfinite(number) else value
