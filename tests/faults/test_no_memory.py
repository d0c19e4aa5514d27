"""Each allocation of the layer's fails in turn: once, until the layer frees something, or for good."""

import pytest

from faults.injection import EVERY_CALL, Job, Sweep, lines_of_vkpulse, on_failing_heap
from support.checks import assert_unharmed

OUT_OF_HOST_MEMORY = "scenarios: a Vulkan call returned -1\n"
NO_LINK = {"VKPULSE_LISTEN": "off"}
JOBS = [
    Job("single", "auto"),
    Job("secondary-repeated", variables=NO_LINK),
    Job("one-time-secondary", variables=NO_LINK),
    Job("labels", "barriers", variables=NO_LINK),
    Job("submit2", variables=NO_LINK),
    Job("image-copies", variables=NO_LINK),
    Job("suspended-pass secondaries", variables=NO_LINK),
    Job("vulkan-1.0", variables=NO_LINK),
    Job("unknown-command", variables=NO_LINK, faults=("unknown-command",)),
    Job("transfer-queue", variables=NO_LINK, faults=("transfer-only",)),
    Job("geometry secondaries", variables=NO_LINK | {"VKPULSE_GEOMETRY": "1"}),
    Job("materials secondaries", variables=NO_LINK | {"VKPULSE_DRAWS": "1"}),
    Job("frames idle usual 3", variables=NO_LINK),
    Job("single", variables=NO_LINK | {"VKPULSE_CAPTURE": "rgp"}, faults=("tracing-radv",)),
    Job("secondary-repeated", variables=NO_LINK | {"VKPULSE_CHECK_BARRIERS": "1"}),
    Job("reuse 6", probed=True),
]


@pytest.fixture(scope="module")
def swept():
    """The calls that an earlier job has failed."""
    return set()


@pytest.mark.parametrize("job", JOBS, ids=str)
def test_no_exception_reaches_the_program(system_runner, job, swept):
    if not system_runner.is_lavapipe:
        pytest.skip("hundreds of runs take too long where a GPU has to start for each")
    sweep = Sweep(on_failing_heap(system_runner), job, validate=job.scenario != "single")
    assert_unharmed(sweep.sound, sweep.bare)
    if not sweep.calls:
        pytest.skip("the layer does not call malloc itself: it has no static libstdc++, or a sanitizer's operator new")

    def check(mode, profile):
        # With its reserve gone too, the layer may answer as the driver would without memory.
        if mode == "from" and profile.status == 1 and profile.output.endswith(OUT_OF_HOST_MEMORY):
            return
        assert_unharmed(profile, sweep.bare)
        assert len(lines_of_vkpulse(profile)) <= 1
        if not profile.trace.exists():
            assert lines_of_vkpulse(profile) == ["there is no memory for the layer, so nothing is profiled."]
        elif profile.report["complete"]:
            assert profile.counts == sweep.sound.counts
        else:
            assert any("ran out of memory" in warning for warning in profile.report["warnings"])

    calls = [call for call in sweep.calls if call.occurrence == 1 and call.site not in swept]
    swept.update(call.site for call in calls)
    strides = {"once": 1, "tight": 1, "from": 1} if EVERY_CALL else {"once": 6, "tight": 18, "from": 18}
    if job.scenario == "submit2":
        del strides["from"]  # it would clean up right after a timeline wait, which lavapipe 22 does not always survive
    trials = [
        (mode, call) for first, (mode, stride) in enumerate(strides.items()) for call in calls[first % stride :: stride]
    ]
    sweep.fail_each(trials, check)
