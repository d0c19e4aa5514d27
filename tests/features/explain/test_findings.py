"""Findings on lavapipe, where they rest on counts and not on time."""

import os
import subprocess
from collections import Counter
from types import SimpleNamespace

import numpy as np
import pytest

import vkpulse
from support.planted_kernels import PLANTED
from support.probe_shaders import build
from support.probing import Job, on_driver
from vkpulse.features.bench.planning import make_plan
from vkpulse.features.bench.settings import Settings
from vkpulse.features.bench.variants import make_variants
from vkpulse.features.explain.accesses import local_array_bytes
from vkpulse.features.explain.hardware import Hardware
from vkpulse.features.explain.investigation import line_probes
from vkpulse.features.explain.kernel import Kernel
from vkpulse.features.explain.operations import count_operations
from vkpulse.features.explain.variants import Padding, Region, redirected, with_padding
from vkpulse.spirv.validation import is_valid
from vkpulse.substitution.substitutes import NVIDIA, Abilities

# These differ from others only on a GPU, where the benchmark runs them.
ALIKE = ("workgroup_of_four", "strided_stores", "one_member_of_structs")
BY_NAME = {each.name: each for each in PLANTED if not each.needs_statistics and each.name not in ALIKE}
ADVICE = {
    "strided_loads": "16 bytes apart",
    "scattered_gather": "scattered",
    "columns_of_a_tile": "33 in place of 32",
    "outer_index_of_a_tile": "Swap its first and last indices",
    "strided_shared_array": "i + i / 32",
    "one_long_loop_in_eight": "leave this loop",
}
TEMPLATE = """#version 450
    layout(local_size_x = 64) in;
    layout(binding = 0) buffer First {{ uint a[]; }};
    layout(binding = 1) buffer Second {{ uint b[]; }};
    layout(binding = 2) uniform usampler2D levels;
    layout(binding = 3, r32ui) uniform uimage2D picture;
    shared uint near[64];
    void through(out uint x) {{ x = a[8 * gl_GlobalInvocationID.x]; }}
    void main() {{ uint i = gl_GlobalInvocationID.x, x; {} }}"""


def kernel_of(path, **options):
    settings = Settings(**options)
    return Kernel(make_plan(make_variants([path], settings), settings).programs[0].dispatch)


@pytest.mark.parametrize("name", BY_NAME)
def test_a_planted_fault_is_found_on_its_line_and_its_cure_is_not(explain, tmp_path, name):
    planted = BY_NAME[name]
    path = planted.write(tmp_path)
    if planted.finding:
        found = explain(path, **planted.options(cured=False, on_cpu=True))
        assert [(each.kind, each.line) for each in found.findings] == [(planted.finding, planted.line)]
        assert found.summary.endswith(f"look at line {planted.line}.")
        assert ADVICE.get(name, "") in found.findings[0].problem + found.findings[0].advice
        has_variant = planted.finding in ("uncoalesced", "bank-conflict", "atomics")
        assert (found.findings[0].experiment is not None) == has_variant
    assert explain(path, **planted.options(cured=True, on_cpu=True)).findings == []


@pytest.mark.parametrize("optimize", [None, "speed"])
@pytest.mark.parametrize(
    ("statements", "is_safe"),
    [
        ("b[i] = a[8 * i] * 3;", True),
        ("a[8 * i] = b[b[i]];", True),
        ("b[i] = b[a[8 * i]];", False),
        ("for (x = a[8 * i]; x != 0; x--) b[i]++;", False),
        ("through(x); b[x] = 1;", False),
        ("near[i % 64] = a[8 * i]; barrier(); b[near[63 - i % 64]] = 1;", False),
        ("uint own[4] = {1, 2, 3, 4}; b[i] = own[a[8 * i]];", False),
        ("a[8 * i] = 0; barrier(); b[a[i]] = 1;", False),
        ("b[atomicAdd(a[0], 1)] = i;", False),
        ("b[i] = texelFetch(levels, ivec2(i), int(a[8 * i])).x;", False),
        ("imageStore(picture, ivec2(i), uvec4(a[8 * i]));", True),
    ],
)
def test_no_access_is_redirected_whose_data_steers_an_address_or_a_loop(tmp_path, statements, is_safe, optimize):
    (path := tmp_path / "steering.comp").write_text(TEMPLATE.format(statements))
    kernel = kernel_of(path, optimize=optimize)
    number = next(number for number, site in enumerate(kernel.sites) if site.slot == (0, 0))
    variant = redirected(kernel, Region([number], 4096))
    assert (variant is not None) == is_safe
    assert not variant or is_valid(variant.code)


def test_a_redirected_access_still_works_out_its_old_index(tmp_path):
    (path := tmp_path / "costly.comp").write_text(TEMPLATE.format("b[i] = a[uint(8 * sqrt(i))];"))
    (module := tmp_path / "ideal.spv").write_bytes(redirected(kernel_of(path, groups=4), Region([0], 4096)).code)
    subprocess.run(["spirv-opt", "-O", module, "-o", module], check=True)
    assert " Sqrt " in subprocess.check_output(["spirv-dis", module], text=True)


def test_buffers_with_one_stride_are_one_finding_with_the_gain_of_both(explain, tmp_path):
    (path := tmp_path / "both.comp").write_text(TEMPLATE.format("b[8 * i] = a[8 * i] + a[8 * i + 4096];"))
    (finding,) = explain(path, invocations=512, buffers={"a": "32K:ones", "b": "16K:zeros"}).findings
    assert finding.problem.startswith("The loads from binding 0 (a) and the stores to binding 1 (b) use 12%")
    assert (finding.gain, finding.experiment is not None) == (8, True)


@pytest.mark.parametrize("bins", [8, 256])
def test_a_histogram_in_global_memory_is_told_to_use_shared_memory(explain, tmp_path, bins):
    (path := tmp_path / "histogram.comp").write_text(TEMPLATE.format(f"atomicAdd(b[a[i] % {bins}], 1);"))
    (finding,) = explain(path, invocations=8192, buffers={"a": "32K:permutation", "b": "1K:zeros"}).findings
    assert (finding.kind, finding.gain, f"go to {bins} addresses" in finding.problem) == ("atomics", 8, True)
    assert "in shared memory" in finding.advice


@pytest.mark.parametrize(
    ("statement", "kind", "steps"),
    [
        ("b[0] = i / a[0];", "integer", 12),
        ("b[0] = uint(sqrt(double(i)));", "fp64", 20),
        ("b[0] = uint(tan(i));", "special", 4),
    ],
)
def test_a_slow_instruction_is_not_taken_for_waiting(tmp_path, statement, kind, steps):
    (path := tmp_path / "slow.comp").write_text(TEMPLATE.format(statement))
    kernel = kernel_of(path)
    once = Counter(kernel.shader.main.blocks.keys())
    assert count_operations(kernel, SimpleNamespace(visits=once, lanes=once), 1).loads[kind].most >= steps


def test_redirected_stores_fill_their_regions_and_stay_inside(tmp_path):
    stores = "for (x = 0; x < 9; x++) { a[8 * (9 * i + x)] = 7; b[8 * (9 * i + x)] = 5; }"
    (path := tmp_path / "stores.comp").write_text(TEMPLATE.format(stores))
    variant = redirected(kernel_of(path, groups=15), Region([0], 30_000), Region([1], 30_000))
    (module := tmp_path / "ideal.spv").write_bytes(variant.code)
    buffers = {"4": f"{2 * variant.scratch_bytes}:zeros"}
    written = vkpulse.bench(module, groups=15, buffers=buffers, seconds=0.01).best.outputs["4"]
    assert np.array_equal(written, np.repeat([7, 5, 0, 0], variant.scratch_bytes // 8))


@pytest.mark.parametrize(
    ("name", "padding", "more_bytes"),
    [
        ("columns_of_a_tile", Padding(32, by_rows=True), 128),
        ("strided_shared_array", Padding(32, by_rows=False), 128),
        ("outer_index_of_a_tile", Padding(4, by_rows=True, transposed=True), 0),
    ],
)
def test_a_padded_variant_computes_the_same(tmp_path, name, padding, more_bytes):
    options = BY_NAME[name].options(cured=False, on_cpu=True)
    kernel = kernel_of(BY_NAME[name].write(tmp_path), **options)
    variable = next(site.pointer.root for site in kernel.sites if site.space == "shared")
    variant = with_padding(kernel, variable, padding)
    modules = [tmp_path / "original.spv", tmp_path / "padded.spv"]
    for module, code in zip(modules, (kernel.dispatch.code, variant.code), strict=True):
        module.write_bytes(code)
    first, second = vkpulse.bench(*modules, invocations=256, seconds=0.01).variants
    assert variant.more_shared_bytes == more_bytes
    assert np.array_equal(first.outputs["1"], second.outputs["1"])
    assert len(set(first.outputs["1"])) > 10


def test_counting_straight_to_memory_is_exact(tmp_path):
    source = "#version 450\nlayout(local_size_x = 64) in; layout(binding = 0) buffer Data { uint x[]; };\n"
    source += "void main() { uint i = gl_GlobalInvocationID.x; if (i >= 100) return; barrier();\nx[i] = 1; }"
    (path := tmp_path / "early.comp").write_text(source)
    job = Job(build(path, "-g"), bytes(512), (2, 1, 1), ["counts"], without={"vendor_id": NVIDIA})
    (outcome,) = on_driver([job], os.environ)
    assert {each.line: each.executions for each in outcome.profile.lines} == {3: 128, 4: 100}


def test_lanes_that_end_before_a_barrier_are_counted_without_times_on_a_gpu(tmp_path):
    (path := tmp_path / "early.comp").write_text(TEMPLATE.format("if (i >= a[0]) return; barrier(); b[i] = 1;"))
    abilities = Abilities(subgroup_size=32, subgroup_operations=0xFF, subgroup_clock=True, vendor_id=NVIDIA)
    probes = line_probes(kernel_of(path), Hardware("A GPU", "discrete", "", abilities, 32, 32))
    assert len(probes.versions) == 1
    assert "Lines have counts but no times: a branch may let some invocations end" in probes.notes[0]


def test_a_lone_workgroup_with_many_barriers_is_told_how_to_wait_less(explain, tmp_path):
    rounds = "for (x = 0; x < 200; x++) { near[i] = near[i] * a[x] + a[i]; barrier(); } b[i] = near[63 - i];"
    (path := tmp_path / "lone.comp").write_text(TEMPLATE.format(rounds))
    (finding,) = explain(path, groups=1, buffers={"a": "1K:ones", "b": "1K:zeros"}).findings
    assert (finding.kind, "passes 200 barriers" in finding.advice) == ("small-grid", True)


def test_only_local_arrays_with_a_varying_index_may_be_traffic(tmp_path):
    statements = "uvec2 own[4], other[2]; other[1] = uvec2(i); own[i % 4] = other[1]; b[i] = own[a[i] % 4].x;"
    (path := tmp_path / "local.comp").write_text(TEMPLATE.format(statements))
    kernel = kernel_of(path)
    assert local_array_bytes(kernel, SimpleNamespace(lanes=dict.fromkeys(kernel.shader.main.blocks, 10))) == 10 * 12
