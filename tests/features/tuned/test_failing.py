"""Whatever fails of the calls and allocations that tuning adds, the program gets its results."""

import pytest

from faults.injection import EVERY_CALL, Job, Sweep, between_layers, lines_of_vkpulse, on_failing_heap
from support.checks import assert_unharmed
from support.tunings import device_in, unchanged_winner
from vkpulse.gpu.tuning import Tuning, write_tuning

NO_LINK = {"VKPULSE_LISTEN": "off"}


@pytest.fixture(scope="module")
def job(system_runner, tmp_path_factory):
    folder, environment = tmp_path_factory.mktemp("tuned"), system_runner.environment()
    winner = unchanged_winner(system_runner.command("shared-shader"), "light", folder, environment)
    write_tuning(folder / "t.vktune", Tuning(device_in(environment), [winner]))
    return Job("shared-shader", "auto", NO_LINK | {"VKPULSE_TUNED": str(folder / "t.vktune")})


def test_the_original_runs_if_the_driver_refuses_the_winner(system_runner, job):
    sweep = Sweep(between_layers(system_runner), job, validate=True)
    assert "applied the tuning of 'light'." in lines_of_vkpulse(sweep.sound)
    calls = [call for call in sweep.calls if call.name in ("vkCreateShaderModule", "vkCreateComputePipelines")]
    assert calls

    def check(mode, profile):
        assert_unharmed(profile, sweep.bare)
        assert "the tuning of 'light' is not applied: the driver refused to compile it." in lines_of_vkpulse(profile)

    sweep.fail_each([("once", call) for call in calls if call.occurrence == 1], check)


def test_no_exception_reaches_the_program(system_runner, job):
    runner = on_failing_heap(system_runner)
    sweep = Sweep(runner, job, validate=False)
    if not sweep.calls:
        pytest.skip("the layer does not call malloc itself: it has no static libstdc++, or a sanitizer's operator new")
    untuned = {call.site for call in Sweep(runner, Job(job.scenario, job.timing, NO_LINK), validate=False).calls}
    calls = [call for call in sweep.calls if call.occurrence == 1 and call.site not in untuned]
    trials = [("once", call) for call in calls[:: 1 if EVERY_CALL else len(calls) // 12]]
    sweep.fail_each(trials, lambda mode, profile: assert_unharmed(profile, sweep.bare))
