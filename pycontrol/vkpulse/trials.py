"""`run --replace` and `run --lines`, for scripts and for the command. docs/reference/python-api.md is the manual."""

import logging
import math
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from vkpulse.api import PathLike
from vkpulse.errors import VkpulseError
from vkpulse.features.bench.session import DEFAULT_TIMEOUT
from vkpulse.features.lines.results import LineProfile
from vkpulse.features.lines.substitutes import Probing
from vkpulse.features.profile.analysis import analyse
from vkpulse.features.profile.results import KernelResult, Report
from vkpulse.features.replace.checking import CheckedOrder
from vkpulse.features.replace.results import Replacement
from vkpulse.features.replace.substitutes import Replacing
from vkpulse.shaders import Options
from vkpulse.shaders.entries import stage_named
from vkpulse.substitution.order import Order
from vkpulse.substitution.running import ReplaceRequest
from vkpulse.target.discovery import resolve_endpoint
from vkpulse.target.environment import command_and_variables
from vkpulse.target.parts import trace_path
from vkpulse.target.selector import Selector
from vkpulse.trace import open_trace
from vkpulse.trace.trials import keep_only_order

Notify = Callable[[str], object]

_LOG = logging.getLogger("vkpulse")


@dataclass(frozen=True)
class TrialResult:
    report: Report  # of the whole run
    status: int | None = None  # the program's, as a shell reports it, if we launched it

    @property
    def kernels(self) -> list[KernelResult]:
        """Those that were chosen, the costliest first."""
        chosen = [kernel for device in self.report.devices for kernel in device.all_kernels if kernel.was_chosen]
        return sorted(chosen, key=lambda kernel: -(kernel.total or 0))

    @property
    def replacements(self) -> list[Replacement]:
        return [each for kernel in self.kernels for each in kernel.replacements]

    @property
    def verdict(self) -> str | None:
        """'wrong' if any shape is. Otherwise that of the costliest, or 'unchecked' if its check came to nothing."""
        results = self.replacements
        if any(each.check == "wrong" for each in results):
            return "wrong"
        return next(
            ("unchecked" if each.check == "unchecked" and each.detail else each.verdict for each in results), None
        )

    @property
    def line_profile(self) -> LineProfile | None:
        return next((kernel.line_profile for kernel in self.kernels if kernel.line_profile), None)

    @property
    def failed(self) -> bool:
        """The edit is wrong, or nothing was found out."""
        found = any(each.check == "passed" or not each.detail for each in self.replacements)
        return self.verdict == "wrong" or not (found or self.line_profile)


def replace(
    select: str | Selector,
    shader: PathLike,
    command: Sequence[PathLike] | None = None,
    *,
    stage: str | None = None,
    apply: bool = False,
    check: bool = True,
    tolerance: float | None = None,
    timeout: float = DEFAULT_TIMEOUT,
    entry: str | None = None,
    defines: Mapping[str, object] | None = None,
    includes: Sequence[PathLike] = (),
    language: str | None = None,
    compiler: str | None = None,
    flags: Sequence[str] = (),
    output: PathLike | None = None,
    environment: Mapping[str, str | None] | None = None,
    connect: str | int | None = None,
    keys: PathLike | None = None,
    seconds: float | None = None,
    notify: Notify = _LOG.warning,
) -> TrialResult:
    """As `vkpulse run --replace`. A wrong edit raises nothing: look at the result's `verdict`."""
    if apply and not check:
        raise VkpulseError("only an edit that has been checked is applied. Leave check=False out.", 2)
    if apply and connect is not None and seconds is None:
        raise VkpulseError("give the seconds for which the edit is to be applied in the running program.", 2)
    macros = {name: str(value) for name, value in (defines or {}).items()}
    options = Options(entry, stage, defines=macros, includes=[*map(Path, includes)], compiler=compiler, flags=flags)
    replacing = Replacing(Path(shader), options, language, notify, applies=apply, tolerance=tolerance, timeout=timeout)
    request = replace_request(_selector(select), replacing, notify, check=check)
    return _run(request, command, output, environment, connect, keys, seconds)


def lines(
    select: str | Selector,
    command: Sequence[PathLike] | None = None,
    *,
    nth: int | None = None,
    stage: str | None = None,
    output: PathLike | None = None,
    environment: Mapping[str, str | None] | None = None,
    connect: str | int | None = None,
    keys: PathLike | None = None,
    seconds: float | None = None,
    notify: Notify = _LOG.warning,
) -> TrialResult:
    """As `vkpulse run --lines`."""
    selector = _selector(select)
    if nth is None and selector.nth > 1:
        nth = selector.nth
    return _run(lines_request(selector, nth, notify, stage), command, output, environment, connect, keys, seconds)


def replace_request(selector: Selector, replacing: Replacing, notify: Notify, *, check: bool) -> ReplaceRequest:
    return ReplaceRequest(selector, 0, replacing, notify, CheckedOrder if check else Order)


def lines_request(selector: Selector, nth: int | None, notify: Notify, stage: str | None = None) -> ReplaceRequest:
    if nth is not None and nth < 1:
        raise VkpulseError("executions count from 1. Give --nth a number from there on.", 2)
    probing = Probing(only_one=nth is not None, stage=stage_named(stage) if stage else None)
    return ReplaceRequest(selector, nth or 0, probing, notify, setting="probes")


def result_of(request: ReplaceRequest, path: Path, status: int | None) -> TrialResult:
    """Raises if the request came to nothing, and no kernel says why."""
    if request.error:
        raise request.error
    trace = open_trace(path)
    keep_only_order(trace.kernels, request.id)
    if not any(kernel.trials or kernel.obstacles or kernel.checks for kernel in trace.kernels):
        raise VkpulseError(request.why_nothing(trace))
    result = TrialResult(analyse(trace), status)
    if not result.kernels:
        raise VkpulseError(f"{request.selector} ran too seldom for a verdict. Let it run ten times or more.")
    return result


def _selector(select: str | Selector) -> Selector:
    selector = Selector(select) if isinstance(select, str) else select
    if selector.label is not None or selector.slower_than is not None:
        raise VkpulseError("a label and slower_than choose only captures. Choose by groups or push_constants.", 2)
    return selector


def _run(
    request: ReplaceRequest,
    command: Sequence[PathLike] | None,
    output: PathLike | None,
    environment: Mapping[str, str | None] | None,
    connect: str | int | None,
    keys: PathLike | None,
    seconds: float | None,
) -> TrialResult:
    if (command is None) == (connect is None):
        raise VkpulseError("give either a command, as a list, or an endpoint to connect to.", 2)
    if command is not None and (keys or seconds):
        raise VkpulseError("keys and seconds go with connect.", 2)
    with trace_path(output) as path:
        status = None
        if command is not None:
            status = request.run_beside(*command_and_variables(command, environment), path)
        else:
            until = time.monotonic() + (seconds or math.inf)
            endpoint = resolve_endpoint(str(connect))
            request.record(endpoint, Path(keys) if keys else None, path, lambda: time.monotonic() < until)
        result = result_of(request, path, status)
    if not result.replacements and not result.line_profile:
        kernel = result.kernels[0]
        raise VkpulseError(f"{kernel.title} ran untouched: {kernel.obstacles[0]}.")
    return result
