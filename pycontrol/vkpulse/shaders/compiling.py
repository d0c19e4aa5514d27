"""Runs a compiler, or prepares its run for a caller that wants to time it."""

import re
import tempfile
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from vkpulse.children.running import Limits, Outcome, Watcher, run_child, spare_memory
from vkpulse.errors import VkpulseError
from vkpulse.shaders.commands import Job, Options, choose_compiler, command_line, find_program, with_own_flags
from vkpulse.shaders.entries import EntryPoint, godot_section, pick_entry
from vkpulse.shaders.source import Source
from vkpulse.shaders.staging import Staging, mirrored
from vkpulse.spirv import grammar
from vkpulse.spirv.module import Instruction, Module
from vkpulse.spirv.opcodes import Op
from vkpulse.spirv.parser import parse
from vkpulse.spirv.validation import validate

_MOST_ERRORS = 4
_MOST_MEMORY = 2 << 30  # several compilers may run at once
_ASK_COMPILE = "'vkpulse compile' finds out why."
# Slang's Python wheels hold a slangc without its optimiser.
_NO_OPTIMISER = "failed to load downstream compiler 'spirv-opt'"
_SUMMARY = re.compile(r"compilation (errors|terminated)|errors? generated|Missing entry point|No code generated")


class CompileError(VkpulseError):
    """The message has the first errors on one line; `log` is all that the compiler said."""

    def __init__(self, source: Source, compiler: str, log: str, status: int) -> None:
        lines = [" ".join(line.split()) for line in re.sub(r"\n\s*--> ", " at ", log).splitlines() if line.strip()]
        errors = [line for line in lines if re.search(r"\berror\b", line, re.IGNORECASE)]
        errors = [line for line in errors if not _SUMMARY.search(line)] or errors or lines
        more = f"; and {len(errors) - _MOST_ERRORS} more" if len(errors) > _MOST_ERRORS else ""
        said = "; ".join(errors[:_MOST_ERRORS]) or f"it ended with status {status} and no message"
        super().__init__(f"{compiler} cannot compile {source.path}: {said}{more}{_stray_character(source)}")
        self.log = log


def _stray_character(source: Source) -> str:
    """As pasted from a web page. Some are invisible, and compilers print only their first byte."""
    found = re.search(r'^[^"\n]*?([^\t-~])', source.bare_text, re.MULTILINE)
    if not found or source.language == "wgsl":
        return ""
    line, name = source.bare_text.count("\n", 0, found.start()) + 1, unicodedata.name(found[1], "").lower()
    return f". Line {line} has U+{ord(found[1]):04X} {name} outside a comment: retype it."


@dataclass(frozen=True)
class Compiled:
    code: bytes
    entry: EntryPoint
    compiler: str | None  # None for a file that was SPIR-V already
    log: str = ""  # warnings


@dataclass(frozen=True)
class Invocation:
    """A compiler's command, to be run in the current folder."""

    source: Source
    entry: EntryPoint
    compiler: str
    command: list[str]
    output: Path
    staging: Staging

    def run(self, limits: Limits, watch: Watcher | None) -> Outcome:
        """Adds -O0 to `command` for a slangc that cannot optimise, unless optimising was asked for."""
        outcome = run_child(self.command, limits, watch)
        if _NO_OPTIMISER in outcome.message and not any(word.startswith("-O") for word in self.command):
            self.command.append("-O0")
            return run_child(self.command, limits, watch)
        return outcome

    def result(self, status: int, log: str) -> Compiled:
        """What the command made, given its exit status and all that it printed. Files have the user's names again."""
        self.staging.check_for_cycle(log)
        log = self._with_users_names(log)
        # glslang makes an empty shader of an HLSL entry point that it cannot find.
        if status != 0 or not self.output.is_file() or "Entry point not found" in log:
            raise CompileError(self.source, self.compiler, log, status)
        code = self.output.read_bytes()
        if not code.startswith(b"\x03\x02\x23\x07"):
            raise VkpulseError(f"{self.compiler} wrote no SPIR-V for {self.source.path}. Check the flags given to it.")
        mistypes_atomics = (self.compiler, self.source.language) == ("glslang", "hlsl")
        if self.staging.needed or mistypes_atomics:
            module = parse(code)
            if mistypes_atomics:
                _cast_atomic_operands(module)
            for each in module.debug:
                if each.opcode == Op.String:
                    name = self._with_users_names(each.string(1))
                    each.operands = Instruction.of(Op.String, each.result, name).operands
            code = module.code()
        return Compiled(code, self.entry, self.compiler, log.strip())

    def _with_users_names(self, text: str) -> str:
        mirror = self.staging.mirror
        return text.replace(f"{mirrored(Path.cwd(), mirror)}/", "").replace(str(mirror), "")


def _cast_atomic_operands(module: Module) -> None:
    """glslang 12 leaves the 1 in `byteAddressBuffer.InterlockedAdd(0, 1)` signed, which is invalid."""
    types, atomics = {id_: each.type for id_, each in module.definitions.items()}, grammar.of_class("Atomic")
    integers = {each.result for each in module.globals if each.opcode == Op.TypeInt}
    for block in (block for function in module.functions.values() for block in function.blocks):
        for atomic in [each for each in block.instructions if each.opcode in atomics and each.type]:
            operands, at = list(atomic.operands), block.instructions.index(atomic)
            wanted = module.definitions[types[operands[2]]].operands[-1]  # what the pointer points to
            if atomic.type != wanted and {atomic.type, wanted} <= integers:
                operands[:2] = wanted, module.new_id()
                block.instructions.insert(at + 1, Instruction.of(Op.Bitcast, atomic.type, atomic.result, operands[1]))
            for index in range(6 if atomic.opcode == Op.AtomicCompareExchange else 5, len(operands)):
                if (given := types[operands[index]]) != wanted and {given, wanted} <= integers:
                    cast = Instruction.of(Op.Bitcast, wanted, module.new_id(), operands[index])
                    block.instructions.insert(at, cast)
                    operands[index] = cast.result
            atomic.operands = tuple(operands)


@contextmanager
def invocation(source: Source, options: Options) -> Iterator[Invocation]:
    """For a source that is not SPIR-V. The command's files last as long as the context."""
    options = with_own_flags(options)
    entry = pick_entry(source, options.entry, options.stage)
    source = godot_section(source, entry.stage, options.defines)
    if source.language == "wgsl" and source.path.suffix != ".wgsl":  # its compilers go by the name
        source = replace(source, path=source.path.with_name(f"{source.path.name}.wgsl"), clean=False)
    compiler = choose_compiler(source, options.compiler)
    includes = [source.path.parent, *map(Path, options.includes)]
    for folder in includes[1:]:
        if not folder.is_dir():
            raise VkpulseError(f"{folder} is not a folder. Give the folder that holds the included files.")
    with tempfile.TemporaryDirectory(prefix="vkpulse-") as scratch:
        file, mirror, output = source.path, Path(scratch, "sources"), Path(scratch, "shader.spv")
        lacks_includes = (compiler, source.language) == ("glslang", "glsl")
        staging = Staging(source, includes, mirror, enable_includes=lacks_includes, debug=options.debug)
        if staging.needed:
            file = mirrored(file, mirror)
            includes = [*(mirrored(folder, mirror) for folder in includes), *includes]
        command = command_line(compiler, Job(source, entry, options), file, includes, output)
        yield Invocation(source, entry, compiler, command, output, staging)


def compile_shader(
    source: Source, options: Options | None = None, timeout: float = 300, watch: Watcher | None = None
) -> Compiled:
    """The module is valid. SPIR-V passes through as it is."""
    options, limits = options or Options(), Limits(timeout, min(spare_memory(), _MOST_MEMORY))

    def finished(name: str, outcome: Outcome) -> tuple[int, str]:
        if outcome.ending == "timed_out":
            raise VkpulseError(f"{name} had not compiled {source.path} after {timeout:g} s. {_ASK_COMPILE}")
        if outcome.ending == "out_of_memory":
            raise VkpulseError(f"{name} ran out of memory on {source.path}. {_ASK_COMPILE}")
        return outcome.status, outcome.message

    if source.language == "spirv":
        compiled = Compiled(source.code, pick_entry(source, options.entry, options.stage), None)
    else:
        with invocation(source, options) as run:
            compiled = run.result(*finished(run.compiler, run.run(limits, watch)))
            if run.compiler in ("glslang", "naga", "tint") and options.optimize == "speed":  # they have no such flag
                optimise = [find_program("spirv-opt"), "-O", str(run.output), "-o", str(run.output)]
                compiled = run.result(*finished("spirv-opt", run_child(optimise, limits, watch)))
    validate(compiled.code, module_title(source, compiled.compiler), limits, watch)
    return compiled


def module_title(source: Source, compiler: str | None) -> str:
    return f"what {compiler} made of {source.path}" if compiler else str(source.path)
