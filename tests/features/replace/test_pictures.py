"""`--replace` on fragment and vertex shaders: the attachments are checked, and a wrong picture is never shown."""

import pytest

from support.checks import assert_unharmed
from support.probe_shaders import FOLDER, build
from support.replacing import run_replaced
from support.running import Profile, vkpulse
from support.shading import VISIBLE, scene
from vkpulse.features.replace.checking import CheckedOrder
from vkpulse.features.replace.substitutes import Replacing
from vkpulse.shaders import Options
from vkpulse.spirv.fit import misfits

WRONG = "0.4, 1.0)", "0.6, 1.0)"
# One step of the format away, which is within the tolerance, and yet the program can tell which shader ran.
NEARLY = "0.4, 1.0)", "0.404, 1.0)"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("shading")


@pytest.fixture
def edit(tmp_path):
    def edited(old, new, source="shade.frag"):
        text, path = (FOLDER / source).read_text(), tmp_path / f"edited{source[-5:]}"
        assert old in text
        path.write_text(text.replace(old, new).replace("#extension", "//"))
        return path

    return edited


@pytest.fixture(scope="module")
def wrong(folder):
    (path := folder / "wrong.frag").write_text((FOLDER / "shade.frag").read_text().replace(*WRONG))
    return Replacing(path, Options(), applies=True)


def checked(runner, scenario, replacing):
    profile = run_replaced(runner, scenario, replacing, kernel="shade", make_order=CheckedOrder)
    (result,) = profile.report["replacements"]
    return profile, result


@pytest.mark.parametrize("how", ["secondary", "dynamic", "objects", "multisample"])
def test_a_wrong_picture_never_reaches_the_program_even_with_apply(runner, folder, wrong, how):
    scenario = scene(folder, how, 3)
    profile, result = checked(runner, scenario, wrong)
    assert_unharmed(profile, runner.bare(scenario, validate=True))
    assert (result["verdict"], result["applied"], result["render_area"]) == ("wrong", 0, [32, 32])
    exact = f"in {len(VISIBLE)} of 4,096 values, first at pixel 16, 1, channel 2: 153 against 102"
    # lavapipe 22 lets some samples through beside the scissor.
    assert ("attachment 2 (R8G8B8A8_UNORM) differs" if how == "multisample" else exact) in result["detail"]


def test_an_edit_that_changes_only_the_depth_is_wrong(system_runner, folder, edit):
    scenario = scene(folder, "query-inside", 2)
    profile, result = checked(system_runner, scenario, Replacing(edit("= 0.5;", "= 0.4;", "layered.vert"), Options()))
    assert_unharmed(profile, system_runner.bare(scenario, validate=True))
    assert result["verdict"] == "wrong"
    assert result["detail"].startswith("the depth (D32_SFLOAT) differs")


@pytest.mark.parametrize("how", ["classic", "secondary"])
def test_a_right_edit_is_applied_in_every_frame_that_is_not_checked(system_runner, folder, edit, how):
    scenario = scene(folder, how, 12)
    profile, result = checked(system_runner, scenario, Replacing(edit(*NEARLY), Options(), applies=True))
    bare = system_runner.bare(scenario, validate=True)
    assert (result["check"], result["applied"]) == ("passed", 12 - len([1, 2, 4, 8]))
    assert profile.checksums != bare.checksums
    assert profile.complaints <= bare.complaints, profile.output


def test_an_edit_is_unchecked_where_its_pass_cannot_run_twice(system_runner, folder, wrong):
    scenario = scene(folder, "query-outside", 3)
    profile, result = checked(system_runner, scenario, wrong)
    assert_unharmed(profile, system_runner.bare(scenario, validate=True))
    assert (result["check"], result["applied"]) == ("unchecked", 0)
    assert "a query of the program's" in result["detail"]


def test_draws_that_leave_no_trace_prove_nothing(system_runner, folder, wrong, edit):
    (hidden := folder / "hidden.spv").write_bytes(build(edit("= 0.5;", "= 2.0;", "layered.vert")))
    scenario = scene(folder, "classic", 3).replace(str(folder / "layered.spv"), str(hidden))
    _, result = checked(system_runner, scenario, wrong)
    assert (result["check"], result["applied"]) == ("unchecked", 0)
    assert "left no trace" in result["detail"]


def test_lines_of_a_shader_with_source_lead_to_its_details_and_an_edit(system_runner, folder):
    command = system_runner.command(scene(folder, "classic", 3))
    options = "-o", system_runner.new_trace(), "--lines", "shade"
    said = vkpulse("run", *options, "--", *command, environment=system_runner.environment()).output
    assert "Next: vkpulse report" in said
    assert "=edited.frag" in said


def test_an_edit_for_several_pipelines_says_for_which_it_is_wrong(system_runner, folder):
    (edit := folder / "edited.frag").write_text(
        "#version 450\nlayout(location = 0) out vec4 c; void main() { c = vec4(1); }"
    )
    command = system_runner.command(scene(folder, "classic", 3))
    options = "--replace", f"*={edit}"
    said = " ".join(vkpulse("run", *options, "--", *command, environment=system_runner.environment()).output.split())
    assert "edited.frag is wrong for shade." in said
    assert "edited.frag is wrong for plain." in said
    assert said.count("The stored attachments were compared") == 1


@pytest.mark.quiet
def test_the_command_finds_a_faster_edit_right(system_runner, folder):
    trace, scenario = system_runner.new_trace(), scene(folder, "classic", 60, ROUNDS=20_000)
    options = "-o", trace, "--replace", f"shade={FOLDER / 'shade.frag'}"
    outcome = vkpulse("run", *options, "--", *system_runner.command(scenario), environment=system_runner.environment())
    profile = Profile(outcome.status, outcome.output, trace)
    assert_unharmed(profile, system_runner.bare(scenario))
    assert "shade.frag is faster than shade: its render pass takes" in " ".join(outcome.output.split())
    assert [(each["check"], each["verdict"]) for each in profile.report["replacements"]] == [("passed", "faster")]


@pytest.mark.parametrize(
    ("old", "new", "reason"),
    [
        ("(location = 0) in", "(location = 1) in", "it has an input at location 1, which the original lacks"),
        ("in vec2", "in vec3", "its input at location 0 is float32x3, where the original has float32x2"),
        ("(location = 0) out", "(location = 1) out", "it lacks the original's output at location 0"),
    ],
)
def test_an_edit_with_other_inputs_or_outputs_does_not_fit(edit, old, new, reason):
    assert misfits(build("shade.frag"), "main", build(edit(old, new)), "main", {}, stage="fragment") == [reason]
