"""The counters behind `vkpulse metrics`, on timings that are known."""

import pytest

from exports.traces import MS, rhythm, sampled
from support.synthetic import Synthetic
from vkpulse.analysis.live import STEP, Accumulator
from vkpulse.metrics.totals import OTHER, Totals

GPU = "Paper GPU"


def counters(*stretches, most_kernels=32):
    accumulator, totals = Accumulator(), Totals(most_kernels)
    for trace, until in stretches:
        before = dict(totals.counters)
        totals.add(accumulator.advance(trace, 0, until + STEP))
        assert all(totals.counters[series] >= value for series, value in before.items())
    return {(name, *labels[1:]): value for (name, labels), value in totals.counters.items() if labels[0] == GPU}


@pytest.mark.parametrize(
    ("program", "basis", "busy", "timed"),
    [
        (lambda: rhythm(submits=2300), "measured", 0.8, 1999),
        (lambda: sampled(submits=2300), "estimated", 0.8, 200),
        (lambda: rhythm(lambda submit: None, submits=2300, bits=0), "in_flight", 1.006, 0),
    ],
    ids=["measured", "estimated", "in_flight"],
)
def test_busy_time_says_what_it_rests_on(program, basis, busy, timed):
    trace = program().trace()
    totals = counters((trace, 1000 * MS), (trace, 2000 * MS))
    assert totals["gpu_observed_seconds",] == 2
    assert {key[1]: value for key, value in totals.items() if key[0] == "gpu_busy_seconds" and value} == {
        basis: pytest.approx(busy, rel=0.01)
    }
    assert totals["kernel_timed_executions", "blur"] == timed
    assert totals.get(("kernel_seconds", "blur")) == (pytest.approx(0.6, rel=0.01) if timed else None)


def test_missing_records_are_not_idle_time():
    totals = counters((rhythm(submits=2300, missing=range(600, 1400)).trace(), 2000 * MS))
    assert totals["gpu_observed_seconds",] == 1
    assert totals["gpu_busy_seconds", "measured"] == pytest.approx(0.4, rel=0.01)


def test_costly_kernel_gets_a_label_after_many_cheap_ones_and_nothing_is_lost():
    program = Synthetic()
    program.submit([program.work(f"setup{index}", 1000) for index in range(200)], MS)
    early, late = program.trace(), program.work("late", 500_000)
    for submit in range(100):
        program.submit([late], (1000 + submit) * MS)
    totals = counters((early, 500 * MS), (program.trace(), 2000 * MS), most_kernels=8)
    executions = {key[1]: value for key, value in totals.items() if key[0] == "kernel_executions"}
    assert (len(executions), executions["late"], executions[OTHER]) == (6, 100, 196)
