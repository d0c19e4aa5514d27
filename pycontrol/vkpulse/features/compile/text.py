"""`vkpulse compile` for a terminal: the prediction, which comes at once, and then the measurements."""

from typing import TextIO

from vkpulse.children.running import Outcome
from vkpulse.features.compile.results import (
    DRIVER,
    FRONT_END,
    LEVELS,
    Finding,
    Investigation,
    Trial,
    driver_stage,
    effect_on_driver,
    optimiser_stage,
)
from vkpulse.features.registers.report import register_details
from vkpulse.render.page import Page, Row
from vkpulse.text import counted, duration, number, percent, signal_name, size

_MOST_PASSES = 6
_LONGEST_SYMBOL = 72
_LAST_WORDS = 300
_EFFECTS = {"helps": "helps the driver", "hurts": "hurts the driver", "same": "makes no clear difference to the driver"}


def print_prediction(found: Investigation, file: TextIO) -> None:
    if found.predicted_instructions is None:
        return
    page = Page(file)
    growth = f"about {counted(found.predicted_instructions, 'instruction')} once inlined and unrolled"
    if found.findings:
        page.paragraph(f"{found.subject} grows to {growth}. The likely causes of a slow compile:", "bold")
        _findings(page, found.findings)
    elif found.is_large:
        page.paragraph(f"{found.subject} has {growth}, but no one loop, call or copy accounts for that.", "bold")
    else:
        page.paragraph(f"No loop, call or copy makes {found.subject} large: it has {growth}.", "bold")
        page.paragraph("Only timing can rule out other causes, such as hundreds of calls of sin in a row.", "dim")
    page.print()


def print_measurements(
    found: Investigation, file: TextIO, *, findings_shown: bool, all_passes: bool, assembly: bool
) -> None:
    page = Page(file)
    if found.stages:
        page.paragraph(_headline(found), "bold")
        if found.findings and not findings_shown:
            page.paragraph("That is more than its size suggests. Its largest parts are:")
            _findings(page, found.findings)
        _stages(page, found)
        _passes(page, found, all_passes)
        _hottest(page, found)
    page.gap()
    for trial in found.trials:
        page.paragraph(trial_sentence(found, trial), "bold" if trial.confirms else "")
    if found.resources is not None and (driver := found.stage(DRIVER)):
        register_details(page, found.resources, driver.tool, assembly=assembly)
    page.gap()
    for note in found.notes:
        page.paragraph(note, "yellow", bullet="! ")
    if found.complete and found.is_slow and not found.trials and any(finding.suspect for finding in found.findings):
        page.paragraph("Next: add --confirm, to compile it again without each suspect.", "dim")
    if found.stages or found.notes:
        print(file=file)
        page.print()


def trial_sentence(found: Investigation, trial: Trial) -> str:
    what = found.findings[trial.findings[0]].trial if len(trial.findings) == 1 else "with all these changes"
    results = []
    for each in trial.comparisons:
        after, before = _took(found, each.after), _took(found, each.before)
        result = f"still {after}" if after == before else f"{after} instead of {before}"
        results.append(
            result if len(trial.comparisons) == 1 and each.stage == DRIVER else f"{result} in {_named(each.stage)}"
        )
    doubt = " That saves less than half." if trial.confirms is False else ""
    return f"{what[0].upper()}{what[1:]}: {'; '.join(results)}.{doubt}"


def _took(found: Investigation, outcome: Outcome) -> str:
    if outcome.ending == "timed_out":
        return f"over {found.limits.seconds:g} s"
    if outcome.ending == "out_of_memory":
        return f"out of memory after {duration(outcome.ns)}"
    return duration(outcome.ns) if outcome.done else f"a failure after {duration(outcome.ns)}"


def _findings(page: Page, findings: list[Finding]) -> None:
    for rank, finding in enumerate(findings, 1):
        place = f", {finding.file or 'line '}{':' if finding.file else ''}{finding.line}" if finding.line else ""
        page.gap()
        page.paragraph(f"{finding.function}{place} ({percent(finding.share)} of the work)", "bold", f"{rank}. ")
        page.paragraph(finding.cause, bullet="   ")
        page.paragraph(finding.advice, "green", bullet="   ")


def _named(stage: str) -> str:
    return stage if stage.startswith("spirv-opt") else f"the {stage}"


def _headline(found: Investigation) -> str:
    if not found.is_slow:
        if broken := next((stage for stage in found.stages if not stage.outcome.done), None):
            doubt = " So nothing here bears the findings out." if found.findings else ""
            return f"No stage was slow, but {_named(broken.name)} {_ending(found, broken.outcome)}.{doubt}"
        if not found.complete or not (driver := found.stage(DRIVER)):
            return "None of the stages that were measured is slow."
        doubt = " The findings can only matter to other drivers." if found.findings else ""
        return f"It compiles quickly here: {driver.tool} takes {duration(driver.outcome.ns)}.{doubt}"
    # Of several that never ended, the first is the one that the user's own build meets.
    cut = (stage for stage in found.stages if stage.outcome.cut_short)
    alike = [driver_stage(level) for level in LEVELS if effect_on_driver(found, level) == "same"]
    distinct = (stage for stage in found.stages if stage.name not in alike)
    slowest = next(cut, None) or max(distinct, key=lambda stage: stage.outcome.cpu_ns)
    lazily = ", mostly at the first use of the pipeline" if 2 * (slowest.lazy_ns or 0) > slowest.outcome.ns else ""
    sentence = f"The slowest stage is {_named(slowest.name)}: {_took(found, slowest.outcome)}{lazily}."
    explained = found.findings or found.predicted_instructions is None
    return sentence if explained else f"{sentence} No one loop, call or copy stands out as the cause."


def _ending(found: Investigation, outcome: Outcome) -> str:
    if outcome.ending == "crashed":
        name = signal_name(-outcome.status)
        return "was killed, perhaps for lack of memory" if name == "SIGKILL" else f"crashed ({name})"
    if outcome.ending == "out_of_memory":
        return f"ran out of memory (the limit is {size(found.limits.memory)})"
    return "timed out" if outcome.ending == "timed_out" else "failed"


def _with_ending(name: str, outcome: Outcome) -> str:
    return name if outcome.done else f"{name} ({outcome.ending.replace('_', ' ')})"


def _cells(outcome: Outcome, instructions: int | None) -> list[str]:
    mark = ">" if outcome.cut_short else ""
    figures = (duration(outcome.ns), duration(outcome.cpu_ns), size(outcome.peak_memory))
    return [*(mark + figure for figure in figures), "" if instructions is None else number(instructions)]


def _stages(page: Page, found: Investigation) -> None:
    rows = []
    for stage in found.stages:
        rows.append(Row(_with_ending(stage.name, stage.outcome), _cells(stage.outcome, stage.instructions)))
        if stage.name == DRIVER and stage.lazy_ns is not None and 10 * stage.lazy_ns > stage.outcome.ns:
            rows.append(
                Row("  of that, at first use", _cells(Outcome(stage.outcome.ending, stage.lazy_ns), None)[:1], "dim")
            )
    page.table(Row("Stage", ["time", "CPU", "memory", "instructions"]), rows)
    about = [f"The front end is {front.tool}."] if (front := found.stage(FRONT_END)) else []
    if (driver := found.stage(DRIVER)) and driver.tool:
        about.append(f"The driver is {driver.tool}, with caches off; idle, its process has {size(driver.idle_memory)}.")
    page.paragraph(" ".join(about), "dim")
    page.gap()
    for stage in found.stages:
        if stage.outcome.ending not in ("done", "timed_out"):
            said, title = " ".join(stage.outcome.message.split())[-_LAST_WORDS:], _named(stage.name)
            sentence = f"{title.replace('the', 'The', 1)} {_ending(found, stage.outcome)}."
            page.paragraph(f"{sentence} It said: {said}" if said else sentence, "yellow", bullet="! ")
    for level in LEVELS:
        if sentence := _effect_sentence(found, level):
            page.paragraph(sentence, bullet="- ")


def _effect_sentence(found: Investigation, level: str) -> str:
    plain, optimised = found.stage(DRIVER), found.stage(driver_stage(level))
    optimiser = found.stage(optimiser_stage(level))
    if not plain or not optimised or not optimiser:
        return ""
    effect = effect_on_driver(found, level)
    if effect == "unknown":
        neither = not plain.outcome.done and not optimised.outcome.done
        return f"With {level} first, the driver does not finish either." if neither else ""
    if effect == "same":
        return f"{level} first {_EFFECTS[effect]}."
    after, before = (_took(found, stage.outcome) for stage in (optimised, plain))
    sentence = f"{level} first {_EFFECTS[effect]}: {after} instead of {before}."
    if (
        effect == "helps"
        and plain.outcome.done
        and optimised.outcome.after(optimiser.outcome).cpu_ns > plain.outcome.cpu_ns
    ):
        sentence += " It takes more than it saves, unless it runs at build time."
    return sentence


def _passes(page: Page, found: Investigation, all_passes: bool) -> None:
    shown = list(range(len(found.passes)))
    if not all_passes:
        if not found.is_slow:
            return
        slowest = sorted(shown, key=lambda index: -found.passes[index].outcome.cpu_ns)[:_MOST_PASSES]
        shown = sorted(slowest)
    rows = [
        Row(f"{index + 1:>2} {_with_ending(each.name, each.outcome)}", _cells(each.outcome, each.instructions))
        for index in shown
        if (each := found.passes[index])
    ]
    if rows:
        heading = "Passes of -O" if all_passes else "Slowest passes of -O (--passes: all)"
        page.table(Row(heading, ["time", "CPU", "memory", "instructions"]), rows)


def _hottest(page: Page, found: Investigation) -> None:
    def name(function: str | None, library: str) -> str:
        if function is None:
            return f"({library}, without symbols)"
        return function if len(function) <= _LONGEST_SYMBOL else function[: _LONGEST_SYMBOL - 1] + "…"

    if found.hottest:
        rows = [Row(name(each.name, each.library), [percent(each.share)]) for each in found.hottest]
        page.table(Row("The driver's hottest functions", ["share"]), rows)
