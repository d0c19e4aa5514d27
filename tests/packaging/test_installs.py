"""Each way to install, from a copy of the checkout to a working profile somewhere else.

A build takes minutes, so there is one. `pip install git+file://` clones and then does what `pip install .` does, and
the source distribution must hold the same files. tests/boards has the install by plain CMake.
"""

import os
import platform
import shutil
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

import pytest

import vkpulse
from cli.shell import Shell
from support.boards import needs_beyond_libc
from support.programs import ROOT

pytestmark = pytest.mark.packaging

LIBRARY = "libVkLayer_vkpulse.so"
SAMPLER = "vkpulse-sample"
RELEASE = f"vkpulse-{vkpulse.__version__}"
# These test what gets installed. tools/setup has already made an optimised build and compiled the 32-bit layer, so
# here that one goes through every step with an empty source.
FAST_BUILD = "CMAKE_UNITY_BUILD=ON;CMAKE_CXX_FLAGS_RELEASE=-O0"
LAUNCHER = """#!/bin/bash
[[ " $* " != *" -m32 "* || ${!#} != @(*/layer/*.cpp|*/unity_*.cxx) ]] || set -- "${@:1:$#-1}" -x c++ /dev/null
exec "$@"
"""


def check(*command, cwd=None):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    result = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout[-4000:] + result.stderr[-4000:]
    return result.stdout


@pytest.fixture
def checkout(tmp_path):
    """The working tree without what git ignores, as a repository of its own."""
    if not (ROOT / ".git").exists():
        pytest.skip("needs a git checkout, to tell sources from build products")
    copy = tmp_path / "checkout"
    for name in check("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT).split("\0"):
        if (ROOT / name).is_file():
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, copy / name)
    git = ("git", "-c", "user.name=test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false")
    for step in (("init",), ("add", "."), ("commit", "--no-verify", "-m", "Snapshot")):
        check(*git, *step, cwd=copy)
    return copy


def test_source_distribution_holds_all_that_a_clone_does(tmp_path, checkout):
    check(sys.executable, "-m", "build", "--sdist", "--no-isolation", "--outdir", "dist", checkout, cwd=tmp_path)
    with tarfile.open(tmp_path / f"dist/{RELEASE}.tar.gz") as archive:
        names = {name.removeprefix(f"{RELEASE}/") for name in archive.getnames()}
    assert names == {*check("git", "ls-files", "-z", cwd=checkout).split("\0")[:-1], "PKG-INFO"}


def test_wheel_from_git_installs_and_profiles(tmp_path, checkout, monkeypatch):
    (launcher := tmp_path / "launcher").write_text(LAUNCHER)
    launcher.chmod(0o755)
    monkeypatch.setenv("CMAKE_CXX_COMPILER_LAUNCHER", str(launcher))
    monkeypatch.setenv("SKBUILD_CMAKE_DEFINE", FAST_BUILD)
    pip, venv = (sys.executable, "-m", "pip"), tmp_path / "venv"
    check(*pip, "wheel", "--no-deps", "--wheel-dir", tmp_path, f"git+{checkout.as_uri()}")
    shutil.rmtree(checkout)
    (wheel,) = tmp_path.glob(f"{RELEASE}-*.whl")
    with zipfile.ZipFile(wheel) as archive:
        names = archive.namelist()
    assert {Path(name).parts[0] for name in names} == {"vkpulse", f"{RELEASE}.data", f"{RELEASE}.dist-info"}
    assert {LIBRARY, SAMPLER, "py.typed", "LICENSE"} <= {Path(name).name for name in names}
    if platform.machine() == "x86_64" and shutil.which("i686-linux-gnu-g++"):
        assert f"vkpulse/layer/i686/{LIBRARY}" in names

    check(sys.executable, "-m", "venv", "--without-pip", venv)
    check(*pip, "--python", venv / "bin/python", "install", "--no-compile", wheel)
    assert needs_beyond_libc(next(venv.glob(f"lib/*/site-packages/vkpulse/layer/{LIBRARY}"))) == []
    shell = Shell(tmp_path, [venv / "bin/vkpulse"])
    shell.environment.pop("PYTHONPATH", None)
    assert str(venv) in shell.vkpulse("env").stdout
    result = shell.vkpulse("demo", "-o", "demo.vkp")
    assert result.returncode == 0, result.stderr
    assert sum(kernel["count"] for kernel in shell.report("demo.vkp")["kernels"] if kernel["kind"] == "dispatch") == 160
    assert shell.vkpulse("--version").stdout == f"vkpulse {vkpulse.__version__}\n"
