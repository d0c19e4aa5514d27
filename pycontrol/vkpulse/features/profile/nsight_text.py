"""The command line with which NVIDIA's Nsight Graphics traces a kernel's submit."""

import shlex

from vkpulse.analysis.results import DeviceResult, KernelResult, NsightTarget
from vkpulse.features.profile.nsight import NVIDIA
from vkpulse.render.page import Page

_LONGEST_COMMAND = 4096  # bytes that the layer records


def nsight_advice(page: Page, kernel: KernelResult, device: DeviceResult) -> None:
    if device.gpu.vendor != NVIDIA:
        return
    page.gap()
    target = kernel.nsight
    if target is None:
        page.paragraph("For an Nsight Graphics command, every submit must be known: use a trace from 'vkpulse run'.")
        return
    first = ", which holds its first execution" if target.is_first_execution else ""
    threads = " Several threads submit, so the number may differ from run to run." if target.several_threads else ""
    page.paragraph(
        f"To trace it with Nsight Graphics (submit {target.submits_before + 1:,} of process {target.process.pid}"
        f"{first}), run this in the program's working folder.{threads}"
    )
    page.command(nsight_command(target))
    if len("\0".join(target.process.command).encode()) >= _LONGEST_COMMAND - 1:
        page.paragraph("The trace holds only the start of the program's arguments: complete --args.", "yellow")


def nsight_command(target: NsightTarget) -> str:
    program, *arguments = target.process.command
    words = ["ngfx", "--activity", _quoted("GPU Trace Profiler"), "--exe", _absolute(program), "--dir", '"$PWD"']
    if arguments:
        # ngfx takes them as one string. With "=", a leading dash is not read as an option of its own.
        words.append("--args=" + _quoted(" ".join(map(_inner, arguments))))
    words += ["--output-dir", '"$PWD"', "--start-after-submits", str(target.submits_before), "--limit-to-submits", "1"]
    return " ".join(words)


def _absolute(program: str) -> str:
    if "/" not in program:
        return f'"$(command -v -- {_quoted(program)})"'
    return _quoted(program) if program.startswith("/") else '"$PWD"/' + _quoted(program.removeprefix("./"))


def _inner(argument: str) -> str:
    if argument and not any(character.isspace() or character in "\"'\\" for character in argument):
        return argument
    return '"' + argument.replace("\\", "\\\\").replace('"', '\\"') + '"'


def _quoted(word: str) -> str:
    """For a shell, in characters that every terminal shows as they are."""
    if word.isascii() and word.isprintable():
        return shlex.quote(word)
    data = word.encode(errors="surrogateescape")
    return "$'" + "".join(chr(b) if 32 <= b < 127 and b not in b"'\\" else f"\\x{b:02x}" for b in data) + "'"
