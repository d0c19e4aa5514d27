"""What is checked before a launch and after a capture."""

import os
import re
import socket
import sys
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

import pytest

from features.capture.capturer import last_line, open_capturer, perform, submit_program
from support.programs import ROOT
from support.running import DEADLINE_SECONDS, run, vkpulse
from vkpulse.features.capture.renderdoc import RenderDoc, find_manifest
from vkpulse.features.capture.tool import CaptureError
from vkpulse.gpu.child import probe

HEADER = Path("/usr/include/renderdoc_app.h")
RENDERDOCS_PORT = 38920


@pytest.fixture
def without_renderdoc(tmp_path):
    hidden = dict.fromkeys(("XDG_CONFIG_HOME", "XDG_CONFIG_DIRS", "XDG_DATA_HOME", "XDG_DATA_DIRS"), str(tmp_path))
    if list(Path("/etc/vulkan/implicit_layer.d").glob("renderdoc*")):
        pytest.skip("RenderDoc is registered in /etc, where it cannot be hidden")
    return os.environ | hidden


def test_declarations_match_renderdoc_app_h(tmp_path):
    if not HEADER.exists():
        pytest.skip("librenderdoc-dev is not installed; tools/test installs it where the distribution has it")
    ours = ROOT / "layer/features/capture/renderdoc_api.h"
    functions = re.findall(r"^    .*\(\*(\w+)\)", ours.read_text(), re.MULTILINE)
    assert len(functions) == 10
    facts = [f"offsetof(Api, {name}) == offsetof(RENDERDOC_API_1_4_0, {name})" for name in functions]
    lines = [f'#include "{HEADER}"', f'#include "{ours}"', "#include <cstddef>", "using namespace vkpulse::renderdoc;"]
    lines += [f"static_assert({fact});" for fact in (*facts, "kVersion == eRENDERDOC_API_Version_1_4_0")]
    (tmp_path / "check.cpp").write_text("\n".join(lines))
    outcome = run([*os.environ.get("CXX", "c++").split(), "-std=c++20", "-fsyntax-only", tmp_path / "check.cpp"])
    assert outcome.status == 0, outcome.output


def test_file_that_is_cut_off_anywhere_is_refused(capturer):
    capturer.capture("--select only", "single")
    whole = capturer.output.read_bytes()
    RenderDoc().verify(capturer.output)
    for damaged in (b"", whole[:20], whole[: len(whole) // 2], whole[:-1], whole + b"\0", b"XDOC" + whole[4:]):
        capturer.output.write_bytes(damaged)
        with pytest.raises(CaptureError, match="cut off or damaged"):
            RenderDoc().verify(capturer.output)


@pytest.mark.parametrize("allowed", [False, True])
def test_renderdoc_and_its_port_are_there_only_for_captures(capturer, allowed):
    program = (capturer.serve if allowed else capturer.start)(submit_program())
    perform(program, "blur:1")
    assert ("librenderdoc" in Path(f"/proc/{program.pid}/maps").read_text()) == allowed
    with socket.socket() as client:
        assert (client.connect_ex(("127.0.0.1", RENDERDOCS_PORT)) == 0) == allowed


def reaches(host, address, port=RENDERDOCS_PORT):
    with host.entered(), socket.socket() as client:
        return client.connect_ex((address, port)) == 0


def test_other_machine_cannot_reach_renderdoc_at_any_moment_of_a_launch(capturer):
    board, pc = capturer.network.board, capturer.network.pc
    with ThreadPoolExecutor() as pool:
        capturing = pool.submit(capturer.capture, "--select only", "single")
        while not wait([capturing], timeout=0.005).done:
            assert not any(reaches(pc, board.address, RENDERDOCS_PORT + index) for index in range(8))
    assert capturing.result().returncode == 0, capturing.result().stderr


def test_other_machine_loses_renderdoc_when_a_program_started_by_hand_creates_its_instance(capturer):
    board, pc = capturer.network.board, capturer.network.pc
    library = find_manifest(os.environ)[1]["library_path"]
    early = f"import ctypes, runpy; ctypes.CDLL({library!r}); print(flush=True); input()"
    script, megabytes = submit_program()[1:]
    program = capturer.serve([sys.executable, "-c", f"{early}; runpy.run_path({script!r})", megabytes])
    program.stdout.readline()
    with pc.entered():
        intruder = socket.create_connection((board.address, RENDERDOCS_PORT), timeout=DEADLINE_SECONDS)
    with intruder:
        program.stdin.write("\n")
        perform(program, "blur:1")
        assert board.connections == 0
    assert not reaches(pc, board.address)
    assert reaches(board, "127.0.0.1")


def test_user_is_told_of_hidden_extensions(runner, tmp_path):
    with open_capturer(runner, tmp_path) as capturer:
        outcome = capturer.capture("--select only", "single")
        usual, under = (
            {name for device in probe("extensions", environment)["devices"].values() for name in device["extensions"]}
            for environment in (
                capturer.bare_environment(),
                capturer.bare_environment(ENABLE_VULKAN_RENDERDOC_CAPTURE="1"),
            )
        )
    named = set(re.findall(r"VK_[A-Z]+_\w+", outcome.stderr))
    assert named <= usual - under
    assert bool(named) == bool(usual - under) == ("hides" in outcome.stderr)


def test_doctor_names_the_renderdoc_that_is_installed(capturer):
    assert re.search(r"^ok +renderdoc +Captures are possible: RenderDoc 1\.\d+", vkpulse("doctor").output, re.MULTILINE)


def test_missing_renderdoc_is_named_before_the_program_starts(without_renderdoc, tmp_path):
    arguments = ["--select", "blur", "-o", tmp_path / "x.rdc", "--", "touch", tmp_path / "ran"]
    outcome = vkpulse("capture", "renderdoc", *arguments, environment=without_renderdoc)
    assert outcome.status == 1
    assert outcome.output.startswith("vkpulse: RenderDoc's Vulkan layer is not installed.")
    assert not list(tmp_path.iterdir())
    doctor = vkpulse("doctor", environment=without_renderdoc).output
    assert re.search(r"^note +renderdoc +No captures", doctor, re.MULTILINE)


def test_unwritable_destination_is_named_before_the_program_starts(capturer):
    capturer.output /= "missing.rdc"
    outcome = capturer.capture("--select only", "single")
    assert "cannot write the capture to" in last_line(outcome)
    assert not outcome.stdout


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--select a", "either a program"),
        ("--select a --connect 1 -- true", "either a program"),
        ("-- true", "choose with --select"),
        ("--select a --nth 0 -- true", "count from 1"),
        ("--select a --groups 1,2,3,4 -- true", "not a grid"),
        ("--select a --push rows -- true", "not a push constant"),
        ("--select a --slower-than soon -- true", "not a time"),
        ("--select a --buffer-size huge -- true", "not a size"),
        ("--select a --buffer-size 64M -- true", "are for rgp"),
        ("--again -- true", "go with --connect"),
    ],
)
def test_wrong_usage_gets_one_line(options, message, tmp_path):
    outcome = vkpulse("capture", "renderdoc", "-o", tmp_path / "x.rdc", *options.split())
    assert outcome.status == 2
    assert message in outcome.output
    assert outcome.output.count("\n") == 1
