"""An investigation as JSON: the results' own fields, and what follows from them."""

from vkpulse.analysis.results import Json, joined, without
from vkpulse.children.running import Outcome
from vkpulse.features.compile.results import LEVELS, Investigation, Trial, effect_on_driver
from vkpulse.features.compile.text import trial_sentence
from vkpulse.features.registers.analysis import all_statistics


def summary_of(found: Investigation) -> Json:
    confirmed = {trial.findings: trial.confirms for trial in found.trials}
    return joined(
        {"schema": 1},
        without(found, "limits", "is_large", "findings", "resources"),
        findings=[
            joined(without(finding, "trial", "suspect"), confirmed=confirmed.get((index,)))
            for index, finding in enumerate(found.findings)
        ],
        stages=[joined(without(each, "outcome"), _run(each.outcome)) for each in found.stages],
        passes=[joined(without(each, "outcome"), _run(each.outcome)) for each in found.passes],
        optimizing={level: effect_on_driver(found, level) for level in LEVELS},
        trials=[_trial(found, trial) for trial in found.trials],
        statistics=all_statistics(found.resources or []),
        executables=found.resources or [],
    )


def _trial(found: Investigation, trial: Trial) -> Json:
    stages = [joined(name=each.stage, before=_run(each.before), after=_run(each.after)) for each in trial.comparisons]
    return joined(findings=trial.findings, stages=stages, confirmed=trial.confirms, text=trial_sentence(found, trial))


def _run(outcome: Outcome) -> Json:
    message = None if outcome.done else outcome.message or None
    run = joined(outcome, timed_out=outcome.ending == "timed_out", message=message)
    del run["status"]
    return run
