"""A socket to one program, which keeps trying to connect, and says in plain words why it is turned away."""

import os
import socket
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import zmq
from zmq.utils.monitor import recv_monitor_message

from vkpulse import _decoder
from vkpulse.errors import VkpulseError
from vkpulse.target.endpoints import is_loopback, tcp_address
from vkpulse.target.keys import ControllerKeys, load_keys
from vkpulse.target.protocol import Message, decode, encode

_QUEUED_MESSAGES = 8
_FAILURES_BEFORE_A_LOOK = 5
_EVENTS = (
    zmq.Event.HANDSHAKE_SUCCEEDED
    | zmq.Event.DISCONNECTED
    | zmq.Event.HANDSHAKE_FAILED_AUTH
    | zmq.Event.HANDSHAKE_FAILED_PROTOCOL
    | zmq.Event.HANDSHAKE_FAILED_NO_DETAIL
)


@dataclass(frozen=True)
class Change:
    connected: bool


def keys_for(endpoint: str, folder: Path | None) -> ControllerKeys | None:
    """None where the endpoint needs none."""
    tcp = tcp_address(endpoint)
    if folder is None and (variable := os.environ.get("VKPULSE_KEYS")):
        folder = Path(variable)
    # A Unix socket is guarded by its file's permissions.
    keys = load_keys(folder) if folder and tcp else None
    if tcp and not keys and not is_loopback(tcp[0]):
        raise VkpulseError(
            f"{endpoint} is beyond loopback, so it needs keys. "
            "Run 'vkpulse keys' and pass --keys, or use an SSH tunnel."
        )
    return keys


class Connection:
    def __init__(self, endpoint: str, keys: Path | None) -> None:
        self.endpoint = endpoint
        self._tcp = tcp_address(endpoint)
        self._keys = keys_for(endpoint, keys)
        self._context = zmq.Context()
        self._open()

    def _open(self) -> None:
        self._failures = 0
        self._connected = self._disconnected = False
        dealer = self._socket = self._context.socket(zmq.DEALER)
        dealer.rcvhwm = dealer.sndhwm = _QUEUED_MESSAGES
        dealer.maxmsgsize = _decoder.LARGEST_REPLY
        dealer.reconnect_ivl = 100 if self._tcp else 20
        dealer.connect_timeout = 3000
        dealer.ipv6 = bool(self._tcp and ":" in self._tcp[0])
        if self._keys:
            dealer.curve_secretkey, dealer.curve_publickey = self._keys.secret, self._keys.public
            dealer.curve_serverkey = self._keys.target
        self._monitor = dealer.get_monitor_socket(_EVENTS, f"inproc://monitor-{os.urandom(8).hex()}")
        try:
            dealer.connect(self.endpoint)
        except (zmq.ZMQError, UnicodeError) as error:
            self.close()
            raise VkpulseError(f"cannot connect to {self.endpoint}: {error}. Check the endpoint.") from None

    def _close_sockets(self, linger: int) -> None:
        self._socket.disable_monitor()
        self._monitor.close(0)
        self._socket.close(linger)

    def reopen(self) -> None:
        """TCP itself may take minutes to notice that the other end is gone."""
        self._close_sockets(0)
        self._open()

    def close(self) -> None:
        if not self._context.closed:
            self._close_sockets(200 if self._connected else 0)
            self._context.term()

    def send(self, name: str, tail: bytes = b"", **values: int) -> None:
        """Never waits. Without a connection the request is dropped, lest it reach another program."""
        if self._connected:
            with suppress(zmq.Again):
                self._socket.send(encode(name, tail, **values), zmq.DONTWAIT)

    def receive(self, timeout: float) -> Message | Change | None:
        """A disconnection comes after all the messages that it may have overtaken."""
        while True:
            if self._socket.poll(0):
                return decode(self._socket.recv(), self.endpoint)
            if self._disconnected:
                self._disconnected = False
                return Change(connected=False)
            if self._monitor.poll(0):
                if self._connects(recv_monitor_message(self._monitor)["event"]):
                    return Change(connected=True)
                continue
            if not zmq.zmq_poll([(self._socket, zmq.POLLIN), (self._monitor, zmq.POLLIN)], round(timeout * 1000)):
                return None
            timeout = 0

    def _connects(self, event: int) -> bool:
        if event == zmq.Event.HANDSHAKE_SUCCEEDED:
            self._connected, self._failures = True, 0
            return True
        if event == zmq.Event.DISCONNECTED:
            self._disconnected, self._connected = self._connected, False
        elif event == zmq.Event.HANDSHAKE_FAILED_AUTH:
            raise VkpulseError(
                f"the program at {self.endpoint} does not accept this controller's key. "
                "Copy the folder 'target' that 'vkpulse keys' made to it again."
            )
        else:
            self._failures += 1
            if event == zmq.Event.HANDSHAKE_FAILED_PROTOCOL or (
                self._failures % _FAILURES_BEFORE_A_LOOK == 0 and self._speaks_zeromq()
            ):
                remedy = (
                    "It has other keys or none; give both ends folders from the same run of 'vkpulse keys'."
                    if self._keys
                    else "It may need keys: pass --keys with the folder 'controller' that 'vkpulse keys' made."
                )
                raise VkpulseError(f"the program at {self.endpoint} turned the connection down. {remedy}")
        return False

    def _speaks_zeromq(self) -> bool:
        """A wrong key closes the connection just as a tunnel does that has no program behind it yet."""
        if self._tcp:
            with suppress(OSError), socket.create_connection(self._tcp, timeout=0.5) as probe:
                return probe.recv(1) == b"\xff"
        return False
