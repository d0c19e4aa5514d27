"""The verdict on a replacement shader, for the terminal and as JSON."""

from typing import Any

from vkpulse.analysis.results import KernelResult, Replacement
from vkpulse.analysis.verdict import CONFIDENCE, FLOOR
from vkpulse.features.profile.findings import shape_text
from vkpulse.render.page import Page, Row
from vkpulse.render.verdicts import STYLES, change_text, floor_text, interval_text, ratio_text
from vkpulse.text import duration


def replacement_details(page: Page, kernel: KernelResult) -> None:
    page.gap()
    page.paragraph(_finding(kernel), "bold")
    page.table(
        Row("Shape", ["runs", "original", "edited", "ratio", f"{CONFIDENCE:.0%} interval", "verdict"]),
        [
            Row(
                shape_text(result.shape),
                [
                    f"{result.shape.count:,}",
                    duration(result.original),
                    duration(result.replaced),
                    ratio_text(result.comparison.ratio),
                    interval_text(result.comparison.interval),
                    result.comparison.verdict,
                ],
                STYLES.get(result.comparison.verdict, ""),
            )
            for result in kernel.replacements
        ],
    )
    page.gap()
    page.paragraph(
        "The two ran in random turns on the program's own data, each execution alone. Times are medians, and leave out "
        f"each side's first. A difference within {floor_text(FLOOR)} counts as the same. "
        "The program got the replacement's results whenever that ran; they were not compared.",
        "dim",
    )


def _finding(kernel: KernelResult) -> str:
    costliest, *others = kernel.replacements
    name, comparison = costliest.name or "The replacement", costliest.comparison
    where = f" at its costliest shape, {shape_text(costliest.shape)}" if others else ""
    if comparison.interval is None or comparison.ratio is None:
        return f"{kernel.title} ran too seldom{where} to tell whether {name} is faster. Let it run ten times or more."
    if comparison.verdict == "unclear":
        sentence = f"It is unclear whether {name} is faster than {kernel.title}{where}: the times vary too much."
    elif comparison.verdict == "same":
        sentence = f"{name} takes the same time as {kernel.title}{where}."
    else:
        sentence = (
            f"{name} is {comparison.verdict} than {kernel.title}{where}: it takes {change_text(comparison.ratio)}."
        )
    for verdict in ("slower", "faster"):
        if verdict != comparison.verdict and (count := sum(other.comparison.verdict == verdict for other in others)):
            sentence += f" It is {verdict} at {count} of the other shapes."
    return sentence


def replacement_json(kernel: KernelResult, result: Replacement) -> dict[str, Any]:
    shape, comparison = result.shape, result.comparison
    return {
        "name": kernel.kernel.name,
        "id": kernel.kernel.id,
        "replacement": result.name,
        "groups": shape.groups and list(shape.groups),
        "push_constants": shape.push_constants,
        "count": shape.count,
        "original_median_ns": result.original,
        "median_ns": result.replaced,
        "ratio": comparison.ratio,
        "ratio_interval": comparison.interval and list(comparison.interval),
        "verdict": comparison.verdict,
    }
