"""Controllers come, go and stall; the counts stay exact."""

import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from target.live import counts, executed, finish, free_endpoint, reach, report_of, saved, until
from vkpulse.features.profile.analysis import analyse
from vkpulse.target.discovery import status_of
from vkpulse.target.endpoints import private_endpoint
from vkpulse.target.environment import profiling_environment
from vkpulse.target.feed import Feed
from vkpulse.target.recording import Recording

LAYERS_PATIENCE = 10 * 10**9


def resident_megabytes(pid):
    return int(status_of(pid, "VmRSS")[0]) / 1024


def test_late_joiner_gets_names_and_counts_but_no_false_first_execution(processes):
    program = processes.scripted(VKPULSE_TIMING="each")
    program.do("submit early 7")
    program.do("submit steady 5")
    with Feed(processes.endpoint) as feed:
        reach("connected", feed)
        assert executed(feed) == {"early": 7, "steady": 5}
        program.do("submit steady 3")
        program.do("submit late 2")
        until(lambda: executed(feed).get("late") == 2, feed)
        window = analyse(feed.recent(600))
        assert {result.title: result.count for result in window.devices[0].kernels} == {"steady": 3, "late": 2}
        program.process.stdin.close()
        reach("ended", feed)
        report = saved(feed, processes.folder)
    kernels = {kernel["name"]: kernel for kernel in report["kernels"]}
    assert counts(report) == {"early": 7, "steady": 8, "late": 2}
    assert {name: kernel["timed"] for name, kernel in kernels.items()} == {"early": 0, "steady": 3, "late": 2}
    assert [name for name, kernel in kernels.items() if kernel["first_ns"]] == ["late"]
    assert (report["submits"], report["dropped"], report["complete"]) == (17, 0, True)
    assert any("12 of the submits" in warning for warning in report["warnings"])


@pytest.mark.parametrize(
    "scenario",
    [
        "single",
        "exit-handler",
        "reuse 300",
        "threads",
        "devices",
        "instances-in-turn",
        "pass classic inline",
        "batches",
    ],
)
def test_launched_program_streams_all_that_its_file_holds(processes, scenario):
    file = processes.folder / "file.vkp"
    base = processes.runner.environment() | {"VKPULSE_OUTPUT": str(file), "VKPULSE_TIMING": "each"}
    with private_endpoint(base) as (endpoint, environment), Feed(endpoint) as feed:
        with subprocess.Popen(
            processes.runner.command(scenario), env=environment, stdout=subprocess.DEVNULL
        ) as program:
            reach("ended", feed)
        streamed = saved(feed, processes.folder)

    def essence(report):
        kernels = {kernel["id"]: (kernel["name"], kernel["count"], kernel["timed"]) for kernel in report["kernels"]}
        return kernels, report["submits"], report["draws"], report["warnings"], report["complete"]

    assert program.returncode == 0
    assert streamed["kernels"]
    assert essence(streamed) == essence(report_of(file))


def test_submit_that_the_driver_refuses_is_not_counted(processes):
    faulty = profiling_environment(processes.runner.environment(faults=["failing-submit"]))
    with Feed(processes.endpoint) as feed:
        program = processes.start(processes.runner.command("service 0 5"), **faulty, VKPULSE_WAIT=30)
        reach("ended", feed)
        finish(program, 1)
        assert counts(saved(feed, processes.folder)) == {"decode": 2, "infer": 2, "encode": 2}


def test_flood_of_records_is_dropped_rather_than_kept(processes):
    program = processes.scripted()
    with Feed(processes.endpoint) as feed:
        reach("connected", feed)
        program.do("flood work 20")
        memory = resident_megabytes(program.pid)
        program.do("flood work 60")
        assert resident_megabytes(program.pid) - memory < 30
        until(lambda: executed(feed) == {"work": 80}, feed)
        report = saved(feed, processes.folder)
    (kernel,) = report["kernels"]
    assert 0 < kernel["unrecorded"] == report["dropped"] == feed.dropped
    assert kernel["count"] == 80


def test_silent_program_is_lost_and_found_again(processes):
    program = processes.scripted(VKPULSE_LISTEN=(endpoint := free_endpoint()))
    with Feed(endpoint) as feed:
        reach("connected", feed)
        program.do("submit work 3")
        program.process.send_signal(signal.SIGSTOP)
        reach("lost", feed)
        program.process.send_signal(signal.SIGCONT)
        program.do("submit work 4")
        until(lambda: executed(feed) == {"work": 7}, feed)
        assert (feed.state, feed.generation) == ("connected", 1)


def test_program_with_its_own_libzmq_gets_no_second_one(processes):
    program = processes.scripted(LD_PRELOAD="libzmq.so.5")
    program.do("submit work 1")
    with Feed(processes.endpoint) as feed:
        until(lambda: executed(feed) == {"work": 1}, feed)
    assert len(set(re.findall(r"\S*/libzmq\S*", Path(f"/proc/{program.pid}/maps").read_text()))) == 1


def test_stalled_controllers_lose_only_their_own_records(processes):
    program = processes.scripted(VKPULSE_TIMING="each")
    path = processes.folder / "stalled.vkp"
    with (
        Recording(path) as recording,
        Feed(processes.endpoint, sink=recording) as stalls,
        Feed(processes.endpoint) as sleeps,
        Feed(processes.endpoint) as keeps_up,
    ):
        feeds = stalls, sleeps, keeps_up
        reach("connected", *feeds)
        program.do("submit work 10")
        until(lambda: all(executed(feed) == {"work": 10} for feed in feeds), *feeds)
        stalled_at = keeps_up.now
        until(lambda: keeps_up.now > stalled_at + 10**9, keeps_up)
        program.do("submit work 20")
        until(lambda: keeps_up.now > stalled_at + LAYERS_PATIENCE + 2 * 10**9, keeps_up)
        until(lambda: stalls.dropped, stalls, keeps_up)
        program.do("submit work 5")
        program.process.stdin.close()
        reach("ended", stalls, keeps_up)
        assert program.process.wait(60) == 0
        reach("ended", sleeps)
        reports = [report_of(path), saved(sleeps, processes.folder), saved(keeps_up, processes.folder)]

    assert [counts(report) for report in reports] == [{"work": 35}] * 3
    assert [report["complete"] for report in reports] == [False, False, True]
    # The sleeper gets the last five if the layer still held them for the others.
    assert [report["dropped"] for report in reports] in ([20, 20, 0], [20, 25, 0])
    idle = [report["devices"][0]["idle_ns"] for report in reports]
    longest = [report["bubbles"][0]["duration_ns"] for report in reports]
    assert max(idle[0], longest[0]) < LAYERS_PATIENCE < min(idle[2], longest[2])


def test_timing_mode_switches_for_all_controllers(processes):
    program = processes.scripted()
    with Feed(processes.endpoint) as one, Feed(processes.endpoint) as other:
        reach("connected", one, other)
        assert other.timing == "auto"
        one.set_timing("each")
        until(lambda: other.timing == "each", one, other)
        program.do("submit work 500")
        until(lambda: len(other.recent(600).executions.batch) == 500, one, other)
        assert other.recent(600).modes == ["auto", "each"]


def test_trace_file_outlasts_mode_switches_that_fill_its_reserved_space(processes):
    """They are written by a thread that cannot make the file grow."""
    trace = processes.folder / "own.vkp"
    program = processes.scripted(VKPULSE_OUTPUT=str(trace))
    with Feed(processes.endpoint) as feed:
        reach("connected", feed)
        for mode in ("auto", "each") * 1500:
            feed.set_timing(mode)
            feed.poll(0.001)
        feed.set_timing("barriers")
        until(lambda: feed.timing == "barriers", feed)
    program.do("submit work 5")
    report = report_of(trace)
    assert (report["complete"], counts(report)["work"], report["timing"][-1]) == (True, 5, "barriers")


def test_time_advances_while_the_program_is_idle(processes):
    program = processes.scripted()
    with Feed(processes.endpoint) as feed:
        reach("connected", feed)
        program.do("submit work 4")
        until(lambda: executed(feed) == {"work": 4}, feed)
        submitted = feed.recent(600).batches.submitted
        assert 0 < submitted.min() <= submitted.max() <= feed.now
        until(lambda: not len(feed.recent(0.1).batches.submitted), feed)
        assert executed(feed) == {"work": 4}


@pytest.mark.parametrize("default_endpoint", [False, True])
def test_feed_follows_a_program_that_was_killed_and_started_again(processes, default_endpoint):
    settings = {"VKPULSE_LISTEN": None} if default_endpoint else {}
    first = processes.scripted(**settings)
    first.do("submit old 3")
    with Feed(str(first.pid)) as feed:
        reach("connected", feed)
        first.process.kill()
        reach("ended", feed)
        assert not saved(feed, processes.folder)["complete"]
        assert (feed.generation, executed(feed)) == (1, {"old": 3})
        processes.scripted(**settings).do("submit new 2")
        reach("connected", feed)
        assert (feed.generation, executed(feed)) == (2, {"new": 2})


@pytest.mark.parametrize("deed", ["fork", "close-descriptors"])
def test_stream_outlasts_what_daemons_do(processes, deed):
    program = processes.scripted()
    with Feed(processes.endpoint) as before, Feed(processes.endpoint) as after:
        reach("connected", before)
        program.do(deed)
        program.do("submit work 3")
        until(lambda: executed(before) == executed(after) == {"work": 3}, before, after)
    assert (processes.folder / "program").is_socket()
    assert program.end() == []
    assert not (processes.folder / "program").exists()


def test_program_runs_on_when_no_controller_comes(processes):
    assert "no controller came" in finish(processes.start(processes.runner.command("single"), VKPULSE_WAIT=0.1))


def test_link_does_not_keep_a_process_alive_whose_threads_have_ended(processes):
    script = "import ctypes; from vkpulse.gpu.probe import _dispatch; _dispatch({}); ctypes.CDLL(None).pthread_exit(0)"
    finish(processes.start([sys.executable, "-c", script], OPENBLAS_NUM_THREADS=1))
    assert not (processes.folder / "program").exists()
