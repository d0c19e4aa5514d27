"""Conversations with the layer's server, spoiled. tests/programs/fuzz/requests.cpp plays the program's part."""

import struct
from enum import IntEnum
from functools import cache
from typing import NamedTuple

from support.fuzzing import native, spirv
from support.fuzzing.damage import mutate_fields, mutate_list, with_one_changed
from support.fuzzing.updates import mutate_message
from vkpulse.gpu.scramble import scramble_shader
from vkpulse.target import protocol
from vkpulse.trace.records import join_fields


class Action(IntEnum):
    REQUEST = 0
    REQUEST_IN_SESSION = 1  # the program fills in its session, which is random
    ASK_FOR_SUBSTITUTES = 2
    ASK_WHAT_TO_CAPTURE = 3
    FINISH_CAPTURE = 4
    WRITE_RECORDS = 5
    EXIT = 6
    WRITE_TRIAL = 7
    FAIL_CAPTURE = 8
    BLOCK_WAY = 9  # the next reply finds it full, or for an odd peer, gone


class Step(NamedTuple):
    action: int
    peer: int = 0
    message: bytes = b""


def request(name, tail=b"", *, peer=0, in_session=False, **values):
    return Step(Action(in_session), peer, protocol.encode(name, tail, **values))


def answer(code, *, entry_point=b"main", counter_bytes=8, address=(20, 21), substitutes=1):
    substitute = join_fields(struct.pack("<III", counter_bytes, *address), code, entry_point, b"{}")
    return join_fields(b"\1", b"", *[substitute] * substitutes)


def replacing(whole, pieces=1):
    """An order, the program's question, and the answer."""
    order = {"request": 5, "turns": 2, "trials_per_grid": 3}
    cuts = [len(whole) * piece // pieces for piece in range(pieces + 1)]
    return [
        request("Replace", **order),
        Step(Action.ASK_FOR_SUBSTITUTES),
        *(
            request("Replace", whole[start:end], in_session=True, question=1, offset=start, size=len(whole), **order)
            for start, end in zip(cuts, cuts[1:], strict=False)  # noqa: RUF007
        ),
    ]


@cache
def seeds():
    watch = {"request": 9, "nth": 2, "slower_than": 1000, "flags": 3}
    following = [
        request("Fetch"),
        Step(Action.WRITE_RECORDS),
        request("SetTiming", mode=2),
        request("Fetch", peer=1),
        request("Fetch", in_session=True, segment=2),
        request("Leave", peer=1, in_session=True),
        Step(Action.EXIT),
        request("Fetch", in_session=True, segment=3),
    ]
    capturing = [
        request("Watch", join_fields(b"renderdoc", b"title"), **watch),
        Step(Action.ASK_WHAT_TO_CAPTURE),
        request("Watch", join_fields(b"", b"title", b"\1\0"), in_session=True, question=1, **watch),
        Step(Action.FINISH_CAPTURE),
        request("ReadCapture", request=9, offset=4),
        request("Release", request=9),
    ]
    crowd = [request("Fetch", peer=peer) for peer in range(10)]
    failing = [
        Step(Action.WRITE_RECORDS),
        capturing[0],
        Step(Action.FAIL_CAPTURE),
        Step(Action.BLOCK_WAY),
        *[request("Watch", in_session=True, definitions=8, **watch)] * 2,
        *capturing[-2:],
    ]
    ordering = [
        request("Replace", request=5, turns=1),
        Step(Action.WRITE_TRIAL, message=b"counters"),
        request("Fetch"),
        request("Release", request=5),
        request("Replace", request=6, turns=1, in_session=True),
        Step(Action.WRITE_TRIAL),
        request("Fetch", peer=1, in_session=True, segment=1, order_record=2),
    ]
    replacement = replacing(answer(scramble_shader(), substitutes=2), pieces=2)
    confirming = [request("Confirm", request=7), request("Confirm", b"\1\0", in_session=True, request=7, size=2)]
    return [following, capturing, crowd, replacement, failing, ordering, confirming]


def mutate(steps, chance):
    kind = chance.random()
    if kind < 0.1:
        return chance.choice(seeds()) + steps
    if kind < 0.3:
        return mutate_list(steps, chance)
    if kind < 0.45:
        code = spirv.encode(spirv.mutate(spirv.split(scramble_shader()), chance))
        return replacing(chance.choice((answer(code), mutate_fields(answer(scramble_shader()), chance)))) + steps
    return with_one_changed(steps, chance, lambda step, _: step._replace(message=mutate_message(step.message, chance)))


def encode(steps):
    return join_fields(*(bytes([step.action, step.peer]) + step.message for step in steps))


def check(data):
    """Returns what happened, in a word for each event."""
    return native.harness("requests").run(data).split()
