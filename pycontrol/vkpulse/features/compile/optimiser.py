"""Times spirv-opt, as a whole and pass by pass."""

import re
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from vkpulse.children.running import Limits, Outcome, Watcher, run_child
from vkpulse.features.compile.results import Pass
from vkpulse.spirv.opcodes import Op
from vkpulse.spirv.reader import instructions, read_string, read_words
from vkpulse.spirv.validation import without_language


def count_instructions(code: bytes) -> int:
    """Those in functions, without debug information."""
    count, in_functions, descriptive = 0, False, set()
    for _, opcode, operands in instructions(read_words(code)):
        in_functions |= opcode == Op.Function
        if opcode == Op.ExtInstImport and read_string(operands[1:])[0].startswith("NonSemantic."):
            descriptive.add(operands[0])
        elif in_functions and opcode not in (Op.Line, Op.NoLine):
            count += opcode != Op.ExtInst or descriptive.isdisjoint(operands[2:3])
    return count


def optimise(
    program: str, code: bytes, flags: list[str], limits: Limits, watch: Watcher | None
) -> tuple[Outcome, bytes]:
    """The module is empty unless the outcome is "done"."""
    with tempfile.TemporaryDirectory(prefix="vkpulse-") as folder:
        given, made = Path(folder, "in.spv"), Path(folder, "out.spv")
        given.write_bytes(without_language(code))
        # We cannot know which layout rules the user's program enables, and validating is not optimising.
        outcome = run_child([program, "--skip-validation", *flags, given, "-o", made], limits, watch)
        if outcome.done and not made.exists():
            outcome = replace(outcome, ending="failed", message="It wrote no module.")
        return outcome, made.read_bytes() if outcome.done else b""


def each_pass(program: str, code: bytes, limits: Limits, watch: Watcher | None) -> Iterator[Pass]:
    """The passes of -O, each in a process of its own. They share one time limit."""
    for name in _passes(program, limits):
        outcome, code = optimise(program, code, [f"--{name}"], limits, watch)
        yield Pass(name, outcome, count_instructions(code) if outcome.done else None)
        if not outcome.done:
            return
        limits = replace(limits, seconds=limits.seconds - outcome.ns / 1e9)


def _passes(program: str, limits: Limits) -> list[str]:
    """They differ between versions, and its help lists them."""
    text = run_child([program, "--help"], limits).message
    listed = re.search(r"^\s*-O\n.*?code names:\s*((?:\s+[a-z][\w=-]*\n)+)", text, re.MULTILINE | re.DOTALL)
    return listed[1].split() if listed else []
