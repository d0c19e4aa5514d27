"""What a search finds. The fields are the keys of --json: add to them, rename none. Times are for one dispatch."""

import os
from dataclasses import dataclass, field
from typing import Any, Literal

from msgspec import Struct

from vkpulse.analysis.verdict import Verdict
from vkpulse.errors import VkpulseError
from vkpulse.features.tune.trial import Reason
from vkpulse.gpu.description import Grid
from vkpulse.gpu.tuning import Tuning, write_tuning

Stop = Literal["exhausted", "time", "tries", "interrupted", "crashes"]


class Rejection(Struct):
    reason: Reason
    count: int
    example: str


class ShapeResult(Struct):
    groups: Grid
    tuned_groups: Grid
    push_constants: dict[str, Any]
    share: float | None  # of the program's GPU time
    original_ns: int
    tuned_ns: int
    ratio: float
    ratio_interval: tuple[float, float] | None
    verdict: Verdict


class Choice(Struct, kw_only=True):
    """One setting. The ratio is of its time to the original's, over all shapes."""

    constants: dict[str, float]  # those that were varied, by name, else by id
    defines: dict[str, str]
    workgroup_size: Grid
    subgroup_size: int  # 0 leaves it to the driver
    changes: list[str] = []  # in words
    ratio: float = 1.0
    ratio_interval: tuple[float, float] | None = (1.0, 1.0)
    verdict: Verdict = "same"
    shapes: list[ShapeResult] = []


class KernelTuning(Struct, kw_only=True):
    name: str
    id: str = ""
    share: float | None = None  # that the lifted shapes have of the program's GPU time
    space: dict[str, list[Any]] = {}
    points: int = 0  # in that space, before any constraint
    dropped: list[str] = []  # constants that were tried, were never right, and so are no part of the space
    tried: int = 0
    rejected: int = 0  # of those tried
    rejections: list[Rejection] = []
    searched_on: list[str] = []
    unseen: list[str] = []  # the snapshots that only the finalists ran on
    stopped: Stop | None = None
    best: Choice | None = None  # the original, if nothing is faster; None if the kernel was not searched
    runner_up: Choice | None = None  # the search's best, where measuring it afresh showed no gain
    note: str = ""

    @property
    def has_gain(self) -> bool:
        return bool(self.best and self.best.verdict == "faster")


class Progress(Struct):
    kernel: str
    tried: int
    rejected: int
    best_ratio: float  # as the search measured it, which flatters it


class ProgramGain(Struct):
    """The part of the program's GPU time that applying the winners should save."""

    gain: float
    gain_interval: tuple[float, float]
    saving_ns: int
    gpu_ns: int


@dataclass(frozen=True)
class TuneResult:
    kernels: list[KernelTuning]
    program: ProgramGain | None
    seconds: float
    tuning: Tuning | None = field(repr=False)  # None if no kernel got as far as a device

    @property
    def device(self) -> str:
        return self.tuning.device.name if self.tuning else ""

    def save(self, path: str | os.PathLike[str]) -> None:
        """For `vkpulse run --tuned`."""
        if not self.tuning:
            raise VkpulseError(f"no kernel was searched, so there is nothing to write to {path}.")
        write_tuning(path, self.tuning)


def tune_json(result: TuneResult) -> dict[str, Any]:
    own = {"device": result.device, "kernels": result.kernels, "program": result.program}
    return {"schema": 1, **own, "measured_ns": round(result.seconds * 1e9)}
