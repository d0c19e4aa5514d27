"""Each Vulkan call that the layer makes for itself fails in turn, with validation below."""

import pytest

from faults.injection import EVERY_CALL, Job, Sweep, between_layers, lines_of_vkpulse
from support.checks import assert_unharmed
from vkpulse.trace import open_trace

GEOMETRY = {"VKPULSE_GEOMETRY": "1"}
RECORDING = {"vkCreateCommandPool", "vkAllocateCommandBuffers", "vkBeginCommandBuffer", "vkEndCommandBuffer"}
RESULTS = {"vkCreateQueryPool", "vkCreateBuffer", "vkAllocateMemory", "vkBindBufferMemory", "vkMapMemory"}
OWN_FENCE = {"vkCreateFence", "vkGetFenceStatus", "vkResetFences", "vkQueueSubmit"}
SUBSTITUTES = {"vkCreatePipelineLayout", "vkCreateShaderModule", "vkCreateComputePipelines"}
ON_COPIES = {
    "vkCreateRenderPass",
    "vkCreateGraphicsPipelines",
    "vkCreateImage",
    "vkCreateImageView",
    "vkCreateFramebuffer",
}

# Each job, with the calls that it is there for.
JOBS = {
    Job("secondary-repeated"): {"vkCreateDevice", "vkGetCalibratedTimestampsKHR", "vkQueueSubmit"}
    | RECORDING
    | RESULTS,
    Job("ending return fence-wait", "auto"): RESULTS,
    Job("submit2", "barriers"): {"vkQueueSubmit2"},
    Job("rerecord reset-pool flagless"): {"vkResetCommandPool"},
    Job("rerecord reset-buffer flagless"): {"vkResetCommandBuffer"},
    Job("polls-memory"): OWN_FENCE,
    Job("transfer-queue", faults=("transfer-only",)): {"vkGetQueryPoolResults"},
    Job("geometry secondaries", variables=GEOMETRY): OWN_FENCE | RECORDING | RESULTS,
    Job("geometry inline", variables=GEOMETRY): {"vkCreateQueryPool"},
    Job("materials secondaries", variables={"VKPULSE_DRAWS": "1"}): OWN_FENCE | {"vkCreateQueryPool"},
    Job("reuse 6", probed=True): SUBSTITUTES | RECORDING | RESULTS,
    Job("shading secondary 2", probed=True): ON_COPIES | RECORDING,
}


def measured(profile):
    """All that a refusal may take away."""
    report, trace = profile.report, open_trace(profile.trace)
    return {
        "timed": len(trace.executions.batch)
        if trace.draws
        else {name: kernel["timed"] for name, kernel in profile.kernels.items()},
        "draws": trace.draws and trace.draws.samples.flags.tolist(),
        "trials": sum(trial.duration is not None for kernel in trace.kernels for trial in kernel.trials),
        "statistics": [drawn["measured"] for drawn in (report["geometry"] or {"passes": []})["passes"]],
    }


def admits_it(profile):
    reasons = [reason for kernel in profile.report["kernels"] for reason in kernel.get("untouched_because", ())]
    return bool(reasons) or any(warning.startswith("The driver") for warning in profile.report["warnings"])


def sweep(runner, job, wanted):
    sweep = Sweep(between_layers(runner), job, validate=True)
    assert_unharmed(sweep.sound, sweep.bare)
    assert not admits_it(sweep.sound)
    assert wanted <= {call.name for call in sweep.calls}

    def check(mode, profile):
        assert_unharmed(profile, sweep.bare)
        assert lines_of_vkpulse(profile) == []
        assert (profile.counts, profile.report["complete"]) == (sweep.sound.counts, True)
        assert profile.report["submits"] == sweep.sound.report["submits"]
        assert admits_it(profile) or measured(profile) == measured(sweep.sound)

    calls = [call for call in sweep.calls if EVERY_CALL or (call.name in wanted and call.occurrence == 1)]
    trials = [("once", call) for call in calls] + [("from", call) for call in calls[:: 1 if EVERY_CALL else 4]]
    sweep.fail_each(trials, check)


@pytest.mark.parametrize("job", JOBS, ids=str)
def test_program_sees_nothing_and_the_report_says_what_is_missing(system_runner, job):
    if not system_runner.is_lavapipe:
        pytest.skip("which calls the layer makes depends on the device, and these are lavapipe's")
    sweep(system_runner, job, JOBS[job])


def test_shadow_that_alone_holds_a_secondary_fails_as_the_programs_buffer_would_have(system_runner):
    sweep = Sweep(between_layers(system_runner), Job("one-time-secondary"), validate=True)
    outputs = set()
    ends = [("once", call) for call in sweep.calls if call.name == "vkEndCommandBuffer" and call.occurrence == 1]
    sweep.fail_each(ends, lambda _, profile: outputs.add(profile.output))
    assert outputs == {sweep.bare.output, "scenarios: a Vulkan call returned -2\n"}


def test_so_it_is_with_shader_objects(runner):
    sweep(runner, Job("shader-objects", probed=True), {"vkCreateDescriptorSetLayout", "vkCreateShadersEXT"})
