"""Finds each kernel the most readable name that its program gave away."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import PureWindowsPath

from vkpulse.spirv.summary import describe
from vkpulse.trace.tables import NONE, Kernel, Labels, Sites

SHORT_ID = 6


@dataclass(frozen=True)
class Clues:
    given: tuple[str, ...]  # the pipeline's debug names, the module's, then a command's title or a pass's label
    symbols: tuple[str, ...]  # of the arrays that held its SPIR-V
    extent: tuple[int, int]
    views: int
    formats: str


def name_kernels(kernels: list[Kernel], clues: list[Clues], sites: Sites, labels: Labels) -> None:
    enclosing: dict[int, set[str]] = defaultdict(set)
    for kernel, label in set(zip(sites.kernel.tolist(), sites.label.tolist(), strict=True)):
        enclosing[kernel].add(labels.text[label] if label != NONE else "")
    for row, (kernel, own) in enumerate(zip(kernels, clues, strict=True)):
        kernel.name = best_name(kernel, own, enclosing[row])
        kernel.other_names = other_names(kernel, own)

    # The program never chose a guessed name, so nothing is lost by making it unique.
    uses = Counter((kernel.gpu, kernel.name) for kernel in kernels if kernel.first_batches)
    for kernel, own in zip(kernels, clues, strict=True):
        if uses[kernel.gpu, kernel.name] > 1 and kernel.name not in (*own.given, kernel.entry_point):
            kernel.name, kernel.other_names = with_short_id(kernel), (kernel.name, *kernel.other_names)


def best_name(kernel: Kernel, clues: Clues, enclosing: set[str]) -> str:
    return next(name for name in _candidates(kernel, clues, enclosing) if name and name.strip())


def other_names(kernel: Kernel, clues: Clues) -> tuple[str, ...]:
    """Those that select it too: what the program gave, and the identifiers that its description replaces."""
    is_unnamed = kernel.executed and not any(clues.given) and not clues.symbols and kernel.entry_point == "main"
    names = (*clues.given, kernel.summary.telling_name if is_unnamed and not kernel.summary.source_file else None)
    return tuple(name for name in names if name and name != kernel.name)


def with_short_id(kernel: Kernel) -> str:
    return f"{kernel.name} #{kernel.id[:SHORT_ID]}"


def _candidates(kernel: Kernel, clues: Clues, enclosing: set[str]) -> Iterator[str | None]:
    yield from clues.given
    if kernel.kind == "pass":
        yield _pass_name(clues)
    if kernel.entry_point != "main":
        yield kernel.entry_point
    # Reading the SPIR-V of every kernel that a program made and never ran would take long.
    if kernel.executed:
        yield PureWindowsPath(kernel.summary.source_file or "").name
    yield from map(_without_array_suffix, clues.symbols)
    # A kernel that runs under many labels is not described by any of them.
    if len(enclosing) == 1:
        yield from enclosing
    if kernel.executed and kernel.kind == "dispatch":
        description = describe(bytes(kernel.code), kernel.entry_point, tuple(kernel.specialization.items()))
        # With no identifier to go by, it is only a hint.
        yield description and description + f" #{kernel.id[:SHORT_ID]}" * (not kernel.summary.telling_name)
    if kernel.executed:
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


def _without_array_suffix(symbol: str) -> str:
    return re.sub(r"(_(data|spv|spirv|code|bin))+$", "", symbol)
