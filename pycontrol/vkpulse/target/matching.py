"""Answers a program's question which of its work is meant, by the names that a report would use."""

import struct
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, islice

import numpy as np

from vkpulse import _decoder
from vkpulse.analysis.kernels import has_id
from vkpulse.analysis.phase import matches, nearest_names, no_kernel_matches
from vkpulse.analysis.shapes import push_constant, word_format
from vkpulse.errors import VkpulseError
from vkpulse.target.selector import Selector
from vkpulse.text import grid
from vkpulse.trace.definitions import merge_gpus, merge_kernels, read_variants
from vkpulse.trace.naming import Clues, best_name, other_names, with_short_id
from vkpulse.trace.qt import item_of
from vkpulse.trace.records import listed_records, stream_header, without_modules
from vkpulse.trace.tables import EXACT, GRID_WORDS, NONE, ROUNDED, Kernel

_MOST_REMEMBERED = 4096
_SHAPES_LISTED = 6


@dataclass(frozen=True)
class _Variant:
    kernel: Kernel
    clues: Clues
    words: tuple[int, ...]
    precision: bytes


class Matcher:
    """For one process."""

    def __init__(self, selector: Selector) -> None:
        self._selector = selector
        self._chunks = bytearray()
        self._modules: dict[int, bytes] = {}
        self._variants: dict[int, _Variant] = {}
        self._kernels: list[tuple[Kernel, Clues]] = []
        self._is_stale = False
        self._first_labels: dict[str, str] = {}
        # What was seen, as far as it came near the selector, for when nothing matches.
        self.names: dict[str, None] = {}
        self.labels: dict[str, None] = {}
        self.shapes: dict[str, None] = {}
        self.found_kernel = False
        self._meant: set[int] = set()

    def define(self, chunks: bytes) -> None:
        self._chunks += without_modules(chunks, self._modules)
        self._is_stale |= bool(chunks)

    def is_meant(self, variant_id: int, labels: Sequence[str]) -> bool:
        if (variant := self._variant(variant_id)) is None:
            return False
        label = labels[-1] if labels else ""
        self._first_labels.setdefault(variant.kernel.id, label)
        if not self._has_name(variant.kernel, variant.clues, label):
            return False
        self.found_kernel = True
        if meant := self._is_in_label(labels) and self._has_shape(variant):
            self._meant.add(variant_id)
        return meant

    def counts_several(self) -> bool:
        """Whether kernels of different names were counted together."""
        return len({kernel.name for kernel in map(self.kernel_of, self._meant) if kernel}) > 1

    def kernel_of(self, variant_id: int) -> Kernel | None:
        variant = self._variant(variant_id)
        return _named(variant.kernel, variant.clues, self._first_labels.get(variant.kernel.id, "")) if variant else None

    def words_of(self, variant_id: int) -> tuple[tuple[int, int], ...]:
        """Each with its precision."""
        variant = self._variant(variant_id)
        return tuple(zip(variant.words, variant.precision, strict=True)) if variant else ()

    def knows_kernel(self) -> bool:
        """Whether the program has such a kernel, though it may not be running it."""
        self._decode()
        return self.found_kernel or any(self._has_name(kernel, clues, "") for kernel, clues in self._kernels)

    def _has_name(self, kernel: Kernel, clues: Clues, label: str) -> bool:
        # Whether the label will give the kernel its name depends on where else it runs, which nobody knows yet.
        guesses = [_named(kernel, clues, label), _named(kernel, clues, "")]
        # Only the names of threads tell a report that the program is Qt's, and those are not sent here.
        if self._selector.kernel.startswith("Qt") and (item := item_of(kernel)):
            guesses.append(_named(replace(kernel, item=item), clues, ""))
        names = [*(guess.name for guess in guesses), *map(with_short_id, guesses), *guesses[1].other_names]
        _remember(self.names, guesses[0].name)
        pattern = self._selector.kernel
        return any(matches(name, pattern) for name in names) or has_id(kernel, pattern)

    def _is_in_label(self, labels: Sequence[str]) -> bool:
        if (pattern := self._selector.label) is None:
            return True
        for label in labels:
            _remember(self.labels, label)
        return any(matches(text, pattern) for text in (*labels, *accumulate(labels, "{}/{}".format)))

    def _has_shape(self, variant: _Variant) -> bool:
        if not self._selector.has_shape:
            return True
        if self._selector.shapes:
            return (variant.kernel.shader_id, variant.words) in self._selector.shapes
        _remember(self.shapes, self._describe(variant))
        uncertain = False
        for index, wanted in self._wanted_words(variant.kernel):
            if wanted is None or index >= len(variant.words):
                return False
            precision = variant.precision[index]
            dropped = 0 if precision == EXACT else max(wanted.bit_length() - 3, 0) if precision == ROUNDED else 32
            if wanted >> dropped << dropped != variant.words[index]:
                return False
            uncertain |= dropped > 0
        if uncertain:
            raise VkpulseError(
                f"{self._selector} cannot be found: the kernel runs with so many different arguments that the layer "
                "no longer tells them apart. Choose by --label or --nth instead."
            )
        return True

    def _wanted_words(self, kernel: Kernel) -> Iterator[tuple[int, int | None]]:
        """Each word's index and value; None where the kernel cannot have it."""
        if groups := self._selector.groups:
            yield from enumerate((*groups, 1, 1)[:3])
        for name, value in self._selector.push_constants.items():
            index = _push_index(kernel, name)
            code = word_format(kernel, index)
            try:
                number = value if code == "f" or value != int(value) else int(value)
                word = int.from_bytes(struct.pack(f"<{code}", number), "little")
            except (struct.error, OverflowError, ValueError):
                word = None
            yield GRID_WORDS + index, word if index != NONE else None

    def _describe(self, variant: _Variant) -> str:
        parts = ["indirect" if variant.words[3] & _decoder.INDIRECT else f"{grid(variant.words[:3])} groups"]
        for name in self._selector.push_constants:
            index = _push_index(variant.kernel, name)
            if index == NONE or GRID_WORDS + index >= len(variant.words):
                names = [each.name for each in variant.kernel.summary.push_constants.values() if each.name]
                parts.append(f"no {name}" + (f" (it has {', '.join(names)})" if names and index == NONE else ""))
            else:
                _, value = push_constant(variant.kernel, GRID_WORDS + index, variant.words[GRID_WORDS + index])
                parts.append(f"{name}={value:.10g}")
        return ", ".join(parts)

    def _variant(self, variant_id: int) -> _Variant | None:
        self._decode()
        return self._variants.get(variant_id)

    def _decode(self) -> None:
        if not self._is_stale:
            return
        self._is_stale = False
        chunks = bytes(self._chunks)
        try:
            records = listed_records(_decoder.decode(stream_header(len(chunks)) + chunks))
        except ValueError as error:
            raise VkpulseError(f"cannot read the program's records: {error}. Restart it.") from None
        never_ran = np.full(len(records["Kernel"].rows), NONE)
        kernels, clues, rows = merge_kernels(records, merge_gpus(records["Device"])[1], never_ran, self._modules)
        variants = read_variants(records["Variant"], rows)
        self._kernels = list(zip(kernels, clues, strict=True))
        ids = records["Variant"].rows["id"].tolist()
        self._variants = {
            id_: _Variant(kernels[row], clues[row], words, precision)
            for id_, row, words, precision in zip(ids, variants.kernel, variants.words, variants.precision, strict=True)
            if len(precision) == len(words) >= GRID_WORDS
        }


def why_no_match(selector: Selector, matchers: Sequence[Matcher]) -> str:
    if not any(matcher.found_kernel for matcher in matchers):
        if any(matcher.knows_kernel() for matcher in matchers):
            return f"the program has the kernel '{selector.kernel}', but was not seen to run it. Choose one that runs."
        return no_kernel_matches(selector.kernel, (name for matcher in matchers for name in matcher.names))
    if not selector.conditions:
        return f"the program ended before {selector} was seen to run. If you gave --nth, give a lower one."
    if shapes := dict.fromkeys(shape for matcher in matchers for shape in matcher.shapes):
        listed = "; ".join(islice(shapes, _SHAPES_LISTED)) + ("; and more" if len(shapes) > _SHAPES_LISTED else "")
        return f"'{selector.kernel}' never ran {selector.conditions}. It ran with: {listed}."
    nearest = nearest_names(selector.label or "", (label for matcher in matchers for label in matcher.labels))
    remedy = f"The nearest labels are: {nearest}." if nearest else "No debug label was open around it."
    return f"'{selector.kernel}' never ran {selector.conditions}. {remedy}"


def _named(kernel: Kernel, clues: Clues, label: str) -> Kernel:
    running = replace(kernel, executed=1)
    running.name = best_name(running, clues, {label})
    return replace(kernel, name=running.name, other_names=other_names(running, clues))


def _push_index(kernel: Kernel, name: str) -> int:
    """Of a push constant's word, or NONE. A word with no name is called push[INDEX]."""
    declared = kernel.summary.push_constants
    index = next((index for index, constant in declared.items() if constant.name == name), NONE)
    if index == NONE and (digits := name.removeprefix("push[").removesuffix("]")).isdecimal():
        index = int(digits)
    return index


def _remember(seen: dict[str, None], text: str) -> None:
    if len(seen) < _MOST_REMEMBERED:
        seen[text] = None
