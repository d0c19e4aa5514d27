"""Malformed requests, to the layer's server alone and to a running program."""

from random import Random

import pytest
import zmq

from support.fuzzing import replies, requests, traces
from support.fuzzing.damage import with_number
from support.fuzzing.requests import Action, answer, replacing
from support.fuzzing.updates import mutate_message
from support.running import DEADLINE_SECONDS
from target.live import Processes, counts, report_of
from vkpulse import _decoder
from vkpulse.gpu.scramble import scramble_shader
from vkpulse.target import protocol

CODE = scramble_shader()
NAMES = {str(number): name for name, (number, _) in _decoder.MESSAGES.items()}


def events(steps):
    return [NAMES.get(event, event) for event in requests.check(requests.encode(steps))]


def test_seeds_go_through_each_exchange():
    following, capturing, crowd, replacement, failing, ordering, confirming = map(events, requests.seeds())
    assert set(following) == {"Update", "Farewell"}
    assert capturing == ["CaptureStatus", "CaptureStatus", "meant", "Piece", "captured"]
    assert crowd.count("Refusal") == 2
    assert replacement == ["ReplaceStatus"] * 3 + ["adopted"]
    assert failing == ["CaptureStatus", "CaptureStatus", "Piece", "failed"]
    assert ordering == ["ReplaceStatus", "Update"] * 2
    assert confirming == ["ConfirmStatus"] * 2


@pytest.mark.parametrize(
    "whole",
    [
        pytest.param(answer(bytes(len(CODE))), id="no SPIR-V"),
        pytest.param(answer(CODE[:-4]), id="cut in a function"),
        pytest.param(answer(CODE + b"\0"), id="cut in a word"),
        pytest.param(answer(with_number(CODE, 20, 4, 17)), id="instruction without length"),
        pytest.param(answer(with_number(CODE, 12, 4, 2**32 - 1)), id="billions of ids"),
        pytest.param(answer(CODE, entry_point=b"other"), id="no such entry point"),
        pytest.param(answer(CODE, address=(3, 21)), id="address in the header"),
        pytest.param(answer(CODE, address=(20, len(CODE) // 4)), id="address beyond the end"),
        pytest.param(answer(CODE, counter_bytes=(1 << 20) + 4), id="too many counters"),
        pytest.param(answer(CODE, substitutes=4), id="too many substitutes"),
    ],
)
def test_malformed_substitute_never_reaches_the_driver(whole):
    assert events(replacing(whole))[-1] == "refused"


def test_answer_beyond_the_limit_ends_the_order_at_once():
    *steps, _ = replacing(b"")
    last = requests.request("Replace", answer(CODE), request=5, question=1, size=(64 << 20) + 1)
    assert events([*steps, last, steps[0]])[-2:] == ["refused", "ReplaceStatus"]


@pytest.mark.parametrize(
    "path",
    ["folder/own/\0", "folder/own/missing", "folder/own/" + "long" * 2000, "elsewhere"],
    ids=["zero", "missing", "long", "elsewhere"],
)
def test_path_of_a_capture_that_cannot_be_taken_gives_an_error_of_ours(path):
    assert replies.check(replies.encode([b"\1\0", *replies.capturing(traces.seeds()[0][0], path=path)])) is None


def test_program_works_on_through_a_stream_of_malformed_requests(system_runner):
    chance = Random(1)
    good = [step.message for steps in requests.seeds() for step in steps if step.action <= Action.REQUEST_IN_SESSION]
    with Processes(system_runner) as processes, zmq.Context() as context:
        program = processes.scripted(VKPULSE_OUTPUT=processes.folder / "t.vkp")
        for _ in range(10):
            with context.socket(zmq.DEALER) as dealer:
                dealer.linger, dealer.sndtimeo = 0, 1000 * DEADLINE_SECONDS
                dealer.connect(processes.endpoint)
                for _ in range(100):
                    frames = [mutate_message(chance.choice(good), chance)] * chance.choice((1, 1, 1, 1, 2, 20))
                    dealer.send_multipart(frames)
                program.do("submit work 3")
                assert _answers(dealer)
                dealer.send(bytes(65 << 10))
        assert program.end() == []
        report = report_of(processes.folder / "t.vkp")
    assert (report["complete"], counts(report)) == (True, {"work": 30})


def _answers(dealer):
    """Replies are dropped while the way is full, so the request is repeated."""
    for _ in range(10 * DEADLINE_SECONDS):
        dealer.send(protocol.encode("ReadCapture", request=123456789))
        while dealer.poll(100):
            if protocol.decode(dealer.recv(), "the program").values.get("request") == 123456789:
                return True
    return False
