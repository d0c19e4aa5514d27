"""Devices that lack something, as the fault layer makes lavapipe appear."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.cases import CASES, TRANSFER_QUEUE, Case
from support.checks import assert_known_answer, assert_unharmed
from support.running import TIMING_MODES, Profile, Runner

OLD_DEVICE = ("vulkan-1.0", "no-timestamps")


@pytest.fixture(autouse=True)
def _needs_lavapipe(runner: Runner) -> None:
    if not runner.is_lavapipe:
        pytest.skip("the fault layer relies on lavapipe's clock and single queue")


def profile_unharmed(runner: Runner, scenario: str, timing: str, *faults: str) -> Profile:
    bare = runner.bare(scenario, validate=True, faults=faults)
    assert bare.complaints == set(), bare.output
    profile = runner.profile(scenario, timing, validate=True, faults=faults)
    assert_unharmed(profile, bare)
    return profile


@pytest.mark.parametrize("fault", ["count", "vulkan-1.0"], ids=["new-device", "old-device"])
def test_vulkan_1_0_program_is_counted_and_timed(runner: Runner, fault: str, timing: str) -> None:
    profile = profile_unharmed(runner, "vulkan-1.0", timing, fault)
    assert sorted((kernel["count"], kernel["timed"]) for kernel in profile.report["kernels"]) == [(3, 3), (6, 6)]
    assert len(profile.kernels) == 2, "unnamed kernels need distinct names"


def test_device_without_timestamps_gives_exact_counts_and_no_gpu_times(runner: Runner, timing: str) -> None:
    profile = profile_unharmed(runner, "vulkan-1.0", timing, *OLD_DEVICE)
    assert sorted((kernel["count"], kernel["timed"]) for kernel in profile.report["kernels"]) == [(3, 0), (6, 0)]
    assert profile.report["submits"] == 3
    assert profile.calls["vkCmdWriteTimestamp"] == 0


@pytest.mark.parametrize("case", [case for case in CASES if case.scenario in {"reuse", "pending-many-times"}], ids=str)
def test_device_without_calibration_is_timed_in_full(runner: Runner, case: Case, timing: str) -> None:
    profile = profile_unharmed(runner, case.scenario, timing, "no-calibration")
    assert_known_answer(profile, case, timing)
    assert profile.calls["vkGetCalibratedTimestamps"] == 0


def test_transfer_only_queue_is_timed_without_resetting_or_copying_on_it(runner: Runner, timing: str) -> None:
    profile = profile_unharmed(runner, TRANSFER_QUEUE.scenario, timing, "transfer-only")
    assert_known_answer(profile, TRANSFER_QUEUE, timing)
    assert (profile.calls["vkCmdResetQueryPool"], profile.calls["vkCmdCopyQueryPoolResults"]) == (0, 0)


@pytest.mark.parametrize("secondary", ["dispatch", "draw"])
def test_shadow_that_is_given_up_leaves_no_update_behind(runner: Runner, secondary: str, timing: str) -> None:
    profile = profile_unharmed(runner, f"update-before-secondary {secondary}", timing, "lingering-update")
    assert profile.counts["update buffer"] == 5


@pytest.mark.parametrize("how", ["reset-buffer", "reset-pool", "free"])
def test_recording_that_the_program_abandons_leaves_no_update_behind(runner: Runner, how: str) -> None:
    profile = profile_unharmed(runner, f"abandoned-update {how}", "auto", "lingering-update")
    assert profile.counts == {"only": 4500}


def test_command_that_the_layer_does_not_know_runs_in_every_submit(runner: Runner, timing: str) -> None:
    profile = profile_unharmed(runner, "unknown-command", timing, "unknown-command")
    assert profile.counts["known"] == 20
    assert any("counted under the name of the one that was bound before" in each for each in profile.report["warnings"])


@pytest.mark.quiet
def test_spans_stay_in_order_when_timestamps_wrap_at_32_bits(runner: Runner) -> None:
    submits = 80
    case = Case(f"service 10 {submits}", submits, ("decode", "infer", "encode") * submits)
    variants = [(timing, ["wrapping-clock", *more]) for timing in TIMING_MODES for more in ([], ["no-calibration"])]
    started = time.monotonic_ns()
    # Side by side, they all wait for the same wrap.
    with ThreadPoolExecutor(len(variants)) as pool:
        futures = [pool.submit(runner.profile, case.scenario, timing, faults=faults) for timing, faults in variants]
    elapsed = time.monotonic_ns() - started

    profiles = [future.result() for future in futures]
    for (timing, _), profile in zip(variants, profiles, strict=True):
        assert_unharmed(profile, runner.bare(f"service 0 {submits}"))
        assert_known_answer(profile, case, timing)
        assert (submits - 1) * 10_000_000 < profile.spans[-1].end_ns - profile.spans[0].start_ns < elapsed
    if not any(0 < profile.calls["submits-after-wrap"] < submits for profile in profiles):
        pytest.skip("the machine was too busy to start before the wrap")
