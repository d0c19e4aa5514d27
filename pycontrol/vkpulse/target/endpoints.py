"""Endpoints as users write them, and the private ones of a program that we launch."""

import ipaddress
import os
import re
import shutil
import socket
import tempfile
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from vkpulse.errors import VkpulseError
from vkpulse.target.environment import profiling_environment

IPC = "ipc://"
LONGEST_PATH = 107
_SECONDS_TO_CONNECT = 10


def tcp_address(endpoint: str) -> tuple[str, int] | None:
    match = re.fullmatch(r"tcp://(?:\[([0-9a-fA-F:.]+(?:%[\w.-]+)?)\]|([\w.*-]+)):([0-9]{1,5})", endpoint, re.ASCII)
    return (match[1] or match[2], int(match[3])) if match and 0 < int(match[3]) < 65536 else None


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def addresses_of(host: str) -> list[str]:
    """Numeric ones, IPv4 first. ZeroMQ would look for one family only, and take an unknown name for a late program."""
    try:
        found = sorted(socket.getaddrinfo(host, None, type=socket.SOCK_STREAM), key=lambda entry: entry[0])
        return list(dict.fromkeys(socket.getnameinfo(entry[4][:4], socket.NI_NUMERICHOST)[0] for entry in found))
    except (OSError, UnicodeError) as error:
        cause = getattr(error, "strerror", None) or "it is no valid name"
        raise VkpulseError(f"cannot find the host {host}: {cause}. Check the name, or give its address.") from None


def checked_endpoint(text: str) -> str:
    """Also takes HOST:PORT."""
    if text.startswith(IPC) and text != IPC:
        if len(os.fsencode(text)) - len(IPC) > LONGEST_PATH:
            raise VkpulseError(f"a socket's path can have at most {LONGEST_PATH} bytes: {text}.", status=2)
        return text
    endpoint = text if "://" in text else f"tcp://{text}"
    address = tcp_address(endpoint)
    if address is None or "*" in address[0]:
        raise VkpulseError(f"'{text}' is not an endpoint. Write tcp://HOST:PORT, ipc://PATH or a process id.", status=2)
    return endpoint


@contextmanager
def private_endpoint(base: Mapping[str, str]) -> Iterator[tuple[str, dict[str, str]]]:
    """An endpoint, and the environment in which a program waits there for a Feed before it does any work."""
    # In an endpoint, the layer would put the process id for %p.
    is_usable = len(os.fsencode(tempfile.gettempdir())) < LONGEST_PATH // 2 and "%p" not in tempfile.gettempdir()
    try:
        folder = tempfile.mkdtemp(prefix="vkpulse-", dir=None if is_usable else "/tmp")
    except OSError as error:
        raise VkpulseError(f"cannot make a temporary folder: {error.strerror}. Set TMPDIR.") from error
    try:
        endpoint = f"{IPC}{folder}/program.sock"
        settings = {"VKPULSE_LISTEN": endpoint, "VKPULSE_WAIT": str(_SECONDS_TO_CONNECT)}
        yield endpoint, profiling_environment(base) | settings
    finally:
        shutil.rmtree(folder, ignore_errors=True)


class ControllerThread:
    """Talks to every process of a launched program, each of which waits for it before it does any work."""

    def __init__(
        self, sockets: Path, environment: dict[str, str], serve: Callable[["ControllerThread"], object]
    ) -> None:
        self.environment = environment | {"VKPULSE_LISTEN": f"{IPC}{sockets}/%p.sock"}
        self.stopping = threading.Event()
        # Pass its `start` to `launch` as `meanwhile`: it then holds back the same signals as the main thread.
        self.thread = threading.Thread(target=serve, args=(self,), name="controller", daemon=True)
        self._sockets = sockets
        self._known: set[Path] = set()

    def new_endpoints(self) -> list[str]:
        new = set(self._sockets.glob("*.sock")) - self._known
        self._known |= new
        return [f"{IPC}{path}" for path in new]


@contextmanager
def controller_thread(
    environment: Mapping[str, str], serve: Callable[[ControllerThread], object]
) -> Iterator[ControllerThread]:
    with private_endpoint(environment) as (endpoint, ready):
        controller = ControllerThread(Path(endpoint.removeprefix(IPC)).parent, ready, serve)
        try:
            yield controller
        finally:
            controller.stopping.set()
            if controller.thread.ident:
                controller.thread.join()
