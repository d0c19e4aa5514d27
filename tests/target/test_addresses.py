"""Host names and IPv6, at both ends."""

import socket
import sys

import pytest

from support.running import run
from target.live import counts, executed, finish, report_of, until
from vkpulse.errors import VkpulseError
from vkpulse.target.feed import Feed
from vkpulse.target.keys import make_keys


@pytest.fixture
def port():
    try:
        with socket.create_server(("::1", 0), family=socket.AF_INET6) as placeholder:
            return placeholder.getsockname()[1]
    except OSError:
        pytest.skip("this machine has no IPv6 on loopback")


def resolve_with(monkeypatch, **hosts):
    """In place of the name service, which knows no other name."""
    real = socket.getaddrinfo

    def look_up(host, *arguments, **options):
        options["flags"] = socket.AI_NUMERICHOST
        return [entry for address in hosts.get(host, [host]) for entry in real(address, *arguments, **options)]

    monkeypatch.setattr(socket, "getaddrinfo", look_up)


@pytest.mark.parametrize(
    ("listen", "connect"),
    [("[::1]", "[::1]"), ("[::1]", "six"), ("[::1]", "both"), ("127.0.0.1", "both"), ("lo", "127.0.0.1")],
)
def test_controller_finds_the_address_that_answers(processes, monkeypatch, port, listen, connect):
    resolve_with(monkeypatch, six=["::1"], both=["::1", "127.0.0.1"])
    processes.scripted(VKPULSE_LISTEN=f"tcp://{listen}:{port}").do("submit work 2")
    with Feed(f"{connect}:{port}") as feed:
        until(lambda: executed(feed) == {"work": 2}, feed)


def test_both_ends_take_a_name_with_only_an_ipv6_address(processes, port):
    (hosts := processes.folder / "hosts").write_text("::1 six\n")
    with_hosts = ["unshare", "-rm", "sh", "-c", f'mount --bind {hosts} /etc/hosts && exec "$@"', "sh"]
    if run([*with_hosts, "true"]).status != 0:
        pytest.skip("there is no right to a mount namespace")
    endpoint = f"tcp://six:{port}"
    program = processes.start(with_hosts + processes.runner.command("single"), VKPULSE_LISTEN=endpoint, VKPULSE_WAIT=60)
    record = [sys.executable, "-m", "vkpulse", "record", "--connect", endpoint, "-o", processes.folder / "t.vkp"]
    finish(processes.start(with_hosts + record, VKPULSE=None))
    assert finish(program) == ""
    assert counts(report_of(processes.folder / "t.vkp")) == {"only": 1}


def test_unknown_host_is_an_error_at_once(processes, monkeypatch):
    make_keys(processes.folder / "keys")
    resolve_with(monkeypatch)
    with (
        pytest.raises(VkpulseError, match="cannot find the host absent"),
        Feed("absent:7733", processes.folder / "keys"),
    ):
        pass
