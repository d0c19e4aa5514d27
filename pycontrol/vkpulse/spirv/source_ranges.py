"""Recover inlined functions where nothing but line numbers survived the optimiser.

A line tells which function an instruction came from. The source's own calls tell what that function is inside of.
"""

from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import count, groupby

from vkpulse.spirv.debug_info import Frame, Frames, Location
from vkpulse.spirv.module import Instruction
from vkpulse.spirv.source_text import Lines, functions_in

_LOOK_AHEAD = 32


@dataclass
class _Open:
    """A copy of a function that has begun."""

    name: str
    frames: Frames
    start: tuple[Location, int, int] | None = None  # its first instruction's line, opcode and loop
    moved_on: bool = False  # to a later line


class SourceRanges:
    def __init__(self, texts: Mapping[str, Lines]) -> None:
        self._owner: dict[tuple[str, int], str] = {}
        self._calls: dict[str, set[str]] = {}
        for file, lines in texts.items():
            for function in functions_in(lines):
                self._calls.setdefault(function.name, set()).update(function.mentions)
                self._owner.update(
                    ((file, n), function.name) for n in _lines_between(lines, function.first, function.last)
                )

    def frames(self, name: str, code: Sequence[tuple[Instruction, Location, int]]) -> dict[Instruction, Frames]:
        """`code` is one SPIR-V function in structured order: instruction, line, and the header of its loop or 0."""
        known = (step for step in code if step[1] in self._owner)
        runs = [(owner, list(steps)) for owner, steps in groupby(known, lambda step: self._owner[step[1]])]
        owners = [owner for owner, _ in runs]
        if not owners:
            return {}
        stack, copies, found = [_Open(self._home(name, owners), ())], count(1), {}
        for index, (owner, steps) in enumerate(runs):
            self._enter(stack, owner, owners[index + 1 : index + _LOOK_AHEAD], copies)
            for instruction, location, loop in steps:
                top, start = stack[-1], (location, instruction.opcode, loop)
                if top.moved_on and top.start == start and top.frames:
                    # Its beginning comes round again, so this is the next copy.
                    top = stack[-1] = _Open(owner, (*top.frames[:-1], Frame(owner, next(copies), None, True)))
                top.start = top.start or start
                top.moved_on = top.moved_on or location > top.start[0]
                found[instruction] = top.frames
        return found

    def _home(self, name: str, owners: list[str]) -> str:
        """The source's name for the SPIR-V function: a compiler may rename an entry point, or strip names."""
        if name in self._calls:
            return name
        present = dict.fromkeys(owners)
        called = set().union(*(self._calls[owner] for owner in present))
        roots = [owner for owner in present if owner not in called]
        return roots[0] if len(roots) == 1 else name

    def _enter(self, stack: list[_Open], owner: str, upcoming: list[str], copies: Iterator[int]) -> None:
        names = [each.name for each in stack]
        if owner in names:
            del stack[names.index(owner) + 1 :]
            return
        paths = {depth: path for depth, name in enumerate(names) if (path := self._path(name, owner, upcoming))}
        # Of the functions that could have called it, the one that goes on afterwards did.
        resumes = next((names.index(name) for name in upcoming if name in names), 0)
        direct = [depth for depth, path in paths.items() if depth >= resumes and len(path) == 1]
        depth = min(direct or [each for each in paths if each >= resumes] or [resumes])
        del stack[depth + 1 :]
        for name in paths.get(depth, [owner]):
            stack.append(_Open(name, (*stack[-1].frames, Frame(name, next(copies), None, True))))

    def _path(self, caller: str, callee: str, upcoming: list[str]) -> list[str]:
        """The shortest chain of calls, after the caller; among equals, that through the function seen next."""
        rank = {name: at for at, name in reversed(list(enumerate(upcoming)))}
        queue: deque[list[str]] = deque([[caller]])
        seen = {caller}
        while queue:
            path = queue.popleft()
            calls = self._calls.get(path[-1], set())
            if callee in calls:
                return [*path[1:], callee]
            following = (calls & self._calls.keys()) - seen
            seen |= following
            queue += ([*path, name] for name in sorted(following, key=lambda name: (rank.get(name, _LOOK_AHEAD), name)))
        return []


def _lines_between(lines: Lines, first: int, last: int) -> Iterator[int]:
    # After a #line, the range can be far longer than the text.
    return (n for n in (range(first, last + 1) if last - first < len(lines) else lines) if first <= n <= last)
