import re
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from vkpulse.cli import lazy
from vkpulse.cli.console import print_json, say
from vkpulse.cli.options import (
    CompilerOption,
    DeviceOption,
    FlagOption,
    IncludeOption,
    JsonOption,
    LanguageOption,
    TargetOption,
    as_words,
    parse_flags,
    percent_option,
    seconds_option,
)
from vkpulse.errors import VkpulseError


def _option(*names: str, metavar: str | None = None, help: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=help, show_default=False)


Many = list[str] | None
GroupsOption = Annotated[str | None, _option(metavar="X[,Y,Z]", help="Workgroups to dispatch.")]
InvocationsOption = Annotated[
    str | None, _option(metavar="X[,Y,Z]", help="Or invocations in all. Default: one for each element, else 1M.")
]
BufferOption = Annotated[
    Many,
    _option(
        metavar="BINDING=SIZE[:FILL]",
        help="BINDING is a number, SET.BINDING or a name. SIZE is in bytes: 4096, 64M. "
        "FILL is zeros, ones, sequence, random, permutation or a .npy file.",
    ),
]
ImageOption = Annotated[Many, _option(metavar="BINDING=WxH[:FILL]", help="The same for an image.")]
ValuesOption = Annotated[
    Many, _option("--push", "--uniform", metavar="NAME=VALUE", help="A push constant or uniform. Vectors: 1,2,3.")
]
EntryOption = Annotated[Many, _option(metavar="NAME", help="An entry point. Default: every kernel is a variant.")]
DefineOption = Annotated[
    Many, _option("--define", "-D", metavar="NAME=A[,B...]", help="A macro; several values sweep.")
]
SpecOption = Annotated[Many, _option(metavar="NAME=A[,B...]", help="A specialization constant, by name or id.")]
WorkgroupOption = Annotated[Many, _option(metavar="SIZE[,SIZE...]", help="Workgroup sizes: 64,256 or 8x8,16x16.")]
ColdOption = Annotated[bool, _option("--cold", help="Empty the caches before every dispatch.")]
ToleranceOption = Annotated[
    float | None, _option(metavar="T", help="Outputs may differ by this fraction. Default: 1e-4 for floats.")
]
OptimizeOption = Annotated[bool, _option("--optimize", "-O", help="Optimise the SPIR-V before the driver does.")]


def bench(
    shaders: Annotated[
        list[Path],
        typer.Argument(
            metavar="SHADER...",
            readable=False,
            help="GLSL, HLSL, Slang or SPIR-V. The first is the baseline, and may be a snapshot.",
        ),
    ],
    groups: GroupsOption = None,
    invocations: InvocationsOption = None,
    buffer: BufferOption = None,
    image: ImageOption = None,
    values: ValuesOption = None,
    entry: EntryOption = None,
    define: DefineOption = None,
    spec: SpecOption = None,
    workgroup: WorkgroupOption = None,
    bytes_: Annotated[
        str | None, _option("--bytes", metavar="SIZE", help="Bytes that a dispatch moves, for GB/s.")
    ] = None,
    items: Annotated[str | None, _option(metavar="COUNT", help="Items that a dispatch handles, for items/s.")] = None,
    cold: ColdOption = False,
    seconds: Annotated[
        float | None,
        seconds_option(
            "--time",
            "--duration",
            help="Measure for at most this long. Default: 0.75 s a variant, 0.25 s with a snapshot.",
        ),
    ] = None,
    floor: Annotated[float, percent_option(help="Differences below this are 'same'.")] = 1,
    tolerance: ToleranceOption = None,
    no_check: Annotated[bool, _option("--no-check", help="Do not compare the variants' outputs.")] = False,
    seed: Annotated[int, _option(metavar="N", help="For the random fills.")] = 0,
    device: DeviceOption = None,
    robust: Annotated[bool, _option("--robust", help="Turn on the device's bounds checks.")] = False,
    timeout: Annotated[float, seconds_option(help="Give up on a shader that hangs for this long.")] = 20,
    include: IncludeOption = None,
    language: LanguageOption = None,
    compiler: CompilerOption = None,
    target: TargetOption = "",
    optimize: OptimizeOption = False,
    flag: FlagOption = None,
    as_json: JsonOption = False,
) -> None:
    """Say whether one compute shader is really faster than another.

    The exit status is 1 if a variant hangs or crashes, or is wrong: it is an edit of a snapshot or belongs to a sweep,
    and its outputs differ from the baseline's.

    \b
    Examples:
      vkpulse bench old.comp new.comp
      vkpulse bench k.vksnap edit.comp
      vkpulse bench gather.comp --buffer 0=4M:permutation --bytes 12M
      vkpulse bench blur.comp -D TILE=8,16,32 --workgroup 64,256
      vkpulse bench Particles.compute --uniform count=1048576
    """

    result = lazy.bench(
        *shaders,
        device=device,
        timeout=timeout,
        robust=robust,
        **input_keywords(groups, invocations, buffer, image, values, entry, define, spec, workgroup),
        seed=seed,
        cold=cold,
        seconds=seconds,
        floor=floor / 100,
        bytes=bytes_,
        items=items,
        outputs=False,
        check=not no_check,
        tolerance=tolerance,
        **compiler_keywords(language, include, target, optimize, compiler, flag),
    )

    if as_json:
        print_json(lazy.bench_summary(result))
        for warning in result.warnings:
            say(warning)
    else:
        compiling = as_words(
            entry=entry, define=define, include=include, language=language, compiler=compiler, flag=flag
        )
        checking = as_words(tolerance=tolerance) + ["--no-check"] * no_check
        step = lazy.after_bench(result, () if spec or workgroup else shaders, compiling, checking)
        lazy.print_bench(result, sys.stdout, step)
    if not result.passed:
        raise typer.Exit(1)


def input_keywords(
    groups: str | None,
    invocations: str | None,
    buffer: Many,
    image: Many,
    values: Many,
    entry: Many,
    define: Many,
    spec: Many,
    workgroup: Many,
) -> dict[str, Any]:
    """The options that describe a dispatch, as fields of bench's settings."""
    return {
        "entry": [name for text in entry or () for name in _split(text)],
        "defines": {name: _split(value) for name, value in _pairs(define, "--define", default="1").items()},
        "constants": {name: _split(value) for name, value in _pairs(spec, "--spec").items()},
        "workgroups": [size for text in workgroup or () for size in _split(text)],
        "groups": groups,
        "invocations": invocations,
        "buffers": _pairs(buffer, "--buffer"),
        "images": _pairs(image, "--image"),
        "values": _pairs(values, "--push"),
    }


def compiler_keywords(
    language: str | None, include: list[Path] | None, target: str, optimize: bool, compiler: str | None, flag: Many
) -> dict[str, Any]:
    return {
        "language": language,
        "includes": include or (),
        "target": target or None,
        "optimize": "speed" if optimize else None,
        "compiler": compiler,
        "flags": parse_flags(flag),
    }


def _pairs(texts: Many, flag: str, default: str | None = None) -> dict[str, str]:
    pairs = {}
    for text in texts or ():
        name, equals, value = (part.strip() for part in text.partition("="))
        if not name or (not value and default is None):
            raise VkpulseError(f"'{flag} {text}' lacks a name or a value. See 'vkpulse bench --help'.", 2)
        if name in pairs:
            raise VkpulseError(f"{flag} names '{name}' twice. Give it once; commas list several values.", 2)
        pairs[name] = value if equals or default is None else default
    return pairs


def _split(text: str) -> list[str]:
    """At the commas outside brackets: vec2(1,2) is one value."""
    parts, depth = [""], 0
    for piece in re.split(r"([(),])", text):
        depth += (piece == "(") - (piece == ")")
        if piece == "," and not depth:
            parts.append("")
        else:
            parts[-1] += piece
    return [part.strip() for part in parts]
