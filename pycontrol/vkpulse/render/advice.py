"""A thing to do, as the report and its features offer it."""

from collections.abc import Iterable
from typing import NamedTuple

from vkpulse.render.page import Row


class Advice(NamedTuple):
    text: str  # any figure in it must be in a table of the one-screen report
    gain: int | None = None  # the most nanoseconds that it could win in this run
    command: str = ""  # the next step; a final APP stands for the program, and TRACE for the trace
    whole_run: tuple[Row, ...] = ()  # its figures, as count and total, where they are not of the report's period


def ranked(advice: Iterable[Advice]) -> list[Advice]:
    """What has no known gain comes last, in the order given."""
    return sorted(advice, key=lambda each: -(each.gain or 0))
