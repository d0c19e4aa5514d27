import numpy as np
import pytest

from support.synthetic import Synthetic, report_of

SECOND = 1_000_000_000


def long_run(**clock):
    """Twenty seconds, which is several laps of a 32-bit counter. Returns the trace and the true starts."""
    program = Synthetic(**clock)
    kernel = program.work("k", 1_000_000)
    starts = []
    for at in range(0, 20 * SECOND, SECOND // 10):
        starts.append(at + 20_000)
        program.submit([kernel], at, start=starts[-1], seen_after=30_000)
        program.read_clock(at + SECOND // 20)
    return program.trace(), np.array(starts)


@pytest.mark.parametrize("calibrated", [True, False])
@pytest.mark.parametrize(
    "clock",
    [{}, {"bits": 32, "first_tick": 2**32 - 500_000}, {"bits": 36, "period": 52.083}, {"first_tick": 2**63 + 9}],
    ids=["plain", "32-bit", "slow", "huge"],
)
def test_gpu_times_land_on_the_cpu_clock_despite_drift_and_wraps(clock, calibrated):
    trace, starts = long_run(drift=30e-6, calibrated=calibrated, **clock)
    [gpu] = trace.gpus
    assert gpu.calibrated == calibrated
    assert np.abs(trace.batches.start - starts).max() <= (200 if calibrated else gpu.clock_uncertainty)
    assert gpu.clock_uncertainty <= 30_000
    assert np.abs(trace.executions.duration - 1_000_000).max() < 100


def test_period_that_the_driver_misstates_is_corrected():
    trace, _ = long_run(drift=0.25)
    assert np.abs(trace.executions.duration - 1_000_000).max() < 100


def test_work_that_outlasts_a_lap_of_the_counter_gets_no_time_rather_than_a_wrong_one():
    program = Synthetic(bits=32)
    end = program.submit([program.work("short", 1000)], 0)
    program.submit([program.work("long", 5 * SECOND)], end + 10_000)
    report = report_of(program)
    assert (report["named"]["short"]["median_ns"], report["named"]["long"]["median_ns"]) == (1000, None)
    assert (report["named"]["long"]["count"], report["named"]["long"]["total_ns"]) == (1, None)
    assert "lap of the GPU's counter" in report["warnings"][0]


@pytest.mark.parametrize("calibrated", [True, False])
@pytest.mark.parametrize("waits", [True, False])
@pytest.mark.parametrize("alone", [True, False])
def test_lost_lap_is_never_taken_for_a_late_start(calibrated, waits, alone):
    program = Synthetic(bits=32, calibrated=calibrated)
    end = 0 if alone else program.submit([program.work("short", 1000)], 0)
    program.submit([program.work("long", 5 * SECOND)], end + 10_000, waits=waits)
    long = report_of(program)["named"]["long"]
    assert (long["count"], long["first_ns"], long["median_ns"], long["total_ns"]) == (1, None, None, None)


def test_wait_for_a_semaphore_that_is_shorter_than_a_lap_costs_no_time():
    program = Synthetic(bits=32)
    program.submit([program.work("gated", 1000)], 0, start=3 * SECOND, waits=True)
    assert report_of(program)["named"]["gated"]["total_ns"] == 1000


@pytest.mark.parametrize("calibrated", [True, False])
@pytest.mark.parametrize("clock", [{}, {"bits": 48, "period": 52.083}, {"bits": 32}], ids=["plain", "adreno", "32-bit"])
@pytest.mark.parametrize("asleep", ["restarts", "stops", "restarts-once"])
def test_counter_that_does_not_run_on_while_the_gpu_sleeps_loses_no_work(calibrated, clock, asleep):
    """Twenty bursts of eight queued submits of 10 ms, with 120 ms of sleep after each."""
    program = Synthetic(calibrated=calibrated, **clock)
    kernel, starts = program.work("k", 10_000_000), []
    for burst in range(20):
        at = burst * SECOND // 5
        if asleep == "stops":
            program.stop_counter(50_000_000 if burst else 0)
        elif asleep == "restarts" or burst == 17:
            program.restart_counter(at)
        for index in range(8):
            starts.append(at + 20_000 + index * 10_000_000)
            end = program.submit([kernel], at + index * 2000, start=starts[-1], seen_after=30_000)
        program.read_clock(end + 50_000)
    report = report_of(program)
    assert report["named"]["k"]["total_ns"] == pytest.approx(1_600_000_000, rel=1e-3)
    assert report["device"]["busy_ns"] == pytest.approx(1_600_000_000, rel=1e-3)
    assert np.abs(program.trace().batches.start - starts).max() < 50_000
    assert report["warnings"] == []
