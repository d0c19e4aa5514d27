"""Takes a capture from a program, and brings it to its destination whole or not at all."""

import math
import time
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from vkpulse import _decoder
from vkpulse.errors import VkpulseError
from vkpulse.features.capture.request import Request, Stage
from vkpulse.features.capture.snapshot import Snapshots, arguments_of, checked, save_each
from vkpulse.features.capture.tool import Capture, SavedSnapshot, Tool, unused_path
from vkpulse.features.capture.tools import tool_named
from vkpulse.files import ANY_CAPTURE, CAPTURES, Kind, Output, UnwritableError
from vkpulse.target.connection import Change, Connection
from vkpulse.target.endpoints import IPC
from vkpulse.target.matching import why_no_match
from vkpulse.target.selector import Selector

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


def make_folder(output: Path) -> None:
    try:
        output.mkdir(0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise UnwritableError(f"captures into {output}", error.strerror or "", "Give a folder.") from None


def reserve(output: Path, selector: Selector, kind: Kind) -> Output:
    """In a folder, the files' names are not known yet, and only the result's private folder is used."""
    if selector.each_kernel:
        make_folder(output)
    return Output(output / ".each" if output.is_dir() else output, kind)


def download(request: Request, destination: Output, progress: Progress) -> Path:
    """Into the destination's private folder."""
    draft = destination.new_draft()
    try:
        with draft.open("xb") as file:
            file.writelines(pieces(request.connection, request.id, request["size"], progress))
    except VkpulseError as error:
        raise TransferError(str(error), request.file) from None
    except OSError as error:
        raise TransferError(str(UnwritableError(destination.given, error.strerror or "")), request.file) from None
    return draft


def take_local(request: Request, folder: Path) -> Path:
    """From a folder of ours. Unlike a download, this works even if the program has crashed since."""
    source, taken = Path(request.file), folder / "capture"
    if "\0" in request.file or folder.resolve() not in source.resolve().parents:
        raise VkpulseError(f"the program put the capture in {source}. Leave its VKPULSE_CAPTURE_FOLDER alone.")
    try:
        source.replace(taken)
    except OSError as error:
        raise VkpulseError(f"cannot take the capture from {source}: {error.strerror}. Ask again.") from None
    request.connection.send("Release", request=request.id)
    return taken


def deliver(request: Request, tool: Tool, file: Path, destination: Output, output: Path) -> Capture:
    """Uses the program's file up. Snapshots are not checked yet."""
    try:
        if request.selector.each_kernel:
            saved = save_each(file, request.matcher, output)
            size = sum(each.path.stat().st_size for each in saved if each.path)
            return replace(request.result(output), size=size, snapshots=saved, of_each_kernel=True)
        tool.finish(file, request.kernel())
        capture = replace(request.result(output), size=file.stat().st_size)
        destination.take(file)
    finally:
        file.unlink(missing_ok=True)
    if isinstance(tool, Snapshots):
        arguments = arguments_of(request.matcher, request["variant"])
        capture.snapshots.append(SavedSnapshot(capture.kernel, capture.kernel_id, output, arguments=arguments))
    return capture


def with_checks(capture: Capture) -> Capture:
    return replace(capture, snapshots=checked(capture.snapshots)) if capture.snapshots else capture


def pieces(
    connection: Connection, request_id: int, size: int, progress: Progress = lambda received, size: None
) -> Iterator[bytes]:
    """Of the file that the program keeps for a request."""
    received = asked = damaged = 0
    advanced_at = opened_at = time.monotonic()
    wait = _BEFORE_RECONNECTING
    while received < size:
        progress(received, size)
        while asked < min(size, received + _PIECES_UNDER_WAY * _decoder.PIECE_BYTES):
            connection.send("ReadCapture", request=request_id, offset=asked)
            asked += _decoder.PIECE_BYTES
        event, now = connection.receive(_TURN), time.monotonic()
        if isinstance(event, Change):
            if not event.connected and connection.endpoint.startswith(IPC):
                raise VkpulseError("the program went away during the transfer.")
            asked = received
        elif event and event.name == "Piece" and (event["request"], event["offset"]) == (request_id, received):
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
        is_named = request.selector.each_kernel or not output.is_dir()
        destination = cleanup.enter_context(reserve(output, request.selector, kind)) if is_named else None
        _await(request, timeout, meanwhile)
        keep_file = True  # if we are interrupted
        tool = tool or tool_named(request.tool)
        if destination is None:
            output = unused_path(output, request.kernel(), tool.suffix)
            destination = cleanup.enter_context(Output(output, kind))
        destination.kind = CAPTURES[tool.suffix]
        destination.check()
        file = take_local(request, folder) if folder else download(request, destination, progress)
        keep_file = False
        capture = deliver(request, tool, file, destination, output)
    except VkpulseError as error:
        keep_file = isinstance(error, TransferError)
        raise
    finally:
        cleanup.close()
        request.close(keep_file=keep_file)
    return with_checks(capture)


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
