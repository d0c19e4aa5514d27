"""What is rewritten, what is refused, and where the probes go."""

import random
import struct
import subprocess
import sys
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

import pytest

from cli.shell import Shell
from support.corpus import BARE, EVERYTHING, complaint, in_trace, trouble
from support.probe_shaders import build
from vkpulse.features.lines.probes.instrument import CannotInstrument, instrument
from vkpulse.features.lines.probes.plan import Plan
from vkpulse.spirv.flow import control_flow
from vkpulse.spirv.module import Instruction
from vkpulse.spirv.opcodes import Op
from vkpulse.spirv.parser import parse


def clock_readings_in_loops(code, measure, specialization=None):
    module = parse(instrument(code, "main", specialization or {}, EVERYTHING, measure).code)
    flows = [control_flow(module, function) for function in module.functions.values()]
    blocks = [flow.blocks[label] for flow in flows for label in flow.order if flow.loop_of[label]]
    return sum(each.opcode == Op.ReadClockKHR for block in blocks for each in block.instructions)


def test_the_clock_stays_out_of_hot_loops():
    assert clock_readings_in_loops(build("small_functions.comp", "-g", optimise=True, ROUNDS=999), "both") == 0
    reduction = build("reduce.comp", "-g", "--target-env", "vulkan1.1", optimise=True)
    assert [clock_readings_in_loops(reduction, measure) for measure in ("time", "both")] == [0, 2]


def test_a_specialization_constant_decides_whether_an_inner_loop_can_bear_a_probe(tmp_path):
    source = tmp_path / "nested.comp"
    source.write_text("""#version 450
        layout(constant_id = 0) const uint ROUNDS = 2;
        layout(binding = 0) buffer Data { uint x; };
        void main() {
            uint y = x;
            for (uint i = 0; i < y % 9; i++)
                for (uint j = 0; j < ROUNDS; j++) y = y * y + j;
            x = y;
        }""")
    code = build(source, "-g")
    assert [clock_readings_in_loops(code, "time", {0: struct.pack("<I", n)}) for n in (2, 900)] == [0, 2]


def test_amds_short_subgroup_clock_is_avoided():
    result = instrument(build("known.comp"), "main", {}, replace(EVERYTHING, vendor_id=0x1002), "time")
    assert Plan.decode(result.plan).clock == "device"


def test_one_of_two_entry_points_is_instrumented(tmp_path):
    for name in ("first", "second"):
        flags = ("--target-env", "vulkan1.2", "-e", name, "--source-entrypoint", "main")
        (tmp_path / name).write_bytes(build("known.comp", *flags))
    subprocess.run(
        ["spirv-link", "--target-env", "vulkan1.2", "first", "second", "-o", "both"], cwd=tmp_path, check=True
    )
    code = instrument((tmp_path / "both").read_bytes(), "second", {}, EVERYTHING, "both").code
    assert complaint(code) == ""
    assert [entry.string(2) for entry in parse(code).entry_points] == ["second"]


def test_a_function_that_an_unknown_instruction_may_call_is_left_alone():
    module = parse(build("known.comp"))
    main, stir, _ = module.functions.values()
    main.blocks[-1].instructions.insert(-1, Instruction(0xFFF0, (stir.id,)))
    rewritten = parse(instrument(module.code(), "main", {}, EVERYTHING, "both").code)
    sizes = [
        [len(list(each.functions[id_].instructions())) for id_ in (stir.id, main.id)] for each in (module, rewritten)
    ]
    assert sizes[0][0] == sizes[1][0]
    assert sizes[0][1] < sizes[1][1]


def test_refusals_give_their_reason():
    code, fragment = build("known.comp"), build(Path(__file__).parents[2] / "programs" / "shaders" / "paint.frag")
    for arguments, reason in (
        ((code, "other", {}, EVERYTHING, "both"), "no GLCompute entry point named 'other'"),
        ((fragment, "main", {}, EVERYTHING, "both"), "no GLCompute entry point"),
        ((code[:-4], "main", {}, EVERYTHING, "both"), "damaged"),
        ((code, "main", {}, replace(BARE, device_clock=False), "time"), "no shader clock"),
    ):
        with pytest.raises(CannotInstrument, match=reason):
            instrument(*arguments)


BARRIERS = """#version 450
    #extension GL_KHR_shader_subgroup_arithmetic : require
    layout(local_size_x = 64) in; layout(binding = 0) buffer Data {{ uint n; uint x[]; }};
    shared uint near[64];
    uint own() {{ return gl_GlobalInvocationID.x; }}
    void pass(uint id) {{ near[id % 64] = x[id]; barrier(); x[id] = near[63 - id % 64]; }}
    void guarded(uint id) {{ if (id < n) pass(id); }}
    void main() {{
        uint id = own();
        {}
    }}"""


@pytest.mark.parametrize("optimise", [False, True])
@pytest.mark.parametrize(
    ("statements", "line"),
    [
        ("if (id >= n) return; pass(id);", 10),
        ("guarded(id);", 7),
        ("if (atomicAdd(n, 1) >= 100) return; pass(id);", 10),
        ("near[id % 64] = id; barrier(); if (near[63 - id % 64] >= n) return; pass(id);", 10),
        ("if (id == 0) near[0] = atomicAdd(n, 1); barrier(); if (near[0] >= 100) return; pass(id);", None),
        ("if (subgroupExclusiveAdd(1) >= n) return; pass(id);", 10),
        ("if (subgroupAdd(id) >= n) return; pass(id);", None),
        ("for (uint i = id; i < n; i += 64) pass(i);", 10),
        ("if (gl_WorkGroupID.x >= n) return; pass(id);", None),
        ("pass(id); if (id >= n) return; x[id]++;", None),
        ("for (uint i = 0; i < n; i++) { if (id < i) x[id]++; pass(id); }", None),
        ("guarded(id); barrier();", None),
        ("if (gl_GlobalInvocationID.z >= n) return; pass(id);", None),
        ("for (uint i = id, end = id + n; i < end; i += 64) pass(i);", None),
    ],
)
def test_a_shader_whose_lanes_may_end_before_a_barrier_is_refused_on_a_gpu(tmp_path, statements, line, optimise):
    source = tmp_path / "barriers.comp"
    source.write_text(BARRIERS.format(statements))
    code = build(source, "-g", "--target-env", "vulkan1.1", optimise=optimise)
    lavapipe = replace(EVERYTHING, vendor_id=0x10005)
    assert complaint(instrument(code, "main", {}, EVERYTHING if line is None else lavapipe, "both").code) == ""
    if line:
        with pytest.raises(CannotInstrument, match=f"on line {line} may let some invocations end"):
            instrument(code, "main", {}, EVERYTHING, "both")


def test_a_damaged_module_is_instrumented_or_refused_and_nothing_else():
    code, chance, refused = build("known.comp", "-gVS", optimise=True), random.Random(0), 0
    for _ in range(150):
        damaged = bytearray(code)
        for _ in range(3):
            damaged[4 * chance.randrange(len(code) // 4) + chance.choice((0, 0, 2))] = chance.randrange(256)
        try:
            instrument(bytes(damaged), "main", {}, EVERYTHING, "both")
        except CannotInstrument:
            refused += 1
    assert 0 < refused < 150


@pytest.mark.parametrize(("package", "fewest"), [("wgpu", 2), ("ncnn", 5)])
def test_every_compute_shader_of_a_real_program_is_valid_with_probes(tmp_path, package, fewest):
    if not find_spec(package):
        pytest.skip(f"{package} is not installed; tools/test installs it where it has a wheel")
    program = Path(__file__).parents[2] / "apps" / f"{package}_program.py"
    assert Shell(tmp_path).vkpulse("run", "-o", "t.vkp", "--", sys.executable, program).returncode == 0
    samples = in_trace(tmp_path / "t.vkp")
    assert len(samples) >= fewest
    assert [found for each in samples if (found := trouble(each, [("both", EVERYTHING), ("time", BARE)]))] == []
