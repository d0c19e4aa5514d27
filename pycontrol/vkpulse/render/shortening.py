"""Fits a long name into less room without cutting through its words."""

import re

from rich.cells import cell_len, chop_cells

from vkpulse.text import printable

_IN_A_SENTENCE = 60
# After a separator, or where camelCase begins a word.
_BETWEEN_WORDS = re.compile(r"(?<=[ _/.:,+-])(?![ _/.:,+-])|(?<=[a-z])(?=[A-Z])")


def _words(name: str, width: int) -> list[str]:
    return [part for word in _BETWEEN_WORDS.split(name) for part in chop_cells(word, max(width, 2))]


def shortened(name: str, width: int = _IN_A_SENTENCE, mark: str = "…") -> str:
    """Without its middle, since names that are alike differ at either end. A path loses its folders first."""
    name = printable(name)
    if cell_len(name) <= width:
        return name
    room = width - len(mark)
    words = _words(name if len(name) < 4 * width else name[: 2 * width] + name[-2 * width :], room // 2)
    head = tail = ""
    is_path = "/" in name.partition(" ")[0]
    while words:
        at_head = cell_len(head) <= 2 * cell_len(tail) and not is_path
        if cell_len(head + tail + words[0 if at_head else -1]) > room:
            break
        head, tail = (head + words.pop(0), tail) if at_head else (head, words.pop() + tail)
    return head + mark + tail


def wrapped(name: str, width: int) -> list[str]:
    """Later lines are indented."""
    indent = " " * min(len(name) - len(name.lstrip()) + 2, width // 2)
    lines = [""]
    for word in _words(name, width - len(indent)):
        if cell_len((lines[-1] + word).rstrip()) > width:
            lines.append(indent)
        lines[-1] += word
    return [line.rstrip() for line in lines]
