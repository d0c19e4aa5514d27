"""Take the probes' cost off each measured time, and spread what is left over the instructions inside it."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from vkpulse.analysis.lines.queueing import Queueing, find_queueing
from vkpulse.analysis.lines.readings import Clocked, Counts
from vkpulse.probes.plan import Plan
from vkpulse.probes.shader import Body, Shader
from vkpulse.probes.waits import Waits
from vkpulse.probes.weights import LOAD, Weights
from vkpulse.spirv.opcodes import Op

Floats = NDArray[np.float64]
Range = tuple[int, int, int]  # function, start, end

_LEAST_WEIGHT = 0.01  # so that measured time always has somewhere to go
_CROWDED = 0.3  # if this much of the time is known to be queueing, the code that cannot tell has queued too
_LATENCY = 600  # cycles that a load may take even in an idle GPU


@dataclass
class Spread:
    """Cycles for each instruction of each function."""

    own: dict[int, Floats] = field(default_factory=dict)
    inclusive: dict[int, Floats] = field(default_factory=dict)  # a call has its callee's too
    slots: dict[Range, list[int]] = field(default_factory=dict)  # several regions may cover the same instructions
    calls: list[float] = field(default_factory=list)  # by slot
    worst: list[float] = field(default_factory=list)  # by slot
    charged_later: dict[tuple[int, int], int] = field(default_factory=dict)  # the payer, by function and load
    probe_share: float = 0
    queued_share: float = 0

    @property
    def total(self) -> float:
        return sum(float(cycles.sum()) for cycles in self.own.values())


class Spreader:
    def __init__(self, shader: Shader, counts: Counts, weights: Weights, waits: Mapping[int, Waits]) -> None:
        self._shader, self._counts, self._weigher, self._waits = shader, counts, weights, waits
        self._visits, self._weights = {}, {}
        for id_, body in shader.bodies.items():
            self._visits[id_] = np.array([counts.visits[label] for label in body.labels], float)
            self._weights[id_] = np.maximum(np.array([weights.of(each) for each in body.code], float), _LEAST_WEIGHT)

    def spread(self, plan: Plan, clocked: Clocked, finer: Spread | None = None) -> Spread:
        """`finer`, from an execution with more probes, replaces the guesses at what each instruction costs."""
        bodies, overhead = self._shader.bodies, self._overheads(plan, clocked)
        queueing = find_queueing(self._shader, self._counts, self._weigher, plan, clocked)
        queued = self._upwards(plan, np.zeros(len(overhead)), np.zeros(len(overhead)), queueing.waited)
        net = np.maximum(np.array(clocked.cycles) - overhead - queued, 0)
        result = Spread(calls=clocked.calls, probe_share=min(overhead[0] / clocked.cycles[0], 1))
        result.worst = np.maximum(clocked.worst - overhead / np.maximum(clocked.calls, 1), 0).tolist()
        owners = {id_: np.zeros(len(body.code), int) for id_, body in bodies.items()}
        for number, slot in enumerate(plan.slots, 1):
            for start, end in slot.ranges:
                owners[slot.function][start:end] = number
                result.slots.setdefault((slot.function, start, end), []).append(number)
        work, tolls = self._work(plan, owners, result)

        pools = dict.fromkeys(bodies, 0.0) | {self._shader.main.id: float(net[0])}
        for id_, body in bodies.items():
            # What is left of each slot's time, and of the function's, after the slots inside it.
            left = np.array([pools[id_], *net[1:]])
            for number, slot in enumerate(plan.slots, 1):
                if slot.function == id_:
                    left[slot.parent] -= net[number]
            parts = finer.inclusive[id_] + 1e-9 * work[id_] if finer else work[id_]
            wholes = np.bincount(owners[id_], parts + tolls[id_], len(left))
            cycles = parts * (np.maximum(left, 0) / np.where(wholes, wholes, 1))[owners[id_]]
            result.inclusive[id_], result.own[id_] = cycles, cycles.copy()
            for at, callee in body.calls.items():
                pools[callee] += cycles[at]
                result.own[id_][at] = 0
        if queued[0] >= _CROWDED * clocked.cycles[0]:
            queued[0] += self._cap(result, queueing, queued[0])
        result.queued_share = min(queued[0] / clocked.cycles[0], 1)
        for id_, body in reversed(bodies.items()):
            passed_on, result.inclusive[id_] = result.inclusive[id_], result.own[id_].copy()
            for at, callee in body.calls.items():
                part = passed_on[at] / pools[callee] if pools[callee] else 0
                result.inclusive[id_][at] = part * result.inclusive[callee].sum()
        return result

    def _cap(self, result: Spread, queueing: Queueing, queued: float) -> float:
        """Holds the rest of the code to the pace of what is free of queueing. Returns the cycles that it takes off."""
        known = {id_: np.zeros(len(own), bool) for id_, own in result.own.items()}
        for id_, start, end in queueing.covered:
            known[id_][start:end] = True
        cycles = sum(own[known[id_]].sum() for id_, own in result.own.items())
        work = sum((self._weights[id_] * self._visits[id_])[mask].sum() for id_, mask in known.items())
        before = result.total
        for id_, body in self._shader.bodies.items():
            own, limit = result.own[id_], self._weights[id_] * cycles / work
            limit[self._waits[id_].loads] += _LATENCY
            limit *= self._visits[id_]
            barriers = [at for at, each in enumerate(body.code) if each.opcode == Op.ControlBarrier]
            limit[barriers] = own[barriers] * cycles / (cycles + queued)
            result.own[id_] = np.where(known[id_], own, np.minimum(own, limit))
        return before - result.total

    def _overheads(self, plan: Plan, clocked: Clocked) -> Floats:
        """Of a probe's two readings, one falls inside the time that it measures, and one around it."""
        readings = clocked.reading * np.array(clocked.calls)
        return self._upwards(plan, readings, readings, {})

    def _upwards(self, plan: Plan, within: Floats, around: Floats, known: Mapping[int, float]) -> Floats:
        """Sums a cost over each slot and the slots inside it, also across calls, unless its sum is `known`."""
        sums, parents = within.copy(), {slot.parent for slot in plan.slots}
        inside: dict[int, float] = {}  # by function
        for id_, body in reversed(self._shader.bodies.items()):
            inside[id_] = 0
            for number, slot in reversed(list(enumerate(plan.slots, 1))):
                if slot.function != id_:
                    continue
                start, end = slot.ranges[0]
                if end == start + 1 and start in body.calls and number not in parents:
                    sums[number] += inside[body.calls[start]] * sum(self._part(body, at) for at, _ in slot.ranges)
                sums[number] = known.get(number, sums[number])
                if slot.parent:
                    sums[slot.parent] += sums[number] + around[number]
                else:
                    inside[id_] += sums[number] + around[number]
        sums[0] += inside[self._shader.main.id]
        return sums

    def _part(self, body: Body, call: int) -> float:
        """Of all visits to the callee."""
        return float(self._visits[body.id][call] / max(self._visits[body.calls[call]][0], 1))

    def _work(
        self, plan: Plan, owners: dict[int, NDArray[np.int64]], result: Spread
    ) -> tuple[dict[int, Floats], dict[int, Floats]]:
        """The guessed cost of each instruction, and of the counting probe ahead of it."""
        toll_of = {counter[0]: counter[1] for counter in plan.counters}
        settled = {(function, load): point - 1 for function, load, point in plan.settled}
        work: dict[int, Floats] = {}
        tolls: dict[int, Floats] = {}
        for id_, body in reversed(self._shader.bodies.items()):
            visits, owner = self._visits[id_], owners[id_]
            work[id_], tolls[id_] = self._weights[id_] * visits, np.zeros(len(visits))
            for label, block in body.blocks.items():
                tolls[id_][block.start] = toll_of.get(label, 0) * visits[block.start]
            for at, callee in body.calls.items():
                work[id_][at] = (work[callee].sum() + tolls[callee].sum()) * self._part(body, at)
            for load, use in self._waits[id_].first_use.items():
                payer = settled.get((id_, load), use)
                if owner[load] != owner[payer]:
                    result.charged_later[id_, load] = payer
                    latency = (LOAD - 1) * min(visits[load], visits[payer])
                    work[id_][load] -= 0 if load in body.calls else latency
                    work[id_][payer] += latency
        return work, tolls
