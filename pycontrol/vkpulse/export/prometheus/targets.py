"""Which targets are watched: those that were named, those in a file, or the programs on this machine."""

import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from vkpulse.errors import VkpulseError
from vkpulse.export.prometheus.kernels import label_text, unused
from vkpulse.export.prometheus.watcher import Settings, Target, Watcher
from vkpulse.target.connection import keys_for
from vkpulse.target.discovery import programs_on_default_endpoints, resolve_endpoint
from vkpulse.target.endpoints import IPC
from vkpulse.text import as_text, file_text, printable

MOST_TARGETS = 100
_MOST_FORMER_TARGETS = 1000
_LARGEST_FILE = 1 << 20
_COMMENT = re.compile(r"^\s*#.*|\s#(?:\s.*)?$")  # not the number in a name such as "panel #2"


def _with_targets(known: dict[str, str], texts: Iterable[str], keys: Path | None) -> dict[str, str]:
    """Endpoints by name, with one more for each ENDPOINT or NAME=ENDPOINT."""
    targets = dict(known)
    for text in texts:
        name, named, address = text.partition("=")
        if not named or "://" in name:
            name = address = text
        name, endpoint = label_text(name.strip()), resolve_endpoint(address.strip())
        keys_for(endpoint, keys)
        if not name or name in targets or endpoint in targets.values():
            raise VkpulseError(f"the target '{text}' needs a name and an endpoint of its own. Write NAME=ENDPOINT.", 2)
        targets[name] = endpoint
    if len(targets) > MOST_TARGETS:
        raise VkpulseError(f"there are over {MOST_TARGETS} targets. Divide them among several 'vkpulse metrics'.", 2)
    return targets


class WatchedTargets:
    """With neither `targets` nor `file`, it finds this machine's programs by itself."""

    def __init__(self, targets: list[str], file: Path | None, settings: Settings) -> None:
        self.watchers: dict[str, Watcher] = {}  # replaced and never changed, since scrapes read it
        self._named = _with_targets({}, targets, settings.keys)
        self._file, self._settings = file, settings
        self._listed: list[str] | None = None
        self._targets: dict[str, Target] = {}  # the least recently started first
        self._complaint = ""
        self._follow_list()

    def __enter__(self) -> "WatchedTargets":
        return self

    def __exit__(self, *_: object) -> None:
        self._keep({})

    def refresh(self) -> None:
        if not self._named and not self._file:
            self._discover()
            return
        try:
            self._follow_list()
            self._complaint = ""
        except VkpulseError as error:
            self._complain(f"{error} The targets stay as they were.")

    def _follow_list(self) -> None:
        listed = _read_lines(self._file) if self._file else []
        if listed == self._listed:
            return
        wanted = _with_targets(self._named, listed, self._settings.keys)
        kept = {name: watcher for name, watcher in self.watchers.items() if wanted.get(name) == watcher.endpoint}
        self._keep({name: kept.get(name) or self._watch(name, wanted[name], follow=True) for name in wanted})
        self._listed = listed

    def _discover(self) -> None:
        """A program is named after its command and not its process id, so that a restart makes no new series."""
        programs = {program.endpoint: program for program in programs_on_default_endpoints()}
        running = {name: watcher for name, watcher in self.watchers.items() if watcher.endpoint in programs}
        ended = {name: watcher for name, watcher in self.watchers.items() if not watcher.reading.has_expired}
        for watcher in self.watchers.values():
            if watcher.endpoint not in programs:
                with suppress(OSError):
                    _name_file(watcher.endpoint).unlink()
        new = {endpoint: _saved_name(endpoint) for endpoint in programs.keys() - {w.endpoint for w in running.values()}}
        for endpoint in sorted(new, key=lambda endpoint: (not new[endpoint], programs[endpoint].pid)):
            if len(running) >= MOST_TARGETS:
                self._complain(f"over {MOST_TARGETS} programs are running; the others are left out.")
                break
            command = label_text(programs[endpoint].command[0].rpartition("/")[2]) or "?"
            name = new[endpoint]
            if not name.startswith(f"{command} #") or name in running:
                name = unused(command, running)
            if name != command:
                with suppress(OSError):
                    _name_file(endpoint).write_bytes(name.encode())
            running[name] = self._watch(name, endpoint, follow=False)
        lingering = [(name, watcher) for name, watcher in ended.items() if name not in running]
        self._keep(running | dict(lingering[: MOST_TARGETS - len(running)]))

    def _watch(self, name: str, endpoint: str, *, follow: bool) -> Watcher:
        target = self._targets[name] = self._targets.pop(name, Target(name))
        if len(self._targets) > _MOST_FORMER_TARGETS:
            del self._targets[next(iter(self._targets))]
        return Watcher(target, endpoint, self._settings, follow=follow)

    def _keep(self, watchers: dict[str, Watcher]) -> None:
        leaving = [watcher for name, watcher in self.watchers.items() if watchers.get(name) is not watcher]
        self.watchers = watchers
        for watcher in leaving:
            watcher.stop()
        for watcher in leaving:
            watcher.join()

    def _complain(self, complaint: str) -> None:
        if complaint != self._complaint:
            self._complaint = complaint
            self._settings.say(complaint)


def _name_file(endpoint: str) -> Path:
    """Keeps a name such as "app #2" beside the program's socket, so that a restarted exporter swaps no two programs."""
    return Path(f"{endpoint.removeprefix(IPC)}.name")


def _saved_name(endpoint: str) -> str:
    with suppress(OSError):
        return printable(as_text(_name_file(endpoint).read_bytes()))
    return ""


def _read_lines(path: Path) -> list[str]:
    try:
        with path.open("rb") as file:
            content = file_text(file.read(_LARGEST_FILE))
    except OSError as error:
        raise VkpulseError(f"cannot read {path}: {error.strerror}.") from None
    lines = (_COMMENT.sub("", line).strip() for line in content.splitlines())
    return [line for line in lines if line]
