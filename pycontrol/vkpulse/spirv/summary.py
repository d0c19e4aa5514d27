"""What a report says about a kernel, from its SPIR-V."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import TypeVar

from vkpulse.spirv.binary import MOST_BYTES, instructions
from vkpulse.spirv.constants import Constants, workgroup_size_ids
from vkpulse.spirv.module import DAMAGE, Definition, EntryPoint, Module
from vkpulse.spirv.naming import descriptive_name, function_name, telling_name
from vkpulse.spirv.opcodes import DebugInfo, ExecutionMode, Op
from vkpulse.spirv.parser import read_declarations
from vkpulse.spirv.push_constants import PushConstant, push_constants

__all__ = ["PushConstant", "Summary", "describe", "summarise"]

# What compilers write when the source came from memory.
_NO_FILE = ("", "stdin", "<stdin>", "unknown", "<unknown>", "<source>")

_T = TypeVar("_T")


@dataclass(frozen=True)
class Summary:
    workgroup_size: tuple[int, int, int] | None = None
    source_file: str | None = None
    telling_name: str | None = None
    push_constants: dict[int, PushConstant] = field(default_factory=dict)  # by index of the 32-bit word
    function_name: str | None = None


def summarise(code: bytes, entry_point: str, specialization: Mapping[int, bytes]) -> Summary:
    """Whatever can be read: a damaged module leaves fields empty and raises nothing."""
    if len(code) > MOST_BYTES:
        return Summary()
    module = _declarations(bytes(code))
    entry = next((entry for entry in module.entries if entry.name == entry_point), None)
    if entry is None:
        return Summary()
    constants = Constants(module, specialization)
    return Summary(
        workgroup_size=_unless_damaged(lambda: _workgroup_size(module, entry, constants)),
        source_file=_unless_damaged(lambda: _source_file(module)),
        telling_name=_unless_damaged(lambda: telling_name(module, entry)),
        push_constants=_unless_damaged(lambda: push_constants(module, entry, constants)) or {},
        function_name=function_name(module, entry),
    )


@lru_cache(maxsize=4096)
def describe(code: bytes, entry_point: str, specialization: tuple[tuple[int, bytes], ...]) -> str | None:
    """A name for a kernel that has none. It reads the functions too, which a summary does not."""
    module = _declarations(code if len(code) <= MOST_BYTES else b"")
    entry = next((entry for entry in module.entries if entry.name == entry_point), None)
    return entry and _unless_damaged(lambda: descriptive_name(module, entry, dict(specialization)))


# Many kernels are specializations of one module.
_declarations = lru_cache(maxsize=32)(read_declarations)


def _unless_damaged(read: Callable[[], _T]) -> _T | None:
    try:
        return read()
    except DAMAGE:
        return None


def _workgroup_size(module: Module, entry: EntryPoint, constants: Constants) -> tuple[int, int, int] | None:
    ids = workgroup_size_ids(module, entry.function)
    literals = module.modes.get((entry.function, ExecutionMode.LocalSize))
    size = [constants.scalar(id_) for id_ in ids] if ids else literals
    return (size[0], size[1], size[2]) if size else None


def _source_file(module: Module) -> str | None:
    if not module.strings:
        return None
    names = (module.strings.get(id_, "") for id_ in _file_candidates(module))
    return next((name for name in names if name not in _NO_FILE), None)


def _file_candidates(module: Module) -> Iterator[int]:
    """Ids of strings, those that surely name the main file ahead of those that may name an include."""
    sets = {id_ for id_, name in module.instruction_sets.items() if name.startswith("NonSemantic.Shader.DebugInfo.")}
    records = {
        each.result: Definition(each.operands[3], each.operands[4:])
        for each in module.globals
        if each.opcode == Op.ExtInst and each.operands[2] in sets
    }
    for opcode, operands in records.values():
        if opcode == DebugInfo.CompilationUnit:
            yield records[operands[2]].operands[0]
    yield from (file for each in module.debug if each.opcode == Op.Source for file in each.operands[2:3])
    yield from (operands[0] for opcode, operands in records.values() if opcode == DebugInfo.Source)
    yield from (operands[0] for _, opcode, operands in instructions(module.unread, 0) if opcode == Op.Line)
