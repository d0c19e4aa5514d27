"""run --lines and run --replace: the order, the run, and what came of it."""

import math
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TextIO

from vkpulse.cli.messages import say
from vkpulse.cli.stopping import note_stop_signals
from vkpulse.errors import VkpulseError
from vkpulse.features.lines.substitutes import Probing
from vkpulse.features.profile.analysis import analyse
from vkpulse.features.profile.terminal import print_trials
from vkpulse.features.replace.substitutes import Replacing
from vkpulse.shaders import Options
from vkpulse.substitution.running import Swapping
from vkpulse.target.selector import Selector
from vkpulse.trace import open_trace
from vkpulse.trace.trials import keep_only_order


def probing(selector: Selector, nth: int | None) -> Swapping:
    return Swapping(selector, nth or 0, Probing(only_one=nth is not None), say)


def replacing(selector: Selector, shader: Path, options: Options, language: str | None) -> Swapping:
    substitution = Replacing(shader, options, language, say)
    say(f"{shader.name} takes turns with {selector}, and the program really gets its results.")
    return Swapping(selector, 0, substitution, say)


def swap_in_launched(
    swapping: Swapping, command: Sequence[str], environment: Mapping[str, str], output: Path | None, file: TextIO
) -> int:
    with swapping.launched(command, environment, output) as run:
        return _report(swapping, run.trace, output, file, run.status)


def swap_in_running(
    swapping: Swapping, endpoint: str, keys: Path | None, seconds: float | None, output: Path | None, file: TextIO
) -> int:
    signals = note_stop_signals()
    until = time.monotonic() + (seconds or math.inf)
    say(f"asking {endpoint} for {swapping.selector}. Ctrl-C stops.")
    with tempfile.TemporaryDirectory(prefix="vkpulse-") as folder:
        path = output or Path(folder, "trace.vkp")
        swapping.record(endpoint, keys, path, lambda: not signals and time.monotonic() < until)
        return _report(swapping, path, output, file, 0)


def _report(swapping: Swapping, trace_path: Path, output: Path | None, file: TextIO, status: int) -> int:
    """The program's status, or 1 if it succeeded and there is no result."""
    try:
        if swapping.error:
            raise swapping.error
        trace = open_trace(trace_path)
        keep_only_order(trace.kernels, swapping.id)
        if not any(kernel.trials or kernel.obstacles for kernel in trace.kernels):
            raise VkpulseError(swapping.why_nothing(trace))
        report = analyse(trace)
        if not any(kernel.was_chosen for device in report.devices for kernel in device.kernels):
            raise VkpulseError(f"{swapping.selector} ran too seldom for a verdict. Let it run ten times or more.")
    except VkpulseError as error:
        raise VkpulseError(str(error), status or error.status) from error
    # Whether or not anyone reads the report, the status is the program's. Rich exits on a broken pipe.
    with suppress(OSError if file is sys.stderr else BrokenPipeError, SystemExit):
        print_trials(report, file, output)
        file.flush()
    return status or (0 if any(kernel.trials for kernel in trace.kernels) else 1)
