"""Clean copies of a source and its includes, for compilers that stumble over how they were saved."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from vkpulse.shaders.source import Source, decode, with_ascii_comments, without_comments

_INCLUDE = re.compile(r'^[ \t]*#[ \t]*include[ \t]*["<]([^">\n]+)[">]', re.MULTILINE)
_VERSION = re.compile(r"^[ \t]*#[ \t]*version\b.*", re.MULTILINE)


def mirrored(path: Path, mirror: Path) -> Path:
    return mirror / os.path.normpath(path.absolute()).lstrip("/")


def stage(source: Source, includes: Sequence[Path], mirror: Path, *, enable_includes: bool, debug: bool) -> bool:
    """Copies every file to its own path under `mirror`, unless all of them can be compiled where they are."""
    # glslang 12 garbles the bytes that follow any but ASCII in the text that it embeds, line ends too.
    tidied = with_ascii_comments if debug else str
    text = tidied(_with_include_extension(source) if enable_includes else source.text)
    texts = {mirrored(source.path, mirror): text}
    needed = not source.clean or text != source.text
    pending = [(source.path, source.bare_text)]
    while pending:
        path, bare = pending.pop()
        for name in _INCLUDE.findall(bare):
            places = (folder / name for folder in (path.parent, source.path.parent, *includes))
            found = next((place for place in places if os.access(place, os.R_OK) and place.is_file()), None)
            if found and mirrored(found, mirror) not in texts:
                data = found.read_bytes()
                texts[mirrored(found, mirror)] = included = tidied(decode(data))
                needed |= included.encode() != data
                pending.append((found, without_comments(included)))
    if needed:
        for copy, content in texts.items():
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.write_bytes(content.encode())
    return needed


def _with_include_extension(source: Source) -> str:
    """glslc knows #include by itself, and shaders written for it do not ask for the extension that glslang wants."""
    version = _VERSION.search(source.bare_text)
    if not version or not _INCLUDE.search(source.bare_text) or "GL_GOOGLE_include_directive" in source.bare_text:
        return source.text
    lines = source.text.split("\n")
    line = source.bare_text.count("\n", 0, version.end()) + 1
    added = ["#extension GL_GOOGLE_include_directive : enable", f"#line {line + 1}"]
    return "\n".join(lines[:line] + added + lines[line:])
