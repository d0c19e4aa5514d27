"""Kernels with one planted fault and their cured twins, and kernels without a fault for each limit.

A fault and its cure are one source, told apart by the macro CURED, and do the same work. The line of the fault ends
in `// here`. Each has two sizes: one that fills a large GPU, and one that lavapipe runs in a millisecond or so.
"""

from dataclasses import dataclass, field
from pathlib import Path
from textwrap import dedent

_HEAD = """\
#version 450
#extension GL_KHR_shader_subgroup_arithmetic : enable
#extension GL_EXT_control_flow_attributes : enable
#extension GL_EXT_shader_explicit_arithmetic_types_float16 : enable
layout(local_size_x = {size}) in;{mark}
{declarations}
void main() {{
    uint i = gl_GlobalInvocationID.x, lane = gl_LocalInvocationID.x;
{body}
}}
"""
_SOURCE = "layout(binding = 0) restrict readonly buffer Source {{ {} src[]; }};\n"
_TARGET = "layout(binding = 1) restrict writeonly buffer Target {{ {} dst[]; }};\n"
_FLOATS = _SOURCE.format("float") + _TARGET.format("float")
_WORDS = _SOURCE.format("uint") + _TARGET.format("uint")
_COUNTERS = _SOURCE.format("uint") + "layout(binding = 1) buffer Counters { uint dst[]; };\n"
_SPIN = """
vec4 spin(vec4 x, uint rounds, float c) {
    for (uint k = 0; k < rounds; k++) { x = x * x + c; x = x * x + c; x = x * x + c; x = x * x + c; }
    return x;
}
float total(vec4 x) { return x.x + x.y + x.z + x.w; }
#define START (vec4(0.1, 0.2, 0.3, 0.4) * src[i])
"""
_CHASE = """
    uint at = gl_WorkGroupID.x * 97u;
    for (uint k = 0; k < ROUNDS; k++) at = src[(at * 2654435761u + k * 40503u + gl_WorkGroupID.x) % (8 * N)];
"""
_WAITS = ("latency",)
_MEMORY, _ARITHMETIC, _SHARED = ("bandwidth",), ("arithmetic",), ("shared-memory",)


@dataclass(frozen=True)
class Planted:
    name: str
    finding: str | None  # None for a kernel without a fault, and without a twin
    bounds: tuple[str, ...]  # the right ones on a GPU
    cured_bounds: tuple[str, ...]
    body: str
    declarations: str = _FLOATS
    size: str = "128"  # of a workgroup
    buffers: dict[str, tuple[int, str]] = field(default_factory=dict)  # bytes for each invocation, and a fill
    cured_buffers: dict[str, tuple[int, str]] = field(default_factory=dict)
    invocations: tuple[int, int] = (1 << 22, 1 << 11)  # N, on a GPU and on a CPU
    faulty_invocations: int | None = None
    rounds: tuple[int, int] = (64, 16)  # ROUNDS, likewise
    needs_statistics: bool = False  # the finding rests on VK_KHR_pipeline_executable_properties

    @property
    def source(self) -> str:
        mark = " // here" * (self.finding in ("idle-lanes", "small-grid"))
        body = "\n".join(f"    {line}" for line in dedent(self.body).strip().splitlines())
        return _HEAD.format(size=self.size, mark=mark, declarations=self.declarations.strip(), body=body)

    @property
    def line(self) -> int | None:
        return next((at for at, text in enumerate(self.source.splitlines(), 1) if text.endswith("// here")), None)

    def write(self, folder: Path) -> Path:
        (path := folder / f"{self.name}.comp").write_text(self.source)
        return path

    def options(self, *, cured: bool, on_cpu: bool) -> dict[str, object]:
        """For `vkpulse.explain` and `vkpulse.bench`."""
        count = self.invocations[on_cpu]
        buffers = {"0": (4, "ones"), "1": (4, "zeros")} | self.buffers | (self.cured_buffers if cured else {})
        return {
            "defines": {"CURED": int(cured), "N": f"{count}u", "ROUNDS": f"{self.rounds[on_cpu]}u"},
            "invocations": count if cured else self.faulty_invocations or count,
            "buffers": {name: f"{each * count}:{fill}" for name, (each, fill) in buffers.items()},
        }


def _uncoalesced(name: str, body: str, **fields: object) -> Planted:
    return Planted(name, "uncoalesced", _MEMORY, _MEMORY, body, **fields)


PLANTED = [
    _uncoalesced(
        "strided_loads",
        """
        float sum = 0;
        for (uint k = 0; k < 8; k++) sum += src[(i + k * N) * (CURED != 0 ? 1 : 4)]; // here
        dst[i] = sum;
        """,
        buffers={"0": (128, "ones")},
    ),
    _uncoalesced(
        "strided_stores",
        """
        float x = src[i];
        for (uint k = 0; k < 8; k++) dst[(i + k * N) * (CURED != 0 ? 1 : 4)] = x + k; // here
        """,
        buffers={"1": (128, "zeros")},
    ),
    _uncoalesced(
        "a_row_for_each_lane",
        """
        float sum = 0;
        for (uint k = 0; k < 64; k++) sum += src[CURED != 0 ? k * N + i : i * 64 + k]; // here
        dst[i] = sum;
        """,
        buffers={"0": (256, "ones")},
        invocations=(1 << 21, 1 << 10),
    ),
    _uncoalesced(
        "one_member_of_structs",
        """
        float sum = 0;
        for (uint k = 0; k < 8; k++) sum += src[i + k * N].mass; // here
        dst[i] = sum;
        """,
        declarations="struct Particle {\n#if !CURED\n    vec3 place;\n#endif\n    float mass;\n};\n"
        + _SOURCE.format("Particle")
        + _TARGET.format("float"),
        buffers={"0": (128, "ones")},
    ),
    _uncoalesced(
        "scattered_gather",
        """
        uint sum = 0;
        for (uint k = 0; k < 8; k++) {
            uint at = src[i + k * N];
            sum += values[at]; // here
        }
        dst[i] = sum;
        """,
        declarations=_WORDS + "layout(binding = 2) restrict readonly buffer Values { uint values[]; };",
        buffers={"0": (32, "permutation"), "2": (32, "ones")},
        cured_buffers={"0": (32, "sequence")},
    ),
    _uncoalesced(
        "transposed_stores",
        """
        for (uint k = 0; k < 8; k++) {
            uint at = i + k * N;
            float x = src[at];
            dst[CURED != 0 ? at : at % 128 * (N / 16) + at / 128] = x; // here
        }
        """,
        buffers={"0": (32, "ones"), "1": (32, "zeros")},
    ),
    Planted(
        "columns_of_a_tile",
        "bank-conflict",
        _SHARED,
        (*_SHARED, "unclear"),  # its indices then take as long as its loads
        """
        float first = src[i];
        for (uint k = 0; k < 8; k++) tile[lane / 32 * 8 + k][lane % 32] = first + k;
        barrier();
        float sum = 0;
        for (uint k = 0; k < ROUNDS; k++) sum += tile[lane % 32][(k * 5 + lane / 32) % 32]; // here
        dst[i] = sum;
        """,
        _FLOATS + "shared float tile[32][32 + CURED];",
        rounds=(256, 32),
        invocations=(1 << 20, 1 << 10),
    ),
    Planted(
        "outer_index_of_a_tile",
        "bank-conflict",
        _SHARED,
        (*_SHARED, "unclear"),
        """
        float first = src[i];
        for (uint k = 0; k < 8; k++) TILE(lane % 32, k, lane / 32) = first + k;
        barrier();
        float sum = 0;
        for (uint k = 0; k < ROUNDS; k++) sum += TILE(lane % 32, (k * 5 + lane / 32) % 8, k / 8 % 4); // here
        dst[i] = sum;
        """,
        _FLOATS
        + "#if CURED\nshared float tile[4][8][32];\n#define TILE(x, y, z) tile[z][y][x]\n"
        + "#else\nshared float tile[32][8][4];\n#define TILE(x, y, z) tile[x][y][z]\n#endif",
        rounds=(32, 32),
        invocations=(1 << 22, 1 << 10),
    ),
    Planted(
        "strided_shared_array",
        "bank-conflict",
        _SHARED,
        _SHARED,
        """
        float first = src[i];
        for (uint k = 0; k < 8; k++) row[PLACE(lane + k * 128)] = first + k;
        barrier();
        float sum = 0;
        for (uint k = 0; k < ROUNDS; k++) sum += row[PLACE(lane % 32 * 32 + k * 5 % 32)]; // here
        dst[i] = sum;
        """,
        _FLOATS + "shared float row[1024 + 32 * CURED];\n#define PLACE(at) ((at) + CURED * ((at) / 32))",
        rounds=(256, 32),
        invocations=(1 << 20, 1 << 10),
    ),
    Planted(
        "workgroup_of_one",
        "idle-lanes",
        _ARITHMETIC,
        _ARITHMETIC,
        "dst[i] = total(spin(START, ROUNDS, -0.5));",
        _FLOATS + _SPIN,
        size="CURED != 0 ? 128 : 1",
        invocations=(1 << 15, 1 << 9),
        rounds=(4096, 16),
    ),
    Planted(
        "workgroup_of_four",
        "idle-lanes",
        _ARITHMETIC,
        _ARITHMETIC,
        "dst[i] = total(spin(START, ROUNDS, -0.5));",
        _FLOATS + _SPIN,
        size="CURED != 0 ? 128 : 4",
        invocations=(1 << 17, 1 << 9),
        rounds=(1024, 16),
    ),
    Planted(
        "a_case_for_each_lane",
        "divergence",
        _ARITHMETIC,
        _ARITHMETIC,
        """
        vec4 x = START;
        switch ((CURED != 0 ? gl_WorkGroupID.x : i) % 4) { // here
            case 0: x = spin(x, ROUNDS, -0.5); break;
            case 1: x = spin(x, ROUNDS + 1, -0.4); break;
            case 2: x = spin(x, ROUNDS + 2, -0.3); break;
            default: x = spin(x, ROUNDS + 3, -0.2);
        }
        dst[i] = total(x);
        """,
        _FLOATS + _SPIN,
        invocations=(1 << 21, 1 << 10),
    ),
    Planted(
        "one_long_loop_in_eight",
        "divergence",
        _ARITHMETIC,
        _ARITHMETIC,
        """
        vec4 x = START;
        uint rounds = (CURED != 0 ? gl_WorkGroupID.x : i) % 8 == 0 ? 8 * ROUNDS : 1;
        for (uint k = 0; k < rounds; k++) { // here
            x = x * x - 0.5; x = x * x - 0.5; x = x * x - 0.5; x = x * x - 0.5;
        }
        dst[i] = total(x);
        """,
        _FLOATS + _SPIN,
        invocations=(1 << 21, 1 << 10),
    ),
    Planted(
        "two_workgroups",
        "small-grid",
        _WAITS,
        _ARITHMETIC,
        """
        float sum = 0;
        for (uint item = i; item < N; item += gl_NumWorkGroups.x * 128) sum += total(spin(START + item, ROUNDS, -0.5));
        dst[i] = sum;
        """,
        _FLOATS + _SPIN,
        invocations=(1 << 19, 1 << 12),
        faulty_invocations=256,
    ),
    Planted(
        "few_counters",
        "atomics",
        _WAITS,
        ("launch", "latency", "bandwidth", "unclear"),
        """
        uint x = src[i], counter = gl_WorkGroupID.x % 16 * 64;
        #if CURED
        uint even = subgroupAdd(i % 2 == 0 ? x : 0), odd = subgroupAdd(i % 2 == 1 ? x : 0);
        if (gl_SubgroupInvocationID < 2) atomicAdd(dst[counter + i % 2], i % 2 == 0 ? even : odd);
        #else
        atomicAdd(dst[counter + i % 2], x); // here
        #endif
        """,
        _COUNTERS,
    ),
    Planted(
        "shared_histogram",
        "atomics",
        ("latency", "shared-memory", "unclear"),
        ("latency", "shared-memory", "unclear"),
        """
        bins[lane] = 0;
        barrier();
        uint x = src[i];
        for (uint k = 0; k < ROUNDS; k++) atomicMax(bins[(CURED != 0 ? lane + k : lane % 2 + k) % 128], x + k); // here
        barrier();
        dst[i] = bins[lane];
        """,
        _WORDS + "shared uint bins[128];",
        invocations=(1 << 20, 1 << 10),
    ),
    Planted(
        "local_array",
        "spills",
        ("unclear",),  # the traffic of a driver's scratch memory can only be bounded
        _ARITHMETIC,
        """
        float x[66], first = src[i], sum = 0;
        uint turn = CURED != 0 ? 0 : uint(first) - 1;
        [[unroll]] for (uint k = 0; k < 66; k++) x[k] = first / (k + 2);
        for (uint r = 0; r < ROUNDS; r++) {
            [[unroll]] for (uint k = 0; k < 66; k++) x[k + turn] = x[k + turn] * x[k + turn] - 0.5;
        }
        [[unroll]] for (uint k = 0; k < 66; k++) sum += x[k];
        dst[i] = sum;
        """,
        invocations=(1 << 20, 1 << 9),
        needs_statistics=True,
    ),
    Planted(
        "much_shared_memory",
        "occupancy",
        _WAITS,
        _WAITS,
        _CHASE + "    spare[(at + lane) % SPARE] = at;\n    barrier();\n    dst[i] = spare[(at + 63 - lane) % SPARE];",
        _WORDS + "#define SPARE (CURED != 0 ? 64 : 8192)\nshared uint spare[SPARE];",
        size="64",
        buffers={"0": (32, "random")},
        needs_statistics=True,
    ),
    Planted("chase", None, _WAITS, (), _CHASE + "    dst[i] = at;", _WORDS, buffers={"0": (32, "random")}),
    Planted("tiny", None, ("launch",), (), "dst[i] = src[i];", invocations=(512, 512)),
    Planted(
        "copy",
        None,
        _MEMORY,
        (),
        "vec4 first = src[i], second = src[i + N];\ndst[i] = first; dst[i + N] = second;",
        _SOURCE.format("vec4") + _TARGET.format("vec4"),
        buffers={"0": (32, "ones"), "1": (32, "zeros")},
    ),
    Planted(
        "all_members_of_structs",
        None,
        _MEMORY,
        (),
        "dst[i] = src[i].a + src[i].b + src[i].c + src[i].d + src[i].e + src[i].f + src[i].g + src[i].h;",
        "struct Eight { float a, b, c, d, e, f, g, h; };\n" + _SOURCE.format("Eight") + _TARGET.format("float"),
        buffers={"0": (32, "ones")},
    ),
    Planted(
        "four_in_a_short_loop",
        None,
        _MEMORY,
        (),
        "float sum = 0;\nfor (uint k = 0; k < 4; k++) sum += src[4 * i + k];\ndst[i] = sum;",
        buffers={"0": (16, "ones")},
        invocations=((1 << 23) - 128, 1 << 11),
    ),
    Planted(
        "fused_multiply_adds",
        None,
        _ARITHMETIC,
        (),
        "dst[i] = total(spin(START, ROUNDS, -0.5));",
        _FLOATS + _SPIN,
    ),
    Planted(
        "exponentials",
        None,
        _ARITHMETIC,
        (),
        "vec4 x = START;\nfor (uint k = 0; k < ROUNDS; k++) x = exp2(-x);\ndst[i] = total(x);",
        _FLOATS + _SPIN,
    ),
]
