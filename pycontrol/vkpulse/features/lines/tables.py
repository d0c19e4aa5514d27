"""Sum a kernel's counts and times up by line, function, loop, barrier and branch."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

from msgspec.structs import asdict, replace

from vkpulse.features.lines.probes.shader import Body, Region, Shader, find_regions
from vkpulse.features.lines.probes.waits import Waits
from vkpulse.features.lines.readings import Counts
from vkpulse.features.lines.results import Arm, Barrier, Branch, Function, Line, Loop, Place, Timed, Wait
from vkpulse.features.lines.spread import Spread
from vkpulse.spirv.debug_info import NAGA
from vkpulse.spirv.disassembly import Disassembler
from vkpulse.spirv.flow import Construct, Flow
from vkpulse.spirv.module import Instruction
from vkpulse.spirv.opcodes import Op
from vkpulse.spirv.source_map import Location

DISASSEMBLY = "disassembly"


_Site = tuple[Location | None, str]  # and its function


@dataclass(frozen=True)
class Listing:
    is_source: bool
    locations: dict[Instruction, Location]
    texts: dict[str, dict[int, str]]


def make_listing(shader: Shader) -> Listing:
    """Gives every instruction a line: the source's, or without debug information, its own in the disassembly."""
    if shader.source.locations:
        return Listing(True, shader.source.locations, shader.source.texts)
    disassembler = Disassembler(shader.module)
    lines: list[str] = []
    locations: dict[Instruction, Location] = {}
    for body in shader.bodies.values():
        lines.append(f"function {shader.source.function_names[body.id]}")
        for label, block in body.blocks.items():
            indent = "  " * min(len(list(body.flow.loops_around(label))), 8)
            merge = body.flow.blocks[label].merge
            lines.append(f"{indent}%{label}:{' loop' if merge and merge.opcode == Op.LoopMerge else ''}")
            if merge:
                locations[merge] = Location(DISASSEMBLY, len(lines))
            lines += (f"{indent}  {disassembler.text(phi)}" for phi in body.phis.get(label, ()))
            for at in block:
                lines.append(f"{indent}  {disassembler.text(body.code[at])}")
                locations[body.code[at]] = Location(DISASSEMBLY, len(lines))
    return Listing(False, locations, {DISASSEMBLY: dict(enumerate(lines, 1))})


@dataclass
class Measured:
    """All that is known about a kernel's instructions."""

    shader: Shader
    listing: Listing
    counts: Counts
    subgroups: bool
    spreads: Sequence[Spread]  # the least disturbed first; none without a clock
    distorted: bool  # lines then get no times, and those of regions are only estimates

    @cached_property
    def regions(self) -> list[Region]:
        return [region for body in self.shader.bodies.values() for region in find_regions(self.shader, body)]

    @cached_property
    def total(self) -> float:
        return self.spreads[0].total if self.spreads else 0

    @cached_property
    def copies(self) -> dict[Body, list[Region | None]]:
        """For each instruction, the innermost copy of an inlined function that holds it."""
        copies: dict[Body, list[Region | None]] = {
            body: [None] * len(body.code) for body in self.shader.bodies.values()
        }
        for region in self.regions:
            if region.kind == "function" and not region.callee:
                copies[region.body][region.start : region.end] = [region] * (region.end - region.start)
        return copies

    def function_at(self, body: Body, at: int) -> str:
        frames = self.shader.source.frames.get(body.code[at])
        if frames is None:
            copy = self.copies[body][at]
            frames = copy.frames if copy else ()
        return frames[-1].function if frames else self.shader.source.function_names[body.id]

    def location(self, body: Body, indices: Iterable[int]) -> Location | None:
        """Of the first that has one."""
        locations = self.listing.locations
        return next((locations[body.code[at]] for at in indices if body.code[at] in locations), None)

    def executions(self, labels: Iterable[int]) -> int:
        return sum(self.counts.lanes[label] for label in labels)

    def lanes(self, labels: Sequence[int]) -> float | None:
        visits = sum(self.counts.visits[label] for label in labels)
        return self.executions(labels) / visits if visits and self.subgroups else None

    def share(self, cycles: float) -> float | None:
        return cycles / self.total if self.spreads else None

    def time(self, regions: Sequence[Region]) -> Timed:
        """With all that is inside them."""
        if not self.spreads:
            return Timed()
        ran = [each for each in regions if self.counts.visits[each.label]]
        cycles = sum(float(self.spreads[0].inclusive[each.body.id][each.start : each.end].sum()) for each in ran)
        for spread in self.spreads:
            slots = [spread.slots.get((each.body.id, each.start, each.end)) for each in ran]
            if ran and all(slots):
                numbers = {each[-1] for each in slots if each}
                calls = sum(spread.calls[number] for number in numbers)
                mean = cycles / calls if calls else None
                worst = max(mean or 0, *(spread.worst[number] for number in numbers))
                # Counting can hold a region up for longer than any whole invocation takes without it.
                disturbed = spread is not self.spreads[0] and worst > self.spreads[0].worst[0]
                return self.timed(cycles, mean, None if disturbed else worst)
        visits = sum(self.counts.visits[each.label] for each in ran)
        return self.timed(cycles, cycles / visits if visits else None, None, has_probe=not ran)

    def timed(self, cycles: float, mean: float | None, worst: float | None, *, has_probe: bool = True) -> Timed:
        return Timed(
            share=cycles / self.total,
            mean_cycles=None if mean is None else round(mean),
            max_cycles=None if worst is None else round(worst),
            estimated=self.distorted or not has_probe,
        )


def compiler_of(shader: Shader) -> int:
    """The tool's number in the module's header. naga puts its own where the version belongs."""
    return NAGA if shader.module.generator == NAGA else shader.module.generator >> 16


def lines(measured: Measured) -> list[Line]:
    """A line runs as often as its busiest instruction, in each copy that inlining made of it."""
    counts, locations = measured.counts.lanes, measured.listing.locations
    busiest: dict[Location, dict[Region | Body, int]] = defaultdict(dict)
    jumps: dict[Location, dict[Region | Body, int]] = defaultdict(dict)
    cycles: dict[Location, float] = defaultdict(float)
    for body in measured.shader.bodies.values():
        own = measured.spreads[0].own[body.id].tolist() if measured.spreads else [0] * len(body.code)
        latest = measured.location(body, range(len(body.code)))
        for each, label, copy, spent in zip(body.code, body.labels, measured.copies[body], own, strict=True):
            if location := locations.get(each):
                # A plain branch often has a stale line, and counts only for a line with nothing else, like `break`.
                blocks = (jumps if each.opcode == Op.Branch else busiest)[location]
                if counts[label] >= counts[blocks.get(copy or body, label)]:
                    blocks[copy or body] = label
            latest = location or latest
            if latest:
                cycles[latest] += spent
    found = {location: list(blocks.values()) for location, blocks in (jumps | busiest).items()}
    return [
        Line(
            *location,
            measured.executions(labels),
            measured.lanes(labels),
            None if measured.distorted else measured.share(cycles[location]),
            measured.listing.texts.get(location.file, {}).get(location.line),
        )
        for location, labels in sorted(found.items())
    ]


def functions(measured: Measured) -> list[Function]:
    shader, names = measured.shader, measured.shader.source.function_names
    own: dict[str, float] = defaultdict(float)
    for body in shader.bodies.values() if measured.spreads else ():
        for at, cycles in enumerate(measured.spreads[0].own[body.id].tolist()):
            own[measured.function_at(body, at)] += cycles
    calls: dict[str, list[Region]] = defaultdict(list)
    for region in measured.regions:
        around = region.frames if region.callee else region.frames[:-1]
        # Overloads share a name, so a call from one to another is no new call.
        if region.name and region.name not in (names[region.body.id], *(frame.function for frame in around)):
            calls[region.name].append(region)

    def function(
        name: str, labels: list[int], cycles: float, time: Timed, inlined: Literal["scopes", "ranges"] | None = None
    ) -> Function:
        figures = asdict(replace(time, share=measured.share(cycles)))
        calls, lanes = measured.executions(labels), measured.lanes(labels)
        return Function(name=name, calls=calls, lanes=lanes, inlined=inlined, total_share=time.share, **figures)

    main, whole = names[shader.main.id], Timed()
    for spread in measured.spreads[:1]:
        mean = measured.total / spread.calls[0]
        whole = measured.timed(measured.total, mean, max(mean, spread.worst[0]))
    found = [function(main, [shader.main.flow.order[0]], own[main], whole)]
    for name, regions in calls.items():
        from_ranges = [region.frames[-1].from_ranges for region in regions if not region.callee]
        found.append(
            function(
                name,
                [region.label for region in regions],
                own[name] if name != main else 0,
                measured.time(regions),
                None if not from_ranges else "ranges" if any(from_ranges) else "scopes",
            )
        )
    return sorted(found, key=lambda function: (-(function.share or 0), -function.calls))


def loops(measured: Measured) -> list[Loop]:
    found = []
    for (where, function), regions in _by_place(measured, "loop").items():
        pairs = [(region.body, region.loop) for region in regions if region.loop]
        rounds = [_first_of_iteration(compiler_of(measured.shader), body, loop) for body, loop in pairs]
        entries = sum(_entries(measured, body, loop) for body, loop in pairs)
        iterations, lanes = measured.executions(rounds), measured.lanes(rounds)
        figures = _fields(where) | asdict(measured.time(regions))
        found.append(Loop(function=function, entries=entries, iterations=iterations, lanes=lanes, **figures))
    return sorted(found, key=lambda loop: (-(loop.share or 0), -loop.iterations))


def barriers(measured: Measured) -> list[Barrier]:
    found = []
    for (where, function), regions in _by_place(measured, "barrier").items():
        figures = _fields(where) | asdict(measured.time(regions))
        found.append(
            Barrier(function=function, executions=measured.executions(each.label for each in regions), **figures)
        )
    return sorted(found, key=lambda barrier: (-(barrier.share or 0), -barrier.executions))


def branches(measured: Measured) -> list[Branch]:
    headers: dict[tuple[_Site, tuple[Location, ...]], list[tuple[int, list[int]]]] = defaultdict(list)
    for body in measured.shader.bodies.values():
        flow = body.flow
        for header, construct in flow.constructs.items():
            where = measured.location(body, reversed(body.blocks[header]))
            # Only an arm that nothing else leads to has a count of its own.
            arms = [each for each in flow.successors[header] if flow.predecessors[each] == [header]]
            arms = [each for each in arms if each != construct.merge]
            if where and arms and not construct.latch and len(flow.successors[header]) > 1:
                starts = tuple(_start(measured, body, arm) or where for arm in arms)
                place = where, measured.function_at(body, body.blocks[header][-1])
                headers[place, starts].append((header, arms))
    found = []
    for ((where, function), starts), copies in headers.items():
        labels = [header for header, _ in copies]
        columns = zip(starts, zip(*(arms for _, arms in copies), strict=True), strict=True)
        taken = [Arm(*start, measured.executions(arm), measured.lanes(arm)) for start, arm in columns]
        if others := measured.executions(labels) - sum(arm.executions for arm in taken):
            taken.append(Arm(None, None, others, None))
        file, line = where or (None, None)
        found.append(Branch(file, line, function, measured.executions(labels), measured.lanes(labels), taken))
    return sorted(found, key=lambda branch: (-branch.idle_lanes, -branch.executions))


def waits(measured: Measured, by_function: Mapping[int, Waits]) -> list[Wait]:
    later = measured.spreads[0].charged_later if measured.spreads else {}
    blocks: dict[tuple[Location, Location, bool], set[int]] = defaultdict(set)
    for body in measured.shader.bodies.values():
        for load, use in by_function[body.id].first_use.items():
            first, second = measured.location(body, [load]), measured.location(body, [later.get((body.id, load), use)])
            charged_later = (body.id, load) in later
            if first and second and first != second and measured.counts.lanes[body.labels[load]]:
                blocks[first, second, charged_later].add(body.labels[load])
    found = [
        Wait(Place(*load), Place(*use), measured.executions(labels), late)
        for (load, use, late), labels in blocks.items()
    ]
    return sorted(found, key=lambda wait: (not wait.charged_later, -wait.executions))


def _fields(where: Location | None) -> dict[str, Any]:
    return where._asdict() if where else {"file": None, "line": None}


def _by_place(measured: Measured, kind: str) -> dict[_Site, list[Region]]:
    places: dict[_Site, list[Region]] = defaultdict(list)
    for region in measured.regions:
        if region.kind == kind:
            body = region.body
            mark = body.flow.blocks[region.loop.header].merge if region.loop else body.code[region.start]
            where = region.location or (measured.listing.locations.get(mark) if mark else None)
            function = region.frames[-1].function if region.frames else measured.shader.source.function_names[body.id]
            places[where, function].append(region)
    return places


def _start(measured: Measured, body: Body, label: int) -> Location | None:
    """The arm's first line in its own function, not in one that was inlined into it."""
    block = body.blocks[label]
    copy = measured.copies[body][body.blocks[body.flow.dominator[label]][-1]]
    return measured.location(body, (at for at in block if measured.copies[body][at] is copy))


def _first_of_iteration(tool: int, body: Body, loop: Construct) -> int:
    """The block after the loop's condition, if that is at the top: its last test starts no iteration."""
    start, test = loop.header, _first_exit(body.flow, loop, loop.header)
    # Ahead of the author's test, wgpu puts one of its own that bounds the loop.
    if test and tool == NAGA and any(body.code[at].opcode == Op.All for at in body.blocks[test[0]]):
        start, test = test[1], _first_exit(body.flow, loop, test[1])
    # Every compiler stays in the loop on a true condition, and leaves on true for `if (done) break`.
    return test[1] if test and body.flow.blocks[test[0]].terminator.operands[1] == test[1] else start


def _first_exit(flow: Flow, loop: Construct, start: int) -> tuple[int, int] | None:
    """A test that all who pass `start` come to, and that can leave the loop: its block, and where the loop goes on.

    Branches may lie before it, as in `a && b` or in a function that was inlined.
    """
    label = next(
        each for each in reversed(flow.order[loop.start : loop.end]) if flow.leader[each] == flow.leader[start]
    )
    if label == loop.latch or flow.blocks[label].terminator.opcode != Op.BranchConditional:
        return None
    onward = list(flow.repeating(loop).intersection(flow.successors[label]))
    leaves = len(flow.successors[label]) == 2 and len(onward) == 1
    return (label, onward[0]) if leaves and flow.predecessors[onward[0]] == [label] else None


def _entries(measured: Measured, body: Body, loop: Construct) -> int:
    counts = measured.counts.lanes
    if loop.preheader:
        return counts[loop.preheader]
    if len(body.flow.successors[loop.latch]) == 1:
        return counts[loop.header] - counts[loop.latch]
    return counts.get(loop.merge, 0)
