"""What the layer records must also work on Mesa's drivers for GPUs, which the fault layer mimics."""

import numpy as np
import pytest

from support.checks import assert_unharmed
from support.running import Runner
from vkpulse.trace import open_trace


@pytest.mark.parametrize(
    ("scenario", "fault"), [("overlapping-pair 3 4", "count"), ("transfer-queue", "transfer-only")]
)
def test_no_barrier_of_the_layer_is_one_that_mesa_drops(system_runner: Runner, scenario: str, fault: str) -> None:
    profile = system_runner.profile(scenario, "each", validate=True, faults=[fault])
    assert_unharmed(profile, system_runner.bare(scenario, validate=True, faults=[fault]))
    assert profile.calls["vkCmdPipelineBarrier"] > 6
    assert profile.calls["barriers-that-mesa-drops"] == 0


@pytest.mark.quiet
@pytest.mark.parametrize("scenario", ["reuse 8", "skipping reused 8 140"])
@pytest.mark.parametrize("timing", ["each", "barriers"])
def test_query_resets_are_no_part_of_any_kernels_time(system_runner: Runner, scenario: str, timing: str) -> None:
    """A reset is at the same place in each of the eight submits, and takes over 4 ms. An interruption is not."""
    profile = system_runner.profile(scenario, timing, faults=["slow-resets"])
    assert profile.calls["vkCmdResetQueryPool"] > 0
    trace = open_trace(profile.trace)
    gaps = np.zeros(len(trace.executions.duration))
    gaps[trace.barrier_gaps.execution] = trace.barrier_gaps.duration
    assert trace.executions.duration.reshape(8, -1).min(axis=0).max() < 2_000_000
    # Only the gap between the two command buffers of a "skipping" submit holds a reset.
    slow_gaps = np.flatnonzero(gaps.reshape(8, -1).min(axis=0) > 2_000_000).tolist()
    assert slow_gaps == ([1] if timing == "each" and scenario.startswith("skipping") else [])
