"""Reflection of compiled shaders, and whether one fits in the place of another."""

import struct

import pytest

from vkpulse.shaders import Options, compile_shader, read_source
from vkpulse.spirv.fit import misfits
from vkpulse.spirv.interface import Image, reflect
from vkpulse.spirv.module import SpirvError

ORIGINAL = """#version 450
layout(local_size_x_id = 0) in;
layout(constant_id = 1) const float GAIN = 1.5;
layout(constant_id = 2) const uint TILE = 4;
struct Particle { vec3 position; uint age; float mass; };
layout(binding = 0) buffer In { uint used; Particle particles[]; };
layout(binding = 1) buffer Out { float values[]; } result;
layout(binding = 2) buffer Tally { uint total; };
layout(binding = 3) buffer Unused { uint never; };
layout(set = 1, binding = 0) uniform Camera { mat3 turn; float zoom; };
layout(set = 1, binding = 1, r32f) uniform image2D picture;
layout(push_constant) uniform Push { uint count; float scale; };
shared vec4 tile[TILE * 2];
void store(uint at, float value) { result.values[at] = value; }
void main() {
    tile[0].x = particles[count].mass * scale * GAIN * turn[0][0] * zoom;
    store(result.values.length(), tile[1].x);
    atomicAdd(total, 1);
    imageStore(picture, imageSize(picture), vec4(1));
}
"""
VALUES = {0: struct.pack("I", 64), 1: struct.pack("f", 2), 2: struct.pack("I", 8)}


@pytest.fixture
def compiled(tmp_path):
    def compile_text(text, **options):
        (tmp_path / "a.comp").write_text(text)
        return compile_shader(read_source(tmp_path / "a.comp"), Options(**options)).code

    return compile_text


@pytest.mark.parametrize("options", [{"target": "vulkan1.0"}, {"target": "vulkan1.3", "debug": True}])
def test_bindings_constants_and_sizes_are_reflected(compiled, options):
    found = reflect(compiled(ORIGINAL, **options), "main", VALUES)
    assert [(each.title, each.kind, each.read, each.written) for each in found.bindings] == [
        ("binding 0 (In)", "storage buffer", True, False),
        ("binding 1 (result)", "storage buffer", False, True),
        ("binding 2 (total)", "storage buffer", True, True),
        ("binding 1.0 (Camera)", "uniform buffer", True, False),
        ("binding 1.1 (picture)", "storage image", False, True),
    ]
    assert [(leaf.name, leaf.offset, leaf.shape, leaf.strides) for leaf in found.bindings[0].layout.leaves(10)] == [
        ("used", 0, (), ()),
        ("particles.position", 16, (10, 3), (32, 4)),
        ("particles.age", 28, (10,), (32,)),
        ("particles.mass", 32, (10,), (32,)),
    ]
    assert [(leaf.strides, leaf.end) for leaf in found.bindings[3].layout.leaves()] == [((16, 4), 44), ((), 52)]
    assert found.bindings[4].image == Image("2D", False, False, "f", "R32f")
    assert (found.workgroup_size, found.workgroup_constants, found.shared_bytes) == ((64, 1, 1), (0, None, None), 256)
    assert (found.constants[1].name, found.constants[1].default) == ("GAIN", 1.5)
    assert found.push_constants.fixed.names == ("count", "scale")


def test_a_shader_that_only_reads_writes_nothing(compiled):
    text = "#version 450\nlayout(binding = 0) buffer B { uint v[]; };\nvoid main() { uint x = v[0]; }"
    assert not reflect(compiled(text)).writes


@pytest.mark.parametrize(
    ("old", "new", "reason"),
    [
        ("* zoom", "", None),
        ("atomicAdd(total, 1);", "", None),
        ("uint count", "int count", None),
        ("atomicAdd(total", "atomicAdd(never", "it uses binding 3 (never), which the original does not"),
        ("atomicAdd(total", "atomicAdd(used", "it writes to binding 0 (In), which the original does not"),
        ("uniform Camera", "buffer Camera", "(Camera) is a storage buffer, and the original's a uniform buffer"),
        ("float zoom;", "float zoom; float more;", "has 56 bytes, and the original's 52"),
        ("r32f", "rgba8", "is a 2D image of rgba8, and the original's a 2D image of r32f"),
        ("float scale;", "float scale; uint more;", "push constants take bytes 0 to 12, and the original's 0 to 8"),
        ("uint count; float scale;", "float scale; uint count;", "scale is at byte 0, and the original's at byte 4"),
        ("float scale;", "int scale;", "scale is int32, where the original has float32"),
        ("local_size_x_id = 0", "local_size_x = 64", None),
        ("local_size_x_id = 0", "local_size_x = 32", "is 32×1×1, and the program's grids are made for 64×1×1"),
        ("constant_id = 1", "constant_id = 7", "GAIN has the id 7, and the original's 1"),
        ("void main", "shared float none[gl_WorkGroupSize.x / 128];\nvoid main", "an array of 0 elements with 0=64"),
        ("* zoom", "* float(double(zoom) / 3.0lf)", "it needs Float64"),
    ],
)
def test_a_replacement_that_does_not_fit_is_told_why(compiled, old, new, reason):
    found = misfits(compiled(ORIGINAL), "main", compiled(ORIGINAL.replace(old, new)), "main", VALUES)
    assert reason in found[0] if reason else found == []


def test_a_stripped_original_takes_its_own_source_but_no_newer_spirv(compiled):
    stripped = compiled(ORIGINAL, optimize="speed")
    assert misfits(stripped, "main", compiled(ORIGINAL), "main", VALUES) == []
    newer = compiled(ORIGINAL, target="vulkan1.2")
    assert misfits(stripped, "main", newer, "main", VALUES) == ["it is SPIR-V 1.5, newer than the original's 1.3"]


@pytest.mark.parametrize(
    ("old", "new", "feature"),
    [
        ("shared uint s;|s = 1;", "shared uint s = {};|s = 1;", "shaderZeroInitializeWorkgroupMemory"),
        ("|n = subgroupAdd(uint(n));", "|n = subgroupAdd(n);", "shaderSubgroupExtendedTypes"),
        ("|atomicAdd(n, 1);", "shared uint64_t s;|n = atomicAdd(s, 1);", "atomics on 64-bit integers in shared memory"),
        ("|subgroupBarrier();", "|subgroupBarrier();", None),
    ],
)
def test_a_replacement_may_not_need_a_feature_that_no_capability_names(compiled, old, new, feature):
    extensions = (
        *("EXT_null_initializer", "KHR_shader_subgroup_arithmetic", "EXT_shader_subgroup_extended_types_int64"),
        *("EXT_shader_explicit_arithmetic_types_int64", "EXT_shader_atomic_int64"),
    )
    start = "#version 450\n" + "".join(f"#extension GL_{name} : require\n" for name in extensions)
    start += "layout(local_size_x = 8) in; layout(binding = 0) buffer B { uint64_t n; };\n"
    before, after = (compiled(start + text.replace("|", " void main() { n += 1; ") + "}") for text in (old, new))
    reason = f"it needs {feature}, which the original does not, and the program may not enable"
    assert misfits(before, "main", after, "main", {}) == [reason] * bool(feature)


def test_damage_is_an_error_of_ours(compiled):
    code = compiled(ORIGINAL)
    refused = 0
    for at in range(20, len(code), 28):
        try:
            reflect(code[:at] + struct.pack("I", 9) + code[at + 4 :])
        except SpirvError:
            refused += 1
    assert refused > 10
