"""Debian packages of any architecture or suite, unpacked into a private root. Nothing is installed on the machine."""

import fcntl
import os
import platform
import shutil
import subprocess
import tempfile
import zlib
from collections.abc import Sequence
from pathlib import Path

import pytest

from support.programs import ROOT

_KEYRING = Path("/usr/share/keyrings/debian-archive-keyring.gpg")
_MERGED_INTO_USR = ("bin", "sbin", "lib", "lib64")


def debian_root(packages: Sequence[str], *, architecture: str | None = None, suite: str | None = None) -> Path:
    """A folder with the packages and all that they depend on, kept under build/roots.

    The architecture and the suite are this machine's unless given. Skips the test where there is no Debian mirror.
    """
    release = platform.freedesktop_os_release()
    if release["ID"] != "debian" or not _KEYRING.exists():
        pytest.skip("unpacking Debian's packages takes a Debian machine")
    own_suite = release["VERSION_CODENAME"]
    architecture = architecture or _run("dpkg", "--print-architecture").strip()
    suite = suite or own_suite
    root = ROOT / "build" / "roots" / f"{suite}-{architecture}-{zlib.crc32(' '.join(sorted(packages)).encode()):08x}"
    root.parent.mkdir(parents=True, exist_ok=True)
    with root.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not root.exists():
            with tempfile.TemporaryDirectory(dir=root.parent) as scratch:
                source = f"deb [signed-by={_KEYRING}] {_mirror(own_suite)} {suite} main"
                archives = _download(packages, architecture, source, Path(scratch))
                _unpack(archives, Path(scratch, "root"))
                Path(scratch, "root").rename(root)
    return root


def _mirror(suite: str) -> str:
    wanted = (f"Release: {suite}", "Component: main", "Identifier: Packages")
    mirrors = _run("apt-get", "indextargets", "--no-release-info", "--format", "$(REPO_URI)", *wanted).split()
    if not mirrors:
        pytest.skip(f"this machine's apt sources have no mirror of {suite}")
    return mirrors[0]


def _download(packages: Sequence[str], architecture: str, source: str, folder: Path) -> list[Path]:
    for name in ("lists/partial", "archives/partial", "empty"):
        (folder / name).mkdir(parents=True)
    (folder / "status").touch()
    (folder / "sources.list").write_text(source + "\n")
    # The machine's proxy settings still apply, but not its hooks, which act on its own package database.
    (folder / "apt.conf").write_text(f"""
        #clear APT::Update;
        #clear APT::Architectures;
        #clear Acquire::IndexTargets::deb::DEP-11;
        APT {{ Architecture "{architecture}"; Architectures "{architecture}"; Install-Recommends "false"; }};
        Acquire {{ Languages "none"; Retries "3"; }};
        Dir {{ State "{folder}"; State::status "{folder}/status"; Cache "{folder}"; }};
        Dir::Etc {{ SourceList "{folder}/sources.list"; SourceParts "{folder}/empty"; }};
    """)
    apt = ("apt-get", "--config-file", folder / "apt.conf", "--quiet", "--yes")
    _run(*apt, "update", "--error-on=any")
    _run(*apt, "install", "--download-only", *packages)
    return sorted(folder.glob("archives/*.deb"))


def _unpack(archives: Sequence[Path], root: Path) -> None:
    for archive in archives:
        _run("dpkg-deb", "--extract", archive, root)
    for name in _MERGED_INTO_USR:
        if (root / name).is_dir() and not (root / name).is_symlink():
            shutil.copytree(root / name, root / "usr" / name, symlinks=True, dirs_exist_ok=True)
            shutil.rmtree(root / name)
        if not (root / name).is_symlink():
            (root / name).symlink_to(f"usr/{name}")
    # An absolute link would lead out of the root, to this machine's file.
    for link in [path for path in root.rglob("*") if path.is_symlink() and path.readlink().is_absolute()]:
        target = root / link.readlink().relative_to("/")
        link.unlink()
        link.symlink_to(os.path.relpath(target, link.parent))


def _run(*command: str | Path) -> str:
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode != 0:
        pytest.fail(f"{' '.join(map(str, command))} failed:\n{result.stdout}{result.stderr}", pytrace=False)
    return result.stdout
