"""Which variants count as computing the same, and that all get the same inputs."""

import subprocess

import numpy as np
import pytest

from vkpulse.features.bench.text import finding
from vkpulse.gpu import outputs
from vkpulse.shaders import compile_shader, read_source

BUFFERS = """layout(binding = 0) readonly buffer X { float x[]; };
layout(binding = 1) writeonly buffer Y { float y[]; };
"""
SUM = BUFFERS + "void main() { float s = 0; for (uint j = 0; j < 64; j += STEP) s += x[(ID + j) % 128]; y[ID] = s; }"
NAN, INF = np.nan, np.inf


def verdicts(result):
    """Those that are about time, which a short run cannot know, read "timed"."""
    return [each.verdict if each.verdict in ("baseline", "wrong") else "timed" for each in result.variants]


@pytest.mark.parametrize(
    ("actual", "expected", "type_", "options", "count"),
    [
        ([1.00001, NAN, INF, -0.0], [1, NAN, INF, 0], "f4", {}, 0),
        ([NAN, 1, INF, -INF, 1], [1, NAN, 1, INF, INF], "f4", {"tolerance": 1e9}, 5),
        ([1.001, 1], [1, 1], "f4", {}, 1),
        ([1.001, 1], [1, 1], "f4", {"tolerance": 1e-3}, 0),
        ([1.000001], [1], "f4", {"tolerance": 0}, 1),
        ([1.000001], [1], "f8", {}, 1),
        ([1.004, 1.1], [1, 1], "f2", {}, 1),
        ([1e-6, 5, 0, 0, 0], [-1e-6, 5, 0, 0, 0], "f4", {}, 0),  # a sum that cancels
        ([0], [1e-40], "f4", {}, 0),
        ([2**60 + 1, 7], [2**60, 7], "u8", {}, 1),
        ([1001], [1000], "i4", {"tolerance": 1e-3}, 0),
        ([128, 0], [127, 255], "u1", {"texel_format": "R8_UNORM"}, 1),
        ([128], [127], "u1", {"texel_format": "R8_UINT"}, 1),
        ([5 << 20 | 2], [4 << 20 | 4], "u4", {"texel_format": "A2B10G10R10_UNORM_PACK32"}, 1),
        ([5 << 22 | 3 << 11], [4 << 22 | 4 << 11], "u4", {"texel_format": "B10G11R11_UFLOAT_PACK32"}, 0),
    ],
)
def test_numbers_beyond_the_tolerance_are_counted(actual, expected, type_, options, count):
    difference = outputs.compare(np.array(actual, type_), np.array(expected, type_), **options)
    assert (difference.count if difference else 0) == count


def test_a_variant_that_skips_work_is_wrong_and_never_best(compare, write):
    result = compare(write("a.comp", SUM), defines={"STEP": [1, 64, "1u"]}, groups=2)
    assert verdicts(result) == ["baseline", "wrong", "timed"]
    assert "a.comp STEP=64" not in (result.best.name, *result.rivals)
    assert finding(result).startswith("a.comp STEP=64 is wrong: its outputs differ from those of a.comp STEP=1.")


def test_a_tolerance_loosens_the_check_and_is_suggested(compare, write):
    shader, options = write("a.comp", BUFFERS + "void main() { y[ID] = x[ID] * K; }"), {"groups": 1}
    options["defines"] = {"K": [1, 1.005]}
    result = compare(shader, **options)
    assert verdicts(result) == ["baseline", "wrong"]
    assert result.warnings[0].endswith("--tolerance 0.01 would accept that.")
    assert compare(shader, tolerance=0.01, **options).variants[1].outputs_match
    assert verdicts(compare(shader, check=False, **options)) == ["baseline", "timed"]


def test_another_file_keeps_its_verdict_but_its_own_sweep_is_checked(compare, write):
    first, second = write("a.comp", SUM.replace("STEP", "1")), write("b.comp", SUM.replace("= s;", "= -s;"))
    result = compare(first, second, defines={"STEP": 64}, groups=2)
    assert (verdicts(result), result.best.name) == (["baseline", "timed"], "a.comp")
    assert finding(result).startswith("b.comp computes something else")
    result = compare(first, second, defines={"STEP": [1, 2]}, groups=2)
    assert verdicts(result) == ["baseline", "timed", "timed", "wrong"]
    result = compare(first, write("c.comp", SUM), defines={"STEP": [2, 1]}, groups=2)
    assert verdicts(result) == ["baseline", "timed", "wrong", "timed"]


@pytest.mark.parametrize("body", ["if (ID < 100) y[ID] = x[ID];", "y[ID] = x[ID];"])
def test_invocations_that_only_fill_up_a_workgroup_are_no_difference(compare, write, body):
    shader = write("a.comp", BUFFERS + "void main() { if (ID % STEP == 0) { " + body + " } }")
    result = compare(shader, workgroups=[48, 8, 256], defines={"STEP": [1, 2]}, invocations=100)
    assert verdicts(result) == ["baseline", "timed", "timed", "wrong", "wrong", "wrong"]


def test_smaller_workgroups_on_a_fixed_grid_skip_work(compare, write):
    result = compare(write("a.comp", SUM), defines={"STEP": 1}, workgroups=[64, 32], groups=2)
    assert verdicts(result) == ["baseline", "wrong"]


def test_halves_are_compared_with_floats_by_value(compare, write):
    source = "#extension GL_EXT_shader_16bit_storage : require\n" + BUFFERS.replace("float y", "T y")
    shader = write("a.comp", source + "void main() { y[ID] = T(x[ID]); }")
    result = compare(shader, defines={"T": ["float", "float16_t", "vec2"]}, groups=1)
    assert [variant.outputs_match for variant in result.variants] == [None, True, False]


def test_images_are_checked(compare, write):
    shader = write(
        "a.comp",
        """layout(binding = 0, rgba8) uniform writeonly image2D picture;
        void main() { imageStore(picture, ivec2(ID, 0), vec4(V / 255.0)); }""",
    )
    assert verdicts(compare(shader, defines={"V": [100, 101, 103]}, groups=1)) == ["baseline", "timed", "wrong"]


def test_a_list_that_atomics_append_to_may_be_in_any_order(compare, write):
    shader = write(
        "a.comp",
        """layout(binding = 0) buffer Count { uint total; };
        layout(binding = 1) buffer List { uint found[]; };
        void main() { found[atomicAdd(total, 1)] = V; }""",
    )
    result = compare(shader, defines={"V": ["ID", "63-ID", "ID/2"]}, groups=1)
    assert [variant.outputs_match for variant in result.variants] == [None, True, False]


def test_an_order_that_varies_does_not_hide_wrong_values(compare, write):
    shader = write(
        "a.comp",
        """#extension GL_ARB_shader_clock : require
        layout(binding = 0) buffer Count { uint total; };
        layout(binding = 1) buffer List { uint found[]; };
        shared uint turn;
        void main() {
            if (ID == 0) turn = clock2x32ARB().x * 2654435761u >> 20;
            barrier();
            found[(atomicAdd(total, 1) + turn) % 64] = V;
        }""",
    )
    result = compare(shader, defines={"V": ["ID", "63-ID", "ID+1"]}, groups=1)
    assert [variant.outputs_match for variant in result.variants] == [None, True, False]


def test_a_histogram_may_not_be_in_any_order(compare, write):
    shader = write("a.comp", "layout(binding = 0) buffer H { uint bins[]; }; void main() { atomicAdd(bins[V], ID); }")
    result = compare(shader, defines={"V": ["ID", "63-ID"]}, buffers={0: "zeros"}, groups=1)
    assert verdicts(result) == ["baseline", "wrong"]


def test_outputs_that_vary_by_themselves_hide_only_as_much(compare, write):
    shader = write(
        "a.comp",
        """#extension GL_ARB_shader_clock : require
        layout(binding = 0) writeonly buffer Y { uint y[]; };
        void main() { y[ID] = ID < 8 ? (clock2x32ARB().x + ID) * 2654435761u | 1u << 31 : V; }""",
    )
    result = compare(shader, defines={"V": ["1u", "0x1u", "2u"]}, groups=4)
    assert [variant.outputs_match for variant in result.variants] == [None, None, False]
    assert any("varies from run to run" in warning for warning in result.warnings)


def test_outputs_that_are_all_nan_prove_nothing(compare, write):
    result = compare(write("a.comp", SUM), defines={"STEP": [1, 2]}, buffers={"x": np.full(128, NAN)})
    assert result.variants[1].outputs_match is None
    assert "only NaN" in result.warnings[0]


@pytest.mark.parametrize("given", [False, True])
def test_a_stripped_baseline_gets_the_inputs_of_its_edit(compare, write, tmp_path, given):
    edit = write(
        "a.comp",
        BUFFERS
        + """layout(push_constant) uniform Push { float scale; uint count; };
        layout(binding = 2) uniform Settings { uint offset; uvec2 size; };
        layout(constant_id = 3) const float BIAS = 0;
        void main() { if (ID < count) y[ID] = x[ID] * scale + offset + size.x + BIAS; }""",
    )
    (stripped := tmp_path / "a.spv").write_bytes(compile_shader(read_source(edit)).code)
    subprocess.run(["spirv-opt", "--strip-debug", stripped, "-o", stripped], check=True)
    options = {"values": {"scale": 2, "offset": 10}, "constants": {"BIAS": 100}} if given else {}
    result = compare(stripped, edit, buffers={"x": np.ones(64)}, **options)
    assert [each.outputs[1].tolist() for each in result.variants] == [[176 if given else 65] * 64] * 2
    assert set(result.values) == {"scale", "count", "offset", "size"}


@pytest.mark.parametrize("members", ["uint limit; float gain;", "float scale; uint count;"], ids=["renamed", "moved"])
def test_members_that_are_renamed_or_moved_keep_their_values(compare, write, members):
    text = BUFFERS + "layout(push_constant) uniform Push { %s }; void main() { y[ID] = %s; }"
    edit = text % (members, "limit * gain" if "limit" in members else "count * scale")
    first = write("a.comp", text % ("uint count; float scale;", "count * scale"))
    result = compare(first, write("b.comp", edit), groups=1, values={"scale": 2})
    assert [each.outputs["y"][0] for each in result.variants] == [128, 128]
