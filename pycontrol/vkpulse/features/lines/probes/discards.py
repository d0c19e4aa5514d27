"""Where a fragment can be discarded. Nothing counts from there on, even if it lives on as a helper."""

from collections.abc import Iterable

from vkpulse.spirv.module import Block, Function, Instruction, Module
from vkpulse.spirv.opcodes import Op

DISCARDS = frozenset((Op.Kill, Op.TerminateInvocation, Op.DemoteToHelperInvocation))


def split_at_discards(module: Module, callees_first: Iterable[int]) -> set[int]:
    """Ends a block after each instruction that may discard, so that the rest can have a count of its own.

    Returns the labels of the blocks that end so.
    """
    discarding: set[int] = set()
    labels: set[int] = set()

    def may_discard(each: Instruction) -> bool:
        return each.opcode in DISCARDS or (each.opcode == Op.FunctionCall and each.operands[2] in discarding)

    for function in (module.functions[id_] for id_ in callees_first):
        blocks = []
        for block in function.blocks:
            blocks.append(block)
            # A loop's header has to keep its merge instruction.
            can_split = not (block.merge and block.merge.opcode == Op.LoopMerge)
            for each in [*filter(may_discard, block.instructions)]:
                discarding.add(function.id)
                labels.add(blocks[-1].label)
                if can_split and each is not blocks[-1].terminator:
                    blocks.append(_split_after(each, blocks[-1], module.new_id()))
            if blocks[-1] is not block:
                _rename_parent(function, block.label, blocks[-1].label)
        function.blocks = blocks
    return labels


def _split_after(last: Instruction, block: Block, label: int) -> Block:
    at = block.instructions.index(last) + 1
    rest = Block(label, block.instructions[at:])
    block.instructions[at:] = [Instruction(Op.Branch, (label,))]
    return rest


def _rename_parent(function: Function, old: int, new: int) -> None:
    for phi in (each for each in function.instructions() if each.opcode == Op.Phi):
        phi.operands = tuple(new if id_ == old else id_ for id_ in phi.operands)
