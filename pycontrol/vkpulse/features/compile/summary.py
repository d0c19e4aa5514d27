"""The result of `vkpulse compile`. Its fields are the keys of --json: add to them, rename none."""

from msgspec import Struct, convert

from vkpulse.children.running import Ending
from vkpulse.executables import Value
from vkpulse.features.compile.results import LEVELS, Effect, HotFunction, Investigation, effect_on_driver
from vkpulse.features.compile.suspects import Kind
from vkpulse.features.compile.text import trial_sentence
from vkpulse.features.registers.analysis import Resources, all_statistics


class RunSummary(Struct, kw_only=True):
    ns: int
    cpu_ns: int
    peak_memory: int
    timed_out: bool = False
    ending: Ending
    message: str | None  # what a run that did not succeed printed

    def __post_init__(self) -> None:
        self.timed_out = self.ending == "timed_out"
        self.message = None if self.ending == "done" else self.message or None


class PassSummary(RunSummary):
    name: str
    instructions: int | None


class StageSummary(PassSummary):
    tool: str
    first_use_ns: int | None
    idle_memory: int


class FindingSummary(Struct):
    kind: Kind
    function: str
    file: str | None
    line: int | None
    size: int
    share: float
    cause: str
    advice: str
    members: int | None
    touched: int | None
    confirmed: bool | None


class ComparisonSummary(Struct):
    name: str
    before: RunSummary
    after: RunSummary


class TrialSummary(Struct):
    findings: list[int]
    stages: list[ComparisonSummary]
    confirmed: bool | None
    text: str


class CompileSummary(Struct, kw_only=True):
    schema: int = 1
    shader: str
    complete: bool
    instructions: int | None
    predicted_instructions: int | None
    findings: list[FindingSummary]
    stages: list[StageSummary]
    passes: list[PassSummary]
    optimizing: dict[str, Effect]
    hottest: list[HotFunction]
    trials: list[TrialSummary]
    statistics: dict[str, Value]
    executables: list[Resources]
    notes: list[str]


def summary_of(found: Investigation) -> CompileSummary:
    """Fields are taken by name, and those that the summary lacks are left out."""
    confirmed = {trial.findings: trial.confirms for trial in found.trials}
    derived = {
        "shader": found.subject,
        "findings": [vars(each) | {"confirmed": confirmed.get((index,))} for index, each in enumerate(found.findings)],
        "stages": [vars(each) | vars(each.outcome) | {"first_use_ns": each.lazy_ns} for each in found.stages],
        "passes": [vars(each) | vars(each.outcome) for each in found.passes],
        "optimizing": {level: effect_on_driver(found, level) for level in LEVELS},
        "trials": [
            {
                "findings": trial.findings,
                "stages": [vars(each) | {"name": each.stage} for each in trial.comparisons],
                "confirmed": trial.confirms,
                "text": trial_sentence(found, trial),
            }
            for trial in found.trials
        ],
        "statistics": all_statistics(found.resources or []),
        "executables": found.resources or [],
    }
    return convert(vars(found) | derived, CompileSummary, from_attributes=True)
