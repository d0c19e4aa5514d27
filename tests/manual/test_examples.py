"""Runs the manual's commands as they stand, in a folder that has the files that they name.

A board is a program on loopback. What needs other hardware, or files that only its author had, is only parsed.
"""

import re
import shlex
import shutil
import subprocess
import sys
from contextlib import ExitStack
from fnmatch import filter as matching
from itertools import pairwise
from pathlib import Path

import pytest

from cli.shell import Shell
from live.terminal import Terminal
from manual.pages import mentioned_commands, whole_commands
from support.snapshots import FORMAT_1
from target.live import free_endpoint
from vkpulse.target.environment import profiling_environment
from vkpulse.target.keys import CONTROLLER, make_keys

FILES = Path(__file__).with_name("files")
KERNELS = ("blur", "matmul")
COPIES = {
    "app.py": ("app", "ui", "my-ui", "train.py"),
    "blur.comp": ("old.comp", "new.comp", "a.comp", "b.comp", "slow.comp", "filter.comp", "gather.comp"),
    "matmul.comp": ("edited.comp",),
    "water.hlsl": ("Particles.compute",),
    "app.vkp": (
        "t.vkp",
        "ui.vkp",
        "old.vkp",
        "new.vkp",
        "before.vkp",
        "after.vkp",
        "main-1.vkp",
        "branch-1.vkp",
        "old/1.vkp",
        "new/1.vkp",
    ),
}
PROVIDED = {"k.vksnap", *COPIES, *(name for names in COPIES.values() for name in names)}
# Without a target, these look at every program of the user's. Their own tests run them, and RGP.
# The snapshot here reaches memory by address, which tune cannot screen.
NOT_RUN = re.compile(r"top$|metrics|doctor \d|capture rgp|.*--slower-than|tune .*k\.vksnap")


def can_run(words):
    line = " ".join(words)
    if NOT_RUN.match(line) or re.search(r"\$|\[|\b(APP|KERNEL|K|SHADER|T\.vkp)\b", line):
        return False
    for before, word in pairwise(words):
        kernel, _, name = word.rpartition("=")
        is_input = before != "-o" and re.search(r"^\./|\.(vkp|vksnap|comp|compute|hlsl|slang|spv|npy|py|txt)$", name)
        if (is_input or (before == "--" and word not in ("python", "-O"))) and not matching(PROVIDED, Path(name).name):
            return False
        if (
            before in ("--kernel", "--select", "--lines", "--replace")
            and word != "--"
            and not matching(KERNELS, kernel or name)
        ):
            return False
    return True


def names_a_file(words):
    return any(word.removeprefix("./") in PROVIDED for word in words[1:] if word != "app.vkp" or words[0] != "record")


RUNNABLE = sorted(filter(can_run, {*whole_commands(), *filter(names_a_file, mentioned_commands())}))


@pytest.fixture(scope="module")
def examples_folder(tmp_path_factory):
    shell = Shell(tmp_path_factory.mktemp("manual"))
    shutil.copytree(FILES, shell.folder, dirs_exist_ok=True)
    shutil.copy(FORMAT_1, shell.folder / "k.vksnap")
    program = shell.folder / "app.py"
    program.write_text(f"#!{sys.executable}\n{program.read_text()}")
    program.chmod(0o755)
    for name in KERNELS:
        assert shell.run("glslangValidator", "-V", "-g", f"{name}.comp", "-o", f"{name}.spv").returncode == 0
    recorded = shell.vkpulse("run", "-o", "app.vkp", "--", program)
    assert recorded.returncode == 0, recorded.stderr
    for original, names in COPIES.items():
        for name in names:
            (shell.folder / name).parent.mkdir(exist_ok=True)
            shutil.copy(shell.folder / original, shell.folder / name)
    return shell.folder


def test_most_of_the_manual_is_run():
    assert {words[0] for words in whole_commands()} - {words[0] for words in RUNNABLE} == {"metrics"}
    assert len(RUNNABLE) > 0.6 * len(whole_commands())


@pytest.mark.parametrize("command", RUNNABLE, ids=shlex.join)
def test_example(command, examples_folder, tmp_path, request):
    shell, words = Shell(tmp_path), list(command)
    shutil.copytree(examples_folder, tmp_path, dirs_exist_ok=True)
    shell.environment["PATH"] = f"{Path(sys.executable).parent}:{shell.environment['PATH']}"
    if words[0] == "tune":
        words[1:1] = ["--tries", "2"]
    if "renderdoc" in words:
        request.getfixturevalue("capturer")  # a network of its own, which keeps RenderDoc's ports apart
    if "--keys" in words or "--add" in words:
        make_keys(tmp_path / "vkpulse-keys", CONTROLLER)
    with ExitStack() as cleanup:
        if "--connect" in words:
            words[words.index("--connect") + 1] = start_board(shell, words, cleanup)
        if words[0] == "top":
            with Terminal([*shell.vkpulse_command, *words], shell.environment, tmp_path) as terminal:
                terminal.wait_for("matmul")
            return
        result = shell.vkpulse(*words)
    if "--amd" in words and re.search("needs RADV|cannot compile for", result.stderr):
        pytest.skip(result.stderr)
    assert result.returncode == 0, result.stderr
    if "-o" in words:
        assert (tmp_path / words[words.index("-o") + 1]).stat().st_size
    else:
        assert result.stdout or "matmul" in result.stderr or "blur" in result.stderr


def start_board(shell, words, cleanup):
    endpoint = free_endpoint()
    settings = {"VKPULSE_LISTEN": endpoint, "VKPULSE_WAIT": "100", "VKPULSE_LINES": "1"}
    if "--keys" in words:
        settings["VKPULSE_KEYS"] = "vkpulse-keys/target"
    if "renderdoc" in words:
        settings |= {"VKPULSE_CAPTURE": "renderdoc", "ENABLE_VULKAN_RENDERDOC_CAPTURE": "1"}
    program = ["./app", *(["--forever"] if words[0] != "record" else [])]
    environment = profiling_environment(shell.environment) | settings
    board = cleanup.enter_context(subprocess.Popen(program, cwd=shell.folder, env=environment, stdout=subprocess.PIPE))
    cleanup.callback(board.kill)
    assert board.stdout.readline() == b"starting\n"
    return endpoint
