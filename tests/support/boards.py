"""An Arm board under qemu: Debian's lavapipe, loader and libzmq, no Python, and our tarball unpacked."""

import os
import re
import shutil
import subprocess
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import pytest

from support.debian import debian_root
from support.programs import ROOT, build_programs
from support.running import Outcome, run


@dataclass(frozen=True)
class Architecture:
    name: str
    debian: str
    triplet: str
    emulator: str

    @property
    def compiler(self) -> str:
        return f"{self.triplet}-g++"

    def require(self) -> None:
        if missing := [tool for tool in (self.compiler, self.emulator) if not shutil.which(tool)]:
            pytest.skip(f"there is no {missing[0]}; tools/test installs it")

    def __str__(self) -> str:
        return self.name


AARCH64 = Architecture("aarch64", "arm64", "aarch64-linux-gnu", "qemu-aarch64")
ARMHF = Architecture("armhf", "armhf", "arm-linux-gnueabihf", "qemu-arm")
ARCHITECTURES = (AARCH64, ARMHF)

# On armhf, lavapipe 25.0 allocates 4 bytes too few for each command that it records, with or without a layer.
_ROOMY_MALLOC = """
extern "C" void* __libc_malloc(unsigned size);
extern "C" void* malloc(unsigned size) { return __libc_malloc(size + 4); }
"""


@dataclass(frozen=True)
class Board:
    architecture: Architecture
    root: Path
    scenarios: Path
    data_folder: Path
    """The tarball's `share`."""
    emulator_options: tuple[str, ...] = ()

    def command(self, scenario: str, **settings: str | Path) -> list[str]:
        """Runs a scenario as a service would: with no HOME, and no variable but those that the tarball names."""
        variables = {
            "XDG_CONFIG_DIRS": f"{self.data_folder}:/etc/xdg",
            # These keep the emulated program from this machine's drivers, layers and shader cache.
            "VK_DRIVER_FILES": next(self.root.glob("usr/share/vulkan/icd.d/lvp_icd*.json")),
            "XDG_DATA_DIRS": self.root / "absent",
            "MESA_SHADER_CACHE_DISABLE": "true",
            "LP_NUM_THREADS": "1",
            **settings,
        }
        emulator = [str(shutil.which(self.architecture.emulator)), "-L", str(self.root), *self.emulator_options]
        assignments = [f"{name}={value}" for name, value in variables.items()]
        return ["env", "-i", *assignments, *emulator, str(self.scenarios), *scenario.split()]


def board_package(*arguments: str | Path, environment: Mapping[str, str] | None = None) -> Outcome:
    """Has no deadline: the first build takes minutes."""
    command = [ROOT / "tools" / "board-package", *arguments]
    result = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    return Outcome(result.returncode, result.stdout + result.stderr)


@cache
def tarball(architecture: Architecture) -> Path:
    architecture.require()
    path = ROOT / "build" / "boards" / f"{architecture}.tar.gz"
    # An optimised build takes twice as long. armhf gets it, since it is the stricter about alignment.
    build_type = {} if architecture == ARMHF else {"CMAKE_BUILD_TYPE": "None"}
    outcome = board_package(architecture.name, path, environment=os.environ | build_type)
    assert outcome.status == 0, outcome.output
    return path


def unpack(archive: Path, folder: Path) -> Path:
    subprocess.run(["tar", "-C", folder, "-xzf", archive], check=True)
    return folder / "vkpulse"


def needs_beyond_libc(library: Path) -> list[str]:
    needed = re.findall(r"\(NEEDED\).*\[(.*)\]", run(["readelf", "--dynamic", library]).output)
    assert "libc.so.6" in needed
    return [name for name in needed if not re.match(r"lib[cm]\.so|ld-linux", name)]


def make_board(architecture: Architecture, package: Path, memory_folder: Path) -> Board:
    """`package` is an unpacked tarball, and `memory_folder` an empty folder on a tmpfs."""
    root = debian_root(["mesa-vulkan-drivers", "libvulkan1", "libzmq5"], architecture=architecture.debian)
    scenarios = build_programs(architecture.name).scenarios
    if architecture != ARMHF:
        return Board(architecture, root, scenarios, package / "share")

    # Under qemu, a 32-bit loader cannot list a folder on ext4. The library stays: a tmpfs may forbid executing.
    shutil.copytree(package / "share", memory_folder / "share")
    (memory_folder / "lib").symlink_to(package / "lib")
    malloc = package.with_name("roomy_malloc.so")
    compiler = [architecture.compiler, "-shared", "-fPIC", "-x", "c++", "-", "-o", malloc]
    subprocess.run(compiler, input=_ROOMY_MALLOC, text=True, check=True)
    return Board(architecture, root, scenarios, memory_folder / "share", ("-E", f"LD_PRELOAD={malloc}"))
