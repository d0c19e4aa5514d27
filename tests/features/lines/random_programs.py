"""Random structured shaders that count their own lines, which makes them their own reference."""

import random

_HEAD = """#version 450
#extension GL_KHR_shader_subgroup_basic : require
layout(local_size_x = 32) in;
layout(binding = 0) buffer Data { uint values[]; };
#define MARK atomicAdd(values[2 * __LINE__], 1); atomicAdd(values[2 * __LINE__ + 1], subgroupElect() ? 1 : 0);
#define ROLL(n) (((seed = seed * 1664525u + 1013904223u) >> 20) % n)
uint seed;"""


def random_program(seed: int, functions: int = 3, depth: int = 3) -> str:
    """Line N holds MARK, and leaves its executions in values[2N] and its subgroups' visits in values[2N + 1]."""
    chance, lines = random.Random(seed), [_HEAD]

    def block(level: int, callees: int, ways_out: list[str]) -> None:
        lines.append("MARK")
        for _ in range(chance.randint(1, 2) if level else 0):
            statement(level - 1, callees, ways_out)
            lines.append("MARK")

    def statement(level: int, callees: int, ways_out: list[str]) -> None:
        in_loop, in_switch = ["return;", "break;", "continue;"], [*ways_out, "break;"]
        shapes = {
            "if": [("if (ROLL(2) == 0) {", ways_out), "}"],
            "else": [("if (ROLL(3) == 0) {", ways_out), ("} else {", ways_out), "}"],
            "for": [("for (uint i = ROLL(4); i > 0; i--) {", in_loop), "}"],
            "do": [("do {", in_loop), "} while (ROLL(2) == 0 && ROLL(4) != 0);"],
            "while": [("while (true) { if (ROLL(2) == 0) break;", in_loop), "}"],
            "switch": [
                ("switch (ROLL(4)) { case 0:", in_switch),
                ("case 1:", in_switch),
                ("break; default:", in_switch),
                "}",
            ],
            "leave": [f"if (ROLL(4) == 0) {chance.choice(ways_out)}"],
            "call": [f"f{chance.randrange(callees)}();" if callees else ""],
        }
        for part in shapes[chance.choice([*shapes, "leave", "call"])]:
            lines.append(part if isinstance(part, str) else part[0])
            if not isinstance(part, str):
                block(level, callees, part[1])

    for index in range(functions):
        lines.append(f"void f{index}() {{")
        block(depth - 1, index, ["return;"])
        lines.append("}")
    lines += ["void main() {", "seed = gl_GlobalInvocationID.x * 2654435761u;", "for (uint i = ROLL(3); i < 3; i++) {"]
    block(depth, functions, ["return;", "break;", "continue;"])
    return "\n".join([*lines, "}", f"f{functions - 1}();", "}", ""])
