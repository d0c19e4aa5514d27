"""An explanation with its roofline in SVG: as a page without scripts, or as a part of a trace's page."""

from typing import NamedTuple

from vkpulse.export.html.blocks import Block, Sections, blocks_of, sections_of
from vkpulse.export.html.templates import render
from vkpulse.features.explain.results import Explanation
from vkpulse.features.explain.roofline import Roofline, legend, power_of_ten, roofline_of
from vkpulse.features.explain.text import show_details, show_findings

_LEFT, _TOP, _WIDTH, _HEIGHT = 70, 20, 640, 300


class Mark(NamedTuple):
    label: str
    x: float
    y: float


class Segment(NamedTuple):
    start: Mark
    end: Mark


class ExplanationView(NamedTuple):
    explanation: Explanation
    findings: list[Block]
    sections: Sections
    across: list[Mark]
    up: list[Mark]
    roofs: list[Segment]
    point: Mark | None
    box: tuple[int, int, int, int] = (_LEFT, _TOP, _WIDTH, _HEIGHT)


def explanation_page(explanation: Explanation) -> bytes:
    return render("explanation.html.jinja", view=explanation_view(explanation))


def explanation_view(explanation: Explanation) -> ExplanationView:
    roofline = roofline_of(explanation)
    (left, right), (low, high) = roofline.across, roofline.up
    return ExplanationView(
        explanation=explanation,
        findings=blocks_of(show_findings, explanation),
        sections=sections_of(show_details, explanation, everything=True),
        across=[_mark(roofline, power_of_ten(each), 10**each, 10**low) for each in range(left, right + 1)],
        up=[_mark(roofline, power_of_ten(each), 10**left, 10**each) for each in range(low, high + 1)],
        roofs=_roofs(roofline),
        point=roofline.point and _mark(roofline, explanation.kernel, *roofline.point),
    )


def _roofs(roofline: Roofline) -> list[Segment]:
    least, most = (10.0**each for each in roofline.across)
    top, steepest = max(roofline.ceilings.values()), max(roofline.slopes.values())
    ends = [((least, least * slope), (top / slope, top)) for slope in roofline.slopes.values()]
    ends += [((ceiling / steepest, ceiling), (most, ceiling)) for ceiling in roofline.ceilings.values()]
    return [
        Segment(_mark(roofline, label, *start), _mark(roofline, label, *end))
        for label, (start, end) in zip(legend(roofline), ends, strict=True)
    ]


def _mark(roofline: Roofline, label: str, intensity: float, operations: float) -> Mark:
    x, y = roofline.place(intensity, operations)
    return Mark(label, round(_LEFT + x * _WIDTH, 1), round(_TOP + (1 - y) * _HEIGHT, 1))
