"""The findings, which need no driver."""

import subprocess

import pytest

from support.compilers import path_with_slang
from support.slow_shaders import SHADERS, SLOW
from vkpulse.children.running import Limits
from vkpulse.features.compile.findings import predict
from vkpulse.features.compile.growth import Growth, Loop
from vkpulse.features.compile.neutralising import neutralised
from vkpulse.features.compile.planning import specialization_values
from vkpulse.features.compile.tools import as_written, optimise
from vkpulse.shaders import Options, compile_shader, read_source
from vkpulse.spirv.parser import parse

HEADER = """#version 450
#extension GL_EXT_control_flow_attributes : require
layout(local_size_x = 48) in;
layout(constant_id = 3) const int N = 10;
layout(constant_id = 4) const bool HEAVY = false;
layout(binding = 0) buffer Data { float v[]; };
"""


def module_of(path, **defines):
    source = read_source(path)
    return parse(compile_shader(source, as_written(source, Options(defines=defines))).code)


def predicted(module, *settings):
    return predict(module, "main", specialization_values(module, settings), "glsl")


@pytest.fixture
def glsl(tmp_path):
    def compile_(body, ahead=""):
        (path := tmp_path / "test.comp").write_text(f"{HEADER}{ahead}\nvoid main() {{ {body} }}")
        return module_of(path)

    return compile_


@pytest.fixture(params=SLOW, ids=lambda case: case.file)
def case(request, monkeypatch):
    if request.param.file.endswith(".slang"):
        monkeypatch.setenv("PATH", path_with_slang())
    return request.param


def transformed(module, *flags):
    outcome, code = optimise("spirv-opt", module.code(), list(flags), Limits(), None)
    assert outcome.done, outcome.message
    return code


def assert_valid(code):
    # Without any pass, this only takes out the name of a language that an older spirv-val does not know.
    command = ["spirv-val", "--target-env", "vulkan1.1", "-"]
    result = subprocess.run(command, input=transformed(parse(code)), capture_output=True, check=False)
    assert result.returncode == 0, result.stderr.decode()


def test_the_first_finding_is_the_planted_one(case):
    first = predicted(module_of(case.path)).findings[0]
    assert (first.kind, first.function, first.line, first.file) == (case.kind, case.function, case.line, str(case.path))


def test_following_the_advice_leaves_no_finding(case):
    assert predicted(module_of(case.path, FIXED="1")).findings == []


def test_neutralising_gives_a_valid_module_that_no_longer_grows(case):
    module = module_of(case.path)
    original, before = module.code(), predicted(module)
    code = neutralised(module, [finding.suspect for finding in before.findings])
    assert_valid(code)
    assert predicted(parse(code)).instructions < before.instructions / 10
    assert module.code() == original


def test_a_copied_struct_is_told_with_the_members_that_are_touched_through_both_levels():
    findings = predicted(module_of(SHADERS / "particles.hlsl")).findings
    assert [(one.function, one.touched, one.members, one.size) for one in findings] == [
        ("kick", 2, 130, 64 * 2 * 2 * 130),
        ("advance", 2, 130, 64 * 2 * 130),
    ]
    assert "Pass only position and velocity" in findings[1].advice


def test_a_call_tree_is_told_with_its_path():
    (finding,) = predicted(module_of(SHADERS / "octaves.hlsl")).findings
    assert "inlined 256 times (main → terrain → coarse ×4 → medium ×4 → fine ×4 → grain ×4)" in finding.cause


@pytest.mark.parametrize("in_registers", [False, True], ids=["variables", "phis"])
@pytest.mark.parametrize(
    ("loop", "times"),
    [
        ("[[unroll]] for (int i = 0; i < 100; ++i) BODY", 100),
        ("[[unroll]] for (int i = 5; i >= -5; i -= 2) BODY", 6),
        ("[[unroll]] for (uint i = 1024; i > 0; i >>= 1) BODY", 11),
        ("[[unroll]] for (int i = 0; i != 300; i += 3) BODY", 100),
        ("[[unroll]] for (int i = 0; i < 1000000; ++i) BODY", 1_000_000),
        ("[[unroll]] for (float i = 0; i < 10; i += 0.25) BODY", 40),
        ("[[unroll]] for (float i = 0; i < 3000; i += 0.5) BODY", 6000),
        ("float sigma = 2.5; [[unroll]] for (int i = 0; i < int(ceil(25 * sigma)); ++i) BODY", 63),
        ("[[unroll]] for (int i = 0; i < clamp(N * N, -1, 55); ++i) BODY", 55),
        ("[[unroll]] for (int i = 0; i < int(pow(2, float(N))); ++i) BODY", 1024),
        ("int n = N; ivec2 size = 2 * ivec2(n, 3) + 1; [[unroll]] for (int i = 0; i < size.x * size.y; ++i) BODY", 147),
        ("ivec2 size = 2 * ivec2(v[0], 3); [[unroll]] for (int i = 0; i < size.x; ++i) BODY", 1),
        ("[[unroll]] for (int i = 0; i < N * N - 1; ++i) BODY", 99),
        ("[[unroll]] for (uint i = 0; i < gl_WorkGroupSize.x; ++i) BODY", 48),
        ("int i = 0; [[unroll]] do { BODY } while (++i < 50);", 50),
        ("int i = 900; [[unroll]] do { BODY } while (--i > 0);", 900),
        ("int n = 7; n *= 6; [[unroll]] for (int i = 0; i < min(n, 99); ++i) BODY", 42),
        ("[[unroll]] for (int i = 0; i < 70; ++i) { if (v[0] > 1) break; BODY }", 70),
        ("int i = 0; [[unroll]] while (true) { if (i == 90) break; BODY ++i; }", 90),
        ("ivec2 size = ivec2(3, 77); [[unroll]] for (int i = 0; i < size.y; ++i) BODY", 77),
        ("ivec2 size = ivec2(3, 77); size.y = int(v[0]); [[unroll]] for (int i = 0; i < size.y; ++i) BODY", 1),
        ("for (int i = 0; i < 8; ++i) BODY", 8),
        ("for (int i = 0; i < 1000; ++i) BODY", 1),
        ("[[dont_unroll]] for (int i = 0; i < 8; ++i) BODY", 1),
        ("[[unroll]] for (int i = 0; i < int(v[0]); ++i) BODY", 1),
        ("[[unroll]] for (uint i = gl_LocalInvocationIndex; i < 4096; i += 48) BODY", 1),
        ("int n = 500; if (v[0] > 0) n = 3; [[unroll]] for (int i = 0; i < n; ++i) BODY", 1),
        ("[[unroll]] for (int i = 0; i < 500; ++i) { if (v[0] > 0) --i; BODY }", 1),
        ("[[unroll]] for (int i = 0; i < 500; i += N - 10) BODY", 1),
    ],
)
def test_trip_counts(glsl, loop, times, in_registers):
    module = glsl(loop.replace("BODY", "v[int(i)] += 1;"))
    module = parse(transformed(module, "--ssa-rewrite")) if in_registers else module
    assert [part.times for part in Growth(module, "main", {}).root.parts if isinstance(part, Loop)] == [times]


def test_a_bound_from_an_outer_counter_or_a_global_is_followed(glsl):
    loops = "[[unroll]] for (int i = 0; i < SIDE; ++i) [[unroll]] for (int j = 0; j < i; ++j) v[j] += v[i];"
    (outer,) = Growth(glsl(loops, "int SIDE = 80;"), "main", {}).root.parts
    assert (outer.times, outer.body.parts[0].times) == (80, 40)


@pytest.mark.parametrize(
    ("condition", "alarms"),
    [
        ("x != 0 || y != 0", True),
        ("x != 0 && y != 0", True),
        ("(x & 1) == 0", True),
        ("(x & 1) == 1", True),
        ("x == 0 && y == 0", False),
        ("x == -20 && y == -20", False),
    ],
)
def test_a_branch_on_the_counters_counts_as_most_rounds_take_it(glsl, condition, alarms):
    loops = "[[unroll]] for (int y = -20; y <= 20; ++y) [[unroll]] for (int x = -20; x <= 20; ++x)"
    module = glsl(f"{loops} if ({condition}) v[x] = sin(v[y]) * cos(v[x + y]);")
    assert [one.kind for one in predicted(module).findings] == ["unroll"] * alarms


def test_specialization_decides_what_is_compiled_at_all(glsl):
    module = glsl("if (HEAVY) [[unroll]] for (int i = 0; i < N; ++i) v[i] = sin(v[i + 1]);")
    assert predicted(module, "N=5000").findings == predicted(module, "HEAVY=true").findings == []
    assert "unrolls 5,000 times" in predicted(module, "3=5000", "HEAVY=true").findings[0].cause


def test_placeholders_for_a_cooperative_matrixs_size_give_no_prediction(glsl):
    ahead = "#extension GL_NV_cooperative_matrix : require\n#extension GL_KHR_memory_scope_semantics : require"
    module = glsl("fcoopmatNV<32, gl_ScopeSubgroup, N, N> m; coopMatStoreNV(m, v, 0, 16, false);", ahead)
    assert predicted(module, "N=2") is None
    assert predicted(module, "N=16").findings == []


def test_the_loop_is_blamed_that_repeats_most_and_dead_functions_never(glsl):
    unused = "void unused() { [[unroll]] for (int i = 0; i < 99999; ++i) v[i] = sin(v[i]); }"
    loops = "[[unroll]] for (int i = 0; i < 2; ++i)\n[[unroll]] for (int j = 0; j < 900; ++j) v[j] = sin(v[i]);"
    assert [(one.function, one.line) for one in predicted(glsl(loops, unused)).findings] == [("main", 9)]


def test_a_copy_of_a_global_or_of_a_member_is_neutralised_member_by_member(glsl):
    ahead = "struct Big { vec4 a[200]; }; Big big; void one(inout vec4 a[200]) { a[3] += a[7]; }"
    module = glsl("[[unroll]] for (int i = 0; i < 99; ++i) one(big.a); v[0] = big.a[3].x;", ahead)
    (finding,) = predicted(module).findings
    assert (finding.kind, finding.touched) == ("inout-copy", 2)
    assert_valid(code := neutralised(module, [finding.suspect]))
    assert predicted(parse(code)).findings == []


def test_a_variable_index_may_touch_any_element(glsl):
    ahead = "void one(inout vec4 a[200], int i) { a[i] += 1; }"
    module = glsl("vec4 a[200]; [[unroll]] for (int i = 0; i < 99; ++i) one(a, int(v[i])); v[0] = a[3].x;", ahead)
    (finding,) = predicted(module).findings
    assert finding.touched is None
    assert "global variable" in finding.advice


def test_an_optimised_module_still_names_the_function_if_it_has_lines():
    module = module_of(SHADERS / "waves.vert")
    inlined = parse(transformed(module, "--inline-entry-points-exhaustive", "--eliminate-dead-functions"))
    assert [(one.function, one.line) for one in predicted(inlined).findings] == [("swell", 14)]
    assert [one.function for one in predicted(parse(transformed(module, "-O"))).findings] == ["swell"]
    stripped = predicted(parse(transformed(module, "-O", "--strip-debug")))
    assert (stripped.is_large, stripped.findings) == (True, [])
