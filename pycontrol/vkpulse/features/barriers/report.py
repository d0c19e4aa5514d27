"""The barrier check's part of a report."""

from msgspec import Struct

from vkpulse.analysis.analysed import AnalysedTrace
from vkpulse.analysis.results import without
from vkpulse.features.barriers.analysis import find_dependencies
from vkpulse.features.barriers.results import Dependencies
from vkpulse.features.barriers.text import show_dependencies
from vkpulse.render.page import Page


class _Keys(Struct):
    dependencies: Dependencies


def analyse(analysed: AnalysedTrace, kernels: object, narrowed: bool) -> Dependencies | None:
    """A barrier belongs to no one kernel or label."""
    return None if narrowed else find_dependencies(analysed)


def show(page: Page, found: Dependencies, detailed: bool) -> None:
    show_dependencies(page, found)


def json_keys(found: Dependencies) -> _Keys:
    return _Keys(without(found, "busy", "overlaps_nothing", "chart"))
