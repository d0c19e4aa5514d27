"""A dispatch's description is all that it takes to run it."""

import math
import sys
from unittest.mock import Mock

import msgspec
import numpy as np
import pytest

import vkpulse
from cli.shell import Shell
from support.snapshots import SnapshotBuilder
from vkpulse.features.bench.planning import make_plan
from vkpulse.features.bench.settings import Settings
from vkpulse.features.bench.variants import make_variants
from vkpulse.gpu.description import Descriptor, Turn
from vkpulse.gpu.instance import Instance
from vkpulse.gpu.replay import Replayer, device_for
from vkpulse.gpu.snapshot import open_snapshot

REPLAY = """import sys, msgspec, numpy
from vkpulse.gpu.description import Dispatch
from vkpulse.gpu.instance import Instance
from vkpulse.gpu.replay import Replayer, device_for

dispatch = msgspec.json.decode(open("dispatch.json").read(), type=Dispatch)
instance = Instance("test", newest=True)
with device_for([dispatch], instance, instance.find_device(None), robust=False) as device:
    replayer = Replayer(device, [dispatch], lambda each: numpy.arange(each.size // 4, dtype="u4").view("u1"))
    [output] = replayer.run_once(0).values()
print(*output.view("u4"))
"""


def test_a_dispatch_runs_from_its_json_in_another_process(write, tmp_path):
    shader = write(
        "a.comp",
        """layout(binding = 0, r32ui) uniform readonly uimage2D picture;
        layout(set = 1, binding = 2) buffer Data { uint v[]; };
        layout(push_constant) uniform Push { uint scale; };
        layout(constant_id = 7) const uint BIAS = 0;
        void main() { v[ID] += imageLoad(picture, ivec2(ID, 0)).x * scale + BIAS; }""",
    )
    settings = Settings(groups=2, values={"scale": 10}, constants={"BIAS": 5})
    [program] = make_plan(make_variants([shader], settings), settings).programs
    (tmp_path / "dispatch.json").write_bytes(msgspec.json.encode(program.dispatch))
    result = Shell(tmp_path).run(sys.executable, "-c", REPLAY)
    assert result.stdout.split() == [str(11 * n + 5) for n in range(128)], result.stderr


def in_process(dispatch):
    instance = Instance("test", newest=True)
    return device_for([dispatch], instance, instance.find_device(None), robust=False)


def doubling(folder, **fields):
    builder, values = SnapshotBuilder(), np.arange(64, dtype="u4")
    builder.bind(Descriptor.of(builder.resource(values, **fields)))
    source = "layout(binding = 0) buffer Data { uint v[]; }; void main() { v[ID] *= 2; }"
    snapshot = open_snapshot(builder.save(folder / "k.vksnap", source, on_compute_queue=True))
    return snapshot.dispatch, lambda _: values.view("u1")


def test_a_buffer_from_host_memory_gives_the_same_in_either_place(tmp_path):
    dispatch, content = doubling(tmp_path, in_host_memory=True)
    with in_process(dispatch) as device:
        replayer = Replayer(device, [dispatch], content)
        outputs = replayer.run_once(0) | replayer.run_once(replayer.add(dispatch.in_device_memory()))
    found = {resource.in_host_memory: own.view("u4").tolist() for resource, own in outputs.items()}
    assert found == {key: list(range(0, 128, 2)) for key in (True, False)}


@pytest.mark.parametrize(
    ("words", "on_host", "cold"), [(64, True, False), (1 << 16, True, True), (1 << 16, False, False)]
)
def test_much_data_in_host_memory_is_replayed_with_cold_caches(tmp_path, words, on_host, cold):
    builder = SnapshotBuilder()
    builder.bind(Descriptor.of(builder.resource(np.zeros(words, "u4"), in_host_memory=on_host)))
    path = builder.save(tmp_path / "k.vksnap", "layout(binding = 0) buffer D { uint v[]; }; void main() { v[ID] = 0; }")
    assert vkpulse.bench(path, seconds=0.01).cold == cold


@pytest.mark.parametrize(("cure", "last"), [(True, 100), (False, 250)])
def test_a_gpu_that_a_light_load_has_slowed_is_woken_once(monkeypatch, tmp_path, cure, last):
    dispatch, content = doubling(tmp_path)
    monkeypatch.setattr("vkpulse.gpu.device._IDLE_SECONDS", math.inf)
    monkeypatch.setattr("vkpulse.gpu.replay._WAKING_SECONDS", 0.05)
    with in_process(dispatch) as device:
        replayer, clock = Replayer(device, [dispatch], content), {"ns": 100}

        def governed(turns):
            if cure and turns[0].batch > 1:
                clock["ns"] = 100
            return [clock["ns"]]

        monkeypatch.setattr(replayer, "_run", governed)
        monkeypatch.setattr(replayer, "_wake", Mock(wraps=replayer._wake))
        replayer.wakes, times = True, []
        for slowed in (False, False, True, False):
            clock["ns"], device.paused_seconds = 250 if slowed else clock["ns"], 1
            times += replayer.run([Turn(0)])
        assert (times, replayer._wake.call_count) == ([100, 100, last, last], 1)


@pytest.mark.parametrize("fast_ns", [100, 50e6])
def test_a_clock_that_fell_before_the_first_time_is_not_taken_for_the_usual_one(monkeypatch, tmp_path, fast_ns):
    dispatch, content = doubling(tmp_path)
    monkeypatch.setattr("vkpulse.gpu.replay._WAKING_SECONDS", 0.05)
    with in_process(dispatch) as device:
        replayer, clock = Replayer(device, [dispatch], content), {"ns": 5 * fast_ns}

        def governed(turns):
            if turns[0].batch > 1:
                clock["ns"] = fast_ns
            return [clock["ns"]]

        monkeypatch.setattr(replayer, "_run", governed)
        monkeypatch.setattr(type(device), "is_idle", False)
        monkeypatch.setattr(type(device), "is_awake", False)
        replayer.wakes, device.has_idled = True, False
        assert replayer.run([Turn(0)]) == [fast_ns]
        clock["ns"], device.paused_seconds = 5 * fast_ns, 1
        assert replayer.run([Turn(0)]) == [fast_ns]


def test_a_gpu_that_was_idle_is_kept_busy_before_it_is_timed(monkeypatch, tmp_path):
    dispatch, content = doubling(tmp_path)
    monkeypatch.setattr("vkpulse.gpu.device._IDLE_SECONDS", math.inf)
    monkeypatch.setattr("vkpulse.gpu.replay._WAKING_SECONDS", 0.2)
    with in_process(dispatch) as device:
        replayer = Replayer(device, [dispatch], content)
        replayer.wakes, submits = True, []
        replayer.run([Turn(0)])
        monkeypatch.setattr(device, "submit", Mock(wraps=device.submit))
        for device.has_idled in (False, True):
            replayer.run([Turn(0)])
            submits.append(device.submit.call_count)
        assert submits[0] == 1
        assert submits[1] > 2
        assert not device.has_idled
        assert replayer.read(dispatch.resources[0]).view("u4")[1] == 2
