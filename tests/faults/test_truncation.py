"""Truncating the trace costs what was cut off and nothing else, whatever the program does about SIGBUS."""

import os
import signal
import subprocess
import sys

import pytest

from faults.injection import lines_of_vkpulse
from faults.stopping import run_stopping
from support.checks import assert_unharmed
from support.running import DEADLINE_SECONDS, run
from target.live import counts, report_of

PRELUDE = """
import faulthandler, mmap, os, signal, tempfile
from vkpulse.gpu.device import open_device
from vkpulse.gpu.scramble import scramble_shader

def submit(count):
    for _ in range(count):
        with device.submission() as commands:
            commands.dispatch(kernel, 1)

def fault():
    with tempfile.TemporaryFile() as file:
        file.truncate(4096)
        mapped = mmap.mmap(file.fileno(), 4096)
        file.truncate(0)
        mapped[0]

{before}
with open_device("test") as device:
    kernel = device.kernel("work", scramble_shader(), [device.buffer(256)])
    submit(20)
    {after}
    submit(50)
    {body}
"""
# Right after a submit, so that the layer mostly learns of it from the fault.
TRUNCATING = "for _ in range(100): os.truncate(os.environ['VKPULSE_OUTPUT'], 0); submit(3)"
TRUNCATING_TO_A_PART = """for size in [0, {size}] * 50:
        os.truncate(os.environ['VKPULSE_OUTPUT'], size)
        submit(1)
        assert os.path.getsize(os.environ['VKPULSE_OUTPUT']) > size"""
SIGNAL_SETUPS = {
    "none": ("", ""),
    "handler-before": ("faulthandler.enable()", ""),
    "handler-after": ("", "faulthandler.enable()"),
    "default-restored": ("", "signal.signal(signal.SIGBUS, signal.SIG_DFL)"),
    "ignored": ("signal.signal(signal.SIGBUS, signal.SIG_IGN)", ""),
    "all-blocked": ("", "signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())"),
}


def python(processes, setup, body):
    before, after = setup
    code = PRELUDE.format(before=before, after=after, body=body)
    return run([sys.executable, "-c", code], processes.environment(VKPULSE_OUTPUT=processes.folder / "t.vkp"))


def stopped(processes, submits, meanwhile, **variables):
    command = processes.runner.command(f"stopping {submits}")
    outcome = run_stopping(
        command, processes.environment(VKPULSE_OUTPUT=processes.folder / "t.vkp", **variables), meanwhile
    )
    assert_unharmed(outcome, run_stopping(command, processes.runner.environment(), lambda _: None))
    return outcome


@pytest.mark.parametrize(("size", "listen"), [(0, None), (5, None), (100, None), (0, "off")])
def test_work_after_a_truncation_is_readable(processes, size, listen):
    trace = processes.folder / "t.vkp"
    (line,) = lines_of_vkpulse(stopped(processes, 1000, lambda _: os.truncate(trace, size), VKPULSE_LISTEN=listen))
    assert line.startswith(f"the trace {trace} was truncated")
    report = report_of(trace)
    # The submit that meets the truncation may name a command list that went with it.
    assert counts(report)["steady"] in (999, 1000)
    assert (report["complete"], len(report["processes"])) == (False, 1)
    assert any("was truncated while the program ran" in warning for warning in report["warnings"])


@pytest.mark.parametrize("size", [5, 100])
def test_truncation_inside_the_page_that_is_being_written_is_noticed_at_once(processes, size):
    # Stores to that page do not fault, though they lie past the file's end.
    outcome = python(processes, SIGNAL_SETUPS["none"], TRUNCATING_TO_A_PART.format(size=size))
    assert outcome.status == 0, outcome.output


def test_truncation_with_no_submit_after_it_is_told(processes):
    trace = processes.folder / "t.vkp"
    assert "was truncated" in lines_of_vkpulse(stopped(processes, 0, lambda _: os.truncate(trace, 0)))[0]
    assert not report_of(trace)["complete"]


def test_losing_only_reserved_space_loses_nothing(processes):
    trace = processes.folder / "t.vkp"
    outcome = stopped(processes, 1000, lambda _: os.truncate(trace, 40_000), VKPULSE_TIMING="each")
    report = report_of(trace)
    assert (lines_of_vkpulse(outcome), counts(report), report["complete"]) == ([], {"steady": 1001}, True)


def test_what_a_truncation_leaves_is_kept(processes):
    body = "submit(1500); os.truncate(os.environ['VKPULSE_OUTPUT'], 50_000); submit(10)"
    assert python(processes, ("os.environ['VKPULSE_TIMING'] = 'each'", ""), body).status == 0
    report = report_of(processes.folder / "t.vkp")
    assert 200 < counts(report)["work"] < 1500
    assert (report["complete"], len(report["processes"])) == (False, 1)


def test_file_that_was_written_over_is_left_to_its_new_owner(processes):
    trace = processes.folder / "t.vkp"
    (line,) = lines_of_vkpulse(stopped(processes, 1000, lambda _: trace.write_text("my notes")))
    assert ("something else has written to it" in line, trace.read_text()) == (True, "my notes")


@pytest.mark.parametrize("setup", SIGNAL_SETUPS)
def test_program_survives_and_its_last_work_outlasts_a_kill(processes, setup):
    outcome = python(
        processes, SIGNAL_SETUPS[setup], f"{TRUNCATING}\n    submit(7); os.kill(os.getpid(), signal.SIGKILL)"
    )
    assert outcome.status == -signal.SIGKILL, outcome.output
    assert counts(report_of(processes.folder / "t.vkp"))["work"] in (9, 10)


def test_truncations_at_any_moment_do_no_harm(processes):
    trace = processes.folder / "t.vkp"
    trace.touch()
    command, environment = processes.runner.command("reuse 3000"), processes.environment(VKPULSE_OUTPUT=trace)
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as program:
        for _ in range(DEADLINE_SECONDS * 1000):
            try:
                output, _ = program.communicate(timeout=0.001)
                break
            except subprocess.TimeoutExpired:
                os.truncate(trace, 0)
        program.kill()
    assert (program.returncode, output.split()[-1:]) == (0, processes.runner.bare("reuse 3000").checksums)


@pytest.mark.parametrize("setup", ["none", "handler-before", "handler-after"])
@pytest.mark.parametrize("cause", ["fault()", "os.kill(os.getpid(), signal.SIGBUS)"])
def test_programs_own_sigbus_takes_its_usual_course(processes, setup, cause):
    outcome = python(processes, SIGNAL_SETUPS[setup], cause)
    assert (outcome.status, outcome.output.count("Fatal Python error: Bus")) == (-signal.SIGBUS, setup != "none")


def test_blocked_signal_stays_blocked(processes):
    body = "assert signal.SIGBUS in signal.pthread_sigmask(signal.SIG_BLOCK, [])"
    assert python(processes, SIGNAL_SETUPS["all-blocked"], body).status == 0
