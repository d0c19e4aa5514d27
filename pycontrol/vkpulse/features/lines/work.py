"""The work that each instruction did: its weight times its count, less what compilers save in loops."""

from collections import defaultdict
from collections.abc import Mapping

import numpy as np

from vkpulse.features.lines.probes.shader import Body
from vkpulse.spirv import grammar
from vkpulse.spirv.flow import Construct
from vkpulse.spirv.module import Instruction
from vkpulse.spirv.opcodes import Op, StorageClass
from vkpulse.spirv.weights import IN_REGISTERS, PURE, Weights
from vkpulse.trace.tables import Floats

_LEAST_WEIGHT = 0.01  # so that measured time always has somewhere to go
# Compilers unroll loops, and a loop's counter and test run beside the work of its body, often on a scalar unit.
_LOOP_CONTROL = 0.25
_READ_ONLY = (StorageClass.Input, StorageClass.PushConstant, StorageClass.UniformConstant)
_CHANGE_MEMORY = grammar.of_class("Atomic", "Barrier") | grammar.named("Store", "CopyMemory", "ImageWrite")
_MEMORY, _PRIVATE = -1, -2  # stand for all buffers and shared memory, and for all global variables


def work_done(body: Body, visits: Mapping[int, int], weights: Weights) -> Floats:
    """By instruction, without callees. `visits` is how often a subgroup ran each block."""
    runs = runs_when_compiled(body, visits, weights)
    runs *= [max(weights.of(each), _LEAST_WEIGHT) for each in body.code]
    return runs


def runs_when_compiled(body: Body, visits: Mapping[int, int], weights: Weights) -> Floats:
    """How often a subgroup ran each instruction, once a compiler has moved it out of loops and unrolled them."""
    runs = np.array([visits[label] for label in body.labels], float)
    invariant = _invariant_loops(body, weights)
    for at, loop in invariant.items():
        runs[at] = min(runs[at], visits[body.flow.dominator[loop.header]])
    runs[_loop_control(body, {body.code[at].result for at in invariant})] *= _LOOP_CONTROL
    return runs


def _invariant_loops(body: Body, weights: Weights) -> dict[int, Construct]:
    """For each instruction that a compiler can move out of a loop, the outermost such loop."""
    written = _written_in_loops(body, weights)
    changes_in: dict[int, list[Construct]] = {}  # by id: the loops whose iterations can give it different values
    found = {}
    for label, block in body.blocks.items():
        loops = list(body.flow.loops_around(label))
        changes_in.update((phi.result, loops) for phi in body.phis.get(label, ()))
        for at in block if loops else ():
            each, steady = body.code[at], 0
            if each.opcode in PURE or each.opcode == Op.Load:
                used = grammar.used_ids(each.opcode, each.operands)
                read = _read_by(each, weights)
                changing = {loop for id_ in used for loop in changes_in.get(id_, ())}
                steady = next(
                    (n for n, loop in enumerate(loops) if loop in changing or read & written[loop]), len(loops)
                )
            changes_in[each.result] = loops[steady:]
            if steady:
                found[at] = loops[steady - 1]
    return found


def _read_by(instruction: Instruction, weights: Weights) -> set[int]:
    if instruction.opcode != Op.Load:
        return set()
    pointer = instruction.operands[2]
    storage = weights.storage(pointer)
    if storage in IN_REGISTERS:
        return {weights.variable(pointer), *([_PRIVATE] * (storage == StorageClass.Private))}
    is_uniform = storage == StorageClass.Uniform and not weights.is_load(instruction)
    return set() if is_uniform or storage in _READ_ONLY else {_MEMORY}


def _written_in_loops(body: Body, weights: Weights) -> dict[Construct, set[int]]:
    written: dict[Construct, set[int]] = defaultdict(set)
    for each, label in zip(body.code, body.labels, strict=True):
        if not (loop := body.flow.loop_of[label]):
            continue
        if each.opcode == Op.Store and weights.storage(each.operands[0]) in IN_REGISTERS:
            written[loop].add(weights.variable(each.operands[0]))
        elif each.opcode in _CHANGE_MEMORY:
            written[loop].add(_MEMORY)
        elif each.opcode == Op.FunctionCall:
            written[loop].update((_MEMORY, _PRIVATE, *map(weights.variable, each.operands[3:])))
    for loop in reversed(body.flow.loops):
        if loop.parent and (outer := body.flow.loop_of[loop.parent.header]):
            written[outer] |= written[loop]
    return written


def _loop_control(body: Body, invariant: set[int]) -> list[int]:
    """The comparisons that end loops, and the additions that step what they compare."""
    flow, index = body.flow, {each.result: at for at, each in enumerate(body.code)}

    def source(id_: int) -> int:
        """Unoptimised code loads a counter anew for each use."""
        return body.code[index[id_]].operands[2] if id_ in index and body.code[index[id_]].opcode == Op.Load else id_

    def is_fixed(id_: int, loop: Construct) -> bool:
        return id_ in invariant or (
            id_ not in phis and (id_ not in index or index[id_] < body.blocks[loop.header].start)
        )

    phis = {phi.result for own in body.phis.values() for phi in own}
    found, compared = [], defaultdict[Construct, set[int]](set)
    for label, loop in flow.loop_of.items():
        branch = flow.blocks[label].terminator
        ends_loop = loop and branch.opcode == Op.BranchConditional and loop.merge in branch.operands[1:3]
        if loop and ends_loop and (test := index.get(branch.operands[0])) is not None:
            found.append(test)
            compared[loop].update(source(id_) for id_ in body.code[test].operands[2:] if not is_fixed(id_, loop))
    for at, each in enumerate(body.code):
        if each.opcode in (Op.IAdd, Op.ISub) and (loop := flow.loop_of[body.labels[at]]):
            steps = not compared[loop].isdisjoint((each.result, source(each.operands[2])))
            if steps and is_fixed(each.operands[3], loop):
                found.append(at)
    return found
