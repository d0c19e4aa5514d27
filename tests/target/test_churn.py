"""Pipelines and devices can be made without end, and neither the layer nor the live view pays for the old ones."""

import pytest

from support.churn import FAULTS, heap_after, heaps
from target.live import counts, finish, reach, report_of, saved, until
from vkpulse import _decoder
from vkpulse.live.analysis.accumulator import Accumulator
from vkpulse.target.environment import profiling_environment
from vkpulse.target.feed import Feed
from vkpulse.trace.records import listed_records

KEPT = 1024  # The layer forgets this many shaders whenever it has twice as many unused.


# The allowance, in bytes a job, is for the buckets of hash tables, which take thousands of handles to fill.
@pytest.mark.parametrize(
    ("kind", "rounds", "allowance"),
    [("pipelines", [3 * KEPT, 2 * KEPT], 40), ("drawn-pipelines", [3 * KEPT, 2 * KEPT], 80), ("devices", [5, 40], 300)],
)
def test_the_layers_memory_stays_flat(system_runner, kind, rounds, allowance):
    if not (system_runner.programs.folder / "libheap_meter.so").exists():
        pytest.skip("the heap meter needs glibc 2.35")
    # What is kept for controllers has its own bounds.
    environment = profiling_environment(system_runner.environment(faults=FAULTS)) | {"VKPULSE_LISTEN": "off"}
    environment["VKPULSE_DRAWS"] = str(int(kind == "drawn-pipelines"))
    before, after = heaps(system_runner.programs, environment, kind, rounds)
    assert before > 100_000, "the meter does not see the layer"
    assert after - before < allowance * rounds[1]


def start_churn(processes, kind="pipelines", **variables):
    faulty = processes.runner.environment(faults=FAULTS).items() - processes.runner.environment().items()
    return processes.start(processes.runner.command(f"churn {kind}"), **dict(faulty), **variables)


def once_each(jobs):
    return {f"job{job}": 1 for job in range(1, jobs + 1) if job % 4 != 3}


def test_forgotten_kernels_keep_their_counts_and_can_come_back(processes):
    churn = start_churn(processes, VKPULSE_OUTPUT=processes.folder / "t.vkp")
    for jobs in (0, 2 * KEPT + 100):
        heap_after(jobs, churn)
    expected = once_each(2 * KEPT + 100) | {"job0": 2, "lasting": 2}
    with Feed(processes.endpoint) as late:
        reach("connected", late)
        assert counts(saved(late, processes.folder)) == expected
    finish(churn)
    assert counts(report_of(processes.folder / "t.vkp")) == expected


def test_forgotten_graphics_pipelines_keep_their_draws(processes):
    churn = start_churn(processes, "drawn-pipelines", VKPULSE_OUTPUT=processes.folder / "t.vkp", VKPULSE_DRAWS=1)
    heap_after(2 * KEPT + 100, churn)
    finish(churn)
    drawn = [kernel for kernel in report_of(processes.folder / "t.vkp")["kernels"] if kernel["kind"] == "draw"]
    assert {kernel["name"]: kernel["count"] for kernel in drawn} == {
        f"job{job}": 1 for job in range(3, 2 * KEPT + 101, 4)
    }


def test_a_module_is_stored_once_for_all_devices(processes):
    churn = start_churn(processes, "devices", VKPULSE_OUTPUT=processes.folder / "t.vkp")
    heap_after(5, churn)
    finish(churn)
    assert counts(report_of(processes.folder / "t.vkp")) == {"job1": 5, "job0": 1, "lasting": 1}
    assert len(listed_records(_decoder.decode((processes.folder / "t.vkp").read_bytes()))["Module"].rows) == 3


def test_the_live_view_reads_only_the_kernels_that_run_and_loses_no_work(processes):
    churn, accumulator = start_churn(processes, VKPULSE_TIMING="each"), Accumulator()
    heap_after(1100, churn)
    with Feed(processes.endpoint) as feed:
        reach("connected", feed)

        def after(jobs):
            """The table's figures, once the work has settled and left the stretch."""
            heap_after(jobs, churn)
            has_run, trace = False, None
            while not has_run or trace.kernels:
                began = feed.now
                until(lambda began=began: feed.now > began + 500_000_000, feed)
                figures, trace = accumulator.catch_up(feed.recent_work, feed.now, 0.1)
                has_run |= bool(trace.kernels)
            assert any("very many pipelines" in notice for notice in figures.report.notices)
            return {kernel.result.title: kernel.result for kernel in figures.devices[0].kernels}

        accumulator.catch_up(feed.recent_work, feed.now, 0.1)
        until(lambda began=feed.now: feed.now > began + 500_000_000, feed)
        assert {name: result.count for name, result in after(0).items()} == {"job0": 2, "lasting": 2}
        listed = after(400)
        assert len(listed) == 200
        assert 0.5 < sum(result.share for result in listed.values()) < 1
        accumulator.reset()
        assert sorted(result.count for result in after(0).values() if result.count) == [1, 1]
