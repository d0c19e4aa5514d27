"""Searches on a real driver, among settings that are known to be right, wrong, fast or dangerous."""

import subprocess
from unittest import mock

import numpy as np
import pytest

from support.drivers import newer_driver
from support.programs import ROOT
from support.snapshots import SnapshotBuilder
from support.tuning_shaders import CHAINS, MATMUL, NOTHING_TO_WIN
from vkpulse.features.tune.session import _Device
from vkpulse.gpu.child import RunError
from vkpulse.spirv.validation import installed_tool

COUNT = 256
INDICES = np.arange(COUNT, dtype="u4")
FLOATS = """
layout(binding = 0) readonly buffer X { float x[]; };
layout(binding = 1) writeonly buffer Y { float y[]; };
"""


def chains(path, length):
    """Every chain ends within `length - 1` steps."""
    builder = SnapshotBuilder().buffer((INDICES % length != length - 1).astype("u4"))
    builder.buffer(0 * INDICES, INDICES // length * length + length - 1)
    return builder.save(path, CHAINS, COUNT // 64, specialization={0: (8192).to_bytes(4, "little")})


def floats(path, text, **fields):
    builder = SnapshotBuilder().buffer(np.linspace(1, 2, COUNT, dtype="f4")).buffer(np.zeros(COUNT, "f4"))
    return builder.save(path, FLOATS + text, COUNT // 64, **fields)


def reasons(kernel):
    return {each.reason: each.count for each in kernel.rejections}


def flattering(factor):
    """Luck in the search's measurements, but not in later ones."""
    real = _Device.try_batch

    def lucky(device, batch):
        return [each * factor if isinstance(each, float) else each for each in real(device, batch)]

    return mock.patch.object(_Device, "try_batch", lucky)


@pytest.mark.quiet
def test_a_setting_that_is_wrong_only_on_the_unseen_snapshot_does_not_win(tune, tmp_path):
    paths = chains(tmp_path / "a.vksnap", 1), chains(tmp_path / "b.vksnap", 8)
    result = tune(*paths, constants={"STEPS": [1, 64]})
    [kernel] = result.kernels
    assert (kernel.searched_on, kernel.unseen) == (["a.vksnap"], ["b.vksnap"])
    assert (kernel.tried, reasons(kernel), kernel.stopped) == (2, {"wrong": 1}, "exhausted")
    assert kernel.rejections[0].example.startswith("STEPS=1: on b.vksnap, it differs from the original in 192 of 256")
    assert (kernel.best.constants, kernel.best.verdict) == ({"STEPS": 64}, "faster")
    assert kernel.best.changes == ["STEPS (id 0) = 64, was 8192"]
    [winner] = result.tuning.winners
    assert winner.tuned.specialization == {0: (64).to_bytes(4, "little")}


def test_each_planted_fault_is_rejected_for_its_reason(tune, tmp_path, driver):
    text = """layout(constant_id = 0) const uint FAULT = 0;
    shared float cache[FAULT == 1 ? 1 << 20 : FAULT == 2 ? 0 : 64];
    void main() {
        uint lane = gl_LocalInvocationIndex;
        cache[lane + uint(FAULT == 3)] = x[ID + (FAULT == 4 ? 1 << 28 : 0)];
        if (FAULT != 5 || lane < 32) barrier();
        for (uint i = 0; i < 2; i += uint(FAULT != 6)) barrier();
        float sum = 0;
        for (uint i = 0; i < 4; i += uint(FAULT != 7 || lane != 9)) sum += cache[(lane + i) % 64];
        if (FAULT != 8 || ID != 200) y[ID] = sum;
        if (FAULT == 9 && ID == 0) y[y.length()] = 0;
    }"""
    [kernel] = tune(floats(tmp_path / "k.vksnap", text), constants={"FAULT": "0..9"}, driver=driver).kernels
    expected = {"unsupported": 1, "invalid": 1, "out-of-bounds": 3, "divergent-barrier": 1, "loop-limit": 2}
    assert reasons(kernel) == expected | {"wrong": 1}
    assert (kernel.tried, kernel.rejected, kernel.best.constants) == (9, 9, {"FAULT": 0})


def test_a_setting_that_is_right_only_on_positive_samples_does_not_win(tune, write):
    text = "layout(constant_id = 0) const bool CLAMPS = true; void main() { y[ID] = CLAMPS ? max(x[ID], 0) : x[ID]; }"
    with flattering(1e-3):
        [kernel] = tune(write("k.comp", FLOATS + text), constants={"CLAMPS": [0, 1]}, invocations=COUNT).kernels
    assert kernel.unseen == ["the inputs of seed 1", "the inputs of seed 0 with other floats"]
    assert [each.example.split(",")[0] for each in kernel.rejections] == [f"CLAMPS=0: on {kernel.unseen[1]}"]


def test_other_floats_are_left_out_if_the_original_would_fault_on_them(tune, tmp_path):
    text = "layout(constant_id = 0) const uint UNUSED = 0; void main() { y[ID] = x[ID + (x[ID] < 0 ? 1 << 28 : 0)]; }"
    [kernel] = tune(floats(tmp_path / "k.vksnap", text), constants={"UNUSED": [0, 1]}).kernels
    assert (kernel.unseen, kernel.tried, kernel.rejected) == ([], 1, 0)


def test_an_original_that_reaches_outside_its_buffer_is_not_searched(tune, tmp_path):
    result = tune(floats(tmp_path / "k.vksnap", "void main() { y[ID] = x[ID + (1 << 28)]; }"))
    assert result.kernels[0].best is None
    assert result.kernels[0].note.endswith("on k.vksnap, an index is outside its array.")


@pytest.mark.parametrize(("original", "rejected"), [(0, {"out-of-bounds": 1}), (1, {})])
def test_a_candidate_may_rely_on_robustness_only_if_the_original_does(tune, tmp_path, original, rejected):
    text = f"""layout(constant_id = 0) const uint BEYOND = {original};
    void main() {{ y[ID] = x[ID]; if (BEYOND > 0) y[y.length() + ID] = 0; }}"""
    path = floats(tmp_path / "k.vksnap", text, features=["robustBufferAccess"])
    [kernel] = tune(path, constants={"BEYOND": [2]}, groups="groups_x").kernels
    assert (kernel.tried, reasons(kernel)) == (1, rejected)


def test_cooperative_matrices_keep_their_shape_and_stay_in_their_buffers(tune, tmp_path):
    text = (ROOT / "tests/features/explain/shaders/matrices.spvasm").read_text()
    text = text.replace("%16u = OpConstant", "%depth = OpSpecConstant %uint 8\n%16u = OpSpecConstant")
    text = text.replace("%8u %8u %0u", "%8u %depth %0u").replace("%8u %8u %1u", "%depth %8u %1u")
    text = text.replace("OpDecorate", "OpDecorate %16u SpecId 0\nOpDecorate %depth SpecId 1\nOpDecorate", 1)
    driver, path = newer_driver(), tmp_path / "k.spv"
    command = [installed_tool("spirv-as") or "spirv-as", "--target-env", "vulkan1.3", "-", "-o", path]
    subprocess.run(command, input=text, text=True, check=True)
    # The last of 8 rows ends at element 32 + 7 * stride + 8, of 256.
    options = {"constants": {0: [16, 30, 31], 1: [8, 3]}, "constraints": "spec_0 == 16 or spec_1 == 8"}
    [kernel] = tune(path, **options, groups="1 * 1", buffers={0: 512, 1: 512}, driver=driver).kernels
    assert reasons(kernel) == {"wrong": 1, "out-of-bounds": 1, "unsupported": 1}


def test_the_luckiest_of_equal_settings_is_no_gain(tune, write):
    with flattering(1e-3):
        result = tune(write("k.comp", NOTHING_TO_WIN), constants={"UNUSED": "1..4"}, invocations=4096, floor=0.8)
    [kernel] = result.kernels
    assert (kernel.tried, kernel.best.constants, kernel.best.ratio) == (3, {"UNUSED": 1}, 1)
    assert kernel.runner_up.ratio > 0.1
    assert result.tuning.winners == []


@pytest.mark.quiet
def test_a_guessed_constant_that_is_never_right_leaves_the_space_and_is_named(tune, write):
    text = "layout(constant_id = 0) const uint TERMS = 8;\nvoid main() { for (uint k = 0; k < TERMS; k++) y[ID] += 1; }"
    [kernel] = tune(write("k.comp", FLOATS + text), invocations=64, tries=4).kernels
    assert (kernel.dropped, "TERMS" in kernel.space, kernel.rejected >= 2) == (["TERMS"], False, True)


@pytest.mark.parametrize(
    ("element", "size", "model"),
    [("float", 4, ""), ("int8_t", 1, ""), ("f16vec2", 4, "#pragma use_vulkan_memory_model"), ("double", 8, "")],
)
def test_a_setting_that_fills_shared_memory_is_screened_and_right(tune, write, element, size, model):
    """lavapipe has 32 KiB. The screen borrows the first element, whose value must outlast that."""
    text = f"""#extension GL_KHR_memory_scope_semantics : enable
    #extension GL_EXT_shader_explicit_arithmetic_types : enable
    {model}
    {FLOATS}
    layout(constant_id = 0) const uint LENGTH = 64;
    shared {element} near[LENGTH];
    void main() {{
        if (gl_LocalInvocationIndex == 0) near[0] = {element}(7);
        for (uint k = 0; k < 3 + uint(x[0] > 9); k++) {{
            switch (k) {{ case 1: barrier(); y[ID] *= 2; break; case 2: break; default: barrier(); }}
            y[ID] += float(near[0]);
        }}
    }}"""
    lengths = [32768 // size, 32768 // size + 1]
    [kernel] = tune(write("k.comp", text), constants={"LENGTH": lengths}, invocations=64).kernels
    assert (kernel.tried, reasons(kernel)) == (2, {"unsupported": 1})


@pytest.mark.parametrize(
    ("element", "own", "combined"),
    [
        ("bool", "x[ID] > 9", "all || near[k / 8].row[k % 8]"),
        ("float", "1", "max(all, near[k / 8].row[k % 8])"),
        ("int", "-1", "min(all, near[k / 8].row[k % 8])"),
    ],
)
def test_a_setting_that_reads_shared_memory_which_nobody_wrote_is_wrong(tune, write, element, own, combined):
    """What the original has left there, or zeros, would give the right result."""
    text = f"""layout(constant_id = 0) const uint WRITERS = 64;
    struct Eight {{ {element} row[8]; }};
    shared Eight near[8];
    void main() {{
        uint lane = gl_LocalInvocationIndex;
        if (lane < WRITERS) near[lane / 8].row[lane % 8] = {own};
        barrier();
        {element} all = near[0].row[0];
        for (uint k = 0; k < 64; k++) all = {combined};
        y[ID] = float(all);
    }}"""
    [kernel] = tune(write("k.comp", FLOATS + text), constants={"WRITERS": [63, 65]}, invocations=256).kernels
    assert (kernel.tried, reasons(kernel)) == (2, {"wrong": 1})


def test_the_grid_is_found_to_follow_a_macro_of_the_snapshots_source(tune, write, tmp_path):
    text = """#ifndef ROWS
    #define ROWS 1
    #endif
    void main() {
        uint at = ID;
        for (uint i = 0; i < 2048; i++) at += uint(x[at] > 5);
        for (uint row = 0; row < ROWS; row++) y[at * ROWS + row] = 2 * x[at * ROWS + row];
    }"""
    builder = SnapshotBuilder().buffer(np.ones(1024, "f4")).buffer(np.zeros(1024, "f4"))
    path = builder.save(tmp_path / "k.vksnap", FLOATS + text, 16)
    result = tune(path, write("k.comp", FLOATS + text), defines={"ROWS": [1, 16]})
    best = result.kernels[0].best
    assert best.changes == ["#define ROWS 16, was 1", "grid along x: times 1/16 for ROWS, rounded up"]
    assert [(each.groups, each.tuned_groups) for each in result.tuning.winners[0].shapes] == [((16, 1, 1), (1, 1, 1))]


def test_formulas_give_the_grid_and_the_workgroup_size_of_a_tiled_product(tune, write):
    with flattering(1e-3):
        [kernel] = tune(
            write("k.comp", MATMUL),
            constants={"BM": [16], "TM": [1, 2], "BN": [8, 16], "SHORT": [0, 1], "THREADS": "BM / TM * BN"},
            constraints=["THREADS != 128"],
            groups="n / BN, n / BM",
            buffers=dict.fromkeys(range(3), "4K"),
            values={"n": 32},
        ).kernels
    assert (kernel.points, kernel.tried, reasons(kernel)) == (8, 4, {"wrong": 2})
    found = kernel.runner_up or kernel.best
    assert (found.workgroup_size[0], found.shapes[0].tuned_groups) in [(64, (4, 2, 1)), (256, (2, 2, 1))]
    assert found.constants["SHORT"] == 0


@pytest.mark.quiet
def test_the_best_so_far_outlasts_a_crash_and_ctrl_c(tune, tmp_path):
    real = _Device.try_batch

    def crashing(device, batch):
        if any(each.dispatches[0].name == "STEPS=1" for each in batch.candidates):
            device.close()
            raise RunError("the device was lost.")
        return real(device, batch)

    def interrupt(progress):
        if progress.tried:
            raise KeyboardInterrupt

    with mock.patch.object(_Device, "try_batch", crashing):
        path = chains(tmp_path / "k.vksnap", 1)
        # With a formula for the grid, all the values are in the first batch.
        [kernel] = tune(path, constants={"STEPS": [1, 2]}, groups="groups_x", progress=interrupt).kernels
    assert (kernel.stopped, reasons(kernel)) == ("interrupted", {"crashed": 1})
    assert (kernel.best.constants, kernel.best.verdict) == ({"STEPS": 2}, "faster")
