"""Which compiler takes a source, and its command line."""

import re
import shutil
import sysconfig
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from vkpulse.errors import VkpulseError
from vkpulse.files import STAGES
from vkpulse.shaders.entries import EntryPoint
from vkpulse.shaders.source import LANGUAGES, Source
from vkpulse.spirv.validation import installed_tool

# The oldest target environment that takes each version of SPIR-V.
OLDEST_TARGETS = {
    "1.0": "vulkan1.0",
    "1.3": "vulkan1.1",
    "1.4": "vulkan1.1spv1.4",
    "1.5": "vulkan1.2",
    "1.6": "vulkan1.3",
}
# The SPIR-V version of each target environment.
TARGETS = {name: version for version, name in OLDEST_TARGETS.items()} | {"vulkan1.4": "1.6"}
# What Direct3D's registers are moved up by, in a shader where t0 and u0 would both be binding 0.
REGISTER_SHIFTS = {"t": 32, "b": 64, "s": 96}

_REGISTER_KINDS = {"t": "texture", "b": "cbuffer", "s": "sampler"}
_PREFERENCE = {
    "glsl": ("glslc", "glslang"),
    "hlsl": ("dxc", "glslang", "glslc", "slangc"),
    "slang": ("slangc",),
    "wgsl": ("naga", "tint"),
}
_INSTALL = {
    "glslang": "Install it (Debian: apt-get install glslang-tools).",
    "glslc": "Install it (Debian: apt-get install glslc).",
    "spirv-opt": "Install it (Debian: apt-get install spirv-tools).",
    "dxc": "It comes with the Vulkan SDK; without it, glslang compiles HLSL (Debian: apt-get install glslang-tools).",
    "slangc": "It comes with the Vulkan SDK; or 'pip install --no-deps slangtorch' and put its bin folder on PATH.",
    "naga": "Install it ('cargo install naga-cli'), or Dawn's tint.",
    "tint": "It is built with Dawn; naga compiles WGSL too ('cargo install naga-cli').",
}
# How the compilers spell the flags that vkpulse has to know about. A value is joined by = or is the next word.
_ENTRY_FLAGS = ("-e", "-E", "-entry", "-fentry-point", "--entry-point", "-ep")
_STAGE_FLAGS = ("-S", "-T", "-stage", "-fshader-stage")
_OUTPUT_FLAGS = ("-o", "-Fo")


@dataclass(frozen=True)
class Options:
    entry: str | None = None  # by default the only one, else main
    stage: str | None = None  # compute, vertex or fragment; by default what the source tells
    defines: Mapping[str, str] = field(default_factory=dict)
    includes: Sequence[Path] = ()  # searched after the source's own folder
    target: str = "vulkan1.1"  # a key of TARGETS
    debug: bool = False  # lines and source text
    optimize: str | None = None  # speed or size; by default what the compiler does unasked
    compiler: str | None = None  # a key of COMPILERS; by default the best that is installed
    flags: Sequence[str] = ()  # the user's own, which take the place of ours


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
    def version(self) -> str:
        return TARGETS[self.options.target]

    @property
    def target(self) -> str:
        """Under its oldest name, which older compilers know too."""
        return OLDEST_TARGETS[self.version]

    @property
    def shifts(self) -> dict[str, int]:
        text = self.source.bare_text
        if "vk::binding" in text or any(re.search("shift|binding", flag) for flag in self.options.flags):
            return {}
        registers = set(re.findall(r"\bregister\s*\(\s*([tubs])(\d+)\s*(?:,\s*space(\d+))?", text.lower()))
        slots = {(number, space or "0") for _, number, space in registers}
        return REGISTER_SHIFTS if len(slots) < len(registers) else {}

    def unless(self, theirs: str, *ours: str) -> list[str]:
        """Our flags, unless one of the user's begins with the pattern `theirs`."""
        return [] if any(re.match(theirs, flag) for flag in self.options.flags) else list(ours)


def target_of(code: bytes) -> str:
    """The target environment of the newest SPIR-V that is no later than this module's."""
    version = f"{code[6]}.{code[5]}"
    return next((name for own, name in reversed(OLDEST_TARGETS.items()) if own <= version), "vulkan1.0")


def find_program(name: str) -> str:
    if path := _which(name):
        # pip's script for spirv-opt starts Python first, which would be timed as the optimiser's work.
        return (Path(path).parent == Path(sysconfig.get_path("scripts")) and installed_tool(name)) or path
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


def with_own_flags(options: Options) -> Options:
    """Flags copied from a build may name the entry point, the stage and the output, which vkpulse passes itself."""
    entry, stage, kept = None, None, []
    words = iter(options.flags)
    for word in words:
        flag, equals, value = word.partition("=")
        if flag not in (*_ENTRY_FLAGS, *_STAGE_FLAGS, *_OUTPUT_FLAGS):
            kept.append(word)
            continue
        value = value if equals else next(words, "")
        entry = value if flag in _ENTRY_FLAGS else entry
        stage = value.partition("_")[0] if flag in _STAGE_FLAGS else stage
        kept += [flag, value] * (flag == "-T")  # dxc's profile holds the shader model too
    if entry and options.entry not in (None, entry):
        raise VkpulseError(f"the flags pick the entry point '{entry}', not '{options.entry}'. Give --entry {entry}.", 2)
    return replace(options, entry=entry or options.entry, stage=stage or options.stage, flags=kept)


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
    flags = [*COMPILERS[compiler](job), *options.flags]
    if job.source.language == "wgsl":
        if defines:
            raise VkpulseError("WGSL has no macros to define. Set overrides with the compiler's own flags.", 2)
        includes = ()
    elif job.source.language == "hlsl" and compiler in ("glslang", "glslc"):
        flags = list(map(_before_spirv_1_4, flags))
    return [
        find_program(compiler),
        *(f"-I{folder}" for folder in includes),
        *(f"-D{name}={value}" for name, value in defines.items()),
        *flags,
        f"./{file}" if str(file).startswith(("-", "@")) else str(file),
        # slangc applies these to the file before them.
        *(["-entry", job.entry.name, "-stage", str(job.entry.stage)] if compiler == "slangc" else []),
        *{"dxc": ["-Fo"], "naga": []}.get(compiler, ["-o"]),
        str(output),
    ]


def _which(name: str) -> str | None:
    return shutil.which(name) or (shutil.which("glslangValidator") if name == "glslang" else None)


def _before_spirv_1_4(flag: str) -> str:
    """glslang 12 gives HLSL's buffers BufferBlock, which SPIR-V 1.4 removed. Every newer target takes 1.3 as well."""
    flag = re.sub(r"^(--target-env=)?vulkan1\.[2-9]$", r"\1vulkan1.1", flag)
    return re.sub(r"^(--target-spv=spv|spirv)1\.[4-9]$", r"\g<1>1.3", flag)


def _glslang(job: Job) -> list[str]:
    options = job.options
    flags = [*job.unless(r"-V\d*$", "-V"), "--quiet", "-S", job.stage, "--auto-map-locations"]
    flags += job.unless("--target-env", "--target-env", job.target[:9], "--target-env", f"spirv{job.version}")
    if job.source.language == "hlsl":
        flags += ["-D", "-e", job.entry.name, "--auto-map-bindings", *["--hlsl-iomap"] * bool(job.shifts)]
        for register, shift in job.shifts.items():
            flags += [f"--shift-{_REGISTER_KINDS[register]}-binding", str(shift)]
    return flags + job.unless("-g", "-g") * options.debug + job.unless("-O", "-Os") * (options.optimize == "size")


def _glslc(job: Job) -> list[str]:
    options = job.options
    environment = job.target.replace("1.1spv1.4", "1.2")  # its optimiser knows no such mixture
    flags = ["-x", job.source.language, f"-fshader-stage={job.stage}", "-fauto-map-locations"]
    flags += job.unless("--target-env", f"--target-env={environment}")
    flags += job.unless("--target-(env|spv)", f"--target-spv=spv{job.version}")
    if job.source.language == "hlsl":
        flags += [f"-fentry-point={job.entry.name}", "-fauto-bind-uniforms", *["-fhlsl-iomap"] * bool(job.shifts)]
        for register, shift in job.shifts.items():
            flags += [f"-f{_REGISTER_KINDS[register]}-binding-base", str(shift)]
    level = "-Os" if options.optimize == "size" else "-O"
    return flags + ["-g"] * options.debug + job.unless("-O", level) * bool(options.optimize)


def _dxc(job: Job) -> list[str]:
    """Unasked, it optimises as much as it can."""
    profile = {"comp": "cs", "vert": "vs", "frag": "ps"}[job.stage]
    flags = [*job.unless("-spirv$", "-spirv"), *job.unless("[-/]T", "-T", f"{profile}_6_2"), "-E", job.entry.name]
    flags += job.unless("-fspv-target-env", f"-fspv-target-env={job.target.replace('spv', 'spirv')}")
    return flags + _register_shifts(job) + job.unless("-Zi|-fspv-debug", "-Zi") * job.options.debug


def _slangc(job: Job) -> list[str]:
    options = job.options
    version = max(job.version, "1.3")  # Slang supports none before it
    flags = [*job.unless("-lang", "-lang", job.source.language), *job.unless("-target$", "-target", "spirv")]
    flags += job.unless("-profile$", "-profile", f"spirv_{version.replace('.', '_')}")
    flags += ["-fvk-use-entrypoint-name", *_register_shifts(job)]
    return flags + job.unless(r"-g\d?$", "-g2") * options.debug + job.unless("-O", "-O2") * bool(options.optimize)


def _naga(job: Job) -> list[str]:
    """It writes every entry point, in a version of SPIR-V that only its newest releases let one choose."""
    return job.unless("-g$|--generate-debug", "-g") * job.options.debug


def _tint(job: Job) -> list[str]:
    return [*job.unless("-f$|--format", "--format", "spirv"), "--entry-point", job.entry.name]


def _register_shifts(job: Job) -> list[str]:
    return [word for register, shift in job.shifts.items() for word in (f"-fvk-{register}-shift", str(shift), "all")]


COMPILERS: dict[str, Callable[[Job], list[str]]] = {
    "glslang": _glslang,
    "glslc": _glslc,
    "dxc": _dxc,
    "slangc": _slangc,
    "naga": _naga,
    "tint": _tint,
}
