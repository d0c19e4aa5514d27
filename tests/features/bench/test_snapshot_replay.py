"""Every way of binding replays to outputs that are known in advance."""

import struct

import numpy as np
import pytest

from support.snapshots import SnapshotBuilder
from vkpulse.errors import VkpulseError
from vkpulse.gpu.description import Descriptor, Sampler

IDS = np.arange(64, dtype="u4")
ZEROS = np.zeros(64, "u4")
OUT = "layout(binding = 0) writeonly buffer Out { uint y[]; };\n"
ADDRESSES = """#extension GL_EXT_buffer_reference : require
#extension GL_EXT_buffer_reference_uvec2 : require
layout(buffer_reference, buffer_reference_align = 4) buffer Words { uint v[]; };
"""


@pytest.fixture
def replays(compare, tmp_path):
    def checked(builder, text, groups=1, **fields):
        result = compare(builder.save(tmp_path / "k.vksnap", text, groups, **fields), seconds=0.001)
        assert result.self_check.matches, result.self_check.text
        return result

    return checked


@pytest.mark.parametrize("distance", [64, 4, 1], ids=["aligned", "by 16 bytes", "by 4 bytes"])
def test_ranges_that_overlap_still_do_even_where_the_device_cannot_align_them(replays, distance):
    before, builder = np.arange(512, dtype="u4"), SnapshotBuilder()
    after = before.copy()
    after[distance : distance + 64] = 1000 + IDS
    memory = builder.resource(before, after)
    builder.buffer(ZEROS, 1000 + IDS + 500 + 300)
    builder.bind(Descriptor(memory, 4 * distance, 1200)).bind(Descriptor(memory, 0, 2000))
    replays(
        builder,
        OUT
        + f"""layout(binding = 1) coherent buffer A {{ uint v[]; }} a;
        layout(binding = 2) coherent buffer B {{ uint v[]; }} b;
        void main() {{
            a.v[ID] = 1000 + ID;
            memoryBarrierBuffer();
            y[ID] = b.v[ID + {distance}] + a.v.length() + b.v.length();
        }}""",
    )


def test_arrays_with_gaps_inline_uniforms_texel_buffers_and_a_base(replays):
    builder = SnapshotBuilder()
    expected = np.where(IDS < 32, 0, 100 + 2 * 300 + 7 + 5 + (IDS + 4) + 8)
    tables = [Descriptor.of(builder.resource(np.full(4, value, "u4"))) for value in (100, 300)]
    builder.buffer(ZEROS, expected).bind(None, tables[0], None, tables[1])
    builder.bind(type_="INLINE_UNIFORM_BLOCK", data=struct.pack("4I", 0, 7, 0, 0))
    builder.bind(
        Descriptor(builder.resource(np.arange(80, dtype="u1")), 4, 64, "R8_UINT"), type_="UNIFORM_TEXEL_BUFFER"
    )
    replays(
        builder,
        OUT
        + """layout(local_size_x = 32) in;
        layout(binding = 1) readonly buffer Table { uint v; } tables[4];
        layout(binding = 2) uniform Inline { uvec4 inlined; };
        layout(binding = 3) uniform usamplerBuffer texels;
        layout(push_constant) uniform Push { uint pushed; uint neverPushed; };
        layout(constant_id = 2) const uint FIXED = 0;
        void main() {
            y[ID] = tables[1].v + 2 * tables[3].v + inlined.y + pushed + texelFetch(texels, int(ID)).x + FIXED;
        }""",
        push_constants=struct.pack("I", 5),
        specialization={2: struct.pack("I", 8)},
        base_group=(1, 0, 0),
    )


def test_views_of_levels_and_layers_with_a_swizzle_another_format_and_a_sampler(replays):
    levels = [np.arange(3 * side * side * 4, dtype="u1").reshape(3, side, side, 4) for side in (4, 2, 1)]
    builder, texels = SnapshotBuilder(), levels[1].astype("u4")
    content = np.concatenate([each.ravel() for each in levels])
    image = builder.resource(content, format="R8G8B8A8_UNORM", dimensions=2, extent=(4, 4, 1), levels=3, layers=3)
    between = (texels[2, 0, 0] + texels[2, 0, 1]) // 2
    expected = [between[2], between[0], 255, levels[2][2, 0, 0, 2], 255, levels[0].view("u4")[1, 3, 2, 0]]
    builder.buffer(np.zeros(6, "u4"), expected)
    sampler = Sampler(
        "LINEAR", "LINEAR", address_modes=("CLAMP_TO_BORDER",) * 3, max_lod=9, border="FLOAT_OPAQUE_WHITE"
    )
    view = {"format": image.format, "view": "2D", "first_level": 1, "levels": 2, "first_layer": 2}
    builder.bind(Descriptor(image, **view, swizzle="BR10", sampler=sampler), type_="COMBINED_IMAGE_SAMPLER")
    builder.bind(Descriptor(image, format="R32_UINT", view="2D_ARRAY", layers=3), type_="STORAGE_IMAGE")
    replays(
        builder,
        OUT
        + """layout(local_size_x = 1) in;
        layout(binding = 1) uniform sampler2D photo;
        layout(binding = 2, r32ui) readonly uniform uimage2DArray words;
        uvec4 at(vec2 place, float level) { return uvec4(round(255 * textureLod(photo, place, level))); }
        void main() {
            for (uint i = 0; i < 3; i++) y[i] = at(vec2(0.5, 0.25), 0)[i];
            y[3] = at(vec2(0.5), 1).x;
            y[4] = at(vec2(5), 0).x;
            y[5] = imageLoad(words, ivec3(2, 3, 1)).x;
        }""",
    )


def test_contents_larger_than_the_staging_buffer_arrive_whole(replays):
    before, builder = np.arange(4100 * 1024, dtype="u4"), SnapshotBuilder()
    after = before.copy()
    after[-64:] *= 3
    image = builder.resource(before, after, format="R32_UINT", dimensions=2, extent=(1024, 4100, 1))
    builder.buffer(before, after).bind(Descriptor.of(image), type_="STORAGE_IMAGE")
    replays(
        builder,
        """layout(binding = 0) buffer Data { uint v[]; };
        layout(binding = 1, r32ui) uniform uimage2D picture;
        void main() {
            ivec2 at = ivec2(960 + ID, 4099);
            uint texel = imageLoad(picture, at).x, word = v[v.length() - 64 + ID];
            imageStore(picture, at, uvec4(texel + 2 * word));
            v[v.length() - 64 + ID] = 3 * texel;
        }""",
    )


@pytest.mark.parametrize("unused", [0, 20], ids=["few regions", "many regions"])
def test_addresses_work_wherever_they_are_kept_and_data_that_look_like_one_stay(replays, unused):
    builder = SnapshotBuilder()
    pushed, fixed, uniform, stored, table, target = (
        1 << 32,
        0xFFFF_FF80_0000,
        0x2_FFFF_FF80,
        0xFFFF_8001_0000_0004,
        0x9000,
        0x8F00,
    )
    for address, factor in ((pushed, 1), (fixed, 100), (uniform, 10_000), (stored, 1_000_000)):
        builder.resource(IDS * factor, address=address)
    builder.resource(np.array([stored + 4 * 63, pushed + 4], "u8"), address=table)
    builder.resource(ZEROS, IDS * 10_101 + (63 - IDS) * 1_000_000, address=target)
    for number in range(unused):
        builder.resource(ZEROS, address=(number + 1) * 0x7654_3210)
    builder.buffer(np.zeros(2, "u4"), [4, 1]).buffer(np.array([uniform, 0], "u8"), type_="UNIFORM_BUFFER")
    replays(
        builder,
        ADDRESSES
        + OUT
        + """layout(buffer_reference, buffer_reference_align = 8) buffer Table { uvec2 last; uvec2 data; };
        layout(push_constant) uniform Push { Words pushed; Table table; Words target; };
        layout(binding = 1) uniform Settings { Words fromUniform; };
        layout(constant_id = 0) const uint LOW = 0;
        layout(constant_id = 1) const uint HIGH = 0;
        uint read(Words words) { return words.v[ID]; }
        void main() {
            Words backwards = Words(table.last - uvec2(4 * ID, 0));
            target.v[ID] = read(pushed) + read(Words(uvec2(LOW, HIGH))) + read(fromUniform) + backwards.v[0];
            if (ID < 2) y[ID] = table.data[ID];
        }""",
        push_constants=struct.pack("3Q", pushed, table, target),
        specialization={0: struct.pack("I", fixed & 0xFFFFFFFF), 1: struct.pack("I", fixed >> 32)},
    )


def test_robustness_is_enabled_and_a_null_descriptor_reads_as_zero(replays):
    builder = SnapshotBuilder().buffer(ZEROS + 9, np.where(IDS < 16, IDS, 0)).buffer(IDS[:16]).bind(Descriptor())
    text = """layout(binding = 1) readonly buffer In { uint x[]; };
        layout(binding = 2) readonly buffer Null { uint nothing[]; };
        void main() { y[ID] = x[ID] + nothing[ID]; }"""
    replays(builder, OUT + text, features=["robustBufferAccess2"])


def test_a_subgroup_size_is_required_or_refused(replays):
    text = "#extension GL_KHR_shader_subgroup_basic : require\n" + OUT + "void main() { y[ID] = gl_SubgroupSize; }"
    flags = {"stage_flags": ["REQUIRE_FULL_SUBGROUPS"]}
    with pytest.raises(VkpulseError, match=r"kernel cannot run on .*: it requires subgroups of 256"):
        replays(SnapshotBuilder().buffer(ZEROS), text, subgroup_size=256, **flags)
    ran = []
    for size in (4, 8, 16, 32, 64):
        try:
            ran.append(replays(SnapshotBuilder().buffer(ZEROS, ZEROS + size), text, subgroup_size=size, **flags))
        except VkpulseError as error:
            assert "requires subgroups" in str(error) or "subgroupSizeControl" in str(error)  # noqa: PT017
    assert ran


def test_a_feature_that_the_device_lacks_is_named(replays):
    with pytest.raises(VkpulseError, match=r"the device lacks timeTravel. Pick another with --device"):
        replays(SnapshotBuilder().buffer(ZEROS), OUT + "void main() { y[ID] = 1; }", features=["timeTravel"])
