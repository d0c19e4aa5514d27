"""What a module becomes once calls are inlined, loops unrolled and constant branches dropped, by counting alone."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from statistics import median_high

from vkpulse.features.compile.copies import Copies, Copy, parameters_of
from vkpulse.spirv.constants import Value
from vkpulse.spirv.flow import Construct, Flow, call_order, control_flow
from vkpulse.spirv.module import Function, Instruction, Module
from vkpulse.spirv.opcodes import LoopControl, Op
from vkpulse.spirv.trips import Exit, count_trips, exits_of
from vkpulse.spirv.values import Evaluator, Globals, Variables, known_targets
from vkpulse.spirv.weights import BRANCH, Weights, Work

# Mesa unrolls a loop unasked if it is within both of these.
_UNASKED_TRIPS = 32
_UNASKED_INSTRUCTIONS = 832
# Copies of one function for different constant arguments; beyond that, its arguments count as unknown.
_MOST_VARIANTS = 48
_INSTRUCTIONS_FOR_VARIANTS = 20_000


@dataclass(eq=False)
class Region:
    """A function's or a loop's body. One region may stand for many copies."""

    function: int
    instructions: float = 0  # its own
    effort: float = 0
    parts: "list[Loop | Call]" = field(default_factory=list)
    total: float = 0  # instructions, with those of its parts


@dataclass(eq=False)
class Loop:
    header: int
    body: Region
    times: int  # the copies of its body: 1 unless it is unrolled
    asked: bool  # the source asks for unrolling


@dataclass(eq=False)
class Call:
    instruction: Instruction
    body: Region
    copies: list[Copy]
    times = 1


class _Shape:
    """What does not depend on a function's arguments."""

    def __init__(self, module: Module, function: Function, weights: Weights, copies: Copies) -> None:
        self.flow = flow = control_flow(module, function)
        self.variables = Variables(flow)
        self.exits: dict[int, list[Exit]] = {loop.header: exits_of(flow, loop) for loop in flow.loops}
        self.work: dict[int, Work] = {}
        self.calls: dict[int, list[Instruction]] = {}
        for label in flow.order:
            body = flow.blocks[label].instructions
            self.work[label] = Work(*map(sum, zip(*map(weights.work, body), strict=True)))
            self.calls[label] = [each for each in body if each.opcode == Op.FunctionCall]
        self.copies: dict[Instruction, list[Copy]] = {}
        for copy in copies.in_function(function):
            self.copies.setdefault(copy.call, []).append(copy)
        length = sum(len(block.instructions) for block in function.blocks)
        self.most_variants = min(max(_INSTRUCTIONS_FOR_VARIANTS // length, 2), _MOST_VARIANTS)
        self.variants: dict[tuple[Value, ...], Region] = {}


class Growth:
    def __init__(self, module: Module, entry_point: str, specialization: Mapping[int, bytes]) -> None:
        self.module = module
        self.globals = Globals(module, specialization)
        self.weights = Weights(module, self.globals.constants)
        self.copies = Copies(module, self.globals.constants, self.weights)
        entry = module.entry_point(entry_point).operands[1]
        self._shapes = {
            id_: _Shape(module, module.functions[id_], self.weights, self.copies) for id_ in call_order(module, entry)
        }
        self.flows = {id_: shape.flow for id_, shape in self._shapes.items()}
        self.regions: list[Region] = []  # each after all of its parts
        self.root = self._function(entry, ())

    def _function(self, id_: int, arguments: tuple[Value, ...]) -> Region:
        shape = self._shapes[id_]
        if arguments not in shape.variants and len(shape.variants) >= shape.most_variants:
            arguments = ()
        if arguments not in shape.variants:
            given = zip(parameters_of(shape.flow.function), arguments, strict=False)
            evaluator = Evaluator(self.globals, shape.variables, {each.result: value for each, value in given})
            shape.variants[arguments] = self._region(shape, None, evaluator, {shape.flow.order[0]})
        return shape.variants[arguments]

    def _region(self, shape: _Shape, loop: Construct | None, evaluator: Evaluator, live: set[int]) -> Region:
        flow = shape.flow
        region = Region(flow.function.id)
        at, end = (loop.start, loop.end) if loop else (0, len(flow.order))
        while at < end:
            label = flow.order[at]
            inner = flow.loop_of[label]
            at += 1
            if label not in live:
                continue
            if inner and inner is not loop:
                region.parts.append(self._loop(shape, inner, evaluator, live))
                live.add(inner.merge)
                at = inner.end
                continue
            targets = known_targets(flow.blocks[label].terminator, evaluator) or flow.successors[label]
            live.update(targets)
            region.instructions += shape.work[label].instructions + (len(targets) > 1)
            region.effort += shape.work[label].effort + BRANCH * max(len(targets) - 1, 0)
            region.parts += [self._call(shape, call, evaluator) for call in shape.calls[label]]
        region.total = region.instructions + sum(part.times * part.body.total for part in region.parts)
        self.regions.append(region)
        return region

    def _loop(self, shape: _Shape, loop: Construct, outside: Evaluator, live: set[int]) -> Loop:
        merge = shape.flow.blocks[loop.header].merge
        control = merge.operands[2] if merge else 0
        asked, trips = bool(control & LoopControl.Unroll), None
        if not control & LoopControl.DontUnroll:
            most = 2**32 if asked else _UNASKED_TRIPS
            trips = count_trips(shape.variables, loop, shape.exits[loop.header], outside, most)
        inside = outside
        if trips and (asked or trips.count <= 1):
            inside = _typical(shape.flow, loop, [outside.at(counters) for counters in trips.samples])
        body = self._region(shape, loop, inside, live)
        unrolled = trips and (asked or trips.count * body.total <= _UNASKED_INSTRUCTIONS)
        return Loop(loop.header, body, max(trips.count, 1) if trips and unrolled else 1, asked)

    def _call(self, shape: _Shape, call: Instruction, evaluator: Evaluator) -> Call:
        def passed(id_: int) -> Value:
            definition = self.module.definitions.get(id_)
            if definition and definition.opcode == Op.Variable:
                return evaluator.value(shape.variables.stored(id_, *shape.variables.place[call]))
            return evaluator.value(id_)

        body = self._function(call.operands[2], tuple(map(passed, call.operands[3:])))
        return Call(call, body, shape.copies.get(call, []))


def _typical(flow: Flow, loop: Construct, iterations: list[Evaluator]) -> Evaluator:
    """The one that stands for all. The middle one alone will not do: a filter often skips its centre."""

    def length(iteration: Evaluator) -> int:
        live = {loop.header}
        for label in (labels := flow.order[loop.start : loop.end]):
            if label in live:
                live.update(known_targets(flow.blocks[label].terminator, iteration) or flow.successors[label])
        return sum(len(flow.blocks[label].instructions) for label in labels if label in live)

    lengths = list(map(length, iterations))
    return iterations[lengths.index(median_high(lengths))]
