"""Instruments other people's shaders, and has spirv-val judge the results."""

import subprocess
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from support.programs import ROOT
from vkpulse.features.lines.probes.instrument import Abilities, CannotInstrument, instrument
from vkpulse.spirv.binary import instructions, read_words
from vkpulse.spirv.opcodes import MAGIC, Op
from vkpulse.spirv.parser import read_declarations
from vkpulse.trace import open_trace

EVERYTHING = Abilities(
    api_version=1 << 22 | 3 << 12, subgroup_size=32, subgroup_operations=0xFF, subgroup_clock=True, device_clock=True
)
BARE = replace(EVERYTHING, subgroup_operations=0, subgroup_clock=False)


@dataclass(frozen=True)
class Sample:
    name: str
    code: bytes
    entry_point: str = "main"
    specialization: Mapping[int, bytes] = field(default_factory=dict)


def validator() -> str:
    """The newest at hand: Debian 12's does not know cooperative matrices."""
    newer = ROOT / "build" / "newer-vulkan" / "bin" / "spirv-val"
    return str(newer) if newer.exists() else "spirv-val"


def complaint(code: bytes, program: str = "") -> str:
    """Empty for a valid module."""
    command = [program or validator(), "--target-env", "vulkan1.3", "--scalar-block-layout", "-"]
    result = subprocess.run(command, input=code, capture_output=True, check=False)
    return (result.stderr + result.stdout).decode(errors="replace") or "failed" if result.returncode else ""


def trouble(sample: Sample, versions=(("both", EVERYTHING),)) -> str:
    """Empty if every version is valid."""
    for measure, abilities in versions:
        try:
            result = instrument(sample.code, sample.entry_point, sample.specialization, abilities, measure)
        except CannotInstrument as error:
            return f"{measure}: {error}"
        if found := complaint(result.code):
            return f"{measure}: {found}"
    return ""


def in_trace(path: Path) -> list[Sample]:
    kernels = [kernel for kernel in open_trace(path).kernels if kernel.kind == "dispatch"]
    return [Sample(kernel.name, kernel.code, kernel.entry_point, kernel.specialization) for kernel in kernels]


def in_binary(path: Path) -> Iterator[Sample]:
    """The shaders that a program or a library embeds, all taken to be compute shaders."""
    data, magic = path.read_bytes(), MAGIC.to_bytes(4, "little")
    start = data.find(magic)
    while start >= 0:
        following = data.find(magic, start + 4)
        code = data[start : following if following >= 0 else len(data)]
        end = 0
        for position, opcode, _ in instructions(read_words(code)):
            end = 4 * position + 4 if opcode == Op.FunctionEnd else end
        for entry in read_declarations(code[:end]).entries:
            yield Sample(f"{path.name}+{start:#x}", code[:end], entry.name)
        start = following
