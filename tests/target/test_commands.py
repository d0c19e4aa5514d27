"""record, keys, doctor PID, and the list of running programs."""

import signal
import stat
import sys

import pytest

from target.live import counts, finish, free_endpoint, report_of, until
from vkpulse.errors import VkpulseError
from vkpulse.target.discovery import running_programs


def await_line(process, words):
    assert any(words in line for line in process.stderr)


def holds(path, expected):
    try:
        return counts(report_of(path)) == expected
    except VkpulseError:
        return False


def test_record_waits_for_a_program_and_ends_with_it(processes):
    keys, trace, endpoint = processes.folder / "keys", processes.folder / "t.vkp", free_endpoint()
    finish(processes.vkpulse("keys", keys))
    recorder = processes.vkpulse("record", "--connect", endpoint, "--keys", keys / "controller", "-o", trace)
    await_line(recorder, "waiting for a program")
    settings = {"VKPULSE_LISTEN": endpoint, "VKPULSE_KEYS": keys / "target", "VKPULSE_WAIT": 30}
    finish(processes.start(processes.runner.command("service 1 200"), **settings))
    finish(recorder)
    report = report_of(trace)
    assert counts(report) == {"decode": 200, "infer": 200, "encode": 200}
    assert (report["complete"], report["warnings"]) == (True, [])


def test_record_for_a_duration_leaves_the_program_running(processes):
    program = processes.start(processes.runner.command("service 2"), VKPULSE_LISTEN=None)
    assert program.stdout.readline() == "ready\n"
    trace = processes.folder / "t.vkp"
    finish(processes.vkpulse("record", "--connect", program.pid, "-o", trace, "--duration", 2, "--timing", "each"))
    report = report_of(trace)
    assert counts(report) == dict.fromkeys(("decode", "infer", "encode"), report["submits"])
    assert "each" in report["timing"]
    assert program.poll() is None
    assert "Counts are exact" in " ".join(processes.vkpulse("report", trace).stdout.read().split())


@pytest.mark.parametrize(("ending", "status"), [(signal.SIGINT, 0), (signal.SIGKILL, -signal.SIGKILL)])
def test_ended_recorder_leaves_a_trace_and_an_unharmed_program(processes, ending, status):
    program, trace = processes.scripted(), processes.folder / "t.vkp"
    recorder = processes.vkpulse("record", "--connect", processes.endpoint, "-o", trace)
    await_line(recorder, "recording")
    program.do("submit work 9")
    until(lambda: holds(trace, {"work": 9}))
    recorder.send_signal(ending)
    finish(recorder, status)
    program.do("submit work 100")
    assert program.end() == []
    assert (counts(report_of(trace)), report_of(trace)["complete"]) == ({"work": 9}, status == 0)


def test_record_follows_restarts_without_calling_the_pause_idle(processes):
    trace = processes.folder / "t.vkp"
    recorder = processes.vkpulse("record", "--connect", processes.endpoint, "-o", trace, "--follow")
    await_line(recorder, "waiting for a program")
    for _ in range(2):
        program = processes.scripted(VKPULSE_WAIT=30, VKPULSE_TIMING="each")
        program.do("submit work 1")
        program.end()
    until(lambda: holds(trace, {"work": 2}))
    recorder.terminate()
    finish(recorder)
    report = report_of(trace)
    assert (len(report["processes"]), report["bubbles"], report["devices"][0]["idle_ns"]) == (2, [], 0)


@pytest.mark.parametrize(
    ("connect", "status", "words"),
    [("nonsense", 2, "not an endpoint"), ("99999999", 1, "doctor 99999999"), (None, 1, "no program answered")],
)
def test_record_that_gets_nothing_keeps_the_old_file(processes, connect, status, words):
    (trace := processes.folder / "t.vkp").write_bytes(b"VKPULSE\x1a old")
    recorder = processes.vkpulse("record", "--connect", connect or processes.endpoint, "-o", trace, "--wait", 0.2)
    assert words in finish(recorder, status).splitlines()[-1]
    assert trace.read_bytes() == b"VKPULSE\x1a old"


def test_keys_are_private_and_never_replaced(processes):
    folder = processes.folder / "keys"
    finish(processes.vkpulse("keys", folder))
    made = {path: path.read_bytes() for path in folder.rglob("*.*")}
    assert {path.name for path in made} == {"target.key", "controller.pub", "controller.key", "target.pub"}
    assert {stat.S_IMODE(path.stat().st_mode) for path in made} == {0o600}
    assert "already has keys" in finish(processes.vkpulse("keys", folder), 1)
    assert made == {path: path.read_bytes() for path in folder.rglob("*.*")}


def test_programs_are_listed_until_they_die(processes):
    default = processes.scripted(VKPULSE_LISTEN=None)
    service = processes.scripted(VKPULSE_LISTEN=None, XDG_RUNTIME_DIR=None, HOME=None)
    named, silent = processes.scripted(), processes.scripted(VKPULSE_LISTEN="off")
    listed = {program.pid: program for program in running_programs()}
    assert listed[default.pid].endpoint == f"ipc://{processes.folder}/vkpulse/{default.pid}.sock"
    assert listed[service.pid].command[-1].endswith("scripted_program.py")
    assert listed[named.pid].endpoint == processes.endpoint
    assert silent.pid not in listed
    assert stat.S_IMODE((processes.folder / "vkpulse").stat().st_mode) == 0o700

    service.end()
    default.process.kill()
    default.process.wait()
    assert not {default.pid, service.pid} & {program.pid for program in running_programs()}
    assert not list((processes.folder / "vkpulse").iterdir())


@pytest.mark.parametrize(
    ("settings", "status", "words"),
    [
        ({}, 0, "ok endpoint ipc://"),
        ({"VKPULSE": None}, 1, "started without VKPULSE=1"),
        ({"VKPULSE_DISABLE": 1}, 1, "started with VKPULSE_DISABLE"),
        ({"VKPULSE_LISTEN": "off"}, 1, "VKPULSE_LISTEN=off"),
        ({"VKPULSE_LISTEN": "tcp://0.0.0.0:7733"}, 1, "without keys"),
    ],
)
def test_doctor_says_why_a_program_is_not_visible(processes, settings, status, words):
    doctor = processes.vkpulse("doctor", processes.scripted(**settings).pid)
    assert words in " ".join(doctor.stdout.read().split())
    finish(doctor, status)


def test_doctor_on_a_process_without_vulkan_and_on_none(processes):
    process = processes.start([sys.executable, "-c", "input()"])
    assert "not loaded the Vulkan loader" in processes.vkpulse("doctor", process.pid).stdout.read()
    assert "no running process" in processes.vkpulse("doctor", 99999999).stdout.read()
