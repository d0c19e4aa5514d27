"""Splits a kernel's executions by grid, and by the push constants that explain differences in time."""

import math
import struct
from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from vkpulse.analysis.arrays import ratio, stable_order, sum_by
from vkpulse.analysis.results import Shape
from vkpulse.analysis.samples import Samples
from vkpulse.text import grid, printable, size
from vkpulse.trace.ranks import distinct, numbered, quantile
from vkpulse.trace.tables import EXACT, GRID_WORDS, ROUNDED, UNKNOWN, Bools, Floats, Ints, Kernel, Trace

MOST_SHAPES = 16
_MOST_WORDS = 3
_SAMPLES_PER_VARIANT = 64
_LEAST_EXPLAINED = 0.5
_LEAST_OF_ALL = 0.1
_LEAST_F = 12.0
_LEAST_DIFFERENCE = math.log(1.25)
_LEAST_GATHERED_DIFFERENCE = math.log(2)
_LEAST_TREND = 0.7
_UNDISTURBED = 0.6  # of the executions, at least
_FEW_VALUES = 3
_WITNESSES = 3


@dataclass(frozen=True)
class _Effect:
    f_ratio: float
    gain: float  # the variation that it explains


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
    as_pushed, is_exact = words.copy(), precision == EXACT
    row_of = {variant: row for row, variant in enumerate(variants)}
    candidates = (GRID_WORDS + np.flatnonzero(np.ptp(words[:, GRID_WORDS:], axis=0))).tolist()
    if len(candidates) and kernel.summary.push_constants:
        candidates = [word for word in candidates if word - GRID_WORDS in kernel.summary.push_constants]
    for word in candidates:
        for bits in (3, 1):
            if len(distinct(words[:, word])) > MOST_SHAPES:
                words[:, word], precision[word] = _leading_bits(words[:, word], bits), ROUNDED
    telling = _telling_words(words, candidates, [samples.of(variant) for variant in variants], precision)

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
            push_values=_push_values(kernel, as_pushed[[row_of[each] for each in own]], is_exact) if key else {},
        )

    listed = ranked if len(ranked) <= MOST_SHAPES else ranked[: MOST_SHAPES - 1]
    rest = [variant for _, own in ranked[len(listed) :] for variant in own]
    return [(shape(key, own), own) for key, own in listed] + ([(shape(None, rest), rest)] if rest else [])


def _push_values(kernel: Kernel, words: Ints, is_exact: Bools) -> dict[str, float | None]:
    declared = kernel.summary.push_constants
    known = ((np.ptp(words, axis=0) == 0) & is_exact).tolist()
    values: dict[str, float | None] = {}
    for word, bits in enumerate(words[0].tolist()[GRID_WORDS:], GRID_WORDS):
        if not declared or word - GRID_WORDS in declared:
            name, value = push_constant(kernel, word, bits)
            values[name] = value if known[word] else None
    return values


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


def _telling_words(words: Ints, candidates: list[int], durations: list[Ints], precision: Ints) -> list[int]:
    """Adds words one by one while each explains most of what still varies in the logarithm of time."""
    thinned = [own[:: max(len(own) // _SAMPLES_PER_VARIANT, 1)] for own in durations if len(own)]
    if not candidates or sum(map(len, thinned)) < 3:
        return []
    words = words[[len(own) > 0 for own in durations]]
    times = np.log(np.maximum(np.concatenate(thinned), 1))
    order = np.argsort(times)
    times, variant = times[order], np.repeat(np.arange(len(thinned)), [len(own) for own in thinned])[order]

    def refined(classes: Ints, word: int) -> Ints:
        return numbered(classes << 32 | words[:, word])[1]

    classes: Ints = np.zeros(len(words), np.int64)
    for word in range(GRID_WORDS):
        classes = refined(classes, word)
    telling: list[int] = []
    explained = 0.0
    while len(telling) < _MOST_WORDS:
        effects = {}
        for word in candidates:
            finer, values = refined(classes, word), len(distinct(words[:, word]))
            effect = _effect(times, classes[variant], finer[variant], values, precision[word] == ROUNDED)
            # After a word that explains nearly everything, a counter could still "explain" a drift of the clocks.
            if effect and effect.gain > _LEAST_OF_ALL * explained:
                effects[word] = effect
        if not effects:
            break
        best = max(effects, key=lambda word: effects[word].f_ratio)
        telling.append(best)
        classes, explained = refined(classes, best), explained + effects[best].gain
    return sorted(telling)


def _effect(times: Floats, coarse: Ints, fine: Ints, values: int, gathered: bool) -> _Effect | None:
    """What splitting the coarse classes explains of the times, which are sorted; None if that is little, or chance.

    `values` is how many the word has. On a busy device, interrupted executions vary more than any push constant
    makes them, so both tests put limits on the times.
    """
    sizes = np.bincount(fine)
    freedom, left = len(times) - int(coarse.max()) - 1, len(times) - len(sizes)
    if left == freedom or left < 2:
        return None
    medians, parents = _ranked(times, fine, (sizes - 1) // 2), np.zeros(len(sizes), np.int64)
    parents[fine] = coarse
    # Among a counter's many values, some rare one will have been interrupted every time.
    witnesses = _WITNESSES if values > _FEW_VALUES else 1
    rising = np.argsort(medians)
    rising = np.repeat(rising, np.minimum(sizes, witnesses)[rising])
    top = np.maximum(np.bincount(parents[rising]) - witnesses, 0)
    lowest, highest = (_ranked(medians[rising], parents[rising], rank) for rank in (0, top))
    if (highest - lowest).max() < (_LEAST_GATHERED_DIFFERENCE if gathered else _LEAST_DIFFERENCE):
        return None
    usual = np.minimum(medians, highest[parents])[fine]
    # A counter's gathered values are stretches of the run, some of them slow. A size moves the time one way.
    if gathered and _trend(usual, fine, coarse) < _LEAST_TREND:
        return None

    # Against chance, the classes that are compared need the same limits: limits of their own would set them apart.
    bounded = np.clip(times, lowest[coarse], highest[coarse])
    noise = max(_variation(bounded, fine), 1e-9)
    f_ratio = (_variation(bounded, coarse) - noise) / (freedom - left) / (noise / left)

    reach = quantile(np.abs(times - usual), _UNDISTURBED)
    calm = np.clip(times, usual - reach, usual + reach)
    before, after = _variation(calm, coarse), _variation(calm, fine)
    tells = f_ratio > _LEAST_F and after / left < (1 - _LEAST_EXPLAINED) * before / freedom
    return _Effect(f_ratio, before - after) if tells else None


def _ranked(rising: Floats, classes: Ints, rank: Ints | int) -> Floats:
    """Each class's value of that rank, from its lowest."""
    sizes = np.bincount(classes)
    return np.take(rising, stable_order(classes)[np.cumsum(sizes) - sizes + rank])


def _trend(times: Floats, fine: Ints, coarse: Ints) -> float:
    """The part of the variation that a line through the fine classes explains. They are numbered by rising value."""
    x, y = _centred(fine.astype(float), coarse), _centred(times, coarse)
    return float(np.nansum(ratio(sum_by(coarse, x * y, 0) ** 2, sum_by(coarse, x * x, 0))) / np.sum(y * y))


def _variation(values: Floats, classes: Ints) -> float:
    return float(np.sum(_centred(values, classes) ** 2))


def _centred(values: Floats, classes: Ints) -> Floats:
    return values - np.take(ratio(sum_by(classes, values, 0), sum_by(classes, None, 0)), classes)


def word_format(kernel: Kernel, index: int) -> str:
    """Of a word of its push constants, for `struct`."""
    declared = kernel.summary.push_constants.get(index)
    return declared.kind if declared and declared.kind != "u" else "I"


def push_constant(kernel: Kernel, word: int, value: int) -> tuple[str, float]:
    index = word - GRID_WORDS
    declared = kernel.summary.push_constants.get(index)
    number = struct.unpack(word_format(kernel, index), struct.pack("I", value))[0]
    return (declared and declared.name) or f"push[{index}]", number if math.isfinite(number) else value


def shape_text(shape: Shape) -> str:
    if shape.is_rest:
        return "other shapes"
    parts = []
    if shape.groups:
        parts.append(f"{grid(shape.groups)} {'group' if shape.groups == (1, 1, 1) else 'groups'}")
    if shape.bytes:
        parts.append(size(shape.bytes))
    parts += [f"{printable(name)}={value:.10g}" for name, value in shape.push_constants.items()]
    if parts and shape.rounded:
        parts[0] = f"from {parts[0]}"
    return ", ".join(["indirect"] * shape.indirect + parts) or "any size"
