"""The way in, for the command and for Python."""

import math
import os
from dataclasses import fields
from typing import TYPE_CHECKING, Any

from vkpulse.benching.child import Child
from vkpulse.benching.settings import Settings, usage
from vkpulse.units import parse_count

if TYPE_CHECKING:
    from vkpulse.benching.results import BenchResult

DEFAULT_TIMEOUT = 20.0


class Bench:
    """Keeps a device open for several comparisons.

    `device` is a number or a part of a name. `timeout` is the seconds that one compile or submit may take.
    `robust` turns on the device's bounds checks.
    """

    def __init__(
        self, device: str | int | None = None, *, timeout: float = DEFAULT_TIMEOUT, robust: bool = False
    ) -> None:
        if not 0 < timeout < math.inf:
            raise usage("the timeout must be more than 0 seconds.")
        self._device, self._timeout, self._robust = device, min(timeout, 1e6), robust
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
        self._child = child = self._child or Child(self._device, robust=self._robust)
        # Only now, so that both processes import NumPy at the same time.
        from vkpulse.benching.planning import make_plan
        from vkpulse.benching.results import result_of
        from vkpulse.benching.variants import make_variants

        plan = make_plan(make_variants(shaders, settings), settings)
        try:
            answer = child.ask(plan, self._timeout)
        except BaseException:
            self.close()
            raise
        return result_of(plan, answer, bytes_, items, child.output())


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
