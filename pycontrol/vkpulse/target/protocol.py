"""Messages to and from the layer, whose layouts come from layer/format/protocol.h."""

from dataclasses import dataclass

import numpy as np

from vkpulse import _decoder
from vkpulse.errors import VkpulseError
from vkpulse.trace.records import packed

MOST_DEFINITIONS = 128 << 20

_NAMES = {number: name for name, (number, _) in _decoder.MESSAGES.items()}


@dataclass(frozen=True)
class Message:
    name: str  # empty for a type that is newer than we are
    values: dict[str, int]
    tail: bytes

    def __getitem__(self, field: str) -> int:
        return self.values[field]


def encode(name: str, tail: bytes = b"", **values: int) -> bytes:
    number, dtype = _decoder.MESSAGES[name]
    head = packed(
        _decoder.MESSAGE_HEAD,
        magic=_decoder.PROTOCOL_MAGIC,
        version=_decoder.PROTOCOL_VERSION,
        format=_decoder.FORMAT_VERSION,
        type=number,
        fixed_size=dtype.itemsize,
    )
    return head + packed(dtype, **values) + tail


def decode(frame: bytes, sender: str) -> Message:
    begin = _decoder.MESSAGE_HEAD.itemsize
    if len(frame) < begin or not frame.startswith(_decoder.PROTOCOL_MAGIC):
        raise VkpulseError(f"what answers at {sender} is not vkpulse's layer. Check the endpoint.")
    _, version, trace_format, number, size = np.frombuffer(frame, _decoder.MESSAGE_HEAD, 1)[0].tolist()
    theirs, ours = f"{version}.{trace_format}", f"{_decoder.PROTOCOL_VERSION}.{_decoder.FORMAT_VERSION}"
    if theirs != ours:
        raise VkpulseError(
            f"the layer at {sender} speaks protocol {theirs} and this vkpulse speaks {ours}. "
            "Install the same version on both ends."
        )
    if number not in _NAMES:
        return Message("", {}, b"")
    dtype = _decoder.MESSAGES[_NAMES[number]][1]
    row = np.frombuffer(frame[begin : begin + size].ljust(dtype.itemsize, b"\0"), dtype, 1)[0]
    return Message(_NAMES[number], dict(zip(dtype.names or (), row.tolist(), strict=True)), frame[begin + size :])
