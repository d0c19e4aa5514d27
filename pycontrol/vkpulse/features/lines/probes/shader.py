"""One entry point's functions as flat lists of instructions, and the regions in them that can be timed."""

from bisect import bisect_left
from collections.abc import Callable, Container, Iterator
from dataclasses import dataclass, field
from typing import Literal

from vkpulse.features.lines.probes.discards import split_at_discards
from vkpulse.spirv.flow import Construct, Flow, call_order, callbacks, control_flow
from vkpulse.spirv.module import MODELS, Instruction, Module
from vkpulse.spirv.opcodes import Op, Scope
from vkpulse.spirv.parser import parse
from vkpulse.spirv.source_map import Frames, Location, SourceMap, map_source

_NOT_STEPS = frozenset((Op.Line, Op.NoLine, Op.Variable, Op.Undef, Op.Nop, Op.LoopMerge, Op.SelectionMerge))
_EXTENDED = (Op.ExtInst, Op.ExtInstWithForwardRefsKHR)


@dataclass(eq=False)
class Body:
    """A probe can go ahead of any instruction in `code`, which is in structured order."""

    flow: Flow
    code: list[Instruction] = field(default_factory=list)
    labels: list[int] = field(default_factory=list)  # the block of each instruction
    blocks: dict[int, range] = field(default_factory=dict)  # the instructions of each block
    phis: dict[int, list[Instruction]] = field(default_factory=dict)  # by block
    calls: dict[int, int] = field(default_factory=dict)  # the callee, by index of the call
    callers: list[tuple["Body", int]] = field(default_factory=list)
    once: bool = True  # an invocation enters it at most once

    @property
    def id(self) -> int:
        return self.flow.function.id

    def runs_once(self, label: int) -> bool:
        return self.once and not self.flow.loop_of[label]


@dataclass(eq=False)
class Shader:
    module: Module
    entry: Instruction
    bodies: dict[int, Body]  # by function id; the entry point first, and callers ahead of their callees
    source: SourceMap
    # Functions that instructions such as a cooperative matrix's load run, any number of times, and so get no probes.
    callback_functions: list[int]
    stage: str = "compute"
    discards: frozenset[int] = frozenset()  # the blocks at whose end a fragment may be discarded

    @property
    def main(self) -> Body:
        return self.bodies[self.entry.operands[1]]


def read_shader(
    code: bytes, entry_point: str, find_text: Callable[[str], str | None], stage: str = "compute"
) -> Shader:
    module = parse(code)
    entry = module.entry_point(entry_point, MODELS[stage])
    callback_functions = call_order(module, *sorted(callbacks(module)))
    bodies = _bodies(module, entry, callback_functions)
    # Before any block is split, since a line's information ends with its block.
    source = map_source(module, [body.flow for body in bodies.values()], find_text)
    if discards := frozenset(split_at_discards(module, reversed(bodies)) if stage == "fragment" else ()):
        bodies = _bodies(module, entry, callback_functions, discards)
    return Shader(module, entry, bodies, source, callback_functions, stage, discards)


def _bodies(
    module: Module, entry: Instruction, callback_functions: list[int], discards: Container[int] = ()
) -> dict[int, Body]:
    bodies: dict[int, Body] = {}
    callers: dict[int, list[tuple[Body, int]]] = {entry.operands[1]: []}
    for id_ in call_order(module, entry.operands[1]):
        if id_ not in callers or (id_ in callback_functions and bodies):
            continue
        body = bodies[id_] = _flatten(module, control_flow(module, module.functions[id_], discards))
        body.callers = callers[id_]
        body.once = len(body.callers) < 2 and all(each.runs_once(each.labels[at]) for each, at in body.callers)
        body.calls = {at: callee for at, callee in body.calls.items() if callee not in callback_functions}
        for at, callee in body.calls.items():
            callers.setdefault(callee, []).append((body, at))
    return bodies


def _flatten(module: Module, flow: Flow) -> Body:
    body, descriptive = Body(flow), module.non_semantic_sets
    for label in flow.order:
        start = len(body.code)
        for each in flow.blocks[label].instructions:
            opcode = each.opcode
            if opcode == Op.Phi:
                body.phis.setdefault(label, []).append(each)
            elif opcode not in _NOT_STEPS and not (opcode in _EXTENDED and each.operands[2] in descriptive):
                if opcode == Op.FunctionCall:
                    body.calls[len(body.code)] = each.operands[2]
                body.code.append(each)
        body.blocks[label] = range(start, len(body.code))
        body.labels += [label] * (len(body.code) - start)
    return body


@dataclass(eq=False)
class Region:
    """`body.code[start:end]`. If `timeable`, whatever passes `start` passes `end` once, or returns from `loop`."""

    body: Body
    kind: Literal["function", "loop", "barrier"]
    start: int
    end: int
    frames: Frames  # the inlined functions around it, and itself if it is one
    name: str = ""  # of a function
    location: Location | None = None
    callee: int = 0  # of a call that is still a call
    loop: Construct | None = None
    timeable: bool = True

    @property
    def label(self) -> int:
        return self.body.labels[self.start]

    @property
    def has_returns(self) -> bool:
        return bool(self.loop and self.loop.escapes)


def find_regions(shader: Shader, body: Body) -> list[Region]:
    """In order of their starts, and outer ones first."""
    frames = [shader.source.frames.get(each) for each in body.code]
    found = [*_inlined(shader, body, frames), *_loops(shader, body, frames), *_steps(shader, body, frames)]
    for region in found if shader.discards else ():
        region.timeable &= shader.discards.isdisjoint(body.labels[region.start : region.end])
    return sorted(found, key=lambda region: (region.start, -region.end, len(region.frames)))


def _steps(shader: Shader, body: Body, frames: list[Frames | None]) -> Iterator[Region]:
    for at, each in enumerate(body.code):
        if each.opcode == Op.ControlBarrier:
            scope = shader.module.definitions.get(each.operands[0])
            if not scope or scope.operands[2:] != (Scope.Subgroup,):
                yield Region(body, "barrier", at, at + 1, frames[at] or (), location=shader.source.locations.get(each))
        elif at in body.calls:
            name, location = shader.source.function_names[body.calls[at]], shader.source.locations.get(each)
            yield Region(body, "function", at, at + 1, frames[at] or (), name, location, callee=body.calls[at])


def _loops(shader: Shader, body: Body, frames: list[Frames | None]) -> Iterator[Region]:
    flow, locations = body.flow, shader.source.locations
    for loop in flow.loops:
        inside = range(body.blocks[loop.header].start, body.blocks[flow.order[loop.end - 1]].stop)
        around = _shared({each for each in frames[inside.start : inside.stop] if each is not None})
        own = (body.code[at] for at in inside if frames[at] in (None, around))
        location = next((locations[each] for each in (flow.blocks[loop.header].merge, *own) if each in locations), None)
        start = body.blocks[loop.preheader][-1] if loop.preheader else inside.start
        adjacent = start + 1 == inside.start and (loop.merge in body.blocks or loop.escapes)
        sealed = all(loop.start <= flow.position[each] < loop.end for each in flow.predecessors.get(loop.merge, ()))
        # A loop that returns is closed after the call, which tells nothing about its earlier runs in the same call.
        repeats_and_returns = loop.escapes and len(list(flow.loops_around(loop.header))) > 1
        timeable = adjacent and sealed and not repeats_and_returns and not _heads_loop(body, loop.merge)
        start = start if adjacent else inside.start
        yield Region(body, "loop", start, inside.stop, around, location=location, loop=loop, timeable=timeable)


def _shared(stacks: set[Frames]) -> Frames:
    shared = next(iter(stacks), ())
    while any(stack[: len(shared)] != shared for stack in stacks):
        shared = shared[:-1]
    return shared


def _heads_loop(body: Body, label: int) -> bool:
    return label in body.flow.constructs and bool(body.flow.constructs[label].latch)


def _inlined(shader: Shader, body: Body, frames: list[Frames | None]) -> Iterator[Region]:
    # Optimisers leave a stale line on many a plain branch.
    known = [at for at, each in enumerate(frames) if each is not None and body.code[at].opcode != Op.Branch]
    runs: dict[Frames, list[list[int]]] = {}
    previous: Frames = ()
    for at in known:
        current = frames[at] or ()
        for depth in range(1, len(current) + 1):
            if previous[:depth] == current[:depth]:
                runs[current[:depth]][-1].append(at)
            else:
                runs.setdefault(current[:depth], []).append([at])
        previous = current

    for key, pieces in runs.items():
        for first, last in _copies(shader, body, pieces):
            before, after = bisect_left(known, first) - 1, bisect_left(known, last) + 1
            room = range(
                known[before] + 1 if before >= 0 else 0, known[after] + 1 if after < len(known) else len(frames)
            )
            span = _enclose(body, first, last, room)
            start, end = span or (first, last + 1)
            yield Region(body, "function", start, end, key, key[-1].function, key[-1].call, timeable=bool(span))


def _copies(shader: Shader, body: Body, pieces: list[list[int]]) -> list[list[int]]:
    """Pieces that repeat a line are copies from an unrolled loop. Others are parts of one copy, moved apart."""
    copies: list[list[int]] = []
    seen: set[Location | None] = set()
    for piece in pieces:
        lines = {shader.source.locations.get(body.code[at]) for at in piece}
        if copies and seen.isdisjoint(lines):
            copies[-1][1] = piece[-1]
            seen |= lines
        else:
            copies.append([piece[0], piece[-1]])
            seen = lines
    return copies


def _enclose(body: Body, first: int, last: int, room: range) -> tuple[int, int] | None:
    """Widens a run of instructions, within `room`, to two points that are always passed together."""
    flow = body.flow
    start, end = first, last + 1
    if end == body.blocks[body.labels[last]].stop:
        # It ends in a branch, so all that the branch decides is part of it.
        construct = flow.construct_of[body.labels[last]]
        if not construct or construct.merge not in body.blocks:
            return None
        end = body.blocks[construct.merge].start
    while start in room and end in room:
        opening, closing = body.labels[start], body.labels[end]
        if flow.leader[opening] == flow.leader[closing]:
            return start, end
        around_start, around_end = _around(body, opening), _around(body, closing)
        if around_end and (around_end.start >= flow.position[opening] or around_end is around_start):
            if around_end.merge not in body.blocks:
                return None
            end = body.blocks[around_end.merge].start
        elif around_start and (entry := around_start.preheader if around_start.latch else around_start.header):
            start = body.blocks[entry][-1]
        else:
            return None
    return None


def _around(body: Body, label: int) -> Construct | None:
    """The instructions of a selection's header run ahead of the selection."""
    construct = body.flow.construct_of[label]
    return construct.parent if construct and construct.header == label and not construct.latch else construct
