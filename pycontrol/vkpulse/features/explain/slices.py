"""Runs counting probes on a few workgroups at a time, since drivers reset a GPU after as little as 0.5 s of one submit.

Each submit has the whole grid, and the workgroups outside its slice end at once. So built-ins and counts stay exact.
"""

import math
from collections.abc import Callable

import numpy as np

from vkpulse.features.lines.probes.editor import Editor, Slot
from vkpulse.features.lines.probes.output import Words
from vkpulse.features.lines.probes.shader import read_shader
from vkpulse.gpu.description import Dispatch
from vkpulse.gpu.outputs import Array
from vkpulse.spirv.opcodes import Op

_SUBMIT_NS, _SUBMIT_NS_ON_CPU = 0.2e9, 60e9
_WORST_SLOWDOWN = 100  # where a tight loop's counter goes straight to memory
# No GPU holds more at once. Workgroups that wait for each other must all be in one slice, and fewer are no quicker.
_RESIDENT_WORKGROUPS, _RESIDENT_INVOCATIONS = 8192, 1 << 20


class Slices:
    def __init__(self, dispatch: Dispatch, nanoseconds: float, *, on_cpu: bool) -> None:
        """`nanoseconds` is the dispatch's time without probes."""
        self._dispatch, self._budget = dispatch, _SUBMIT_NS_ON_CPU if on_cpu else _SUBMIT_NS
        self._workgroups = math.prod(dispatch.groups)
        self._fewest = min(_RESIDENT_WORKGROUPS, _RESIDENT_INVOCATIONS // math.prod(dispatch.workgroup_size))
        self._first = max(int(self._workgroups * self._budget / max(_WORST_SLOWDOWN * nanoseconds, 1)), self._fewest)
        self.are_needed = self._first < self._workgroups < 1 << 32

    def code(self, probed: bytes, slot: Slot, counter_bytes: int) -> bytes:
        """The slice's first workgroup and its length are the two words after the counters."""
        dispatch = self._dispatch
        shader = read_shader(probed, dispatch.entry_point, lambda _: None)
        editor = Editor(shader.module, shader.entry)
        words, (width, height, _), (x, y, z) = Words(editor, slot), dispatch.groups, dispatch.base_group
        with editor.function() as code:
            first, length = (words.cached_load(code, editor.number(counter_bytes // 4), word) for word in (0, 1))
            index = code.by(Op.ISub, code.workgroup_index(), ((z * height + y) * width + x) % (1 << 32))
            with code.when(code.test(Op.ULessThan, code.uint(Op.ISub, index, first), length)):
                code.typed(Op.FunctionCall, editor.void, shader.main.id)
        editor.start_at(code.id)
        return editor.finish()

    def run(self, resume: Callable[[Array], tuple[float, Array]], counter_bytes: int) -> tuple[float, Array]:
        """`resume` runs that code on a buffer's content. Both return the time and what the buffer then holds."""
        content, done, length, total = np.zeros(counter_bytes + 8, np.uint8), 0, self._first, 0.0
        while done < self._workgroups:
            length = min(length, self._workgroups - done)
            bounds = np.array([done, length], "<u4").view(np.uint8)
            taken, content = resume(np.concatenate([content[:counter_bytes], bounds]))
            done, total = done + length, total + taken
            # Only slowly longer, since later workgroups may have more to do.
            length = max(int(length * min(self._budget / max(taken, 1), 2)), self._fewest)
        return total, content
