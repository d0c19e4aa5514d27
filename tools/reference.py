"""Rewrites the commands in docs/reference.md from the command line's own definitions.

usage: python tools/reference.py
"""

import inspect
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from vkpulse.commands.app import command_line

PAGE = Path(__file__).resolve().parents[1] / "docs" / "reference.md"
_MARK = "<!-- tools/reference.py writes all that follows. -->\n"


def updated_page() -> str:
    verbs = command_line().commands
    lines = ["", "| Command | Purpose |", "|---|---|"]
    lines += [f"| [`{name}`](#{name}) | {_paragraphs(verb)[0]} |" for name, verb in verbs.items()]
    for name, verb in verbs.items():
        lines += _section(name, verb)
    return PAGE.read_text(encoding="utf-8").partition(_MARK)[0] + _MARK + "\n".join(lines) + "\n"


def _paragraphs(verb: Any) -> list[str]:
    """Without the examples, which the guides have."""
    return [" ".join(each.split()) for each in inspect.cleandoc(verb.help).partition("\b")[0].strip().split("\n\n")]


def _section(name: str, verb: Any) -> Iterator[str]:
    yield from ("", f"### {name}", "", _marked(" ".join(_paragraphs(verb))))
    if shown := [parameter for parameter in verb.params if not parameter.hidden]:
        yield from ("", "| Option | Meaning |", "|---|---|")
        yield from map(_row, shown)


def _row(parameter: Any) -> str:
    names = sorted(parameter.opts, key=lambda name: name.startswith("--")) if parameter.opts[0][0] == "-" else []
    spelling = " ".join(filter(None, [", ".join(names), parameter.metavar]))
    default = "" if parameter.default in (None, False) else f" Default: {parameter.default}."
    meaning = _marked(parameter.help) + default + " Required." * (parameter.required and bool(names))
    return "| " + " | ".join(cell.replace("|", "\\|") for cell in (f"`{spelling}`", meaning)) + " |"


def _marked(text: str) -> str:
    """Commands, options and variables as code."""
    return re.sub(r"'(vkpulse [^']+)'|(--[a-z-]*|\bVK[A-Z_]+(?:=\w+)?)", r"`\1\2`", text)


if __name__ == "__main__":
    PAGE.write_text(updated_page(), encoding="utf-8")
