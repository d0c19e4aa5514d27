"""Guesses, before anything has run, at how often each part of a shader runs and what it costs."""

from itertools import accumulate

from vkpulse.probes.regions import Region
from vkpulse.probes.shader import Body, Shader
from vkpulse.probes.weights import Weights
from vkpulse.spirv.constants import Constants
from vkpulse.spirv.flow import Construct
from vkpulse.spirv.opcodes import Op
from vkpulse.spirv.summary import DAMAGE

_UNKNOWN_TRIPS = 64
_MOST_TRIPS = 1024
_MOST_REPEATS = 1e9  # beyond it, small terms would vanish from the running sums
_BELOW = frozenset((Op.ULessThan, Op.SLessThan, Op.ULessThanEqual, Op.SLessThanEqual))


class Costs:
    """In the units of `Weights`."""

    def __init__(self, shader: Shader, weights: Weights, constants: Constants) -> None:
        self._definitions = shader.module.definitions
        self._constants = constants
        self._repeats: dict[int, float] = {}  # by block, for one call of its function
        self._sums: dict[int, list[float]] = {}  # by function, the cost of all instructions before each
        for body in reversed(shader.bodies.values()):
            self._find_repeats(body)
            own: list[float] = list(map(weights.of, body.code))
            for at, callee in body.calls.items():
                own[at] = self._sums[callee][-1]
            costs = (cost * self._repeats[label] for cost, label in zip(own, body.labels, strict=True))
            self._sums[body.id] = [0, *accumulate(costs)]
        self._calls: dict[int, float] = {}
        for body in shader.bodies.values():
            self._calls[body.id] = sum(self.frequency(each, each.labels[at]) for each, at in body.callers) or 1

    def frequency(self, body: Body, label: int) -> float:
        """In one invocation."""
        return self._calls[body.id] * self._repeats[label]

    def of_region(self, region: Region) -> float:
        """For one pass through it."""
        sums = self._sums[region.body.id]
        return (sums[region.end] - sums[region.start]) / self._repeats[region.label]

    def of_round(self, body: Body, loop: Construct | None) -> float:
        """For one iteration of the loop, or one call of the function."""
        sums = self._sums[body.id]
        if not loop:
            return sums[-1]
        start, end = body.blocks[loop.header].start, body.blocks[body.flow.order[loop.end - 1]].stop
        return (sums[end] - sums[start]) / self._repeats[loop.header]

    def _find_repeats(self, body: Body) -> None:
        rounds: dict[Construct | None, float] = {None: 1}
        for loop in body.flow.loops:
            outer = body.flow.loop_of[loop.parent.header] if loop.parent else None
            rounds[loop] = min(rounds[outer] * self._trips(body, loop), _MOST_REPEATS)
        self._repeats.update((label, rounds[loop]) for label, loop in body.flow.loop_of.items())

    def _trips(self, body: Body, loop: Construct) -> float:
        """Understands `for (...; i < CONSTANT; i += CONSTANT)`, and takes it to start at 0."""
        flow = body.flow
        tests = (flow.blocks[label].terminator for label in flow.order[loop.start : loop.start + 2])
        test = next((each for each in tests if each.opcode == Op.BranchConditional), None)
        comparison = self._definitions.get(test.operands[0]) if test else None
        limit = self._constant(comparison.operands[3]) if comparison and comparison.opcode in _BELOW else None
        if limit is None:
            return _UNKNOWN_TRIPS
        sums = [each for each in flow.blocks[loop.latch].instructions if each.opcode == Op.IAdd]
        step = self._constant(sums[-1].operands[3]) if sums else None
        return min(max(limit / (step or 1), 1), _MOST_TRIPS if step else _UNKNOWN_TRIPS)

    def _constant(self, id_: int) -> int | None:
        try:
            return self._constants.scalar(id_)
        except DAMAGE:
            return None
