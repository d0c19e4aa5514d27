"""A trace stays small, whole and readable, however long its program runs."""

import pytest

from faults.injection import lines_of_vkpulse
from support.checks import assert_unharmed
from support.records import NUMBERS, streams_in
from support.running import run
from target.live import counts, finish, report_of, until
from vkpulse.trace import open_trace

LIMIT = 1 << 20
SUBMITS = 18_000  # timed in full, they take more than the limit
LONG = f"reuse {SUBMITS}"
TIMED = {"VKPULSE_TIMING": "each", "LP_NUM_THREADS": 0}  # on a busy machine, threads make a submit slower
THINNED = "The trace was thinned to stay within its size limit"


def assert_thinned_but_exact(trace, submits=SUBMITS):
    report = report_of(trace)
    assert trace.stat().st_size <= LIMIT
    assert (report["complete"], report["submits"]) == (True, submits)
    assert counts(report) == {"first": submits, "second": submits}
    assert all(kernel["thinned"] > submits / 10 for kernel in report["kernels"])
    assert any(warning.startswith(THINNED) for warning in report["warnings"])
    return report


def test_repeated_submit_is_written_in_short_records(processes):
    """Their size depends on the times between the calls, so the benchmark has the exact figure."""
    trace = processes.runner.profile("reuse 2000", "auto", variables={"VKPULSE_BUDGET": "0.0001"}).trace
    (records,) = streams_in(trace.read_bytes())
    of_calls = [NUMBERS[name] for name in ("Submit", "Returned", "Seen")]
    others = sum(len(record.to_bytes()) for record in records if record.type not in of_calls)
    assert counts(report_of(trace)) == {"first": 2000, "second": 2000}
    assert trace.stat().st_size - others < 16 * 2000


def test_trace_is_thinned_near_its_limit_and_keeps_counts_and_totals(processes):
    trace = processes.folder / "t.vkp"
    environment = processes.environment(VKPULSE_OUTPUT=trace, **TIMED, VKPULSE_MAX_SIZE="1MiB")
    outcome = run(processes.runner.command(LONG), environment)
    assert_unharmed(outcome, processes.runner.bare(LONG))
    assert lines_of_vkpulse(outcome) == []
    report = assert_thinned_but_exact(trace)
    assert [kernel["total_interval_ns"] for kernel in report["kernels"]] == [None, None]
    assert [path.name for path in processes.folder.glob("*vkp*")] == ["t.vkp"]


def test_trace_takes_at_most_half_of_a_small_disk(processes, disk):
    environment = processes.environment(VKPULSE_OUTPUT=disk.path / "t.vkp", **TIMED)
    outcome = run([*disk.with_room("2m"), *processes.runner.command(LONG)], environment)
    assert (outcome.status, lines_of_vkpulse(outcome)) == (0, [])
    assert_thinned_but_exact(disk.kept / "t.vkp")


def test_trace_is_readable_while_it_is_thinned_and_after_a_kill(processes):
    trace, submits = processes.folder / "t.vkp", [0]
    program = processes.start(
        processes.runner.command("reuse 100000000"), VKPULSE_OUTPUT=trace, **TIMED, VKPULSE_MAX_SIZE="1M"
    )

    def has_grown():
        submits.append(open_trace(trace).kernels[0].executed)
        return submits[-1] > submits[-2]

    until(lambda: trace.exists() and trace.stat().st_size > LIMIT / 4)
    while submits[-1] < SUBMITS:
        until(has_grown)
    program.kill()
    program.wait()
    submits.append(report_of(trace)["submits"])
    assert submits == sorted(submits)
    assert_thinned_but_exact(trace, submits[-1])


def test_trace_that_cannot_be_thinned_ends_at_its_limit_and_says_so(processes):
    trace = processes.folder / "t.vkp"
    (processes.folder / ".t.vkp.thinning").mkdir()
    environment = processes.environment(VKPULSE_OUTPUT=trace, **TIMED, VKPULSE_MAX_SIZE="1M")
    outcome = run(processes.runner.command(LONG), environment)
    assert outcome.status == 0
    (line,) = lines_of_vkpulse(outcome)
    assert "has reached VKPULSE_MAX_SIZE" in line
    report = report_of(trace)
    assert trace.stat().st_size <= LIMIT
    assert not report["complete"]
    assert any("could not be thinned" in warning for warning in report["warnings"])


def test_run_keeps_to_the_size_that_it_is_given(processes):
    trace = processes.folder / "t.vkp"
    options = "--max-size", "1M", "-o", trace
    errors = finish(processes.vkpulse("run", *options, "--", *processes.runner.command(LONG), **TIMED))
    assert "was thinned" in errors
    assert_thinned_but_exact(trace)
    assert [path.name for path in processes.folder.glob("*vkp*")] == ["t.vkp"]


def test_record_keeps_to_the_size_that_it_is_given(processes):
    trace = processes.folder / "t.vkp"
    recorder = processes.vkpulse("record", "--connect", processes.endpoint, "--max-size", "1M", "-o", trace)
    finish(processes.start(processes.runner.command("reuse 8000"), **TIMED, VKPULSE_WAIT=50))
    finish(recorder)
    assert_thinned_but_exact(trace, 8000)


@pytest.mark.parametrize("size", ["100K", "much"])
def test_size_that_is_of_no_use_is_refused(processes, size):
    assert "--max-size" in finish(processes.vkpulse("run", "--max-size", size, "--", "true"), 2)
