"""Replacement shaders in every way that programs record and submit, with validation below the layer."""

from collections import Counter

import pytest

from support.cases import CASES
from support.checks import assert_counted_exactly, assert_unharmed
from support.replacing import MIX, run_replaced
from vkpulse.features.lines.substitutes import Probing
from vkpulse.features.replace.substitutes import Replacing
from vkpulse.shaders import Options
from vkpulse.substitution.substitutes import Substitute
from vkpulse.trace import open_trace

DRAWING = ("pass ", "clear-inside")
WITHOUT_DISPATCHES = (*DRAWING, "buffer-copies", "transfer-queue", "image-copies", "copies2")
DISPATCHING = [case for case in CASES if not case.scenario.startswith(WITHOUT_DISPATCHES)]


def trials_of(profile, name):
    return next(kernel.trials for kernel in open_trace(profile.trace).kernels if kernel.name == name)


@pytest.mark.parametrize("case", DISPATCHING, ids=str)
def test_probes_leave_the_program_unharmed_and_its_counts_exact(runner, case):
    profile = run_replaced(runner, case.scenario, Probing())
    assert_unharmed(profile, runner.bare(case.scenario, validate=True))
    assert_counted_exactly(profile, case)
    kernels = [kernel for kernel in profile.report["kernels"] if kernel["kind"] != "draw"]
    measured = [kernel for kernel in kernels if kernel["lines"] or kernel.get("disassembly")]
    assert measured, profile.output
    for kernel in measured:
        (main,) = kernel["functions"]
        assert main["calls"] in {64 * groups for groups in range(1, 9)}
    assert not any(kernel["untouched_because"] for kernel in kernels)


@pytest.mark.parametrize("case", [case for case in CASES if case.scenario.startswith(DRAWING)], ids=str)
def test_so_they_do_in_every_kind_of_render_pass(system_runner, case):
    profile = run_replaced(system_runner, case.scenario, Probing())
    assert_unharmed(profile, system_runner.bare(case.scenario, validate=True))
    assert_counted_exactly(profile, case)
    (pipeline,) = (kernel for kernel in profile.report["kernels"] if kernel["kind"] == "draw")
    assert pipeline["probes"]["invocations"] > 0


@pytest.mark.parametrize("scenario", ["reuse", "rerecord begin one-time", "rerecord reset-pool flagless"])
def test_every_substitute_gets_its_turns_up_to_the_limit(system_runner, scenario):
    name = "first" if scenario == "reuse" else "even"
    trials = trials_of(run_replaced(system_runner, scenario, Probing(trials_per_grid=12), kernel=name), name)
    assert [trial.execution for trial in trials] == list(range(1, 13))
    assert list(Counter(trial.substitute for trial in trials).values()) == [4, 4, 4]


@pytest.mark.parametrize(
    ("scenario", "kernel", "nth"),
    [("reuse", "second", 13), ("rerecord allocate one-time", "odd", 20), ("one-time-secondary", "inner", 4)],
)
def test_nth_execution_is_the_only_trial(system_runner, scenario, kernel, nth):
    profile = run_replaced(system_runner, scenario, Probing(only_one=True), kernel=kernel, nth=nth)
    assert_unharmed(profile, system_runner.bare(scenario, validate=True))
    assert [trial.execution for trial in trials_of(profile, kernel)] == [nth]


def test_lines_are_counted_on_a_queue_without_timestamps(system_runner):
    profile = run_replaced(system_runner, "reuse", Probing(), kernel="first", faults=["no-timestamps"])
    assert_unharmed(profile, system_runner.bare("reuse", validate=True))
    assert {trial.duration for trial in trials_of(profile, "first")} == {None}
    assert profile.kernels["first"]["functions"][0]["calls"] == 8 * 64


def test_without_buffer_addresses_the_kernel_runs_untouched_and_can_still_be_replaced(system_runner):
    bare = system_runner.bare("reuse", validate=True, faults=["vulkan-1.0"])
    probed = run_replaced(system_runner, "reuse", Probing(), faults=["vulkan-1.0"])
    assert_unharmed(probed, bare)
    assert all("buffer addresses" in kernel["untouched_because"][0] for kernel in probed.report["kernels"])

    replaced = run_replaced(system_runner, "reuse", Replacing(MIX, Options()), faults=["vulkan-1.0"])
    assert_unharmed(replaced, bare)
    assert [result["count"] for result in replaced.report["replacements"]] == [18, 18]


def test_a_refused_submit_leaves_no_trial(system_runner):
    profile = run_replaced(system_runner, "service 0 5", Probing(), faults=["failing-submit"])
    assert profile.counts["infer"] == len(trials_of(profile, "infer")) == 2


class Nonsense:
    turns = trials_per_grid = 1

    def substitutes(self, kernel, device):
        return [Substitute("probes", kernel.code, counter_bytes=64, address_words=(len(kernel.code), 0))]


def test_an_answer_that_points_outside_its_code_ends_the_order_not_the_program(system_runner):
    profile = run_replaced(system_runner, "reuse", Nonsense())
    assert_unharmed(profile, system_runner.bare("reuse", validate=True))
    assert trials_of(profile, "first") == []
