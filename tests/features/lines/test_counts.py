"""Instrumented shaders on real drivers: exact counts, and the same results as the original's."""

import numpy as np
import pytest

from features.lines.random_programs import random_program
from support.compilers import slangc
from support.probe_shaders import FOLDER, build, known_executions, known_input, large_source, marked_lines
from support.probing import Job
from vkpulse.features.lines.probes.plan import Layout, Plan
from vkpulse.features.lines.profile import analyse_lines

GROUPS = 3
ALL_TURNS = ("original", "both", "counts", "time")


def known_job(code, turns=ALL_TURNS, **options):
    return Job(code, known_input(64 * GROUPS), (GROUPS, 1, 1), turns, **options)


def slang_command():
    return [slangc(), "-lang", "slang", "-target", "spirv", "-entry", "main", "-stage", "compute", "-O0"]


def executions(profile, source):
    by_line = {line.line: line.executions for line in profile.lines}
    return {mark: by_line.get(number) for mark, number in marked_lines(source).items()}


def assert_known_counts(profile, source):
    expected, found = known_executions(64 * GROUPS), executions(profile, source)
    assert {mark: found[mark] for mark in expected} == expected
    calls = {function.name: function.calls for function in profile.functions}
    assert calls == {"main": 64 * GROUPS, "find": expected["store"], "stir": expected["stir"]}
    marks = marked_lines(source)
    assert {(loop.line, loop.function, loop.entries, loop.iterations) for loop in profile.loops} == {
        (marks["uneven loop"], "main", expected["load"], expected["uneven body"]),
        (marks["find loop"], "find", expected["load"], expected["compare"]),
    }


@pytest.mark.parametrize(
    ("source", "flags"),
    [
        ("known.comp", ["-g"]),
        ("known.comp", ["-gVS"]),
        ("known.comp", ["-g", "--target-env", "vulkan1.3"]),
        ("known.hlsl", ["-g"]),
    ],
)
def test_lines_functions_and_loops_are_counted_exactly_also_after_optimising(execute, source, flags):
    codes = [build(source, *flags, optimise=optimise) for optimise in (False, True)]
    for code, outcome in zip(codes, execute(*map(known_job, codes)), strict=True):
        for run in outcome.runs[:2]:
            assert_known_counts(analyse_lines(code, [run]), source)


@pytest.mark.parametrize("level", ["-g1", "-g2"])
def test_slang(execute, level):
    (outcome,) = execute(known_job(build("known.hlsl", level, compiler=slang_command())))
    assert_known_counts(outcome.profile, "known.hlsl")


@pytest.mark.parametrize("language", ["GLSL", "GLSL, optimised", "Slang"])
def test_every_form_of_loop_counts_the_times_that_its_body_begins(execute, tmp_path, language):
    text = (FOLDER / "loops.hlsl").read_text()
    if language == "Slang":
        code = build("loops.hlsl", "-g1", compiler=slang_command())
    else:
        lines = text.splitlines()
        lines[:2] = "#version 450", "layout(binding = 0) buffer Data { uint values[]; };"
        lines[9:11] = "layout(local_size_x = 64) in;", "void main() { uvec3 id = gl_GlobalInvocationID;"
        (tmp_path / "loops.comp").write_text("\n".join(lines))
        code = build(tmp_path / "loops.comp", "-g", optimise="optimised" in language)
    (outcome,) = execute(Job(code, known_input(128), (1, 1, 1), ["counts"]))
    expected = {number: line.partition(" // ")[2] for number, line in enumerate(text.splitlines(), 1)}
    assert {loop.line: loop.iterations / 64 for loop in outcome.profile.loops} == {
        number: int(count) for number, count in expected.items() if count
    }


@pytest.mark.parametrize("flag", ["-g", "-gVS"])
def test_comments_that_are_not_ascii_move_no_line(execute, tmp_path, flag):
    source = tmp_path / "known.comp"
    lines = (FOLDER / "known.comp").read_text().splitlines()
    lines[1:] = [*(f"{line} // 查字典" for line in lines[1:]), "// the end"]
    source.write_text("\n".join(lines), "utf-8")
    code = build(source, flag, optimise=True)
    (outcome,) = execute(known_job(code, ["counts"]))
    assert_known_counts(outcome.profile, "known.comp")
    assert list(outcome.profile.texts[str(source)].values()) == lines

    source.unlink()
    (outcome,) = execute(known_job(code, ["counts"]))
    shown = outcome.profile.texts[str(source)]
    assert all(lines[number - 1].startswith(text) for number, text in shown.items())
    assert len(shown) == len(lines) or any("garbled" in note for note in outcome.profile.probes.notes)


def test_without_debug_information_the_disassembly_is_counted_and_the_flag_is_named(execute):
    (outcome,) = execute(known_job(build("known.comp")))
    profile, expected = outcome.profile, known_executions(64 * GROUPS)
    assert profile.lines == []
    atomics = [line for line in profile.disassembly if "OpAtomicIAdd" in line.text]
    assert [line.executions for line in atomics] == [expected["quarter"]]
    assert {loop.function: loop.iterations for loop in profile.loops} == {
        "main": expected["uneven body"],
        "find": expected["compare"],
    }
    assert "glslangValidator -g" in profile.probes.notes[0]


def test_active_lanes_in_a_branch(execute):
    (outcome,) = execute(known_job(build("known.comp", "-g")))
    marks, profile = marked_lines("known.comp"), outcome.profile
    branch = next(branch for branch in profile.branches if branch.line == marks["quarter test"])
    taken, around = branch.arms
    assert (taken.line, taken.executions, around.line, around.executions) == (marks["quarter"], 46, None, 138)
    assert taken.lanes == pytest.approx(branch.lanes / 4)


def test_without_a_clock_counts_still_work_and_the_result_says_what_is_missing(execute):
    without = {"subgroup_clock": False, "device_clock": False}
    (outcome,) = execute(known_job(build("known.comp", "-g"), ALL_TURNS[:3], without=without))
    assert_known_counts(outcome.profile, "known.comp")
    assert {function.share for function in outcome.profile.functions} == {None}
    assert "VK_KHR_shader_clock" in outcome.profile.probes.notes[0]
    assert not any(b"SPV_KHR_shader_clock" in module for module in outcome.modules)


def test_on_vulkan_1_0_only_the_lanes_are_missing(execute):
    code = build("known.comp", "-g")
    (outcome,) = execute(known_job(code, without={"api_version": 1 << 22, "subgroup_clock": False}))
    assert_known_counts(outcome.profile, "known.comp")
    assert {line.lanes for line in outcome.profile.lines} == {None}
    assert outcome.profile.probes.clock == "device"
    assert {module[4:8] for module in outcome.modules} == {code[4:8]}


def test_subgroup_operations_shared_memory_and_a_late_return(execute):
    codes = [build("reduce.comp", "-g", "--target-env", "vulkan1.1", optimise=each) for each in (False, True)]
    for outcome in execute(*(Job(code, known_input(256), (2, 1, 1), ALL_TURNS) for code in codes)):
        found = executions(outcome.profile, "reduce.comp")
        assert [found[mark] for mark in ("odd", "filled", "add", "added", "total")] == [128, 256, 254, 7 * 256, 2]
        assert sorted(barrier.executions for barrier in outcome.profile.barriers) == [256, 7 * 256]


def test_a_grid_of_two_dimensions_with_floating_point(execute):
    data = (np.arange(3 * 32 * 32) % 7).astype("<f4")
    (outcome,) = execute(Job(build("tiles.comp", "-g", SIZE=32), data.tobytes(), (2, 2, 1), ALL_TURNS))
    left, right, _ = data.reshape(3, 32, 32)
    assert np.array_equal(np.frombuffer(outcome.outputs[-1], "<f4").reshape(3, 32, 32)[2], left @ right)
    assert executions(outcome.profile, "tiles.comp") == {"product": 32**3, "loaded": 2 * 32**2, "used": 2 * 32**2}


def test_under_vulkans_memory_model(execute, tmp_path):
    source = tmp_path / "model.comp"
    source.write_text(
        "#version 450\n#extension GL_KHR_memory_scope_semantics : require\n#pragma use_vulkan_memory_model\n"
        "layout(local_size_x = 64) in;\nlayout(binding = 0) buffer Data { uint values[]; };\n"
        "void main() { values[gl_GlobalInvocationID.x] += gl_WorkGroupID.x; }\n"
    )
    (outcome,) = execute(known_job(build(source, "-g", "--target-env", "vulkan1.2")))
    assert [(line.line, line.executions) for line in outcome.profile.lines] == [(6, 64 * GROUPS)]


def test_counters_carry_into_their_high_words(execute):
    code, start = build("known.comp", "-g"), 0xFFFFFFFE
    outcomes = execute(known_job(code, ["counts"]), known_job(code, ["counts"], fill=start))
    layout = Layout(Plan.decode(outcomes[0].runs[0].plan))
    plain, filled = (
        np.frombuffer(each.runs[0].counters, "<u8").reshape(layout.replicas, -1)[:, : layout.most // 2]
        for each in outcomes
    )
    assert plain.max() > 2
    assert np.array_equal(filled - np.uint64(start << 32 | start), plain)


@pytest.mark.parametrize("without", [{}, {"vendor_id": 0}], ids=["as it is", "as on a GPU"])
def test_more_blocks_than_private_counters(execute, tmp_path, without):
    source = tmp_path / "large.comp"
    source.write_text(large_source(17))
    (outcome,) = execute(known_job(build(source, "-g"), ("original", "counts"), without=without))
    lines = {line.line: line.executions for line in outcome.profile.lines}
    assert all(1 <= line.lanes <= outcome.profile.probes.lanes for line in outcome.profile.lines if line.executions)
    assert len(outcome.profile.loops) == 17
    assert sum(loop.iterations for loop in outcome.profile.loops) > 64 * GROUPS
    for loop in outcome.profile.loops:
        at = loop.line
        assert (loop.entries, lines[at]) == (64 * GROUPS, 64 * GROUPS + loop.iterations)
        assert lines[at + 2] + lines[at + 4] == loop.iterations


@pytest.mark.parametrize("seed", range(2))
def test_random_control_flow_agrees_with_the_shaders_own_counts(execute, tmp_path, seed):
    source, text = tmp_path / "random.comp", random_program(seed)
    source.write_text(text)
    marked = [number for number, line in enumerate(text.splitlines(), 1) if line == "MARK"]
    codes = [build(source, "-g", "--target-env", "vulkan1.1", optimise=optimise) for optimise in (False, True)]
    for outcome in execute(*(Job(code, bytes(8 * marked[-1] + 8), (2, 1, 1)) for code in codes)):
        own = np.frombuffer(outcome.outputs[0], "<u4").reshape(-1, 2).tolist()
        found = {
            line.line: [line.executions, round(line.executions / (line.lanes or 1))] for line in outcome.profile.lines
        }
        assert {at: found.get(at, [0, 0]) for at in marked} == {at: own[at] for at in marked}
