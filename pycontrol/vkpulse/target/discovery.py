"""Finds the programs on this machine that listen for a controller."""

import os
import socket
import stat
import struct
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from vkpulse.errors import VkpulseError
from vkpulse.target.endpoints import IPC, checked_endpoint, tcp_address

LINK_THREAD = "vkpulse-link"
_CREDENTIALS = struct.Struct("3i")
_SECONDS_TO_LISTEN = 2  # a socket refuses between bind and listen too


@dataclass(frozen=True)
class RunningProgram:
    pid: int
    command: tuple[str, ...]
    endpoint: str


def running_programs() -> list[RunningProgram]:
    """Those that we may connect to, by process id. Sockets that dead programs left are removed."""
    found = programs_on_default_endpoints()
    pids = {int(entry.name) for entry in Path("/proc").iterdir() if entry.name.isdigit()}
    for pid in pids - {program.pid for program in found}:
        if endpoint := endpoint_of(pid):
            found.append(RunningProgram(pid, command_of(pid), endpoint))
    return sorted(found, key=lambda program: program.pid)


def programs_on_default_endpoints() -> list[RunningProgram]:
    """Quick, since it looks at no other process. One in a container that shares the folder may have the id 0."""
    folders = _default_folders(os.environ, os.geteuid())
    sockets = (entry for folder in folders for entry in _sockets_in(folder))
    return [RunningProgram(pid, command_of(pid), f"{IPC}{path}") for path, pid in sockets]


def resolve_endpoint(text: str) -> str:
    """What --connect takes: an endpoint, or a process id."""
    if not (text.isascii() and text.isdigit()):
        return checked_endpoint(text)
    if endpoint := endpoint_of(int(text)):
        return endpoint
    raise VkpulseError(f"process {text} does not listen for a controller. 'vkpulse doctor {text}' says why.")


def endpoint_of(pid: int) -> str | None:
    """Also for a process with a /tmp of its own, as in a service or a container."""
    if not has_link_thread(pid):
        return None
    process = Path(f"/proc/{pid}")
    try:
        environment = environment_of(pid)
        own_pid, uid = status_of(pid, "NSpid")[-1:] or [str(pid)], int(status_of(pid, "Uid")[1])
        listen = environment.get("VKPULSE_LISTEN", "").replace("%p", own_pid[0])
        if address := tcp_address(listen):
            anywhere = {"*": "127.0.0.1", "0.0.0.0": "127.0.0.1", "::": "[::1]"}
            return f"tcp://{anywhere[address[0]]}:{address[1]}" if address[0] in anywhere else listen
        paths = [(process / "cwd").readlink() / listen.removeprefix(IPC)] if listen.startswith(IPC) else []
        for root in (Path("/"), process / "root"):
            candidates = [root / path.relative_to("/") for path in paths]
            for folder in _default_folders(environment, uid):
                candidates += (root / folder.relative_to("/")).glob(f"{own_pid[0]}[.-]*sock")
            if path := next((path for path in candidates if _listener_at(path) == pid), None):
                return f"{IPC}{path}"
    except OSError:
        pass
    return None


def has_link_thread(pid: int) -> bool:
    with suppress(OSError):
        for task in Path(f"/proc/{pid}/task").iterdir():
            with suppress(OSError):
                if (task / "comm").read_bytes().strip() == LINK_THREAD.encode():
                    return True
    return False


def environment_of(pid: int) -> dict[str, str]:
    """As the process was started with it."""
    entries = Path(f"/proc/{pid}/environ").read_bytes().split(b"\0")
    return dict(os.fsdecode(entry).partition("=")[::2] for entry in entries)


def status_of(pid: int, field: str) -> list[str]:
    lines = Path(f"/proc/{pid}/status").read_text(errors="replace").splitlines()
    return next((line.split()[1:] for line in lines if line.startswith(f"{field}:")), [])


def command_of(pid: int) -> tuple[str, ...]:
    try:
        return tuple(Path(f"/proc/{pid}/cmdline").read_text(errors="backslashreplace").rstrip("\0").split("\0"))
    except OSError:
        return ("?",)


def _default_folders(environment: Mapping[str, str], uid: int) -> list[Path]:
    runtimes = [Path(environment.get("XDG_RUNTIME_DIR", "")), Path(f"/run/user/{uid}")]
    folders = [runtime / "vkpulse" for runtime in runtimes if runtime.is_absolute()]
    return list(dict.fromkeys([*folders, Path(f"/tmp/vkpulse-{uid}")]))


def _sockets_in(folder: Path) -> Iterator[tuple[Path, int]]:
    with suppress(OSError):
        status = folder.lstat()
        # Someone else may have made the folder in /tmp, to pose as our programs.
        if stat.S_ISDIR(status.st_mode) and status.st_uid == os.geteuid() and not status.st_mode & 0o077:
            for path in folder.glob("*.sock"):
                if (pid := _listener_at(path, remove_dead=True)) is not None:
                    yield path, pid


def _listener_at(path: Path, *, remove_dead: bool = False) -> int | None:
    with socket.socket(socket.AF_UNIX) as probe, suppress(OSError):
        probe.setblocking(False)
        try:
            probe.connect(os.fsencode(path))
        except ConnectionRefusedError:
            young = time.time() - path.lstat().st_mtime < _SECONDS_TO_LISTEN
            owner_lives = Path("/proc", path.stem.partition("-")[0]).exists()
            if remove_dead and path.is_socket() and not (young and owner_lives):
                path.unlink()
            return None
        except BlockingIOError:  # a stopped program accepts nobody
            name = path.stem.partition("-")[0]
            return int(name) if name.isdigit() else None
        return int(_CREDENTIALS.unpack(probe.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _CREDENTIALS.size))[0])
    return None
