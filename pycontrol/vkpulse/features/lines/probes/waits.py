"""Where each load from memory is first needed. A GPU runs on past a load, and stalls there."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from vkpulse.features.lines.probes.shader import Body, Shader
from vkpulse.spirv import grammar
from vkpulse.spirv.opcodes import Op
from vkpulse.spirv.weights import IN_REGISTERS, MOVES, Weights

_MOST_CARRIED = 8


@dataclass
class Waits:
    """Indices into one body's code."""

    loads: list[int] = field(default_factory=list)  # and calls of functions that load
    first_use: dict[int, int] = field(default_factory=dict)  # by load, or by call that returns a load's value
    in_flight: set[int] = field(default_factory=set)  # the ids that are a load's value, or just a copy of it
    last_use: dict[int, int] = field(default_factory=dict)  # by id
    returned: int | None = None  # a load whose value the function returns untouched


def find_waits(shader: Shader, weights: Weights) -> dict[int, Waits]:
    """By function."""
    found: dict[int, Waits] = {}
    for body in reversed(shader.bodies.values()):
        found[body.id] = _follow(body, weights, found)
    return found


def _follow(body: Body, weights: Weights, callees: dict[int, Waits]) -> Waits:
    waits = Waits()
    carried: dict[int, tuple[int, ...]] = {}  # the loads whose value an id or a variable holds

    def pending(ids: Iterable[int]) -> tuple[int, ...]:
        return tuple(
            [load for id_ in ids for load in carried.get(id_, ()) if load not in waits.first_use][:_MOST_CARRIED]
        )

    for label, block in body.blocks.items():
        for phi in body.phis.get(label, ()):
            waits.last_use.update(dict.fromkeys(phi.operands[2::2], block.start))
            carried[phi.operands[1]] = pending(phi.operands[2::2])
        for at in block:
            each = body.code[at]
            opcode, used = each.opcode, grammar.used_ids(each.opcode, each.operands)
            loads: tuple[int, ...] = ()
            for id_ in used:
                waits.last_use[id_] = at
                if carried.get(id_):
                    loads += pending((id_,))
            if opcode == Op.Store and weights.storage(used[0]) in IN_REGISTERS:
                if loads:
                    variable = weights.variable(used[0])
                    carried[variable] = pending((used[1],) if variable == used[0] else (used[1], variable))
            elif opcode == Op.ReturnValue:
                waits.returned = loads[0] if loads else waits.returned
            elif loads and _only_moves(opcode, used[0], weights):
                carried[each.result] = loads
            else:
                for load in loads:
                    waits.first_use[load] = at
            callee = callees.get(body.calls.get(at, 0))
            if weights.is_load(each) or (callee and callee.loads):
                waits.loads.append(at)
                if not callee or callee.returned is not None:
                    carried[each.result] = (at,)
    waits.in_flight = {id_ for id_, loads in carried.items() if loads}
    return waits


def _only_moves(opcode: int, first: int, weights: Weights) -> bool:
    return opcode in MOVES or (opcode in (Op.Load, Op.AccessChain) and weights.storage(first) in IN_REGISTERS)
