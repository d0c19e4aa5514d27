"""The timeline, as Perfetto's own trace processor reads it."""

import time

import pytest
from perfetto.protos.perfetto.trace import perfetto_trace_pb2 as pb

from export.trace_processor import TraceProcessor
from export.traces import BLUR, MS, SHARPEN, exported, interface, rhythm, sampled
from support.counted import counted
from support.records import BARRIERS_FIXTURE
from support.synthetic import ORIGIN, Synthetic
from vkpulse.trace import open_trace

SLICES = "slice join track on track.id = slice.track_id"


@pytest.fixture(scope="module")
def processor(browser):
    return TraceProcessor(browser)


@pytest.fixture
def load(processor, tmp_path):
    def load(trace, before=b""):
        assert processor.load(before + exported(trace, tmp_path / "t.pftrace").read_bytes()) == []
        assert processor.query("select name from slice where dur < 0") == []
        return processor.query

    return load


def counter(query, name):
    rows = query(f"select value from counter join track on track.id = track_id where name = '{name}' order by ts")
    return [value for (value,) in rows[:-1]]


def test_each_execution_is_a_slice_at_its_time_on_the_monotonic_clock(load):
    query = load(rhythm().trace())
    starts = [ORIGIN + (submit + 1) * MS + 3000 for submit in range(100)]
    assert query("select ts, dur from slice where name = 'blur' order by ts") == [(ts, BLUR) for ts in starts]
    assert query("select ts, dur from slice where name = 'sharpen' order by ts") == [
        (ts + BLUR, SHARPEN) for ts in starts
    ]
    assert query("select distinct extract_arg(arg_set_id, 'debug.groups_x') from slice where name = 'blur'") == [(8,)]
    assert query("select count(), sum(dur) from slice where name = 'idle: cpu'") == [(99, 99 * 600_000)]
    assert counter(query, "Busy") == pytest.approx([40] * 26, abs=8)


def test_real_program_has_its_thread_its_labels_and_a_flow_for_each_submit(load, system_runner):
    before = time.monotonic_ns()
    profile = system_runner.profile("labels", "each")
    after = time.monotonic_ns()
    query = load(open_trace(profile.trace))
    paths = {
        name: [label for (label,) in query(f"select name from ancestor_slice({row}) order by depth")][1:]
        for row, name in query("select id, name from slice where category = 'dispatch'")
    }
    assert paths["in_inner"] == paths["in_secondary"] == ["frame", "outer", "inner"]
    assert paths["in_outer"] == ["frame", "outer"]
    assert paths["in_spanning"] == ["frame", "spanning"]
    assert paths["unlabelled"] == []

    pid = profile.report["processes"][0]["pid"]
    flows = query(
        "select tid, process.name as program, call.name, batch.category, call.ts as called, batch.ts from flow "
        "join slice call on call.id = slice_out join slice batch on batch.id = slice_in "
        "join thread_track on thread_track.id = call.track_id join thread using (utid) join process using (upid)"
    )
    assert [flow[:4] for flow in flows] == [(pid, "scenarios", "vkQueueSubmit", "batch")] * 3
    assert all(before < called <= began < after for *_, called, began in flows)


def test_untimed_work_is_neither_a_kernel_slice_nor_idle(load):
    query = load(sampled().trace())
    assert query("select count() from slice where name = 'blur'") == [(10,)]
    assert query(f"select distinct slice.name, track.name as track, dur from {SLICES} where category = 'untimed'") == [
        ("in flight: blur + sharpen", "Queue 0 (family 0), not timed", 503_000)
    ]
    assert query("select count() from flow") == [(100,)]
    overlaps = "idle.ts < work.ts + work.dur and work.ts < idle.ts + idle.dur and work.category in ('untimed', 'batch')"
    assert query(f"select count() from slice idle, slice work where idle.category = 'idle' and {overlaps}") == [(0,)]
    means = [
        sum(values) / len(values)
        for values in (counter(query, f"Busy, {name}") for name in ("at least", "estimated", "at most"))
    ]
    assert means == pytest.approx([4, 40, 49.3], abs=1)
    assert counter(query, "Busy") == []


def test_missing_records_are_shown_as_missing(load):
    query = load(rhythm(missing=range(40, 60)).trace())
    assert query("select ts, dur from slice where name = 'not recorded'") == [(ORIGIN + 41 * MS, 20 * MS)]
    assert query("select max(dur) from slice where category = 'idle'") == [(600_000,)]
    assert (min(counter(query, "Busy, at least")), max(counter(query, "Busy, at most"))) == (0, 100)
    assert counter(query, "Busy, estimated") == []
    assert any(
        "20 of the batches were dropped" in name
        for (name,) in query("select name from slice where category = 'warning'")
    )


def test_gpu_without_timestamps_has_only_work_in_flight(load):
    query = load(rhythm(lambda submit: None, bits=0).trace())
    assert query("select count() from slice where category in ('batch', 'dispatch')") == [(0,)]
    assert query("select count() from slice where category = 'untimed'") == [(100,)]
    assert counter(query, "Busy, estimated") == []


def test_kernels_that_share_a_span_share_a_slice_and_batches_may_overlap(load):
    program = Synthetic(period=83.333)
    a, b = program.work("a", 50_000), program.work("b", 20_000)
    for index, timing in enumerate(["barriers", "barriers", "each"]):
        program.submit([a, b, b], MS + index * 10_000, timing=timing)
    query = load(program.trace())
    nested = (
        "select outer_.name as around, inner_.name from slice inner_ join slice outer_ on outer_.id = inner_.parent_id"
    )
    assert query(f"{nested} order by inner_.ts") == [
        *[("batch", "b ×2 + a")] * 2,
        *[("batch, serialised by timing", name) for name in "abb"],
    ]


def test_appended_to_a_system_trace_it_moves_to_that_traces_clock(load):
    asleep = 5_000_000_000
    system = pb.Trace()
    snapshot = system.packet.add(trusted_packet_sequence_id=1).clock_snapshot
    snapshot.primary_trace_clock = pb.BUILTIN_CLOCK_BOOTTIME
    snapshot.clocks.add(clock_id=pb.BUILTIN_CLOCK_BOOTTIME, timestamp=ORIGIN + asleep)
    snapshot.clocks.add(clock_id=pb.BUILTIN_CLOCK_MONOTONIC, timestamp=ORIGIN)
    switches = system.packet.add(trusted_packet_sequence_id=2).ftrace_events
    switches.cpu = 0
    for at, pids in ((MS, {"prev_pid": 0, "next_pid": 42}), (2 * MS, {"prev_pid": 42, "next_pid": 0})):
        switches.event.add(timestamp=ORIGIN + asleep + at, pid=pids["prev_pid"], sched_switch=pids)
    query = load(rhythm(submits=1).trace(), before=system.SerializeToString())
    running = query("select utid, ts from sched join thread using (utid) where tid = 42")
    submits = query("select utid, ts from slice join thread_track on thread_track.id = track_id")
    assert submits == running
    assert [ts for _, ts in submits] == [ORIGIN + asleep + MS]


def test_hostile_names_stay_text(load, hostile):
    names = [name for (name,) in load(open_trace(hostile.trace))("select name from slice where category = 'dispatch'")]
    assert len(set(names)) == 8
    assert all(name.isprintable() for name in names)


def test_trace_without_work_loads(load):
    assert load(Synthetic().trace())("select count() from slice") == [(0,)]


def test_frames_are_slices_with_their_verdict_and_counters(load):
    query = load(interface(serial=True).trace())
    frames = "select name, count() from slice where category = 'frame' group by name"
    assert query(frames) == [("frame (cpu)", 100), ("frame, not wholly recorded", 1)]
    arguments = ", ".join(f"extract_arg(arg_set_id, 'debug.{name}')" for name in ("number", "uploaded", "gpu_ns"))
    assert query(f"select {arguments} from slice where category = 'frame' order by dur desc limit 1") == [
        (51, 8_000_000, 4 * MS)
    ]
    assert counter(query, "Frame time") == pytest.approx([40] * 49 + [100] + [44] * 50, abs=0.01)
    assert counter(query, "Frame GPU time") == [4] * 100
    assert counter(query, "CPU of gui 0") == [90]
    calls = "select slice.name, count() from slice join thread_track on thread_track.id = track_id group by 1"
    assert query(calls) == [("vkQueueSubmit", 101), ("wait for the GPU", 50)]
    assert query("select name from thread where tid = 42") == [("gui",)]
    levels = dict(query("select name, value from counter join track on track.id = track_id"))
    assert [levels[name] for name in ("Memory in heap 0", "Budget of heap 0", "Clock", "Temperature")] == [
        5,
        800,
        800,
        61.5,
    ]


@pytest.mark.parametrize(
    ("how", "name", "arguments"),
    [
        ({"timed": False}, "Frame GPU time, estimated", [("debug.gpu_estimated_ns", 50), ("debug.gpu_ns", 50)]),
        ({"timestamps": False}, "Frame GPU time, at most", [("debug.gpu_at_most_ns", 100)]),
    ],
)
def test_frames_gpu_time_says_when_it_was_not_measured(load, how, name, arguments):
    query = load(interface(**how).trace())
    assert query("select name from track where name like 'Frame GPU%'") == [(name,)]
    assert (
        query("select key, count() from slice join args using (arg_set_id) where key like 'debug.gpu%' group by 1")
        == arguments
    )


def test_real_programs_frames_are_on_the_timeline(load, system_runner):
    profile = system_runner.profile("frames cpu insert 20", "each", variables={"VKPULSE_FRAME_LABEL": "frame*"})
    query = load(open_trace(profile.trace))
    assert query("select count() from slice where category = 'frame'") == [(20,)]
    assert query("select count() from slice where name = 'vkQueueSubmit'") == [(profile.report["submits"],)]


def test_hardware_counters_are_tracks_that_say_where_samples_are_lost(load):
    assert set(map(round, counter(load(counted().trace()), "DRAM reads"))) == {0, 1, 8, 800}
    query = load(counted(lost=(40 * MS, 60 * MS)).trace())
    assert max(counter(query, "Tensor cores busy (0 where not sampled)")) == 70


def test_barrier_check_gives_a_flow_for_each_dependency_between_timed_work(load):
    """Four of the fixture's submits were timed in full. Each has two chains of two dispatches."""
    flows = load(open_trace(BARRIERS_FIXTURE))(
        "select a.name x, b.name y from flow join slice a on a.id = slice_out join slice b on b.id = slice_in "
        "where a.category = 'dispatch' and b.category = 'dispatch' and a.parent_id = b.parent_id"
    )
    assert sorted(flows) == [("bump", "scale")] * 4 + [("ones", "step")] * 4
