"""Takes one capture from a running program."""

import math
import re
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

from vkpulse.errors import VkpulseError
from vkpulse.features.capture.request import Request, Stage
from vkpulse.features.capture.result import Capture
from vkpulse.features.capture.tool import Tool
from vkpulse.features.capture.tools import tool_named
from vkpulse.features.capture.transfer import PATIENCE, Progress, TransferError, download, take_local
from vkpulse.files import ANY_CAPTURE, CAPTURES, Output
from vkpulse.target.matching import why_no_match

# Seconds.
_TURN = 0.05
_BEFORE_GIVING_UP = 10.0
_BEFORE_RECONNECTING = 4.0


def take_capture(
    request: Request,
    output: Path,
    *,
    tool: Tool | None = None,
    folder: Path | None = None,
    timeout: float | None = None,
    progress: Progress = lambda received, size: None,
    meanwhile: Callable[[], object] = lambda: None,
) -> Capture:
    """Closes the request. `folder` is the program's VKPULSE_CAPTURE_FOLDER, if that is ours."""
    keep_file = False
    cleanup = ExitStack()
    try:
        kind = CAPTURES[tool.suffix] if tool else ANY_CAPTURE
        destination = None if output.is_dir() else cleanup.enter_context(Output(output, kind))
        _await(request, timeout, meanwhile)
        keep_file = True  # if we are interrupted
        tool = tool or tool_named(request.tool)
        if destination is None:
            output = _unused_name(output, request, tool)
            destination = cleanup.enter_context(Output(output, kind))
        destination.kind = CAPTURES[tool.suffix]
        destination.check()
        if folder:
            take_local(request, tool, destination, folder)
        else:
            download(request, tool, destination, progress)
        keep_file = False
        return request.result(output)
    except VkpulseError as error:
        keep_file = isinstance(error, TransferError)
        raise
    finally:
        cleanup.close()
        request.close(keep_file=keep_file)


def _await(request: Request, timeout: float | None, meanwhile: Callable[[], object]) -> None:
    """With no timeout, it waits without limit only for a kernel that the program is known to have."""
    reopened_at = began = time.monotonic()
    deadline = began + (timeout or _BEFORE_GIVING_UP)
    while not request.step(_TURN):
        meanwhile()
        now = time.monotonic()
        if request.status and now - request.heard_at > PATIENCE:
            raise VkpulseError("the connection to the program was lost. It may have ended; if not, ask again.")
        if request.status and now - max(request.heard_at, reopened_at) > _BEFORE_RECONNECTING:
            reopened_at = now
            if request.connection.endpoint.startswith("tcp"):
                request.connection.reopen()
        if now < deadline or request["stage"] == Stage.CAPTURING:
            continue
        if not request.status:
            raise VkpulseError(
                f"no program answered at {request.connection.endpoint}. "
                "Start it with VKPULSE=1 and this endpoint in VKPULSE_LISTEN, or give --wait more seconds."
            )
        is_known = request.matcher.knows_kernel()
        if timeout is None and is_known and (request["executions"] or not request.matcher.found_kernel):
            deadline = math.inf
        elif request["executions"]:
            raise VkpulseError(f"there was no capture within {now - began:.0f} s: {request.shortfall()}")
        elif is_known and not request.matcher.found_kernel:
            raise VkpulseError(f"{request.selector} did not run within {now - began:.0f} s. Wait longer.")
        else:
            raise VkpulseError(why_no_match(request.selector, [request.matcher]))


def _unused_name(folder: Path, request: Request, tool: Tool) -> Path:
    kernel = request.kernel()
    # The name is the program's, and must not lead out of the folder.
    stem = re.sub(r"[^\w-]+", "_", kernel.name if kernel else "", flags=re.ASCII).strip("_-")[:60] or "capture"
    path, number = folder / f"{stem}{tool.suffix}", 1
    while path.exists() or path.is_symlink():
        number += 1
        path = folder / f"{stem}-{number}{tool.suffix}"
    return path
