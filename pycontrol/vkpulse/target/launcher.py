"""Run a program under the layer, and gather one trace from all its processes."""

import signal
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from vkpulse.errors import VkpulseError
from vkpulse.target.environment import DRIVER_VARIABLES, profiling_environment
from vkpulse.target.parts import Parts, writable_destination
from vkpulse.target.process import Process
from vkpulse.target.signals import ENDING, HeldSignals

# A process left in the background may be about to use Vulkan, or may be a daemon that never ends.
# These are the seconds that it gets to load the layer.
_PATIENCE = 2.0
_PATIENCE_WITH_NO_TRACE = 10.0
_PATIENCE_WHEN_INTERRUPTED = 0.5
_SILENT_WAIT = 0.5


class LayerNeverLoadedError(VkpulseError):
    """The program ran and left no trace."""


@dataclass(frozen=True)
class Run:
    status: int  # as a shell reports it: 128 + signal
    trace: Path


@contextmanager
def launch(
    command: Sequence[str],
    environment: Mapping[str, str],
    output: Path | None = None,
    *,
    notify: Callable[[str], object] = lambda message: None,
    meanwhile: Callable[[], object] = lambda: None,
) -> Iterator[Run]:
    """Runs the command to its end. With no `output`, the trace lasts only as long as the context.

    `meanwhile` is called once the program has started. Call this from the main thread of a process that has
    no other children: it takes over the process's signals, and reaps every child.
    """
    destination = writable_destination(output) if output else None
    environment = profiling_environment(environment)
    with Parts() as parts:
        with HeldSignals() as signals:
            process = Process(command, {**environment, "VKPULSE_OUTPUT": parts.pattern}, signals)
            try:
                meanwhile()
            finally:
                code = process.wait()
            status = code if code >= 0 else 128 - code
            _wait_for_background(process, parts, signals, notify)
            if not parts.files() and not parts.were_deleted():
                raise LayerNeverLoadedError(why_no_trace(command[0], code, environment), status or 1)
            if code < 0:
                notify(f"{command[0]} {_ending(code)}.")
            _require_a_stream(parts, status)
            if destination and destination.exists() and not _has_a_device(parts):
                notify(f"{command[0]} created no Vulkan device, so {output} is left as it was.")
                destination = None
            if not destination and len(parts.files()) == 1:
                (trace,) = parts.files()  # a folder that the layer has filled has no room for a copy
            else:
                trace = _join(parts, destination or parts.folder / "trace.vkp", status)
        yield Run(status, trace)


def _wait_for_background(process: Process, parts: Parts, signals: HeldSignals, notify: Callable[[str], object]) -> None:
    """Waits for processes that outlive the program: without limit if they use Vulkan, else briefly."""
    began = last_written = time.monotonic()
    announced = False
    while (writing := parts.being_written()) or process.has_descendants():
        now = time.monotonic()
        if writing:
            last_written = now
        if process.asked_to_end:
            out_of_time = now - began > _PATIENCE_WHEN_INTERRUPTED
        else:
            out_of_time = now - last_written > (_PATIENCE if parts.files() else _PATIENCE_WITH_NO_TRACE)
        if out_of_time:
            notify("processes that the program started are still running; their later work is not in the trace.")
            return
        if not announced and now - began > _SILENT_WAIT:
            notify("waiting for processes that the program left running. Ctrl-C stops waiting.")
            announced = True
        if (received := signals.receive(timeout=0.02)) and received.number in ENDING:
            process.asked_to_end = True
            began = now


def _require_a_stream(parts: Parts, status: int) -> None:
    from vkpulse.trace.join import starts_a_stream  # imports NumPy, for which the program's start should not wait

    if not any(map(starts_a_stream, parts.files())):
        cause = "could not be written to" if parts.files() else "was deleted from"
        raise VkpulseError(f"the trace {cause} {parts.folder.parent}. Set TMPDIR to another folder.", status or 1)


def _has_a_device(parts: Parts) -> bool:
    from vkpulse.trace.join import has_a_device

    return any(map(has_a_device, parts.files()))


def _join(parts: Parts, destination: Path, status: int) -> Path:
    from vkpulse.trace import join_traces

    try:
        join_traces(parts.files(), destination)
    except (OSError, VkpulseError) as error:
        parts.keep()
        cause = (error.strerror if isinstance(error, OSError) else None) or str(error).rstrip(".")
        cause = cause.removeprefix(f"cannot write {destination}: ")
        raise VkpulseError(
            f"cannot write the trace to {destination}: {cause}. Each process's own trace is kept in {parts.folder}.",
            status or 1,
        ) from error
    return destination


def _ending(code: int) -> str:
    if code >= 0:
        return f"exited with status {code}" if code else "exited"
    names = {known.value: known.name for known in signal.Signals}
    return f"was killed by {names.get(-code, f'signal {-code}')}"


def why_no_trace(program: str, code: int, environment: Mapping[str, str]) -> str:
    cause = f"{program} {_ending(code)} without loading the layer."
    if variable := next((name for name in DRIVER_VARIABLES if environment.get(name)), None):
        return (
            f"{cause} With {variable} set, some programs (ncnn) open the driver themselves and bypass all layers; "
            "unset it, or run 'vkpulse doctor'."
        )
    return f"{cause} It may not use the Vulkan loader; run 'vkpulse doctor'."
