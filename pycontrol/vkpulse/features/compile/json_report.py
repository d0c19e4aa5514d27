"""`vkpulse compile --json`. docs/reference/json.md describes the keys."""

from dataclasses import asdict

import msgspec

from vkpulse.children.running import Outcome
from vkpulse.features.compile.results import LEVELS, Finding, Investigation, effect_on_driver
from vkpulse.features.compile.text import trial_sentence
from vkpulse.features.registers.analysis import all_statistics

SCHEMA = 1


def compile_json(found: Investigation) -> dict[str, object]:
    return {
        "schema": SCHEMA,
        "shader": found.subject,
        "complete": found.complete,
        "instructions": found.instructions,
        "predicted_instructions": found.predicted_instructions,
        "findings": [_finding(found, index, finding) for index, finding in enumerate(found.findings)],
        "stages": [
            {"name": stage.name, "tool": stage.tool}
            | _outcome(stage.outcome)
            | {"instructions": stage.instructions, "first_use_ns": stage.lazy_ns, "idle_memory": stage.idle_memory}
            for stage in found.stages
        ],
        "passes": [
            {"name": each.name} | _outcome(each.outcome) | {"instructions": each.instructions} for each in found.passes
        ],
        "optimizing": {level: effect_on_driver(found, level) for level in LEVELS},
        "hottest": [asdict(function) for function in found.hottest],
        "trials": [
            {
                "findings": trial.findings,
                "stages": [
                    {"name": each.stage, "before": _outcome(each.before), "after": _outcome(each.after)}
                    for each in trial.comparisons
                ],
                "confirmed": trial.confirms,
                "text": trial_sentence(found, trial),
            }
            for trial in found.trials
        ],
        "statistics": all_statistics(found.resources or []),
        "executables": msgspec.to_builtins(found.resources or []),
        "notes": found.notes,
    }


def _outcome(outcome: Outcome) -> dict[str, object]:
    return {
        "ns": outcome.ns,
        "cpu_ns": outcome.cpu_ns,
        "peak_memory": outcome.peak_memory,
        "timed_out": outcome.ending == "timed_out",
        "ending": outcome.ending,
        "message": None if outcome.done else outcome.message or None,
    }


def _finding(found: Investigation, index: int, finding: Finding) -> dict[str, object]:
    keys = ("kind", "function", "file", "line", "size", "share", "cause", "advice", "members", "touched")
    confirmed = next((trial.confirms for trial in found.trials if trial.findings == (index,)), None)
    return {key: getattr(finding, key) for key in keys} | {"confirmed": confirmed}
