"""One entry point's functions, each as a flat list of the instructions that do something."""

from collections.abc import Callable
from dataclasses import dataclass, field

from vkpulse.spirv.flow import Flow, call_order, callbacks, control_flow
from vkpulse.spirv.module import Instruction, Module
from vkpulse.spirv.opcodes import ExecutionModel, Op
from vkpulse.spirv.parser import parse
from vkpulse.spirv.source_map import SourceMap, map_source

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
    unseen: list[int]

    @property
    def main(self) -> Body:
        return self.bodies[self.entry.operands[1]]


def read_shader(code: bytes, entry_point: str, find_text: Callable[[str], str | None]) -> Shader:
    module = parse(code)
    entry = module.entry_point(entry_point, ExecutionModel.GLCompute)
    unseen = call_order(module, *sorted(callbacks(module)))
    bodies: dict[int, Body] = {}
    callers: dict[int, list[tuple[Body, int]]] = {entry.operands[1]: []}
    for id_ in call_order(module, entry.operands[1]):
        if id_ not in callers or (id_ in unseen and bodies):
            continue
        body = bodies[id_] = _flatten(module, control_flow(module, module.functions[id_]))
        body.callers = callers[id_]
        body.once = len(body.callers) < 2 and all(each.runs_once(each.labels[at]) for each, at in body.callers)
        body.calls = {at: callee for at, callee in body.calls.items() if callee not in unseen}
        for at, callee in body.calls.items():
            callers.setdefault(callee, []).append((body, at))
    source = map_source(module, [body.flow for body in bodies.values()], find_text)
    return Shader(module, entry, bodies, source, unseen)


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
