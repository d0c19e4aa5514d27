"""Comparisons of runs on a simulated GPU, where the truth is known."""

import io
import random
import zlib
from collections import Counter

import msgspec
import pytest

from support.synthetic import ORIGIN, Synthetic, chain, fields
from vkpulse.features.diff.findings import compare_runs
from vkpulse.features.diff.runs import run_of
from vkpulse.features.diff.text import diff_markdown, print_diff
from vkpulse.gpu.scramble import scramble_shader
from vkpulse.spirv.opcodes import ExecutionMode, Op
from vkpulse.spirv.parser import parse
from vkpulse.trace import read_trace


class Program(Synthetic):
    def declare(self, name, identity, workgroup=64):
        """A kernel whose id does not follow from its name. `work` then takes the id for the name."""
        module = parse(scramble_shader())
        [mode] = (each for each in module.execution_modes if each.opcode == Op.ExecutionMode)
        mode.operands = (mode.operands[0], ExecutionMode.LocalSize, workgroup, 1, 1)
        self.add("Module", module.code(), hash=workgroup)
        self._kernels[identity], hash_ = next(self._ids), zlib.crc32(identity.encode()) << 32
        self.add("Kernel", fields(b"main"), hash=hash_, module=workgroup, id=self._kernels[identity], device=1)
        self.add("Name", name.encode(), hash=hash_)


def run(
    *works, declared=(), submits=24, speed=lambda _: 1, timing=lambda _: "each", together=False, gap=1000, cpu=False
):
    """Each work is the arguments of `Synthetic.work`."""
    program, now = Program(cpu=cpu), 0
    for declaration in declared:
        program.declare(*declaration)
    steps = [program.work(*work) for work in works]
    for index in range(submits):
        now = program.submit(steps if together else chain(*steps), now + gap, timing=timing(index), speed=speed(index))
    return run_of(program.trace())


def kernels(old, new, **options):
    sides = (side if isinstance(side, list) else [side] for side in (old, new))
    return {kernel["name"]: kernel for kernel in msgspec.to_builtins(compare_runs(*sides, **options))["kernels"]}


def test_each_kernel_gets_its_verdict():
    found = kernels(
        run(("a", 100_000), ("b", 100_000), ("c", 100_000), ("gone", 5000)),
        run(("a", 130_000), ("b", 50_000), ("c", 102_000), ("c", 102_000), ("fresh", 5000)),
    )
    assert [(name, kernel["verdict"], kernel["ratio"]) for name, kernel in found.items()] == [
        ("a", "slower", pytest.approx(1.3)),
        ("b", "faster", pytest.approx(0.5)),
        ("fresh", "added", None),
        ("gone", "removed", None),
        ("c", "same", pytest.approx(1.02)),
    ]
    assert found["c"]["count"] == {"old": 24, "new": 48}


def test_the_old_and_new_times_give_the_ratio_beside_them():
    old, new = ([run(("a", takes)) for takes in side] for side in ((10_000, 10_000, 640_000), (80_000,) * 3))
    found = msgspec.to_builtins(compare_runs(old, new))
    (kernel,), busy = found["kernels"], found["totals"]["busy_ns"]
    assert (kernel["time_ns"], kernel["ratio"]) == ({"old": 40_000, "new": 80_000}, pytest.approx(2))
    assert busy["new"] / busy["old"] == pytest.approx(busy["ratio"], rel=1e-4)


@pytest.mark.parametrize(("ratio", "runs", "verdict"), [(0.61, 1, "unclear"), (2, 1, "slower"), (0.61, 3, "faster")])
def test_on_a_cpu_one_run_that_is_evenly_faster_proves_little(ratio, runs, verdict):
    old, new = ([run(("a", round(1e6 * factor)), cpu=True)] * runs for factor in (1, ratio))
    assert kernels(old, new)["a"]["verdict"] == verdict
    assert kernels(old, new, floor=0.2)["a"]["verdict"] != "unclear"


def test_on_a_cpu_a_short_kernel_may_only_have_woken_later():
    old, new = (
        run(("short", 36_000 + later), ("long", takes), cpu=True) for later, takes in ((0, 10**6), (52_000, 2_450_000))
    )
    assert {name: kernel["verdict"] for name, kernel in kernels(old, new).items()} == {
        "short": "unclear",
        "long": "slower",
    }


def interrupted(long, *, cpu=True, pause=0):
    """Every fourth execution of the short kernel waits for the pause."""
    program, now = Program(cpu=cpu), 0
    short, steady = program.work("short", 100_000), program.work("long", long)
    for index in range(32):
        now = program.submit([short._replace(takes=100_000 + pause * (index % 4 == 3))], now + 1000)
        now = program.submit([steady], now + 1000)
    return run_of(program.trace())


@pytest.mark.parametrize("runs", [1, 3])
def test_on_a_cpu_interruptions_of_one_kernel_cast_doubt_on_the_others(runs):
    calm, busy = [interrupted(7_000_000)] * runs, [interrupted(21_000_000, pause=4_000_000)] * runs
    found = kernels(calm, busy)["long"]
    assert (found["verdict"], found["ratio"]) == ("unclear", pytest.approx(3))
    assert kernels(busy, calm)["long"]["verdict"] == "unclear"
    assert compare_runs(busy, calm).warnings[0].startswith("The old side's times are far more uneven")
    # Interruptions make nothing faster, and those that both sides have explain no difference.
    assert kernels([interrupted(63_000_000)] * runs, busy)["long"]["verdict"] == "faster"
    assert kernels([interrupted(7_000_000, pause=4_000_000)] * runs, busy)["long"]["verdict"] == "slower"


def test_on_a_gpu_one_kernel_s_spread_says_nothing_of_another():
    old, new = interrupted(7_000_000, cpu=False), interrupted(21_000_000, cpu=False, pause=4_000_000)
    assert kernels(old, new)["long"]["verdict"] == "slower"


def test_on_a_cpu_the_side_whose_executions_spread_may_have_been_held_up():
    calm = run(("a", 10**6), cpu=True)
    spread = run(("a", 2 * 10**6), cpu=True, submits=48, speed=lambda index: (2, 1, 2 / 3)[index % 3])
    assert kernels(calm, spread)["a"]["verdict"] == "unclear"


def test_on_a_cpu_a_spread_that_both_sides_have_hides_no_change():
    old, new = (
        run(("a", takes), cpu=True, submits=48, speed=lambda index: (2, 1, 2 / 3)[index % 3])
        for takes in (10**6, 3 * 10**6)
    )
    assert kernels(old, new)["a"]["verdict"] == "slower"


def test_the_id_goes_before_the_name_and_the_name_finds_an_edit():
    old = run(("x", 10_000), ("v1", 10_000), declared=[("old name", "x"), ("blur", "v1")])
    new = run(("x", 10_000), ("v2", 20_000), declared=[("new name", "x"), ("blur", "v2")])
    found = {name: (kernel["verdict"], kernel["edited"]) for name, kernel in kernels(old, new).items()}
    assert found == {"new name": ("same", False), "blur": ("slower", True)}


def test_a_name_that_several_share_is_paired_only_by_a_further_clue():
    def two(tag, groups):
        declared = [("gemm", f"{tag}1"), ("gemm", f"{tag}2")]
        return run((f"{tag}1", 10_000, groups[0]), (f"{tag}2", 90_000, groups[1]), declared=declared)

    assert Counter(k["verdict"] for k in kernels(two("a", (8, 8)), two("b", (8, 8))).values()) == {
        "added": 2,
        "removed": 2,
    }
    assert Counter(k["verdict"] for k in kernels(two("a", (8, 72)), two("b", (8, 72))).values()) == {"same": 2}


@pytest.mark.parametrize(("small", "large"), [((8,), (80,)), ((8, (1,)), (8, (10,)))], ids=["grid", "push constant"])
def test_another_mix_of_shapes_is_no_change_in_speed(small, large):
    small, large = ("k", 10_000, *small), ("k", 100_000, *large)
    for new in (run(small, large, large, large), run(large)):
        found = kernels(run(small, small, small, large), new)["k"]
        assert (found["verdict"], found["ratio"]) == ("same", pytest.approx(1))


def test_unlike_shapes_are_not_compared():
    found = kernels(run(("k", 10_000, 8)), run(("k", 100_000, 80)))["k"]
    assert (found["verdict"], found["ratio"]) == ("unclear", None)
    assert {(shape["groups"][0], shape["verdict"]) for shape in found["shapes"]} == {(8, "removed"), (80, "added")}


def test_grids_follow_an_edited_workgroup_size():
    old = run(("a", 10_000, 8), ("a", 20_000, 16), declared=[("k", "a", 64)])
    new = run(("b", 5000, 4), ("b", 10_000, 8), declared=[("k", "b", 128)])
    assert kernels(old, new)["k"]["ratio"] == pytest.approx(0.5)


def test_many_executions_do_not_turn_drift_into_a_verdict():
    works = [("k", 100_000)] * 200
    old = run(*works, submits=200, speed=lambda index: 1 + index / 1000)
    new = run(*works, submits=200, speed=lambda index: 0.9 + index / 1000)
    assert kernels(old, new)["k"]["verdict"] == "unclear"
    assert kernels(run(*works), run(*works, speed=lambda _: 0.97))["k"]["verdict"] == "same"


def test_several_traces_show_how_runs_differ():
    def side(*times):
        return [run(("k", time * 1000)) for time in times]

    assert kernels(side(100), side(120))["k"]["verdict"] == "slower"
    assert kernels(side(100, 125, 90), side(120, 95, 130))["k"]["verdict"] == "unclear"
    assert kernels(side(1000, 1002, 999), side(1031, 1030, 1028))["k"]["verdict"] == "slower"
    assert kernels(side(100), side(103), floor=0.01)["k"]["verdict"] == "slower"


def test_intervals_of_sampled_runs_hold_the_truth():
    def sampled(seed, takes):
        chance = random.Random(seed)
        return run(
            ("k", takes),
            submits=300,
            speed=lambda _: chance.lognormvariate(0, 0.15),
            timing=lambda index: "each" if index < 2 else chance.choices([None, "whole", "barriers"], [80, 10, 10])[0],
        )

    found = [kernels(sampled(seed, 100_000), sampled(seed + 100, 150_000))["k"] for seed in range(12)]
    assert sum(low < 1.5 < high for low, high in (kernel["ratio_interval"] for kernel in found)) >= 11
    assert sum(kernel["verdict"] == "slower" for kernel in found) >= 11


def test_one_execution_gives_no_verdict():
    found = kernels(run(("k", 1000), submits=1), run(("k", 9000), submits=1))["k"]
    assert (found["verdict"], found["ratio_interval"]) == ("unclear", None)


def test_overlapping_kernels_are_compared_by_their_shares():
    old, new = (
        run(("a", takes), ("b", 1000), together=True, timing=lambda _: "barriers") for takes in (50_000, 99_000)
    )
    found = kernels(old, new)["a"]
    assert (found["verdict"], found["shapes"][0]["basis"]) == ("slower", "share")
    assert "work beside it" in found["notes"][0]


def test_only_a_sure_regression_above_the_limit_fails():
    old, new = [run(("a", 100_000), ("b", 100_000))], [run(("a", 130_000), ("b", 103_000))]
    diffs = [compare_runs(old, new, fail_above=limit) for limit in (0, 0.25, 0.35)]
    assert [(diff.regressions, diff.gate.passed) for diff in diffs] == [(["a"], False), (["a"], False), ([], True)]


def gated(old, new, **options):
    return compare_runs(
        *(side if isinstance(side, list) else [side] for side in (old, new)), fail_above=0.05, **options
    )


@pytest.mark.parametrize("cpu", [False, True])
@pytest.mark.parametrize("runs", [1, 3])
def test_slower_total_leads_and_fails_where_no_kernel_explains_it(runs, cpu):
    old = run(("blur", 1_000_000), ("sum", 2000), cpu=cpu)
    new = run(("blur_x", 8_016_000), ("blur_y", 8_016_000), ("sum", 2000), cpu=cpu)
    diff = gated([old] * runs, [new] * runs)
    assert diff.finding.startswith(
        "The run is slower: its GPU work takes 16.0 times as long, in 72 executions against 48."
    )
    assert (diff.totals.busy_ns.verdict, diff.regressions, diff.gate.passed) == ("slower", ["GPU busy time"], False)
    assert "**Failed:** `Surely more than 5% slower: GPU busy time.`" in diff_markdown(diff)
    assert gated([new] * runs, [old] * runs).gate.passed
    assert gated([old] * runs, [new] * runs, kernel="sum").gate.passed


def test_renamed_kernel_that_is_slower_fails_though_the_total_hides_it():
    diff = gated(run(("old", 1000), ("big", 10**6)), run(("<new>", 16_000), ("big", 10**6)))
    assert (diff.totals.busy_ns.verdict, diff.regressions) == ("same", ["<new> (was old)"])
    assert diff_markdown(diff).startswith("**GPU time:** `<new> (was old)` is slower: it takes 16.0 times as long.")
    assert gated(
        run(("a", 1000), ("b", 9000), ("big", 10**6)), run(("c", 9000), ("d", 1000), ("big", 10**6))
    ).gate.passed


@pytest.mark.parametrize(("stalls", "verdict"), [(1, "unclear"), (40, "slower")])
def test_one_stall_does_not_make_the_total_surely_slower_but_many_do(stalls, verdict):
    new = run(("k", 100_000), submits=200, speed=lambda index: 0.01 if index % 5 == 4 and index < 5 * stalls else 1)
    assert gated(run(("k", 100_000), submits=200), new).totals.busy_ns.verdict == verdict


def test_slow_first_execution_does_not_make_the_total_surely_slower():
    new = run(("k", 100_000), speed=lambda index: 1 if index else 0.05)
    assert gated(run(("k", 100_000)), new).gate.passed


def spoiled(spoil):
    program, now = Program(), 0
    work = program.work("k", 100_000)
    for _ in range(24):
        now = program.submit([work], now + 1000)
    return run_of(read_trace(spoil(program) or program.to_bytes()), "new.vkp")


@pytest.mark.parametrize(
    ("new", "reason"),
    [
        (lambda: spoiled(lambda program: program.to_bytes()[:-300]), "new.vkp lacks a part of its run"),
        (lambda: spoiled(lambda program: program.add("Lost", time=ORIGIN + 10**9, device=1)), "lost its device"),
        (lambda: run(("k", 100_000), timing=lambda _: None), "No kernel could be compared: it has no time"),
        (lambda: run(("k", 100_000), submits=1), "too few executions"),
        (lambda: run(("k", 100_000, 16)), "no shape ran on both sides"),
        (lambda: run(("other", 100_000)), "No kernel ran on both sides"),
        (lambda: run(submits=0), "ran no kernel"),
    ],
    ids=["cut off", "lost", "untimed", "once", "other shape", "other name", "empty"],
)
def test_gate_that_could_not_check_fails_and_says_why(new, reason):
    good, bad = run(("k", 100_000)), new()
    for diff in (gated(good, bad), gated(bad, good)):
        assert not diff.gate.passed
        assert "The gate could not check, so it fails." in diff.gate.finding
        assert reason in diff.gate.unchecked[0]
    assert compare_runs([good], [bad]).gate is None


def test_cut_off_old_run_does_not_make_the_new_total_slower():
    diff = gated(spoiled(lambda program: program.to_bytes()[:-2000]), run(("k", 100_000)))
    assert (diff.totals.busy_ns.verdict, diff.regressions) == (None, [])


def test_total_does_not_vouch_for_new_kernels_in_a_run_that_did_less_work():
    diff = gated(run(("a", 100_000), ("k", 100), submits=160), run(("b", 1_600_000), ("k", 100), submits=10))
    assert diff.totals.busy_ns.verdict == "same"
    assert "of the new time could not be compared" in diff.gate.finding


def test_idle_time_is_compared():
    totals = msgspec.to_builtins(compare_runs([run(("k", 9000), gap=97_000)], [run(("k", 9000), gap=197_000)]))[
        "totals"
    ]
    assert (totals["idle_ns"]["old"], totals["idle_ns"]["new"]) == (23 * 100_000, 23 * 200_000)


def test_other_devices_and_timing_modes_are_warned_of():
    old, new = run(("k", 9000)), run(("k", 9000))
    assert compare_runs([old], [new]).warnings == []
    new.trace.gpus[0].name = "Other GPU"
    new.report.modes[:] = ["each"]
    devices, modes = compare_runs([old], [new]).warnings
    assert "Dummy GPU before, Other GPU now" in devices
    assert "auto before, each now" in modes
    assert gated(old, new).gate.unchecked == [devices]


def test_other_clocks_and_temperatures_are_warned_of():
    def measured(megahertz, degrees):
        program = Synthetic()
        work = program.work("solve", 240_000_000)
        for now in range(0, 2_000_000_000, 250_000_000):
            program.submit([work], now)
            for quantity, value in ((0, megahertz * 1_000_000), (2, degrees * 1000)):
                program.add("Reading", time=ORIGIN + now + 120_000_000, device=1, quantity=quantity, value=value)
        return [run_of(program.trace())]

    assert compare_runs(measured(1500, 60), measured(1490, 63)).warnings == []
    clock, heat = compare_runs(measured(1500, 60), measured(900, 85)).warnings
    assert "clock differs" in clock
    assert "60 °C before, 85 °C now" in heat


def test_names_stay_text():
    name = "a|b `x` <img> @all\n\x1b[31m"
    diff = compare_runs([run((name, 10_000))], [run((name, 20_000))])
    assert "| `` a\\|b `x` <img> @all\\n\\x1b[31m `` | 24 | 10.0 µs | 20.0 µs | +100% |" in diff_markdown(diff)
    text = io.StringIO()
    print_diff(diff, text)
    assert "\x1b" not in text.getvalue()
    assert max(map(len, text.getvalue().splitlines())) <= 80
