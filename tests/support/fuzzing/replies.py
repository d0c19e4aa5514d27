"""What a layer replies to a request for a capture or for substitutes, spoiled, through the controller's whole part."""

import struct
import tempfile
import zlib
from concurrent.futures import Future
from contextlib import closing, suppress
from functools import cache
from pathlib import Path
from unittest.mock import patch

import pytest

from support.fuzzing import traces, watched
from support.fuzzing.damage import mutate_bytes, mutate_list, with_one_changed
from support.fuzzing.updates import mutate_message
from support.records import NUMBERS, chunks_of
from vkpulse import _decoder
from vkpulse.errors import VkpulseError
from vkpulse.features.capture.request import Request
from vkpulse.features.capture.transfer import take_capture
from vkpulse.features.lines.substitutes import Probing
from vkpulse.substitution.order import Order, why_no_trial
from vkpulse.target import protocol
from vkpulse.target.connection import Change
from vkpulse.target.polling import ProgramEndedError, Stage
from vkpulse.target.selector import Selector
from vkpulse.trace.records import join_fields, packed, split_fields

_ID = 9
_ENDPOINT = "ipc:///replay"
_DEFINITIONS = {NUMBERS[name] for name in ("Process", "Device", "Queue", "Module", "Kernel", "Name", "Variant")}
_SELECTORS = (Selector(), Selector(label="out*", groups=(1,)), Selector(push_constants={"push[0]": 0}, slower_than=5))
_LOCAL_FILE = "folder/own/capture.rgp"
# The least that passes for a file of RGP's: a header, and three chunks.
CAPTURE = struct.pack("<4sI8xi36x", b"B00P", 1, 56) + b"".join(struct.pack("<B7xi4x", kind, 16) for kind in (0, 2, 9))


@cache
def seeds():
    """The first field of each names what the controller wants, and with which selector."""
    (records,) = traces.seeds()[0]
    captures = [[bytes([use, selector]), *capturing(records)] for use, selector in ((0, 0), (0, 1), (1, 0), (1, 2))]
    return [*captures, *([bytes([2, selector]), *_replacing(records)] for selector in (0, 1))]


def _status(name, stage, definitions, begin, end, *fields, **values):
    place = {"definitions": begin, "defined": len(definitions)}
    tail = join_fields(definitions[begin:end], *fields)
    return protocol.encode(name, tail, session=7, request=_ID, stage=stage, **place, **values)


def _defined(records):
    """The definitions, and a variant of theirs."""
    variants = [record.fixed[:4] for record in records if record.type == NUMBERS["Variant"]]
    return chunks_of(r for r in records if r.type in _DEFINITIONS), int.from_bytes([*variants, b""][0], "little")


def capturing(records, file=CAPTURE, path=_LOCAL_FILE):
    known, variant = _defined(records)
    half, end = len(known) // 2, len(known)
    question = join_fields(variant.to_bytes(4, "little"), b"outer\0inner\0")
    done = {"executions": 2, "execution": 2, "size": len(file), "variant": variant, "position": 1, "works": 2}
    done |= {"marker": 1, "slow": 1000, "later_submits": 1, "passed_over": 1}
    return [
        _status("CaptureStatus", Stage.ARMED, known, 0, half, b"rgp", b"", b""),
        _status("CaptureStatus", Stage.ARMED, known, half, end, b"rgp", question, b"", question=1),
        _status("CaptureStatus", Stage.CAPTURING, known, end, end, b"rgp", b"", b"", executions=2),
        _status("CaptureStatus", Stage.DONE, known, end, end, b"rgp", b"", path.encode(), **done),
        protocol.encode("Piece", file, request=_ID, checksum=zlib.crc32(file)),
    ]


def _replacing(records):
    known, variant = _defined(records)
    end = len(known)
    device = {"api_version": 1 << 22 | 3 << 12, "subgroup_size": 8, "subgroup_operations": 255, "abilities": 15}
    question = join_fields(packed(_decoder.REPLACE_QUESTION, variant=variant, needs_code=1, **device), b"outer")
    trials = {"executions": 3, "trials_begun": 2, "question": 1}
    return [
        _status("ReplaceStatus", Stage.ARMED, known, 0, end, question, question=1),
        _status("ReplaceStatus", Stage.ARMED, known, end, end, question, question=1, received=100),
        _status("ReplaceStatus", Stage.ARMED, known, end, end, b"", trials_ended=1, **trials),
        _status("ReplaceStatus", Stage.DONE, known, end, end, b"", trials_ended=2, **trials),
    ]


def mutate(seed, chance):
    wish, *messages = seed
    kind = chance.random()
    # Changes to a message would seldom get past the checksums of its definitions, or of a file.
    if kind < 0.3:
        records = traces.mutate(chance.choice(traces.seeds()), chance)[-1]
        return [wish, *(_replacing if wish[0] == 2 else capturing)(records)]
    if kind < 0.35 and wish[0] != 2:
        return [wish, *capturing(traces.seeds()[0][0], mutate_bytes(CAPTURE, chance))]
    if kind < 0.45:
        return [wish, *mutate_list(messages, chance)]
    if kind < 0.5:
        return [wish, *messages[: chance.randrange(len(messages) + 1)], *chance.choice(seeds())[1:]]
    return [wish, *with_one_changed(messages, chance, mutate_message)]


def encode(seed):
    return join_fields(*seed)


class _Replay:
    """In a connection's place. After the last message, the program ends."""

    endpoint = _ENDPOINT

    def __init__(self, frames):
        self.events = [*frames, Change(connected=False)][::-1]
        self.sent = []

    def receive(self, _):
        if not self.events:
            raise VkpulseError("nothing more comes.")
        event = self.events.pop()
        return event if isinstance(event, Change) else protocol.decode(event, "the replay")

    def send(self, name, tail=b"", **values):
        assert len(protocol.encode(name, tail, **values)) <= 64 << 10, "the layer would close the connection"
        self.sent.append(tail)

    def close(self):
        pass


class _AtOnce:
    """In the place of an order's thread, so that an input always takes the same course."""

    def submit(self, work, *arguments):
        done = Future()
        done.set_result(work(*arguments))
        return done

    def shutdown(self, **_):
        pass


def check(data):
    """Returns the captured file or the first piece of the answer, if it comes that far."""
    (use, selector), *frames = split_fields(data)
    replay = _Replay(frames)
    with (
        tempfile.TemporaryDirectory() as folder,
        pytest.MonkeyPatch.context() as patched,
        watched(),
        patch("vkpulse.target.polling.Connection", lambda *_: replay),
        patch("vkpulse.target.polling.new_id", lambda: _ID),
        patch("vkpulse.target.polling.ThreadPoolExecutor", lambda *_: _AtOnce()),
    ):
        patched.chdir(folder)
        if use == 2:
            return _order(_SELECTORS[selector], replay)
        return _capture(_SELECTORS[selector], Path(folder), is_local=use == 1)
    return None


def _capture(selector, folder, *, is_local):
    (file := folder / _LOCAL_FILE).parent.mkdir(parents=True)
    file.write_bytes(CAPTURE)
    capture = take_capture(Request(_ENDPOINT, None, None, selector), folder, folder=file.parent if is_local else None)
    assert capture.path.parent == folder
    assert capture.describe()
    return capture.path.read_bytes()


def _order(selector, replay):
    with closing(Order(_ENDPOINT, None, selector, 2, Probing(), lambda _: None)) as order:
        with suppress(ProgramEndedError):
            while not order.step(0):
                pass
        assert why_no_trial(selector, 2, [order])
    return next(filter(None, replay.sent), None)
