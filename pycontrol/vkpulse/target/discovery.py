"""Finds the programs on this machine that listen for a controller.

It never connects to one: that would start ZeroMQ in the program.
"""

import errno
import os
import re
import socket
import stat
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from vkpulse.errors import VkpulseError
from vkpulse.target.endpoints import IPC, checked_endpoint, tcp_address
from vkpulse.text import as_text

LINK_THREAD = "vkpulse-link"
POLLING_THREAD = "vkpulse"
_FEWEST_DESCRIPTORS = 20
_SECONDS_TO_START_LISTENING = 5


@dataclass(frozen=True)
class RunningProgram:
    pid: int
    command: tuple[str, ...]
    endpoint: str


def running_programs() -> list[RunningProgram]:
    """Those that we may connect to, by process id. Sockets that dead programs left are removed."""
    found = programs_on_default_endpoints()
    for pid in _pids_with_link() - {program.pid for program in found}:
        if endpoint := endpoint_of(pid):
            found.append(RunningProgram(pid, command_of(pid), endpoint))
    return sorted(found, key=lambda program: program.pid)


def programs_on_default_endpoints() -> list[RunningProgram]:
    """One in a container that shares the folder may have the id 0."""
    folders = _default_folders(os.environ, os.geteuid())
    sockets = (entry for folder in folders for entry in _sockets_in(folder))
    return [RunningProgram(pid, command_of(pid), f"{IPC}{path}") for path, pid in sockets]


def resolve_endpoint(text: str) -> str:
    """What --connect takes: an endpoint, or a process id."""
    if not (text.isascii() and text.isdigit()):
        return checked_endpoint(text)
    pid = int(text)
    if endpoint := endpoint_of(pid) or (listens_on_request(pid) and _request_endpoint(pid)):
        return endpoint
    why = " ".join(hindrance_of(pid) or ()) or f"'vkpulse doctor {text}' says why."
    raise VkpulseError(f"process {text} does not listen for a controller. {why}")


def endpoint_of(pid: int) -> str | None:
    """Also for a process with a /tmp of its own, as in a service or a container."""
    with suppress(OSError):
        listen = _listen_setting(pid)
        if tcp_address(listen):
            return _local_form(listen) if _listens(pid) else None
        for path in _bound_paths(pid):
            if path.name == Path(listen).name or _is_default_path(path):
                inside = _from_outside(pid, path)
                with suppress(OSError):
                    if path.samefile(inside):
                        return f"{IPC}{path}"
                return f"{IPC}{inside}" if _is_alive(inside) else None
    return None


def hindrance_of(pid: int) -> tuple[str, str] | None:
    """Why the layer has stopped listening, and what to do about it."""
    with suppress(OSError):
        if not thread_named(pid, LINK_THREAD) or _listens(pid):
            return None
        remedy = "Profile it with 'vkpulse run', which needs no connection."
        limit = re.search(r"^Max open files +(\d+)", Path(f"/proc/{pid}/limits").read_text(), re.MULTILINE)
        if limit and int(limit[1]) < _FEWEST_DESCRIPTORS:
            return f"It has lowered its limit of descriptors to {limit[1]}, which leaves no room for ZeroMQ.", remedy
        if _filters_of(pid):
            return "It has put a seccomp filter on itself, which might end it for a connection's calls.", remedy
        return "It is near its limit of threads, descriptors or memory.", remedy
    return None


def hindrance_at(endpoint: str) -> tuple[str, str] | None:
    """The same for the process on this machine that had this endpoint."""
    path = Path(endpoint.removeprefix(IPC))
    for pid in _pids_with_link():
        with suppress(OSError):
            listen = _listen_setting(pid)
            named = _local_form(listen) == endpoint or (_is_default_path(path) and _pid_in(path) == _inner_pid(pid))
            if named and (hindrance := hindrance_of(pid)):
                return hindrance
    return None


def listens_on_request(pid: int) -> bool:
    """A program that had a seccomp filter of its own from the start opens no socket unless it is asked to."""
    with suppress(OSError):
        waits = thread_named(pid, POLLING_THREAD) and not thread_named(pid, LINK_THREAD)
        return bool(
            waits and _filters_of(pid) > _filters_of(int(status_of(pid, "PPid")[0])) and not _listen_setting(pid)
        )
    return False


def thread_named(pid: int, name: str) -> Path | None:
    """Its folder in /proc. The main thread is not meant."""
    with suppress(OSError):
        for task in Path(f"/proc/{pid}/task").iterdir():
            with suppress(OSError):
                if task.name != str(pid) and (task / "comm").read_bytes().strip() == name.encode():
                    return task
    return None


def environment_of(pid: int) -> dict[str, str]:
    """As the process was started with it."""
    entries = Path(f"/proc/{pid}/environ").read_bytes().split(b"\0")
    return dict(os.fsdecode(entry).partition("=")[::2] for entry in entries)


def status_of(pid: int, field: str) -> list[str]:
    lines = as_text(Path(f"/proc/{pid}/status").read_bytes()).splitlines()
    return next((line.split()[1:] for line in lines if line.startswith(f"{field}:")), [])


def command_of(pid: int) -> tuple[str, ...]:
    try:
        return tuple(as_text(Path(f"/proc/{pid}/cmdline").read_bytes()).rstrip("\0").split("\0"))
    except OSError:
        return ("?",)


def _default_folders(environment: Mapping[str, str], uid: int) -> list[Path]:
    runtimes = [Path(environment.get("XDG_RUNTIME_DIR", "")), Path(f"/run/user/{uid}")]
    folders = [runtime / "vkpulse" for runtime in runtimes if runtime.is_absolute()]
    return list(dict.fromkeys([*folders, Path(f"/tmp/vkpulse-{uid}")]))


def _request_endpoint(pid: int) -> str | None:
    with suppress(OSError):
        request = _from_outside(pid, Path(f"/tmp/vkpulse-{_inner_pid(pid)}.listen"))
        os.close(os.open(request, os.O_CREAT | os.O_NOFOLLOW | os.O_NONBLOCK, 0o600))
        try:
            deadline = time.monotonic() + _SECONDS_TO_START_LISTENING
            while not endpoint_of(pid) and time.monotonic() < deadline:
                time.sleep(0.05)
        finally:
            request.unlink()
    return endpoint_of(pid)


def _pids_with_link() -> set[int]:
    pids = (int(entry.name) for entry in Path("/proc").iterdir() if entry.name.isdigit())
    return {pid for pid in pids if thread_named(pid, LINK_THREAD)}


def _inner_pid(pid: int) -> int:
    return int((status_of(pid, "NSpid") or [str(pid)])[-1])


def _filters_of(pid: int) -> int:
    return int((status_of(pid, "Seccomp_filters") or status_of(pid, "Seccomp") or ["0"])[0])


def _listen_setting(pid: int) -> str:
    return environment_of(pid).get("VKPULSE_LISTEN", "").replace("%p", str(_inner_pid(pid)))


def _local_form(listen: str) -> str:
    anywhere = {"*": "127.0.0.1", "0.0.0.0": "127.0.0.1", "::": "[::1]"}
    address = tcp_address(listen)
    return f"tcp://{anywhere[address[0]]}:{address[1]}" if address and address[0] in anywhere else listen


def _from_outside(pid: int, path: Path) -> Path:
    return Path(f"/proc/{pid}/root") / path.relative_to("/")


def _is_default_path(path: Path) -> bool:
    return path.parent.name.startswith("vkpulse") and path.suffix == ".sock" and _pid_in(path) > 0


def _pid_in(path: Path) -> int:
    name = path.stem.partition("-")[0]
    return int(name) if name.isascii() and name.isdigit() else 0


def _socket_inodes(task: Path) -> set[str]:
    inodes = set()
    for descriptor in (task / "fd").iterdir():
        with suppress(FileNotFoundError):
            if match := re.fullmatch(r"socket:\[(\d+)\]", str(descriptor.readlink())):
                inodes.add(match[1])
    return inodes


def _listens(pid: int) -> bool:
    """The link's thread has descriptors of its own. One of its sockets is for waking it."""
    task = thread_named(pid, LINK_THREAD)
    return task is not None and len(_socket_inodes(task)) > 1


def _bound_paths(pid: int) -> set[Path]:
    """As the process sees them. Between two instances there is no link's thread, and the process holds the socket."""
    task = thread_named(pid, LINK_THREAD) or Path(f"/proc/{pid}")
    inodes = _socket_inodes(task)
    rows = (os.fsdecode(line).split(maxsplit=7)[6:] for line in (task / "net/unix").read_bytes().splitlines())
    return {Path(row[1]) for row in rows if len(row) == 2 and row[0] in inodes and row[1].startswith("/")}


def _sockets_in(folder: Path) -> Iterator[tuple[Path, int]]:
    with suppress(OSError):
        status = folder.lstat()
        # Someone else may have made the folder in /tmp, to pose as our programs.
        if stat.S_ISDIR(status.st_mode) and status.st_uid == os.geteuid() and not status.st_mode & 0o077:
            for path in folder.glob("*.sock"):
                if _is_alive(path, remove_dead=True):
                    yield path, _owner_of(path)


def _owner_of(path: Path) -> int:
    """The name has the id that the process has in its own container."""

    def owns(pid: int) -> bool:
        try:
            return any(_from_outside(pid, own).samefile(path) for own in _bound_paths(pid) if own.name == path.name)
        except PermissionError:  # it has made itself undumpable
            return _inner_pid(pid) == _pid_in(path) and thread_named(pid, LINK_THREAD) is not None

    def candidates() -> Iterator[int]:
        yield _pid_in(path)
        yield from _pids_with_link()

    for pid in candidates():
        with suppress(OSError):
            if owns(pid):
                return pid
    return 0


def _is_alive(path: Path, *, remove_dead: bool = False) -> bool:
    """With the wrong type of socket, a living one gives an error of its own, and its program notices nothing."""
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as probe, suppress(OSError):
        error = probe.connect_ex(os.fsencode(path))
        if error == errno.ECONNREFUSED and remove_dead and path.is_socket():
            path.unlink()
        return error == errno.EPROTOTYPE
    return False
