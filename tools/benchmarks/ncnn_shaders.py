"""Compiles every shader that ncnn embeds as GLSL into one file, for lines_corpus."""

import argparse
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import ncnn

_TEXT = rb"[\t\n\r -~]*"


def _macros() -> Iterator[str]:
    """ncnn defines these for the device at hand. Here, every type has 32 bits."""
    for kind in ("sfp", "afp", "lfp"):
        yield f"{kind} float"
        yield from (f"{kind}{shape} {shape}" for shape in ("vec2", "vec4", "mat4"))
    yield from ("sint8 int", "sint8vec4 int", "sint16 int")
    yield from (f"{kind}int16vec4 ivec4" for kind in "sal")
    yield from (f"{name}(v) (v)" for name in ("lfp2afp", "lfp2afpvec4", "afp2lfpvec4", "lint162aint16vec4"))
    yield "sfp2float(v) float(v)"
    yield "float2int8(v) int(clamp(round(v), -127, 127))"
    yield "float2int8vec4(v) ivec4(clamp(round(v), -127, 127))"
    yield "unpackInt4x8(v) (ivec4(v) << ivec4(24, 16, 8, 0) >> 24)"
    yield "packInt4x8(v) int(packSnorm4x8(vec4(v) / 127))"
    for family, widths in (("buffer", "124"), ("i16buffer", "14"), ("i8buffer", "1")):
        for width in widths:
            yield from (f"{family}_{load}{width}(b, i) b[i]" for load in ("ld", "sm"))
            yield f"{family}_st{width}(b, i, v) {{ b[i] = v; }}"
    yield "i8buffer_sm4(b, i) b[i]"
    yield "i8buffer_ld4(b, i) unpackInt4x8(b[i])"
    yield "i8buffer_st4(b, i, v) { b[i] = packInt4x8(v); }"
    for family, vector in (("buffer", "vec4"), ("i8buffer", "ivec4")):
        yield from (f"{family}_cp{width}(b, i, from, j) {{ b[i] = from[j]; }}" for width in "14")
        gathered = ", ".join(f"from[j.{part}]" for part in "xyzw")
        yield f"{family}_cp1to4(b, i, from, j) {family}_st4(b, i, {vector}({gathered}))"
        scattered = " ".join(f"b[i.{part}] = {family}_ld4(from, j).{part};" for part in "xyzw")
        yield f"{family}_cp4to1(b, i, from, j) {{ {scattered} }}"
    yield "psc(x) (x == 0 ? p.x : x)"
    yield from ("NCNN_shader_local_memory 1", "ncnn_subgroup_basic 1", "ncnn_subgroup_arithmetic 1")
    yield from ("ncnn_subgroupSize 32", "ncnn_VK_KHR_cooperative_matrix 1")


def sources() -> Iterator[str]:
    library = next(Path(ncnn.__path__[0]).glob("ncnn*.so")).read_bytes()
    activation = re.findall(rb"#ifndef NCNN_VULKAN_ACTIVATION_COMP" + _TEXT, library)[0].partition(b"#version")[0]
    defines = "".join(f"#define {macro}\n" for macro in _macros())
    for run in re.findall(rb"#version 450" + _TEXT, library):
        for body in run.split(b"#version 450")[1:]:
            text = body.replace(b'#include "vulkan_activation.comp"', activation).decode()
            yield f"#version 450\n{defines}{text}\nlayout(local_size_x_id = 233) in;\n"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path)
    parser.add_argument("--glslang", default="glslangValidator", help="cooperative matrices need version 12.3")
    arguments = parser.parse_args()
    modules = []
    with tempfile.TemporaryDirectory() as folder:
        module = Path(folder, "shader.spv")
        command = [arguments.glslang, "--stdin", "-S", "comp", "--target-env", "vulkan1.1", "-o", str(module)]
        for number, source in enumerate(sources()):
            done = subprocess.run(command, input=source, capture_output=True, text=True, check=False)
            if done.returncode:
                print(f"shader {number} does not compile:\n{done.stdout}{done.stderr}", file=sys.stderr)
            else:
                modules.append(module.read_bytes())
    arguments.output.write_bytes(b"".join(modules))
    print(len(modules), "modules")


if __name__ == "__main__":
    main()
