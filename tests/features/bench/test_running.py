"""Shaders with known outputs, on real drivers."""

import re

import numpy as np
import pytest

from support.compilers import path_with_slang
from vkpulse.errors import VkpulseError
from vkpulse.gpu.scramble import scramble_shader
from vkpulse.spirv.binary import Writer
from vkpulse.spirv.opcodes import Capability, Op

COPY = """layout(binding = 0) buffer In { TYPE source[]; };
layout(binding = 1) buffer Out { TYPE result[]; };
void main() { result[ID] = source[ID]; }"""
FLOAT_COPY = COPY.replace("TYPE", "float")
UNITY = """#pragma kernel Twice FACTOR=2
#pragma kernel Scale FACTOR=3
#pragma kernel Scale FACTOR=4 FAST
StructuredBuffer<float> source;
RWStructuredBuffer<float> result;
float gain;
[numthreads(64, 1, 1)] void Twice(uint3 id : SV_DispatchThreadID) { result[id.x] = source[id.x] * FACTOR; }
[numthreads(64, 1, 1)] void Scale(uint3 id : SV_DispatchThreadID) { result[id.x] = gain * source[id.x] * FACTOR; }
"""


def test_arrays_go_in_and_come_out(compare, write):
    shader = write(
        "a.comp",
        """layout(binding = 0) buffer In { float x[]; };
        layout(set = 2, binding = 3) buffer Out { float y[]; };
        layout(binding = 1) uniform Settings { vec3 shift; mat2 turn; };
        layout(push_constant) uniform Push { uint count; float scale; };
        layout(constant_id = 4) const bool NEGATE = false;
        void main() { if (ID < count) y[ID] = (NEGATE ? -x[ID] : x[ID]) * scale + shift.z + turn[1][0]; }""",
    )
    x = np.arange(100.0)  # of doubles, as NumPy makes them
    values = {"scale": 2, "shift": (1, 2, 3), "turn": "0,0,10,0"}
    result = compare(shader, buffers={0: x}, values=values, constants={"NEGATE": True}, bytes=800, items=100)
    [variant] = result.variants
    assert variant.outputs["y"].tolist() == variant.outputs["2.3"].tolist() == [*(13 - 2 * x), *[0] * 28]
    assert (variant.groups, variant.verdict, result.values["count"]) == ((2, 1, 1), "baseline", 100)
    assert variant.bytes_per_second == pytest.approx(8 * variant.items_per_second) == 800e9 / variant.median_ns


def test_fills(compare, write, tmp_path):
    shader = write("a.comp", COPY.replace("TYPE", "uint"))
    np.save(tmp_path / "my.npy", np.full(256, 7))

    def copied(fill, **options):
        return compare(shader, buffers={"source": f"1K:{fill}"}, **options).variants[0].outputs[1].tolist()

    assert copied("sequence") == sorted(shuffled := copied("permutation")) == list(range(256)) != shuffled
    assert copied("zeros") == [0] * 256
    assert copied(tmp_path / "my.npy") == [7] * 256
    assert 100 < len(set(random := copied("random"))) <= max(random) < 256
    assert random == copied("random") != copied("random", seed=1)


def test_structs_and_padded_vectors_are_laid_out_as_the_shader_has_them(compare, write):
    shader = write(
        "a.comp",
        """struct Particle { vec3 position; uint age; };
        layout(binding = 0) buffer In { vec3 places[]; };
        layout(binding = 1) buffer Out { Particle particles[]; };
        void main() { particles[ID] = Particle(places[ID], ID); }""",
    )
    places = np.arange(192, dtype="f4").reshape(64, 3)
    particles = compare(shader, buffers={"places": places}).variants[0].outputs["particles"]
    assert (particles["position"].tolist(), particles["age"].tolist()) == (places.tolist(), list(range(64)))


def test_images_samplers_and_texel_buffers(compare, write):
    shader = write(
        "a.comp",
        """layout(local_size_x = 4, local_size_y = 4) in;
        layout(binding = 0) uniform sampler2D photo;
        layout(binding = 1) uniform texture2DArray layers;
        layout(binding = 2) uniform sampler point;
        layout(binding = 3, r32f) uniform imageBuffer table;
        layout(binding = 4, r32f) uniform image2D canvas;
        void main() {
            ivec2 at = ivec2(gl_GlobalInvocationID.xy);
            vec4 layer = textureLod(sampler2DArray(layers, point), vec3(0), 0);
            imageStore(canvas, at, imageLoad(canvas, at) + texelFetch(photo, at, 0) + layer + imageLoad(table, 3));
        }""",
    )
    photo = np.arange(32.0).reshape(4, 8)
    images = {"photo": photo, "layers": "2x2x2:ones", "canvas": "ones"}
    result = compare(shader, images=images, buffers={"table": "64:sequence"})
    assert result.variants[0].outputs["canvas"].tolist() == (photo + 5).tolist()


@pytest.mark.parametrize("cold", [False, True])
def test_an_input_that_is_written_is_restored_before_every_dispatch(compare, write, cold):
    """Were it not, the first would do no work from its second dispatch on."""
    loop = "layout(binding = 0) buffer B { uint v[]; };\nvoid main() { uint x = ID; %s v[ID] = x | 1u; }"
    first = write("a.comp", loop % "for (uint i = v[ID] == 0 ? 0 : 50000; i < 50000; i++) x = x * x + i;")
    second = write("b.comp", loop % "x += v[ID];")
    result = compare(first, second, groups=8, buffers={0: "zeros"}, cold=cold, seconds=0.2)
    assert result.resources[0].restored
    assert result.variants[0].times_ns.min() > 1_000_000 or "llvmpipe" not in result.device
    assert result.variants[1].outputs["v"].tolist() == [n | 1 for n in range(512)]


def test_sweeps_make_variants_that_do_the_same_work(compare, write):
    shader = write(
        "a.comp",
        """layout(constant_id = 0) const uint B = 0;
        layout(binding = 0) buffer Out { uint result[]; };
        void main() { result[ID] = A + B + 100 * gl_WorkGroupSize.x; }""",
    )
    result = compare(
        shader, defines={"A": [1, 2]}, constants={0: [10, 20]}, workgroups=[8, 32], invocations=64, check=False
    )
    assert {variant.name: (variant.outputs[0][63], variant.groups[0]) for variant in result.variants} == {
        f"a.comp A={a} workgroup={size} 0={b}": (a + b + 100 * size, 64 // size)
        for a in (1, 2)
        for size in (8, 32)
        for b in (10, 20)
    }
    assert result.best.ratio == min(variant.ratio for variant in result.variants)


def test_each_unity_kernel_is_a_variant(compare, write):
    shader, options = write("a.compute", UNITY), {"buffers": {"source": "256:ones"}}
    found = {each.name: each.outputs["result"][0] for each in compare(shader, values={"gain": 5}, **options).variants}
    assert found == {"Twice": 2, "Scale FACTOR=3": 15, "Scale FACTOR=4 FAST=1": 20}
    [variant] = compare(shader, entry="Twice", workgroups=[16], **options).variants
    assert (variant.name, variant.groups) == ("Twice", (4, 1, 1))


def test_slang_glsl_and_spirv_compute_the_same(compare, write, monkeypatch, tmp_path):
    from vkpulse.shaders import compile_shader, read_source

    monkeypatch.setenv("PATH", path_with_slang())
    slang = write(
        "b.slang",
        """StructuredBuffer<float> source; RWStructuredBuffer<float> result;
        [shader("compute")] [numthreads(32, 1, 1)]
        void copy(uint3 id : SV_DispatchThreadID) { result[id.x] = source[id.x]; }""",
    )
    glsl = write("a.comp", FLOAT_COPY)
    (tmp_path / "c.bin").write_bytes(compile_shader(read_source(glsl)).code)
    result = compare(glsl, slang, tmp_path / "c.bin", invocations=128)
    assert [variant.outputs_match for variant in result.variants] == [None, True, True]
    assert result.variants[1].outputs["result"].std() > 0.1


@pytest.mark.parametrize(
    ("old", "new", "warning"),
    [
        ("= source[ID]", "= source[ID] * 1.000001", None),
        ("= source[ID]", "= source[ID] + float(ID == 5)", "differ in binding 1 (result): 1 of 128 values, first [5]"),
        ("result[ID] =", "float unused =", "b.comp writes nothing, so the driver may have optimised all of it away"),
        ("result[ID] =", "if (source[ID] > 2) result[ID] =", "b.comp writes nothing new with these inputs"),
    ],
)
def test_outputs_are_checked(compare, write, old, new, warning):
    result = compare(write("a.comp", FLOAT_COPY), write("b.comp", FLOAT_COPY.replace(old, new)), groups=2)
    found = [text for text in result.warnings if "b.comp" in text]
    assert warning in found[0] if warning else found == []


TWO_OUTPUTS = """layout(binding = 0) writeonly buffer First { uint first[]; };
layout(binding = 1) writeonly buffer Second { uint second[]; };
void main() {
    first[ID] = ID;
#if BOTH
    second[ID] = ID;
#endif
}"""


@pytest.mark.parametrize("order", [[1, 0], [0, 1]])
def test_a_variant_that_leaves_out_one_of_the_outputs_does_not_match(compare, write, order):
    result = compare(write("a.comp", TWO_OUTPUTS), groups=1, defines={"BOTH": order})
    assert result.variants[1].outputs_match is False
    assert "differ: only a.comp BOTH=1 writes binding 1 (second)." in result.warnings[0]


def test_an_output_has_every_name_that_its_input_has(compare, write):
    outputs = compare(write("a.comp", TWO_OUTPUTS), groups=1, defines={"BOTH": 1}).best.outputs
    for key in (1, "1", "0.1", "second"):
        assert key in outputs
        assert outputs[key].tolist() == outputs.get(key).tolist() == list(range(64))
    assert outputs.get(2) is None


@pytest.mark.parametrize(
    "given", [tuple(range(64)), range(64), np.arange(64, dtype="f4").tobytes()], ids=["tuple", "range", "bytes"]
)
def test_any_sequence_fills_a_buffer(compare, write, given):
    result = compare(write("a.comp", FLOAT_COPY), buffers={"source": given})
    assert result.best.outputs["result"].tolist() == list(range(64))


@pytest.mark.parametrize(
    "options", [{"buffers": [[1.0]]}, {"buffers": {0: [[1], [1, 2]]}}, {"seconds": "1s"}, {"seed": 1.5}], ids=str
)
def test_an_option_of_the_wrong_type_is_wrong_usage(compare, write, options):
    with pytest.raises(VkpulseError) as raised:
        compare(write("a.comp", FLOAT_COPY), **options)
    assert raised.value.status == 2


def test_writing_zeros_is_writing(compare, write):
    result = compare(write("a.comp", FLOAT_COPY), groups=1, buffers={0: "zeros"})
    assert not any("writes nothing" in text for text in result.warnings)


def test_a_length_gets_the_grid_and_a_counter_starts_at_zero(compare, write):
    shader = write(
        "a.comp",
        """layout(binding = 0) buffer Data { uint count; float v[]; };
        layout(binding = 1) buffer Hits { uint total; uint found[]; };
        void main() { if (ID < count) { v[ID] *= 2; found[atomicAdd(total, 1)] = 7; } }""",
    )
    assert compare(shader, invocations=100).variants[0].outputs["Hits"][:101].tolist() == [100, *[7] * 100]


@pytest.mark.parametrize(
    ("type_", "array", "expected"),
    [
        ("int", np.arange(64, dtype="f4"), list(range(64))),
        ("uint", np.ones(64, "f4"), [0x3F800000] * 64),
        ("float", np.full(32, 1 + 2j), [1, 2] * 32),
    ],
)
def test_numbers_keep_their_values_unless_the_shader_takes_words(compare, write, type_, array, expected):
    result = compare(write("a.comp", COPY.replace("TYPE", type_)), buffers={"source": array})
    assert result.best.outputs["result"].tolist() == expected


@pytest.mark.parametrize(
    ("format_", "content", "expected"),
    [
        ("rgba8", "8x8:ones", 1),
        ("rgba8", np.full((8, 8, 4), 0.2), 0.2),
        ("rgba8_snorm", np.full((8, 8, 4), -1.0), -1),
        ("rgb10_a2", "8x8:ones", 1),
        ("r11f_g11f_b10f", "8x8:ones", 1),
    ],
)
def test_a_shader_reads_the_floats_that_a_narrow_image_was_given(compare, write, format_, content, expected):
    shader = write(
        "a.comp",
        f"""layout(local_size_x = 8, local_size_y = 8) in;
        layout(binding = 0, {format_}) uniform readonly image2D picture;
        layout(binding = 1) buffer Out {{ vec4 texel; }};
        void main() {{ texel = imageLoad(picture, ivec2(3)); }}""",
    )
    assert compare(shader, images={"picture": content}).best.outputs["texel"] == pytest.approx([expected] * 4)


def test_narrow_types_fixed_arrays_and_several_views_of_one_buffer(compare, write):
    shader = write(
        "a.comp",
        """#extension GL_EXT_shader_16bit_storage : require
        layout(binding = 0) buffer Singles { float16_t singles[]; };
        layout(binding = 0) buffer Quads { f16vec4 quads[]; };
        layout(binding = 1) uniform Table { float table[32]; } tables[2];
        layout(binding = 2, rgba8) uniform writeonly image3D volume;
        layout(binding = 3) buffer Out { float result[64]; };
        void main() {
            result[ID] = float(singles[ID]) + vec4(quads[1]).x + tables[1].table[ID % 32];
            imageStore(volume, ivec3(ID % 4, ID / 4 % 2, ID / 8), vec4(1, 0, 0, 1));
        }""",
    )
    result = compare(shader, groups=1, buffers={"singles": "sequence", 1: "ones"}, images={2: (4, 2, 8)})
    outputs = result.variants[0].outputs
    assert outputs["result"].tolist() == list(range(5, 69))
    assert outputs["volume"].tolist() == [[[[255, 0, 0, 255]] * 4] * 2] * 8


@pytest.mark.parametrize("target", ["vulkan1.1", "vulkan1.3"])
def test_a_constant_that_shares_its_id_with_the_workgroup_size_has_one_value(compare, write, target):
    shader = write(
        "a.comp",
        """layout(constant_id = 0) const uint LANES = 64;
        layout(local_size_x_id = 0) in;
        layout(binding = 0) buffer Out { uint y[]; };
        void main() { y[gl_WorkGroupID.x * LANES + gl_LocalInvocationID.x] = ID; }""",
    )

    def grids(**options):
        variants = compare(shader, invocations=4096, target=target, **options).variants
        assert all(variant.outputs["y"].tolist() == list(range(4096)) for variant in variants)
        return [(variant.groups[0], variant.workgroup_size[0]) for variant in variants]

    assert grids() == [(64, 64)]
    assert grids(constants={"LANES": [32, 64]}) == [(128, 32), (64, 64)]
    with pytest.raises(VkpulseError, match="both set constant 0"):
        grids(constants={"LANES": 32}, workgroups=[64])


@pytest.mark.parametrize(
    ("declarations", "lack"),
    [
        ([Capability.ShaderSMBuiltinsNV, "SPV_NV_shader_sm_builtins"], "VK_NV_shader_sm_builtins (for SPIR-V's Shader"),
        ([Capability.GroupNonUniformPartitionedNV, "SPV_NV_shader_subgroup_partitioned"], "_partitioned (for SPIR-V"),
        ([Capability.DenormFlushToZero, "SPV_KHR_float_controls"], "shaderDenormFlushToZeroFloat16 (for"),
        (["SPV_AMD_gcn_shader"], "VK_AMD_gcn_shader (for SPV_AMD_gcn_shader)"),
    ],
)
def test_what_the_device_lacks_is_named(compare, runner, tmp_path, declarations, lack):
    if not runner.is_lavapipe:
        pytest.skip("only lavapipe is known to lack these")
    writer = Writer()
    for declaration in declarations:
        writer.write(Op.Extension if isinstance(declaration, str) else Op.Capability, declaration)
    code, after_capability = scramble_shader(), 28
    (tmp_path / "a.spv").write_bytes(code[:after_capability] + writer.code()[20:] + code[after_capability:])
    with pytest.raises(VkpulseError, match=f"a.spv cannot run on .* lacks .*{re.escape(lack)}"):
        compare(tmp_path / "a.spv")


def test_an_extension_that_a_shader_needs_is_enabled(compare, write):
    shader = write(
        "a.comp",
        """#extension GL_ARB_shader_clock : require
        #extension GL_KHR_shader_subgroup_ballot : require
        layout(binding = 0) buffer Out { uint y[]; };
        void main() { y[ID] = subgroupBroadcastFirst(clock2x32ARB().x) | 1u; }""",
    )
    assert compare(shader, groups=1).best.outputs["y"].all()
