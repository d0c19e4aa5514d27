import numpy as np
import pytest

from support.synthetic import Synthetic, chain, report_of, text_of
from vkpulse.analysis.intervals import busy_time
from vkpulse.features.profile.analysis import analyse
from vkpulse.trace import read_trace

MS = 1_000_000


def test_busy_time_is_a_union():
    assert busy_time(np.array([0, 2, 3, 20]), np.array([10, 4, 12, 21])) == 13


def test_each_bubble_has_its_cause_and_the_work_on_both_sides():
    program = Synthetic()
    a, b, c, d = (program.work(name, MS) for name in "abcd")
    end = program.submit([a], 0)
    end = program.submit([b], end + 5 * MS - 3000)
    program.submit(chain(c, d)[:-1], end - MS, start=end + 7 * MS, waits=True, barrier=2 * MS)
    found = [(b["duration_ns"], b["cause"], b["before"], b["after"]) for b in report_of(program)["bubbles"]]
    assert found == [(7 * MS, "semaphore", "b", "c"), (5 * MS, "cpu", "a", "b"), (2 * MS, "barrier", "c", "d")]


def test_recurring_short_bubbles_outrank_one_long_one():
    program = Synthetic()
    a, b = program.work("a", MS), program.work("b", MS)
    now = program.submit(chain(a, b), 0)
    for _ in range(20):
        now = program.submit([a], now + MS - 3000)
    program.submit([b], now + 9 * MS - 3000)
    places = [place for place in report_of(program)["device"]["bubble_places"] if not place["in_startup"]]
    assert [(place["after"], place["count"], place["total_ns"]) for place in places[:2]] == [
        ("a", 19, 19 * MS),
        ("b", 1, 9 * MS),
    ]


def test_four_latencies_are_kept_apart():
    program = Synthetic()
    program.submit([program.work("k", 300_000)], 0, start=21_000, seen_after=4000)
    latencies = report_of(program)["device"]["latencies"]
    medians = [latencies[name]["median_ns"] for name in ("call", "queued", "running", "until_seen")]
    assert medians == [1000, 20_000, 300_000, 4000]


def test_barrier_time_leaves_out_the_cost_of_timestamps():
    program = Synthetic()
    program.submit(chain(*[program.work("k", 10_000)] * 11)[:-1], 0, stamp=1500, barrier=700)
    barriers = report_of(program)["device"]["barriers"]
    assert (barriers["count"], barriers["total_ns"]) == (10, 7000)


@pytest.mark.parametrize(("groups", "runs"), [(8, [(100, 99, 2 * MS, 20_000)]), (2000, [])])
def test_only_dispatches_too_small_for_the_gpu_could_win_from_fewer_barriers(groups, runs):
    program = Synthetic(lanes=100_000)
    program.submit(chain(*[program.work("k", 20_000, groups)] * 100), 0)
    found = report_of(program)["device"]["barriers"]["runs"]
    assert [(run["dispatches"], run["barriers"], run["time_ns"], run["without_barriers_ns"]) for run in found] == runs


def test_late_rare_kernel_does_not_prolong_start_up():
    program = Synthetic()
    usual, rare = program.work("usual", MS), program.work("rare", MS)
    ends = [program.submit([rare if index == 80 else usual], 2 * MS * index) for index in range(100)]
    assert report_of(program)["device"]["startup"]["duration_ns"] == ends[0]
    assert report_of(program, start="steady")["named"]["usual"]["count"] == 98


def test_phase_inside_one_long_dispatch_is_all_busy():
    program = Synthetic()
    program.submit([program.work("k", 700 * MS)], 0)
    device = report_of(program, start="300ms", end="400ms")["device"]
    assert (device["busy_ns"], device["idle_ns"]) == (100 * MS, 0)


def test_pause_between_two_processes_is_not_idle_time():
    streams = []
    for began in (0, 1000 * MS):
        program = Synthetic()
        program.submit([program.work("k", MS)], began)
        streams.append(program.to_bytes())
    [device] = analyse(read_trace(b"".join(streams))).devices
    assert (device.usage.busy, device.usage.idle, device.bubbles) == (2 * MS, 0, [])


@pytest.mark.parametrize("heavy_at", [0, 50, 100])
def test_job_that_runs_once_leads_the_finding_and_is_not_called_start_up(heavy_at):
    program = Synthetic()
    tiny, heavy = program.work("tiny", 10_000), program.work("heavy", 600 * MS)
    now = 0
    for index in range(101):
        now = program.submit([heavy if index == heavy_at else tiny], now + 10_000)
    assert "heavy took 100% of the kernel time" in report_of(program)["device"]["finding"]
    assert "pipeline cache" not in text_of(program)
