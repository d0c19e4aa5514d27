"""What can be told without a device: formulas, proposals, and the order of the search."""

import math
from fractions import Fraction
from types import SimpleNamespace

import numpy as np
import pytest

import vkpulse
from support.snapshots import SnapshotBuilder, compiled
from support.tuning_shaders import CHAINS
from vkpulse.errors import VkpulseError
from vkpulse.features.bench.settings import Settings
from vkpulse.features.tune.cases import Case
from vkpulse.features.tune.expressions import Expression
from vkpulse.features.tune.optimiser import Optimiser
from vkpulse.features.tune.outcome import unlike_the_program
from vkpulse.features.tune.screening import screened
from vkpulse.features.tune.space import Wishes, expanded
from vkpulse.features.tune.subjects import kernels_in
from vkpulse.features.tune.workgroups import workgroup_use
from vkpulse.gpu.snapshot import Origin
from vkpulse.spirv.module import SpirvError

WORDS = "layout(binding = 0) buffer Words { uint words[]; };\n"


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("ceil(n / TILE), 2", [13, 2]),
        ("n / TILE", [Fraction(25, 2)]),
        ("n % TILE == 4 && 1 < TILE <= 8", [True]),
        ("not (TILE << 1 > max(n, 3) || TILE ** 2 // 3 == 21)", [False]),
        ("0.1 * 30 == 3", [True]),
        ("n / (TILE - 8)", None),
        ("9 ** 9 ** 9", None),
        ("1 << n * n", None),
    ],
)
def test_formulas_are_exact_and_bounded(text, values):
    names = {"n": 100, "TILE": 8}
    assert Expression(text, names, 3).values(names) == values


@pytest.mark.parametrize(
    "text", ["print(1)", "n.real", "[n][0]", "'a' * n", "(lambda: 1)()", "(n := 1)", "n,,", "", "1, 2", "-" * 600 + "1"]
)
def test_anything_but_arithmetic_is_refused(text):
    with pytest.raises(VkpulseError, match=r"is not arithmetic|over 500 characters"):
        Expression(text, ["n"])


def test_ranges_stand_for_their_values():
    assert expanded(["1..3", "16..64*2", "8..24+8", 5]) == [1, 2, 3, 16, 32, 64, 8, 24, 5]
    for endless in ("0..8*2", "1..8+0", "1..999999999999", "8..1"):
        with pytest.raises(VkpulseError, match="1 to 100,000 values"):
            expanded(endless)


def search(lengths, time_of, tries, allowed=lambda _: True, seed=0):
    optimiser, tried = Optimiser(lengths, allowed, seed), []
    while len(tried) < tries and not optimiser.exhausted:
        if (point := optimiser.ask()) is not None:
            tried.append(point)
            optimiser.tell(point, time_of(point))
    return tried


def test_a_small_space_is_tried_whole_and_once():
    tried = search([4, 5, 6], lambda point: sum(point) or None, math.inf, lambda point: point[0] != point[1])
    assert sorted(tried) == [point for point in np.ndindex(4, 5, 6) if point[0] != point[1]]


@pytest.mark.parametrize("seed", range(3))
def test_the_best_of_a_million_points_is_found_in_a_thousand_tries(seed):
    best = (3, 7, 0, 9, 4, 4)
    assert best in search([10] * 6, lambda point: 1 + math.dist(point, best), 1000, seed=seed)


@pytest.mark.parametrize(
    ("body", "dependence"),
    [
        ("words[ID] = gl_WorkGroupSize.x;", ""),
        ("words[ID] = gl_LocalInvocationIndex;", "reads LocalInvocationIndex"),
        ("words[ID] = gl_NumWorkGroups.x;", "reads NumWorkgroups"),
        ("words[ID] = atomicAdd(total, 1);", "has shared memory"),
        ("words[ID] = 1; barrier();", "uses OpControlBarrier"),
    ],
)
def test_a_fixed_workgroup_size_may_change_only_if_no_invocation_can_tell(body, dependence):
    code = compiled(f"{WORDS}shared uint total;\nvoid main() {{ {body} }}")
    assert workgroup_use(code, "main").dependence == dependence


def test_the_proposal_has_sizes_but_no_modes_or_factors(tmp_path):
    text = f"""{WORDS}layout(local_size_x_id = 9, local_size_x = 32) in;
    layout(constant_id = 0) const uint LENGTH = 3;
    layout(constant_id = 1) const uint UNROLL = 4;
    layout(constant_id = 2) const uint MODE = 2;
    layout(constant_id = 3) const uint WIDTH = 100;
    layout(constant_id = 4) const float SCALE = 2;
    layout(constant_id = 5) const uint ACTIVATION = 1;
    shared uint cache[LENGTH];
    uint activated(uint value, uint kind) {{ return kind == 1 ? min(value, 6) : value; }}
    void main() {{
        cache[0] = activated(ID, ACTIVATION);
        words[ID] = MODE == 2 ? ID / UNROLL + WIDTH : uint(SCALE) + cache[0];
    }}"""
    path = SnapshotBuilder().buffer(np.zeros(128, "u4")).save(tmp_path / "k.vksnap", text, 4)
    [kernel] = kernels_in([path], Settings(), 60)
    space = kernel.space(Wishes(Settings()))
    space.propose(1024, [16, 32], fixed=False)
    assert {each.name: each.values for each in space.parameters} == {
        "spec_9": (1, 2, 4, 8, 16, 32, 64, 128),
        "LENGTH": (3, 6, 12, 24, 48),
        "UNROLL": (1, 2, 4, 8, 16, 32, 64),
        "subgroup_size": (0, 16, 32),
    }


@pytest.mark.parametrize(
    ("replay_ns", "device", "warns"), [(8600, "H100", True), (5000, "H100", False), (8600, "A10", False)]
)
def test_a_winner_whose_replay_is_much_slower_than_its_program_is_doubted(replay_ns, device, warns):
    case = Case("first", SimpleNamespace(origin=Origin(device="H100", alone_ns=4000)), timed=True)
    found = SimpleNamespace(has_gain=True, best=SimpleNamespace(shapes=[SimpleNamespace(original_ns=replay_ns)]))
    assert ("took only 4.00 µs" in unlike_the_program(found, [case], device)) == warns


def test_a_shader_that_cannot_be_bounded_is_not_screened():
    text = """#extension GL_EXT_buffer_reference : require
    layout(buffer_reference) buffer Words { uint words[]; };
    layout(push_constant) uniform Push { Words target; };
    void main() { target.words[ID] = 1; }"""
    with pytest.raises(SpirvError, match="reaches memory by address"):
        screened(compiled(text), "main", set(), robust=True)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"constants": {"STEP": [1, 2]}}, "no specialization constant 'STEP'. It has: STEPS"),
        ({"constants": {"STEPS": [1, -2]}}, "cannot hold '-2'"),
        ({"constants": {"STEPS": "1..4"}, "constraints": "STEP > 1"}, "uses 'STEP'.*It knows: STEPS"),
        ({"defines": {"TILE": [1, 2]}}, "SPIR-V has no macros"),
        ({"workgroups": [32, 64]}, "is fixed in its code, and the shader reads LocalInvocationIndex"),
        ({"groups": "4"}, "has its grid"),
        ({"buffers": {0: "1M"}}, "has all its inputs"),
        ({"subgroup_sizes": [24]}, "power of two"),
        ({"tries": 0}, "above 0"),
        ({"check": False}, "no option 'check'"),
        ({"select": "blur"}, "--select is for a program's kernels"),
    ],
)
def test_misuse_is_explained(tmp_path, options, message):
    builder = SnapshotBuilder().buffer(np.zeros(64, "u4")).buffer(np.zeros(64, "u4"))
    path = builder.save(tmp_path / "k.vksnap", CHAINS.replace("= at;", "= at + gl_LocalInvocationIndex;"))
    with pytest.raises(VkpulseError, match=message) as raised:
        vkpulse.tune(path, **options)
    assert raised.value.status == 2
