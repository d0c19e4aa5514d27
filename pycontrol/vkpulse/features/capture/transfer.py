"""Takes a capture from a program, and brings it to its destination whole or not at all."""

import math
import re
import time
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path

from vkpulse import _decoder
from vkpulse.errors import VkpulseError
from vkpulse.features.capture.request import Request, Stage
from vkpulse.features.capture.tool import Capture, Tool
from vkpulse.features.capture.tools import tool_named
from vkpulse.files import ANY_CAPTURE, CAPTURES, Output
from vkpulse.target.connection import Change
from vkpulse.target.endpoints import IPC
from vkpulse.target.matching import why_no_match

Progress = Callable[[int, int], object]

# Seconds.
PATIENCE = 30.0  # without a piece
_BEFORE_GIVING_UP = 10.0
_BEFORE_RECONNECTING = 4.0
_TURN = 0.05

_PIECES_UNDER_WAY = 4
_MOST_DAMAGED = 3


class TransferError(VkpulseError):
    """The program still has the capture."""

    def __init__(self, cause: str, file: str) -> None:
        super().__init__(f"{cause} While it runs, the program keeps the capture in {file}: fetch it with --again.")
        self.cause = cause


def download(request: Request, tool: Tool, destination: Output, progress: Progress) -> None:
    is_whole = False
    try:
        with destination.writing() as file:
            for piece in _pieces(request, progress):
                file.write(piece)
            file.flush()
            is_whole = True
            tool.verify(Path(file.name))
    except VkpulseError as error:
        if is_whole:
            raise
        raise TransferError(str(error), request.file) from None


def take_local(request: Request, tool: Tool, destination: Output, folder: Path) -> None:
    """From a folder of ours. Unlike a download, this works even if the program has crashed since."""
    source, taken = Path(request.file), folder / f"capture{tool.suffix}"
    if "\0" in request.file or folder.resolve() not in source.resolve().parents:
        raise VkpulseError(f"the program put the capture in {source}. Leave its VKPULSE_CAPTURE_FOLDER alone.")
    try:
        source.replace(taken)
    except OSError as error:
        raise VkpulseError(f"cannot take the capture from {source}: {error.strerror}. Ask again.") from None
    request.connection.send("Release", request=request.id)
    try:
        tool.verify(taken)
        destination.take(taken)
    finally:
        taken.unlink(missing_ok=True)


def _pieces(request: Request, progress: Progress) -> Iterator[bytes]:
    connection, size = request.connection, request["size"]
    received = asked = damaged = 0
    advanced_at = opened_at = time.monotonic()
    wait = _BEFORE_RECONNECTING
    while received < size:
        progress(received, size)
        while asked < min(size, received + _PIECES_UNDER_WAY * _decoder.PIECE_BYTES):
            connection.send("ReadCapture", request=request.id, offset=asked)
            asked += _decoder.PIECE_BYTES
        event, now = connection.receive(_TURN), time.monotonic()
        if isinstance(event, Change):
            if not event.connected and connection.endpoint.startswith(IPC):
                raise VkpulseError("the program went away during the transfer.")
            asked = received
        elif event and event.name == "Piece" and (event["request"], event["offset"]) == (request.id, received):
            if not event.tail:
                raise VkpulseError("the program no longer has the capture's file.")
            is_sound = len(event.tail) == min(_decoder.PIECE_BYTES, size - received)
            if is_sound and zlib.crc32(event.tail) == event["checksum"]:
                received += len(event.tail)
                advanced_at, damaged = now, 0
                yield event.tail
            elif (damaged := damaged + 1) == _MOST_DAMAGED:
                raise VkpulseError("a part of the capture keeps arriving damaged.")
            else:
                asked = received
        elif now - advanced_at > PATIENCE:
            raise VkpulseError(f"the connection was lost after {received * 100 // size}% of the capture.")
        elif now - max(advanced_at, opened_at) > wait:
            # On a slow line, a piece may just need longer.
            opened_at, wait = now, 2 * wait
            connection.reopen()
    progress(size, size)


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
