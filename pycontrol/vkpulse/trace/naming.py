"""Finds each kernel the most readable name that its program gave away."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import PureWindowsPath

from vkpulse.spirv.summary import describe
from vkpulse.trace.qt import is_qt, item_of
from vkpulse.trace.ranks import distinct
from vkpulse.trace.tables import NONE, Kernel, Trace

SHORT_ID = 6


@dataclass(frozen=True)
class Clues:
    given: tuple[str, ...]  # the pipeline's debug names, the module's, then a command's title or a pass's label
    symbols: tuple[str, ...]  # of the arrays that held its SPIR-V
    extent: tuple[int, int]
    views: int
    formats: str


def name_kernels(trace: Trace, clues: list[Clues]) -> None:
    kernels, sites, labels = trace.kernels, trace.sites, trace.labels
    enclosing: dict[int, set[str]] = defaultdict(set)
    for kernel, label in set(zip(sites.kernel.tolist(), sites.label.tolist(), strict=True)):
        enclosing[kernel].add(labels.text[label] if label != NONE else "")
    if trace.draws:
        counts, paths = trace.draws.counts, trace.draws.paths
        for key in distinct(counts.label * len(kernels) + counts.kernel).tolist():
            enclosing[key % len(kernels)].add("".join(paths[key // len(kernels)][-1:]))
    in_qt = bool(trace.frames and is_qt(trace.frames.threads.name))
    for row, (kernel, own) in enumerate(zip(kernels, clues, strict=True)):
        kernel.item = item_of(kernel) if in_qt else None
        kernel.name = best_name(kernel, own, enclosing[row])
        kernel.other_names = other_names(kernel, own)

    # The program never chose a guessed name, so nothing is lost by making it unique.
    used = (each for each in kernels if each.first_batches or (each.stages and (each.executed or not trace.draws)))
    uses = Counter((kernel.gpu, kernel.name) for kernel in used)
    for kernel, own in zip(kernels, clues, strict=True):
        if uses[kernel.gpu, kernel.name] > 1 and kernel.name not in (*own.given, kernel.entry_point):
            kernel.name, kernel.other_names = with_short_id(kernel), (kernel.name, *kernel.other_names)


def best_name(kernel: Kernel, clues: Clues, enclosing: set[str]) -> str:
    return next(name for name in _candidates(kernel, clues, enclosing) if name and name.strip())


def other_names(kernel: Kernel, clues: Clues) -> tuple[str, ...]:
    """Those that select it too: what the program gave, and the identifiers that its description replaces."""
    is_unnamed = kernel.executed and not any(clues.given) and not clues.symbols and kernel.entry_point == "main"
    names = (*clues.given, kernel.summary.telling_name if is_unnamed and not kernel.summary.source_file else None)
    without_id = kernel.name.removesuffix(f" #{kernel.id[:SHORT_ID]}")
    return tuple(name for name in (*names, without_id) if name and name != kernel.name)


def with_short_id(kernel: Kernel) -> str:
    return f"{kernel.name} #{kernel.id[:SHORT_ID]}"


def _candidates(kernel: Kernel, clues: Clues, enclosing: set[str]) -> Iterator[str | None]:
    yield from map(_without_placeholder, clues.given)
    if kernel.kind == "pass":
        yield _pass_name(clues)
    if kernel.entry_point != "main":
        yield kernel.entry_point
    # Reading the SPIR-V of every kernel that a program made and never ran would take long.
    if kernel.is_used:
        yield PureWindowsPath(kernel.summary.source_file or "").name
    yield from map(_without_array_suffix, clues.symbols)
    if kernel.item:
        yield f"Qt Quick {kernel.item}"
    # A kernel that runs under many labels is not described by any of them.
    if len(enclosing) == 1:
        yield from enclosing
    if kernel.is_used:
        yield kernel.summary.function_name
    if kernel.executed and kernel.kind == "dispatch":
        description = describe(bytes(kernel.code), kernel.entry_point, tuple(kernel.specialization.items()))
        # With no identifier to go by, it is only a hint.
        yield description and description + f" #{kernel.id[:SHORT_ID]}" * (not kernel.summary.telling_name)
    if kernel.is_used:
        yield kernel.summary.telling_name
    if kernel.kind == "draw":
        yield f"graphics pipeline {kernel.id[:SHORT_ID]}"
    yield kernel.id[:SHORT_ID]


def _pass_name(clues: Clues) -> str:
    formats = clues.formats.split()
    parts = [
        "pass",
        "{}x{}".format(*clues.extent) if any(clues.extent) else "",
        formats[0] if formats else "",
        f"+{len(formats) - 1}" if len(formats) > 1 else "",
        f"({clues.views.bit_count()} views)" if clues.views.bit_count() > 1 else "",
    ]
    return " ".join(filter(None, parts))


def _without_placeholder(name: str) -> str:
    """A library may say in a debug name that it was given none, and quote what it knows instead."""
    return re.sub(r'(?i)^unnamed\b[^"]*"([^"]+)"\W*$', r"\1", name)


def _without_array_suffix(symbol: str) -> str:
    return re.sub(r"(_(data|spv|spirv|code|bin))+$", "", symbol)
