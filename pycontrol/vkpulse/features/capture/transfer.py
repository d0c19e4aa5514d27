"""Brings a finished capture from the program to its destination, whole or not at all."""

import time
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path

from vkpulse import _decoder
from vkpulse.errors import VkpulseError
from vkpulse.features.capture.request import Request
from vkpulse.features.capture.tool import Tool
from vkpulse.files import Output
from vkpulse.target.connection import Change
from vkpulse.target.endpoints import IPC

Progress = Callable[[int, int], object]

PATIENCE = 30.0  # seconds without a piece
_BEFORE_RECONNECTING = 4.0
_TURN = 0.1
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
