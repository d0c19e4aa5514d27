"""How often a loop repeats, where a compiler can tell."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from vkpulse.spirv.constants import Value, signed
from vkpulse.spirv.flow import Construct, Flow
from vkpulse.spirv.opcodes import Op
from vkpulse.spirv.values import Carried, Evaluator, Variables

_STEPS_BEFORE_LEAPING = 64
_MOST_STEPS = 2048
_MOST_TRIPS = 1 << 24

Counters = dict[Carried, Value]


@dataclass(frozen=True)
class Exit:
    label: int
    condition: int
    leaves_on: int  # 1 or 0


@dataclass(frozen=True)
class Trips:
    count: int
    samples: list[Counters]  # in a few iterations, the middle one first


def exits_of(flow: Flow, loop: Construct) -> list[Exit]:
    """The tests that every iteration passes. Slang puts them deep inside the body."""
    repeating, exits, label = flow.repeating(loop), [], loop.latch
    while label in repeating:
        branch = flow.blocks[label].terminator
        if branch.opcode == Op.BranchConditional:
            stays = [target in repeating for target in branch.operands[1:3]]
            if not all(stays):
                exits.append(Exit(label, branch.operands[0], int(stays[1])))
        label = flow.dominator[label]
    return exits


def count_trips(
    variables: Variables, loop: Construct, exits: list[Exit], outside: Evaluator, most: int
) -> Trips | None:
    """Runs the loop's counters, and nothing else of it. None if the count is unknown or above `most`."""
    counters, updates = _counters(variables, loop, exits, outside)
    if not counters:
        return None

    def leaving(counters: Counters) -> Exit | None:
        inside = outside.at(counters)
        return next((exit_ for exit_ in exits if inside.value(exit_.condition) == exit_.leaves_on), None)

    history = [counters]
    while not (taken := leaving(history[-1])):
        if len(history) == _STEPS_BEFORE_LEAPING and (leapt := _leap(history, leaving, loop.latch)):
            return leapt if leapt.count <= most else None
        inside = outside.at(history[-1])
        history.append({carried: inside.value(update) for carried, update in updates.items()})
        if len(history) > min(most + 1, _MOST_STEPS) or history[-1] == history[-2]:
            return None
    count = len(history) - (taken.label != loop.latch)
    return Trips(count, [history[step] for step in _sampled(count)])


def _counters(
    variables: Variables, loop: Construct, exits: list[Exit], outside: Evaluator
) -> tuple[Counters, dict[Carried, int | Carried]]:
    """The first values of what the tests depend on, and what each becomes in an iteration."""
    counters: Counters = {}
    updates: dict[Carried, int | Carried] = {}
    pending: list[int | Carried] = [exit_.condition for exit_ in exits]

    def discover(carried: Carried) -> Value:
        if carried.header == loop.header and carried not in counters:
            definition = outside.globals.module.definitions[carried.id]
            first, updates[carried] = variables.first_and_next(
                carried, definition if definition.opcode == Op.Phi else None
            )
            counters[carried] = outside.value(first)
            pending.append(updates[carried])
        return counters.get(carried)

    inside = outside.at({}, discover)
    if all(inside.value(exit_.condition) is None for exit_ in exits) and not _is_bounded(exits, outside):
        return {}, {}
    while pending:
        inside.value(pending.pop())
    return counters, updates


def _is_bounded(exits: list[Exit], outside: Evaluator) -> bool:
    """`i < 100 && !hit` is unknown at first, and yet ends."""
    definitions = (outside.globals.module.definitions.get(exit_.condition) for exit_ in exits)
    return any(each and each.opcode in (Op.LogicalAnd, Op.LogicalOr) for each in definitions)


def _leap(history: list[Counters], leaving: Callable[[Counters], Exit | None], latch: int) -> Trips | None:
    """A search instead of more steps, for counters with even strides."""
    lines: dict[Carried, tuple[float, float]] = {}
    for carried, first in history[0].items():
        second, last = history[1][carried], history[-1][carried]
        if isinstance(first, int) and isinstance(second, int) and isinstance(last, int):
            stride = signed(second) - signed(first)
            if signed(first) + stride * (len(history) - 1) == signed(last):
                lines[carried] = (first, stride)
        elif (
            isinstance(first, float)
            and isinstance(second, float)
            and isinstance(last, float)
            and math.isclose(first + (second - first) * (len(history) - 1), last)
        ):
            lines[carried] = (first, second - first)

    def at(step: int) -> Counters:
        values = {carried: first + stride * step for carried, (first, stride) in lines.items()}
        return {carried: value & 0xFFFFFFFF if isinstance(value, int) else value for carried, value in values.items()}

    stays, leaves = len(history) - 1, 2 * len(history)
    while not leaving(at(leaves)):
        stays, leaves = leaves, 2 * leaves
        if stays > _MOST_TRIPS:
            return None
    while leaves - stays > 1:
        middle = (stays + leaves) // 2
        stays, leaves = (stays, middle) if leaving(at(middle)) else (middle, leaves)
    at_bottom = (taken := leaving(at(leaves))) is not None and taken.label == latch
    return Trips(leaves + at_bottom, [at(step) for step in _sampled(leaves)])


def _sampled(count: int) -> list[int]:
    """As many even as odd ones, and as many in the first half as in the second."""
    middle, quarter = count // 2, count // 4
    others = [middle - 1, quarter, quarter + (middle | 1)] if count > 4 else range(count)
    return list(dict.fromkeys([middle, *others]))
