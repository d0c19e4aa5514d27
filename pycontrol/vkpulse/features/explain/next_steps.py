"""What comes after an explanation: an edit and `bench` on it, or `tune`."""

import re
import shlex
from collections.abc import Sequence
from pathlib import Path

from vkpulse.features.explain.results import Explanation

GLSL_NAME = "kernel.comp"  # as `export` names it

_OF_SIZES = {"idle-lanes", "small-grid", "occupancy", "spills"}  # findings that another tile or workgroup may cure
_PLAIN_PATH = re.compile(r"[\w/.][\w/.-]{0,200}", re.ASCII)


def after_snapshot(explanation: Explanation, snapshot: Path, edit: Path | None, options: Sequence[str]) -> list[str]:
    """`options` are those that `bench` needs again."""

    def bench(shader: object) -> str:
        return shlex.join(["vkpulse", "bench", str(snapshot), str(shader), *options])

    if edit:
        return [f"Next, to check and time the edit: {bench(edit)}"]
    may_gain = not explanation.at_roof and explanation.bound != "launch"
    kinds = {finding.kind for finding in explanation.findings}
    tune = shlex.join(["vkpulse", "tune", str(snapshot), "-o", str(snapshot.with_suffix(".vktune"))])
    search = [f"Or, to search its sizes and constants: {tune}"]
    search *= bool(kinds & _OF_SIZES) or (may_gain and not kinds)
    if explanation.source == "source":
        return [f"Next, edit the shader, then: {bench(_only_file(explanation))}", *search]
    folder = snapshot.with_name(f"{snapshot.stem}-edit")
    return [
        f"Next, for GLSL to edit: {shlex.join(['vkpulse', 'export', str(snapshot), '-o', f'{folder}/'])}",
        f"Then: {bench(folder / GLSL_NAME)}",
        *search,
    ]


def after_shader(shader: Path) -> list[str]:
    return [f"Next, edit a copy, then with the same options: vkpulse bench {shlex.quote(str(shader))} EDIT"]


def after_launch(choice: Sequence[str]) -> list[str]:
    """`choice` holds the options that chose the execution."""
    return [f"Next, to try edits on it: vkpulse capture snapshot {shlex.join(choice)} -o k.vksnap -- APP"]


def _only_file(explanation: Explanation) -> str:
    """The line is for pasting and the name is the program's, so only a plain one goes in."""
    files = {line.file or "" for line in explanation.line_profile.lines}
    return name if len(files) == 1 and _PLAIN_PATH.fullmatch(name := files.pop()) else "EDIT"
