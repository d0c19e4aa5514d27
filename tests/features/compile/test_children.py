"""However a compiler ends, it is a result, and nothing of it stays."""

import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from vkpulse.children.running import Limits, run_child


def python(program):
    return [sys.executable, "-S", "-c", program]


def eventually(condition):
    deadline = time.monotonic() + 60
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return result


def is_gone(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] == "Z"
    except (FileNotFoundError, ProcessLookupError):
        return True


def with_grandchild(file, then="wait"):
    return ["sh", "-c", f"sleep 600 & echo $$ $! > {file}.new; mv {file}.new {file}; {then}"]


def assert_all_end(file):
    for pid in file.read_text().split():
        eventually(lambda pid=pid: is_gone(pid))


def test_peak_memory_is_the_childs_own_not_ours():
    ballast = b"x" * 300_000_000
    small, large = (run_child(python(f"a = b'x' * {size}"), Limits()) for size in (0, 100_000_000))
    assert small.peak_memory < 50e6 < 100e6 < large.peak_memory < len(ballast) / 2


@pytest.mark.parametrize(
    ("command", "ending", "message"),
    [
        (["sh", "-c", "echo no; exit 3"], "failed", "no"),
        (["sh", "-c", "echo oops >&2; kill -SEGV $$"], "crashed", "oops"),
        (["sh", "-c", "echo std::bad_alloc; kill -ABRT $$"], "out_of_memory", "std::bad_alloc"),
        (["/no/such/compiler"], "failed", "cannot start /no/such/compiler: No such file or directory"),
    ],
)
def test_endings(command, ending, message):
    outcome = run_child(command, Limits())
    assert (outcome.ending, outcome.message) == (ending, message)


def test_a_child_that_outgrows_the_limit_is_ended():
    outcome = run_child(python("import time; a = b'x' * 200_000_000; time.sleep(600)"), Limits(600, 100_000_000))
    assert outcome.ending == "out_of_memory"


def test_a_timeout_ends_grandchildren_too(tmp_path):
    def expire_once_started(child):
        child.began -= 600 * (tmp_path / "pids").exists()

    assert run_child(with_grandchild(tmp_path / "pids"), Limits(300), expire_once_started).ending == "timed_out"
    assert_all_end(tmp_path / "pids")


def test_what_a_finished_compiler_left_running_is_ended(tmp_path):
    assert run_child(with_grandchild(tmp_path / "pids", "exit"), Limits()).done
    assert_all_end(tmp_path / "pids")


def test_nothing_outlives_a_killed_vkpulse(tmp_path):
    program = "import sys; from vkpulse.children.running import *; run_child(sys.argv[1:], Limits(600))"
    with subprocess.Popen([sys.executable, "-c", program, *with_grandchild(tmp_path / "pids")]) as parent:
        eventually((tmp_path / "pids").exists)
        parent.send_signal(signal.SIGKILL)
    assert_all_end(tmp_path / "pids")
