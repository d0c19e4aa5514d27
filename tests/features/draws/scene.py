"""A pass with known times for its draws, written by hand."""

import struct
import zlib

from support.synthetic import ORIGIN, Synthetic, Work, fields
from vkpulse.trace.tables import HAS_OCCLUSION, HAS_STATISTICS, SEVERAL_LABELS, TIMED

US, MS = 1000, 1_000_000
PLANTED = {"sky": 100 * US, "trees": 300 * US, "water": 600 * US}
_PASS, _DRAW = 1, 5


class Scene(Synthetic):
    """Each frame is one pass, in which each pipeline has 10 draws. The queries of a run take `queries`."""

    def __init__(self, rest=250 * US, queries=2 * US):
        super().__init__()
        self.now, self._rest, self._queries = MS, rest, queries
        self.use_pass("scene")

    def use_pass(self, name):
        self._pass, self._variant = self._kernel(name, _PASS), next(self._ids)
        self.add("Variant", bytes(20), id=self._variant, kernel=self._pass, words=4)

    def _kernel(self, name, kind=_DRAW):
        if name not in self._kernels:
            self._kernels[name] = next(self._ids)
            identity = zlib.crc32(name.encode()) << 32
            self.add(
                "Kernel", fields(b"", b"", name.encode()), hash=identity, id=self._kernels[name], device=1, kind=kind
            )
        return self._kernels[name]

    def frames(self, count, times=None, *, every=1, **how):
        for index in range(count):
            self.frame(PLANTED if times is None else times, sampled=index % every == 0, **how)
        return self

    def frame(self, times, *, sampled=True, draws=10, runs=1, labels=(), vertices=60, timed=True):
        """With `labels`, each of them has as many draws, and one run covers them all."""
        known = {"time": ORIGIN + self.now - 10, "pass": self._pass}
        queries = self._queries * (runs * len(times) + 1) * sampled * timed
        takes = self._rest + sum(times.values()) + queries
        self.submit([Work(self._variant, takes)], self.now, timing="each" if sampled else "barriers")
        self.now += 10 * MS
        tails = [fields(label.encode()) for label in labels] or [b""]
        flags = TIMED * timed | HAS_STATISTICS | HAS_OCCLUSION | SEVERAL_LABELS * bool(labels)
        if sampled and timed:
            self.add("DrawSample", **known, kernel=self._pass, runs=1, flags=TIMED, duration=self._queries)
        for name, time in times.items():
            own = known | {"kernel": self._kernel(name)}
            for tail in tails:
                self.add("DrawCount", tail, **own, draws=draws, vertices=vertices, pixels=1000)
            found = {"vertex_invocations": vertices, "fragment_invocations": time // 100, "passed": time // 100}
            if sampled:
                duration = time + runs * self._queries
                self.add(
                    "DrawSample",
                    tails[0],
                    **own,
                    **found,
                    draws=draws * len(tails),
                    runs=runs,
                    flags=flags,
                    duration=duration,
                )

    def counted_to(self, counts):
        """As a recording that began late has it."""
        tail = b"".join(struct.pack("<IQ", self._kernel(name), count) for name, count in counts.items())
        self.add("Counts", tail, device=1, submits=counts["scene"], batches=counts["scene"])
        return self
