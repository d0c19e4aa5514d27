"""What the layer states of its own CPU time, under a driver that takes 10 ms to begin a command buffer."""

import pytest

from support.running import Runner, vkpulse
from vkpulse.trace import open_trace

MILLISECOND = 1_000_000


def upkeep(runner: Runner, options: str) -> int:
    trace = runner.new_trace()
    command = [runner.programs.workload, "--dispatches", "1", *options.split()]
    outcome = vkpulse("run", "-o", trace, "--", *command, environment=runner.environment(faults=["slow-begins"]))
    assert outcome.status == 0, outcome.output
    return open_trace(trace).upkeep


def test_each_rare_call_is_stated(system_runner: Runner) -> None:
    """Each thread records once, with two shadows. No call counts for more than 2 ms."""
    assert upkeep(system_runner, "--record reuse --threads 16 --submits 1") >= 32 * MILLISECOND


@pytest.mark.quiet
def test_programs_own_calls_are_left_out(system_runner: Runner) -> None:
    assert 0 < upkeep(system_runner, "--submits 200") < 100 * MILLISECOND
