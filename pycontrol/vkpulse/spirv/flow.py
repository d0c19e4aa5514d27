"""Control flow: a function's blocks in structured order, its selections and loops, and the calls between functions."""

from collections.abc import Container, Iterable, Iterator, Mapping
from dataclasses import dataclass, field

from vkpulse.spirv import grammar
from vkpulse.spirv.module import Block, Function, Module, SpirvError
from vkpulse.spirv.opcodes import Op
from vkpulse.spirv.parser import TERMINATORS, damaged

MOST_NESTING = 1023  # the specification's own limit


@dataclass(eq=False)
class Construct:
    """A selection or a loop. Its blocks are `Flow.order[start:end]`, from its header to just before its merge block."""

    header: int
    merge: int
    start: int
    end: int
    parent: "Construct | None"
    latch: int = 0  # the block that branches back; 0 if this never repeats, like the `do {} while (false)` of inliners
    preheader: int = 0  # of a loop: the one block that leads into it, if that leads nowhere else
    escapes: bool = False  # control can leave it other than through its merge block


@dataclass(eq=False)
class Flow:
    """Blocks are known by their labels. Those that control cannot reach are left out of everything but `blocks`."""

    function: Function
    blocks: dict[int, Block]
    successors: dict[int, list[int]]
    order: list[int] = field(default_factory=list)  # a construct's blocks are adjacent; only back edges go backwards
    position: dict[int, int] = field(default_factory=dict)  # in `order`
    predecessors: dict[int, list[int]] = field(default_factory=dict)
    constructs: dict[int, Construct] = field(default_factory=dict)  # by header, outer ones first
    construct_of: dict[int, Construct | None] = field(default_factory=dict)  # the innermost; a header is in its own
    loop_of: dict[int, Construct | None] = field(default_factory=dict)  # the innermost
    dominator: dict[int, int] = field(default_factory=dict)  # the immediate one; the entry block's is 0
    leader: dict[int, int] = field(default_factory=dict)  # the first block that always runs exactly as often

    @property
    def loops(self) -> list[Construct]:
        return [construct for construct in self.constructs.values() if construct.latch]

    def loops_around(self, label: int) -> Iterator[Construct]:
        """From the inside out."""
        loop = self.loop_of[label]
        while loop:
            yield loop
            loop = self.loop_of[loop.parent.header] if loop.parent else None

    def repeating(self, loop: Construct) -> set[int]:
        """The loop's blocks without those that only lead out of it."""
        return reachable([loop.latch], self.predecessors, {loop.header}) | {loop.header}

    def dominates(self, first: int, second: int) -> bool:
        while self.position[second] > self.position[first]:
            second = self.dominator[second]
        return first == second


def reachable(starts: Iterable[int], edges: Mapping[int, Iterable[int]], avoided: Iterable[int] = ()) -> set[int]:
    """The starts, and all that their edges lead to without passing through what is avoided."""
    barred = set(avoided)
    found = set(starts) - barred
    pending = list(found)
    while pending:
        new = set(edges.get(pending.pop(), ())) - found - barred
        found |= new
        pending += new
    return found


def control_flow(module: Module, function: Function, discarding: Container[int] = ()) -> Flow:
    """An invocation may end in a `discarding` block, though that has a successor."""
    blocks = {block.label: block for block in function.blocks}
    if not blocks or len(blocks) < len(function.blocks):
        raise damaged(f"function %{function.id} has no blocks, or two with one label")
    flow = Flow(function, blocks, {label: _successors(module, block) for label, block in blocks.items()})
    try:
        ends = _order(flow)
    except KeyError as error:
        raise damaged(f"function %{function.id} branches to %{error}, which is none of its blocks") from None
    _nest(flow, ends)
    _follow_edges(flow, discarding)
    _find_leaders(flow, discarding)
    return flow


def callees(function: Function) -> list[int]:
    """One id for each call."""
    return [each.operands[2] for each in function.instructions() if each.opcode == Op.FunctionCall]


def call_order(module: Module, *roots: int) -> list[int]:
    """The functions that the roots reach through calls, with each ahead of all that it calls."""
    finished: dict[int, None] = {}
    active: set[int] = set()
    stack = [(0, iter(roots))]
    while stack:
        callee = next(stack[-1][1], None)
        if callee is None:
            active.discard(stack[-1][0])
            finished[stack.pop()[0]] = None
        elif callee in active:
            raise SpirvError(f"function %{callee} calls itself, which Vulkan forbids. Check it with spirv-val.")
        elif callee not in module.functions:
            raise damaged(f"it calls %{callee}, which is not a function")
        elif callee not in finished:
            active.add(callee)
            stack.append((callee, iter(callees(module.functions[callee]))))
    return list(finished)[-2::-1]


def callbacks(module: Module) -> set[int]:
    """Functions that an instruction other than a call may run, as cooperative matrices run their decoders."""
    suspects = grammar.named("Cooperative", "Enqueue", "FunctionPointer")
    return {
        id_
        for function in module.functions.values()
        for each in function.instructions()
        if each.opcode in suspects or not grammar.is_known(each.opcode)
        for id_ in grammar.used_ids(each.opcode, each.operands)
        if id_ in module.functions
    }


def _successors(module: Module, block: Block) -> list[int]:
    opcode, operands = block.terminator.opcode, block.terminator.operands
    if opcode == Op.Branch:
        return [operands[0]]
    if opcode == Op.BranchConditional:
        return list(dict.fromkeys(operands[1:3]))
    if opcode == Op.Switch:
        selector = module.definitions.get(operands[0])
        type_ = module.definitions.get(selector.type) if selector else None
        if not type_ or type_.opcode != Op.TypeInt:
            raise SpirvError(f"the switch in block %{block.label} selects by a value whose type vkpulse cannot tell.")
        step = 3 if type_.operands[1] > 32 else 2
        return list(dict.fromkeys(operands[1::step]))
    if opcode not in TERMINATORS:
        raise SpirvError(f"block %{block.label} ends in opcode {opcode}, which is newer than vkpulse. Update vkpulse.")
    return []


def _order(flow: Flow) -> dict[int, int]:
    """Fills in the order, and returns for every block, reachable or not, how many reachable ones precede it."""
    entry = flow.function.blocks[0].label

    def structural(label: int) -> Iterator[int]:
        # What is visited first ends up last.
        if merge := flow.blocks[label].merge:
            yield from merge.operands[: 2 if merge.opcode == Op.LoopMerge else 1]
        yield from reversed(flow.successors[label])

    seen, finished, stack = {entry}, [], [(entry, structural(entry))]
    while stack:
        following = next((label for label in stack[-1][1] if label not in seen), None)
        if following is None:
            finished.append(stack.pop()[0])
        else:
            seen.add(following)
            stack.append((following, structural(following)))

    reached, ends = {entry}, {}
    for label in reversed(finished):
        ends[label] = len(flow.order)
        if label in reached:
            reached.update(flow.successors[label])
            flow.position[label] = len(flow.order)
            flow.order.append(label)
            flow.predecessors[label] = []
    if len(reached) > len(flow.order):
        raise damaged(f"the control flow of function %{flow.function.id} is not structured")
    for label in flow.order:
        for successor in flow.successors[label]:
            flow.predecessors[successor].append(label)
    return ends


def _nest(flow: Flow, ends: dict[int, int]) -> None:
    open_: list[Construct] = []
    for at, label in enumerate(flow.order):
        while open_ and open_[-1].end <= at:
            open_.pop()
        parent = open_[-1] if open_ else None
        flow.loop_of[label] = flow.loop_of[parent.header] if parent else None
        merge = flow.blocks[label].merge
        latches = [each for each in flow.predecessors[label] if flow.position[each] >= at]
        if latches and (at == 0 or not merge or merge.opcode != Op.LoopMerge):
            raise damaged(f"block %{label} is branched back to, but heads no loop")
        if merge:
            construct = Construct(label, merge.operands[0], at, ends[merge.operands[0]], parent)
            if construct.end <= at or (parent and construct.end > parent.end):
                raise damaged(f"the construct at block %{label} overlaps another")
            if len(open_) == MOST_NESTING:
                raise SpirvError(f"control flow nests more than {MOST_NESTING} deep, which SPIR-V forbids.")
            if latches:
                construct.latch, flow.loop_of[label] = latches[0], construct
                outside = [each for each in flow.predecessors[label] if flow.position[each] < at]
                if len(outside) == 1 and len(flow.successors[outside[0]]) == 1 and not flow.blocks[outside[0]].merge:
                    construct.preheader = outside[0]
            flow.constructs[label] = construct
            open_.append(construct)
        flow.construct_of[label] = open_[-1] if open_ else None


def _follow_edges(flow: Flow, discarding: Container[int]) -> None:
    position = flow.position
    for label in flow.order:
        earlier = [each for each in flow.predecessors[label] if position[each] < position[label]]
        common = earlier[0] if earlier else 0
        for each in earlier[1:]:
            other = each
            while common != other:
                if position[common] > position[other]:
                    common = flow.dominator[common]
                else:
                    other = flow.dominator[other]
        flow.dominator[label] = common

        leaves = not flow.successors[label] and flow.blocks[label].terminator.opcode != Op.Unreachable
        for target in [0] if leaves or label in discarding else flow.successors[label]:
            construct = flow.construct_of[label]
            while construct and target != construct.merge:
                if construct.start <= position.get(target, -1) < construct.end:
                    break
                construct.escapes = True
                construct = construct.parent


def _find_leaders(flow: Flow, discarding: Container[int]) -> None:
    closed = {construct.merge: construct for construct in flow.constructs.values() if not construct.escapes}
    for label in flow.order:
        before, twin = flow.predecessors[label], 0
        if construct := closed.get(label):
            if all(construct.start <= flow.position[each] < construct.end for each in before):
                twin = construct.preheader if construct.latch else construct.header
        elif len(before) == 1 and len(flow.successors[before[0]]) == 1 and before[0] not in discarding:
            twin = before[0] if flow.loop_of[before[0]] is flow.loop_of[label] else 0
        flow.leader[label] = flow.leader[twin] if twin else label
