"""Edits in the ways that programs record and submit, with validation below the layer."""

import pytest

from support.checks import assert_unharmed
from support.probe_shaders import build
from support.replacing import MIX, edited_mix, run_replaced
from vkpulse.errors import VkpulseError
from vkpulse.features.replace.checking import CheckedOrder
from vkpulse.features.replace.output_copies import writing_to_copies
from vkpulse.features.replace.substitutes import Replacing
from vkpulse.shaders import Options
from vkpulse.substitution.substitutes import Substitute
from vkpulse.trace import open_trace
from vkpulse.trace.tables import Kernel


@pytest.fixture(scope="module")
def wrong(tmp_path_factory):
    return Replacing(edited_mix(tmp_path_factory.mktemp("wrong"), "+ salt", "+ salt + 1"), Options())


@pytest.mark.parametrize(
    "scenario",
    ["dispatch-kinds", "shader-objects", "reuse", "secondary-repeated", "one-time-secondary", "threads", "devices"],
)
def test_a_timed_edit_never_touches_the_program_s_memory(runner, wrong, scenario):
    profile = run_replaced(runner, scenario, wrong)
    assert_unharmed(profile, runner.bare(scenario, validate=True))
    kernels = open_trace(profile.trace).kernels
    assert any(kernel.trials for kernel in kernels)
    assert not any(kernel.obstacles for kernel in kernels)


@pytest.mark.parametrize(
    ("scenario", "kernel", "applied"),
    [("one-time-secondary", "outer", 4), ("secondary-repeated", "inner", 3), ("twice-in-one-batch", "repeated", 0)],
)
def test_an_edit_is_applied_in_secondaries_and_beside_them(system_runner, scenario, kernel, applied):
    edit = Replacing(MIX, Options(), applies=True)
    profile = run_replaced(system_runner, scenario, edit, kernel=kernel, make_order=CheckedOrder)
    assert_unharmed(profile, system_runner.bare(scenario, validate=True))
    assert [(each["check"], each["applied"]) for each in profile.report["replacements"]] == [("passed", applied)]


def test_a_query_of_the_program_s_never_counts_a_timed_edit(system_runner, wrong):
    profile = run_replaced(system_runner, "own-queries", wrong)
    assert_unharmed(profile, system_runner.bare("own-queries", validate=True))
    assert "a query of the program's" in profile.kernels["queried"]["untouched_because"][0]


def test_an_edit_that_could_not_be_checked_never_runs(system_runner, wrong):
    profile = run_replaced(system_runner, "wait-before-signal", wrong, kernel="gated", make_order=CheckedOrder)
    assert_unharmed(profile, system_runner.bare("wait-before-signal", validate=True))
    (result,) = profile.report["replacements"]
    assert (result["check"], result["verdict"], result["ratio"]) == ("unchecked", "unclear", None)
    assert not any(kernel.trials for kernel in open_trace(profile.trace).kernels)


@pytest.mark.parametrize(
    ("declaration", "statement", "cause"),
    [
        ("layout(binding = 0, r32f) uniform image2D y;", "imageStore(y, ivec2(0), vec4(1))", "a storage image"),
        ("layout(binding = 0) buffer B { uint y; } b[2];", "b[1].y = 1", "an array of buffers"),
        (
            "#extension GL_EXT_buffer_reference : require\n"
            "layout(buffer_reference) buffer B { uint y; };\nlayout(push_constant) uniform P { B b; };",
            "b.y = 1",
            "device addresses",
        ),
    ],
)
def test_writes_that_cannot_go_to_a_copy_are_refused_by_name(tmp_path, declaration, statement, cause):
    (source := tmp_path / "k.comp").write_text(f"#version 450\n{declaration}\nvoid main() {{ {statement}; }}")
    kernel = Kernel("k", "dispatch", 0, code=build(source), entry_point="main")
    with pytest.raises(VkpulseError, match=cause):
        writing_to_copies(kernel, [Substitute("original", kernel.code)])
