"""What one invocation of a shader costs, in simple arithmetic operations, from its code alone."""

from collections import defaultdict
from functools import lru_cache

from vkpulse.spirv.flow import Construct, Flow, call_order, control_flow
from vkpulse.spirv.module import DAMAGE, SpirvError
from vkpulse.spirv.opcodes import Op
from vkpulse.spirv.parser import parse
from vkpulse.spirv.trips import count_trips, exits_of
from vkpulse.spirv.values import Evaluator, Globals, Variables, known_targets
from vkpulse.spirv.weights import Weights

_UNKNOWN_TRIPS = 8
_MOST_TRIPS = 1 << 20
_MOST_COST = 1e9
_LARGEST = 256 << 10  # bytes; a larger module would take seconds to read
_BYTES_PER_OPERATION = 16


@lru_cache(maxsize=4096)
def invocation_cost(code: bytes, entry_point: str, specialization: tuple[tuple[int, bytes], ...]) -> float:
    """Each arm of a branch is taken equally often. A module that cannot be read goes by its size."""
    try:
        if len(code) <= _LARGEST:
            return _Walk(code, dict(specialization)).from_entry(entry_point)
    except (SpirvError, *DAMAGE):
        pass
    return len(code) / _BYTES_PER_OPERATION


class _Walk:
    def __init__(self, code: bytes, specialization: dict[int, bytes]) -> None:
        self._module = parse(code)
        self._globals = Globals(self._module, specialization)
        self._weights = Weights(self._module, self._globals.constants)
        self._functions: dict[int, float] = {}

    def from_entry(self, name: str) -> float:
        entry = self._module.entry_point(name).operands[1]
        for id_ in reversed(call_order(self._module, entry)):
            flow = control_flow(self._module, self._module.functions[id_])
            variables = Variables(flow)
            self._functions[id_] = self._region(variables, Evaluator(self._globals, variables, {}), None)
        return self._functions[entry]

    def _region(self, variables: Variables, values: Evaluator, loop: Construct | None) -> float:
        """A function's body, or one iteration of a loop."""
        flow, cost = variables.flow, 0.0
        at, end = (loop.start, loop.end) if loop else (0, len(flow.order))
        inside = flow.repeating(loop) if loop else flow.position.keys()
        runs = defaultdict(float, {flow.order[at]: 1.0})
        while at < end:
            label = flow.order[at]
            inner, at = flow.loop_of[label], at + 1
            if not runs[label]:
                continue
            if inner and inner is not loop:
                trips = count_trips(variables, inner, exits_of(flow, inner), values, _MOST_TRIPS)
                times = trips.count if trips else _UNKNOWN_TRIPS
                cost += runs[label] * times * self._region(variables, values, inner)
                runs[inner.merge] += runs[label]
                at = inner.end
                continue
            cost += runs[label] * self._block(flow, label)
            targets = known_targets(flow.blocks[label].terminator, values) or flow.successors[label]
            staying = [target for target in targets if target in inside]
            for target in staying:
                runs[target] += runs[label] / len(staying)
        return min(cost, _MOST_COST)

    def _block(self, flow: Flow, label: int) -> float:
        weights, body = self._weights, flow.blocks[label].instructions
        own = sum(weights.of(each) for each in body if weights.work(each).instructions)
        return own + sum(self._functions[each.operands[2]] for each in body if each.opcode == Op.FunctionCall)
