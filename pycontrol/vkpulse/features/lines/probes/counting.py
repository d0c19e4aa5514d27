"""Count how many lanes run each block, and in how many visits of a subgroup."""

from collections.abc import Callable, Container
from functools import cached_property
from typing import NamedTuple

from vkpulse.features.lines.probes.editor import Code, Editor, Order
from vkpulse.features.lines.probes.output import Lanes, Output, Sum
from vkpulse.features.lines.probes.shader import Body, Shader
from vkpulse.spirv.flow import Construct
from vkpulse.spirv.opcodes import Op
from vkpulse.substitution.substitutes import CannotInstrument

_MOST_COUNTERS = 16384
_MOST_PRIVATE = 64  # the rest, which run least often, go straight to memory
_MOST_LISTED = 2048
_BATCH = 4
_VOTE_WEIGHT, _MEMORY_WEIGHT = 4, 60

# Reduces a counter at the end: the lanes' low and high word (or 0), and the visits.
_Total = Callable[[Code], tuple[int, int, int]]


class Counter(NamedTuple):
    body: Body
    label: int
    private: bool
    listed: bool = False  # in an array of the invocation's own, which one loop writes out
    live: bool = True  # else it is known to stay 0, and has no probe

    @property
    def steady_loop(self) -> Construct | None:
        """A loop whose every full iteration runs this block, so a subgroup runs it as often as its busiest lane."""
        flow = self.body.flow
        loop = flow.loop_of[self.label]
        if not loop or not flow.dominates(self.label, loop.latch):
            return None
        return loop if _runs_once(self.body, loop) or (not loop.escapes and loop.merge in self.body.blocks) else None

    @property
    def weight(self) -> int:
        """What its probe adds to the block. One increment beside the loop's own counter is taken as free."""
        if not self.private:
            return _VOTE_WEIGHT if self.listed else _MEMORY_WEIGHT
        return 0 if self.body.runs_once(self.label) or self.steady_loop else _VOTE_WEIGHT


def choose_counters(
    shader: Shader, frequency: Callable[[Body, int], float], *, on_cpu: bool = False, live: Container[int] | None = None
) -> list[Counter]:
    """One for each set of blocks that run equally often. A function is entered as often as its calls run."""
    blocks = [
        (body, label)
        for body in shader.bodies.values()
        for label in body.flow.order[1 if body.callers else 0 :]
        if body.flow.leader[label] == label
    ]
    if len(blocks) > _MOST_COUNTERS:
        raise CannotInstrument(f"it has {len(blocks):,} branches to count, and the limit is {_MOST_COUNTERS:,}")
    # lavapipe compiles each atomic and each subgroup operation to a loop, and takes minutes over thousands of them.
    probed = {block: None for block in blocks if live is None or block[1] in live}
    hottest = set(sorted(probed, key=lambda block: -frequency(*block))[:_MOST_PRIVATE])
    listed = probed.keys() - hottest if on_cpu and len(blocks) <= _MOST_LISTED else set()
    return [Counter(*block, block in hottest, block in listed, block in probed) for block in blocks]


def _runs_once(body: Body, loop: Construct) -> bool:
    return body.once and not (loop.parent and body.flow.loop_of[loop.parent.header])


class Counting:
    def __init__(self, editor: Editor, lanes: Lanes, output: Output, counters: list[Counter]) -> None:
        self._editor, self._lanes, self._output = editor, lanes, output
        self._totals: list[tuple[int, _Total]] = []
        self._listed = len(counters) * any(counter.listed for counter in counters)
        self._list = editor.private_array(2 * self._listed) if self._listed else 0
        for index, counter in enumerate(counters):
            if not counter.live:
                continue
            code = editor.before(counter.body, counter.body.blocks[counter.label].start, Order.COUNT)
            if counter.listed:
                code.increase(code.element(self._list, editor.number(2 * index)), editor.number(1))
                code.increase(code.element(self._list, editor.number(2 * index + 1)), code.only_if(lanes.first(code)))
            elif not counter.private:
                code.call(self._count_in_memory, editor.number(4 * index))
            elif counter.body.runs_once(counter.label):
                self._totals.append((4 * index, self._flag(code)))
            elif loop := counter.steady_loop:
                self._totals.append((4 * index, self._trips(code, counter.body, loop)))
            else:
                self._totals.append((4 * index, self._vote(code)))

    def write_out(self, code: Code) -> None:
        base, first = self._output.replica(code), self._lanes.first(code)
        for start in range(0, len(self._totals), _BATCH):
            sums, anything = [], self._editor.number(0)
            busiest: dict[int, int] = {}
            for word, total in self._totals[start : start + _BATCH]:
                low, high, visits = total(code)
                sums += [Sum(word, low, high), Sum(word + 2, visits)]
                anything = code.uint(Op.BitwiseOr, anything, visits)
                if high:  # else it runs at most once
                    busiest[self._output.layout.most + word // 4] = visits
            with code.when(code.test(Op.LogicalAnd, first, code.nonzero(anything))):
                for word, visits in busiest.items():
                    self._output.atomic(code, Op.AtomicUMax, base, word, visits)
                self._output.add(code, base, sums)
        if self._listed:
            self._write_list(code, base, first)

    def _write_list(self, code: Code, base: int, first: int) -> None:
        with code.repeat(code.editor.number(2 * self._listed)) as index:
            low, high = self._lanes.wide_sum(code, code.load(code.element(self._list, index)))
            with code.when(code.test(Op.LogicalAnd, first, code.nonzero(code.uint(Op.BitwiseOr, low, high)))):
                self._output.add(code, code.uint(Op.IAdd, base, code.by(Op.IMul, index, 2)), [Sum(0, low, high)])

    def _flag(self, code: Code) -> _Total:
        ran = self._editor.private()
        code.store(ran, self._editor.number(1))

        def total(end: Code) -> tuple[int, int, int]:
            lanes = self._lanes.sum(end, end.load(ran))
            return lanes, 0, end.only_if(end.nonzero(lanes))

        return total

    def _trips(self, code: Code, body: Body, loop: Construct) -> _Total:
        trips = self._editor.private()
        code.increase(trips, self._editor.number(1))
        if _runs_once(body, loop):
            return lambda end: (*self._lanes.wide_sum(end, end.load(trips)), self._lanes.most(end, end.load(trips)))
        lanes, visits = self._editor.private(), self._editor.private()
        after = self._editor.before(body, body.blocks[loop.merge].start, Order.COUNT)
        after.increase(lanes, after.load(trips))
        after.increase(visits, after.only_if(self._lanes.first(after), self._lanes.most(after, after.load(trips))))
        after.store(trips, self._editor.number(0))
        return self._sums(lanes, visits)

    def _vote(self, code: Code) -> _Total:
        lanes, visits = self._editor.private(), self._editor.private()
        code.increase(lanes, self._editor.number(1))
        code.increase(visits, code.only_if(self._lanes.first(code)))
        return self._sums(lanes, visits)

    def _sums(self, lanes: int, visits: int) -> _Total:
        return lambda end: (*self._lanes.wide_sum(end, end.load(lanes)), self._lanes.sum(end, end.load(visits)))

    @cached_property
    def _count_in_memory(self) -> int:
        one = self._editor.number(1)
        with self._editor.function(parameters=1) as code:
            lanes = self._lanes.sum(code, one)
            with code.when(self._lanes.first(code)):
                base = code.uint(Op.IAdd, self._output.replica(code), code.parameters[0])
                self._output.add(code, base, [Sum(0, lanes), Sum(2, one)])
        return code.id
