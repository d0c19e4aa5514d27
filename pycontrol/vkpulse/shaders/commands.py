"""Which compiler takes a source, and its command line."""

import re
import shutil
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from vkpulse.errors import VkpulseError
from vkpulse.shaders.entries import STAGES, EntryPoint
from vkpulse.shaders.source import LANGUAGES, Source

# The SPIR-V version of each target environment.
TARGETS = {"vulkan1.0": "1.0", "vulkan1.1": "1.3", "vulkan1.1spv1.4": "1.4", "vulkan1.2": "1.5", "vulkan1.3": "1.6"}
# What Direct3D's registers are moved up by, in a shader where t0 and u0 would both be binding 0.
REGISTER_SHIFTS = {"t": 32, "b": 64, "s": 96}

_PREFERENCE = {
    "glsl": ("glslc", "glslang"),
    "hlsl": ("dxc", "glslang", "glslc", "slangc"),
    "slang": ("slangc",),
}
_INSTALL = {
    "glslang": "Install it (Debian: apt-get install glslang-tools).",
    "glslc": "Install it (Debian: apt-get install glslc).",
    "spirv-opt": "Install it (Debian: apt-get install spirv-tools).",
    "dxc": "It comes with the Vulkan SDK; without it, glslang compiles HLSL (Debian: apt-get install glslang-tools).",
    "slangc": "It comes with the Vulkan SDK; or 'pip install --no-deps slangtorch' and put its bin folder on PATH.",
}


@dataclass(frozen=True)
class Options:
    entry: str | None = None  # by default the only one, else main
    stage: str | None = None  # compute, vertex or fragment; by default what the source tells
    defines: Mapping[str, str] = field(default_factory=dict)
    includes: Sequence[Path] = ()  # searched after the source's own folder
    target: str = "vulkan1.1"  # a key of TARGETS
    debug: bool = False  # lines and source text
    optimize: str | None = None  # speed or size; by default only what makes the module legal
    compiler: str | None = None  # a key of COMPILERS; by default the best that is installed
    flags: Sequence[str] = ()  # the user's own, after ours


@dataclass(frozen=True)
class Job:
    """What a command line is made of, besides the files, includes and defines that all compilers take alike."""

    source: Source
    entry: EntryPoint
    options: Options

    @property
    def stage(self) -> str:
        return STAGES[self.entry.stage or "compute"]

    @property
    def shifts(self) -> dict[str, int]:
        text = self.source.bare_text
        if "vk::binding" in text or any(re.search("shift|binding", flag) for flag in self.options.flags):
            return {}
        registers = set(re.findall(r"\bregister\s*\(\s*([tubs])(\d+)\s*(?:,\s*space(\d+))?", text.lower()))
        slots = {(number, space or "0") for _, number, space in registers}
        return REGISTER_SHIFTS if len(slots) < len(registers) else {}


def target_of(code: bytes) -> str:
    """The newest target environment that asks for no later SPIR-V than this module's."""
    version = f"{code[6]}.{code[5]}"
    return next((name for name, own in reversed(TARGETS.items()) if own <= version), "vulkan1.0")


def find_program(name: str) -> str:
    if path := _which(name):
        return path
    raise VkpulseError(f"{name} is not on PATH. {_INSTALL[name]}")


def choose_compiler(source: Source, wanted: str | None) -> str:
    able = _PREFERENCE[source.language]
    language = LANGUAGES[source.language]
    if wanted:
        name = "glslang" if wanted == "glslangValidator" else wanted
        if name not in able:
            remedy = f"Use {' or '.join(able)}."
            raise VkpulseError(f"{source.path} is {language}, which {wanted} cannot compile. {remedy}", 2)
        return name
    if found := next(filter(_which, able), None):
        return found
    easiest = "glslang" if "glslang" in able else able[0]
    raise VkpulseError(f"{source.path} is {language}, and its compiler, {easiest}, is not on PATH. {_INSTALL[easiest]}")


def command_line(compiler: str, job: Job, file: Path, includes: Sequence[Path], output: Path) -> list[str]:
    options = job.options
    if options.target not in TARGETS:
        raise VkpulseError(f"'{options.target}' is no target environment. Pick one of {', '.join(TARGETS)}.", 2)
    if options.optimize not in (None, "speed", "size"):
        raise VkpulseError(f"cannot optimise for '{options.optimize}'. Pick speed or size.", 2)
    defines = dict(job.entry.defines) | dict(options.defines)
    for name in defines:
        if not re.fullmatch(r"[A-Za-z_]\w*(\(.*\))?", name):
            raise VkpulseError(f"'{name}' is not a macro's name. Write NAME or NAME=VALUE.", 2)
    return [
        find_program(compiler),
        *COMPILERS[compiler](job),
        *(f"-I{folder}" for folder in includes),
        *(f"-D{name}={value}" for name, value in defines.items()),
        *options.flags,
        f"./{file}" if str(file).startswith(("-", "@")) else str(file),
        # slangc applies these to the file before them.
        *(["-entry", job.entry.name, "-stage", str(job.entry.stage)] if compiler == "slangc" else []),
        "-Fo" if compiler == "dxc" else "-o",
        str(output),
    ]


def _which(name: str) -> str | None:
    return shutil.which(name) or (shutil.which("glslangValidator") if name == "glslang" else None)


def _glslang(job: Job) -> list[str]:
    options = job.options
    flags = ["-V", "--quiet", "-S", job.stage, "--target-env", options.target[:9]]
    flags += ["--target-env", f"spirv{TARGETS[options.target]}", "--auto-map-locations"]
    if job.source.language == "hlsl":
        flags += ["-D", "-e", job.entry.name, "--auto-map-bindings"]
        kinds = {"t": "texture", "b": "cbuffer", "s": "sampler"}
        flags += ["--hlsl-iomap"] * bool(job.shifts)
        for register, shift in job.shifts.items():
            flags += [f"--shift-{kinds[register]}-binding", str(shift)]
    return flags + ["-g"] * options.debug + ["-Os"] * (options.optimize == "size")


def _glslc(job: Job) -> list[str]:
    options = job.options
    environment = options.target.replace("1.1spv1.4", "1.2")  # its optimiser knows no such mixture
    flags = ["-x", job.source.language, f"-fshader-stage={job.stage}", f"--target-env={environment}"]
    flags += [f"--target-spv=spv{TARGETS[options.target]}", "-fauto-map-locations"]
    if job.source.language == "hlsl":
        flags += [f"-fentry-point={job.entry.name}", "-fauto-bind-uniforms"]
        kinds = {"t": "texture", "b": "cbuffer", "s": "sampler"}
        flags += ["-fhlsl-iomap"] * bool(job.shifts)
        for register, shift in job.shifts.items():
            flags += [f"-f{kinds[register]}-binding-base", str(shift)]
    return flags + ["-g"] * options.debug + [{None: "-O0", "speed": "-O", "size": "-Os"}[options.optimize]]


def _dxc(job: Job) -> list[str]:
    options = job.options
    profile = {"comp": "cs", "vert": "vs", "frag": "ps"}[job.stage]
    flags = ["-spirv", "-T", f"{profile}_6_2", "-E", job.entry.name]
    flags += [f"-fspv-target-env={options.target.replace('spv', 'spirv')}", *_register_shifts(job)]
    return flags + ["-Zi"] * options.debug + ["-O3" if options.optimize else "-O0"]


def _slangc(job: Job) -> list[str]:
    options = job.options
    version = max(TARGETS[options.target], "1.3")  # Slang supports none before it
    flags = ["-lang", job.source.language, "-target", "spirv", "-profile", f"spirv_{version.replace('.', '_')}"]
    flags += ["-fvk-use-entrypoint-name", *_register_shifts(job)]
    return flags + ["-g2"] * options.debug + ["-O2" if options.optimize else "-O0"]


def _register_shifts(job: Job) -> list[str]:
    return [word for register, shift in job.shifts.items() for word in (f"-fvk-{register}-shift", str(shift), "all")]


COMPILERS: dict[str, Callable[[Job], list[str]]] = {
    "glslang": _glslang,
    "glslc": _glslc,
    "dxc": _dxc,
    "slangc": _slangc,
}
