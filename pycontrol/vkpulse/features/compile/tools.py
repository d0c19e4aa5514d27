"""Runs and times the tools that come before the driver: the front end, and spirv-opt whole and pass by pass."""

import re
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from vkpulse.children.running import Limits, Outcome, Watcher, run_child
from vkpulse.features.compile.results import Pass
from vkpulse.shaders import Options, Source, invocation
from vkpulse.shaders.commands import choose_compiler, find_program, with_own_flags
from vkpulse.spirv.binary import instructions, read_string, read_words
from vkpulse.spirv.opcodes import Op
from vkpulse.spirv.validation import without_language

_OPTIMISING = re.compile(r"-O\w?")
_ABOUT_DEBUGGING = re.compile(r"-g\w*|-Zi")
_OPTIMISE_UNASKED = ("dxc", "slangc")
# Slang obeys these itself, and the module would show only the outcome.
_LEFT_TO_THE_DRIVER = {"ForceUnroll": "unroll", "ForceInline": "noinline"}


@dataclass(frozen=True)
class Built:
    compiler: str
    outcome: Outcome
    code: bytes = b""  # empty unless the outcome is "done"
    entry_point: str = ""
    optimised: bool = False


def build(source: Source, options: Options, limits: Limits, watch: Watcher | None) -> Built:
    """A compiler that refuses the source raises CompileError; one that crashes or takes too long is a result."""
    with invocation(source, options) as run:
        outcome = run.run(limits, watch)
        if outcome.ending not in ("done", "failed"):
            return Built(run.compiler, outcome)
        code = run.result(outcome.status, outcome.message).code
        levels = [word for word in run.command if _OPTIMISING.fullmatch(word)]
        optimised = levels[-1] not in ("-O0", "-Od") if levels else run.compiler in _OPTIMISE_UNASKED
        return Built(run.compiler, outcome, code, run.entry.name, optimised)


def as_written(source: Source, options: Options) -> Options:
    """The options for a module that keeps the source's functions, loops and lines."""
    options = with_own_flags(options)
    compiler = choose_compiler(source, options.compiler)
    flags = [flag for flag in options.flags if not _OPTIMISING.fullmatch(flag) and not _ABOUT_DEBUGGING.fullmatch(flag)]
    if compiler == "slangc":
        # Its fuller debug information adds a copy of every variable.
        return replace(options, defines=_LEFT_TO_THE_DRIVER | dict(options.defines), flags=[*flags, "-g1", "-O0"])
    if source.language == "hlsl" and compiler == "glslc":
        # glslc always inlines HLSL. glslang is the same compiler, with a switch for that.
        find_program("glslang")
        compiler, flags = "glslang", [flag for flag in flags if re.match("-[DI].", flag)]
    if source.language == "hlsl":
        flags += ["-O0", "-fcgl"] if compiler == "dxc" else ["-Od"]
    return replace(options, compiler=compiler, debug=True, flags=flags)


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
