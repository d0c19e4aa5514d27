"""Reads a shader file and tells its language."""

import os
import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal

from vkpulse.errors import VkpulseError
from vkpulse.spirv.binary import MOST_BYTES, read_words
from vkpulse.text import file_text

Language = Literal["glsl", "hlsl", "slang", "wgsl", "spirv"]
LANGUAGES: dict[Language, str] = {"glsl": "GLSL", "hlsl": "HLSL", "slang": "Slang", "wgsl": "WGSL", "spirv": "SPIR-V"}
# How GLSL files are named for each stage.
STAGE_SUFFIXES = (
    *(".comp", ".vert", ".frag", ".geom", ".tesc", ".tese", ".mesh", ".task"),
    *(".rgen", ".rchit", ".rahit", ".rmiss", ".rint", ".rcall"),
)

_MAGIC = b"\x03\x02\x23\x07"
_GIVE_A_SHADER = "Give a GLSL, HLSL, Slang, WGSL or SPIR-V shader."
_HEADER_BYTES = 20
_LARGEST_BYTES = 256 << 20
_COMMENT = re.compile(r'"(?:\\.|[^"\\\n])*"|(//[^\n]*|/\*.*?\*/)', re.DOTALL)
_GLSL_VERSION = re.compile(r"^\s*#\s*version\s+\d", re.MULTILINE)
_SIGNS: dict[Language, re.Pattern[str]] = {
    "wgsl": re.compile(r"@(compute|vertex|fragment|workgroup_size|binding)\b"),
    "slang": re.compile(r"^\s*(import|module|implementing|__include)\s+[\w.\"]+\s*;|\[\s*shader\s*\(", re.MULTILINE),
    "hlsl": re.compile(r"\[\s*numthreads\s*\(|:\s*SV_\w+|#\s*pragma\s+kernel\b", re.IGNORECASE),
    "glsl": re.compile(r"\blayout\s*\(|\bgl_[A-Z]\w+"),
}
_UNSUPPORTED = {
    "Metal": re.compile(r"^#include <metal_stdlib>", re.MULTILINE),
    "SPIR-V as text, for spirv-as": re.compile(r"\A(\s*;.*\n)*\s*OpCapability\b"),
    "in Godot's own shading language": re.compile(r"^shader_type \w+;", re.MULTILINE),
}
_SUFFIXES: dict[Language, tuple[str, ...]] = {
    "slang": (".slang",),
    "wgsl": (".wgsl",),
    "hlsl": (".hlsl", ".compute", ".fx", ".usf"),
    "glsl": (".glsl", *STAGE_SUFFIXES),
}


@dataclass(frozen=True)
class Source:
    path: Path  # as the user spelled it
    language: Language
    text: str = ""  # without a byte-order mark, with \n for line ends; empty for SPIR-V
    code: bytes = b""  # of SPIR-V, little-endian
    clean: bool = True  # whether a compiler can read the file itself

    @cached_property
    def bare_text(self) -> str:
        return without_comments(self.text)


def read_source(path: str | os.PathLike[str], language: str | None = None) -> Source:
    """The language comes from the content and the name, unless it is given."""
    path = Path(path)
    data = _read(path)
    if data[:4] in (_MAGIC, _MAGIC[::-1]):
        return Source(path, "spirv", code=_little_endian(path, data))
    text = file_text(data)
    if not text.strip():
        raise VkpulseError(f"{path} is empty. {_GIVE_A_SHADER}")
    if "\0" in text or language == "spirv":
        raise VkpulseError(f"{path} is neither shader source nor SPIR-V. {_GIVE_A_SHADER}")
    bare = without_comments(text)
    if unsupported := next((name for name, sign in _UNSUPPORTED.items() if sign.search(bare)), None):
        raise VkpulseError(f"{path} is {unsupported}, which vkpulse cannot compile. {_GIVE_A_SHADER}")
    # A pipe cannot be read a second time.
    clean = text.encode() == data and path.is_file() and not path.absolute().is_relative_to("/dev")
    return Source(path, _named(language) if language else _language(path, bare), text, clean=clean)


def without_comments(text: str) -> str:
    """Lines keep their numbers."""
    return _COMMENT.sub(lambda found: " " + "\n" * found[1].count("\n") if found[1] else found[0], text)


def with_ascii_comments(text: str) -> str:
    return _COMMENT.sub(lambda found: found[1].encode("ascii", "replace").decode() if found[1] else found[0], text)


def _read(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            data = file.read(_LARGEST_BYTES + 1)
    except OSError as error:
        raise VkpulseError(f"cannot read {path}: {error.strerror}. Give a shader's file.") from None
    if len(data) > _LARGEST_BYTES:
        raise VkpulseError(f"{path} is too large for a shader. {_GIVE_A_SHADER}")
    return data


def _little_endian(path: Path, data: bytes) -> bytes:
    if len(data) % 4 or len(data) <= _HEADER_BYTES:
        raise VkpulseError(f"{path} is SPIR-V that was cut off. Compile it again.")
    if len(data) > MOST_BYTES:
        raise VkpulseError(f"{path} is too large: vkpulse reads at most {MOST_BYTES >> 20} MiB of SPIR-V.")
    return read_words(data).tobytes()


def _named(name: str) -> Language:
    for language in LANGUAGES:
        if name.lower() == language:
            return language
    raise VkpulseError(f"'{name}' is no shader language. Pick one of {', '.join(LANGUAGES)}.", 2)


def _language(path: Path, text: str) -> Language:
    suffixes = [suffix.lower() for suffix in path.suffixes]
    by_name = next((language for language, own in _SUFFIXES.items() if set(own) & set(suffixes)), None)
    if by_name in ("slang", "wgsl"):
        return by_name
    if _GLSL_VERSION.search(text):
        return "glsl"
    if by_name == "hlsl":
        return by_name
    # HLSL is often saved as .comp, so the content goes before such a name.
    found = next((language for language, sign in _SIGNS.items() if sign.search(text)), by_name)
    if found is None:
        raise VkpulseError(f"cannot tell the language of {path}. Name it with --language.")
    return found
