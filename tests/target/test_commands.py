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


def test_record_waits_for_a_program_and_ends_with_it(stage):
    keys, trace, endpoint = stage.folder / "keys", stage.folder / "t.vkp", free_endpoint()
    finish(stage.vkpulse("keys", keys))
    recorder = stage.vkpulse("record", "--connect", endpoint, "--keys", keys / "controller", "-o", trace)
    await_line(recorder, "waiting for a program")
    settings = {"VKPULSE_LISTEN": endpoint, "VKPULSE_KEYS": keys / "target", "VKPULSE_WAIT": 30}
    finish(stage.start(stage.runner.command("service 1 200"), **settings))
    finish(recorder)
    report = report_of(trace)
    assert counts(report) == {"decode": 200, "infer": 200, "encode": 200}
    assert (report["complete"], report["warnings"]) == (True, [])


def test_record_for_a_duration_leaves_the_program_running(stage):
    program = stage.start(stage.runner.command("service 2"), VKPULSE_LISTEN=None)
    assert program.stdout.readline() == "ready\n"
    trace = stage.folder / "t.vkp"
    finish(stage.vkpulse("record", "--connect", program.pid, "-o", trace, "--duration", 2, "--timing", "each"))
    report = report_of(trace)
    assert counts(report) == dict.fromkeys(("decode", "infer", "encode"), report["submits"])
    assert "each" in report["timing"]
    assert program.poll() is None
    assert "Counts are exact" in " ".join(stage.vkpulse("report", trace).stdout.read().split())


@pytest.mark.parametrize(("ending", "status"), [(signal.SIGINT, 0), (signal.SIGKILL, -signal.SIGKILL)])
def test_ended_recorder_leaves_a_trace_and_an_unharmed_program(stage, ending, status):
    puppet, trace = stage.puppet(), stage.folder / "t.vkp"
    recorder = stage.vkpulse("record", "--connect", stage.endpoint, "-o", trace)
    await_line(recorder, "recording")
    puppet.do("submit work 9")
    until(lambda: holds(trace, {"work": 9}))
    recorder.send_signal(ending)
    finish(recorder, status)
    puppet.do("submit work 100")
    assert puppet.end() == []
    assert (counts(report_of(trace)), report_of(trace)["complete"]) == ({"work": 9}, status == 0)


def test_record_follows_restarts_without_calling_the_pause_idle(stage):
    trace = stage.folder / "t.vkp"
    recorder = stage.vkpulse("record", "--connect", stage.endpoint, "-o", trace, "--follow")
    await_line(recorder, "waiting for a program")
    for _ in range(2):
        puppet = stage.puppet(VKPULSE_WAIT=30, VKPULSE_TIMING="each")
        puppet.do("submit work 1")
        puppet.end()
    until(lambda: holds(trace, {"work": 2}))
    recorder.terminate()
    finish(recorder)
    report = report_of(trace)
    assert (len(report["processes"]), report["bubbles"], report["devices"][0]["idle_ns"]) == (2, [], 0)


@pytest.mark.parametrize(
    ("connect", "status", "words"),
    [("nonsense", 2, "not an endpoint"), ("99999999", 1, "doctor 99999999"), (None, 1, "no program answered")],
)
def test_record_that_gets_nothing_keeps_the_old_file(stage, connect, status, words):
    (trace := stage.folder / "t.vkp").write_bytes(b"VKPULSE\x1a old")
    recorder = stage.vkpulse("record", "--connect", connect or stage.endpoint, "-o", trace, "--wait", 0.2)
    assert words in finish(recorder, status).splitlines()[-1]
    assert trace.read_bytes() == b"VKPULSE\x1a old"


def test_keys_are_private_and_never_replaced(stage):
    folder = stage.folder / "keys"
    finish(stage.vkpulse("keys", folder))
    made = {path: path.read_bytes() for path in folder.rglob("*.*")}
    assert {path.name for path in made} == {"target.key", "controller.pub", "controller.key", "target.pub"}
    assert {stat.S_IMODE(path.stat().st_mode) for path in made} == {0o600}
    assert "already has keys" in finish(stage.vkpulse("keys", folder), 1)
    assert made == {path: path.read_bytes() for path in folder.rglob("*.*")}


def test_programs_are_listed_until_they_die(stage):
    default = stage.puppet(VKPULSE_LISTEN=None)
    service = stage.puppet(VKPULSE_LISTEN=None, XDG_RUNTIME_DIR=None, HOME=None)
    named, silent = stage.puppet(), stage.puppet(VKPULSE_LISTEN="off")
    listed = {program.pid: program for program in running_programs()}
    assert listed[default.pid].endpoint == f"ipc://{stage.folder}/vkpulse/{default.pid}.sock"
    assert listed[service.pid].command[-1].endswith("puppet.py")
    assert listed[named.pid].endpoint == stage.endpoint
    assert silent.pid not in listed
    assert stat.S_IMODE((stage.folder / "vkpulse").stat().st_mode) == 0o700

    service.end()
    default.process.kill()
    default.process.wait()
    assert not {default.pid, service.pid} & {program.pid for program in running_programs()}
    assert not list((stage.folder / "vkpulse").iterdir())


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
def test_doctor_says_why_a_program_is_not_visible(stage, settings, status, words):
    doctor = stage.vkpulse("doctor", stage.puppet(**settings).pid)
    assert words in " ".join(doctor.stdout.read().split())
    finish(doctor, status)


def test_doctor_on_a_process_without_vulkan_and_on_none(stage):
    process = stage.start([sys.executable, "-c", "input()"])
    assert "not loaded the Vulkan loader" in stage.vkpulse("doctor", process.pid).stdout.read()
    assert "no running process" in stage.vkpulse("doctor", 99999999).stdout.read()
