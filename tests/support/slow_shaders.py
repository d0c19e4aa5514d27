"""The slow shaders, each with the place that makes it slow. Defining FIXED follows the advice."""

from pathlib import Path
from typing import NamedTuple

SHADERS = Path(__file__).parents[1] / "features" / "compile" / "shaders"


class Case(NamedTuple):
    file: str
    kind: str
    function: str
    line: int

    @property
    def path(self) -> Path:
        return SHADERS / self.file


SLOW = [
    Case("filter.comp", "unroll", "bilateral", 17),
    Case("waves.vert", "unroll", "swell", 14),
    Case("rounds.slang", "unroll", "digest", 13),
    Case("octaves.hlsl", "inline", "grain", 10),
    Case("layers.frag", "inout-copy", "blend", 13),
    Case("particles.hlsl", "inout-copy", "kick", 19),
]
