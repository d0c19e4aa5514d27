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
