"""The options of the verbs that compile a shader's source."""

import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer

from vkpulse.cli import suggestions
from vkpulse.errors import VkpulseError

EntryOption = Annotated[
    str | None, typer.Option("--entry", metavar="NAME", help="The entry point, if the shader has several.")
]
DefineOption = Annotated[list[str] | None, typer.Option("--define", "-D", metavar="NAME[=VALUE]", help="A macro.")]
IncludeOption = Annotated[
    list[Path] | None, typer.Option("--include", "-I", metavar="FOLDER", help="Look for includes here too.")
]
LanguageOption = Annotated[
    str | None,
    typer.Option(
        "--language",
        metavar="NAME",
        autocompletion=suggestions.languages,
        help="glsl, hlsl, slang or wgsl, if the file does not tell.",
    ),
]
CompilerOption = Annotated[
    str | None,
    typer.Option(
        "--compiler",
        metavar="NAME",
        autocompletion=suggestions.compilers,
        help="glslang, glslc, dxc, slangc, naga or tint.",
    ),
]
TargetOption = Annotated[
    str,
    typer.Option("--target-env", metavar="ENV", autocompletion=suggestions.targets, help="vulkan1.0 to vulkan1.4."),
]
FlagOption = Annotated[
    list[str] | None,
    typer.Option("--flag", "--flags", metavar="FLAGS", help="Your own compiler flags, written as for a shell."),
]


def parse_flags(texts: Sequence[str] | None) -> list[str]:
    try:
        return [flag for text in texts or () for flag in shlex.split(text)]
    except ValueError as error:
        raise VkpulseError(f"--flag cannot be split: {str(error).lower()}. Write them as for a shell.", 2) from None
