"""Probes that only note which blocks run.

A driver takes up to a minute to compile counters for every block of a general kernel, most of which one dispatch
never enters. A plain store in each block compiles quickly, and shows which need a counter.
"""

from vkpulse.features.explain.kernel import Kernel
from vkpulse.features.lines.probes.editor import Editor, Order
from vkpulse.features.lines.probes.output import Words
from vkpulse.gpu.outputs import Array


class Coverage:
    def __init__(self, kernel: Kernel) -> None:
        self._kernel = kernel
        leaders = (label for body in kernel.shader.bodies.values() for label in body.flow.leader.values())
        self.words = {label: word for word, label in enumerate(dict.fromkeys(leaders))}

    def code(self) -> bytes:
        shader = self._kernel.copy().shader
        editor = Editor(shader.module, shader.entry)
        memory = Words(editor, self._kernel.spare_slot)
        for body in shader.bodies.values():
            for label in (label for label in body.blocks if label in self.words):
                code = editor.before(body, body.blocks[label].start, Order.COUNT)
                memory.store(code, editor.number(0), self.words[label], editor.number(1))
        return editor.finish()

    def blocks_that_ran(self, content: Array) -> set[int]:
        ran, bodies = content.view("<u4"), self._kernel.shader.bodies.values()
        return {label for body in bodies for label, leader in body.flow.leader.items() if ran[self.words[leader]]}
