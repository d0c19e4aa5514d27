"""Finds a branch that lets some lanes of a subgroup end while the others go on to a workgroup barrier.

Vulkan forbids that, yet programs do it, and GPUs forgive it because a lane that has ended is not waited for. With
probes the lane lives on, so that all can write their counters together, and the barrier might never open.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from vkpulse.features.lines.probes.shader import Body, Shader
from vkpulse.spirv import grammar
from vkpulse.spirv.flow import reachable
from vkpulse.spirv.module import Instruction
from vkpulse.spirv.opcodes import BuiltIn, Decoration, GroupOperation, Op, Scope
from vkpulse.spirv.weights import CHAINS, IN_REGISTERS, Weights

_PER_LANE = frozenset(
    (
        *(BuiltIn.LocalInvocationId, BuiltIn.LocalInvocationIndex),
        *(BuiltIn.GlobalInvocationId, BuiltIn.SubgroupLocalInvocationId),
    )
)
_ORDERINGS = grammar.named("ULessThan", "SLessThan", "UGreaterThan", "SGreaterThan")
_ELECT_AND_ATOMICS = grammar.of_class("Atomic") - {Op.AtomicLoad, Op.AtomicStore} | {Op.GroupNonUniformElect}
_ACROSS_LANES = grammar.of_class("Non-Uniform", "Group")


def exit_before_barrier(shader: Shader, weights: Weights, workgroup_size: Sequence[int]) -> Instruction | None:
    candidates = list(_deciding_blocks(shader))
    varying = _varying(shader, weights, workgroup_size) if candidates else set()
    for body, label in candidates:
        branch, loop = body.flow.blocks[label].terminator, body.flow.loop_of[label]
        ends_loop = loop is not None and loop.merge in body.flow.successors[label]
        if branch.operands[0] in varying and not (ends_loop and _cancels(shader, branch.operands[0], varying)):
            return branch
    return None


def _cancels(shader: Shader, condition: int, varying: set[int]) -> bool:
    """A loop from `lane` to `lane + n` takes equally many rounds in every lane."""
    test = shader.module.definitions.get(condition)
    return test is not None and test.opcode in _ORDERINGS and varying.issuperset(test.operands[2:])


def _deciding_blocks(shader: Shader) -> Iterator[tuple[Body, int]]:
    """The blocks with a barrier ahead on one way, and none until the invocation's end on another."""
    barriers: dict[int, list[int]] = {}  # by function: the indices of barriers, and of calls that hold one
    for body in reversed(shader.bodies.values()):
        barriers[body.id] = [
            at for at, each in enumerate(body.code) if _is_barrier(shader, each) or barriers.get(body.calls.get(at, 0))
        ]
    ahead: dict[int, set[int]] = {}

    def follows(body: Body, call: int) -> bool:
        label = body.labels[call]
        return (
            body.id in followed_by_barrier
            or any(call < at < body.blocks[label].stop for at in barriers[body.id])
            or not ahead[body.id].isdisjoint(body.flow.successors[label])
        )

    followed_by_barrier: set[int] = set()  # functions that always have a barrier after them
    for body in shader.bodies.values():
        if not barriers[body.id]:
            continue
        ahead[body.id] = reachable((body.labels[at] for at in barriers[body.id]), body.flow.predecessors)
        if body.callers and all(follows(*caller) for caller in body.callers):
            followed_by_barrier.add(body.id)
            continue
        for label in ahead[body.id]:
            if len({each in ahead[body.id] for each in body.flow.successors[label]}) == 2:
                yield body, label


def _is_barrier(shader: Shader, instruction: Instruction) -> bool:
    if instruction.opcode != Op.ControlBarrier:
        return False
    scope = shader.module.definitions.get(instruction.operands[0])
    return not (scope and scope.opcode == Op.Constant and scope.operands[2] == Scope.Subgroup)


def _varying(shader: Shader, weights: Weights, workgroup_size: Sequence[int]) -> set[int]:
    """The values, and the variables, that can differ between a subgroup's lanes."""
    feeds: dict[int, list[int]] = defaultdict(list)
    for body in shader.bodies.values():
        for source, target in _flows(shader, body, weights):
            feeds[source].append(target)
    built_ins = [
        each.operands[0]
        for each in shader.module.annotations
        if each.opcode == Op.Decorate and each.operands[1] == Decoration.BuiltIn and each.operands[2] in _PER_LANE
    ]
    flat = {axis for axis, size in enumerate(workgroup_size) if size == 1}
    uniform = {id_ for id_, axis in _components(shader, built_ins, feeds) if axis in flat}
    sources = [each.result for body in shader.bodies.values() for each in body.code if _differs_by_lane(each)]
    return reachable([*built_ins, *sources], feeds, uniform)


def _differs_by_lane(instruction: Instruction) -> bool:
    """Even where its operands are the same in all lanes."""
    opcode, operands = instruction.opcode, instruction.operands
    if opcode in _ELECT_AND_ATOMICS:
        return True
    kinds = grammar.operands(opcode, operands) if opcode in _ACROSS_LANES else []
    return any(each.kind == "GroupOperation" and operands[each.start] != GroupOperation.Reduce for each in kinds)


def _components(shader: Shader, variables: list[int], feeds: dict[int, list[int]]) -> Iterator[tuple[int, int]]:
    """The ids that pick one axis of these built-ins, each with its axis."""
    definitions = shader.module.definitions
    for use in (definitions.get(id_) for variable in variables for id_ in feeds[variable]):
        if use and use.opcode == Op.Load:
            picks = (definitions.get(id_) for id_ in feeds[use.result])
            yield from (
                (each.result, each.operands[3]) for each in picks if each and each.opcode == Op.CompositeExtract
            )
        elif use and use.opcode in CHAINS and len(use.operands) == 4:
            index = definitions.get(use.operands[3])
            if index and index.opcode == Op.Constant:
                yield use.result, index.operands[2]


def _flows(shader: Shader, body: Body, weights: Weights) -> Iterator[tuple[int, int]]:
    """A function's id stands for what it returns."""
    for phis in body.phis.values():
        yield from ((value, phi.result) for phi in phis for value in phi.operands[2::2])
    for each in body.code:
        used = grammar.used_ids(each.opcode, each.operands)
        if each.opcode == Op.Store:
            if weights.storage(used[0]) in IN_REGISTERS:
                yield used[1], weights.variable(used[0])
        elif each.opcode == Op.ReturnValue:
            yield used[0], body.id
        elif each.opcode == Op.FunctionCall:
            yield used[0], each.result
            parameters = [one.result for one in shader.module.functions[used[0]].parameters if one.type]
            yield from zip(used[1:], parameters, strict=False)
        elif each.result and each.opcode not in _ACROSS_LANES:
            yield from ((value, each.result) for value in used)
