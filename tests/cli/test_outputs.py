"""No command loses a trace, replaces a file of another kind, or opens a private file to others."""

import os
import shutil
import signal
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

from cli.shell import ONE_DISPATCH, ONE_DISPATCH_LINE, TIMEOUT, error_line
from target.live import until
from vkpulse.files import is_locked
from vkpulse.target.environment import profiling_environment

QUIET_DISPATCH = f"{ONE_DISPATCH_LINE} >/dev/null"
EXPORTS = ["out.csv", "out.html", "out.pftrace", "out.parquet", "out.spv"]


@pytest.fixture(scope="module")
def trace(system_runner):
    return system_runner.profile("single", "each").trace


def export(shell, trace, name):
    return shell.vkpulse("export", trace, "-o", name, *(["--kernel", "only"] if name.endswith("spv") else []))


def layer_alone(shell, *command, output="t.vkp"):
    result = shell.run(*command, env=profiling_environment(shell.environment) | {"VKPULSE_OUTPUT": output})
    assert result.returncode == 0, result.stderr
    return result.stderr


@contextmanager
def paused_run(shell, script):
    """It stands still after the script, until a line comes."""
    with shell.start_vkpulse("run", "-o", "t.vkp", "--", "sh", "-c", f"{script}; echo ready; read line") as launcher:
        assert launcher.stdout.readline() == "ready\n"
        yield launcher


def names(shell):
    return sorted(path.name for path in shell.folder.glob("*.vkp*"))


@pytest.mark.parametrize("script", ["true", QUIET_DISPATCH], ids=["before-a-device", "after-its-process"])
def test_second_command_with_the_same_output_is_refused(shell, script):
    with paused_run(shell, script) as first:
        for second in (["run", "-o", "t.vkp", "touch", "started"], ["record", "-o", "t.vkp", "--connect", "ipc://x"]):
            assert "another process is writing it" in error_line(shell.vkpulse(*second))
        first.communicate("\n", TIMEOUT)
    assert not (shell.folder / "started").exists()
    assert names(shell) == ([] if script == "true" else ["t.vkp"])


def test_file_that_appears_during_a_run_is_kept_and_so_is_the_trace(shell):
    result = shell.vkpulse("run", "-o", "t.vkp", "sh", "-c", f"echo mine >t.vkp; {QUIET_DISPATCH}")
    assert (shell.folder / "t.vkp").read_text() == "mine\n"
    kept = Path(error_line(result).rpartition(" kept in ")[2].rstrip("."))
    assert [shell.dispatches(part) for part in kept.iterdir()] == [1]


def test_killed_launcher_leaves_all_processes_under_the_name_until_a_run_replaces_them(shell):
    with paused_run(shell, f"{QUIET_DISPATCH}; {QUIET_DISPATCH}") as launcher:
        until((shell.folder / "t.vkp").exists)
        os.killpg(launcher.pid, signal.SIGKILL)
    assert (shell.dispatches("t.vkp"), list(shell.temporary.iterdir())) == (2, [])
    shutil.copy(shell.folder / "t.vkp", shell.folder / "copy")
    assert shell.dispatches("copy") == 1

    shell.vkpulse("run", "-o", "t.vkp", "true")
    assert (shell.dispatches("t.vkp"), names(shell)) == (2, ["t.vkp"])
    shell.vkpulse("run", "-o", "t.vkp", *ONE_DISPATCH)
    assert (shell.dispatches("t.vkp"), names(shell)) == (1, ["t.vkp"])


def test_program_that_outlives_its_launcher_is_still_traced(shell):
    script = f"kill -KILL $PPID; {QUIET_DISPATCH}"
    assert shell.vkpulse("run", "-o", "t.vkp", "sh", "-c", script).returncode == -signal.SIGKILL
    assert shell.dispatches("t.vkp") == 1


@pytest.mark.parametrize("folder", ["a%pb", "a%%pb%"])
def test_percent_p_in_a_folder_is_only_a_name(shell, folder):
    (path := shell.folder / folder).mkdir()
    assert "probe" in shell.vkpulse("run", *ONE_DISPATCH, env={"TMPDIR": str(path)}).stderr
    shell.vkpulse("run", "-o", f"{folder}/%p.vkp", *ONE_DISPATCH)
    assert (shell.dispatches(f"{folder}/%p.vkp"), len(list(path.iterdir()))) == (1, 1)


def test_longest_name_can_be_written(shell):
    shell.vkpulse("run", "-o", "x" * 255, *ONE_DISPATCH)
    assert shell.dispatches("x" * 255) == 1


def test_layer_keeps_the_traces_of_earlier_processes(shell):
    errors = layer_alone(shell, "sh", "-c", "; ".join([QUIET_DISPATCH] * 3))
    assert {name: shell.dispatches(name) for name in names(shell)} == {"t.vkp": 1, "t.old.vkp": 1, "t.old-2.vkp": 1}
    assert errors.count("vkpulse: the earlier trace in") == 2


def test_layer_keeps_the_trace_from_before_an_exec(shell):
    code = "import os, runpy, sys; runpy.run_module('vkpulse.gpu.probe', run_name='__main__'); "
    layer_alone(shell, sys.executable, "-c", f"{code}os.execv(sys.executable, {ONE_DISPATCH!r})", "dispatch")
    assert {name: shell.dispatches(name) for name in names(shell)} == {"t.vkp": 1, "t.old.vkp": 1}
    assert not any(map(is_locked, shell.folder.glob("*.vkp")))


@pytest.mark.parametrize("content", [Path("/bin/true").read_bytes(), b"#!/bin/sh\n"], ids=["program", "script"])
@pytest.mark.parametrize("writer", ["run", "demo", "record", "capture", "layer", *EXPORTS])
def test_file_of_another_kind_is_not_replaced(shell, trace, writer, content):
    (victim := shell.folder / writer).write_bytes(content)
    victim.chmod(0o755)
    if writer == "layer":
        assert "another kind of file" in layer_alone(shell, *ONE_DISPATCH, output=writer)
    else:
        connect = ["--connect", "ipc://x"]
        arguments = {"run": ["./run"], "demo": [], "record": connect, "capture": ["renderdoc", "--select=k", *connect]}
        rest = arguments.get(writer)
        result = export(shell, trace, writer) if rest is None else shell.vkpulse(writer, "-o", writer, *rest)
        assert (result.returncode, "it exists, and is no " in result.stderr.splitlines()[-1]) == (1, True)
    assert victim.read_bytes() == content


@pytest.mark.parametrize("writer", ["run", "layer", *EXPORTS])
def test_replaced_file_keeps_its_mode_and_owner(shell, trace, writer):
    def write():
        if writer == "layer":
            layer_alone(shell, *ONE_DISPATCH, output=writer)
        else:
            result = (
                shell.vkpulse("run", "-o", "run", *ONE_DISPATCH) if writer == "run" else export(shell, trace, writer)
            )
            assert result.returncode == 0, result.stderr
        return path.stat()

    path = shell.folder / writer
    first = write()
    owner = (1234, 5678) if os.geteuid() == 0 else (first.st_uid, first.st_gid)
    os.chown(path, *owner)
    path.chmod(0o640)
    with path.open("rb"):  # so that its inode is not used again
        second = write()
    assert (second.st_ino != first.st_ino, second.st_mode & 0o777, second.st_uid, second.st_gid) == (
        True,
        0o640,
        *owner,
    )


def test_private_trace_is_private_while_it_is_replaced(shell, trace):
    Path(shutil.copy(trace, shell.folder / "t.vkp")).chmod(0o600)
    with paused_run(shell, QUIET_DISPATCH):
        until(lambda: (shell.folder / "t.vkp").stat().st_nlink == 2)
        assert [path.stat().st_mode & 0o077 for path in shell.folder.glob("t.vkp*")] == [0, 0]
