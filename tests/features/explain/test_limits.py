"""The limit and the gains, for made-up GPUs. No device is needed."""

from types import SimpleNamespace

import pytest

from vkpulse.executables import Executable, Statistic
from vkpulse.features.explain.findings import (
    Suspect,
    gain_of,
    harmless_kinds,
    proven_bound,
    register_pressure,
    time_on_bus,
)
from vkpulse.features.explain.investigation import subgroup_size
from vkpulse.features.explain.limits import Demand, Load, classify
from vkpulse.features.explain.results import Footprint, Roofs
from vkpulse.features.explain.session import in_program
from vkpulse.features.registers.analysis import resources_of

MIB = 1 << 20


def gpu(memory, flops, caches, launch_ns, filling, **others):
    return Roofs(
        bytes_per_second=memory,
        flops_per_second=flops,
        cache_bytes_per_second=flops / 2,
        shared_bytes_per_second=flops / 2,
        by_footprint=[(16384, flops / 2), *((MIB << step, caches.get(1 << step, memory)) for step in range(9))],
        operations_per_second={"fp32": flops, "integer": flops / 4, "special": flops / 16, **others},
        launch_ns=launch_ns,
        filling_invocations=filling,
    )


# Invented figures: a fast GPU for servers, and a desktop one with a large cache. No card was measured for them.
SERVER = gpu(3e12, 6e13, dict.fromkeys((1, 2, 4, 8, 16), 5.5e12), 2300, 68_000, matrix=6e14)
DESKTOP = gpu(4.8e11, 1.6e13, dict.fromkeys((1, 2, 4, 8, 16, 32, 64), 1.6e12), 1500, 19_000)


def streaming(time_us, read, written=0, *, requested=None, **others):
    requested = requested or read + written
    fields = {"empty_ns": 2300, "cache": Load(read + written, read + written, requested)} | others
    footprint = Footprint(read, written, read + written, True)
    return Demand(time_ns=1000 * time_us, footprint=footprint, requested_bytes=requested, **fields)


def computing(time_us, kind="fp32", operations=6e10, active=1.0):
    load = Load(operations, operations, operations * active)
    return Demand(time_ns=1000 * time_us, empty_ns=4000, arithmetic={kind: load})


def suspect(kind, **fields):
    return Suspect(kind, None, "", "", **fields)


@pytest.mark.parametrize(
    ("demand", "roofs", "bound", "unit", "share", "at_roof"),
    [
        (streaming(190, 256 * MIB, 256 * MIB), SERVER, "bandwidth", "memory", 0.94, True),
        (streaming(260, 256 * MIB, 256 * MIB), SERVER, "bandwidth", "memory", 0.69, False),
        (streaming(360, 256 * MIB, 256 * MIB), SERVER, "latency", "memory", 0.5, False),
        (streaming(760, 2048 * MIB, requested=256 * MIB), SERVER, "bandwidth", "memory", 0.94, False),
        (streaming(11.6, 9_400_000, cold=True), SERVER, "latency", "memory", 0.27, False),
        (streaming(11.6, 9_400_000), SERVER, "latency", "cache", 0.15, False),
        (streaming(2.6, 4096), SERVER, "launch", "launch", 0.88, False),
        # Like ncnn's small layers, these only launch and wait. The larger part is named.
        (streaming(4.4, MIB), SERVER, "launch", "launch", 0.52, False),
        (streaming(5, MIB), SERVER, "latency", "cache", 0.04, False),
        # Starting its many workgroups takes long, but the memory takes longer.
        (streaming(190, 256 * MIB, 256 * MIB, empty_ns=160_000), SERVER, "bandwidth", "memory", 0.94, True),
        # Both take about as long, so removing either would win nothing.
        (streaming(30, 48 * MIB, cold=True, empty_ns=19_000), SERVER, "bandwidth", "memory", 0.56, False),
        # Some of what was counted cannot have run, so how near the rest is to the roof is unknown.
        (computing(600), SERVER, "arithmetic", "fp32", 1.67, False),
        # Far beyond its memory's rate, and still not at the roof of its large cache.
        (streaming(32, 32 * MIB), DESKTOP, "bandwidth", "cache", 0.66, False),
        (computing(1100), SERVER, "arithmetic", "fp32", 0.91, True),
        (computing(1100, active=1 / 32), SERVER, "arithmetic", "fp32", 0.91, False),
        (computing(120, "matrix"), SERVER, "arithmetic", "matrix", 0.83, True),
        (computing(20_000), SERVER, "latency", "fp32", 0.05, False),
        (
            Demand(time_ns=1e6, empty_ns=3000, shared=Load(2.8e10, 2.8e10, 1e9)),
            SERVER,
            "shared-memory",
            "shared memory",
            0.93,
            False,
        ),
    ],
)
def test_the_limit(demand, roofs, bound, unit, share, at_roof):
    verdict = classify(demand, roofs)
    assert (verdict.bound, verdict.limit.unit, verdict.at_roof) == (bound, unit, at_roof)
    assert verdict.limit.share == pytest.approx(share, abs=0.006)


@pytest.mark.parametrize(
    "demand",
    [
        computing(100),  # ten times what the GPU can do, so the compiler has removed most of it
        computing(20_000, "integer-matrix"),  # which has no roof
        streaming(400, MIB, unplaced_bytes=1024 * MIB),
        Demand(time_ns=1e6, empty_ns=3000, arithmetic={"integer": Load(1e9, 1.4e10, 1e9)}),
    ],
)
def test_what_the_counts_cannot_tell_is_unclear(demand):
    verdict = classify(demand, SERVER)
    assert (verdict.bound, verdict.at_roof) == ("unclear", False)


def test_counts_beyond_the_roof_are_reported_as_they_are():
    limit = classify(computing(100), SERVER).limit
    assert (limit.unit, limit.share) == ("fp32", pytest.approx(10))


@pytest.mark.parametrize(
    ("workgroup", "started", "reported", "lanes"),
    [(32, 32, 64, 64), (32, 32, 32, 32), (1, 1, None, 32), (96, 48, None, 64), (256, 32, 64, 32)],
)
def test_the_subgroup_size_where_the_driver_chooses(workgroup, started, reported, lanes):
    dispatch = SimpleNamespace(subgroup_size=0, workgroup_size=(workgroup, 1, 1))
    executables = [SimpleNamespace(subgroup_size=reported)] if reported else []
    assert subgroup_size(dispatch, started, executables, SimpleNamespace(narrowest_subgroup=32)) == lanes


def test_host_memory_is_the_limit_where_the_same_kernel_is_much_faster_without():
    assert time_on_bus([suspect("host-memory", experiment=1.8), suspect("uncoalesced", experiment=4.0)]) == 0
    on_bus = time_on_bus([suspect("host-memory", experiment=20.0)])
    verdict = classify(streaming(380, 12 * MIB, 12 * MIB, on_bus=on_bus), SERVER)
    assert (verdict.bound, verdict.limit.unit, verdict.limit.share) == ("bandwidth", "bus", 0.95)
    assert not verdict.at_roof
    assert not verdict.is_cached


def test_conflicts_whose_removal_wins_nothing_are_no_limit():
    """As in a convolution of ncnn's, whose array NVIDIA's driver pads."""
    tried = [suspect("bank-conflict", experiment=1.0), suspect("uncoalesced", experiment=1.0), suspect("uncoalesced")]
    assert [harmless_kinds(tried, on_cpu=each) for each in (False, True)] == [{"bank-conflict"}, set()]
    counted = Load(2.2e9, 2.2e9, 1.5e9)
    demands = (Demand(time_ns=91_000, empty_ns=13_000, shared=own) for own in (counted, counted.without_waste()))
    assert [classify(each, SERVER).bound for each in demands] == ["shared-memory", "unclear"]


def test_a_decisive_experiment_names_the_limit():
    assert proven_bound([suspect("uncoalesced", experiment=1.3), suspect("divergence")]) is None
    proven = proven_bound([suspect("uncoalesced", experiment=4.0), suspect("bank-conflict", experiment=1.6)])
    verdict = classify(streaming(800, 256 * MIB, 256 * MIB, proven=proven), SERVER)
    assert (verdict.bound, verdict.limit.unit) == ("bandwidth", "memory")


@pytest.mark.parametrize(
    ("found", "demand", "gain"),
    [
        (suspect("uncoalesced", experiment=3.0, is_sure=False), streaming(190, 512 * MIB), 3),
        (suspect("uncoalesced", experiment=1.05, most_gain=8), streaming(900, 512 * MIB), None),
        (suspect("uncoalesced", most_gain=9), streaming(760, 2048 * MIB, requested=256 * MIB), 8.28),
        (suspect("uncoalesced", most_gain=9, is_sure=False), streaming(760, 2048 * MIB, requested=256 * MIB), None),
        (suspect("uncoalesced", most_gain=8), computing(1500), None),
        (suspect("divergence", most_gain=2), streaming(190, 512 * MIB), None),
        (suspect("divergence", most_gain=4), computing(1100, active=0.25), 3.98),
        (suspect("idle-lanes", most_gain=32), streaming(2.6, 4096), None),
        (suspect("idle-lanes", most_gain=32), streaming(700, 8 * MIB, empty_ns=650_000), 29.04),
        (suspect("small-grid"), streaming(2.6, 4096), None),
        (suspect("small-grid"), computing(20_000), 19.95),
        (suspect("occupancy", most_gain=4), computing(1500), None),
        (suspect("occupancy", most_gain=4), computing(20_000), 4),
        (suspect("spills"), computing(1100), None),
    ],
)
def test_a_suspect_is_a_finding_only_where_it_costs_time(found, demand, gain):
    assert gain_of(found, classify(demand, SERVER), on_cpu=False) == (gain and pytest.approx(gain, abs=0.01))


@pytest.mark.parametrize(
    ("device", "lanes", "statistics", "kinds", "advice"),
    [
        ("NVIDIA H100", 32, {"Register Count": 32, "Local Memory Size": 2**36}, [], ""),
        ("NVIDIA H100", 32, {"Register Count": 200}, ["occupancy"], "at most 168 registers, and 12 will fit"),
        ("NVIDIA H100", 32, {"Register Count": 32, "Local Memory Size": 2**36 + 2048}, ["spills"], "fewer values"),
        (
            "RADV NAVI21",
            32,
            {"VGPRs": 256, "Spilled VGPRs": 9, "Subgroups per SIMD": 4},
            ["spills", "occupancy"],
            "192",
        ),
    ],
)
def test_occupancy_and_spills_come_from_the_drivers_statistics(device, lanes, statistics, kinds, advice):
    executable = Executable(
        "cs", "", 32, lanes, tuple(Statistic(name, "", value) for name, value in statistics.items())
    )
    found = list(register_pressure(resources_of([executable], device, (128, 1, 1)), None))
    assert [each.kind for each in found] == kinds
    assert all(advice in each.advice for each in found[-1:])


@pytest.mark.parametrize(
    ("replay_ns", "cold", "remark"),
    [
        (89_000, False, "86.6 µs."),
        (40_000, False, "try --cold."),
        (223_000, False, "its clock low"),
        (150_000, True, "cached"),
    ],
)
def test_a_replay_that_is_far_from_the_programs_time_says_so(replay_ns, cold, remark):
    note = in_program(86_600, SimpleNamespace(median_ns=replay_ns, cold=cold, on_cpu=False))
    assert remark in note
    assert note.endswith("86.6 µs.") == (replay_ns == 89_000)
