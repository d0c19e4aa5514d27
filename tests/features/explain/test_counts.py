"""Counts against answers that are known, for lavapipe's subgroups of 8 lanes and NVIDIA's sectors and banks."""

import struct
import subprocess
from pathlib import Path

import numpy as np
import pytest

from support.probe_shaders import build, marked_lines
from vkpulse.gpu.description import Binding, Descriptor, Dispatch, Resource
from vkpulse.gpu.snapshot import Origin, Snapshot
from vkpulse.shaders.decompiling import decompile
from vkpulse.spirv.validation import installed_tool

SHADERS = Path(__file__).with_name("shaders")
N = 256
ACCESSES = {"groups": N // 64, "buffers": {"words": 64 * N, "items": 64 * N}}


def by_mark(explanation, name):
    marks = {line: mark for mark, line in marked_lines(SHADERS / name).items()}
    return {(marks.get(each.line), each.op): each for each in explanation.accesses}


@pytest.mark.parametrize(("which", "optimize"), [("explain", None), ("explain_validated", "speed")])
def test_buffers_and_shared_memory(request, which, optimize):
    found = request.getfixturevalue(which)(SHADERS / "accesses.comp", optimize=optimize, **ACCESSES)
    accesses = by_mark(found, "accesses.comp")
    figures = {
        key: (each.requests, each.bytes, each.efficiency, each.merged_efficiency, each.sectors)
        for key, each in accesses.items()
        if each.space == "global"
    }
    assert figures == {
        ("in order", "load"): (N // 8, 4 * N, 1, 1, N // 8),
        ("strided", "load"): (N // 8, 4 * N, 0.125, 0.125, N),
        ("shifted", "load"): (N // 8, 4 * N, 0.5, 0.5, N // 4),
        ("the same", "load"): (N // 8, 4 * N, 0.125, 0.125, N // 8),
        ("two lanes", "load"): (N // 8, N, 0.25, 0.25, N // 8),
        ("in a loop", "load"): (3 * N // 8, 12 * N, 1, 1, 3 * N // 8),
        ("members", "load"): (N // 4, 8 * N, 0.125, 0.25, N),
        ("vector", "load"): (N // 8, 16 * N, 0.5, 0.5, N),
        ("contended", "atomic"): (N // 8, 4 * N, 0.25, 0.25, N // 2),
        ("result", "store"): (N // 8, 4 * N, 1, 1, N // 8),
    }
    ways = {key[0]: (each.conflict_ways, each.conflicts) for key, each in accesses.items() if each.space == "shared"}
    assert ways == {"row": (1, 0), "column": (8, 7 * N // 8), "one word": (1, 0), "padded": (2, N // 8)}
    assert accesses["contended", "atomic"].contention == 4
    assert (accesses["strided", "load"].resource, accesses["row", "store"].resource) == (
        "binding 0 (words)",
        "shared tile",
    )
    assert found.bytes_requested == (4 * 4 + 1 + 12 + 8 + 16 + 4) * N
    assert found.footprint == type(found.footprint)(2 * 32 * N + 32, 4 * N + 32, 2 * 32 * N + 32 + 4 * N, True)
    assert (found.subgroup_size, found.counters, found.on_cpu) == (8, None, True)
    assert not any(each.sampled for each in found.accesses)


@pytest.mark.parametrize(
    ("element", "statement", "merged", "on_nvidia"),
    [
        ("vec4", "vec4 v = a[i]; x = v.x + v.y + v.z + v.w;", 4, 4),
        ("vec4", "x = a[i].x + a[i].y + a[i].z + a[i].w;", 4, 16),
        ("Four", "Four v = a[i]; x = v.p + v.q[0] + v.q[1] + v.q[2];", 4, 16),
        ("mat2x4", "mat2x4 v = a[i]; x = dot(v[0], v[1]);", 16, 16),
        ("float", "x = a[i] * a[i] + a[i];", 1, 1),
        ("uint", "atomicAdd(a[i / 2], i);", 2, 2),
        ("uint", "atomicAdd(a[0], i);", 1, 1),
    ],
)
def test_sectors_follow_the_vendors_compiler(
    explain, explain_as_nvidia, tmp_path, element, statement, merged, on_nvidia
):
    """For each subgroup. The last column follows an H100's counters, for 8 lanes in place of 32."""
    (shader := tmp_path / "sectors.comp").write_text(
        "#version 450\nlayout(local_size_x = 64) in; struct Four { float p, q[3]; };\n"
        f"layout(binding = 0) buffer A {{ {element} a[]; }}; layout(binding = 1) buffer B {{ float b[]; }};\n"
        f"void main() {{ uint i = gl_GlobalInvocationID.x; float x = 0;\n{statement}\nb[i] = x; }}"
    )
    found = [each(shader, groups=1, buffers={"a": 2048}).accesses[0].sectors for each in (explain, explain_as_nvidia)]
    assert found == [8 * merged, 8 * on_nvidia]


@pytest.mark.parametrize("options", [{"target": "vulkan1.1"}, {"target": "vulkan1.3"}, {"optimize": "speed"}])
@pytest.mark.parametrize(
    ("statements", "members", "sectors"),
    [
        ("b[i] = p.position;", 1, 1),
        ("Particle q = p; q.colour = vec4(1); b[i] = q.speed + q.spin;", 2, 2),
        ("b[i] = p.position += p.speed; a[i] = p;", 4, 2),
    ],
)
def test_a_struct_loaded_whole_counts_only_the_members_that_are_used(
    explain, tmp_path, options, statements, members, sectors
):
    (shader := tmp_path / "particles.comp").write_text(
        "#version 450\nlayout(local_size_x = 64) in; struct Particle { vec4 position, speed, colour, spin; };\n"
        "layout(binding = 0) buffer A { Particle a[]; }; layout(binding = 1) buffer B { vec4 b[]; };\n"
        f"void main() {{ uint i = gl_GlobalInvocationID.x; Particle p = a[i];\n{statements} }}"
    )
    found = explain(shader, groups=1, buffers={"a": 4096, "b": 1024}, **options)
    assert sum(each.bytes for each in found.accesses if each.op == "load") == 64 * 16 * members
    assert found.footprint.read == 64 * 32 * sectors


def test_operations_by_type(explain):
    found = explain(SHADERS / "operations.comp", groups=N // 64)
    counts = {kind: found.operations[kind] for kind in ("fp16", "fp32", "fp64", "special", "subgroup")}
    # Ten rounds of a fused vec4, a dot product of 7, a matrix times a vector of 28, and six to add them up.
    assert counts == {"fp16": 2 * N, "fp32": (80 + 7 + 28 + 6) * N, "fp64": N, "special": 2 * N, "subgroup": N}
    assert found.flops == 124 * N


def test_a_large_grid_is_sampled_and_its_sums_stay_exact(explain, tmp_path):
    (shader := tmp_path / "large.comp").write_text(
        "#version 450\nlayout(local_size_x = 64) in; layout(binding = 0) buffer Data { uint x[]; };\n"
        "void main() { uint sum = 0; for (uint k = 0; k < 32; k++) sum += x[2 * gl_GlobalInvocationID.x + 64 * k];\n"
        "if (sum == 1) x[0] = 0; }"
    )
    found = explain(shader, invocations=1 << 16, buffers={"x": "1M:zeros"})
    (access,) = found.accesses
    assert (access.sampled, access.requests, access.bytes, access.efficiency) == (True, 1 << 18, 1 << 23, 0.5)
    assert found.footprint.read == (8 << 16) + 31 * 256
    assert any("sample of workgroups" in note for note in found.notes)


def test_images_and_texel_buffers(explain_validated):
    images = {"source": "32x16", "target": "32x16", "counts": "32x16", "texture_": "32x16"}
    found = explain_validated(SHADERS / "images.comp", groups="4x2", images=images, buffers={"row": 4096})
    figures = {
        key: (each.bytes, each.efficiency, each.contention) for key, each in by_mark(found, "images.comp").items()
    }
    assert figures == {
        ("storage", "load"): (512 * 16, None, None),
        ("sampled", "load"): (512 * 16, None, None),
        ("texels", "load"): (512 * 4, 0.5, None),
        ("counted", "atomic"): (512 * 4, None, 8),
        ("stored", "store"): (512 * 4, None, None),
    }
    assert (found.footprint.read, found.footprint.written) == (512 * 16 + 512 * 8 + 16 * 32, 512 * 4 + 16 * 32)
    assert not found.footprint.complete


def test_a_filter_that_reaches_past_the_edge_has_the_images_footprint(explain, tmp_path):
    (shader := tmp_path / "blur.comp").write_text(
        "#version 450\nlayout(local_size_x = 8, local_size_y = 8) in;\n"
        "layout(binding = 0, rgba8) readonly uniform image2D a; layout(binding = 1, rgba8) uniform image2D b;\n"
        "void main() { ivec2 p = ivec2(gl_GlobalInvocationID);\n"
        "imageStore(b, p, imageLoad(a, p - 1) + imageLoad(a, p) + imageLoad(a, p + 1)); }"
    )
    footprint = explain(shader, invocations="32,32").footprint
    assert (footprint.read, footprint.written, footprint.total) == (4096, 4096, 8192)


def test_device_addresses_arrays_of_descriptors_and_bindings_that_overlap(explain_validated):
    far, near = Resource("far", 32 * N, address=0x7_0000_1000), Resource("near", 16 * N)
    ranges = {index: Descriptor(near, offset, 4 * N) for index, offset in enumerate((0, 2 * N))}
    dispatch = Dispatch(
        name="addresses",
        code=build(SHADERS / "addresses.comp", "-g", "--target-env", "vulkan1.2"),
        entry_point="main",
        groups=(N // 64, 1, 1),
        workgroup_size=(64, 1, 1),
        bindings=[
            Binding(0, 0, "STORAGE_BUFFER", ranges, count=2),
            Binding(0, 1, "STORAGE_BUFFER", {0: Descriptor(near, 4 * N, 4 * N)}, read=False, written=True),
        ],
        addressed=[far],
        push_constants=struct.pack("<Q", far.address),
    )
    contents = {each.name: np.zeros(each.size, np.uint8) for each in (far, near)}
    found = explain_validated(Snapshot(dispatch, Origin(), contents, {}))
    accesses = by_mark(found, "addresses.comp")
    assert (accesses["address", "load"].resource, accesses["address", "load"].efficiency) == (
        "device address (Far)",
        0.125,
    )
    assert (accesses["array", "load"].bytes, accesses["array", "load"].efficiency) == (8 * N, 1)
    assert (found.footprint.read, found.footprint.written, found.footprint.total) == (38 * N, 4 * N, 40 * N)
    assert [(each.kind, each.experiment is not None) for each in found.findings] == [("uncoalesced", True)]


def test_cooperative_matrices_and_integer_dot_products(explain_validated, tmp_path):
    assembler = installed_tool("spirv-as") or "spirv-as"
    module = tmp_path / "matrices.spv"
    subprocess.run([assembler, "--target-env", "vulkan1.3", SHADERS / "matrices.spvasm", "-o", module], check=True)
    found = explain_validated(module, groups=4, buffers={"0": 4096, "1": 4096})
    assert (found.operations["matrix"], found.flops, found.operations["integer-dot"]) == (4 * 1024, 4 * 1024, 32 * 8)
    figures = [(each.line, each.op, each.requests, each.bytes, each.efficiency) for each in found.accesses]
    assert figures == [
        (1, "load", 4, 512, 1),
        (2, "load", 4, 512, 0.5),
        (4, "store", 4, 1024, 1),
        (5, "store", 4, 128, 1),
    ]
    assert (found.footprint.read, found.footprint.written) == (128 + 6 * 32, 256 + 32)
    assert found.roofs.operations_per_second["matrix"] > 0


@pytest.mark.parametrize("optimise", [False, True])
def test_a_shipped_shader_is_shown_as_the_glsl_that_export_gives(explain, tmp_path, optimise):
    code = build(SHADERS / "accesses.comp", "-g0", "--target-env", "vulkan1.1", optimise=optimise)
    (module := tmp_path / "shipped.spv").write_bytes(code)
    found = explain(module, groups=N // 64, buffers={"0": 64 * N, "1": 64 * N})
    text = decompile(code, "main").splitlines()
    assert found.source == "decompiled"
    assert list(found.line_profile.texts["kernel.comp"].values()) == text
    lines = {each.kind: text[each.line - 1] for each in found.findings}
    assert "binding_1._m0[" in lines["uncoalesced"]
    for each in found.accesses:
        name = f"binding_{each.resource.split()[1]}." if each.space == "global" else each.resource.split()[1]
        assert name in text[each.line - 1], each
    assert "for (" in text[found.line_profile.loops[0].line - 1]


def test_an_access_beyond_its_buffer_is_pointed_out(explain):
    found = explain(SHADERS / "accesses.comp", **ACCESSES | {"buffers": {"words": 16 * N, "items": 64 * N}})
    assert [note for note in found.notes if "reaches outside binding 0 (words)," in note]


def test_a_kernel_with_many_branches_that_it_never_takes(explain, tmp_path):
    branches = "\n".join(f"if (x[0] == {n}) x[1 + gl_GlobalInvocationID.x] += {n};" for n in range(30))
    (shader := tmp_path / "general.comp").write_text(
        f"#version 450\nlayout(local_size_x = 64) in; layout(binding = 0) buffer Data {{ uint x[]; }};\n"
        f"void main() {{\n{branches}\n}}"
    )
    found = explain(shader, groups=1, buffers={"x": np.full(65, 7, np.uint32)})
    assert [(each.line, each.bytes) for each in found.accesses if each.op == "store"] == [(11, 256)]
    assert found.bytes_requested == 32 * 256
