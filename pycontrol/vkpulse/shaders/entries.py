"""The entry points of a shader, and their stages."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace

from vkpulse.errors import VkpulseError
from vkpulse.files import STAGES
from vkpulse.shaders.source import STAGE_SUFFIXES, Source
from vkpulse.spirv import grammar
from vkpulse.spirv.parser import read_declarations

_ALIASES = {"pixel": "fragment", "cs": "compute", "vs": "vertex", "ps": "fragment", "fs": "fragment"}
_ALIASES |= {name: stage for stage, short in STAGES.items() for name in (stage, short)} | {"glcompute": "compute"}
# The other stages, by how their names begin in GLSL, HLSL, Godot and SPIR-V.
_OTHER_NAMES = {
    "geometry": "geom|gs$",
    "tessellation": "tes[sce]|hull|domain|[hd]s$",
    "mesh": "mesh|ms$",
    "task": "task|amplification|as$",
    "ray-tracing": "r(gen|chit|ahit|miss|int|call)|ray|(closest|any)_?hit|miss|intersection|callable|lib$",
    "kernel": "kernel",
}
_SUPPORTED = "vkpulse compiles only compute, vertex and fragment shaders."
_GLSL_SIGNS = {
    "mesh": r"\b(SetMeshOutputsEXT|max_primitives)\b",
    "task": r"\bEmitMeshTasksEXT\b",
    "ray-tracing": r"\b(gl_Launch(ID|Size)|rayPayload(In)?|hitAttribute|callableData(In)?)(EXT|NV)\b",
    "geometry": r"\bEmit(Stream)?Vertex\s*\(",
    "tessellation": r"\bgl_Tess(Level|Coord)",
    "compute": r"\blocal_size_[xyz]|\bgl_(GlobalInvocationID|LocalInvocation|WorkGroup)",
    "vertex": r"\bgl_(Position|VertexIndex|InstanceIndex)\b",
    "fragment": r"\bgl_Frag|\bdiscard\b|\bout\s+(\w+p\s+)?[iu]?vec4\b",
}
_UNITY_KERNEL = re.compile(r"^[ \t]*#[ \t]*pragma[ \t]+kernel[ \t]+(\w+)(.*)", re.MULTILINE)
_HLSL_OTHER_STAGE = re.compile(
    r"(?P<geometry>maxvertexcount)|(?P<tessellation>domain\s*\()|(?P<mesh>outputtopology(?!.*domain))",
    re.IGNORECASE | re.DOTALL,
)
_GODOT_SECTION = re.compile(r"^[ \t]*#\[(\w+)\][ \t]*$", re.MULTILINE)
_WGSL_FUNCTION = re.compile(r"@(compute|vertex|fragment|mesh|task)\b[^{};]*?\bfn\s+(\w+)")
_FUNCTION = re.compile(
    r"(?P<attributes>(?:\[[^\[\]]*\]\s*)*)\b(?P<type>\w+)\s+(?P<name>\w+)\s*"
    r"\((?P<parameters>(?:[^(){};]|\([^(){};]*\))*)\)\s*(?::\s*(?P<semantic>\w+)\s*)?\{"
)


@dataclass(frozen=True)
class EntryPoint:
    name: str
    stage: str | None  # None if nothing tells; vkpulse compiles only the keys of STAGES
    defines: tuple[tuple[str, str], ...] = ()  # those that follow a Unity kernel's name


def entry_points(source: Source) -> list[EntryPoint]:
    """In the file's order. One that a macro or an included file declares is not seen, but can be asked for by name."""
    if source.language == "spirv":
        entries = read_declarations(source.code).entries
        return [EntryPoint(each.name, _stage(grammar.enumerant("ExecutionModel", each.model))) for each in entries]
    if source.language == "glsl":
        sections = [name for name in _GODOT_SECTION.findall(source.bare_text) if name != "versions"]
        return [EntryPoint("main", stage) for stage in list(map(_stage, sections)) or [_glsl_stage(source)]]
    if source.language == "wgsl":
        return [EntryPoint(name, stage) for stage, name in _WGSL_FUNCTION.findall(source.bare_text)]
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
        supported = [entry for entry in found if entry.stage in (None, *STAGES)]
        candidates = [entry for entry in found if entry.stage == stage] or supported or found[:1]
        candidates = [entry for entry in candidates if entry.name == "main"] or candidates
        if len({entry.name for entry in candidates}) > 1:
            raise VkpulseError(f"{source.path} has several entry points: {names}. Pick one with --entry.", 2)
    if not candidates and not name and (source.language == "spirv" or not _may_define(source, "main")):
        raise VkpulseError(f"found no entry point in {source.path}. Name it with --entry.")
    entry = next((entry for entry in candidates if entry.stage == stage), None) or next(
        iter(candidates), EntryPoint(name or "main", _stage_in_name(source))
    )
    stages = list(dict.fromkeys(str(each.stage) for each in candidates))
    # A file that declares its stages cannot be compiled as another.
    declared = source.language in ("spirv", "wgsl") or _GODOT_SECTION.search(source.bare_text)
    if declared and len(stages) > 1 and not stage:
        raise VkpulseError(f"{source.path} has several stages: {', '.join(stages)}. Pick one with --stage.", 2)
    if source.language == "glsl" and declared and stage not in (None, *stages):
        raise VkpulseError(f"{source.path} has no #[{stage}] section. It has: {', '.join(stages)}.", 2)
    stage = entry.stage if declared or entry.stage in _OTHER_NAMES else stage or entry.stage
    if stage is None:
        raise VkpulseError(
            f"cannot tell the stage of {source.path}. Name the file .comp, .vert or .frag, or give --stage."
        )
    if stage not in STAGES:
        raise VkpulseError(f"{source.path} is a {stage} shader. {_SUPPORTED}")
    return replace(entry, stage=stage)


def stage_named(name: str) -> str:
    if (stage := _stage(name)) is None:
        raise VkpulseError(f"'{name}' is not a stage that vkpulse knows. Pick one of {', '.join(STAGES)}.", 2)
    if stage not in STAGES:
        raise VkpulseError(f"the {stage} stage is not supported. {_SUPPORTED}", 2)
    return stage


def godot_section(source: Source, stage: str | None, defined: Collection[str]) -> Source:
    """Of a file with Godot's sections, the stage's alone, with every line in its place. Any other file is unchanged.

    Of its `#[versions]` the first is taken, unless a macro of any of them is `defined`.
    """
    if source.language != "glsl" or not _GODOT_SECTION.search(source.bare_text):
        return source
    section, lines, versions = "", [], []
    for line, bare in zip(source.text.split("\n"), source.bare_text.split("\n"), strict=True):
        if header := _GODOT_SECTION.match(bare):
            section = header[1]
        elif section == "versions" and "=" in bare:
            versions.append(dict(re.findall(r'#define[ \t]+(\w+)[ \t]*([^"\\]*)', bare)))
        lines.append(line if not header and section and _stage(section) == stage else "")
    first = versions[0] if versions and not any(name in defined for each in versions for name in each) else {}
    defines = "".join(f"#define {name} {value}\n" for name, value in first.items())
    lines = [
        f"{defines}#line {number + 1}" if line.strip() in ("#VERSION_DEFINES", "VERSION_DEFINES") else line
        for number, line in enumerate(lines, 1)
    ]
    return replace(source, text="\n".join(lines), clean=False)


def split_define(text: str) -> tuple[str, str]:
    """NAME=VALUE, or NAME, which means 1."""
    name, equals, value = text.partition("=")
    return name, value if equals else "1"


def _stage(name: str) -> str | None:
    others = (stage for stage, start in _OTHER_NAMES.items() if re.match(start, name.lower()))
    return _ALIASES.get(name.lower()) or next(others, None)


def _may_define(source: Source, name: str) -> bool:
    return bool(re.search(rf"\b{re.escape(name)}\b|#\s*include\b|__include\b", source.bare_text))


def _stage_in_name(source: Source) -> str | None:
    words = re.split(r"[._-]", source.path.name.lower())[1:]
    return next((_ALIASES[word] for word in reversed(words) if word in _ALIASES), None)


def _glsl_stage(source: Source) -> str | None:
    if pragma := re.search(r"#\s*pragma\s+shader_stage\s*\(\s*(\w+)", source.bare_text):
        return _stage(pragma[1])
    if source.path.suffix.lower() in STAGE_SUFFIXES:
        return _stage(source.path.suffix[1:])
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
            yield EntryPoint(function["name"], _stage(declared[1]))
        elif other := _HLSL_OTHER_STAGE.search(function["attributes"]):
            yield EntryPoint(function["name"], other.lastgroup)
        elif "numthreads" in function["attributes"].lower():
            yield EntryPoint(function["name"], "compute")
        elif "sv_target" in outputs or "sv_depth" in outputs:
            yield EntryPoint(function["name"], "fragment")
        elif "sv_position" in outputs:
            yield EntryPoint(function["name"], "vertex")
        elif function["name"] == "main":
            yield EntryPoint("main", _stage_in_name(source))
