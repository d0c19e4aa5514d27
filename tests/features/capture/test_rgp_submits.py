"""Programs that RADV's per-submit mode would hang, on lavapipe behind a layer that submits as RADV does then."""

from contextlib import closing, suppress

import pytest

from support.running import DEADLINE_SECONDS, vkpulse
from target.live import Processes, until
from vkpulse.features.capture.request import ProgramEndedError, Request
from vkpulse.target import polling
from vkpulse.target.environment import profiling_environment
from vkpulse.target.selector import Selector

RADV = ["tracing-radv"]


@pytest.fixture
def lavapipe(runner):
    if not runner.is_lavapipe:
        pytest.skip("the fault layer is for lavapipe")
    return runner


def capture(runner, scenario, kernel, file, nth=1):
    options = ("--select", kernel, "--nth", str(nth), "-o", file)
    return vkpulse(
        "capture", "rgp", *options, "--", *runner.command(scenario), environment=runner.environment(faults=RADV)
    )


def submit_in(file):
    return int.from_bytes(file.read_bytes()[-4:], "little")


@pytest.mark.parametrize(
    ("scenario", "kernel", "submit"),
    [
        ("wait-before-signal", "gated", 1),
        ("wait-before-signal", "behind", 2),
        ("empty-submits", "only", 2),
        ("batches", "third", 1),
    ],
)
def test_program_that_radv_would_hang_is_captured(lavapipe, tmp_path, scenario, kernel, submit):
    assert "RADV would" in lavapipe.bare(scenario, faults=RADV).output
    outcome = capture(lavapipe, scenario, kernel, tmp_path / "k.rgp")
    assert outcome.status == 0, outcome.output
    assert outcome.checksums == lavapipe.bare(scenario).checksums
    assert submit_in(tmp_path / "k.rgp") == submit


def test_submit_that_waits_for_a_later_one_on_another_queue_runs_after_it(lavapipe, tmp_path):
    assert "RADV would hang" in lavapipe.bare("pending-on-two-queues", faults=RADV).output
    outcome = capture(lavapipe, "pending-on-two-queues", "tally", tmp_path / "k.rgp", nth=11)
    assert outcome.status == 0, outcome.output
    assert submit_in(tmp_path / "k.rgp") == 12


def test_threads_on_several_queues_take_turns(lavapipe, tmp_path):
    outcome = capture(lavapipe, "queues", "shared", tmp_path / "k.rgp", nth=25)
    assert outcome.status == 0, outcome.output
    assert outcome.checksums == lavapipe.bare("threads").checksums
    assert submit_in(tmp_path / "k.rgp") == 25


def test_submit_that_cannot_run_in_one_piece_is_refused_and_the_program_goes_on(lavapipe, tmp_path):
    outcome = capture(lavapipe, "signal-between-batches", "late", tmp_path / "k.rgp")
    assert outcome.status == 1
    assert "cannot trace it in one piece" in outcome.output
    assert outcome.checksums == lavapipe.bare("signal-between-batches").checksums
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize(
    "scenario",
    ["submit2", "read-only-chain", "ignored-fields", "signal-between-batches", "threads", "wait-on-another-thread"],
)
def test_rewritten_submits_stay_valid_and_give_the_same_output(lavapipe, scenario):
    bare = lavapipe.bare(scenario, validate=True)
    allowed = lavapipe.profile(scenario, "auto", validate=True, faults=RADV, variables={"VKPULSE_CAPTURE": "rgp"})
    assert allowed.status == 0, allowed.output
    assert allowed.checksums == bare.checksums
    assert allowed.complaints <= bare.complaints


@pytest.mark.parametrize("faults", [RADV, []])
def test_running_program_is_captured_only_on_radv(system_runner, tmp_path, faults):
    if not system_runner.is_lavapipe:
        pytest.skip("the fault layer is for lavapipe")
    variables = {"VKPULSE_CAPTURE": "rgp", "VKPULSE_WAIT": DEADLINE_SECONDS, "VKPULSE_CAPTURE_FOLDER": tmp_path}
    with Processes(system_runner) as processes:
        environment = profiling_environment(system_runner.environment(faults=faults))
        program = processes.start(system_runner.command("reuse"), **(environment | variables))
        options = ("--select", "second", "--nth", "7", "-o", tmp_path / "k.rgp", "--wait", str(DEADLINE_SECONDS))
        outcome = vkpulse("capture", "rgp", *options, "--connect", processes.endpoint)
        assert program.wait(DEADLINE_SECONDS) == 0
    if faults:
        assert submit_in(tmp_path / "k.rgp") == 7
    else:
        assert "but RGP needs an AMD GPU with RADV" in outcome.output
    assert [path.name for path in tmp_path.iterdir()] == ["k.rgp"] * len(faults)


def test_controller_that_never_lets_go_does_not_keep_the_program_from_ending(system_runner):
    if not system_runner.is_lavapipe:
        pytest.skip("the fault layer is for lavapipe")
    allowed = system_runner.environment(faults=RADV) | {"VKPULSE_CAPTURE": "rgp", "VKPULSE_WAIT": DEADLINE_SECONDS}
    with (
        Processes(system_runner) as processes,
        closing(Request(processes.endpoint, None, "rgp", Selector("absent"))) as request,
    ):
        program = processes.start(system_runner.command("single"), **allowed)

        def has_ended():
            with suppress(ProgramEndedError):
                request.step(0.02)
            return program.poll() is not None

        until(has_ended)
        assert (program.returncode, request["stage"]) == (0, polling.Stage.ENDED)
