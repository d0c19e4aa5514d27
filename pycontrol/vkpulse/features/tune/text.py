"""The result of a search, in words and tables."""

import shlex
from pathlib import Path
from typing import TextIO

from vkpulse.analysis.verdict import CONFIDENCE
from vkpulse.features.tune.results import Choice, KernelTuning, ShapeResult, TuneResult
from vkpulse.render.page import Page, Row
from vkpulse.render.verdicts import STYLES, change_text, interval_text, ratio_text
from vkpulse.text import clipped, counted, duration, grid, percent

_STOPS = {
    "exhausted": "none was left",
    "time": "the time was up",
    "tries": "--tries was reached",
    "interrupted": "it was interrupted",
    "crashes": "the driver kept failing",
}
_MOST_VALUES_SHOWN = 4
_LONGEST_EXAMPLE = 300


def finding(result: TuneResult) -> str:
    gains = [each for each in result.kernels if each.has_gain]
    if not any(each.best for each in result.kernels):
        return "No kernel could be searched."
    if not any(each.tried for each in result.kernels):
        is_interrupted = any(each.stopped == "interrupted" for each in result.kernels)
        return "It was interrupted before any setting was tried." if is_interrupted else "There was no setting to try."
    if all(each.rejected == each.tried for each in result.kernels):
        return "Every setting that was tried was rejected."
    if not gains and any(map(_is_unclear, result.kernels)):
        return "No setting is surely faster than the original, but noise may hide a gain. Try a longer --time."
    if not gains:
        return "Nothing is faster than the original, among the settings that were tried."
    text = f"{len(gains)} of {counted(len(result.kernels), 'kernel')} can be faster."
    if len(result.kernels) == 1 and gains[0].best:
        text = f"{gains[0].name} can take {change_text(gains[0].best.ratio)}."
    if program := result.program:
        low, high = (percent(each, 1) for each in program.gain_interval)
        text += (
            f" Expect the program to save {percent(program.gain, 1)} of its GPU time ({low} to {high}): "
            f"{duration(program.saving_ns)} of {duration(program.gpu_ns)}."
        )
    return text


def _is_unclear(kernel: KernelTuning) -> bool:
    return bool(kernel.runner_up and kernel.runner_up.verdict == "unclear")


def print_tuning(result: TuneResult, file: TextIO, output: Path | None, command: list[str] | None) -> None:
    page = Page(file, program=command or ())
    page.paragraph(finding(result), "bold")
    for kernel in sorted(result.kernels, key=lambda each: not each.has_gain):
        page.gap()
        _show(page, kernel)
    page.gap()
    if result.device:
        page.paragraph(f"Device: {result.device}. The search took {result.seconds:.1f} s.", "dim")
    if any(each.has_gain for each in result.kernels):
        page.paragraph("A winner is right on these samples, which is no proof for all data.", "dim")
        if output:
            page.suggest(f"Next: vkpulse run --tuned {shlex.quote(str(output))} -- APP")
        else:
            page.paragraph("Put the values into the source, or give -o to write a file for 'run --tuned'.", "dim")
    page.print()


def _show(page: Page, kernel: KernelTuning) -> None:
    best, share = kernel.best, f" ({percent(kernel.share)} of GPU time)" if kernel.share else ""
    verdict = "nothing is surely faster" if _is_unclear(kernel) else "nothing is faster" * bool(kernel.tried)
    verdict = change_text(best.ratio) if best and kernel.has_gain else verdict
    page.paragraph(f"{kernel.name}{share}{verdict and ': '}{verdict}", "green" if kernel.has_gain else "")
    if best and kernel.has_gain:
        for change in best.changes:
            page.paragraph(change, "bold", "  ")
        _show_shapes(page, best)
    if other := kernel.runner_up:
        page.paragraph(
            f"Measured afresh, the search's best has a ratio of {ratio_text(other.ratio)} "
            f"({interval_text(other.ratio_interval)}): {other.verdict}.",
            bullet="  ",
        )
    if kernel.note:
        page.paragraph(kernel.note, "yellow", "  ")
    if not kernel.tried:
        return
    varied = ", ".join(f"{name} {_values(values)}" for name, values in kernel.space.items())
    dropped = ", ".join(kernel.dropped)
    tried, stop = counted(kernel.tried, "setting"), _STOPS[kernel.stopped or "time"]
    page.paragraph(
        f"Tried {tried} and rejected {kernel.rejected:,}, until {stop}."
        + f" The space has {kernel.points:,}: {varied}." * bool(varied)
        + f" Other tries went to {dropped}, for which no other value was right." * bool(dropped),
        "dim",
        "  ",
    )
    for each in kernel.rejections if kernel.has_gain or not kernel.share else ():
        page.paragraph(
            f"{each.count:,} {each.reason}, such as {clipped(each.example, _LONGEST_EXAMPLE)}", "dim", "  - "
        )
    snapshots = counted(len(kernel.searched_on) + len(kernel.unseen), "snapshot")
    if kernel.has_gain and not kernel.unseen:
        page.paragraph("Right only on the data that the search used. Give a snapshot with other data.", "yellow", "  ")
    elif kernel.has_gain:
        page.paragraph(f"Right on {snapshots}, of which the search never saw {len(kernel.unseen)}.", "dim", "  ")


def _values(values: list[object]) -> str:
    return "/".join(map(str, values)) if len(values) <= _MOST_VALUES_SHOWN else f"{values[0]} to {values[-1]}"


def _show_shapes(page: Page, best: Choice) -> None:
    def cells(shape: ShapeResult) -> list[str]:
        times = duration(shape.original_ns), duration(shape.tuned_ns)
        return [
            grid(shape.tuned_groups),
            *times,
            ratio_text(shape.ratio),
            interval_text(shape.ratio_interval),
            shape.verdict,
        ]

    rows = [Row(f"  {_title(each, best.shapes)}", cells(each), STYLES.get(each.verdict, "")) for each in best.shapes]
    page.table(Row("  Grid", ["becomes", "was", "tuned", "ratio", f"{CONFIDENCE:.0%} interval", "verdict"]), rows)
    page.gap()


def _title(shape: ShapeResult, shapes: list[ShapeResult]) -> str:
    """With the push constants that tell it from others of its grid."""
    alike = [each.push_constants for each in shapes if each.groups == shape.groups]
    own = [f"{name}={value}" for name, value in shape.push_constants.items() if any(e[name] != value for e in alike)]
    return " ".join([grid(shape.groups), *own[:2]])
