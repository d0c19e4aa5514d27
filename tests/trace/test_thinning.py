"""Reading a trace that is too large to analyse whole, or only a part of one."""

import io
import re
import struct
from pathlib import Path

import pytest

from features.draws.scene import Scene
from support.records import THINNED_FIXTURE, streams_in, trace_of
from support.synthetic import ORIGIN, Synthetic, chain, chunk, record
from vkpulse import _decoder
from vkpulse.analysis.phase import WHOLE_RUN, Phase
from vkpulse.export import export
from vkpulse.features.diff.findings import compare_runs
from vkpulse.features.diff.runs import run_of
from vkpulse.features.profile.analysis import analyse, open_for_report
from vkpulse.features.profile.findings import cost_sentence, period_finding
from vkpulse.features.profile.json_report import report_json
from vkpulse.features.profile.terminal import print_report
from vkpulse.target.recording import Recording
from vkpulse.trace import open_trace, read_trace
from vkpulse.trace.records import stream_header

SUBMITS = 12_000
EVERY = 100_000
LITTLE = 4_000_000  # of memory: half of what those submits need
RARE_AT = 2000


def long_run(timing=lambda index: "each", **device):
    """Inside a queue label. `a` gets three times as slow after a third of the run, and `rare` runs once."""
    program = Synthetic(**device)
    early, b, rare = program.work("a", 10_000), program.work("b", 20_000), program.work("rare", 5000)
    program.add("QueueLabel", b"training", queue=10, begins=1)
    for index in range(SUBMITS):
        steps = chain(early._replace(takes=30_000 if index >= SUBMITS // 3 else 10_000), b)
        program.submit(steps + chain(rare) * (index == RARE_AT), index * EVERY, timing=timing(index))
    return program


@pytest.fixture(scope="module")
def timed(tmp_path_factory):
    (path := tmp_path_factory.mktemp("timed") / "t.vkp").write_bytes(long_run().to_bytes())
    return path


def reported(trace, phase=WHOLE_RUN):
    report = report_json(analyse(trace, phase))
    return report | {"named": {kernel["name"]: kernel for kernel in report["kernels"]}}


def figures(report, *keys):
    return {name: [kernel[key] for key in keys] for name, kernel in report["named"].items()}


def test_sample_has_the_counts_and_totals_of_the_whole(timed):
    trace = open_trace(timed, memory=LITTLE)
    report = reported(trace)
    assert len(trace.batches.queue) < SUBMITS / 3
    assert (report["complete"], report["submits"]) == (True, SUBMITS)
    assert figures(report, "count", "total_ns") == {
        "a": [SUBMITS, 280_000_000],
        "b": [SUBMITS, 240_000_000],
        "rare": [1, 5000],
    }
    assert report["named"]["a"]["thinned"] == SUBMITS - len(trace.batches.queue)
    assert report["named"]["rare"]["thinned"] == 1
    device = report["devices"][0]
    assert device["busy_ns"] == pytest.approx(520e6, rel=0.01)
    assert device["busy_ns"] + device["idle_ns"] == pytest.approx(SUBMITS * EVERY, rel=0.01)
    (warning,) = report["warnings"]
    assert re.match(
        rf"The trace was thinned to fit into memory: .* {report['named']['a']['thinned']:,} submits", warning
    )


def test_every_view_bears_a_kernel_that_ran_only_in_thinned_time(timed, tmp_path):
    trace = open_trace(timed, memory=LITTLE)
    with (tmp_path / "report").open("w") as text:
        for kernel, full in ((None, False), (None, True), ("rare", False)):
            print_report(analyse(trace, kernel=kernel), text, full=full)
    assert (tmp_path / "report").read_text().count("was thinned") == 3
    assert "was thinned" in " ".join(export(trace, tmp_path / "t.csv"))
    for name in ("t.html", "t.pftrace"):
        export(trace, tmp_path / name)
        assert b"thinned" in (tmp_path / name).read_bytes()


def test_estimates_for_thinned_time_follow_a_program_that_changes(tmp_path):
    (path := tmp_path / "t.vkp").write_bytes(long_run(lambda index: None if index % 10 else "each").to_bytes())
    report = reported(open_trace(path, memory=LITTLE))
    for name, truth in (("a", 280e6), ("b", 240e6)):
        low, high = report["named"][name]["total_interval_ns"]
        assert report["named"][name]["thinned"] > SUBMITS / 2
        assert low <= truth <= high
        assert report["named"][name]["total_ns"] == pytest.approx(truth, rel=0.15)


def test_pauses_in_thinned_time_are_not_taken_for_waits_on_submits(tmp_path):
    program = Synthetic()
    steps = chain(program.work("a", 10_000))
    for index in range(SUBMITS):
        program.submit(steps, index * EVERY + index // 2500 * 10**9)
    (path := tmp_path / "t.vkp").write_bytes(program.to_bytes())
    whole, thinned = (analyse(open_trace(path, memory=memory)) for memory in (10**9, LITTLE))
    truth, device = whole.devices[0], thinned.devices[0]
    assert device.idle_by_cause["cpu"] == pytest.approx(truth.idle_by_cause["cpu"], rel=0.01)
    assert device.round_trips.time == pytest.approx(truth.round_trips.time, rel=0.02)
    assert truth.round_trips.time > 0
    assert "(longest: ≥" in period_finding(thinned, device)
    assert "(longest: 1.00 s" in period_finding(whole, truth)
    assert cost_sentence(thinned).endswith(" that have detail.")
    assert cost_sentence(whole).endswith(" of the run.")


def test_phase_inside_a_gap_is_not_said_to_have_no_work(timed):
    trace = open_trace(timed, memory=LITTLE)
    begin = int(trace.thinned.begin[(trace.thinned.end - trace.thinned.begin).argmax()])
    phase = Phase(f"{begin + 10**6}ns", f"{begin + 3 * 10**6}ns")
    (device,) = reported(trace, phase)["devices"]
    assert device["finding"] == "No GPU work is known in this phase, of which 2.00 ms have no detail."
    assert device["left_out_ns"] == 2 * 10**6
    diff = compare_runs([run_of(open_trace(timed), "old", phase)], [run_of(trace, "new", phase)])
    assert diff.finding == "Nothing could be compared: new shows no kernel, and lacks 2.00 ms."
    assert diff.warnings[0].startswith("new lacks 2.00 ms of this phase")
    diff = compare_runs([run_of(open_trace(timed), "old")], [run_of(trace, "new")])
    assert diff.warnings == ["new was thinned. Its counts are exact, but its totals get no verdict."]


def test_recording_stays_within_its_limit_however_large_the_chunks(timed, tmp_path):
    records = [each[8:] for each in long_run().chunks]  # without their chunks' headers
    largest, step = 0, len(records) // 12
    with Recording(path := tmp_path / "r.vkp", 10**6) as recording:
        recording.begin(ORIGIN)
        for start in range(0, len(records), step):
            recording.write(chunk(b"".join(records[start : start + step])), ORIGIN)
            largest = max(largest, path.stat().st_size)
    assert largest <= 10**6 < timed.stat().st_size / 2
    assert reported(open_trace(path))["named"]["b"]["count"] == SUBMITS


@pytest.mark.parametrize("memory", [10**9, LITTLE])
def test_chunk_that_grows_past_the_end_while_the_file_is_opened_is_read(timed, tmp_path, monkeypatch, memory):
    data, path = timed.read_bytes(), tmp_path / "growing.vkp"
    path.write_bytes(data[:-10])

    class Growing(io.FileIO):
        def seek(self, *where):
            offset = super().seek(*where)
            path.write_bytes(data)
            return offset

    monkeypatch.setattr("vkpulse.trace.reader._opened", Growing)
    report = reported(open_trace(path, memory=memory))
    assert (report["complete"], report["submits"]) == (True, SUBMITS)


def test_device_without_timestamps_keeps_its_counts(tmp_path):
    (path := tmp_path / "t.vkp").write_bytes(long_run(lambda index: None, bits=0).to_bytes())
    report = reported(open_trace(path, memory=LITTLE))
    assert figures(report, "count", "total_ns") == {"a": [SUBMITS, None], "b": [SUBMITS, None], "rare": [1, None]}


def test_pipelines_get_their_part_of_a_thinned_pass(tmp_path):
    (path := tmp_path / "t.vkp").write_bytes(Scene().frames(3000, every=10).to_bytes())
    report = reported(open_trace(path, memory=LITTLE))
    water = report["named"]["water"]
    assert report["named"]["scene"]["count"] == 3000
    assert water["thinned"] > 10_000
    assert (water["count"], water["share"]) == pytest.approx((30_000, 0.48), rel=0.02)
    assert "scaled up" in report["warnings"][0]


def test_queue_label_stays_open_over_thinned_time_and_the_report_says_what_it_lacks(timed):
    trace = open_trace(timed, memory=LITTLE)
    report = reported(trace, Phase(label="training"))
    assert report["named"]["a"]["count"] == len(trace.batches.queue)
    assert any("counts too, leave out" in warning for warning in report["warnings"])


def test_phase_of_a_sampled_trace_has_exact_sums_or_all_its_detail(timed):
    for phase, count, is_thinned in ((Phase("450ms", "500ms"), 500, False), (Phase("400ms"), 8000, True)):
        report = reported(open_trace(timed, *phase.needed, memory=LITTLE), phase)
        assert figures(report, "count", "total_ns")["a"] == [count, count * 30_000]
        assert (report["named"]["a"]["thinned"] > 0, bool(report["warnings"])) == (is_thinned, is_thinned)


def test_refused_calls_and_two_processes_are_counted_as_in_the_whole(timed, tmp_path):
    (records,) = streams_in(timed.read_bytes())
    refusal = struct.pack("<i", -2)
    refused = [
        own._replace(fixed=own.fixed[:12] + refusal) if own.type == 11 and row % 7 == 0 else own
        for row, own in enumerate(records)
    ]
    (path := tmp_path / "t.vkp").write_bytes(trace_of([records, refused]))
    whole, sample = (reported(open_trace(path, memory=memory)) for memory in (None, 2 * LITTLE))
    assert SUBMITS < whole["named"]["a"]["count"] < 2 * SUBMITS
    assert (figures(sample, "count"), sample["submits"]) == (figures(whole, "count"), whole["submits"])


@pytest.mark.parametrize(("size", "are_all_kept"), [(0, True), (10_000, False)])
def test_unknown_records_are_kept_or_their_loss_is_told(timed, tmp_path, size, are_all_kept):
    (records,) = streams_in(timed.read_bytes())
    unknown = records[0]._replace(type=120, fixed=b"1234", tail=bytes(size))
    for row in range(len(records), 1000, -500):
        records.insert(row, unknown)
    (path := tmp_path / "t.vkp").write_bytes(trace_of([records]))
    with path.open("rb") as file:
        (blocks,) = _decoder.thin_file(file.fileno(), path.stat().st_size, LITTLE)
    kept = b"".join(blocks)
    assert (kept.count(unknown.to_bytes()) == records.count(unknown)) == are_all_kept
    assert (b"outgrown their room" not in kept) == are_all_kept


def spread_out(version):
    """A submit every second for 2,000 s. Each has a stretch, filled by a record of detail that no reader knows."""
    program, filler = Synthetic(), chunk(struct.pack("<HHI", 49, 4, 1 << 15) + bytes(4 + (1 << 15)))
    work = program.work("a", 10_000)
    for second in range(2000):
        if second % 100 == 0:
            program.forget_command_lists()
        if version == 2:
            program.add("Mark", time=ORIGIN + second * 10**9, number=second + 1, definitions=int(second > 500))
        if second == 500:
            work = program.work("late", 30_000)
        program.submit([work], second * 10**9)
        program.chunks.append(filler)
    program.chunks.append(chunk(record("ProcessState", pid=42, state=3, code=6, is_command=1)))
    body = b"".join(program.chunks)
    return stream_header(len(body), version=version) + body


def bytes_read():
    return int(Path("/proc/self/io").read_text().split()[1])


@pytest.mark.parametrize(("version", "start", "name"), [(1, 100, "a"), (2, 100, "a"), (2, 1900, "late")])
def test_phase_reads_only_what_it_needs(tmp_path, version, start, name):
    (path := tmp_path / "t.vkp").write_bytes(spread_out(version))
    phase, before = Phase(f"{start}s", f"{start + 20}s"), bytes_read()
    trace = open_for_report(path, phase)
    assert bytes_read() - before < path.stat().st_size / 2
    path.unlink()
    report = reported(trace, phase)
    assert (figures(report, "count", "timed"), report["complete"], report["warnings"]) == ({name: [20, 20]}, True, [])
    assert trace.failures == ["its command was killed by SIGABRT"]
    assert run_of(trace, phase=phase).is_whole


def test_fixture_has_what_a_reader_written_from_the_page_finds():
    (records,) = streams_in(data := THINNED_FIXTURE.read_bytes())
    submits = sum(own.type == 10 for own in records)
    thinned = sum(struct.unpack_from("<IQQ", own.tail)[2] for own in records if own.type == 111 and own.tail)
    report = reported(read_trace(data))
    assert min(submits, thinned) > 100
    assert figures(report, "count", "thinned") == {name: [submits + thinned, thinned] for name in ("first", "second")}
    assert report == reported(read_trace(trace_of([records])))
    assert not re.search(rb"(^|[\0 \"=])/[a-z]{2,}/", data)
