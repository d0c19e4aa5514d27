"""The counters behind `vkpulse metrics`, on timings that are known."""

from dataclasses import replace

import pytest

from export.traces import MS, interface, rhythm, sampled
from support.records import SKIPPED_FIXTURE
from support.synthetic import Synthetic
from vkpulse.export.prometheus.kernels import OTHER
from vkpulse.export.prometheus.targets import _read_lines
from vkpulse.export.prometheus.totals import Totals
from vkpulse.export.prometheus.watcher import Reading, Target
from vkpulse.live.analysis.accumulator import STEP, Accumulator
from vkpulse.trace import open_trace

GPU = "Dummy GPU"


def counters(*stretches, most_kernels=32, since=0):
    accumulator, totals = Accumulator(), Totals(most_kernels, since)
    for trace, until in stretches:
        before = totals.counters
        totals.add(accumulator.advance(trace, 0, until + STEP), trace)
        assert all(value >= before.get(series, 0) for series, value in totals.counters.items())
    series = totals.counters | totals.gauges
    return {(name, *(label for label in labels if label != GPU)): value for (name, labels), value in series.items()}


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


def test_kernel_whose_dispatches_are_skipped_is_marked():
    found = counters((open_trace(SKIPPED_FIXTURE), 5000 * MS))
    assert {series[-1]: value for series, value in found.items() if series[0] == "kernel_may_be_skipped"} == {"rare": 1}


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
    executions = executions_in(totals)
    assert (len(executions), executions["late"], executions[OTHER]) == (6, 100, 196)


def executions_in(totals):
    return {key[1]: value for key, value in totals.items() if key[0] == "kernel_executions"}


def seconds_of(*mixes):
    """A program that runs each mix of kernels, given by name and microseconds, ten times in a second of its own."""
    program, stretches, works = Synthetic(), [], {}
    for second, mix in enumerate(mixes):
        works |= {name: program.work(name, takes * 1000) for name, takes in mix.items() if name not in works}
        for submit in range(10):
            program.submit([works[name] for name in mix], (1000 * second + 50 * submit) * MS)
        stretches.append((program.trace(), 1000 * (second + 1) * MS))
    return stretches


def test_restarted_exporter_gives_each_series_its_old_value_or_starts_it_at_zero():
    run = seconds_of({"first": 1, "costly": 900, "a": 1, "b": 1}, *[{"first": 1, "costly": 900, "a": 1}] * 2)
    assert executions_in(counters(*run, most_kernels=2)) == {"first": 30, "costly": 30, OTHER: 40}
    assert executions_in(counters(run[1], most_kernels=2, since=2000 * MS)) == {"first": 20, "costly": 0, OTHER: 0}
    assert executions_in(counters(*run[1:], most_kernels=2, since=2000 * MS)) == {"first": 30, "costly": 10, OTHER: 10}


def test_costlier_kernel_takes_over_a_label_and_never_loses_it_to_a_cheaper_one():
    cheap, both = {"cheap": 50}, {"cheap": 50, "costly": 920}
    assert executions_in(counters(*seconds_of(cheap, *[both] * 6), most_kernels=1)) == {"costly": 20, OTHER: 60}
    assert executions_in(counters(*seconds_of(both, *[cheap] * 8), most_kernels=1)) == {"costly": 10, OTHER: 90}


def test_names_that_are_cut_short_get_the_same_labels_in_any_order():
    one, two = "x" * 90 + "1", "x" * 90 + "2"
    labels = [
        sorted(executions_in(totals := counters(*seconds_of(mix))), key=lambda label: totals["kernel_seconds", label])
        for mix in ({one: 50, two: 920}, {two: 920, one: 50})
    ]
    assert labels[0] == labels[1]
    assert len(labels[0]) == 2


def test_label_follows_a_few_renames():
    run = seconds_of(*[{"k": 10}] * 6)
    for number, (trace, _) in enumerate(run):
        trace.kernels[0].name = f"name {number}"
    assert executions_in(counters(*run[:2])) == {"name 1": 20}
    assert executions_in(counters(*run)) == {"name 3": 60}


def test_new_run_always_shows_as_a_fall():
    target, series = Target("app"), ("submits", ("gpu",))
    scrapes = [(1, 30), (2, 30), (2, 30), (3, 10), (3, 40)]
    assert [target.scrape(Reading(run=run, counters={series: n}))[series] for run, n in scrapes] == [30, 0, 30, 10, 40]


def test_each_frame_counts_once_and_the_gauges_have_the_latest_readings():
    trace = interface().trace()
    totals = counters(*((trace, until * MS) for until in (1000, 2250, 5000)))
    assert [totals["frames", bound] for bound in ("cpu", "gpu", "display", "idle")] == [100, 0, 0, 0]
    assert [totals["frame_seconds", edge] for edge in ("0.036", "0.053", "0.25", "inf")] == [0, 99, 100, 100]
    assert totals["frame_seconds",] == pytest.approx(4.06, rel=0.001)
    assert totals["frame_upload_bytes",] == 8_000_000
    assert (totals["memory_used_bytes", "0"], totals["memory_budget_bytes", "0"]) == (5_000_000, 800_000_000)
    assert (totals["gpu_clock_hertz",], totals["gpu_temperature_celsius",]) == (800_000_000, 61.5)


def test_memory_stays_known_while_the_program_rests():
    working = interface().trace()
    totals = counters((working, 5000 * MS), (replace(working, sensors=None), 9000 * MS))
    assert totals["memory_used_bytes", "0"] == 5_000_000
    assert ("gpu_clock_hertz",) not in totals


def test_list_of_targets_may_have_comments(tmp_path):
    (path := tmp_path / "boards.txt").write_text(
        "# all\r\npanel #2=127.0.0.1:1  # in the hall\r\n\r\n #off=127.0.0.1:2"
    )
    assert _read_lines(path) == ["panel #2=127.0.0.1:1"]
