"""The samples of a run of any length, in bounded memory: the longer the run, the more neighbours are merged."""

import numpy as np

from vkpulse.trace.counters import CounterSamples

_MOST_SAMPLES = 1 << 17
_JITTER_NS = 20_000  # a shorter gap comes from converting the GPU's times, and is no lost sample


def merged(samples: CounterSamples, step: int) -> CounterSamples:
    """One for those that start in the same step of time, but never across a gap. Values are means over time."""
    start, end, values = samples
    if not len(start):
        return samples
    first = np.flatnonzero(np.append(True, (np.diff(start // step) != 0) | (start[1:] > end[:-1])))
    lengths = np.add.reduceat(end - start, first)
    sums = np.add.reduceat(values * (end - start)[:, None], first)
    return CounterSamples(start[first], start[first] + lengths, sums / lengths[:, None])


class History:
    """One thread may add while another reads."""

    def __init__(self, columns: int, most: int = _MOST_SAMPLES) -> None:
        self._blocks = [CounterSamples(np.zeros(0, np.int64), np.zeros(0, np.int64), np.zeros((0, columns)))]
        self._most, self._count, self._step, self._until = most, 0, 1, 0

    @property
    def is_empty(self) -> bool:
        return not self._count

    def add(self, samples: CounterSamples) -> None:
        start, end, values = samples
        before = np.maximum.accumulate(np.append([self._until], end))
        start = np.where(start - before[:-1] < _JITTER_NS, before[:-1], start)
        if not (kept := end > start).any():
            return
        self._blocks.append(block := merged(CounterSamples(start[kept], end[kept], values[kept]), self._step))
        self._until, self._count = int(before[-1]), self._count + len(block.start)
        if self._count > self._most:
            whole = merged(self.whole(), self._step)
            # Gaps cannot be merged away. If they alone are too many, the oldest samples go.
            while len(whole.start) > 3 * self._most // 4 and self._step < self._until:
                self._step = 2 * max(self._step, int(np.median(whole.end - whole.start)))
                whole = merged(whole, self._step)
            latest = slice(-(3 * self._most // 4), None)
            whole = CounterSamples(whole.start[latest], whole.end[latest], whole.values[latest])
            self._blocks, self._count = [whole], len(whole.start)

    def whole(self, since: int = -1) -> CounterSamples:
        first, *others = self._blocks
        blocks = [first, *(each for each in others if each.end[-1] > since)]
        start, end, values = (np.concatenate(column) for column in zip(*blocks, strict=True))
        return CounterSamples(start[kept := start > since], end[kept], values[kept])

    def recent(self, nanoseconds: int, steps: int) -> CounterSamples:
        return merged(self.whole(self._until - nanoseconds), nanoseconds // steps)
