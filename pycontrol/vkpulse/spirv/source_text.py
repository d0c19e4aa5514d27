"""A shader's source text: its lines as the compiler numbered them, and the functions that they define."""

import re
from bisect import bisect_right
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from vkpulse.text import file_text

Lines = dict[int, str]  # by line number, from 1

_MOST_BYTES = 4 << 20
# A module may come from another machine and name any path, so only what looks like a shader is read.
_SUFFIXES = re.compile(
    r"\.(comp|glsl\w?|hlsl\w?|slang\w?|wgsl|[cf]s|fxh?|us[fh]|compute|shader|h|inc|inl|cginc)$", re.I
)
_LINE_DIRECTIVE = re.compile(r'\s*#\s*line\s+(\d{1,9})(?:\s+"([^"]*)")?')
_NOT_CODE = re.compile(r'//[^\n]*|/\*.*?(?:\*/|\Z)|"[^"\n]*"', re.S)
_TOKEN = re.compile(r"^[ \t]*#[ \t]*(\w*)(?:[^\n]*\\\n)*[^\n]*|[{};]", re.M)
_ATTRIBUTE = re.compile(r"\[[^\[\]]*\]|(?:\blayout|\bregister|@\w+)\s*\([^()]*\)|^[ \t]*#[^\n]*", re.M)
_CALL = re.compile(r"\b([A-Za-z_]\w*)\s*(?:<[^(){};]{0,80}>\s*)?\(")
_LONGEST_HEADER = 4000


@dataclass(frozen=True)
class TextFunction:
    name: str
    first: int
    last: int
    mentions: frozenset[str]  # the names that its body calls


def numbered(file: str, text: str) -> dict[str, Lines]:
    """The lines of each file that the text stands for. `#line` renumbers them, and can switch to another file."""
    files: dict[str, Lines] = {file: {}}
    number = 1
    for line in text.replace("\r\n", "\n").removesuffix("\n").split("\n"):
        if directive := _LINE_DIRECTIVE.match(line):
            number, file = int(directive[1]), directive[2] or file
        else:
            files.setdefault(file, {})[number] = line
            number += 1
    return files


def read_from_disk(file: str) -> str | None:
    try:
        path = Path(file)
        if _SUFFIXES.search(file) and path.is_file() and path.stat().st_size <= _MOST_BYTES:
            return file_text(path.read_bytes())
    except (OSError, ValueError):
        pass
    return None


def functions_in(lines: Mapping[int, str]) -> list[TextFunction]:
    """Finds definitions by their braces, which works alike for GLSL, HLSL, Slang and WGSL."""
    numbers = sorted(lines)
    code = _NOT_CODE.sub(lambda match: " " + "\n" * match[0].count("\n"), "\n".join(lines[n] for n in numbers))
    breaks = [match.end() for match in re.finditer("\n", code)]
    found = []

    def close(name: str, start: int, end: int) -> None:
        first, last = (numbers[bisect_right(breaks, at)] for at in (start, end))
        found.append(TextFunction(name, first, last, frozenset(_CALL.findall(code, start, end)) - {name}))

    depth, statement = 0, 0
    current: tuple[str, int, int] | None = None  # name, where it starts, and the depth outside it
    conditionals = []
    for token in _TOKEN.finditer(code):
        if token[1] is not None:
            # Each arm of an #if may open the same brace.
            if token[1].startswith("if"):
                conditionals.append((depth, current))
            elif token[1].startswith("el") and conditionals:
                if current and current != conditionals[-1][1]:
                    close(current[0], current[1], token.start())
                depth, current = conditionals[-1]
            elif token[1] == "endif" and conditionals:
                conditionals.pop()
            if token[1] == "define" and not code[statement : token.start()].strip():
                statement = token.end()
            continue
        if token[0] == "{":
            if not current:
                current = _definition(code, max(statement, token.start() - _LONGEST_HEADER), token.start(), depth)
            depth += 1
        elif token[0] == "}":
            depth = max(depth - 1, 0)
            if current and depth <= current[2]:
                close(current[0], current[1], token.start())
                current = None
        statement = token.end()
    return found


def _definition(code: str, start: int, end: int, depth: int) -> tuple[str, int, int] | None:
    header = _ATTRIBUTE.sub(lambda match: " " * len(match[0]), code[start:end])
    call = _CALL.search(header)
    if not call or re.search(r"=|\b(struct|class|cbuffer|namespace|interface)\b", header[: call.start()]):
        return None
    return call[1], start + call.start(), depth
