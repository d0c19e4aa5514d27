"""The rules of docs/internals/vulkan-rules.md that no other test shows."""

import pytest

from support.checks import assert_unharmed
from support.replacing import MIX, run_replaced
from support.running import TIMING_MODES
from vkpulse.features.lines.substitutes import Probing
from vkpulse.features.replace.substitutes import Replacing
from vkpulse.shaders import Options
from vkpulse.trace import open_trace

EVERYTHING = {"VKPULSE_LINES": "1", "VKPULSE_ISA": "1", "VKPULSE_GEOMETRY": "1"}


@pytest.fixture
def lavapipe(runner):
    if not runner.is_lavapipe:
        pytest.skip("the scenario relies on what lavapipe ignores, or on how it allocates")
    return runner


def trials_by_kernel(profile):
    return {kernel.name: len(kernel.trials) for kernel in open_trace(profile.trace).kernels}


def only_pass(profile):
    (drawn,) = profile.report["geometry"]["passes"]
    return drawn


def test_commands_of_extensions_that_the_layer_added_stay_absent(runner):
    assert_unharmed(runner.profile("absent-commands", "each", variables=EVERYTHING), runner.bare("absent-commands"))


def test_layer_lists_its_one_extension_under_its_own_name(runner):
    assert [int(checksum, 16) for checksum in runner.profile("extensions-of-layer", "auto").checksums] == [1]


def test_programs_allocator_serves_none_of_the_objects_for_timing(lavapipe):
    profile = lavapipe.profile("own-allocator", "each", validate=True)
    assert_unharmed(profile, lavapipe.bare("own-allocator", validate=True))
    assert profile.kernels["allocated"]["timed"] == 3


# lavapipe takes a few of their parts from the device's allocator, whichever it is given.
def test_substitutes_run_on_a_device_with_an_allocator(lavapipe):
    profile = run_replaced(lavapipe, "own-allocator", Probing())
    assert (profile.status, profile.complaints) == (0, set()), profile.output
    assert trials_by_kernel(profile) == {"allocated": 3}


@pytest.mark.parametrize("what", ["barrier", "event", "secondary-event", "query"])
def test_nothing_is_recorded_after_a_last_command_that_matters(lavapipe, what):
    scenario = f"last-command {what}"
    profile = lavapipe.profile(scenario, "each", validate=True, faults=["count"])
    assert_unharmed(profile, lavapipe.bare(scenario, validate=True, faults=["count"]))
    assert profile.kernels["last"]["timed"] == 1
    # A buffer that runs once copies its own results at its end. Where it must not, one of the layer's does.
    programs_buffers = 2 if what == "secondary-event" else 1
    assert profile.calls["vkBeginCommandBuffer"] - programs_buffers == (0 if what == "barrier" else 1)


def test_dispatches_that_may_be_skipped_are_counted_but_never_replaced(runner):
    profile = run_replaced(runner, "conditional", Replacing(MIX, Options()))
    assert_unharmed(profile, runner.bare("conditional", validate=True))
    assert profile.counts == {"skipped": 6, "plain": 3}
    assert trials_by_kernel(profile) == {"skipped": 0, "plain": 3}
    assert any("conditional rendering" in notice for notice in open_trace(profile.trace).notices)


def test_vertices_of_a_skipped_draw_are_not_counted(lavapipe):
    scenario = "geometry one-skipped"
    measured = lavapipe.profile(scenario, "auto", validate=True, variables=EVERYTHING)
    assert_unharmed(measured, lavapipe.bare(scenario, validate=True))
    recorded = lavapipe.profile(scenario, "auto", faults=["no-statistics"], variables=EVERYTHING)
    assert [(drawn["vertices"], drawn["at_least"]) for drawn in map(only_pass, (measured, recorded))] == [
        (12, False),
        (12, True),
    ]


def test_threads_may_execute_one_secondary_at_once(system_runner):
    validate = not system_runner.driver.has_old_validation
    profile = run_replaced(system_runner, "secondary-on-threads", Probing(), validate=validate)
    assert_unharmed(profile, system_runner.bare("secondary-on-threads", validate=validate))
    assert profile.counts == trials_by_kernel(profile) == {"shared": 4}


@pytest.mark.parametrize("scenario", ["protected-work", "two-gpus", "geometry two-gpus"])
def test_protected_work_and_groups_of_gpus_get_no_queries(lavapipe, scenario):
    profile = lavapipe.profile(scenario, "each", faults=["count"], variables=EVERYTHING)
    assert_unharmed(profile, lavapipe.bare(scenario))
    assert profile.counts
    assert profile.calls["vkCmdWriteTimestamp"] == profile.calls["vkCmdBeginQuery"] == 0


def test_kernel_on_a_group_of_gpus_runs_untouched(lavapipe):
    profile = run_replaced(lavapipe, "two-gpus", Replacing(MIX, Options()))
    assert_unharmed(profile, lavapipe.bare("two-gpus", validate=True))
    assert trials_by_kernel(profile) == {"grouped": 0}
    assert "group of GPUs" in profile.kernels["grouped"]["untouched_because"][0]


@pytest.mark.parametrize(("where", "timestamps"), [("device", True), ("pool", True), ("submit", False)])
def test_unknown_structure_costs_no_count(runner, where, timestamps):
    scenario = f"unknown-structure {where}"
    profile = runner.profile(scenario, "each", validate=True, variables=EVERYTHING)
    assert_unharmed(profile, runner.bare(scenario, validate=True))
    assert profile.counts == {"newer": 3}
    assert (profile.kernels["newer"]["timed"] == 3) is timestamps


def test_pool_with_a_chain_gets_no_shadows(system_runner):
    profile = system_runner.profile("unknown-structure pool", "each", faults=["count"])
    assert profile.calls["vkCmdDispatch"] == 1


def test_frame_boundaries_can_be_enabled_behind_an_unknown_structure(runner):
    profile = runner.profile("unknown-structure boundary", "auto")
    assert_unharmed(profile, runner.bare("unknown-structure device"))


@pytest.mark.parametrize(
    ("name", "buffers", "timestamps_inside"),
    [("vkGet", 3, True), ("vkQueueSubmit", 1, True), ("vkCmdBeginRendering", 1, False)],
)
def test_newer_command_turns_off_what_it_could_break(system_runner, name, buffers, timestamps_inside):
    profile = system_runner.profile(f"unknown-lookup {name}", "each", faults=["unknown-command"])
    assert profile.counts == {"first": 1, "second": 1}
    assert profile.calls["vkCmdDispatch"] == 2 * buffers
    assert (profile.calls["vkCmdWriteTimestamp"] > 2) is timestamps_inside


@pytest.mark.parametrize("timing", [*TIMING_MODES, "lines"])
@pytest.mark.parametrize("around", ["plain", "queried"])
@pytest.mark.parametrize("half", ["resumes", "suspends"])
def test_buffer_that_lacks_half_of_a_pass_gets_no_more_commands(lavapipe, half, around, timing):
    scenario = f"half-a-pass {half} {around}"
    if timing == "lines":
        profile = run_replaced(lavapipe, scenario, Probing())
    else:
        profile = lavapipe.profile(scenario, timing, validate=True)
    assert_unharmed(profile, lavapipe.bare(scenario, validate=True))
    assert (profile.counts["before"], profile.counts["after"], profile.report["draws"]) == (1, 1, 2)
