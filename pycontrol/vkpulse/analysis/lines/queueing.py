"""Tell a subgroup's own time from the time that it waits for its turn.

The clock runs on while other subgroups have the core. NVIDIA serves the oldest first, so in a busy kernel nearly all
of that waiting falls on whatever code comes first. Where every subgroup does the same arithmetic, the fastest one
shows what the code itself costs.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field

from vkpulse.analysis.lines.readings import Clocked, Counts
from vkpulse.probes.contract import Tick
from vkpulse.probes.plan import Plan, Slot
from vkpulse.probes.shader import Body, Shader
from vkpulse.probes.weights import Weights
from vkpulse.spirv.module import Instruction
from vkpulse.spirv.opcodes import Op

_NOTICEABLE = 0.05  # of all time


@dataclass
class Queueing:
    waited: dict[int, float] = field(default_factory=dict)  # cycles, by slot; only where that can be told
    covered: set[tuple[int, int, int]] = field(default_factory=set)  # those slots' and their callees' ranges


def find_queueing(
    shader: Shader, counts: Counts, weights: Weights, plan: Plan, clocked: Clocked, tick: Tick
) -> Queueing:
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
