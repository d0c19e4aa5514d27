"""`vkpulse capture renderdoc -- APP`. Each file is replayed, to see what it really holds."""

import re
import shlex

import pytest

from features.capture.capturer import last_line, open_capturer, submit_program

SCRIPT = "blur:1\nblur:2 sum:3 blur:4\nsum:5 blur:6\nblur:7\n"


def test_first_dispatch_of_a_program_that_exits_at_once(runner, tmp_path):
    with open_capturer(runner, tmp_path) as capturer:
        outcome = capturer.capture("--select only", "single")
        assert outcome.returncode == 0, outcome.stderr
        assert re.findall(r"checksum (\w+)", outcome.stdout) == runner.bare("single").checksums
        replay = capturer.replay()
        assert replay.work == "only:8"
        assert replay.pointed_at(outcome.stderr) == 0
        assert replay.regions == ["vkpulse: 'only' follows the marker 'vkpulse 1'"]
        assert not {"vkCmdWriteTimestamp", "vkCmdResetQueryPool"} & set(replay.calls)
        assert capturer.files() == ["out.rdc"]
        assert not list(capturer.temporary.glob("vkpulse*"))


@pytest.mark.parametrize(
    ("options", "work", "index"),
    [
        ("--select blur --nth 3", "blur:2 sum:3 blur:4", 2),
        ("--select s* --nth 2", "sum:5 blur:6", 0),
        ("--select blur --groups 6", "sum:5 blur:6", 1),
    ],
)
def test_capture_holds_the_chosen_submit_and_no_neighbour(capturer, options, work, index):
    outcome = capturer.capture(options, submit_program(), SCRIPT)
    assert outcome.stdout == "done\n" * 4, outcome.stderr
    replay = capturer.replay()
    assert replay.work == work
    assert replay.pointed_at(outcome.stderr) == index
    assert f"number {index + 1} of the submit's {len(work.split())}" in outcome.stderr


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--select *u* --nth 3", "execution 3 of '*u*', which is sum."),
        ("--select blur --groups 6", "execution 1 of blur with 6 groups."),
    ],
)
def test_the_number_says_what_it_counts(capturer, options, words):
    assert words in capturer.capture(options, submit_program(), SCRIPT).stderr


def test_id_from_a_report_chooses_the_same_kernel(capturer):
    kernel_id = capturer.runner.profile("batches", "each").kernels["third"]["id"]
    outcome = capturer.capture(f"--select {kernel_id[:8]} --nth 2", "batches")
    replay = capturer.replay()
    assert replay.work == "first:8 second:8 third:8"
    assert replay.pointed_at(outcome.stderr) == 2
    assert "execution 2 of third" in outcome.stderr


@pytest.mark.parametrize(
    ("options", "name"), [("--label frame/spanning", "in_spanning"), ("--label inner --nth 2", "in_secondary")]
)
def test_labels_reach_across_buffers_and_into_secondaries(capturer, options, name):
    outcome = capturer.capture(options, "labels")
    replay = capturer.replay()
    assert replay.dispatches[replay.pointed_at(outcome.stderr)]["name"] == name


def test_push_constant_chooses_an_execution(capturer):
    outcome = capturer.capture("--select pushed --push push[1]=7", "shapes-by-push-constant")
    replay = capturer.replay()
    assert replay.pointed_at(outcome.stderr) == 1
    assert "marker 'vkpulse 8:" in outcome.stderr  # the counter starts at 0


def test_slower_than_captures_the_execution_after_the_slow_one(capturer):
    # The first execution is slow too, and does not count. A noisy machine cannot make the slow one fast.
    script = "blur:20000\nblur:20001\nblur:3\nblur:4\n"
    outcome = capturer.capture("--select blur --slower-than 100us", submit_program(8), script)
    assert "was over before its time was known" in outcome.stderr
    assert capturer.replay().work == "blur:3"


def test_program_that_aborts_right_after_still_gives_its_capture(capturer):
    outcome = capturer.capture("--select *", "ending abort fence-wait")
    assert outcome.returncode == 134, outcome.stderr
    assert capturer.replay().dispatches
    assert capturer.files() == ["out.rdc"]


def test_capture_comes_from_whichever_process_runs_the_kernel(capturer):
    single, reuse = (shlex.join(capturer.runner.command(scenario)) for scenario in ("single", "reuse 5"))
    outcome = capturer.capture("--select second --nth 4", ["sh", "-c", f"{single}; {reuse}; {reuse}; exit 7"])
    assert outcome.returncode == 7
    assert "VKPULSE_WAIT" not in outcome.stderr
    assert outcome.stderr.count("wrote") == 1
    assert capturer.replay().work == "first:8 second:8"


def test_submit_that_waits_for_a_later_signal_is_captured_without_deadlock(capturer):
    outcome = capturer.capture("--select gated", "wait-before-signal")
    assert outcome.returncode == 0, outcome.stderr
    assert "may hold 1 later submit" in outcome.stderr
    assert capturer.replay().work == "gated:8 behind:8"


@pytest.mark.parametrize(
    ("options", "scenario", "message"),
    [
        ("--select secnod", "reuse 3", "no kernel matches 'secnod'. The nearest are: second, first."),
        ("--select first --nth 4", "reuse 3", "the program ended first: 'first' ran 3 times. Give a lower --nth."),
        ("--select first --slower-than 100s", "reuse 3", "slower than 100 s"),
        ("--select sized --groups 9", "shapes-by-grid", "It ran with: 1 groups; 8 groups; 64 groups."),
        ("--label innner", "labels", "The nearest labels are: inner,"),
        ("--select behind", "wait-before-signal", "a capture would have deadlocked"),
    ],
)
def test_failure_names_its_cause_and_leaves_the_program_alone(capturer, options, scenario, message):
    capturer.output.write_text("RDOC of yesterday")
    outcome = capturer.capture(options, scenario)
    assert outcome.returncode == 1
    assert message in last_line(outcome)
    assert re.findall(r"checksum (\w+)", outcome.stdout) == capturer.runner.bare(scenario).checksums
    assert capturer.output.read_text() == "RDOC of yesterday"
    assert capturer.files() == ["out.rdc"]


@pytest.mark.parametrize("scenario", ["threads", "read-only-chain", "pending-many-times", "secondary-repeated"])
def test_results_are_the_same_while_a_capture_is_taken(capturer, scenario):
    outcome = capturer.capture("--select *", scenario)
    assert outcome.returncode == 0, outcome.stderr
    assert re.findall(r"checksum (\w+)", outcome.stdout) == capturer.runner.bare(scenario).checksums
    assert capturer.output.exists()


def test_render_pass_of_a_program_that_presents(capturer):
    command = ["xvfb-run", "--auto-servernum", "vkcube", "--c", "6"]
    outcome = capturer.capture("--select pass* --nth 3", command)
    assert outcome.returncode == 0, outcome.stderr
    assert "execution 3 of pass 500x500" in outcome.stderr
    assert capturer.replay().calls.count("vkCmdDraw") == 1
