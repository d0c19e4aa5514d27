"""What `vkpulse compile` finds out. The fields are keys of --json: add to them, rename none."""

from typing import Literal

from msgspec import Struct, field

from vkpulse.children.running import Limits, Outcome
from vkpulse.features.compile.suspects import Kind, Suspect
from vkpulse.features.registers.analysis import Resources

FRONT_END = "front end"
DRIVER = "driver"
LEVELS = ("-O", "-Os")
# A compile that needs less CPU time than this is nobody's problem.
SLOW_NS = 1_000_000_000
# Each compile is timed once, so a smaller difference in CPU time may be noise.
_RATIO = 1.3
_LEAST_NS = 100_000_000

Effect = Literal["helps", "hurts", "same", "unknown"]


def optimiser_stage(level: str) -> str:
    return f"spirv-opt {level}"


def driver_stage(level: str | None) -> str:
    return f"{DRIVER} after {level}" if level else DRIVER


class Stage(Struct, frozen=True, rename={"lazy_ns": "first_use_ns"}):
    name: str
    tool: str
    outcome: Outcome
    instructions: int | None = None  # in the module that it wrote
    lazy_ns: int | None = None  # a driver's time at the first dispatch or draw
    idle_memory: int = 0  # what a driver's process held before it began

    @property
    def is_slow(self) -> bool:
        return self.outcome.cut_short or self.outcome.cpu_ns >= SLOW_NS


class Pass(Struct, frozen=True):
    name: str
    outcome: Outcome
    instructions: int | None


class Finding(Struct, frozen=True):
    kind: Kind
    function: str
    file: str | None
    line: int | None
    size: int  # instructions that it is predicted to become
    share: float  # of the shader's predicted compile effort
    cause: str
    advice: str
    trial: str = ""  # "without unrolling the loop at line 10"
    members: int | None = None  # of a copied parameter
    touched: int | None = None
    suspect: Suspect | None = None  # None where no trial is possible


class Comparison(Struct, frozen=True):
    """A slow stage, run again on a changed module."""

    stage: str
    before: Outcome
    after: Outcome

    @property
    def halves(self) -> bool | None:
        """By CPU time, which other work on the machine disturbs least. None if the runs cannot tell."""
        if self.after.done and 2 * self.after.cpu_ns <= self.before.cpu_ns:
            return True
        return False if self.before.done and (self.after.done or self.after.cut_short) else None


class Trial(Struct, frozen=True):
    findings: tuple[int, ...]  # those that were neutralised, by index
    comparisons: list[Comparison]

    @property
    def confirms(self) -> bool | None:
        verdicts = [comparison.halves for comparison in self.comparisons]
        return True if True in verdicts else None if None in verdicts else False


class HotFunction(Struct, frozen=True):
    name: str | None  # None for all of a library's code that has no symbol
    library: str
    share: float


class Investigation(Struct, rename={"subject": "shader"}):
    """It fills as the work goes on, so that an interrupted one can be reported too."""

    subject: str
    limits: Limits
    instructions: int | None = None  # as written
    predicted_instructions: int | None = None
    is_large: bool = False
    findings: list[Finding] = field(default_factory=list)
    stages: list[Stage] = field(default_factory=list)
    passes: list[Pass] = field(default_factory=list)
    hottest: list[HotFunction] = field(default_factory=list)
    trials: list[Trial] = field(default_factory=list)
    resources: list[Resources] | None = None  # None unless they were asked for and the driver finished
    notes: list[str] = field(default_factory=list)
    complete: bool = False

    def stage(self, name: str) -> Stage | None:
        return next((stage for stage in self.stages if stage.name == name), None)

    @property
    def is_slow(self) -> bool:
        return any(stage.is_slow for stage in self.stages)


def effect_on_driver(found: Investigation, level: str) -> Effect:
    plain, optimised = found.stage(driver_stage(None)), found.stage(driver_stage(level))
    if not plain or not optimised:
        return "unknown"
    before, after = plain.outcome, optimised.outcome
    if _is_faster(after, before):
        return "helps"
    if _is_faster(before, after):
        return "hurts"
    return "same" if before.done and after.done else "unknown"


def _is_faster(one: Outcome, other: Outcome) -> bool:
    comparable = one.done and (other.done or other.cut_short)
    return comparable and other.cpu_ns > max(_RATIO * one.cpu_ns, one.cpu_ns + _LEAST_NS)
