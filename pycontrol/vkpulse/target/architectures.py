"""Finds programs of an architecture for which there is no layer. The loader runs those without a word."""

import os
import re
import shutil
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from vkpulse.target.environment import LIBRARY_NAME, layer_folder

_MACHINES = {3: "x86", 8: "MIPS", 20: "PowerPC", 21: "PowerPC", 40: "Arm", 62: "x86-64", 183: "Arm", 243: "RISC-V"}
_LONGEST_SCRIPT = 1 << 14


class ForeignProgram(NamedTuple):
    name: str
    architecture: str

    def explain(self) -> str:
        remedy = (
            "Install g++-i686-linux-gnu or g++-multilib, and then vkpulse again"
            if self.architecture == "32-bit x86" and architecture_of(Path(sys.executable)) == "64-bit x86-64"
            else "Build the layer for that architecture, as docs/guides/boards.md says"
        )
        return f"{self.name} is a {self.architecture} program, and this vkpulse has no layer for that. {remedy}."


def architecture_of(path: Path) -> str | None:
    """None unless it is an ELF file."""
    header = _start_of(path, 20)
    if len(header) < 20 or not header.startswith(b"\x7fELF"):
        return None
    machine = int.from_bytes(header[18:], "little" if header[5] == 1 else "big")
    return f"{32 * header[4]}-bit {_MACHINES.get(machine, f'machine {machine}')}"


class ForeignPrograms:
    """Those of our descendants that have loaded Vulkan, by their process ids."""

    def __init__(self) -> None:
        self.seen: dict[int, ForeignProgram] = {}
        self._supported = {architecture_of(library) for library in layer_folder().glob(f"**/{LIBRARY_NAME}")}

    def look(self) -> None:
        for pid in _descendants(os.getpid()):
            with suppress(OSError):
                self._look_at(pid, Path("/proc", str(pid)))

    def named_in(self, command: Sequence[str]) -> ForeignProgram | None:
        """For a program that was not seen running: the first that the command or one of its scripts names."""
        scripts = [_start_of(Path(shutil.which(word) or word), _LONGEST_SCRIPT) for word in command]
        texts = [*command, *(os.fsdecode(script) for script in scripts if script.startswith(b"#!"))]
        for word in dict.fromkeys([*command, *(word for text in texts for word in re.findall(r"[\w./+-]+", text))]):
            if (path := shutil.which(word)) and (architecture := self._unsupported(Path(path))):
                return ForeignProgram(word, architecture)
        return None

    def _look_at(self, pid: int, process: Path) -> None:
        # Reading a process's mappings holds it up, so those that the layer can run in are left alone.
        is_emulator = (process / "exe").readlink().name.startswith("qemu-")
        if pid in self.seen or not (is_emulator or self._unsupported(process / "exe")):
            return
        loader = re.search(rb" (/.*/libvulkan\.so.*)", (process / "maps").read_bytes())
        if loader and (architecture := self._unsupported(Path(os.fsdecode(loader[1])))):
            self.seen[pid] = ForeignProgram(os.fsdecode((process / "comm").read_bytes().strip()), architecture)

    def _unsupported(self, path: Path) -> str | None:
        architecture = architecture_of(path)
        return None if architecture in self._supported else architecture


def _descendants(pid: int) -> Iterator[int]:
    with suppress(OSError):
        for thread in Path("/proc", str(pid), "task").iterdir():
            for child in map(int, (thread / "children").read_bytes().split()):
                yield child
                yield from _descendants(child)


def _start_of(path: Path, size: int) -> bytes:
    with suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                return file.read(size)
    return b""
