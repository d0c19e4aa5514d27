"""What tools/board-package makes, and what it refuses."""

import json
import os
import re
import tarfile
from pathlib import Path

import pytest

import vkpulse
from support.boards import AARCH64, ARCHITECTURES, Architecture, board_package, needs_beyond_libc, tarball, unpack
from support.running import run

LIBRARY = "lib/libVkLayer_vkpulse.so"
MANIFESTS = [f"share/vulkan/{kind}_layer.d/VkLayer_vkpulse.json" for kind in ("explicit", "implicit")]

each_architecture = pytest.mark.parametrize("architecture", ARCHITECTURES, ids=str)


@each_architecture
def test_tarball_holds_only_the_layer_manifests_and_instructions(architecture: Architecture) -> None:
    with tarfile.open(tarball(architecture)) as archive:
        members = archive.getmembers()
    files = [member.name for member in members if not member.isdir()]
    assert files == [f"vkpulse/{name}" for name in ("LICENSE", "README.txt", "bin/vkpulse-sample", LIBRARY, *MANIFESTS)]
    assert all(member.uid == 0 and member.mode in (0o644, 0o755) for member in members)


@each_architecture
def test_manifests_find_the_library_wherever_it_is_unpacked(architecture: Architecture, tmp_path: Path) -> None:
    package = unpack(tarball(architecture), tmp_path)
    for manifest in (package / name for name in MANIFESTS):
        layer = json.loads(manifest.read_text())["layer"]
        assert (manifest.parent / layer["library_path"]).samefile(package / LIBRARY)
        assert layer["description"].endswith(vkpulse.__version__)


@each_architecture
def test_layer_needs_only_libc_and_exports_one_function(architecture: Architecture, tmp_path: Path) -> None:
    package = unpack(tarball(architecture), tmp_path)
    assert needs_beyond_libc(package / LIBRARY) == []
    symbols = run([f"{architecture.triplet}-nm", "--dynamic", "--defined-only", "-j", package / LIBRARY])
    assert symbols.output.split() == ["vkNegotiateLoaderLayerInterfaceVersion"]

    versions = re.findall(r"Name: GLIBC_2\.(\d+)", run(["readelf", "--version-info", package / LIBRARY]).output)
    assert f"needs glibc 2.{max(map(int, versions))} or newer" in (package / "README.txt").read_text()


@pytest.mark.parametrize(
    ("arguments", "variables", "status", "words"),
    [
        ([], {}, 2, "usage:"),
        (["mips"], {}, 2, "usage:"),
        (["sdk"], {}, 1, "Source its environment-setup-* script"),
        (["aarch64"], {"SDKTARGETSYSROOT": "/"}, 1, "use a new shell"),
        (["aarch64", "."], {}, 1, "is a folder"),
    ],
)
def test_wrong_use_gets_one_line(arguments: list[str], variables: dict[str, str], status: int, words: str) -> None:
    AARCH64.require()
    outcome = board_package(*arguments, environment={"PATH": os.environ["PATH"], **variables})
    (line,) = outcome.output.splitlines()
    assert outcome.status == status
    assert words in line
