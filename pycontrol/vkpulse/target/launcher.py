"""Run a program under the layer, and gather one trace from all its processes."""

import signal
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from vkpulse.errors import VkpulseError
from vkpulse.files import Output, UnwritableError
from vkpulse.target.architectures import ForeignPrograms
from vkpulse.target.environment import DRIVER_VARIABLES, profiling_environment
from vkpulse.target.parts import Parts
from vkpulse.target.process import Process, shell_status
from vkpulse.target.signals import ENDING, HeldSignals
from vkpulse.text import ending_text
from vkpulse.trace_parts import has_a_device, join_traces, stream_length

# A process left in the background may be about to use Vulkan, or may be a daemon that never ends.
# These are the seconds that it gets to load the layer.
_PATIENCE = 2.0
_PATIENCE_WITH_NO_TRACE = 10.0
_PATIENCE_WHEN_INTERRUPTED = 0.5
_SILENT_WAIT = 0.5
_TURN = 0.02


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
    finish: Callable[[], bytes] = bytes,
) -> Iterator[Run]:
    """Runs the command to its end. With no `output`, the trace lasts only as long as the context.

    `meanwhile` is called once the program has started. `finish` is called, maybe again and again, once its work is
    over: it ends any other child of ours, and returns chunks for the trace. Call this from the main thread: it takes
    over the process's signals, and reaps every child.
    """
    environment = profiling_environment(environment)
    foreign = ForeignPrograms()
    with Parts(output) as parts:

        def watch() -> None:
            parts.show_first()
            foreign.look()

        with HeldSignals() as signals:
            process = Process(command, {**environment, "VKPULSE_OUTPUT": parts.pattern}, signals)
            try:
                with _interrupted_by(watch):
                    meanwhile()
            finally:
                code = process.wait(watch)
            status = shell_status(code)
            _wait_for_background(process, parts, signals, notify, watch, finish)

            has_device = any(map(has_a_device, parts.files()))
            unprofiled = list(dict.fromkeys(seen for pid, seen in foreign.seen.items() if not parts.has_process(pid)))
            if not has_device and (program := unprofiled[0] if unprofiled else foreign.named_in(command)):
                raise LayerNeverLoadedError(program.explain(), status or 1)
            if not parts.files() and not parts.were_deleted():
                raise LayerNeverLoadedError(why_no_trace(command, code, environment), status or 1)
            for program in unprofiled:
                notify(f"some work is not in the trace: {program.explain()}")
            if code < 0:
                notify(f"{command[0]} {ending_text(code)}.")
            _require_a_stream(parts, status)
            from vkpulse.trace.losses import ending_chunk  # only now, since it needs NumPy

            parts.append(ending_chunk(process.pid, code) + finish())

            if parts.output and (has_device or not parts.output.path.exists()):
                trace = _install(parts, parts.output, status)
            else:
                if output:
                    notify(f"{command[0]} created no Vulkan device, so {output} is left as it was.")
                trace, *others = parts.files()  # a folder that the layer has filled has no room for a copy
                if others:
                    join_traces(parts.files(), trace := parts.folder / "trace.vkp")
        yield Run(status, trace)


def run_unprofiled(command: Sequence[str], environment: Mapping[str, str], notify: Callable[[str], object]) -> int:
    """Runs the command to its end with the layer switched on, but with no trace. Returns its status."""
    with HeldSignals() as signals:
        code = Process(command, profiling_environment(environment), signals).wait(lambda: None)
    if code < 0:
        notify(f"{command[0]} {ending_text(code)}.")
    return shell_status(code)


@contextmanager
def _interrupted_by(function: Callable[[], object]) -> Iterator[None]:
    """Calls it at intervals while we are busy. Unlike a thread, this leaves nothing running beside the program."""

    def handle(*_: object) -> None:
        function()
        if is_armed:
            signal.setitimer(signal.ITIMER_VIRTUAL, _TURN / 2)

    is_armed = True
    before = signal.signal(signal.SIGVTALRM, handle)
    signal.setitimer(signal.ITIMER_VIRTUAL, _TURN / 2)
    try:
        yield
    finally:
        is_armed = False
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, before)


def _wait_for_background(
    process: Process,
    parts: Parts,
    signals: HeldSignals,
    notify: Callable[[str], object],
    watch: Callable[[], object],
    finish: Callable[[], object],
) -> None:
    """Waits for processes that outlive the program: without limit if they use Vulkan, else briefly."""
    began = last_written = time.monotonic()
    announced = False
    while True:
        if not (writing := parts.being_written()):
            finish()
            if not process.has_descendants():
                return
        watch()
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
        if (received := signals.receive(timeout=_TURN)) and received.number in ENDING:
            process.asked_to_end = True
            began = now


def _require_a_stream(parts: Parts, status: int) -> None:
    if not any(map(stream_length, parts.files())):
        cause = "could not be written to" if parts.files() else "was deleted from"
        if parts.shown and parts.files():
            cause = "was emptied or overwritten in"
        remedy = "Give -o another path" if parts.output else "Set TMPDIR to another folder"
        raise VkpulseError(f"the trace {cause} {parts.folder.parent}. {remedy}.", status or 1)


def _install(parts: Parts, output: Output, status: int) -> Path:
    try:
        parts.install(output)
    except (OSError, UnwritableError) as error:
        output.keep()
        cause = error.strerror if isinstance(error, OSError) else error.cause
        raise VkpulseError(
            f"cannot write the trace to {output.path}: {cause}. Each process's own trace is kept in {parts.folder}.",
            status or 1,
        ) from error
    return output.path


def why_no_trace(command: Sequence[str], code: int, environment: Mapping[str, str]) -> str:
    if foreign := ForeignPrograms().named_in(command):
        return foreign.explain()
    cause = f"{command[0]} {ending_text(code)} without loading the layer."
    if variable := next((name for name in DRIVER_VARIABLES if environment.get(name)), None):
        return (
            f"{cause} With {variable} set, some programs (ncnn) open the driver themselves and bypass all layers; "
            "unset it, or run 'vkpulse doctor'."
        )
    return f"{cause} It may not use the Vulkan loader; run 'vkpulse doctor'."
