"""Read the clock around the chosen regions, sum privately, and write out once at the end."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from typing import NamedTuple

from vkpulse.features.lines.probes.editor import Code, Editor, Order
from vkpulse.features.lines.probes.output import Lanes, Output, Sum
from vkpulse.features.lines.probes.plan import Plan
from vkpulse.features.lines.probes.shader import Body, Region
from vkpulse.features.lines.probes.timers import Costs, Timer
from vkpulse.features.lines.probes.waits import Waits
from vkpulse.spirv.module import Instruction
from vkpulse.spirv.opcodes import BuiltIn, Capability, Op, Scope
from vkpulse.spirv.weights import LOAD
from vkpulse.substitution.substitutes import Tick

# Writing out costs little beside a lifetime of this many ticks, plus a tenth for each slot. Shorter ones are sampled.
_LONG_LIFE = 50_000
_BATCH = 8
# A draw's size is unknown, so each replica takes its first subgroups, and then one in so many.
_FIRST_SUBGROUPS, _SAMPLED_ONE_IN = 64, 16


_UNLIKELY = 0x5BD1E995
_MOST_VALUES = 4  # at one point
_LONG_REGION = 25 * LOAD  # beside it, one more wait for memory is small


class _Sums(NamedTuple):
    """Private variables. A region that runs once needs only `worst`, where it keeps its time plus 1."""

    worst: int
    cycles: int = 0
    calls: int = 0


class _Unclosed(NamedTuple):
    """A loop that lanes may leave by returning. Both variables are 0 until they are set."""

    sums: _Sums
    start: int
    elapsed: int  # plus 1


class Timing:
    def __init__(
        self, editor: Editor, lanes: Lanes, output: Output, plan: Plan, timers: list[Timer], tick: Tick
    ) -> None:
        self._tick = tick
        self._editor, self._lanes, self._output, self._plan = editor, lanes, output, plan
        editor.require(Capability.ShaderClockKHR, extension="SPV_KHR_shader_clock")
        self._scope = editor.number(Scope.Device if plan.clock == "device" else Scope.Subgroup)
        self._sums = [_Sums(*(editor.private() for _ in range(1 if timer.once else 3))) for timer in timers]
        self._unclosed_in_main: list[_Unclosed] = []
        regions = [(region, sums) for timer, sums in zip(timers, self._sums, strict=True) for region in timer.regions]
        # The sort is stable, and timers come outer ones first.
        for region, sums in sorted(regions, key=lambda pair: (pair[0].start, -pair[0].end)):
            if region.has_returns:
                self._time_returning_loop(region, sums)
            else:
                start = self._now(editor.before(region.body, region.start, Order.OPEN))
                code = editor.before(region.body, region.end, Order.CLOSE)
                self._record(code, sums, code.uint(Op.ISub, self._now(code), start))

    def read_clock(self, code: Code) -> int:
        """Both words."""
        return code.typed(Op.ReadClockKHR, self._editor.uvec2, self._scope)

    def write_out(self, code: Code, start: int, end: int) -> None:
        """`start` and `end` are the clock around the whole invocation."""
        for loop in self._unclosed_in_main:
            self._close_late(code, loop)
        layout, replica = self._output.layout, self._output.replica(code)
        life = self._lifetime(code, start, end, replica)
        worsts = [life, *(self._longest(code, sums) for sums in self._sums)]
        self._raise_worsts(code, replica, worsts)

        if self._plan.stage == "compute":
            width, height, depth = code.built_in(BuiltIn.NumWorkgroups)
            workgroups = code.uint(Op.IMul, code.uint(Op.IMul, width, height), depth)
        else:
            workgroups = self._editor.number(_SAMPLED_ONE_IN)
        pair = self._editor.type(Op.TypeStruct, self._editor.uint, self._editor.uint)
        product = code.typed(Op.UMulExtended, pair, self._output.scattered(code), workgroups)
        rank = code.uint(Op.CompositeExtract, product, 1)  # evenly spread over 0 to workgroups - 1
        sampled = code.test(Op.ULessThan, rank, self._editor.number(self._plan.sampled_groups))
        life = self._lanes.most(code, life)
        short = code.test(Op.ULessThan, life, self._editor.number(_LONG_LIFE + _LONG_LIFE * len(self._sums) // 10))
        if self._plan.stage != "compute":
            taken = self._lanes.most(code, self._output.cached_load(code, replica, layout.banks + 2))
            enough = code.test(Op.UGreaterThanEqual, taken, self._editor.number(_FIRST_SUBGROUPS))
            short = code.test(Op.LogicalAnd, short, enough)
        with code.when(code.test(Op.LogicalOr, sampled, code.test(Op.LogicalNot, short))):
            totals = [(life, self._editor.number(1)), *(self._totals(code, sums) for sums in self._sums)]
            additions = [
                Sum(layout.banks + 4 * slot + 2 * which, value)
                for slot, total in enumerate(totals)
                for which, value in enumerate(total)
            ]
            additions.append(Sum(layout.banks + 4 * layout.slots, self._clock_cost(code)))
            with code.when(self._lanes.first(code)):
                self._output.atomic(code, Op.AtomicUMax, replica, layout.workgroups, workgroups)
                for slot, (cycles, calls) in enumerate(totals):
                    inverted = code.only_if(code.nonzero(calls), code.uint(Op.Not, cycles))
                    self._output.atomic(code, Op.AtomicUMax, replica, layout.best + slot, inverted)
                bank = code.uint(Op.IAdd, replica, code.only_if(short, self._editor.number(layout.bank_words)))
                for at in range(0, len(additions), 2 * _BATCH):
                    self._output.add(code, bank, additions[at : at + 2 * _BATCH])

    def _now(self, code: Code) -> int:
        return code.uint(Op.CompositeExtract, self.read_clock(code), 0)

    def _record(self, code: Code, sums: _Sums, elapsed: int, ran: int = 0) -> None:
        """`ran`, if given, says whether the region ran, and is the same in all lanes."""
        if not sums.calls:
            marked = code.by(Op.IAdd, elapsed, 1)
            code.store(sums.worst, code.only_if(ran, marked) if ran else marked)
            return
        # The time is the subgroup's, however many of its lanes take part, so one lane keeps it.
        mine = code.test(Op.LogicalAnd, self._lanes.first(code), ran) if ran else self._lanes.first(code)
        elapsed = code.only_if(mine, elapsed)
        code.increase(sums.cycles, elapsed)
        code.increase(sums.calls, code.only_if(mine))
        code.store(sums.worst, code.larger(code.load(sums.worst), elapsed))

    def _time_returning_loop(self, region: Region, sums: _Sums) -> None:
        """A probe at each return would sit inside the loop, and would count the time once for each lane that left."""
        body, editor = region.body, self._editor
        loop = _Unclosed(sums, editor.private(), editor.private())
        code = editor.before(body, region.start, Order.OPEN)
        start = self._now(code)
        code.store(loop.start, code.larger(start, editor.number(1)))
        if region.loop and region.loop.merge in body.blocks:
            code = editor.before(body, region.end, Order.CLOSE)
            code.store(loop.elapsed, code.by(Op.IAdd, code.uint(Op.ISub, self._now(code), start), 1))
        for caller, at in body.callers:
            self._close_late(editor.before(caller, at + 1, Order.WAIT), loop)
        if not body.callers:
            self._unclosed_in_main.append(loop)

    def _close_late(self, code: Code, loop: _Unclosed) -> None:
        """A lane that reached the loop's end saw all others leave. If none did, the loop ended with the function."""
        start, zero = code.load(loop.start), self._editor.number(0)
        until_now = code.only_if(code.nonzero(start), code.by(Op.IAdd, code.uint(Op.ISub, self._now(code), start), 1))
        closed = self._lanes.most(code, code.load(loop.elapsed))
        marked = code.uint(Op.Select, code.nonzero(closed), closed, self._lanes.most(code, until_now))
        self._record(code, loop.sums, code.by(Op.ISub, marked, 1), ran=code.nonzero(marked))
        code.store(loop.start, zero)
        code.store(loop.elapsed, zero)

    def _lifetime(self, code: Code, start: int, end: int, replica: int) -> int:
        """Sums of 32 bits hold only while the whole invocation fits in them, and the clock does not wrap."""
        (low, high), (end_low, end_high) = (
            [code.uint(Op.CompositeExtract, reading, word) for word in (0, 1)] for reading in (start, end)
        )
        borrow = code.only_if(code.test(Op.ULessThan, end_low, low))
        with code.when(code.test(Op.INotEqual, code.uint(Op.ISub, end_high, high), borrow)):
            self._output.atomic(code, Op.AtomicUMax, replica, self._output.layout.lost, self._editor.number(1))
        return code.uint(Op.ISub, end_low, low)

    def _longest(self, code: Code, sums: _Sums) -> int:
        worst = code.load(sums.worst)
        return worst if sums.calls else code.uint(Op.ISub, worst, code.only_if(code.nonzero(worst)))

    def _totals(self, code: Code, sums: _Sums) -> tuple[int, int]:
        """The subgroup's cycles and calls."""
        if sums.calls:
            return self._lanes.sum(code, code.load(sums.cycles)), self._lanes.sum(code, code.load(sums.calls))
        marked = self._lanes.most(code, code.load(sums.worst))
        calls = code.only_if(code.nonzero(marked))
        return code.uint(Op.ISub, marked, calls), calls

    def _raise_worsts(self, code: Code, replica: int, worsts: list[int]) -> None:
        """Atomics run only for a new maximum, which soon becomes rare. A stale load costs a needless atomic at most."""
        first_word, record = self._output.layout.worst, 0
        for slot, worst in enumerate(worsts):
            beats = code.test(Op.UGreaterThan, worst, self._output.cached_load(code, replica, first_word + slot))
            record = code.test(Op.LogicalOr, record, beats) if record else beats
        with code.when(record):
            worsts = [self._lanes.most(code, worst) for worst in worsts]
            with code.when(self._lanes.first(code)):
                for slot, worst in enumerate(worsts):
                    self._output.atomic(code, Op.AtomicUMax, replica, first_word + slot, worst)

    def _clock_cost(self, code: Code) -> int:
        """The shorter of two gaps between readings, in case something interrupts one."""
        first, second, third = (self._now(code) for _ in range(3))
        if self._tick.is_coarse:
            # A gap is then often less than a tick. Its mean over all subgroups is right, but that of a minimum is not.
            return code.uint(Op.ISub, third, second)
        return code.smaller(code.uint(Op.ISub, second, first), code.uint(Op.ISub, third, second))


class ForcedWaits:
    """Makes values arrive before the clock is read.

    Nothing ties a reading of the clock to the work around it: a compiler can sink arithmetic below it, and a load
    stalls only where its value is used. A branch on the value, which is almost never taken, has to wait for it.
    """

    def __init__(self, editor: Editor, output: Output, costs: Costs) -> None:
        self._editor, self._output, self._costs = editor, output, costs
        self._definitions = editor.module.definitions

    def insert(self, timers: list[Timer], waits: Mapping[int, Waits]) -> list[list[int]]:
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
                self.wait_for(self._editor.before(body, point, Order.WAIT), instructions)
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
                if (point in long or not overlaps) and _is_available(body, load, point):
                    yield load, point
                    break

    def _results(self, region: Region, waits: Waits) -> list[Instruction]:
        """The last values that it computes for what follows."""
        body = region.body
        found: list[Instruction] = []
        for at in range(region.end - 1, max(region.start, region.end - 256) - 1, -1):
            each = body.code[at]
            needed = waits.last_use.get(each.result, 0) >= region.end and each.result not in waits.in_flight
            if needed and self._scalar_of(each) and _is_available(body, at, region.end):
                found.append(each)
        return found[:2]

    def _scalar_of(self, instruction: Instruction) -> Instruction | None:
        """The type of its result's components, if they are plain numbers."""
        type_ = self._definitions.get(instruction.type)
        if type_ and type_.opcode == Op.TypeVector and type_.operands[2] <= 4:
            type_ = self._definitions.get(type_.operands[1])
        plain = type_ and (type_.opcode == Op.TypeInt or (type_.opcode == Op.TypeFloat and len(type_.operands) == 2))
        return type_ if plain else None

    def wait_for(self, code: Code, instructions: Iterable[Instruction]) -> None:
        mixed = 0
        for each in filter(self._scalar_of, dict.fromkeys(instructions)):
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


def _is_available(body: Body, definition: int, point: int) -> bool:
    first, second = body.labels[definition], body.labels[point]
    return body.flow.loop_of[first] is body.flow.loop_of[second] and body.flow.dominates(first, second)
