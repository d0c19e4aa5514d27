"""The part of a run that a report covers."""

from collections.abc import Iterable
from dataclasses import dataclass
from difflib import get_close_matches
from fnmatch import fnmatchcase

import numpy as np

from vkpulse.errors import VkpulseError
from vkpulse.trace.tables import NONE, Bools, Trace
from vkpulse.units import parse_time

STEADY = "steady"
FOREVER = 2**62


@dataclass(frozen=True)
class Phase:
    """Times count from the start of the trace, as in "1.5s" or "200ms"; "steady" is where start-up ends."""

    start: str | None = None
    end: str | None = None
    label: str | None = None

    @property
    def needed(self) -> tuple[str | None, str | None]:
        """What to read of a trace. A label may have been opened at any earlier time."""
        return self.start if self.label is None else None, self.end


WHOLE_RUN = Phase()


def time_window(phase: Phase, steady_from: int) -> tuple[int, int]:
    start, end = (
        default if text is None else steady_from if text == STEADY else parse_time(text)
        for text, default in ((phase.start, 0), (phase.end, FOREVER))
    )
    if start >= end and STEADY not in (phase.start, phase.end):
        raise VkpulseError("--from must be earlier than --to.", status=2)
    return start, end


def matches(name: str, pattern: str) -> bool:
    """Names such as blur[0] hold glob characters of their own. A name also matches as a report shortens it."""
    head, mark, tail = pattern.replace("...", "…").partition("…")
    return name == pattern or fnmatchcase(name, pattern) or bool(mark and name.startswith(head) and name.endswith(tail))


def nearest_names(pattern: str, names: Iterable[str]) -> str:
    return ", ".join(get_close_matches(pattern, dict.fromkeys(names), n=4, cutoff=0))


def no_kernel_matches(pattern: str, names: Iterable[str]) -> str:
    nearest = nearest_names(pattern, names)
    return f"no kernel matches '{pattern}'. " + (f"The nearest are: {nearest}." if nearest else "None ran.")


def sites_in_label(trace: Trace, pattern: str | None) -> Bools:
    """The sites inside a label whose text, or whose path such as frame/shadows, matches."""
    if pattern is None:
        return np.ones(len(trace.sites.label), bool)
    labels = trace.labels
    inside = np.zeros(len(labels.text) + 1, bool)  # the last stands for no label
    paths: list[str] = []
    for label, (parent, text) in enumerate(zip(labels.parent.tolist(), labels.text, strict=True)):
        paths.append(text if parent == NONE else f"{paths[parent]}/{text}")
        inside[label] = inside[parent] or matches(text, pattern) or matches(paths[label], pattern)
    in_passes = trace.draws.paths if trace.draws and not inside[trace.sites.label].any() else []
    if any(matches(text, pattern) for path in in_passes for text in path):
        raise VkpulseError(
            f"'{pattern}' lies inside a render pass, so it is no phase. --all has its time under Labels."
        )
    if not labels.text:
        raise VkpulseError("the program opened no debug labels around its work. Pick a phase with --from and --to.")
    if not inside.any():
        raise VkpulseError(f"no label matches '{pattern}'. The nearest are: {nearest_names(pattern, labels.text)}.")
    return inside[trace.sites.label]
