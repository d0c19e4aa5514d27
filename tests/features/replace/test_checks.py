"""`run --replace` checks an edit at each shape, and `--apply` runs it where it has passed."""

import re
import sys
from pathlib import Path

import pytest

import vkpulse as api
from support.probe_shaders import build
from support.running import Profile, vkpulse

FOLDER = Path(__file__).parent
SCALE = FOLDER / "scale.comp"
# Within the tolerance, and yet the program can tell which shader ran.
NEARLY = "2.00002 * x[i]"
WRONG_AT_7 = "(count == 7 ? 3.0 : 2.00002) * x[i]"


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    spirv = tmp_path_factory.mktemp("scale") / "scale.spv"
    spirv.write_bytes(build(SCALE))
    return [sys.executable, FOLDER / "scale_program.py", spirv]


@pytest.fixture
def edit(tmp_path):
    def edited(new, old="2.0 * x[i]"):
        path = tmp_path / "edited.comp"
        path.write_text(SCALE.read_text().replace(old, new))
        return path

    return edited


@pytest.fixture
def replaced(system_runner, program):
    def run(shader, steps, *options):
        trace, command = system_runner.new_trace(), [*program, *steps.split()]
        options = "-o", trace, "--replace", f"scale={shader}", *options
        outcome = vkpulse("run", *options, "--", *command, environment=system_runner.environment())
        return Profile(outcome.status, " ".join(outcome.output.split()), trace)

    return run


def letters(output):
    return re.search(r"steps (\w+)", output)[1]


def by_count(profile, key):
    return {result["push_constants"]["count"]: result[key] for result in profile.report["replacements"]}


def test_an_edit_that_skips_half_its_outputs_is_wrong_though_the_memory_holds_right_values(replaced, edit, tmp_path):
    profile = replaced(edit("i < count / 2", "i < count"), "reused 12 200")
    assert (profile.status, letters(profile.output)) == (1, "o" * 12), profile.output
    assert "edited.comp is wrong." in profile.output
    assert "faster" not in profile.output
    assert "Next: vkpulse capture snapshot --select scale -o k.vksnap -- " in profile.output
    (result,) = profile.report["replacements"]
    assert (result["verdict"], result["check"], result["timed_in"]) == ("wrong", "wrong", "replay")
    assert result["ratio"] > 0
    assert "100 of " in result["detail"]
    assert "[100]" in result["detail"]

    assert "edited.comp is wrong." in vkpulse("report", profile.trace).output
    assert vkpulse("export", profile.trace, "-o", page := tmp_path / "report.html").status == 0
    assert "edited.comp is wrong." in page.read_text()


def test_a_right_edit_is_timed_in_the_program_which_gets_only_the_original_s_results(replaced, edit):
    profile = replaced(edit(NEARLY), "one-time 31 200")
    assert (profile.status, letters(profile.output)) == (0, "o" * 31), profile.output
    assert "Its outputs match the original's." in profile.output
    (result,) = profile.report["replacements"]
    assert (result["check"], result["timed_in"], result["count"], result["applied"]) == ("passed", "program", 28, None)


def test_an_edit_that_cannot_write_to_copies_is_timed_on_the_replay_and_the_report_says_why(replaced, edit):
    profile = replaced(edit(NEARLY), "unused-set 12 200")
    assert (profile.status, letters(profile.output)) == (0, "o" * 12), profile.output
    assert [(each["check"], each["timed_in"]) for each in profile.report["replacements"]] == [("passed", "replay")]
    assert "has a descriptor set bound where the copies of its outputs would go" in profile.output


def test_a_tighter_tolerance_makes_it_wrong(replaced, edit):
    profile = replaced(edit(NEARLY), "one-time 3 200", "--tolerance", "1e-7", "--apply")
    assert (profile.status, letters(profile.output)) == (1, "ooo"), profile.output
    assert "It was never applied." in profile.output


@pytest.mark.parametrize("how", ["one-time", "reused"])
def test_an_edit_is_applied_from_the_execution_after_its_check_and_only_where_it_passed(replaced, edit, how):
    profile = replaced(edit(WRONG_AT_7), f"{how} 4 6 7", "--apply")
    assert (profile.status, letters(profile.output)) == (1, "oo" + "eo" * 3), profile.output
    assert by_count(profile, "check") == {6: "passed", 7: "wrong"}
    assert by_count(profile, "applied") == {6: 3, 7: 0}
    assert "edited.comp is wrong at 1 group, count=7." in profile.output
    assert "It was applied in 3 executions" in profile.output


@pytest.mark.parametrize(("how", "expected"), [("one-time", "oee"), ("reused", "ooo")])
def test_a_wrong_shape_never_gets_the_edit_from_a_right_one_beside_it(replaced, edit, how, expected):
    profile = replaced(edit(WRONG_AT_7), f"{how} 3 7,6", "--apply")
    assert letters(profile.output) == expected, profile.output
    assert by_count(profile, "applied") == {6: expected.count("e"), 7: 0}


def test_a_push_constant_that_keeps_changing_stops_making_new_shapes(replaced, edit):
    profile = replaced(edit(NEARLY), "one-time 1 " + " ".join(map(str, range(1, 21))), "--apply")
    assert (profile.status, letters(profile.output)) == (0, "o" * 8 + "e" * 12), profile.output
    (result,) = profile.report["replacements"]
    assert (result["count"], result["applied"], result["push_constants"]) == (8, 12, {})


def test_without_the_check_the_report_says_so_first_and_the_program_is_unharmed(replaced, edit):
    profile = replaced(edit("3.0 * x[i]"), "reused 12 200", "--no-check")
    assert (profile.status, letters(profile.output)) == (0, "o" * 12), profile.output
    assert "steps oooooooooooo The outputs of edited.comp were not checked." in profile.output
    assert [result["check"] for result in profile.report["replacements"]] == ["unchecked"]


@pytest.mark.parametrize(
    "options", [["--apply"], ["--lines", "a", "--no-check"], ["--replace", "a=b", "--apply", "--no-check"]]
)
def test_options_of_the_check_need_it(options):
    outcome = vkpulse("run", *options, "--", "true")
    assert (outcome.status, len(outcome.output.splitlines())) == (2, 1)


def test_a_script_runs_the_whole_loop(system_runner, program, edit, tmp_path, capfd):
    command, environment = [*program, "reused", "12", "200"], system_runner.environment()
    probed = api.lines("scale", command, environment=environment)
    assert (probed.status, probed.kernels[0].title, probed.line_profile is not None) == (0, "scale", True)

    wrong = api.replace("scale", edit("FACTOR * x[i]"), command, defines={"FACTOR": 3}, environment=environment)
    assert (wrong.verdict, wrong.failed, wrong.status) == ("wrong", True, 0)
    assert wrong.replacements[0].ratio > 0

    capfd.readouterr()
    trace = tmp_path / "applied.vkp"
    applied = api.replace("scale", edit(NEARLY), command, apply=True, output=trace, environment=environment)
    assert (applied.failed, applied.replacements[0].applied) == (False, 11)
    assert letters(capfd.readouterr().out) == "o" + "e" * 11
    assert api.analyse(api.open_trace(trace)).devices[0].kernels[0].replacements[0].check == "passed"


def test_a_script_learns_why_nothing_came_of_it(system_runner, program, edit):
    command, environment = [*program, "reused", "1", "200"], system_runner.environment()
    with pytest.raises(api.VkpulseError, match="does not fit"):
        api.replace("scale", edit("binding = 5", "binding = 1"), command, environment=environment)
    with pytest.raises(api.VkpulseError, match="no kernel matches 'scal'"):
        api.lines("scal", command, environment=environment)
    with pytest.raises(api.VkpulseError, match="either a command"):
        api.lines("scale")
