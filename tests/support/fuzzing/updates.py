"""What a layer sends, spoiled, through a controller's feed, its live analysis and a saved recording."""

import struct
import tempfile
from functools import cache
from pathlib import Path
from unittest.mock import patch

from support.fuzzing import traces, watched
from support.fuzzing.damage import mutate_fields, mutate_list, with_odd_field, with_one_changed
from support.records import NUMBERS, chunks_of
from vkpulse import _decoder
from vkpulse.features.profile.analysis import analyse
from vkpulse.live.analysis.accumulator import Accumulator
from vkpulse.target import protocol
from vkpulse.target.feed import Feed
from vkpulse.trace import open_trace
from vkpulse.trace.records import join_fields, split_fields

_DEFINED = "Process Device Queue Module Kernel Name Variant Compile Notice Timing Substitute Trial CommandList"
_DEFINITIONS = {NUMBERS[name] for name in _DEFINED.split()}
_HEAD = _decoder.MESSAGE_HEAD.itemsize
_DTYPES = dict(_decoder.MESSAGES.values())
_SEGMENTS = 3


@cache
def seeds():
    return [_messages(records) for (records,) in traces.seeds()]


def _messages(records):
    def times(name):
        return [struct.unpack_from("<q", r.fixed.ljust(8))[0] for r in records if r.type == NUMBERS[name]] or [0]

    started, command_lists = times("Process")[0], [r for r in records if r.type == NUMBERS["CommandList"]]
    step = (max(times("Submit") + times("Seen") + [started]) - started) // _SEGMENTS + 1
    definitions = chunks_of(r for r in records if r.type in _DEFINITIONS)
    rest = [r for r in records if r.type not in _DEFINITIONS]
    messages = []
    for at in range(_SEGMENTS):
        part = command_lists + rest[len(rest) * at // _SEGMENTS : len(rest) * (at + 1) // _SEGMENTS]
        place = {"definitions": len(definitions) * bool(at), "segment": at + 1, "next_segment": at + 2}
        stretch = {"begin": started + at * step, "end": started + (at + 1) * step, "flags": _decoder.HAS_STRETCH}
        tail = join_fields(b"" if at else definitions, chunks_of(part), b"")
        messages.append(_encoded("Update", tail, started=started, **place, **stretch))
    return [*messages, _encoded("Farewell", b"", end=started + _SEGMENTS * step)]


def _encoded(name, tail, **values):
    return protocol.encode(name, tail, session=7, **{key: value % 2**63 for key, value in values.items()})


def mutate(messages, chance):
    if chance.random() < 0.3:
        streams = chance.choice(traces.seeds())
        return _messages(traces.mutate(streams, chance)[-1])
    return (
        with_one_changed(messages, chance, mutate_message) if chance.random() < 0.8 else mutate_list(messages, chance)
    )


def mutate_message(message, chance):
    """Of either direction."""
    dtype = _DTYPES.get(int.from_bytes(message[8:10], "little"))
    if dtype is None or chance.random() < 0.1:
        return with_odd_field(message[:_HEAD], _decoder.MESSAGE_HEAD, chance) + message[_HEAD:]
    head, fixed, tail = message[:_HEAD], message[_HEAD:][: dtype.itemsize], message[_HEAD + dtype.itemsize :]
    if chance.random() < 0.1:
        return mutate_list(message, chance)
    if chance.random() < 0.6:
        return head + with_odd_field(fixed, dtype, chance) + tail
    return head + fixed + mutate_fields(tail, chance)


def encode(messages):
    return join_fields(*messages)


class _Replay:
    """In a connection's place."""

    def __init__(self, frames):
        self.frames = frames[::-1]
        self.paused = False

    def receive(self, _):
        self.paused = not self.paused and bool(self.frames)
        return protocol.decode(self.frames.pop(), "the replay") if self.paused else None

    def send(self, name, tail=b"", **values):
        protocol.encode(name, tail, **values)

    def close(self):
        pass


def check(data):
    """Returns how many executions the saved recording has."""
    replay = _Replay(split_fields(data))
    with (
        tempfile.TemporaryDirectory() as folder,
        watched(),
        patch("vkpulse.target.feed.Connection", lambda *_: replay),
        Feed(f"ipc://{folder}/replay") as feed,
    ):
        accumulator = Accumulator()
        while replay.frames:
            if feed.poll(0) and feed.generation:
                reach = max(accumulator.reach(feed.now), 10**9)
                accumulator.advance(feed.recent(reach / 1e9), feed.now - reach, feed.now, ended=feed.state == "ended")
        feed.save(path := Path(folder, "saved.vkp"))
        trace = open_trace(path)
        traces.show(analyse(trace))
        return sum(kernel.executed for kernel in trace.kernels)
    return None
