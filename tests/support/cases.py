"""What each scenario in tests/programs/scenarios does on the GPU."""

from collections import Counter
from dataclasses import dataclass, field

from support.running import Runner

PASS = "<pass>"
"""Stands for any render pass: the scenarios do not name theirs."""

IMAGE_BYTES = 4096

_MADE_UP_QUEUES = {
    "queues": ("many-queues", "stays-cpu"),
    "pending-on-two-queues": ("many-queues", "stays-cpu"),
    "transfer-queue": ("transfer-only",),
}


@dataclass(frozen=True)
class Case:
    scenario: str
    submits: int
    work: tuple[str, ...]
    """The name of every execution, in the order that the program's barriers impose."""
    draws: int = 0
    copied: dict[str, int] = field(default_factory=dict)
    """Total bytes, by the name of the copy."""
    one_queue: bool = True
    """Whether all the work is on one queue, from one thread. Otherwise it has no order."""

    def faults_for(self, runner: Runner) -> tuple[str, ...]:
        """The fault layer makes up the queues that lavapipe lacks."""
        return _MADE_UP_QUEUES.get(self.scenario, ()) if runner.is_lavapipe else ()

    @property
    def counts(self) -> dict[str, int]:
        return dict(Counter(self.work))

    def __str__(self) -> str:
        return self.scenario.replace(" ", "/")


def _workers(scenario: str, workers: int) -> Case:
    work = tuple(name for worker in range(workers) for name in ("shared", f"worker{worker}") * 10)
    return Case(scenario, 10 * workers, work, one_queue=False)


def _pass(scenario: str, draws: int, views: int = 1, work: tuple[str, ...] = (PASS,)) -> Case:
    readback = "copy image to buffer"
    return Case(scenario, 4, (*work, readback) * 3, draws=3 * draws, copied={readback: 3 * views * IMAGE_BYTES})


def _buffer_copies(scenario: str, submits: int) -> Case:
    sizes = {"fill buffer": 1024 + 4096, "update buffer": 64, "copy buffer": 256 + 512}
    work = ("fill buffer", "fill buffer", "update buffer", "copy buffer") * submits
    return Case(scenario, submits, work, copied={name: size * submits for name, size in sizes.items()})


def _image_copies(scenario: str, work: tuple[str, ...]) -> Case:
    sizes = {name: count * (1024 if name == "copy buffer" else IMAGE_BYTES) for name, count in Counter(work).items()}
    return Case(scenario, 1, work, copied=sizes)


_RELAY = ("copy buffer to image", "copy image", "blit image", "resolve image")
_LABELLED = ("in_outer", "in_inner", "in_secondary", "in_spanning", "unlabelled", "in_unclosed")

TRANSFER_QUEUE = _buffer_copies("transfer-queue", 3)

# All are short enough for `auto` to time them in full.
CASES = [
    Case("dispatch-kinds", 1, ("direct", "based", "indirect")),
    Case("identical-pipelines", 1, ("same", "same")),
    Case("shader-objects", 1, ("object", "pipeline") * 2),
    Case("inline-module", 1, ("inline",)),
    Case("ray-tracing", 1, ("rays", "rays", "compute")),
    Case("own-queries", 3, ("queried",) * 6),
    Case("last-command secondary-event", 1, ("last",)),
    *(
        _pass(f"pass {api} {content}", 2, views=3 if content == "multiview" else 1)
        for api in ("classic", "dynamic")
        for content in ("inline", "multiview", "secondaries")
    ),
    _pass("pass classic2 inline", 2),
    _pass("clear-inside-pass", 2),
    *(
        _pass(f"suspended-pass {across}", 3, work=("before", PASS, "after"))
        for across in ("one-buffer", "primaries", "secondaries")
    ),
    _buffer_copies("buffer-copies", 1),
    TRANSFER_QUEUE,
    _image_copies("image-copies", ("clear image", *_RELAY, "clear image", *["copy image to buffer"] * 3)),
    _image_copies("copies2", ("clear image", "copy buffer", *_RELAY, *["copy image to buffer"] * 2)),
    Case("submit2", 4, ("first", "second") * 6),
    Case("batches", 2, ("first", "second", "third") * 2),
    Case("empty-submits", 5, ("only",)),
    Case("read-only-chain", 3, ("chained",) * 3),
    Case("ignored-fields", 2, ("untidy",) * 2),
    Case("wait-before-signal", 2, ("gated", "behind")),
    Case("reuse", 20, ("first", "second") * 20),
    Case("pending-many-times", 10, ("pending",) * 10),
    Case("twice-in-one-batch", 1, ("repeated", "repeated", "between", "repeated")),
    Case("secondary-repeated", 2, ("inner", "inner", "outer", "inner") * 2),
    Case("one-time-secondary", 5, ("outer", "inner") * 5),
    *(
        Case(f"update-before-secondary {what}", 6, ("update buffer", name, "outer") * 5, draws, {"update buffer": 20})
        for what, name, draws in (("dispatch", "inner", 0), ("draw", PASS, 5))
    ),
    Case("nested-secondaries", 2, ("middle", "inner", "inner", "inner", "middle", "inner", "inner") * 2),
    Case("never-submitted", 1, ("used",)),
    *(
        Case(f"rerecord {how} {flag}", 40, ("even", "odd") * 20)
        for how in ("begin", "reset-buffer", "reset-pool", "allocate")
        for flag in ("one-time", "flagless")
    ),
    Case("uploads-then-reuse", 150, ("fill buffer",) * 100 + ("steady",) * 50, copied={"fill buffer": 1600}),
    Case("pools-destroyed", 20, ("even", "even", "odd", "odd") * 10),
    _workers("threads", 4),
    _workers("queues", 4),
    _workers("devices", 2),
    _workers("instances", 2),
    _workers("instances-in-turn", 2),
    Case("pending-on-two-queues", 12, ("tally",) * 12, one_queue=False),
    Case("wait-on-another-thread", 1, ("awaited",)),
    Case("labels", 3, _LABELLED),
    Case("labels-never-closed", 100, ("buried",) * 100),
]
