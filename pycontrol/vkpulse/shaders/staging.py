"""Clean copies of a source and its includes, for compilers that stumble over how they were saved."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from vkpulse.errors import VkpulseError
from vkpulse.shaders.source import Source, with_ascii_comments, without_comments
from vkpulse.text import file_text

_INCLUDE = re.compile(r'^[ \t]*#[ \t]*include[ \t]*(["<]([^">\n]+)[">])', re.MULTILINE)
_VERSION = re.compile(r"^[ \t]*#[ \t]*version\b.*", re.MULTILINE)
_DEEPEST = 200
# Stands in for an #include that may close a cycle. Only the compiler's preprocessor knows whether a guard breaks
# the cycle, and glslang follows an unguarded one until memory runs out.
_CYCLE_CHECK = """#ifdef VKPULSE_CYCLE_{number}
#error VKPULSE_CYCLE_{number}
#else
#define VKPULSE_CYCLE_{number}
{directive}
#undef VKPULSE_CYCLE_{number}
#endif
"""


def mirrored(path: Path, mirror: Path) -> Path:
    return mirror / os.path.normpath(path.absolute()).lstrip("/")


class Staging:
    """Copies every file to its own path under `mirror`, unless all of them can be compiled where they are."""

    def __init__(
        self, source: Source, includes: Sequence[Path], mirror: Path, *, enable_includes: bool, debug: bool
    ) -> None:
        self.mirror, self._folders = mirror, (source.path.parent, *includes)
        # glslang 12 garbles the bytes that follow any but ASCII in the text that it embeds, line ends too.
        self._tidied = with_ascii_comments if debug else str
        self._texts: dict[Path, str] = {}
        self._cycles: list[list[Path]] = []
        text = self._tidied(_with_include_extension(source) if enable_includes else source.text)
        self.needed = not source.clean or text != source.text
        self._add([source.path], text)
        if self.needed:
            for copy, content in self._texts.items():
                copy.parent.mkdir(parents=True, exist_ok=True)
                copy.write_bytes(content.encode())

    def check_for_cycle(self, log: str) -> None:
        """`log` is what the compiler said."""
        if found := re.search(r"VKPULSE_CYCLE_(\d+)", log):
            cycle = " -> ".join(os.path.normpath(path) for path in self._cycles[int(found[1])])
            raise VkpulseError(f"the includes form a cycle: {cycle}. Remove one, or guard the files with #ifndef.")

    def _add(self, chain: list[Path], text: str) -> None:
        """The last of `chain` is the file, and each is included by the one before it."""
        if len(chain) > _DEEPEST:
            raise VkpulseError(f"the includes of {chain[0]} nest over {_DEEPEST} deep. Flatten them.")
        copies = [mirrored(path, self.mirror) for path in chain]
        self._texts[copies[-1]] = text
        lines, bare = text.split("\n"), without_comments(text)
        for directive in _INCLUDE.finditer(bare):
            places = (folder / directive[2] for folder in (chain[-1].parent, *self._folders))
            found = next((place for place in places if os.access(place, os.R_OK) and place.is_file()), None)
            if found is None:
                continue
            if (copy := mirrored(found, self.mirror)) in copies:
                number = len(self._cycles)
                self._cycles.append([*chain[copies.index(copy) :], found])
                check = copies[-1].with_name(f"vkpulse-cycle-{number}.h")
                self._texts[check] = _CYCLE_CHECK.format(number=number, directive=directive[0])
                line = bare.count("\n", 0, directive.start())
                lines[line] = lines[line].replace(directive[1], f'"{check.name}"')
                self.needed = True
            elif copy not in self._texts:
                data = found.read_bytes()
                included = self._tidied(file_text(data))
                self.needed |= included.encode() != data
                self._add([*chain, found], included)
        self._texts[copies[-1]] = "\n".join(lines)


def _with_include_extension(source: Source) -> str:
    """glslc knows #include by itself, and shaders written for it do not ask for the extension that glslang wants."""
    version = _VERSION.search(source.bare_text)
    if not version or not _INCLUDE.search(source.bare_text) or "GL_GOOGLE_include_directive" in source.bare_text:
        return source.text
    lines = source.text.split("\n")
    line = source.bare_text.count("\n", 0, version.end()) + 1
    added = ["#extension GL_GOOGLE_include_directive : enable", f"#line {line + 1}"]
    return "\n".join(lines[:line] + added + lines[line:])
