"""The entry points of a shader, and their stages."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from vkpulse.errors import VkpulseError
from vkpulse.shaders.source import Source
from vkpulse.spirv.opcodes import ExecutionModel, Op
from vkpulse.spirv.reader import instructions, read_string, read_words

STAGES = {"compute": "comp", "vertex": "vert", "fragment": "frag"}

_MODELS = {ExecutionModel.Vertex: "vertex", ExecutionModel.Fragment: "fragment", ExecutionModel.GLCompute: "compute"}
_ALIASES = {"pixel": "fragment", "cs": "compute", "vs": "vertex", "ps": "fragment", "fs": "fragment"}
_ALIASES |= {name: stage for stage, short in STAGES.items() for name in (stage, short)}
_GLSL_SIGNS = {
    "compute": r"\blocal_size_[xyz]|\bgl_(GlobalInvocationID|LocalInvocation|WorkGroup)",
    "vertex": r"\bgl_(Position|VertexIndex|InstanceIndex)\b",
    "fragment": r"\bgl_Frag|\bdiscard\b|\bout\s+(\w+p\s+)?[iu]?vec4\b",
}
_UNITY_KERNEL = re.compile(r"^[ \t]*#[ \t]*pragma[ \t]+kernel[ \t]+(\w+)(.*)", re.MULTILINE)
_FUNCTION = re.compile(
    r"(?P<attributes>(?:\[[^\[\]]*\]\s*)*)\b(?P<type>\w+)\s+(?P<name>\w+)\s*"
    r"\((?P<parameters>(?:[^(){};]|\([^(){};]*\))*)\)\s*(?::\s*(?P<semantic>\w+)\s*)?\{"
)


@dataclass(frozen=True)
class EntryPoint:
    name: str
    stage: str | None  # a key of STAGES; None if nothing tells, or if it is another one
    defines: tuple[tuple[str, str], ...] = ()  # those that follow a Unity kernel's name


def entry_points(source: Source) -> list[EntryPoint]:
    """In the file's order. One that a macro or an included file declares is not seen, but can be asked for by name."""
    if source.language == "spirv":
        return [
            EntryPoint(read_string(operands[2:])[0], _MODELS.get(operands[0]))
            for _, opcode, operands in instructions(read_words(source.code))
            if opcode == Op.EntryPoint and len(operands) > 2
        ]
    if source.language == "glsl":
        return [EntryPoint("main", _glsl_stage(source))]
    kernels = [
        EntryPoint(name, "compute", tuple(split_define(word) for word in rest.split()))
        for name, rest in _UNITY_KERNEL.findall(source.bare_text)
    ]
    return list(dict.fromkeys(kernels or _hlsl_entry_points(source)))


def pick_entry(source: Source, name: str | None = None, stage: str | None = None) -> EntryPoint:
    """The one that is asked for, else the only one, else `main`. Its stage is always known."""
    stage = stage_named(stage) if stage else None
    found = entry_points(source)
    names = ", ".join(dict.fromkeys(entry.name for entry in found)) or "none"
    if name:
        candidates = [entry for entry in found if entry.name == name]
        if not candidates and (source.language in ("spirv", "glsl") or not _may_define(source, name)):
            raise VkpulseError(f"{source.path} has no entry point '{name}'. It has: {names}.", 2)
    else:
        candidates = [entry for entry in found if entry.stage == stage] or found
        candidates = [entry for entry in candidates if entry.name == "main"] or candidates
        if len({entry.name for entry in candidates}) > 1:
            raise VkpulseError(f"{source.path} has several entry points: {names}. Pick one with --entry.", 2)
    if not candidates and not name and (source.language == "spirv" or not _may_define(source, "main")):
        raise VkpulseError(f"found no entry point in {source.path}. Name it with --entry.")
    entry = next((entry for entry in candidates if entry.stage == stage), None) or next(
        iter(candidates), EntryPoint(name or "main", _stage_in_name(source))
    )
    stage = entry.stage if source.language == "spirv" else stage or entry.stage
    if stage is None:
        raise VkpulseError(
            f"cannot tell that {source.path} is a compute, vertex or fragment shader. "
            "If it is one, name the file .comp, .vert or .frag."
        )
    return EntryPoint(entry.name, stage, entry.defines)


def stage_named(name: str) -> str:
    if name.lower() not in _ALIASES:
        raise VkpulseError(f"'{name}' is not a stage that vkpulse knows. Pick one of {', '.join(STAGES)}.", 2)
    return _ALIASES[name.lower()]


def split_define(text: str) -> tuple[str, str]:
    """NAME=VALUE, or NAME, which means 1."""
    name, equals, value = text.partition("=")
    return name, value if equals else "1"


def _may_define(source: Source, name: str) -> bool:
    return bool(re.search(rf"\b{re.escape(name)}\b|#\s*include\b|__include\b", source.bare_text))


def _stage_in_name(source: Source) -> str | None:
    words = re.split(r"[._-]", source.path.name.lower())[1:]
    return next((_ALIASES[word] for word in reversed(words) if word in _ALIASES), None)


def _glsl_stage(source: Source) -> str | None:
    if pragma := re.search(r"#\s*pragma\s+shader_stage\s*\(\s*(\w+)", source.bare_text):
        return _ALIASES.get(pragma[1])
    suffix = source.path.suffix.lower()[1:]
    if suffix in STAGES.values():
        return _ALIASES[suffix]
    if suffix in ("geom", "tesc", "tese", "mesh", "task", "rgen", "rchit", "rahit", "rmiss", "rint", "rcall"):
        return None
    signs = [stage for stage, sign in _GLSL_SIGNS.items() if re.search(sign, source.bare_text)]
    named = _stage_in_name(source)
    return named if named in signs else next(iter(signs), named)


def _hlsl_entry_points(source: Source) -> Iterator[EntryPoint]:
    text = re.sub(r"^[ \t]*#.*", "", source.bare_text, flags=re.MULTILINE)
    structures = dict(re.findall(r"\bstruct\s+(\w+)\s*\{([^{}]*)\}", text))
    for function in _FUNCTION.finditer(text):
        outputs = " ".join(re.findall(r"\bout\b[^,]*", function["parameters"]))
        outputs = f"{function['semantic']} {outputs} {structures.get(function['type'], '')}".lower()
        if declared := re.search(r'shader\s*\(\s*"(\w+)"', function["attributes"]):
            yield EntryPoint(function["name"], _ALIASES.get(declared[1]))
        elif "numthreads" in function["attributes"].lower():
            yield EntryPoint(function["name"], "compute")
        elif "sv_target" in outputs or "sv_depth" in outputs:
            yield EntryPoint(function["name"], "fragment")
        elif "sv_position" in outputs:
            yield EntryPoint(function["name"], "vertex")
        elif function["name"] == "main":
            yield EntryPoint("main", _stage_in_name(source))
