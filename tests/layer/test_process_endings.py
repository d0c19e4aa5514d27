"""The trace survives however the program ends or forks.

These run without validation, which itself survives neither an exit handler nor a fork.
"""

import shlex
import signal
from pathlib import Path

import pytest

from support.cases import Case
from support.checks import assert_known_answer, assert_unharmed
from support.running import TIMING_MODES, Profile, Runner

ENDINGS = {"return": 0, "_exit": 0, "abort": -signal.SIGABRT, "kill": -signal.SIGKILL}
WAITS = ("fence-wait", "fence-poll", "timeline-wait", "timeline-poll", "queue-idle", "device-idle")


@pytest.mark.parametrize("wait", WAITS)
@pytest.mark.parametrize("ending", ENDINGS)
def test_dispatch_that_was_waited_for_is_in_the_trace(runner: Runner, ending: str, wait: str) -> None:
    # Each ending and each wait meets every mode.
    timing = TIMING_MODES[(list(ENDINGS).index(ending) + WAITS.index(wait)) % len(TIMING_MODES)]
    profile = runner.profile(f"ending {ending} {wait}", timing)
    assert (profile.status, profile.checksums) == (ENDINGS[ending], runner.bare("single").checksums), profile.output
    assert profile.counts == {"only": 1}
    assert [span.name for span in profile.spans] == ["only"]


def skip_unless_the_driver_allows(runner: Runner, scenario: str) -> None:
    if (status := runner.bare(scenario).status) != 0:
        pytest.skip(f"with this driver, {scenario} ends with status {status} even without the layer")


def test_work_from_an_exit_handler_is_in_the_trace(runner: Runner, timing: str) -> None:
    skip_unless_the_driver_allows(runner, "exit-handler")
    profile = runner.profile("exit-handler", timing)
    assert_unharmed(profile, runner.bare("exit-handler"))
    assert_known_answer(profile, Case("exit-handler", 2, ("parting",) * 2), timing)


@pytest.mark.parametrize("child", ["exit", "exec", "vulkan"])
def test_forked_child_leaves_the_parents_trace_alone(runner: Runner, child: str, timing: str) -> None:
    case = Case(f"fork {child}", 2, ("parent",) * 2)
    bare = runner.bare(case.scenario)
    profile = runner.profile(case.scenario, timing)
    assert_unharmed(profile, bare)
    assert_known_answer(profile, case, timing)
    others = [Profile(0, "", path).counts for path in profile.trace.parent.glob("*vkp*") if path != profile.trace]
    assert others == ([{"child": 3}] if child == "vulkan" else [])


def test_run_joins_a_parent_and_its_forked_child(runner: Runner) -> None:
    runner.bare("fork vulkan")
    profile = runner.launch(runner.command("fork vulkan"), "each")
    assert_known_answer(profile, Case("fork vulkan", 3, ("parent", "child", "child", "child", "parent")), "each")


def test_run_joins_all_the_programs_of_a_wrapper_script(runner: Runner, tmp_path: Path) -> None:
    single, reuse, killed = (shlex.join(runner.command(s)) for s in ("single", "reuse", "ending kill fence-wait"))
    script = tmp_path / "wrapper.sh"
    script.write_text(f"cd /\n{single} & {reuse} & {reuse}\nwait\n{killed}\nexec {single}\n")
    profile = runner.launch(["sh", script], "auto")
    assert (profile.status, len(profile.checksums)) == (0, 5), profile.output
    assert profile.counts == {"only": 3, "first": 40, "second": 40}
    assert len(profile.spans) == 83


def test_exit_from_a_signal_handler_does_not_hang(system_runner: Runner) -> None:
    assert [system_runner.profile("exit-from-signal", "auto").status for _ in range(15)] == [0] * 15


def test_instance_destroyed_before_its_device_does_no_harm(system_runner: Runner) -> None:
    skip_unless_the_driver_allows(system_runner, "instance-before-device")
    profile = system_runner.profile("instance-before-device", "auto")
    assert (profile.status, profile.counts) == (0, {"only": 1})


def test_fork_from_a_signal_handler_does_not_hang(system_runner: Runner) -> None:
    profile = system_runner.profile("fork-from-signal", "auto")
    assert (profile.status, profile.counts) == (0, {"only": 1})


def test_child_that_ran_no_handlers_of_fork_leaves_the_parents_trace_alone(system_runner: Runner) -> None:
    skip_unless_the_driver_allows(system_runner, "bare-clone")
    profile = system_runner.profile("bare-clone", "auto")
    assert (profile.status, profile.counts, profile.report["complete"]) == (0, {"only": 1}, True)


def test_thread_is_never_cancelled_inside_the_layer(system_runner: Runner) -> None:
    skip_unless_the_driver_allows(system_runner, "cancelled-thread")
    profile = system_runner.profile("cancelled-thread", "auto")
    assert (profile.status, profile.checksums) == (0, system_runner.bare("cancelled-thread").checksums)
    assert "it was deleted or replaced" in profile.output
