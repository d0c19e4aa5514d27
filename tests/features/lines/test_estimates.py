"""How measured time is spread over lines. The counts are a driver's; the clock's readings are made up, to be exact."""

import struct

import pytest

from support.probe_shaders import build
from support.probing import Job, made_up_times
from vkpulse.features.lines.profile import analyse_lines
from vkpulse.substitution.substitutes import MESA_SOFTWARE, NVIDIA

# Counts are the same on every driver.
pytestmark = pytest.mark.parametrize("driver", ["system"], indirect=True, scope="session")

HEAD = """#version 450
layout(local_size_x = 64) in;
layout(binding = 0) buffer Data { uint zero; uint hundred; uint values[]; };
layout(constant_id = 0) const uint SEVEN = 7;
uint part(uint x, uint divisor) { return x / divisor; } // argument
uint fetch(uint at) { return values[at]; } // fetch
void main() {
    uint id = gl_GlobalInvocationID.x;
    uint x = values[id]; // load
"""
DIVISIONS = """uint nine = 9;
    vec4 f = vec4(x, id, 1, x + 1);
    uvec2 v = uvec2(x, id);
    x ^= x >> 4; // shift
    x ^= x / 16; // by 16
    x ^= x % 16; // modulo 16
    x ^= x / 7; // by 7
    x ^= x / SEVEN; // specialized
    x ^= x / nine; // variable
    x ^= x % 7; // modulo 7
    x ^= part(x, 11);
    x ^= x / hundred; // real
    v = v / uvec2(3, SEVEN); // vector
    f = f / 3.0; // float
    f = f / f.wzyx; // real float
    x ^= v.x + v.y + uint(dot(f, f));"""
BOUNDS = ["100", "hundred", "hundred * 7 / (zero + 7)"]
BODIES = {
    **{bound: f"for (uint i = 0; i < {bound}; i++) // test\n x = x * x + i; // body" for bound in BOUNDS},
    "guard": "if (id >= hundred) // guard\n return;",
    "no iterations": "for (uint i = 0; i < zero; i++) // test\n x = (x ^ (x >> 15)) * 2654435761u + i;",
    "overlap": "uint a = fetch(id + 1);\n uint b = values[id + 2];\n if (a > x + b) // test\n x++;",
    "divisions": DIVISIONS,
    "barrier": "barrier(); // barrier",
}


@pytest.fixture(scope="module", params=[False, True], ids=["plain", "optimised"])
def profiled(request, execute, tmp_path_factory):
    """Gives the profile, and the share of each line that ends in a comment. `ticks` has the whole kernel's first."""
    texts = {name: f"{HEAD}{body}\nvalues[id] = x;\n}}\n" for name, body in BODIES.items()}
    source, codes = tmp_path_factory.mktemp("estimates") / "kernel.comp", {}
    for name, text in texts.items():
        source.write_text(text)
        codes[name] = build(source, "-g", optimise=request.param)
    data = struct.pack("<130I", 0, 100, *range(128))
    outcomes = execute(*(Job(code, data, (1, 1, 1), ["counts"]) for code in codes.values()))

    def profile(name, ticks, vendor=NVIDIA, **options):
        code, outcome = codes[name], outcomes[list(codes).index(name)]
        runs = [*outcome.runs, made_up_times(code, outcome, ticks, reading=1)]
        found = analyse_lines(code, runs, vendor=vendor, **options)
        marks = [line.partition(" // ")[2] for line in texts[name].splitlines()]
        return found, {marks[line.line - 1]: line.share for line in found.lines}

    return profile


@pytest.mark.parametrize("bound", BOUNDS)
def test_the_body_of_a_loop_is_hotter_than_its_test(profiled, bound):
    _, shares = profiled(bound, [1100, 1000])
    assert shares["body"] > 2 * shares["test"]


def test_a_guard_against_a_count_in_the_buffer_is_no_cache_miss(profiled):
    _, shares = profiled("guard", [1000])
    assert shares["guard"] < shares["load"] / 10


def test_a_loop_with_no_iterations_does_not_get_the_time_of_its_probe(profiled):
    found, shares = profiled("no iterations", [1000, 600])
    (loop,) = found.loops
    assert (loop.iterations, loop.estimated) == (0, True)
    assert max(loop.share, shares["test"]) < 0.03


def test_a_load_keeps_the_time_that_a_later_comparison_waits_for_it(profiled):
    found, shares = profiled("overlap", [1290, 10])
    assert sum(wait.charged_later for wait in found.waits) == 1
    assert shares["test"] < 0.03
    assert shares["fetch"] == pytest.approx(shares["load"], rel=0.2)


def test_a_division_by_a_constant_costs_what_compilers_turn_it_into(profiled):
    _, shares = profiled("divisions", [1000, 5])
    weights = {mark: round(40 * share / shares["load"]) for mark, share in shares.items() if mark}
    # Most lines have one more operation than their division.
    assert weights == {
        **{"shift": 2, "by 16": 2, "modulo 16": 2, "by 7": 4, "specialized": 4, "variable": 4, "modulo 7": 6},
        **{"argument": 3, "vector": 6, "float": 4, "real": 14, "real float": 24, "load": 40},
    }


def test_a_divisor_has_the_value_that_the_pipeline_gives_it(profiled):
    _, shares = profiled("divisions", [1000, 5], specialization={0: struct.pack("<I", 8)})
    assert shares["specialized"] == pytest.approx(shares["shift"], rel=0.05)


def test_on_a_cpu_the_other_subgroups_work_is_not_a_barriers_time(profiled):
    found, shares = profiled("barrier", [8000, 7000], vendor=MESA_SOFTWARE)
    assert (shares["barrier"], found.probes.queued) == pytest.approx((0, 7 / 8), abs=0.001)
