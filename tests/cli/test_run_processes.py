"""Wrapper scripts, forks and several Vulkan processes give one report, with nothing overwritten."""

import signal
import sys

from cli.shell import ONE_DISPATCH_LINE, TIMEOUT

PRELUDE = """
import os, sys, time
from vkpulse.gpu.device import open_device
from vkpulse.gpu.scramble import scramble_shader

def dispatch(device, count):
    kernel = device.kernel("work", scramble_shader(), [device.buffer(256)])
    with device.submission() as commands:
        for _ in range(count):
            commands.dispatch(kernel, 1)
            commands.barrier()
"""


def program(shell, body):
    (shell.folder / "program.py").write_text(PRELUDE + body)
    return f"'{sys.executable}' program.py"


def profile(shell, script):
    result = shell.vkpulse("run", "--timing", "each", "-o", "t.vkp", "--", "sh", "-c", script)
    assert result.returncode == 0, result.stderr
    return shell.report("t.vkp")


def counts(report):
    return [(kernel["count"], kernel["timed"]) for kernel in report["kernels"] if kernel["kind"] == "dispatch"]


def test_processes_side_by_side_and_one_after_another(shell):
    report = profile(shell, f"{ONE_DISPATCH_LINE} & {ONE_DISPATCH_LINE} & wait; {ONE_DISPATCH_LINE}")
    assert counts(report) == [(3, 3)]
    assert report["submits"] == 3
    assert report["complete"]


def test_forked_child_that_exits_adds_nothing_and_harms_nothing(shell):
    body = """
with open_device("parent") as device:
    dispatch(device, 2)
    if os.fork() == 0:
        os._exit(0)
    os.wait()
    dispatch(device, 3)
"""
    assert counts(profile(shell, program(shell, body))) == [(5, 5)]


def test_forked_child_that_uses_vulkan_gets_its_own_stream(shell):
    body = """
with open_device("parent") as device:
    dispatch(device, 2)
child = os.fork()
with open_device("both") as device:
    dispatch(device, 3 if child else 4)
if child:
    sys.exit(os.wait()[1])
"""
    assert counts(profile(shell, program(shell, body))) == [(9, 9)]


def test_program_that_replaces_itself_keeps_the_work_of_both(shell):
    body = """
with open_device("before and after") as device:
    dispatch(device, 2)
    if len(sys.argv) == 1:
        os.execv(sys.executable, [sys.executable, "program.py", "again"])
"""
    assert counts(profile(shell, program(shell, body))) == [(4, 4)]


def test_child_that_starts_vulkan_only_after_its_wrapper_has_gone(shell):
    script = f"(while kill -0 $$ 2>/dev/null; do sleep 0.05; done; {ONE_DISPATCH_LINE}) &"
    assert counts(profile(shell, script)) == [(1, 1)]


def test_vulkan_process_that_outlives_its_wrapper_is_waited_for_until_ctrl_c(shell):
    body = """
with open_device("lingering") as device:
    dispatch(device, 2)
    open("started", "w").close()
    time.sleep(600)
"""
    script = f"{program(shell, body)} >/dev/null 2>&1 & until [ -e started ]; do sleep 0.05; done; exit 4"
    with shell.start_vkpulse("run", "-o", "t.vkp", "--", "sh", "-c", script) as launcher:
        assert "waiting for processes" in launcher.stderr.readline()
        launcher.send_signal(signal.SIGINT)
        assert launcher.wait(TIMEOUT) == 4
        assert "still running" in launcher.stderr.read()
    assert shell.dispatches("t.vkp") == 2


def test_daemon_that_never_uses_vulkan_does_not_hold_the_report_back(shell):
    script = f"sleep 600 >/dev/null 2>&1 & {ONE_DISPATCH_LINE}"
    with shell.start_vkpulse("run", "-o", "t.vkp", "--", "sh", "-c", script) as launcher:
        assert launcher.wait(TIMEOUT) == 0
    assert shell.dispatches("t.vkp") == 1
