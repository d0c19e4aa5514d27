"""The values that shell completion offers for an option."""

import re
from contextlib import suppress
from pathlib import Path

import typer

from vkpulse.cli.trace_files import is_trace
from vkpulse.errors import VkpulseError

# Shells evaluate what they are offered, and a program chooses its own names.
_PLAIN = re.compile(r"\w[\w.-]*", re.ASCII)


def kernels(context: typer.Context) -> list[str]:
    """Those of the traces on the command line."""
    # While an option lacks its value, the parser leaves the arguments unassigned.
    given = [*context.args, *(context.params.get(name) or "" for name in ("trace", "shader"))]
    given += context.params.get("sides") or ()
    found: set[str] = set()
    for path in map(Path, given):
        with suppress(VkpulseError, OSError):
            if is_trace(path):
                from vkpulse.trace import open_trace

                ran = (kernel for kernel in open_trace(path).kernels if kernel.executed)
                found |= {kernel.name if _PLAIN.fullmatch(kernel.name) else kernel.id[:8] for kernel in ran}
    return sorted(filter(_PLAIN.fullmatch, found))


def programs() -> list[tuple[str, str]]:
    """The ids of the processes that can be connected to, each with its program's name."""
    from vkpulse.target.discovery import running_programs

    names = {str(program.pid): Path(program.command[0]).name for program in running_programs()}
    return [(pid, name if _PLAIN.fullmatch(name) else "") for pid, name in names.items()]


def chips() -> list[str]:
    return ["polaris10", "vega10", "navi10", "navi21", "vangogh", "navi31"]


def languages() -> list[str]:
    from vkpulse.shaders.source import LANGUAGES

    return list(LANGUAGES)


def compilers() -> list[str]:
    from vkpulse.shaders.commands import COMPILERS

    return list(COMPILERS)


def targets() -> list[str]:
    from vkpulse.shaders.commands import TARGETS

    return list(TARGETS)
