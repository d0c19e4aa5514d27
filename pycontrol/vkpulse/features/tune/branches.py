"""The branches that a screened shader must control: those that end its loops, and those that decide about barriers."""

from collections.abc import Collection

from vkpulse.spirv.flow import Flow, reachable
from vkpulse.spirv.module import SpirvError
from vkpulse.spirv.opcodes import Op


def ways_out(flow: Flow) -> dict[int, int]:
    """By block, the successor that leads out of the loops soonest. Following these ends every loop."""
    nearer: dict[int, int] = {}
    found = [label for label in flow.order if flow.blocks[label].terminator.opcode in (Op.Return, Op.ReturnValue)]
    for label in found:  # breadth first, so the list grows
        for earlier in flow.predecessors[label]:
            if earlier not in nearer:
                nearer[earlier] = label
                found.append(earlier)
    if len(found) < len(flow.order):
        raise SpirvError("it has code from which no path returns")
    ways = {}
    for loop in flow.loops:
        label, inside = loop.header, flow.repeating(loop)
        while label in inside:
            if len(flow.successors[label]) > 1:
                ways[label] = nearer[label]
            label = nearer[label]
    return ways


def deciding_branches(flow: Flow, waiting: Collection[int], uniform: Collection[int]) -> set[int]:
    """The blocks at whose end invocations must agree, for all to reach the `waiting` blocks equally often.

    To agree they wait for each other, so such a block waits too. In the `uniform` ones they agree anyway.
    """
    if not waiting:
        return set()
    forks = (label for label in flow.order if len(flow.successors[label]) > 1 and label not in uniform)
    regions = {label: _until_reconvergence(flow, label) for label in forks}
    deciding: set[int] = set()
    new = set(waiting)
    while new := {label for label, region in regions.items() if label not in deciding and region & new}:
        deciding |= new
    return deciding


def _until_reconvergence(flow: Flow, fork: int) -> set[int]:
    """What invocations that part here may run before all meet at a merge block, a continue target, or the caller."""
    construct = flow.construct_of[fork]
    while construct:
        merge = flow.blocks[construct.header].merge
        assert merge
        meetings = [(construct.merge, construct.end)]
        if construct.latch and flow.position.get(merge.operands[1], 0) > flow.position[fork]:
            meetings.insert(0, (merge.operands[1], flow.position[merge.operands[1]]))
        for meeting, end in meetings:
            region = reachable(flow.successors[fork], flow.successors, [meeting])
            if all(construct.start <= flow.position[each] < end and flow.successors[each] for each in region):
                return region
        construct = construct.parent
    return reachable(flow.successors[fork], flow.successors)
