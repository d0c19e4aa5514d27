"""Places probes in a module."""

from enum import IntEnum

from vkpulse.features.lines.probes.shader import Body
from vkpulse.spirv import editor
from vkpulse.spirv.editor import Code, Slot

__all__ = ["Code", "Editor", "Order", "Slot"]


class Order(IntEnum):
    """The order of probes that meet at one point."""

    WAIT = 0
    CLOSE = 1
    COUNT = 2
    OPEN = 3


class Editor(editor.Editor):
    def before(self, body: Body, at: int, order: Order) -> Code:
        """Straight code, to go ahead of `body.code[at]`. Of equal `order`, closing probes run latest first."""
        block = body.flow.blocks[body.labels[at]]
        anchor = (block.merge or block.terminator) if body.code[at] is block.terminator else body.code[at]
        return self.insert(block, anchor, order, first=order == Order.CLOSE)
