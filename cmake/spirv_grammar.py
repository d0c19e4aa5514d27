"""Turns Khronos' SPIR-V grammar into two Python modules: `python spirv_grammar.py PACKAGE==VERSION FOLDER`.

The numbers are apart from the operand tables, and are plain classes, because every report imports them.
"""

import json
import keyword
import sys
from collections.abc import Iterable
from importlib import metadata
from pathlib import Path
from typing import Any


def load(pin: str, name: str) -> Any:
    package, version = pin.split("==")
    found = metadata.distribution(package)
    if found.version != version:
        sys.exit(f"{package} is at version {found.version}, not {version}")
    return json.loads(next(file for file in found.files or () if file.match(f"unified1/{name}")).read_text())


def number(value: int | str) -> int:
    return int(value, 0) if isinstance(value, str) else value


def namespace(name: str, members: Iterable[tuple[str, int]]) -> str:
    lines = [f"class {name}:", "    __slots__ = ()"]
    for member, value in members:
        legal = f"_{member}" if member[0].isdigit() else f"{member}_" if keyword.iskeyword(member) else member
        lines.append(f"    {legal} = {value}")
    return "\n".join(lines)


def opcodes(grammar: Any, prefix: str) -> list[tuple[str, int]]:
    return [
        (name.removeprefix(prefix), instruction["opcode"])
        for instruction in grammar["instructions"]
        for name in (instruction["opname"], *instruction.get("aliases", ()))
    ]


def enumerants(kind: Any) -> list[tuple[str, int]]:
    return [
        (name, number(each["value"]))
        for each in kind["enumerants"]
        for name in (each["enumerant"], *each.get("aliases", ()))
    ]


def operands(listed: Iterable[Any]) -> tuple[tuple[str, str], ...]:
    return tuple((operand["kind"], operand.get("quantifier", "")) for operand in listed)


def main(pin: str, folder: Path) -> None:
    core = load(pin, "spirv.core.grammar.json")
    glsl = load(pin, "extinst.glsl.std.450.grammar.json")
    debug = load(pin, "extinst.nonsemantic.shader.debuginfo.100.grammar.json")
    enums = [kind for kind in core["operand_kinds"] if "enumerants" in kind]
    notice = "\n".join(f"# {line}" for line in ["Generated from Khronos' SPIR-V grammar.", *core["copyright"]])

    numbers = [
        notice,
        f"MAGIC = {core['magic_number']}\nHEADER_WORDS = 5",
        namespace("Op", opcodes(core, "Op")),
        namespace("Glsl", opcodes(glsl, "")),
        namespace("DebugInfo", opcodes(debug, "Debug")),
        *(namespace(kind["kind"], enumerants(kind)) for kind in enums),
    ]
    tables = {
        "INSTRUCTIONS": {
            each["opcode"]: (each["opname"], each["class"], operands(each.get("operands", ())))
            for each in core["instructions"]
        },
        "ENUMS": {
            kind["kind"]: {
                number(each["value"]): (each["enumerant"], operands(each.get("parameters", ())))
                for each in kind["enumerants"]
            }
            for kind in enums
        },
        "MASKS": tuple(kind["kind"] for kind in enums if kind["category"] == "BitEnum"),
        "PAIRS": {kind["kind"]: tuple(kind["bases"]) for kind in core["operand_kinds"] if "bases" in kind},
        "GLSL": {value: name for name, value in opcodes(glsl, "")},
    }
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "opcodes.py").write_text("\n\n".join(numbers) + "\n")
    (folder / "_grammar.py").write_text("\n".join([notice, *(f"{k} = {v!r}" for k, v in tables.items())]) + "\n")


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
