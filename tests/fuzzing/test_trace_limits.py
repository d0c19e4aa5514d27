"""Traces past the limits in docs/limitations.md, and damage that a checksum does not reveal."""

import json
import struct

import pytest

from support.oversized import Repeating, capped
from support.synthetic import ORIGIN, Synthetic, chain, chunk, fields, record, report_of
from vkpulse.errors import VkpulseError
from vkpulse.trace.records import stream_header


@pytest.fixture
def report(tmp_path):
    def reported(data):
        (path := tmp_path / "t.vkp").write_bytes(data)
        return capped("report", path, "--json")

    return reported


def figures(outcome):
    assert outcome.status == 0, outcome.output
    report = json.loads(outcome.output)
    return report["complete"], report["dropped"], sum(kernel["count"] for kernel in report["kernels"])


def refusal(outcome):
    assert (outcome.status, outcome.output.count("\n")) == (1, 1), outcome.output
    return outcome.output


def test_trace_that_unfolds_to_billions_of_steps_is_refused(report):
    program = Repeating()
    for repeats in range(1000, 1300):
        program.batch(repeats)
    assert "unfolds to more than 1073741824 steps" in refusal(report(program.to_bytes()))


def test_trace_that_unfolds_to_billions_of_executions_is_refused(report):
    program = Repeating()
    for _ in range(4000):
        program.batch(100, timed=True)
    assert f"more than {1 << 30} timed executions" in refusal(report(program.to_bytes()))


def test_trace_that_unfolds_far_but_within_the_limit_is_read_whole():
    program = Repeating()
    program.batch(600, timed=True)
    trace = program.trace()
    assert (trace.complete, trace.kernels[0].executed, len(trace.executions.batch)) == (True, 2457601, 2457601)


def test_batch_beyond_its_limit_is_missing(report):
    program = Repeating()
    program.batch(4096)
    program.batch(1)
    assert figures(report(program.to_bytes())) == (False, 1, 4097)


def test_long_batch_that_is_broken_at_its_end_is_parsed_once(report):
    program = Repeating(steps=100_000, broken=True)
    for _ in range(5000):
        program.batch(10)
    assert figures(report(program.to_bytes())) == (False, 5000, 0)


def test_spans_over_millions_of_barriers_are_not_walked(report):
    program = Repeating(steps=100_000, barriers=True)
    for _ in range(12_000):
        program.batch(40, timed=True)
    assert figures(report(program.to_bytes())) == (True, 0, 12_000)


def test_false_chunks_between_good_ones_do_not_each_cost_the_whole_file(report):
    good = chunk(record("Upkeep"))
    body = (good + struct.pack("<II", 4 << 20, 0) + record("Upkeep")) * 200_000
    assert figures(report(stream_header(len(body)) + body)) == (False, 0, 0)


def test_trace_that_needs_more_memory_than_there_is_gives_one_line(report):
    program = Repeating()
    for _ in range(100):
        program.batch(100, timed=True)
    assert "not enough memory" in refusal(report(program.to_bytes()))


def test_analysis_that_runs_out_of_memory_gives_one_line(tmp_path):
    (path := tmp_path / "t.vkp").write_bytes(Synthetic().to_bytes())
    code = "import vkpulse.features.profile.analysis as analysis\nanalysis.analyse = lambda *_: bytes(1 << 30)\n"
    code += "sys.exit(run_command_line(sys.argv[1:]))"
    assert "not enough memory" in refusal(capped("report", path, code=code))


def test_file_larger_than_the_memory_is_read(tmp_path):
    with (path := tmp_path / "t.vkp").open("wb") as file:
        file.write(Synthetic().to_bytes())
        file.truncate(1 << 30)
    assert capped("report", path).status == 0


def test_more_gpus_than_any_machine_has_are_refused():
    program = Synthetic()
    for number in range(1024):
        program.add("Device", fields(b"GPU %d" % number), id=2 + number)
    with pytest.raises(VkpulseError, match="more than 1,024 GPUs"):
        program.trace()


def test_names_are_cut(report):
    program = Synthetic()
    program.submit([program.work("n" * 1_000_000, 1000)], 0)
    program.add("Name", b"_spv" * 250_000 + b"!", hash=5, source=2)
    program.add("Kernel", fields(b"main"), hash=1, module=5, id=7, device=1)
    program.add("Reading", b"\n" * 1_000_000, time=ORIGIN, device=1, quantity=4)
    assert json.loads(report(program.to_bytes()).output)["kernels"][0]["name"] == "n" * 4096


def test_live_view_bears_a_clock_that_jumps_by_years(tmp_path):
    program = Synthetic()
    program.submit([program.work("a", 1000)], 0)
    (path := tmp_path / "t.vkp").write_bytes(program.to_bytes())
    code = """
from vkpulse.live.analysis.accumulator import Accumulator
print(Accumulator().advance(vkpulse.trace.open_trace(sys.argv[1]), 0, 2**57).devices[0].kernels[0].result.count)
"""
    outcome = capped(path, code=code)
    assert (outcome.status, outcome.output) == (0, "1\n")


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_clock_readings_that_all_have_one_time_do_not_make_ticks_take_none():
    program = Synthetic(calibrated=False)
    program.submit([program.work("a", 1000)], 0)
    for tick in range(0, 500_000, 100_000):
        program.add("Clock", time=ORIGIN, tick=tick, device=1)
    assert report_of(program)["named"]["a"]["total_ns"] == 1000


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_work_without_a_grid_that_takes_no_time_gives_no_warning():
    program = Synthetic()
    steps = chain(program.work("small", 1000), program.work("empty", 0, groups=0))
    for index in range(8):
        program.submit(steps, index * 100_000)
    assert report_of(program)["named"]["small"]["total_ns"] == 8000


def test_record_that_overruns_its_chunk_is_damage():
    program = Synthetic()
    program.submit([program.work("a", 1000)], 0)
    submit = record("Submit", bytes(4), time=ORIGIN, queue=10)[:-1]
    program.chunks.append(chunk(record("Upkeep") + submit))
    assert program.trace().notices == ["The trace is damaged: parts of it were skipped."]


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("Submit", {"time": -1, "queue": 10}),
        ("Submit", {"time": ORIGIN + 2**58, "queue": 10}),
        ("Compile", {"time": ORIGIN, "duration": 2**62, "device": 1}),
        ("Upkeep", {"cost": -(2**63)}),
        ("Gap", {"begin": ORIGIN + 1, "end": ORIGIN}),
        ("Counts", {"submits": 2**64 - 1, "device": 1}),
        ("Variant", {"words": 2**20}),
    ],
)
def test_record_with_impossible_values_is_left_out_and_the_report_says_so(name, values):
    program = Synthetic()
    program.submit([program.work("a", 1000)], 0)
    program.add(name, **values)
    report = report_of(program)
    assert (report["complete"], report["submits"], report["named"]["a"]["total_ns"]) == (False, 1, 1000)
    assert program.trace().notices == ["1 of the records had impossible values, and were left out."]
