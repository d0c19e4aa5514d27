"""Two network namespaces of the test's own, joined by a cable and connected to nothing else."""

import ctypes
import os
import shutil
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pytest

_CLONE_NEWNET = 0x40000000
_ESTABLISHED = "01"
_IP = shutil.which("ip", path=f"{os.environ.get('PATH', os.defpath)}:/usr/sbin:/sbin") or "ip"


@dataclass(frozen=True)
class Host:
    holder: int
    """The process that keeps the namespace alive."""
    address: str

    @property
    def connections(self) -> int:
        """How many TCP connections are established."""
        sockets = Path(f"/proc/{self.holder}/net/tcp").read_text().splitlines()
        return sum(line.split()[3] == _ESTABLISHED for line in sockets)

    def command(self, command: Sequence[str | Path]) -> list[str | Path]:
        return ["nsenter", f"--net=/proc/{self.holder}/ns/net", *command]

    def ip(self, arguments: str) -> None:
        subprocess.run(self.command([_IP, *arguments.split()]), check=True)

    @contextmanager
    def entered(self) -> Iterator[None]:
        """Moves this thread here, with the threads and processes that it starts meanwhile."""
        with Path("/proc/thread-self/ns/net").open("rb") as home, Path(f"/proc/{self.holder}/ns/net").open("rb") as own:
            _enter(own.fileno())
            try:
                yield
            finally:
                _enter(home.fileno())


@dataclass(frozen=True)
class Network:
    board: Host
    pc: Host

    def cut(self) -> None:
        """Neither end is told: their packets just stop arriving."""
        self.pc.ip("link set cable down")

    def mend(self) -> None:
        self.pc.ip("link set cable up")


@contextmanager
def private_network() -> Iterator[Network]:
    """Skips the test where namespaces are not allowed."""
    trial = ["unshare", "--net", _IP, "link", "add", "name", "one", "type", "veth", "peer", "name", "other"]
    result = subprocess.run(["env", *trial], capture_output=True, text=True, check=False)
    if result.returncode != 0:
        pytest.skip(f"cannot make network namespaces joined by veth, which takes root: {result.stderr.strip()}")
    with _host("192.0.2.1") as board, _host("192.0.2.2") as pc:
        pc.ip(f"link add name cable type veth peer name cable netns {board.holder}")
        for host in (board, pc):
            host.ip(f"address add {host.address}/30 dev cable")
            host.ip("link set lo up")
            host.ip("link set cable up")
        yield Network(board, pc)


@contextmanager
def _host(address: str) -> Iterator[Host]:
    # The holder ends with its standard input, so nothing outlives even a killed test.
    command = ["unshare", "--net", "sh", "-c", "echo ready; exec cat"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as holder:
        assert holder.stdout.readline() == "ready\n"
        yield Host(holder.pid, address)


def _enter(namespace: int) -> None:
    if ctypes.CDLL(None, use_errno=True).setns(namespace, _CLONE_NEWNET) != 0:
        raise OSError(ctypes.get_errno(), "setns failed")
