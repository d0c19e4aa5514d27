"""The shaders that probes are tried on, and the answers that are known for them."""

import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np

FOLDER = Path(__file__).parents[1] / "features" / "lines" / "shaders"


def build(source: str | Path, *flags: str, optimise: bool = False, compiler: Sequence[object] = (), **defines) -> bytes:
    """With glslang unless another command is given. `source` is a path, or a name in FOLDER."""
    path = FOLDER / source
    glslang = [
        "glslangValidator",
        "-V",
        "--quiet",
        *(["-D", "-Od", "-S", "comp", "-e", "main"] * (path.suffix == ".hlsl")),
    ]
    with tempfile.TemporaryDirectory() as scratch:
        output = Path(scratch, "shader.spv")
        macros = [f"-D{name}={value}" for name, value in defines.items()]
        subprocess.run([*map(str, compiler or glslang), *flags, *macros, path, "-o", output], check=True)
        if optimise:
            subprocess.run(["spirv-opt", "-O", output, "-o", output], check=True)
        return output.read_bytes()


def marked_lines(source: str) -> dict[str, int]:
    """Line numbers, by the comment at the end of each."""
    lines = enumerate((FOLDER / source).read_text().splitlines(), 1)
    return {line.partition(" // ")[2]: number for number, line in lines if " // " in line}


def known_input(invocations: int) -> bytes:
    return np.arange(invocations, dtype="<u4").tobytes()


def known_executions(invocations: int) -> dict[str, int]:
    """For known.comp and known.hlsl, by mark. `find` finds the keys 0 to 7, each at its own index."""
    ids = np.arange(8, invocations)
    keys, rounds = ids % 16, ids % 5
    found = keys < 8
    counts = {
        "guard": invocations,
        "load": len(ids),
        "uneven loop": (rounds + 1).sum(),
        "uneven body": rounds.sum(),
        "quarter test": len(ids),
        "quarter": (ids % 4 == 0).sum(),
        "store": len(ids),
        "find loop": np.where(found, keys + 1, 9).sum(),
        "compare": np.where(found, keys + 1, 8).sum(),
        "stir": rounds.sum() + (~found).sum(),
    }
    return {mark: int(count) for mark, count in counts.items()}


def large_source(functions: int) -> str:
    """About 1.6 kB of SPIR-V for each function, with loops, branches and loads."""
    parts = ["#version 450\nlayout(local_size_x = 64) in;\nlayout(binding = 0) buffer Data { uint values[]; };"]
    parts += (
        f"uint step{n}(uint x) {{\n for (uint i = 0; i < x % 3; i++) {{\n  if ((x & {n + 1}) == 0)\n"
        f"   x += values[(x + i) % 8];\n  else\n   x = (x ^ (x >> 15)) * {2 * n + 3};\n }}\n return x + {n};\n}}"
        for n in range(functions)
    )
    calls = "".join(f" x = step{n}(x);\n" for n in range(functions))
    store = " if (gl_GlobalInvocationID.x >= 8) values[gl_GlobalInvocationID.x] = x;"
    return "\n".join([*parts, f"void main() {{\n uint x = gl_GlobalInvocationID.x;\n{calls}{store}\n}}\n"])
