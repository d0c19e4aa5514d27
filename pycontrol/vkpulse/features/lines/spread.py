"""Take the probes' cost and the queueing off each measured time, and spread the rest over the instructions in it."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from vkpulse.features.lines.probes.plan import Plan, Slot
from vkpulse.features.lines.probes.shader import Body, Shader
from vkpulse.features.lines.probes.waits import Waits
from vkpulse.features.lines.readings import Counts, Times
from vkpulse.features.lines.work import work_done
from vkpulse.spirv.module import Instruction
from vkpulse.spirv.opcodes import Op
from vkpulse.spirv.weights import LOAD, Weights
from vkpulse.substitution.substitutes import MESA_SOFTWARE, Tick, tick_of
from vkpulse.trace.tables import Floats

Range = tuple[int, int, int]  # function, start, end

_MUCH_QUEUEING = 0.3  # if this much time is known to be queueing, regions where it is unknown have queued too
_LATENCY = 600  # cycles that a load may take even in an idle GPU
_TIMER_WEIGHT = 6  # of the additions around a probe's two readings of the clock
# With less than both in one pass through a region, its probe measures mostly itself.
_LEAST_WORK, _LEAST_READINGS = 16, 10


_NOTICEABLE = 0.05  # of all time; less queueing is taken for noise


@dataclass
class Queueing:
    waited: dict[int, float] = field(default_factory=dict)  # cycles, by slot; only where that can be told
    covered: set[tuple[int, int, int]] = field(default_factory=set)  # those slots' and their callees' ranges


@dataclass
class Spread:
    """Cycles for each instruction of each function."""

    own: dict[int, Floats] = field(default_factory=dict)
    inclusive: dict[int, Floats] = field(default_factory=dict)  # a call has its callee's too
    slots: dict[Range, list[int]] = field(default_factory=dict)  # several regions may cover the same instructions
    calls: list[float] = field(default_factory=list)  # by slot
    worst: list[float] = field(default_factory=list)  # by slot
    charged_later: dict[tuple[int, int], int] = field(default_factory=dict)  # where it stalled, by function and load
    probe_share: float = 0
    queued_share: float = 0

    @property
    def is_mostly_probes(self) -> bool:
        return self.probe_share > (1 - self.queued_share) / 2

    @property
    def total(self) -> float:
        return sum(float(cycles.sum()) for cycles in self.own.values())


class Spreader:
    def __init__(
        self, shader: Shader, counts: Counts, weights: Weights, waits: Mapping[int, Waits], vendor: int
    ) -> None:
        self._shader, self._counts, self._weights, self._waits, self._vendor = shader, counts, weights, waits, vendor
        self._visits, self._work, self._barriers = {}, {}, {}
        for id_, body in shader.bodies.items():
            self._visits[id_] = np.array([counts.visits[label] for label in body.labels], float)
            self._work[id_] = work_done(body, counts.visits, weights)
            self._barriers[id_] = [at for at, each in enumerate(body.code) if each.opcode == Op.ControlBarrier]

    def spread(self, plan: Plan, clocked: Times, finer: Spread | None = None) -> Spread:
        """`finer`, from an execution with more probes, replaces the guesses at what each instruction costs."""
        bodies, overhead = self._shader.bodies, self._overheads(plan, clocked)
        tick = tick_of(self._vendor, plan.clock)
        queueing = find_queueing(self._shader, self._counts, self._weights, plan, clocked, tick)
        queued = self._upwards(plan, np.zeros(len(overhead)), np.zeros(len(overhead)), queueing.waited)
        net = np.maximum(np.array(clocked.cycles) - overhead - queued, 0)
        result = Spread(calls=clocked.calls)
        result.worst = np.maximum(clocked.worst - overhead / np.maximum(clocked.calls, 1), 0).tolist()
        work, probe_work = self._inclusive_work(plan)

        from_callers = dict.fromkeys(bodies, 0.0) | {self._shader.main.id: float(net[0])}
        for id_, body in bodies.items():
            times = np.array([from_callers[id_], *net[1:]])
            owners, left, timer_work = self._divide(plan, body, work[id_], times, clocked.reading, result)
            parts = finer.inclusive[id_] + 1e-9 * work[id_] if finer else work[id_].copy()
            stalls = self._move_stalls(plan, body, owners, work[id_], parts)
            # `finer` is in ticks, and has had its probes taken off.
            probes = 0 if finer else np.bincount(owners, probe_work[id_], len(left)) + timer_work
            wholes = np.bincount(owners, parts, len(left)) + probes
            pace = (np.maximum(left, 0) / np.where(wholes, wholes, 1))[owners]
            cycles = parts * pace
            for load, waiter, part in stalls:
                result.charged_later[id_, load] = waiter
                cycles[waiter] = max(cycles[waiter] - part * pace[waiter], 0)
                cycles[load] += part * pace[waiter]
            result.inclusive[id_], result.own[id_] = cycles, cycles.copy()
            for at, callee in body.calls.items():
                from_callers[callee] += cycles[at]
                result.own[id_][at] = 0
        in_probes = overhead[0] + max(net[0] - result.total, 0)
        if queued[0] >= _MUCH_QUEUEING * clocked.cycles[0]:
            queued[0] += self._cap(result, queueing, queued[0], _LATENCY / tick.cycles)
        if self._vendor == MESA_SOFTWARE:
            # A CPU runs the workgroup's other subgroups at a barrier, and they count that time themselves.
            for id_, barriers in self._barriers.items():
                queued[0] += result.own[id_][barriers].sum()
                result.own[id_][barriers] = 0
        result.probe_share = min(in_probes / clocked.cycles[0], 1)
        result.queued_share = min(queued[0] / clocked.cycles[0], 1)
        for id_, body in reversed(bodies.items()):
            passed_on, result.inclusive[id_] = result.inclusive[id_], result.own[id_].copy()
            for at, callee in body.calls.items():
                part = passed_on[at] / from_callers[callee] if from_callers[callee] else 0
                result.inclusive[id_][at] = part * result.inclusive[callee].sum()
        return result

    def _divide(
        self, plan: Plan, body: Body, work: Floats, times: Floats, reading: float, result: Spread
    ) -> tuple[NDArray[np.int64], Floats, Floats]:
        """Each instruction's slot; and by slot, its time without the slots inside it, and the work of their probes.

        Probes are placed before anything has run. A region that turns out to do next to nothing, such as a loop with no
        iterations, is treated as part of the code around it.
        """
        owners, left, timer_work = np.zeros(len(body.code), np.int64), times.copy(), np.zeros(len(times))
        kept = {0: 0}  # for each slot, itself or the slot that it has become part of
        for number, slot in enumerate(plan.slots, 1):
            if slot.function != body.id:
                continue
            passes = sum(self._visits[body.id][start] for start, _ in slot.ranges)
            kept[number] = parent = kept[slot.parent]
            timer_work[parent] += _TIMER_WEIGHT * passes
            is_loop = body.code[slot.ranges[0][0]].opcode == Op.Branch
            is_short = is_loop or times[number] < _LEAST_READINGS * reading * passes
            if is_short and sum(work[start:end].sum() for start, end in slot.ranges) < _LEAST_WORK * passes:
                continue
            kept[number] = number
            left[parent] -= times[number]
            for start, end in slot.ranges:
                owners[start:end] = number
                result.slots.setdefault((body.id, start, end), []).append(number)
        return owners, left, timer_work

    def _move_stalls(
        self, plan: Plan, body: Body, owners: NDArray[np.int64], work: Floats, parts: Floats
    ) -> list[tuple[int, int, float]]:
        """A load's latency is measured in the slot that waits for it, so its part of `parts` moves there.

        Returns the load, the instruction that waits, and the amount, so that the time can go back to the load's line.
        """
        visits, moved = self._visits[body.id], []
        settled = {load: point - 1 for function, load, point in plan.settled if function == body.id}
        for load, use in self._waits[body.id].first_use.items():
            waiter = settled.get(load, use)
            if owners[load] != owners[waiter] and (stalls := min(visits[load], visits[waiter])):
                moved.append((load, waiter, parts[load] * (LOAD - 1) * stalls / max(work[load], LOAD * visits[load])))
        for load, waiter, part in moved:
            parts[load] -= part
            parts[waiter] += part
        return moved

    def _cap(self, result: Spread, queueing: Queueing, queued: float, latency: float) -> float:
        """Holds the rest of the code to the pace of what is free of queueing. Returns the cycles that it takes off."""
        known = {id_: np.zeros(len(own), bool) for id_, own in result.own.items()}
        for id_, start, end in queueing.covered:
            known[id_][start:end] = True
        cycles = sum(own[known[id_]].sum() for id_, own in result.own.items())
        work = sum(self._work[id_][mask].sum() for id_, mask in known.items())
        before = result.total
        for id_, barriers in self._barriers.items():
            own, limit, loads = result.own[id_], self._work[id_] * cycles / work, self._waits[id_].loads
            limit[loads] += latency * self._visits[id_][loads]
            limit[barriers] = own[barriers] * cycles / (cycles + queued)
            result.own[id_] = np.where(known[id_], own, np.minimum(own, limit))
        return before - result.total

    def _overheads(self, plan: Plan, clocked: Times) -> Floats:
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
        """This call's part of all calls of its callee."""
        return float(self._visits[body.id][call] / max(self._visits[body.calls[call]][0], 1))

    def _inclusive_work(self, plan: Plan) -> tuple[dict[int, Floats], dict[int, Floats]]:
        """The work of each instruction, where a call has its callee's; and that of the counting probe ahead of it."""
        weight_of = {counter[0]: counter[1] for counter in plan.counters}
        work: dict[int, Floats] = {}
        probes: dict[int, Floats] = {}
        for id_, body in reversed(self._shader.bodies.items()):
            visits = self._visits[id_]
            work[id_], probes[id_] = self._work[id_].copy(), np.zeros(len(visits))
            for label, block in body.blocks.items():
                probes[id_][block.start] = weight_of.get(label, 0) * visits[block.start]
            for at, callee in body.calls.items():
                work[id_][at] = (work[callee].sum() + probes[callee].sum()) * self._part(body, at)
        return work, probes


def find_queueing(shader: Shader, counts: Counts, weights: Weights, plan: Plan, clocked: Times, tick: Tick) -> Queueing:
    """Tells a subgroup's own time from the time that it waits for its turn.

    The clock runs on while other subgroups have the core. NVIDIA serves the oldest first, so in a busy kernel nearly
    all of that waiting falls on whatever code comes first. Where every subgroup does the same arithmetic, the fastest
    one shows what the code itself costs.
    """
    found = Queueing()
    for number, slot in enumerate(plan.slots, 1):
        ranges = list(_with_callees(shader, slot))
        code = (each for body, start, end in ranges for each in body.code[start:end])
        if not clocked.best[number] or any(_stalls(each, weights) for each in code):
            continue
        if visits := _visits_of_each(shader, counts, slot, ranges):
            subgroups = clocked.calls[number] / visits
            # On a coarse clock, the fastest subgroup is partly the one whose readings were all rounded down.
            rounding = clocked.calls[number] if tick.is_coarse else 0
            found.waited[number] = max(clocked.cycles[number] - clocked.best[number] * subgroups - rounding, 0)
            found.covered.update((body.id, start, end) for body, start, end in ranges)
    return found if sum(found.waited.values()) >= _NOTICEABLE * clocked.cycles[0] else Queueing()


def _with_callees(shader: Shader, slot: Slot) -> Iterator[tuple[Body, int, int]]:
    queue = [(shader.bodies[slot.function], start, end) for start, end in slot.ranges]
    seen: set[int] = set()
    while queue:
        body, start, end = queue.pop()
        yield body, start, end
        callees = {callee for at, callee in body.calls.items() if start <= at < end} - seen
        seen |= callees
        queue += ((shader.bodies[each], 0, len(shader.bodies[each].code)) for each in callees)


def _stalls(instruction: Instruction, weights: Weights) -> bool:
    """Whether it has reasons of its own to take longer at one time than at another."""
    return instruction.opcode == Op.ControlBarrier or weights.is_load(instruction) or weights.is_store(instruction)


def _visits_of_each(shader: Shader, counts: Counts, slot: Slot, ranges: list[tuple[Body, int, int]]) -> int:
    """How often a subgroup passes through the slot, if all that do so run each block equally often; else 0."""
    labels = {
        label
        for body, start, end in ranges
        for label in body.labels[start:end]
        if counts.visits[label] and label in counts.most
    }
    subgroups = {counts.visits[label] / counts.most[label] if counts.most[label] else -1 for label in labels}
    # A block that runs at most once tells how many subgroups reach it.
    whole = {counts.visits[label] for body in shader.bodies.values() for label in body.blocks if body.runs_once(label)}
    if len(subgroups) != 1 or not subgroups <= whole:
        return 0
    body = shader.bodies[slot.function]
    return round(sum(counts.visits[body.labels[start]] for start, _ in slot.ranges) / subgroups.pop())
