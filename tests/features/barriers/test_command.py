"""`run --check-barriers` as users meet it: the report, --confirm, the Python call and the exports."""

import dataclasses
import re

import numpy as np
import pytest
from msgspec.structs import replace

import vkpulse
from cli.shell import ONE_DISPATCH, Shell, error_line
from features.barriers import programs as p
from features.barriers.playing import play, played_in, player_command, verdicts_in
from features.barriers.programs import Barrier, Dispatch, Execute, Masks, Place, Program, Record, Submit, Wait
from features.barriers.random_programs import USUAL
from support.drivers import newer_driver
from support.records import BARRIERS_FIXTURE, NUMBERS, streams_in, trace_of
from vkpulse.export import export
from vkpulse.features.barriers.records import Command, read_device
from vkpulse.features.barriers.savings import Costs, savings
from vkpulse.features.barriers.sequence import unroll
from vkpulse.features.barriers.text import _finding
from vkpulse.features.profile.advice import advice
from vkpulse.features.profile.json_report import report_json
from vkpulse.features.profile.results import BarrierRun
from vkpulse.trace import read_trace

A, B, C, D = (Place("spare", slot) for slot in range(4))
# Two chains, one after the other. Only the barrier between them is needless, and the second could start at once.
TWO_CHAINS = [
    *(Dispatch("ones", (A,)), Barrier("first", (USUAL,)), Dispatch("step", (A, B))),
    Barrier("between <b>", (USUAL,)),
    *(
        Dispatch("bump", (C,)),
        Barrier("second", (USUAL._replace(dst_access=p.UNIFORM_READ),)),
        Dispatch("scale", (C, D)),
    ),
]


def looping(commands, submits):
    return Program("loop", [Record("all", commands), *[Submit(("all",)), Wait()] * submits])


def dependencies_of(trace):
    return report_json(vkpulse.analyse(trace))["dependencies"]


def test_run_reports_each_place_and_leaves_the_program_alone(tmp_path):
    shell = Shell(tmp_path)
    command = player_command([looping(TWO_CHAINS, 5)], tmp_path)
    done = shell.vkpulse("run", "--check-barriers", "-o", "t.vkp", "--", *command)
    assert (done.returncode, done.stdout) == (0, shell.run(*command).stdout), done.stderr
    text = " ".join(done.stderr.split())
    assert "5 of 16 barriers are unneeded; 11 are needed." in text
    assert "step → bump in 'between <b>'" in text
    assert "5× ones → step in 'first': read after write of binding 0 (source), 256 B at offset 0." in text
    assert "bump could run beside ones" in text

    found = shell.report("t.vkp")["dependencies"]
    (unneeded,) = found["unneeded"]
    assert (unneeded["earlier"], unneeded["later"], unneeded["count"]) == ("step", "bump", 5)
    assert unneeded["saving_ns"] == found["saving_ns"] >= 0
    assert (found["missing"], found["unknown"], found["confirmed"]) == ([], 0, [])
    assert found["critical_path"]["kernels"] in (["ones", "step"], ["bump", "scale"])
    assert [(move["kernel"], move["beside"], move["count"]) for move in found["moves"]] == [("bump", "ones", 5)]


def test_without_the_flag_nothing_is_recorded_or_claimed(tmp_path):
    shell = Shell(tmp_path)
    assert shell.vkpulse("run", "-o", "t.vkp", "--", *ONE_DISPATCH).returncode == 0
    assert shell.report("t.vkp")["dependencies"] is None


@pytest.mark.parametrize(
    ("options", "remedy"),
    [
        (["--confirm", "--", "true"], "--confirm goes with --check-barriers"),
        (["--check-barriers", "--lines", "k", "--", "true"], "not with --lines or --replace"),
    ],
)
def test_flags_that_do_not_go_together_are_refused(tmp_path, options, remedy):
    assert remedy in error_line(Shell(tmp_path).vkpulse("run", *options), 2)


def test_confirm_leaves_out_barriers_and_harms_no_context(programs, tmp_path):
    """On its own, `shared` needs neither of its barriers. After `before`, the first orders a read after a write."""
    shared = [
        Dispatch("bump", (B,)),
        Barrier("for before", (USUAL,)),
        Execute("inner"),
        Barrier("idle", (USUAL,)),
        Dispatch("bump", (D,)),
    ]
    steps = [
        Record("inner", [Dispatch("step", (A, C))], is_secondary=True),
        Record("before", [Dispatch("bump", (A,))]),
        Record("shared", shared),
        *[Submit(("shared",)), Wait()] * 10,
        *[Submit(("before",)), Submit(("shared",)), Wait()] * 20,
    ]
    program = Program("contexts", steps)
    environment = newer_driver().environment(programs, validate=True)
    shell = Shell(tmp_path)
    command = player_command([program], tmp_path)
    shell.environment = environment | {"XDG_RUNTIME_DIR": str(tmp_path)}
    done = shell.vkpulse("run", "--check-barriers", "--confirm", "-o", "t.vkp", "--", *command)
    bare = play([program], environment, tmp_path)
    assert bare["contexts"].complaints == []
    assert (done.returncode, played_in(done.stdout)) == (0, bare), done.stdout + done.stderr

    (confirmed,) = shell.report("t.vkp")["dependencies"]["confirmed"]
    assert [confirmed[key] for key in ("left_out", "needed_elsewhere", "count", "turns")] == [2, 1, 30, 23]
    assert confirmed["ratio"] > 0
    assert "1 of the barriers that were left out must stay" in " ".join(done.stderr.split())


def test_confirm_asks_again_when_descriptors_change_after_recording(programs, tmp_path):
    commands = [Dispatch("bump", (A,)), Barrier("sometimes", (USUAL,)), Dispatch("bump", (), late_set="late")]
    rounds = [
        each for place in (B, A) for each in (p.Update("late", "bump", (place,)), *[Submit(("all",)), Wait()] * 9)
    ]
    command = player_command([Program("late", [Record("all", commands), *rounds])], tmp_path)
    environment = newer_driver().environment(programs) | {"XDG_RUNTIME_DIR": str(tmp_path)}
    found = vkpulse.check_barriers(command, confirm=True, environment=environment).dependencies
    # All turns were among the first submits, in which the two dispatches are independent.
    assert [(each.left_out, each.needed_elsewhere, each.count, each.turns) for each in found.confirmed] == [
        (1, 1, 8, 5)
    ]
    assert found.unneeded == []


@pytest.mark.quiet
def test_confirm_finds_a_planted_gain(tmp_path):
    """Even on a CPU, so many barriers take tens of times as long as two fills.

    A dispatch would not do: lavapipe hands it to another thread, which on a busy machine waits longer for a core.
    """
    needless = [Barrier("", (Masks(p.COMPUTE, p.WRITE, p.COMPUTE, p.READ),))] * 20_000
    program = looping([p.Fill(A), *needless, p.Fill(B)], 100)
    environment = {"XDG_RUNTIME_DIR": str(tmp_path)}
    result = vkpulse.check_barriers(player_command([program], tmp_path), confirm=True, environment=environment)
    (confirmed,) = result.dependencies.confirmed
    assert (result.status, confirmed.left_out, confirmed.verdict) == (0, 20_000, "faster")


def test_a_saving_of_zero_is_said_in_words(tmp_path):
    commands = [Dispatch("ones", (A,)), Barrier("", (USUAL,)), Dispatch("ones", (B,))]
    found = vkpulse.analyse(checked_trace(commands, tmp_path)).features["barriers"]
    assert _finding(replace(found, saving=0)).endswith("would probably save nothing.")
    assert "would save about 5.00 µs" in _finding(replace(found, saving=5000))


def test_confirm_says_so_if_nothing_ran_often_enough(tmp_path):
    command = player_command([looping(TWO_CHAINS, 2)], tmp_path)
    done = Shell(tmp_path).vkpulse("run", "--check-barriers", "--confirm", "--", *command)
    assert done.returncode == 0
    assert "--confirm measured nothing." in done.stderr


def checked_trace(commands, tmp_path):
    command, environment = player_command([looping(commands, 1)], tmp_path), {"XDG_RUNTIME_DIR": str(tmp_path)}
    vkpulse.check_barriers(command, output=tmp_path / "t.vkp", environment=environment)
    return vkpulse.open_trace(tmp_path / "t.vkp")


def test_a_place_with_barriers_that_must_stay_says_which_can_go_and_shares_its_cost(tmp_path):
    for_a, for_d = (Barrier("", (USUAL._replace(place=place),)) for place in (A, D))
    commands = [
        *(Dispatch("ones", (A,)), for_d, for_d, for_a, for_d, Dispatch("step", (A, B))),
        *(for_d, Dispatch("bump", (C,)), Barrier("", (USUAL,)), Dispatch("bump", (C,))),
        *(for_d, Dispatch("bump", (A._replace(first=9),))),
    ]
    trace = checked_trace(commands, tmp_path)
    found = {(each["earlier"], each["later"]): each["which"] for each in dependencies_of(trace)["unneeded"]}
    assert found == {("ones", "step"): [1, 2, 4], ("step", "bump"): None, ("bump", "bump"): []}
    text = " ".join(Shell(tmp_path).vkpulse("report", "t.vkp").stdout.split())
    assert [
        row for row in ("ones → step 1-2,4 3", "step → bump all 1", "bump → bump varies 1") if row not in text
    ] == []

    # What is measured is the gap that all barriers of a row leave together.
    sequence = unroll(trace, read_device(trace, 0))
    is_barrier, no_time = sequence.kind == Command.BARRIER, np.zeros(len(sequence.kind))
    shares = savings(sequence, Costs(no_time, no_time, barrier=400), is_barrier)[is_barrier]
    assert shares.tolist()[1:] == [100, 100, 100, 100, 400, 400, 400]


def test_on_a_driver_that_may_ignore_a_barrier_without_access_masks_it_replaces_no_other(tmp_path):
    bare = Barrier("bare", (Masks(p.COMPUTE, 0, p.COMPUTE, 0),))
    trace = checked_trace([Dispatch("step", (A, B)), Barrier("full", (USUAL,)), bare, Dispatch("ones", (A,))], tmp_path)
    trace.gpus[0] = dataclasses.replace(trace.gpus[0], is_cpu=False, driver="Mesa 25.0.4")
    assert verdicts_in(dependencies_of(trace))["full"][0] == "unneeded"
    trace.gpus[0] = dataclasses.replace(trace.gpus[0], driver="Mesa 22.3.6")
    verdicts = verdicts_in(dependencies_of(trace))
    assert (verdicts["bare"][0], verdicts["full"][0], verdicts["full"][1]["reason"]) == ("needed", "unknown", "driver")


def test_only_an_unchecked_run_points_to_the_check():
    (device,) = vkpulse.analyse(vkpulse.open_trace(BARRIERS_FIXTURE)).devices
    run = BarrierRun("a", "b", dispatches=9, barriers=8, count=1, time=device.usage.busy, without_barriers=0)
    device = replace(device, period=None)
    for barriers, points in ((device.barriers, False), (replace(device.barriers, checked=False), True)):
        sentences = advice(replace(device, barriers=replace(barriers, runs=[run])))
        assert any("--check-barriers" in each for each in sentences) == points


def test_fixture_has_its_known_verdicts():
    found = dependencies_of(vkpulse.open_trace(BARRIERS_FIXTURE))
    assert [(each["label"], each["count"]) for each in found["unneeded"]] == [("between <b>", 12)]
    assert [(each["left_out"], each["turns"]) for each in found["confirmed"]] == [(1, 8)]
    assert not re.search(rb"(^|[\0 \"=])/[a-z]+/", BARRIERS_FIXTURE.read_bytes())


@pytest.mark.parametrize("lost", ["AccessList", "SyncEvent", "the end"])
def test_with_records_missing_every_barrier_is_unknown(lost):
    (records,) = streams_in(BARRIERS_FIXTURE.read_bytes())
    if lost == "the end":
        data = trace_of([records])[:-100]
    else:
        rows = [row for row, record in enumerate(records) if record.type == NUMBERS[lost]]
        gone = rows[len(rows) // 2 :]
        data = trace_of([[record for row, record in enumerate(records) if row not in gone]])
    found = dependencies_of(read_trace(data))
    assert (found["unneeded"], found["unknown"], found["not_checked"]) == (
        [],
        37,
        "the trace lacks some of their records",
    )


def test_html_draws_the_flows_and_keeps_labels_as_text(tmp_path):
    export(vkpulse.open_trace(BARRIERS_FIXTURE), path := tmp_path / "t.html")
    page = path.read_text()
    (chart,) = re.findall(r'<svg class="flows".*?</svg>', page, re.DOTALL)
    assert re.findall(r"<title>(.*?)</title>", chart) == ["read after write"] * 2
    assert re.findall(r"barrier: (\w+)", chart) == ["needed", "unneeded", "needed"]
    assert "between &lt;b&gt;" in page
    assert "between <b>" not in page
