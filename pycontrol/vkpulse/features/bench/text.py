"""A comparison of shaders, in words and as a table."""

from typing import Any, TextIO

from vkpulse.analysis.verdict import CONFIDENCE
from vkpulse.features.bench.results import BenchResult, ResourceResult, VariantResult
from vkpulse.render.page import Page, Row
from vkpulse.render.verdicts import STYLES, change_text, floor_text, interval_text, ratio_text
from vkpulse.text import counted, duration, grid, number, size, workgroups

_MOST_WARNINGS = 8


def finding(result: BenchResult) -> str:
    baseline = result.baseline
    failed = [each for each in result.variants if each.verdict == "failed"]
    others = [each for each in result.variants if each.verdict not in ("baseline", "failed")]
    wrong = [each for each in others if each.verdict == "wrong"]
    unlike = [each for each in others if not each.is_candidate and each.verdict != "wrong"]
    candidates = [each for each in others if each.is_candidate]
    sentences = [f"{_names(failed)} failed to run."] if failed else []
    if result.self_check and len(result.variants) == 1:
        sentences.append(result.self_check.text)
    if wrong:
        reference = f"those of {baseline.name}" if not unlike else "those of the baseline or the sweep's first variant"
        own = "are wrong: their" if len(wrong) > 1 else "is wrong: its"
        sentences.append(f"{_names(wrong)} {own} outputs differ from {reference}.")
    if unlike:
        verb = "compute" if len(unlike) > 1 else "computes"
        sentences.append(f"{_names(unlike)} {verb} something else: the outputs differ from those of {baseline.name}.")
    if result.snapshot and (right := [each for each in candidates if each.outputs_match]):
        sentences.append(f"{_names(right)} {'are' if len(right) > 1 else 'is'} right on this snapshot.")
    if candidates or not others:
        sentences.append(_speed(result, candidates))
    elif len(others) == 1 and unlike:
        sentences.append(_speed(result, unlike))
    return " ".join(sentences)


def _names(variants: list[VariantResult]) -> str:
    if len(variants) > 2:
        return f"{variants[0].name} and {len(variants) - 1} more"
    return " and ".join(variant.name for variant in variants)


def _speed(result: BenchResult, others: list[VariantResult]) -> str:
    baseline = result.baseline
    best, floor = result.best, floor_text(result.floor)
    if not others:
        return f"{baseline.name} takes {duration(baseline.median_ns)}."
    if len(others) == 1:
        [other] = others
        if other.verdict == "same":
            return f"{other.name} and {baseline.name} are the same, within {floor}."
        if other.verdict != "unclear":
            return f"{other.name} is {other.verdict} than {baseline.name}: it takes {change_text(other.ratio)}."
        if result.stopped == "tight":
            return (
                f"Unclear: {other.name} and {baseline.name} may or may not differ by more than {floor}. "
                "Measuring for longer would not tell."
            )
        return f"Unclear: noise hides any difference between {other.name} and {baseline.name}. Try a longer --time."
    if len(result.rivals) == len(others):
        return "No variant is surely better than any other." if _none_differs(others) else f"{best.name} may be best."
    text = f"The best is {best.name}"
    text += f": it takes {change_text(best.ratio)} than {baseline.name}." if best.verdict == "faster" else "."
    return text + (f" Not surely slower: {', '.join(result.rivals)}." if result.rivals else "")


def _none_differs(variants: list[VariantResult]) -> bool:
    return not any(variant.verdict in ("faster", "slower") for variant in variants)


def print_bench(result: BenchResult, file: TextIO, next_step: str = "") -> None:
    page = Page(file)
    page.paragraph(finding(result), "bold")
    columns = [_cells(variant, result) for variant in result.variants]
    rows = [
        Row(variant.name, list(cells.values()), STYLES.get(variant.verdict.replace("failed", "wrong"), ""))
        for variant, cells in zip(result.variants, columns, strict=True)
    ]
    page.table(Row("Variant", list(columns[0])), rows)
    page.gap()
    for warning in (each for each in result.warnings[:_MOST_WARNINGS] if each not in finding(result)):
        page.paragraph(warning, "yellow", "! ")
    if len(result.warnings) > _MOST_WARNINGS:
        page.paragraph(f"--json lists {len(result.warnings) - _MOST_WARNINGS} more warnings.", "yellow", "! ")
    if not result.snapshot and any(variant.verdict == "wrong" for variant in result.variants):
        page.paragraph("If they are meant to differ, give --tolerance or --no-check.", "yellow", "! ")
    page.gap()
    for line in _set_up(result):
        page.paragraph(line, "dim")
    if next_step:
        page.gap()
        page.suggest(next_step)
    page.print()


def _cells(variant: VariantResult, result: BenchResult) -> dict[str, str]:
    is_timed = variant.verdict != "failed"
    cells = {"median": duration(variant.median_ns if is_timed else None)}
    if any(each.bytes_per_second for each in result.variants):
        cells["speed"] = f"{size(variant.bytes_per_second)}/s" if variant.bytes_per_second else "-"
    if any(each.items_per_second for each in result.variants):
        cells["items/s"] = number(round(variant.items_per_second)) if variant.items_per_second else "-"
    if len(result.variants) > 1:
        candidates = sum(each.is_candidate for each in result.variants)
        is_best = len(result.variants) > 2 and variant is result.best and len(result.rivals) < candidates - 1
        cells["ratio"] = ratio_text(variant.ratio if is_timed else None)
        cells[f"{CONFIDENCE:.0%} interval"] = (
            "" if variant.verdict == "baseline" else interval_text(variant.ratio_interval)
        )
        cells["verdict"] = "best, " * is_best + variant.verdict
    return cells


def _set_up(result: BenchResult) -> list[str]:
    grids = dict.fromkeys(workgroups(each.groups, each.workgroup_size) for each in result.variants)
    lines = [f"Device: {result.device}", f"Grid: {'; '.join(grids)}"]
    if result.program_ns:
        lines.append(f"In the program: {duration(result.program_ns)} alone")
    if result.resources:
        lines.append("Bindings: " + "; ".join(dict.fromkeys(map(_resource, result.resources))))
    if result.values:
        lines.append("Values: " + " ".join(f"{name}={_value(value)}" for name, value in result.values.items()))
    if len(result.variants) > 1 and (not result.checked or result.tolerance is not None):
        lines.append(f"Outputs: compared within {result.tolerance:g}" if result.checked else "Outputs: not compared")
    batch = max(variant.batch for variant in result.variants)
    method = f"Method: {counted(result.rounds, 'round')}{' in random order' * (len(result.variants) > 1)}"
    method += f", batches of up to {batch}" * (batch > 1) + f", {'cold' if result.cold else 'warm'} caches. "
    reason = "more would add little" if result.stopped == "tight" else "time was up"
    method += f"Stopped after {result.seconds:.1f} s: {reason}."
    return [*lines, method + f" The floor is {floor_text(result.floor)}." * (len(result.variants) > 1)]


def _resource(resource: ResourceResult) -> str:
    amount = grid(resource.extent) if resource.extent else size(resource.bytes)
    is_plain = resource.fill == "recorded" or (resource.kind, resource.fill) == ("uniform buffer", "zeros")
    content = "" if is_plain else f" {resource.fill}"
    return f"{resource.binding} {amount}{content}{', restored' * resource.restored}"


def _value(value: Any) -> str:
    if isinstance(value, list):
        return ",".join(map(_value, value if len(set(value)) > 1 else value[:1]))
    return f"{value:g}" if isinstance(value, float) else str(value)
