"""Sum the evidence up by line, function, loop, barrier and branch."""

from collections import defaultdict
from collections.abc import Mapping

from vkpulse.analysis.lines.evidence import Evidence
from vkpulse.analysis.lines.notes import tool_of
from vkpulse.analysis.lines.results import Arm, Barrier, Branch, Function, Line, Loop, Time, Wait
from vkpulse.probes.regions import Region
from vkpulse.probes.shader import Body
from vkpulse.probes.waits import Waits
from vkpulse.spirv.debug_info import NAGA
from vkpulse.spirv.flow import Construct, Flow
from vkpulse.spirv.opcodes import Op
from vkpulse.spirv.source_map import Location

_Place = tuple[Location | None, str]  # and its function


def lines(evidence: Evidence) -> list[Line]:
    """A line runs as often as its busiest instruction, in each copy that inlining made of it."""
    counts, locations = evidence.counts.lanes, evidence.listing.locations
    busiest: dict[Location, dict[Region | Body, int]] = defaultdict(dict)
    jumps: dict[Location, dict[Region | Body, int]] = defaultdict(dict)
    cycles: dict[Location, float] = defaultdict(float)
    for body in evidence.shader.bodies.values():
        own = evidence.spreads[0].own[body.id].tolist() if evidence.spreads else [0] * len(body.code)
        latest = evidence.location(body, range(len(body.code)))
        for each, label, copy, spent in zip(body.code, body.labels, evidence.copies[body], own, strict=True):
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
            evidence.executions(labels),
            evidence.lanes(labels),
            None if evidence.distorted else evidence.share(cycles[location]),
        )
        for location, labels in sorted(found.items())
    ]


def functions(evidence: Evidence) -> list[Function]:
    shader, names = evidence.shader, evidence.shader.source.function_names
    own: dict[str, float] = defaultdict(float)
    for body in shader.bodies.values() if evidence.spreads else ():
        for at, cycles in enumerate(evidence.spreads[0].own[body.id].tolist()):
            own[evidence.function_at(body, at)] += cycles
    calls: dict[str, list[Region]] = defaultdict(list)
    for region in evidence.regions:
        around = region.frames if region.callee else region.frames[:-1]
        # Overloads share a name, so a call from one to another is no new call.
        if region.name and region.name not in (names[region.body.id], *(frame.function for frame in around)):
            calls[region.name].append(region)

    main, entry, whole = names[shader.main.id], [shader.main.flow.order[0]], None
    for spread in evidence.spreads[:1]:
        mean = evidence.total / spread.calls[0]
        whole = Time(1, mean, max(mean, spread.worst[0]), measured=not evidence.distorted)
    found = [Function(main, evidence.executions(entry), evidence.lanes(entry), evidence.share(own[main]), whole, None)]
    for name, regions in calls.items():
        labels = [region.label for region in regions]
        inlined = [region.frames[-1].from_ranges for region in regions if not region.callee]
        found.append(
            Function(
                name=name,
                calls=evidence.executions(labels),
                lanes=evidence.lanes(labels),
                share=evidence.share(own[name] if name != main else 0),
                time=evidence.time(regions),
                inlined=None if not inlined else "ranges" if any(inlined) else "scopes",
            )
        )
    return sorted(found, key=lambda function: (-(function.share or 0), -function.calls))


def loops(evidence: Evidence) -> list[Loop]:
    found = []
    for (where, function), regions in _by_place(evidence, "loop").items():
        pairs = [(region.body, region.loop) for region in regions if region.loop]
        rounds = [_first_of_iteration(tool_of(evidence), body, loop) for body, loop in pairs]
        entries = sum(_entries(evidence, body, loop) for body, loop in pairs)
        iterations, lanes = evidence.executions(rounds), evidence.lanes(rounds)
        found.append(Loop(where, function, entries, iterations, lanes, evidence.time(regions)))
    return sorted(found, key=lambda loop: (-loop.time.share if loop.time else 0, -loop.iterations))


def barriers(evidence: Evidence) -> list[Barrier]:
    found = [
        Barrier(where, function, evidence.executions(region.label for region in regions), evidence.time(regions))
        for (where, function), regions in _by_place(evidence, "barrier").items()
    ]
    return sorted(found, key=lambda barrier: (-barrier.time.share if barrier.time else 0, -barrier.executions))


def branches(evidence: Evidence) -> list[Branch]:
    headers: dict[tuple[_Place, tuple[Location, ...]], list[tuple[int, list[int]]]] = defaultdict(list)
    for body in evidence.shader.bodies.values():
        flow = body.flow
        for header, construct in flow.constructs.items():
            where = evidence.location(body, reversed(body.blocks[header]))
            # Only an arm that nothing else leads to has a count of its own.
            arms = [each for each in flow.successors[header] if flow.predecessors[each] == [header]]
            arms = [each for each in arms if each != construct.merge]
            if where and arms and not construct.latch and len(flow.successors[header]) > 1:
                starts = tuple(_start(evidence, body, arm) or where for arm in arms)
                place = where, evidence.function_at(body, body.blocks[header][-1])
                headers[place, starts].append((header, arms))
    found = []
    for ((where, function), starts), copies in headers.items():
        labels = [header for header, _ in copies]
        columns = zip(starts, zip(*(arms for _, arms in copies), strict=True), strict=True)
        taken = [Arm(start, evidence.executions(arm), evidence.lanes(arm)) for start, arm in columns]
        if others := evidence.executions(labels) - sum(arm.executions for arm in taken):
            taken.append(Arm(None, others, None))
        found.append(Branch(where, function, evidence.executions(labels), evidence.lanes(labels), taken))
    return sorted(found, key=lambda branch: (-idle_lanes(branch), -branch.executions))


def idle_lanes(branch: Branch) -> float:
    """How many times a lane that reached the branch sat out an arm."""
    return sum(arm.executions * max((branch.lanes or 0) / arm.lanes - 1, 0) for arm in branch.arms if arm.lanes)


def waits(evidence: Evidence, by_function: Mapping[int, Waits]) -> list[Wait]:
    later = evidence.spreads[0].charged_later if evidence.spreads else {}
    blocks: dict[tuple[Location, Location, bool], set[int]] = defaultdict(set)
    for body in evidence.shader.bodies.values():
        for load, use in by_function[body.id].first_use.items():
            first, second = evidence.location(body, [load]), evidence.location(body, [later.get((body.id, load), use)])
            charged_later = (body.id, load) in later
            if first and second and first != second and evidence.counts.lanes[body.labels[load]]:
                blocks[first, second, charged_later].add(body.labels[load])
    found = [Wait(load, use, evidence.executions(labels), late) for (load, use, late), labels in blocks.items()]
    return sorted(found, key=lambda wait: (not wait.charged_later, -wait.executions))


def _by_place(evidence: Evidence, kind: str) -> dict[_Place, list[Region]]:
    places: dict[_Place, list[Region]] = defaultdict(list)
    for region in evidence.regions:
        if region.kind == kind:
            body = region.body
            mark = body.flow.blocks[region.loop.header].merge if region.loop else body.code[region.start]
            where = region.location or (evidence.listing.locations.get(mark) if mark else None)
            function = region.frames[-1].function if region.frames else evidence.shader.source.function_names[body.id]
            places[where, function].append(region)
    return places


def _start(evidence: Evidence, body: Body, label: int) -> Location | None:
    """The arm's first line in its own function, not in one that was inlined into it."""
    block = body.blocks[label]
    copy = evidence.copies[body][body.blocks[body.flow.dominator[label]][-1]]
    return evidence.location(body, (at for at in block if evidence.copies[body][at] is copy))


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


def _entries(evidence: Evidence, body: Body, loop: Construct) -> int:
    counts = evidence.counts.lanes
    if loop.preheader:
        return counts[loop.preheader]
    if len(body.flow.successors[loop.latch]) == 1:
        return counts[loop.header] - counts[loop.latch]
    return counts.get(loop.merge, 0)
