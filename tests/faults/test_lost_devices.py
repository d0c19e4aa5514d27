"""The program learns of a lost device as it would without the layer, and the report names the work in flight."""

import io
import re

import pytest

from faults.injection import between_layers, with_variables
from support.checks import assert_unharmed
from support.running import Profile, run
from target.live import finish, reach, saved
from vkpulse.features.profile.analysis import analyse
from vkpulse.features.profile.terminal import print_report
from vkpulse.target.environment import profiling_environment
from vkpulse.target.feed import Feed
from vkpulse.trace import open_trace

PREPARE = [("prepare", 1, None)]
BLUR = [("blur_x", 1, "bloom"), ("blur_y", 2, "bloom")]
TONE = [("tone", 1, None)]
AGAIN = [("again", 1, None)]
COUNTS = {"prepare": 1, "blur_x": 1, "blur_y": 2, "tone": 1, "recovered": 1}


def losing(runner, plan):
    return with_variables(between_layers(runner), {"VKPULSE_TEST_LOSE": plan})


def profile_unharmed(runner, scenario, timing="auto", variables=None) -> Profile:
    bare = run(runner.command(scenario), runner.environment(validate=True))
    profile = runner.profile(scenario, timing, validate=True, variables=variables)
    assert " -4" in bare.output
    assert (profile.status, profile.complaints) == (bare.status, bare.complaints), profile.output
    results = [re.findall(r"^(?:result|scenarios:) .*", each.output, re.MULTILINE) for each in (profile, bare)]
    assert results[0] == results[1]
    if bare.status == 0:
        assert_unharmed(profile, bare)
    return profile


def work_in(batches):
    return [[(kernel["name"], kernel["count"], kernel["label"]) for kernel in batch["kernels"]] for batch in batches]


def assert_names_the_work(report):
    (lost,) = report["lost_devices"]
    assert (work_in(lost["last_ended"]), work_in(lost["in_flight"])) == ([PREPARE], [BLUR, TONE])
    assert lost["batches_in_flight"] == 2
    assert all(0 < batch["submitted_ns"] < lost["time_ns"] for batch in lost["in_flight"])
    assert report["warnings"][0].endswith("the oldest held blur_x (in bloom), blur_y ×2 (in bloom).")


@pytest.mark.parametrize("wait", ["fence-wait", "fence-poll", "timeline-wait", "queue-idle", "device-idle"])
def test_loss_that_a_wait_tells_of(system_runner, wait):
    assert_names_the_work(profile_unharmed(losing(system_runner, "2 wait"), f"survivor {wait}").report)


def test_loss_that_a_submit_tells_of(runner, timing):
    profile = profile_unharmed(losing(runner, "2 submit"), "survivor fence-wait", timing)
    assert_names_the_work(profile.report)
    # What was submitted after the loss is not counted, and only what ran has times.
    assert {name: count for name, count in profile.counts.items() if count} == COUNTS
    assert [span.name for span in profile.spans] == ["prepare", "recovered"]


def test_wait_that_succeeds_for_the_failed_work_leaves_it_as_the_last_to_end(system_runner):
    profile = profile_unharmed(losing(system_runner, "2 late"), "survivor timeline-wait")
    (lost,) = profile.report["lost_devices"]
    assert (work_in(lost["last_ended"]), work_in(lost["in_flight"])) == ([BLUR], [TONE, AGAIN])


def test_terminal_report_begins_with_the_loss(system_runner):
    profile = losing(system_runner, "2 wait").profile("survivor fence-wait", "auto")
    print_report(analyse(open_trace(profile.trace)), text := io.StringIO())
    words = " ".join(text.getvalue().split())
    assert words.startswith("The device was lost")
    assert words.count("The device was lost") == 1
    assert re.findall(r"- (Last to end|In flight), submitted \S+ \S+ earlier: (\w+)", words) == [
        ("Last to end", "prepare"),
        ("In flight", "blur_x"),
        ("In flight", "tone"),
    ]


def test_controller_learns_of_the_loss(processes):
    environment = profiling_environment(losing(processes.runner, "2 wait").environment())
    with Feed(processes.endpoint) as feed:
        program = processes.start(processes.runner.command("survivor fence-wait"), **environment, VKPULSE_WAIT=30)
        reach("ended", feed)
        finish(program)
        report = saved(feed, processes.folder)
    assert_names_the_work(report)
    assert {kernel["name"]: kernel["count"] for kernel in report["kernels"] if kernel["count"]} == COUNTS


def test_statistics_of_a_pass_that_was_lost_are_not_believed(system_runner):
    runner = losing(system_runner, "2 late")
    profile = profile_unharmed(runner, "geometry secondaries", variables={"VKPULSE_GEOMETRY": "1"})
    (drawn,) = profile.report["geometry"]["passes"]
    assert len(profile.report["lost_devices"]) == 1
    assert drawn["measured"] < 1


def test_sound_run_has_no_lost_device(system_runner):
    assert system_runner.profile("single", "auto").report["lost_devices"] == []
