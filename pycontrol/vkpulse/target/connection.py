"""A socket to one program, which keeps trying to connect, and says in plain words why it is turned away."""

import os
import socket
from collections import deque
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import zmq
from zmq.utils.monitor import recv_monitor_message

from vkpulse import _decoder
from vkpulse.errors import VkpulseError
from vkpulse.target.discovery import hindrance_at
from vkpulse.target.endpoints import addresses_of, is_loopback, tcp_address
from vkpulse.target.keys import ControllerKeys, load_keys
from vkpulse.target.protocol import Message, decode, encode

_QUEUED_MESSAGES = 8
_FAILURES_BEFORE_A_LOOK = 5
_REFUSALS_BEFORE_A_LOOK = 10
_KEEPALIVE_SECONDS = 10
_EVENTS = (
    zmq.Event.HANDSHAKE_SUCCEEDED
    | zmq.Event.DISCONNECTED
    | zmq.Event.CLOSED
    | zmq.Event.HANDSHAKE_FAILED_AUTH
    | zmq.Event.HANDSHAKE_FAILED_PROTOCOL
    | zmq.Event.HANDSHAKE_FAILED_NO_DETAIL
)


class NotListeningError(VkpulseError):
    """The program runs on, but its layer has stopped listening."""


@dataclass(frozen=True)
class Change:
    connected: bool
    refused: bool = False  # the first attempt to connect again has failed too


def keys_for(endpoint: str, folder: Path | None) -> ControllerKeys | None:
    """None where the endpoint needs none."""
    tcp = tcp_address(endpoint)
    if folder is None and (variable := os.environ.get("VKPULSE_KEYS")):
        folder = Path(variable)
    # A Unix socket is guarded by its file's permissions.
    keys = load_keys(folder) if folder and tcp else None
    if tcp and not keys and not _is_this_machine(tcp[0]):
        raise VkpulseError(
            f"{endpoint} is beyond loopback, so it needs keys. "
            "Run 'vkpulse keys' and pass --keys, or use an SSH tunnel."
        )
    return keys


def _is_this_machine(host: str) -> bool:
    try:
        return is_loopback(host) or all(map(is_loopback, addresses_of(host)))
    except VkpulseError:
        return False


class Connection:
    def __init__(self, endpoint: str, keys: Path | None) -> None:
        self.endpoint = endpoint
        self._tcp = tcp_address(endpoint)
        self._keys = keys_for(endpoint, keys)
        self._addresses = self._look_up()
        self._refusals = 0
        self._has_connected = self._reconnecting = False
        self._context = zmq.Context()
        self._open()

    def _look_up(self) -> deque[str]:
        """The first is the one in use."""
        found = addresses_of(self._tcp[0]) if self._tcp else []
        return deque(address for address in found if self._keys or is_loopback(address))

    def _open(self) -> None:
        self._failures = 0
        self._connected = False
        self._change: Change | None = None
        endpoint = self.endpoint
        dealer = self._socket = self._context.socket(zmq.DEALER)
        dealer.rcvhwm = dealer.sndhwm = _QUEUED_MESSAGES
        dealer.maxmsgsize = _decoder.LARGEST_REPLY
        dealer.reconnect_ivl = 100 if self._tcp else 20
        dealer.connect_timeout = 3000
        dealer.handshake_ivl = 0  # a program without a Vulkan instance answers only once it has one again
        if self._tcp:
            dealer.tcp_keepalive = 1
            dealer.tcp_keepalive_idle = dealer.tcp_keepalive_intvl = _KEEPALIVE_SECONDS
            address = self._addresses[0]
            dealer.ipv6 = ":" in address
            endpoint = f"tcp://[{address}]:{self._tcp[1]}" if dealer.ipv6 else f"tcp://{address}:{self._tcp[1]}"
        if self._keys:
            dealer.curve_secretkey, dealer.curve_publickey = self._keys.secret, self._keys.public
            dealer.curve_serverkey = self._keys.target
        self._monitor = dealer.get_monitor_socket(_EVENTS, f"inproc://monitor-{os.urandom(8).hex()}")
        try:
            dealer.connect(endpoint)
        except (zmq.ZMQError, UnicodeError) as error:
            self.close()
            raise VkpulseError(f"cannot connect to {self.endpoint}: {error}. Check the endpoint.") from None

    def _close_sockets(self, linger: int) -> None:
        self._socket.disable_monitor()
        self._monitor.close(0)
        self._socket.close(linger)

    def reopen(self) -> None:
        """TCP itself may take minutes to notice that the other end is gone. The host may also have moved."""
        with suppress(VkpulseError):
            if (addresses := self._look_up()) and set(addresses) != set(self._addresses):
                self._addresses = addresses
        self._try_next_address()

    def _try_next_address(self) -> None:
        self._addresses.rotate(-1)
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
            if change := self._change:
                self._change = None
                return change
            if self._monitor.poll(0):
                if self._connects(recv_monitor_message(self._monitor)["event"]):
                    return Change(connected=True)
                continue
            if not zmq.zmq_poll([(self._socket, zmq.POLLIN), (self._monitor, zmq.POLLIN)], round(timeout * 1000)):
                return None
            timeout = 0

    def _connects(self, event: int) -> bool:
        if event == zmq.Event.HANDSHAKE_SUCCEEDED:
            self._connected = self._has_connected = True
            self._failures = self._refusals = 0
            return True
        if event == zmq.Event.DISCONNECTED and self._connected:
            self._connected, self._reconnecting, self._change = False, True, Change(connected=False)
        elif event in (zmq.Event.DISCONNECTED, zmq.Event.CLOSED):
            self._note_refusal()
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

    def _note_refusal(self) -> None:
        self._refusals += 1
        if self._reconnecting:
            self._reconnecting, self._change = False, Change(connected=False, refused=True)
        elif self._refusals == _REFUSALS_BEFORE_A_LOOK and not self._has_connected:
            if hindrance := hindrance_at(self.endpoint):
                raise NotListeningError(f"the program at {self.endpoint} cannot be watched. {' '.join(hindrance)}")
        elif len(self._addresses) > 1 and self._refusals % 2 == 0 and self._failures % _FAILURES_BEFORE_A_LOOK == 0:
            self._try_next_address()

    def _speaks_zeromq(self) -> bool:
        """A wrong key closes the connection just as a tunnel does that has no program behind it yet."""
        if self._tcp:
            with suppress(OSError), socket.create_connection((self._addresses[0], self._tcp[1]), timeout=0.5) as probe:
                return probe.recv(1) == b"\xff"
        return False
