"""Each way to install, from a copy of the checkout to a working profile somewhere else.

A build takes about a minute, so there are three. `pip install git+file://` clones and then does what
`pip install .` does, and stands for both.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

import vkpulse
from cli.shell import ONE_DISPATCH, Shell
from support.programs import ROOT

pytestmark = pytest.mark.packaging

LIBRARY = "libVkLayer_vkpulse.so"
SAMPLER = "vkpulse-sample"
# These test what gets installed, and tools/setup has already made an optimised build.
FAST_BUILD = ("CMAKE_UNITY_BUILD=ON", "CMAKE_CXX_FLAGS_RELEASE=-O0")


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


def install_and_profile(folder, requirement, checkout):
    venv = folder / "venv"
    check(sys.executable, "-m", "venv", "--without-pip", venv)
    check(sys.executable, "-m", "pip", "--python", venv / "bin/python", "install", requirement)
    shutil.rmtree(checkout)
    shell = Shell(folder, [venv / "bin/vkpulse"])
    shell.environment.pop("PYTHONPATH", None)
    assert str(venv) in shell.vkpulse("env").stdout
    result = shell.vkpulse("demo", "-o", "demo.vkp")
    assert result.returncode == 0, result.stderr
    assert shell.dispatches("demo.vkp") == 160
    assert shell.vkpulse("--version").stdout == f"vkpulse {vkpulse.__version__}\n"


def test_pip_install_from_git(tmp_path, checkout, monkeypatch):
    monkeypatch.setenv("SKBUILD_CMAKE_DEFINE", ";".join([*FAST_BUILD, "VKPULSE_32_BIT=OFF"]))
    install_and_profile(tmp_path, f"git+{checkout.as_uri()}", checkout)


def test_wheel_built_from_the_source_distribution(tmp_path, checkout, monkeypatch):
    monkeypatch.setenv("SKBUILD_CMAKE_DEFINE", ";".join(FAST_BUILD))
    check(sys.executable, "-m", "build", "--outdir", "dist", checkout, cwd=tmp_path)
    (wheel,) = tmp_path.glob(f"dist/vkpulse-{vkpulse.__version__}-*.whl")
    with zipfile.ZipFile(wheel) as archive:
        names = archive.namelist()
    release = f"vkpulse-{vkpulse.__version__}"
    assert {Path(name).parts[0] for name in names} == {"vkpulse", f"{release}.data", f"{release}.dist-info"}
    assert {LIBRARY, SAMPLER, "py.typed", "LICENSE"} <= {Path(name).name for name in names}
    install_and_profile(tmp_path, wheel, checkout)


def test_plain_cmake_installs_a_layer_that_can_be_moved(tmp_path, checkout):
    build, moved = tmp_path / "build", tmp_path / "moved"
    options = [f"-D{option}" for option in (*FAST_BUILD, f"Python_EXECUTABLE={sys.executable}")]
    check("cmake", "-S", checkout, "-B", build, "-G", "Ninja", *options)
    check("cmake", "--build", build)
    check("cmake", "--install", build, "--prefix", tmp_path / "prefix")
    (tmp_path / "prefix").rename(moved)
    shutil.rmtree(build)

    sampler, *files = sorted(path for path in moved.rglob("*") if path.is_file())
    assert sampler == moved / "bin" / SAMPLER
    assert [path.name for path in files] == [LIBRARY, "VkLayer_vkpulse.json", "VkLayer_vkpulse.json"]
    assert json.loads(files[1].read_text())["layer"]["description"].endswith(vkpulse.__version__)
    needed = re.findall(r"Shared library: \[(.*)\]", check("readelf", "--dynamic", files[0]))
    assert [name for name in needed if not re.match(r"(libc|libm|libdl|libpthread)\.so|ld-linux", name)] == []

    shell = Shell(tmp_path)
    for switch in ({"VKPULSE": "1"}, {"VK_INSTANCE_LAYERS": "VK_LAYER_VKPULSE_profiler"}):
        trace = f"{next(iter(switch))}.vkp"
        shell.run(*ONE_DISPATCH, env=switch | {"XDG_DATA_DIRS": str(moved / "share"), "VKPULSE_OUTPUT": trace})
        assert shell.dispatches(trace) == 1
