"""Programs that put a seccomp filter on all their threads, lower their limits, or need to be alone."""

import os
import signal
from pathlib import Path

import pytest

from support.running import run
from target.live import counts, executed, finish, free_endpoint, reach, report_of, saved, until
from vkpulse.errors import VkpulseError
from vkpulse.target.discovery import endpoint_of, programs_on_default_endpoints
from vkpulse.target.feed import Feed

IDLE_THREADS = {"vkpulse", "vkpulse-link"}
TRANSPORTS = pytest.mark.parametrize("transport", ["ipc", "tcp"])


def endpoint_for(processes, transport):
    return processes.endpoint if transport == "ipc" else free_endpoint()


@pytest.mark.parametrize("way", ["run", "variable", "not listening"])
@pytest.mark.parametrize(
    "steps",
    [
        "open work filter work rest work",
        "open work filter labels work close",
        "filter-sockets open work work",
        "open work filter-sockets close open work",
        "open work close unshare open work close alone",
        "open work 0 work close",
        "instance alone " * 30 + "open work work",
    ],
    ids=lambda steps: steps[-45:],
)
def test_program_runs_as_it_does_bare(processes, steps, way):
    bare, trace = processes.runner.bare(f"sandbox {steps}"), processes.folder / "t.vkp"
    if bare.status and not processes.runner.is_lavapipe:
        pytest.skip("the driver fails at this even without the layer")
    command = processes.runner.command(f"sandbox {steps}")
    if way == "run":
        output, errors = (
            launcher := processes.vkpulse("run", "-o", trace, "--", *command, VKPULSE_LISTEN=None)
        ).communicate()
        assert launcher.returncode == 0, errors
        assert f"checksum {bare.checksums[0]}" in output
        assert (counts(report_of(trace)), report_of(trace)["complete"]) == ({"work": steps.count("work")}, True)
    else:
        outcome = run(command, processes.environment(VKPULSE_LISTEN=None if way == "variable" else "off"))
        assert (outcome.status, outcome.checksums) == (0, bare.checksums)
        assert "vkpulse" not in outcome.output


def test_sensors_are_read_no_more_under_a_filter(processes):
    (sensor := processes.folder / "sys/class/devfreq/gpu/cur_freq").parent.mkdir(parents=True)
    sensor.write_text("800000000\n")
    trace = processes.folder / "t.vkp"
    program = processes.sandbox(VKPULSE_SENSORS=processes.folder / "sys", VKPULSE_OUTPUT=trace)
    program.do("open", "work", "rest", "filter")

    def has_noticed():
        program.do("work")
        return any("sandboxed itself, so no sensors" in warning for warning in report_of(trace)["warnings"])

    until(has_noticed)
    program.do("work")
    assert program.end() == []


@TRANSPORTS
@pytest.mark.parametrize(("restriction", "cause"), [("filter", "seccomp filter"), ("0", "to 0,"), ("12", "to 12,")])
def test_controller_of_a_restricted_program_is_told_why_not(processes, transport, restriction, cause):
    program = processes.sandbox(VKPULSE_LISTEN=(endpoint := endpoint_for(processes, transport)))
    program.do("open", "work", restriction)
    with pytest.raises(VkpulseError, match=cause), Feed(endpoint) as feed:
        reach("connected", feed)
    with pytest.raises(VkpulseError, match=cause):
        Feed(str(program.pid))
    program.do("work")
    assert program.end() == []


def test_doctor_names_the_filter(processes):
    program = processes.sandbox()
    program.do("open", "work", "filter")
    until(lambda: not endpoint_of(program.pid))
    assert "seccomp filter" in " ".join(processes.vkpulse("doctor", program.pid).stdout.read().split())


def test_filtered_program_may_be_stopped_and_continued(processes):
    program = processes.sandbox()
    program.do("open", "work", "filter")
    program.process.send_signal(signal.SIGSTOP)
    os.waitpid(program.pid, os.WUNTRACED)
    program.process.send_signal(signal.SIGCONT)
    program.do("work")
    assert program.end() == []


@TRANSPORTS
@pytest.mark.parametrize("restriction", ["filter-sockets", "0", "12"])
def test_restriction_ends_a_connection_and_not_the_program(processes, transport, restriction):
    program = processes.sandbox(VKPULSE_LISTEN=(endpoint := endpoint_for(processes, transport)))
    program.do("open", "work")
    with Feed(endpoint) as feed:
        reach("connected", feed)
        # Between two exchanges: this controller asks for more only when it is polled.
        program.do("rest", restriction, "work")
        reach("ended" if transport == "ipc" else "lost", feed)
    program.do("work", "close")
    assert program.end() == []


def test_zeromq_runs_only_while_a_controller_is_there(processes):
    program = processes.sandbox(VKPULSE_LISTEN=None)
    program.do("open", "work")
    until(lambda: program.threads().keys() == IDLE_THREADS)
    switches = Path(f"/proc/{program.pid}/task/{program.threads()['vkpulse-link']}/status")
    until(lambda: "S (sleeping)" in switches.read_text())
    before = switches.read_text().splitlines()[-2:]
    assert program.pid in [found.pid for found in programs_on_default_endpoints()]
    assert endpoint_of(program.pid) == f"ipc://{processes.folder}/vkpulse/{program.pid}.sock"
    program.do("rest")
    assert switches.read_text().splitlines()[-2:] == before, "discovery woke the thread"
    for expected in (2, 3):
        assert program.threads().keys() == IDLE_THREADS
        with Feed(str(program.pid)) as feed:
            program.do("work")
            until(lambda: executed(feed) == {"work": expected}, feed)  # noqa: B023
        until(lambda: program.threads().keys() == IDLE_THREADS)
    program.do("filter", "work")
    assert program.end() == []


def test_program_that_began_with_a_filter_listens_once_it_is_asked(processes):
    program = processes.sandbox(VKPULSE_LISTEN=None)
    program.do("filter-nothing", "open", "work")
    assert "vkpulse-link" not in program.threads()
    until(lambda: program.threads().keys() == {"vkpulse"})
    with Feed(str(program.pid)) as feed:
        until(lambda: executed(feed) == {"work": 1}, feed)


def test_later_instance_listens_again(processes):
    program = processes.sandbox()
    program.do("open", "work", "close", "alone")
    assert not (processes.folder / "program").exists()
    assert "no Vulkan instance now" in " ".join(processes.vkpulse("doctor", program.pid).stdout.read().split())
    program.do("open", "work")
    with Feed(str(program.pid)) as feed:
        until(lambda: executed(feed) == {"work": 2}, feed)


@TRANSPORTS
def test_recording_goes_on_across_a_time_without_threads(processes, transport):
    endpoint, trace = endpoint_for(processes, transport), processes.folder / "t.vkp"
    recorder = processes.vkpulse("record", "--connect", endpoint, "-o", trace)
    steps = "instance alone open work close unshare rest open work work close alone instance open work close"
    program = processes.start(
        processes.runner.command(f"sandbox {steps}"), VKPULSE_LISTEN=endpoint, VKPULSE_WAIT=60, VKPULSE_TIMING="each"
    )
    assert finish(program) == ""
    assert "lost" not in finish(recorder)
    report = report_of(trace)
    assert (counts(report), report["complete"], report["dropped"]) == ({"work": 4}, True, 0)
    assert sum(kernel["timed"] for kernel in report["kernels"]) == 4


@TRANSPORTS
def test_time_goes_on_without_an_instance_until_the_program_ends(processes, transport):
    program = processes.sandbox(VKPULSE_LISTEN=(endpoint := endpoint_for(processes, transport)))
    program.do("open")
    with Feed(endpoint) as feed:
        reach("connected", feed)
        program.do("work", "close", "alone")
        until(lambda: executed(feed) == {"work": 1}, feed)
        closed_at = feed.now
        until(lambda: feed.now > closed_at + 10**9, feed)
        assert feed.state == "connected"
        program.process.kill()
        reach("ended", feed)
        assert saved(feed, processes.folder)["complete"]


def test_threads_have_neither_the_priority_nor_the_core_of_their_starter(processes):
    program = processes.sandbox()
    program.do("open-in-real-time")
    with Feed(processes.endpoint) as feed:
        reach("connected", feed)
        threads = program.threads()
        assert threads.keys() >= IDLE_THREADS
        for thread in threads.values():
            assert os.sched_getscheduler(thread) == os.SCHED_OTHER
            assert os.sched_getaffinity(thread) == os.sched_getaffinity(program.pid)
