"""Rewrites the commands in docs/reference/commands.md from the command line's own definitions.

usage: python tools/reference.py
"""

import inspect
import re
from collections.abc import Container, Iterator
from pathlib import Path
from typing import Any

from vkpulse.cli.app import command_line

PAGE = Path(__file__).resolve().parents[1] / "docs" / "reference" / "commands.md"
_MARK = "<!-- tools/reference.py writes all that follows. -->\n"


def updated_page() -> str:
    verbs = command_line().commands
    users: dict[str, list[str]] = {}
    for name, verb in verbs.items():
        for parameter in _shown(verb):
            users.setdefault(_row(parameter), []).append(name)
    shared = {row: names for row, names in users.items() if len(names) > 1 and row.startswith("| `-")}
    lines = ["", ", ".join(f"[`{name}`](#{name})" for name in verbs)]
    for name, verb in verbs.items():
        lines += _section(name, verb, shared)
    lines += ["", "### Shared options", "", "| Option | Meaning | Commands |", "|---|---|---|"]
    lines += [f"{row} {', '.join(names)} |" for row, names in shared.items()]
    return PAGE.read_text(encoding="utf-8").partition(_MARK)[0] + _MARK + "\n".join(lines) + "\n"


def _shown(verb: Any) -> list[Any]:
    return [parameter for parameter in verb.params if not parameter.hidden]


def _paragraphs(verb: Any) -> list[str]:
    """Without the examples, which the guides have."""
    return [" ".join(each.split()) for each in inspect.cleandoc(verb.help).partition("\b")[0].strip().split("\n\n")]


def _section(name: str, verb: Any, shared: Container[str]) -> Iterator[str]:
    text = _marked(" ".join(_paragraphs(verb)))
    if others := [
        next(o for o in parameter.opts if o[1] == "-") for parameter in _shown(verb) if _row(parameter) in shared
    ]:
        text += f" [Shared options](#shared-options): {', '.join(f'`{option}`' for option in others)}."
    yield from ("", f"### {name}", "", text)
    if rows := [row for row in map(_row, _shown(verb)) if row not in shared]:
        yield from ("", "| Option | Meaning |", "|---|---|", *rows)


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
