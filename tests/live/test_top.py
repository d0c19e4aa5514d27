"""`vkpulse top` as a user runs it, against real programs."""

import os
import re
import shlex
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

from cli.shell import ONE_DISPATCH_LINE, Shell, error_line
from live.terminal import DEADLINE, Terminal
from target.live import OWN_PROGRAMS_ONLY
from vkpulse.target.environment import profiling_environment

DEMO = [sys.executable, "-m", "vkpulse.gpu.demo"]
COUNT = r"■ \S+ +~?[\d.]+% +([\d,]+) "


@pytest.fixture
def shell(tmp_path):
    shell = Shell(tmp_path)
    # A socket's path must be short.
    with tempfile.TemporaryDirectory(dir="/tmp") as runtime:
        shell.environment |= {"XDG_RUNTIME_DIR": runtime, "LP_NUM_THREADS": "1"}
        yield shell


def top(shell, *arguments, **variables):
    return Terminal([*shell.vkpulse_command, "top", *arguments], shell.environment | variables, shell.folder)


def endless(programs):
    return [str(programs.workload), "--dispatches", "10", "--submits", "2000000000", "--rounds", "50"]


@contextmanager
def running(shell, command, **variables):
    with subprocess.Popen(command, env=profiling_environment(shell.environment) | variables) as process:
        try:
            yield process
        finally:
            process.kill()


def test_launched_program_stays_in_view_after_it_ends(shell):
    script = f"{shlex.join(DEMO)}; echo '[bold]done' >&2; exit 3"
    with top(shell, "--", "sh", "-c", script) as terminal:
        terminal.wait_for("exit 3")
        terminal.wait_for(r"smooth +~?[\d.]+% +80 ")
        terminal.wait_for(r"solve +~?[\d.]+% +40 ")
        terminal.press("[")
        terminal.wait_for(r"│ \[bold\]done")
        terminal.press("q")
        assert terminal.status() == 3
    assert not list(shell.temporary.iterdir())


def test_first_dispatch_of_a_program_that_exits_at_once_is_seen_without_colour(shell):
    with top(shell, "--", "sh", "-c", ONE_DISPATCH_LINE, NO_COLOR="1") as terminal:
        terminal.wait_for(r"probe +[\d.]+% +1 ")
        terminal.wait_for("exit 0")
    attributes = {int(code) for codes in re.findall(rb"\x1b\[([\d;]+)m", terminal.raw) for code in codes.split(b";")}
    assert attributes <= {0, 1, 2, 7, 39, 49}


def test_program_without_vulkan_is_explained(shell):
    with top(shell, "--", "echo", "hello") as terminal:
        terminal.wait_for("exited without loading the layer")
        terminal.wait_for("│ hello")
        terminal.press("q")
        assert terminal.status() == 1


@pytest.mark.parametrize("how", ["keys", "signal"])
def test_leaving_ends_the_launched_program(shell, programs, how):
    with top(shell, "--", *endless(programs)) as terminal:
        pid = int(terminal.wait_for(r"workload (\d+)")[1])
        if how == "keys":
            terminal.press("qq")
        else:
            terminal.process.send_signal(signal.SIGHUP)
        assert terminal.status() in (128 + signal.SIGINT, 128 + signal.SIGTERM)
    assert not Path(f"/proc/{pid}").exists()


def test_connecting_waits_switches_the_timing_saves_and_follows_a_restart(shell, programs):
    endpoint = f"ipc://{shell.environment['XDG_RUNTIME_DIR']}/app"
    with top(shell, "--connect", endpoint) as terminal:
        terminal.wait_for("Waiting for ipc://")
        with running(shell, endless(programs), VKPULSE_LISTEN=endpoint) as program:
            assert int(terminal.wait_for(COUNT)[1].replace(",", "")) > 0
            terminal.press("t")
            terminal.wait_for("timing barriers")
            terminal.press("wkept.vkp\r")
            terminal.wait_for("Saved kept.vkp")
            assert program.poll() is None
        terminal.wait_for("ended")
        terminal.wait_for(COUNT)
        with running(shell, endless(programs), VKPULSE_LISTEN=endpoint) as program:
            terminal.wait_for(f"workload {program.pid} .*run 2")
            terminal.press("q")
            assert terminal.status() == 0
            assert program.poll() is None
    assert shell.dispatches("kept.vkp") > 0


def test_no_argument_lists_the_programs_and_picks_one(shell, programs):
    shell.vkpulse_command[1:] = ["-c", OWN_PROGRAMS_ONLY]
    with running(shell, endless(programs)) as program:
        deadline = time.monotonic() + DEADLINE
        while not re.search(rf"^{program.pid}\tipc://\S+\t.*workload --dispatches", shell.vkpulse("top").stdout, re.M):
            assert time.monotonic() < deadline
        with top(shell) as terminal:
            terminal.wait_for(f"{program.pid}  /")
            row = next(row for row, line in enumerate(terminal.text.splitlines(), 1) if f" {program.pid}  /" in line)
            terminal.press(f"\x1b[<0;20;{row}M\x1b[<0;20;{row}m")
            terminal.wait_for(f"workload {program.pid} .*live")
    assert f"{program.pid}\t" not in shell.vkpulse("top").stdout


def test_view_ends_when_its_terminal_vanishes(shell, programs):
    with top(shell, "--", programs.scenarios, "service") as terminal:
        terminal.wait_for("infer")
        terminal.hang_up()
        assert terminal.process.wait(DEADLINE) != 0


def test_trace_is_browsed_on_a_terminal_and_reported_elsewhere(shell):
    assert shell.vkpulse("run", "-o", "recorded", "--", *DEMO).returncode == 0
    with top(shell, "recorded") as terminal:
        terminal.wait_for(r"smooth +~?[\d.]+% +80 ")
        terminal.press("q")
        assert terminal.status() == 0
    assert shell.vkpulse("top", "recorded").stdout == shell.vkpulse("report", "recorded").stdout


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        (["missing.vkp"], 1, "cannot read missing.vkp"),
        (["a.vkp", "b.vkp"], 2, "one trace"),
        (["--connect", "1", "app"], 2, "not both"),
        (["--timing", "each"], 2, "press t"),
        (["--connect", "ipc://app"], 1, "vkpulse record"),
        (["--", "true"], 1, "vkpulse run"),
    ],
)
def test_mistakes_get_one_line(shell, arguments, status, words):
    assert words in error_line(shell.vkpulse("top", *arguments), status)


@pytest.mark.parametrize(
    "arguments",
    [["--", "./missing"], ["--connect", "nonsense"], ["--connect", str(os.getpid())]],
    ids=["program", "endpoint", "pid"],
)
def test_mistakes_on_a_terminal_get_one_line_before_the_view_opens(shell, arguments):
    with top(shell, *arguments) as terminal:
        assert terminal.status() in (1, 2)
    assert re.fullmatch(rb"vkpulse: [^\n\x1b]+\n", terminal.raw)
