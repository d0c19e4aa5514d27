"""The way in, for the command and for Python."""

import math
import os
import signal
import sys
from dataclasses import fields
from typing import TYPE_CHECKING, Any

from vkpulse.children import last_words
from vkpulse.children.running import Limits
from vkpulse.errors import VkpulseError
from vkpulse.features.bench.settings import Settings, usage
from vkpulse.gpu.child import PATIENCE_SECONDS, Child, ChildEndedError
from vkpulse.units import parse_count

if TYPE_CHECKING:
    from vkpulse.features.bench.results import BenchResult

DEFAULT_TIMEOUT = 20.0

_WORKER = "vkpulse.features.bench.worker"
_CHECK_DRIVER = "Check the driver with 'vkpulse doctor'."
# By the step that the child was in.
_AFTER_A_HANG = {
    "running": "It may loop for ever on made-up data. Set its inputs, give it fewer --groups, or raise --timeout.",
    "compiling": "'vkpulse compile' finds out why; or raise --timeout.",
}
_AFTER_A_CRASH = {
    "running": "It may reach outside its buffers: try larger ones, or --robust.",
    "compiling": "Check it with spirv-val.",
}


class Bench:
    """Keeps a driver loaded for several comparisons.

    `device` is a number or a part of a name. `timeout` is the seconds that one compile or submit may take.
    `robust` turns on the device's bounds checks.
    """

    def __init__(
        self, device: str | int | None = None, *, timeout: float = DEFAULT_TIMEOUT, robust: bool = False
    ) -> None:
        if not 0 < timeout < math.inf:
            raise usage("the timeout must be more than 0 seconds.")
        self._device, self._timeout, self._robust = None if device is None else str(device), min(timeout, 1e6), robust
        self._child: Child | None = None

    def __enter__(self) -> "Bench":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        if self._child:
            self._child.close()
            self._child = None

    def compare(self, *shaders: str | os.PathLike[str], **options: Any) -> "BenchResult":
        """The first variant is the baseline. The options are the fields of `Settings`."""
        known = [field.name for field in fields(Settings)]
        for name in options.keys() - set(known):
            raise usage(f"bench has no option '{name}'. It has: {', '.join(known)}.")
        settings = Settings(**options)
        bytes_ = None if settings.bytes is None else parse_count(settings.bytes, "a size in bytes")
        items = None if settings.items is None else parse_count(settings.items, "a number of items")
        if not self._child:  # it loads the driver while the shaders compile
            self._child = Child(os.environ)
            self._child.prepare(f"{_WORKER}:find_device", self._device)
        child = self._child
        # Only now, so that both processes import NumPy at the same time.
        from vkpulse.features.bench.planning import make_plan
        from vkpulse.features.bench.results import result_of
        from vkpulse.features.bench.variants import make_variants

        plan = make_plan(make_variants(shaders, settings, self._timeout), settings)
        limits = Limits(self._timeout, sys.maxsize)
        try:
            answer = child.call(
                f"{_WORKER}:run_plan", plan, self._device, self._robust, limits=limits, timed=_AFTER_A_HANG
            )
        except ChildEndedError:
            self.close()
            raise self._failure(child) from None
        except BaseException:
            self.close()
            raise
        return result_of(plan, answer, bytes_, items, child.output())

    def _failure(self, child: Child) -> VkpulseError:
        outcome, step, doing = child.close(), child.step.name, f"{child.step.name} {child.step.subject}"
        if outcome.ending == "timed_out":
            seconds = self._timeout + PATIENCE_SECONDS * (step not in _AFTER_A_HANG)
            return VkpulseError(f"gave up on {doing} after {seconds:g} s. {_AFTER_A_HANG.get(step, _CHECK_DRIVER)}")
        cause = signal.strsignal(-outcome.status) if outcome.status < 0 else f"status {outcome.status}"
        said, remedy = last_words(outcome.message), _AFTER_A_CRASH.get(step, _CHECK_DRIVER)
        if outcome.status == -signal.SIGKILL:
            remedy = "Memory may have run out: give smaller buffers."
        return VkpulseError(f"the driver's process ended while {doing} ({cause}{said and '; '}{said}). {remedy}")


def bench(
    *shaders: str | os.PathLike[str],
    device: str | int | None = None,
    timeout: float = DEFAULT_TIMEOUT,
    robust: bool = False,
    **options: Any,
) -> "BenchResult":
    """One comparison: see `Bench` and `Bench.compare`."""
    with Bench(device, timeout=timeout, robust=robust) as session:
        return session.compare(*shaders, **options)
