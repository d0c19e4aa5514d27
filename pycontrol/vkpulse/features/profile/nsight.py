"""The command line with which NVIDIA's Nsight Graphics traces a submit that holds a kernel."""

import shlex

import numpy as np

from vkpulse.analysis.model import batches_holding
from vkpulse.analysis.selection import Selection
from vkpulse.analysis.timeline import processes_of
from vkpulse.features.profile.results import DeviceResult, KernelResult, NsightTarget
from vkpulse.render.page import Page
from vkpulse.trace.ranks import distinct
from vkpulse.trace.tables import NONE, Kernel, Trace

NVIDIA = 0x10DE
_LONGEST_COMMAND = 4096  # bytes that the layer records


def nsight_target(trace: Trace, phase: Selection, kernel: Kernel) -> NsightTarget | None:
    """The phase's earliest submit of the kernel, passing over that of its first execution if there is another.

    None on another vendor's GPU, and where the trace lacks submits that would have to be counted.
    """
    if (
        trace.gpus[kernel.gpu].vendor != NVIDIA
        or trace.dropped
        or trace.unrecorded
        or trace.thinned
        or not trace.complete
    ):
        return None
    batches = trace.batches
    is_kernel = np.array([other is kernel for other in trace.kernels], bool)[trace.sites.kernel] & phase.sites
    process = processes_of(trace)
    candidates = np.flatnonzero(batches_holding(trace, is_kernel) & phase.batches & (process != NONE))
    if not len(candidates):
        return None

    # A call's batches lie together.
    call = np.cumsum(batches.first_of_call)
    warm = candidates[~np.isin(call[candidates], call[kernel.first_batches])]
    pool = warm if len(warm) else candidates
    chosen = int(pool[np.argmin(batches.submitted[pool])])
    # Within one process, the table's order is the order of the calls.
    on_nvidia = np.array([gpu.vendor == NVIDIA for gpu in trace.gpus], bool)[batches.gpu]
    calls = np.flatnonzero(batches.first_of_call & (process == process[chosen]) & on_nvidia & (call <= call[chosen]))
    return NsightTarget(
        process=trace.processes[process[chosen]],
        submits_before=len(calls) - 1,
        is_first_execution=not len(warm),
        several_threads=len(distinct(batches.thread[calls])) > 1,
    )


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
