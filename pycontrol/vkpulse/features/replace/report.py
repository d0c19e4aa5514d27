"""The verdicts on an edited shader, in words and as JSON."""

from collections.abc import Iterator, Sequence

from msgspec import Struct

from vkpulse.analysis.analysed import AnalysedTrace
from vkpulse.analysis.results import KernelFigures
from vkpulse.analysis.shapes import shape_text
from vkpulse.analysis.verdict import CONFIDENCE, FLOOR
from vkpulse.features.replace.results import Replacement, replacements_of
from vkpulse.render.page import Page, Row
from vkpulse.render.verdicts import STYLES, change_text, floor_text, interval_text, ratio_text
from vkpulse.text import counted, duration, grid
from vkpulse.trace.tables import CheckOutcome

_MOST_DETAILS = 4


class _ReplacementKeys(Struct):
    replacement: str
    groups: tuple[int, ...] | None
    push_constants: dict[str, float]
    count: int
    original_median_ns: int | None
    median_ns: int | None
    ratio: float | None
    ratio_interval: tuple[float, float] | None
    verdict: str
    check: CheckOutcome
    detail: str | None
    timed_in: str | None
    replay_device: str | None
    applied: int | None
    render_area: tuple[int, ...] | None


class _Keys(Struct):
    replacements: list[_ReplacementKeys]


def analyse(analysed: AnalysedTrace, figures: KernelFigures) -> list[Replacement] | None:
    return replacements_of(analysed, figures.kernel) or None


def json_keys(results: list[Replacement]) -> _Keys:
    return _Keys(
        [
            _ReplacementKeys(
                replacement=result.name,
                groups=result.shape.groups,
                push_constants=result.shape.push_constants,
                count=result.shape.count,
                original_median_ns=result.original,
                median_ns=result.replaced,
                ratio=result.ratio,
                ratio_interval=result.comparison.interval,
                verdict=result.verdict,
                check=result.check,
                detail=result.detail or None,
                timed_in=result.timed_in,
                replay_device=result.replay_device or None,
                applied=result.applied,
                render_area=result.render_area,
            )
            for result in results
        ]
    )


def show(page: Page, found: list[tuple[KernelFigures, list[Replacement]]], detailed: bool) -> None:
    for kernel, results in found:
        page.gap()
        page.paragraph(finding(kernel, results, names_kernel=len(found) > 1), "bold")
        page.table(*table(results))
        page.gap()
        for detail in details(results):
            page.paragraph(detail, "yellow", bullet="! ")
    if sentences := dict.fromkeys(sentence for _, results in found for sentence in method(results)):
        page.paragraph(" ".join(sentences), "dim")


def table(results: Sequence[Replacement]) -> tuple[Row, list[Row]]:
    applies = any(result.applied is not None for result in results)

    def row(result: Replacement) -> Row:
        runs = {"program": f"{result.shape.count:,}", "replay": "replay", None: "-"}[result.timed_in]
        if applies:
            runs = "≥" * (not result.applied_is_final) + f"{result.applied or 0:,}"
        unchecked = result.check == "unchecked" and result.detail
        times = duration(result.original), duration(result.replaced)
        ratios = ratio_text(result.ratio), interval_text(result.comparison.interval)
        verdict, style = ("unchecked", "yellow") if unchecked else (result.verdict, STYLES.get(result.verdict, ""))
        return Row(_shape(result), [runs, *times, *ratios, verdict], style)

    names = ["applied" if applies else "runs", "original", "edited", "ratio", f"{CONFIDENCE:.0%} interval", "verdict"]
    return Row("Shape", names), [*map(row, results)]


def finding(kernel: KernelFigures, results: Sequence[Replacement], *, names_kernel: bool = False) -> str:
    """Whether it is right comes before whether it is faster."""
    name = results[0].name or "The replacement"
    for_kernel = f" for {kernel.title}" * names_kernel
    wrong, unchecked = ([each for each in results if each.check == check] for check in ("wrong", "unchecked"))
    if wrong:
        sentences = [f"{name} is wrong{for_kernel}{_where(wrong, results)}.", _sentence(wrong[0].detail)]
    elif not unchecked and results[0].render_area:
        sentences = [_speed(name, kernel, results)] * (results[0].applied is None)
        sentences.append(f"{'It' if sentences else name} draws the original's picture{for_kernel * (not sentences)}.")
    elif not unchecked:
        sentences = [_speed(name, kernel, results), "Its outputs match the original's."]
    elif not unchecked[0].detail:
        sentences = [f"The outputs of {name} were not checked.", _speed(name, kernel, results)]
    else:
        where = for_kernel + _where(unchecked, results)
        sentences = [f"{name} could not be checked{where}.", _sentence(unchecked[0].detail)]
        sentences += [_speed(name, kernel, results)] * (results[0].ratio is not None)
    return " ".join(filter(None, [*sentences, _applied(kernel, results)]))


def details(results: Sequence[Replacement]) -> Iterator[str]:
    """Of the shapes that have not passed, as far as the finding has not said it."""
    failed = sorted((each for each in results if each.check != "passed"), key=lambda each: each.check != "wrong")
    said = {each.detail for each in failed[:1]}
    for result in failed:
        if result.detail not in said and len(said) <= _MOST_DETAILS:
            said.add(result.detail)
            yield f"At {_shape(result)}: {result.detail.rstrip('.')}."


def method(results: Sequence[Replacement]) -> Iterator[str]:
    sources = {result.timed_in for result in results}
    in_passes = bool(results[0].render_area)
    if "program" in sources and in_passes:
        yield (
            "The two took random turns in a render pass of their own, on copies of the attachments. Times are medians "
            "of that whole pass, with its other draws."
        )
    elif "program" in sources:
        yield (
            "The two ran in random turns on the program's own data, each execution alone. Times are medians, and "
            "leave out each side's first."
        )
    if "replay" in sources:
        device = next(result.replay_device for result in results if result.timed_in == "replay")
        yield (
            f"{'Times marked as such' if 'program' in sources else 'Times'} are from a replay of one execution on "
            f"{device}, where caches may be warmer than in the program."
        )
    if sources - {None}:
        yield f"A difference within {floor_text(FLOOR)} counts as the same."
    if any(result.check != "unchecked" for result in results):
        sample = "The stored attachments were compared in a pass's 1st, 2nd, 4th, 8th... run."
        yield sample if in_passes else "Outputs were compared on a sample of each shape."
        if not any(result.applied for result in results):
            yield "The program got only the original's results."


def _shape(result: Replacement) -> str:
    return f"a pass of {grid(result.render_area)}" if result.render_area else shape_text(result.shape)


def _where(some: Sequence[Replacement], results: Sequence[Replacement]) -> str:
    if len(some) == len(results):
        return " at every shape" * (len(results) > 1)
    others = f" and {counted(len(some) - 1, 'other shape')}" if len(some) > 1 else ""
    return f" at {_shape(some[0])}{others}"


def _sentence(text: str) -> str:
    """A file's name keeps its case."""
    first = text.partition(" ")[0]
    return text and (first.capitalize() if first.isalpha() else first) + text[len(first) :].rstrip(".") + "."


def _speed(name: str, kernel: KernelFigures, results: Sequence[Replacement]) -> str:
    costliest, *others = results
    comparison = costliest.comparison
    where = f" at its costliest shape, {_shape(costliest)}" if others else ""
    if costliest.timed_in == "replay":
        where = f" on a replay{where}"
    if comparison.interval is None or comparison.ratio is None:
        if costliest.timed_in != "program":
            return f"It is unclear whether {name} is faster than {kernel.title}{where}: it ran too seldom."
        return f"{kernel.title} ran too seldom{where} to tell whether {name} is faster. Let it run ten times or more."
    if comparison.verdict == "unclear":
        sentence = f"It is unclear whether {name} is faster than {kernel.title}{where}: the times vary too much."
    elif comparison.verdict == "same":
        sentence = f"{name} takes the same time as {kernel.title}{where}."
    else:
        timed = "its render pass" if costliest.render_area else "it"
        sentence = (
            f"{name} is {comparison.verdict} than {kernel.title}{where}: {timed} takes {change_text(comparison.ratio)}."
        )
    for verdict in ("slower", "faster"):
        if verdict != comparison.verdict and (count := sum(other.verdict == verdict for other in others)):
            sentence += f" It is {verdict} at {count} of the other shapes."
    return sentence


def _applied(kernel: KernelFigures, results: Sequence[Replacement]) -> str:
    if all(result.applied is None for result in results):
        return ""
    if count := sum(result.applied or 0 for result in results):
        at_least = "" if all(result.applied_is_final for result in results) else "at least "
        return f"It was applied in {at_least}{counted(count, 'execution')}, whose results the program got."
    checks = {result.check for result in results}
    if checks == {"passed"}:
        return (
            f"It was never applied: {kernel.title} ran in no submit after its check's, "
            "or only where it cannot be replaced."
        )
    if "passed" in checks and not results[0].render_area:
        return "It was never applied: a command buffer runs as it was recorded unless all its shapes have passed."
    return "It was never applied."
