"""Who may connect, and what each end does with what it does not understand."""

import re
import stat
import struct
import subprocess
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest
import zmq

from support.programs import ROOT
from target.live import executed, free_endpoint, reach, report_of, until
from vkpulse.errors import VkpulseError
from vkpulse.target.feed import Feed
from vkpulse.target.keys import make_keys
from vkpulse.target.protocol import decode, encode

FUTURE_VERSION = struct.pack("<H", 99)


@contextmanager
def zeromq(kind):
    with zmq.Context() as context, context.socket(kind) as socket:
        socket.linger, socket.rcvtimeo = 0, 60_000
        yield socket


def refusal(endpoint, keys=None):
    with pytest.raises(VkpulseError) as raised, Feed(endpoint, keys) as feed:
        reach("connected", feed)
    return str(raised.value)


@pytest.mark.parametrize("libzmq", [{}, {"VKPULSE_LIBZMQ": None}], ids=["bundled", "system"])
def test_only_authorised_keys_are_admitted(processes, libzmq):
    keys, strangers, endpoint = processes.folder / "keys", processes.folder / "strangers", free_endpoint()
    make_keys(keys)
    make_keys(strangers)
    program = processes.scripted(VKPULSE_LISTEN=endpoint, VKPULSE_KEYS=keys / "target", **libzmq)
    program.do("submit work 2")
    make_keys(keys, "added")
    make_keys(keys, "withdrawn")
    (keys / "target/authorized/withdrawn.pub").unlink()

    assert "may need keys" in refusal(endpoint)
    assert "other keys" in refusal(endpoint, strangers)
    assert "does not accept" in refusal(endpoint, keys / "withdrawn")
    for admitted in ("controller", "added"):
        with Feed(endpoint, keys / admitted) as feed:
            reach("connected", feed)
            assert executed(feed) == {"work": 2}
    assert program.end() == []


def test_controller_with_keys_refuses_a_program_without(processes):
    make_keys(processes.folder / "keys")
    processes.scripted(VKPULSE_LISTEN=(endpoint := free_endpoint()))
    assert "other keys or none" in refusal(endpoint, processes.folder / "keys")


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"VKPULSE_LISTEN": "tcp://0.0.0.0:7733"}, "needs keys"),
        ({"VKPULSE_LISTEN": "tcp://*:7733"}, "needs keys"),
        ({"VKPULSE_LISTEN": "tcp://127.0.0.1:7733", "VKPULSE_KEYS": "/absent"}, "target.key is missing"),
        ({"VKPULSE_LISTEN": "tcp://127.0.0.1"}, "needs a port"),
        ({"VKPULSE_LISTEN": "ipc://@abstract"}, "must be ipc://PATH"),
        ({"VKPULSE_LISTEN": "ipc:///absent/program"}, "No such file"),
    ],
)
def test_program_that_cannot_listen_says_why_and_still_writes_its_file(processes, settings, cause):
    program = processes.scripted(VKPULSE_OUTPUT=processes.folder / "t.vkp", **settings)
    program.do("submit work 2")
    (warning,) = program.end()
    assert cause in warning
    assert report_of(processes.folder / "t.vkp")["submits"] == 2


def test_program_without_libzmq_says_so_and_still_writes_its_file(processes):
    (processes.folder / "libzmq.so.5").write_text("not a library")
    program = processes.scripted(
        VKPULSE_OUTPUT=processes.folder / "t.vkp", VKPULSE_LIBZMQ=None, LD_LIBRARY_PATH=processes.folder
    )
    program.do("submit work 2")
    assert "found no libzmq" in processes.vkpulse("doctor", program.pid).stdout.read()
    (warning,) = program.end()
    assert "libzmq.so.5" in warning
    assert report_of(processes.folder / "t.vkp")["submits"] == 2


def test_layer_takes_over_neither_a_file_nor_a_live_socket(processes):
    (file := processes.folder / "notes").write_text("precious")
    assert "no socket" in processes.scripted(VKPULSE_LISTEN=f"ipc://{file}").end()[0]
    assert file.read_text() == "precious"

    processes.scripted().do("submit first 1")
    assert "another program listens" in processes.scripted().end()[0]
    assert stat.S_IMODE((processes.folder / "program").stat().st_mode) == 0o600
    with Feed(processes.endpoint) as feed:
        until(lambda: executed(feed) == {"first": 1}, feed)


def test_layer_refuses_bad_requests_and_serves_on(processes):
    program = processes.scripted()
    fetch = encode("Fetch")
    with zeromq(zmq.DEALER) as dealer:
        dealer.connect(processes.endpoint)
        for ignored in ([b""], [b"nonsense" * 9], [fetch[:9]], [fetch] * 12):
            dealer.send_multipart(ignored)
        for request, words in [
            (fetch[:4] + FUTURE_VERSION + fetch[6:], b"versions"),
            (fetch[:8] + struct.pack("<H", 77) + fetch[10:], b"does not know this request"),
            (fetch[:-1], b"does not know this request"),
            (encode("SetTiming", mode=3), b"timing mode"),
        ]:
            dealer.send(request)
            assert words in decode(dealer.recv(), "").tail
        dealer.send(fetch)
        dealer.send(encode("Fetch", session=decode(dealer.recv(), "")["session"], segment=2**63))
        assert b"claims more" in decode(dealer.recv(), "").tail
        with dealer.get_monitor_socket(zmq.Event.DISCONNECTED) as monitor:
            dealer.send(fetch + bytes(1 << 20))
            assert monitor.poll(60_000)
    program.do("submit work 1")
    with Feed(processes.endpoint) as feed:
        until(lambda: executed(feed) == {"work": 1}, feed)
    assert program.end() == []


def test_ninth_controller_is_refused(processes):
    processes.scripted()
    with ExitStack() as stack:
        reach("connected", *(stack.enter_context(Feed(processes.endpoint)) for _ in range(8)))
        assert "8 controllers already" in refusal(processes.endpoint)


@pytest.mark.parametrize(
    ("answer", "words"),
    [
        (b"hello", "not vkpulse's layer"),
        (b"VKPL" + FUTURE_VERSION + encode("Refusal")[6:], "speaks protocol 99.1"),
        (encode("Update", session=1, flags=1, begin=9, end=3), "cannot be right"),
        (encode("Update", session=1, flags=1, batches_before=2), "cannot be right"),
        (encode("Update", session=1, mode=7), "cannot be right"),
    ],
    ids=["foreign", "newer", "time runs back", "count runs back", "unknown mode"],
)
def test_controller_refuses_a_bad_answer(processes, answer, words):
    with zeromq(zmq.ROUTER) as router, Feed(processes.endpoint) as feed:
        router.bind(processes.endpoint)
        until(lambda: router.poll(0), feed)
        router.send_multipart([router.recv_multipart()[0], answer])
        with pytest.raises(VkpulseError, match=words):
            reach("connected", feed)


def test_declarations_match_the_systems_header(tmp_path):
    if not Path("/usr/include/zmq.h").exists():
        pytest.skip("there is no zmq.h; tools/setup test installs libzmq3-dev")
    ours = (ROOT / "layer/control/zmq.h").read_text()
    constants = re.findall(r"inline constexpr \w+ k(\w+) =", ours)
    functions = set(re.findall(r"\(\*(\w+)\)\(", ours)) - {"poll"}
    claims = [
        *(f"k{name} == ZMQ{re.sub('(?=[A-Z])', '_', name).upper()}" for name in constants),
        *(f"std::is_same_v<decltype(Library::{name}), decltype(&zmq_{name})>" for name in functions),
        *(f"offsetof(PollItem, {f}) == offsetof(zmq_pollitem_t, {f})" for f in ("socket", "fd", "events", "revents")),
        "sizeof(PollItem) == sizeof(zmq_pollitem_t)",
        "std::is_same_v<decltype(&zmq_poll), int (*)(zmq_pollitem_t*, int, long)>",
    ]
    source = '#include <zmq.h>\n#include "control/zmq.h"\nusing namespace vkpulse::zmq;\n'
    (tmp_path / "check.cpp").write_text(source + "".join(f"static_assert({claim});\n" for claim in claims))
    assert constants
    assert functions
    subprocess.run(["c++", "-std=c++20", "-fsyntax-only", "-I", ROOT / "layer", tmp_path / "check.cpp"], check=True)
