"""Make values arrive before the clock is read.

Nothing ties a reading of the clock to the work around it: a compiler can sink arithmetic below it, and a load stalls
only where its value is used. A branch on the value, which is all but never taken, has to wait for it.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Mapping
from functools import cached_property

from vkpulse.probes.choice import Timer
from vkpulse.probes.costs import Costs
from vkpulse.probes.editor import Code, Editor, Turn
from vkpulse.probes.output import Output
from vkpulse.probes.regions import Region
from vkpulse.probes.shader import Body
from vkpulse.probes.waits import Waits
from vkpulse.probes.weights import LOAD
from vkpulse.spirv.module import Instruction
from vkpulse.spirv.opcodes import Op

_UNLIKELY = 0x5BD1E995
_MOST_VALUES = 4  # at one point
_LONG_REGION = 25 * LOAD  # beside it, one more wait for memory is small


class Settling:
    def __init__(self, editor: Editor, output: Output, costs: Costs) -> None:
        self._editor, self._output, self._costs = editor, output, costs
        self._definitions = editor.module.definitions

    def settle(self, timers: list[Timer], waits: Mapping[int, Waits]) -> list[list[int]]:
        """Returns the function, the index and the point of each load that is now waited for."""
        regions: dict[Body, list[Region]] = {}
        for timer in timers:
            regions.setdefault(timer.body, []).extend(each for each in timer.regions if each.kind != "barrier")
        settled = []
        for body, own in regions.items():
            values: dict[int, list[Instruction]] = {}
            for load, point in self._loads(body, own, waits[body.id]):
                if len(values.setdefault(point, [])) < _MOST_VALUES:
                    values[point].append(body.code[load])
                    settled.append([body.id, load, point])
            for region in own:
                if region.kind == "function":
                    values.setdefault(region.end, []).extend(self._results(region, waits[body.id]))
            for point, instructions in values.items():
                self._wait_for(self._editor.before(body, point, Turn.SETTLE), instructions)
        return settled

    def _loads(self, body: Body, regions: list[Region], waits: Waits) -> Iterator[tuple[int, int]]:
        """A load in flight at a probe is waited for there, unless that would keep it from overlapping a later load."""
        points = sorted({point for each in regions for point in (each.start, each.end) if point < len(body.code)})
        long = {each.start for each in regions if self._costs.of_region(each) >= _LONG_REGION}
        for load, use in waits.first_use.items():
            if not self._scalar_of(body.code[load]):
                continue
            for point in points[bisect_right(points, load) : bisect_right(points, use)][:_MOST_VALUES]:
                overlaps = bisect_left(waits.loads, point) < bisect_left(waits.loads, use)
                if (point in long or not overlaps) and _is_at_hand(body, load, point):
                    yield load, point
                    break

    def _results(self, region: Region, waits: Waits) -> list[Instruction]:
        """The last values that it computes for what follows."""
        body = region.body
        found: list[Instruction] = []
        for at in range(region.end - 1, max(region.start, region.end - 256) - 1, -1):
            each = body.code[at]
            needed = waits.last_use.get(each.result, 0) >= region.end and each.result not in waits.in_flight
            if needed and self._scalar_of(each) and _is_at_hand(body, at, region.end):
                found.append(each)
        return found[:2]

    def _scalar_of(self, instruction: Instruction) -> Instruction | None:
        """The type of its result's components, if they are plain numbers."""
        type_ = self._definitions.get(instruction.type)
        if type_ and type_.opcode == Op.TypeVector and type_.operands[2] <= 4:
            type_ = self._definitions.get(type_.operands[1])
        plain = type_ and (type_.opcode == Op.TypeInt or (type_.opcode == Op.TypeFloat and len(type_.operands) == 2))
        return type_ if plain else None

    def _wait_for(self, code: Code, instructions: list[Instruction]) -> None:
        mixed = 0
        for each in dict.fromkeys(instructions):
            for word in self._words(code, each):
                mixed = code.uint(Op.BitwiseXor, mixed, word) if mixed else word
        if mixed:
            code.call(self._branch, mixed)

    def _words(self, code: Code, instruction: Instruction) -> list[int]:
        editor, type_, scalar = self._editor, self._definitions[instruction.type], self._scalar_of(instruction)
        assert scalar
        count = type_.operands[2] if type_.opcode == Op.TypeVector else 1

        def shaped(component: int) -> int:
            return editor.type(Op.TypeVector, component, count) if count > 1 else component

        value = instruction.result
        # Converting is all that a module may do with small types that it has only for storage.
        if scalar.operands[1] != 32 and scalar.opcode == Op.TypeInt:
            value = code.typed(Op.UConvert, shaped(editor.uint), value)
        elif scalar.result != editor.uint:
            if scalar.operands[1] != 32:
                value = code.typed(Op.FConvert, shaped(editor.type(Op.TypeFloat, 32)), value)
            value = code.typed(Op.Bitcast, shaped(editor.uint), value)
        return [code.uint(Op.CompositeExtract, value, index) for index in range(count)] if count > 1 else [value]

    @cached_property
    def _branch(self) -> int:
        editor = self._editor
        with editor.function(parameters=1) as code:
            with code.when(code.test(Op.IEqual, code.parameters[0], editor.number(_UNLIKELY))):
                self._output.atomic(code, Op.AtomicIAdd, editor.number(0), self._output.layout.spare, editor.number(1))
            return code.id


def _is_at_hand(body: Body, definition: int, point: int) -> bool:
    first, second = body.labels[definition], body.labels[point]
    return body.flow.loop_of[first] is body.flow.loop_of[second] and body.flow.dominates(first, second)
