"""The way in, for the command and for Python."""

import math
import os
import sys
from collections.abc import Callable
from dataclasses import fields, replace
from typing import TYPE_CHECKING, Any, TypeVar

from vkpulse.children.running import Limits
from vkpulse.features.bench.failures import TIMED_STEPS, ended
from vkpulse.features.bench.settings import Settings, usage
from vkpulse.gpu.child import SEVERAL, Child, ChildEndedError, RunError
from vkpulse.units import parse_count

if TYPE_CHECKING:
    from vkpulse.features.bench.plan import Plan
    from vkpulse.features.bench.results import Answer, BenchResult, SelfCheck
    from vkpulse.gpu.snapshot import Snapshot
    from vkpulse.shaders import Source

DEFAULT_TIMEOUT = 20.0

_Self = TypeVar("_Self")


class Session:
    """A child process that keeps a driver loaded.

    `device` is a number or a part of a name. `timeout` is the seconds that one compile or submit may take.
    `robust` turns on the device's bounds checks.
    """

    _worker: str  # the module whose functions the child runs

    def __init__(
        self, device: str | int | None = None, *, timeout: float = DEFAULT_TIMEOUT, robust: bool = False
    ) -> None:
        if not 0 < timeout < math.inf:
            raise usage("the timeout must be more than 0 seconds.")
        self._device, self._timeout, self._robust = None if device is None else str(device), min(timeout, 1e6), robust
        self._child: Child | None = None
        self.meanwhile: Callable[[], object] = lambda: None  # called often during work, which an exception from it ends

    def __enter__(self: _Self) -> _Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        if self._child:
            self._child.close()
            self._child = None

    def _started(self) -> Child:
        if not self._child:
            self._child = Child(os.environ)
            self._child.prepare(f"{self._worker}:find_device", self._device)
        return self._child

    def _call(self, function: str, work: object) -> Any:
        def watch(_: object) -> None:
            self.meanwhile()

        child, limits = self._started(), Limits(self._timeout, sys.maxsize)
        try:
            return child.call(
                f"{self._worker}:{function}",
                work,
                self._device,
                self._robust,
                limits=limits,
                timed=TIMED_STEPS,
                watch=watch,
            )
        except ChildEndedError:
            self.close()
            raise ended(child, self._timeout) from None
        except BaseException:
            self.close()
            raise


class Bench(Session):
    """Keeps a driver loaded for several comparisons. `Session` describes the arguments."""

    _worker = "vkpulse.features.bench.worker"

    def compare(self, *shaders: "str | os.PathLike[str] | Source | Snapshot", **options: Any) -> "BenchResult":
        """The first variant is the baseline, and may be a snapshot. The options are the fields of `Settings`."""
        known = [field.name for field in fields(Settings)]
        for name in options.keys() - set(known):
            raise usage(f"bench has no option '{name}'. It has: {', '.join(known)}.")
        settings = Settings(**options)
        bytes_ = None if settings.bytes is None else parse_count(settings.bytes, "a size in bytes")
        items = None if settings.items is None else parse_count(settings.items, "a number of items")
        plan = self._plan(shaders, settings)
        from vkpulse.features.bench.results import result_of

        answer, failures = self._run_all(plan)
        return result_of(plan, answer, failures, bytes_, items, self._started().output())

    def check(self, snapshot: "str | os.PathLike[str] | Snapshot") -> "SelfCheck":
        """Whether the snapshot's own shader gives the recorded outputs on replay."""
        plan = self._plan([snapshot], Settings(outputs=False))
        if not plan.snapshot:
            raise usage(f"{snapshot} is no snapshot. 'vkpulse capture snapshot' takes one.")
        found: SelfCheck = self._call("check_snapshot", plan)
        return found

    def _plan(self, shaders: Any, settings: Settings) -> "Plan":
        self._started()  # it loads the driver while the shaders compile
        # Only now, so that both processes import NumPy at the same time.
        from vkpulse.features.bench.planning import make_plan
        from vkpulse.features.bench.snapshot_plan import make_snapshot_plan
        from vkpulse.features.bench.variants import make_variants
        from vkpulse.gpu.snapshot import Snapshot, is_snapshot, open_snapshot

        are_snapshots = [
            isinstance(each, Snapshot) or (isinstance(each, str | os.PathLike) and is_snapshot(each))
            for each in shaders
        ]
        if any(are_snapshots[1:]):
            raise usage("a snapshot is the baseline. Give one, ahead of the edits.")
        if not any(are_snapshots):
            return make_plan(make_variants(shaders, settings, self._timeout), settings)
        snapshot = shaders[0] if isinstance(shaders[0], Snapshot) else open_snapshot(shaders[0])
        return make_snapshot_plan(snapshot, shaders[1:], settings, self._timeout)

    def _run_all(self, plan: "Plan") -> "tuple[Answer, dict[str, RunError]]":
        """A variant that takes the driver down is left out, and the others start again."""
        from vkpulse.features.bench.plan import PROBING

        failures: dict[str, RunError] = {}
        while True:
            child, names = self._started(), [each.variant.name for each in plan.programs]
            try:
                return self._call("run_plan", plan), failures
            except RunError as error:
                subject = child.step.subject if child.step.name in TIMED_STEPS else ""
                if subject == SEVERAL:
                    plan = replace(plan, separately=True)
                elif subject not in names and subject.endswith(PROBING):
                    plan = replace(plan, unprobed=[*plan.unprobed, subject.removesuffix(PROBING)])
                elif subject in names[bool(plan.snapshot) :]:
                    failures[subject] = error
                    plan = replace(plan, programs=[each for each in plan.programs if each.variant.name != subject])
                    if not plan.programs:
                        raise next(iter(failures.values())) from None
                else:
                    raise


def bench(
    *shaders: "str | os.PathLike[str] | Source | Snapshot",
    device: str | int | None = None,
    timeout: float = DEFAULT_TIMEOUT,
    robust: bool = False,
    **options: Any,
) -> "BenchResult":
    """One comparison: see `Bench` and `Bench.compare`."""
    with Bench(device, timeout=timeout, robust=robust) as session:
        return session.compare(*shaders, **options)


def check_snapshot(snapshot: "str | os.PathLike[str] | Snapshot", device: str | int | None = None) -> "SelfCheck":
    """See `Bench.check`."""
    with Bench(device) as session:
        return session.check(snapshot)
