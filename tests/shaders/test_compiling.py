"""Real compilers, on sources as people save them."""

import shutil
import subprocess
import sysconfig
from array import array
from pathlib import Path

import pytest

import vkpulse
from support.compilers import path_with_slang
from vkpulse.errors import VkpulseError
from vkpulse.shaders import (
    CompileError,
    EntryPoint,
    Options,
    compile_shader,
    entry_points,
    invocation,
    read_source,
    target_of,
)
from vkpulse.shaders.commands import find_program

GLSL = """#version 450
// größer
#include "inc/factor.h"
layout(local_size_x = 64) in;
layout(binding = 0) buffer Out { uint values[]; };
void main() { values[gl_GlobalInvocationID.x] = FACTOR; }
"""
UNITY = """#pragma kernel Fill VALUE=7 FAST
#pragma kernel Clear // the second
// #pragma kernel Gone
RWStructuredBuffer<uint> values;
[numthreads(64, 1, 1)] void Clear(uint3 id : SV_DispatchThreadID) { values[id.x] = 0; }
#ifdef FAST
[numthreads(64, 1, 1)] void Fill(uint3 id : SV_DispatchThreadID) { values[id.x] = VALUE; }
#endif
"""
GRAPHICS = """struct Corner { float4 position : SV_Position; };
Corner place(uint id : SV_VertexID) { Corner c; c.position = id; return c; }
float4 paint(Corner c) : SV_Target { return c.position; }
"""
SLANG = """RWStructuredBuffer<uint> values;
[shader("compute")] [numthreads(64, 1, 1)]
void fill(uint3 id : SV_DispatchThreadID) { values[id.x] = VALUE; }
"""
WGSL = """@group(0) @binding(0) var<storage, read_write> values: array<u32>;
@compute @workgroup_size(64)
fn fill(@builtin(global_invocation_id) id: vec3u) { values[id.x] = 7; }
@fragment fn paint() -> @location(0) vec4f { return vec4f(1); }
"""
GODOT = """#[versions]
red = "#define RED 0.25";
other = "#define OTHER";

#[vertex]
#version 450
void main() { gl_Position = vec4(0); }

#[fragment]
#version 450
#VERSION_DEFINES
layout(location = 0) out vec4 colour;
void main() { colour = vec4(RED); }
"""
SAVED_AS = {
    "mark": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "utf-16 without mark": lambda text: text.encode("utf-16-be"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "latin-1": lambda text: text.encode("latin-1"),
}


@pytest.fixture(autouse=True)
def _project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("inc").mkdir()
    Path("inc/factor.h").write_text("#define FACTOR 3u\n")


def saved(name, text, encode=str.encode):
    Path(name).write_bytes(encode(text))
    return read_source(name)


def disassembled(code):
    return subprocess.run(["spirv-dis", "-"], input=code, capture_output=True, check=True).stdout.decode()


@pytest.mark.parametrize("compiler", ["glslang", "glslc"])
@pytest.mark.parametrize("form", SAVED_AS)
def test_a_source_and_its_include_compile_alike_however_they_were_saved(form, compiler):
    options = Options(compiler=compiler)
    clean = compile_shader(saved("a.comp", GLSL), options).code
    Path("inc/factor.h").write_bytes(SAVED_AS[form]("#define FACTOR 3u\n"))
    assert compile_shader(saved("-a b.TXT", GLSL, SAVED_AS[form]), options).code == clean


@pytest.mark.parametrize("compiler", ["glslang", "glslc"])
def test_errors_and_debug_information_have_the_users_file_and_line(compiler):
    options = Options(compiler=compiler, debug=True)
    assert 'OpString "a.comp"' in disassembled(compile_shader(saved("a.comp", GLSL, SAVED_AS["mark"]), options).code)
    with pytest.raises(CompileError, match=r" a\.comp:6: .*'nonsense' : undeclared") as raised:
        compile_shader(saved("a.comp", GLSL.replace("= FACTOR", "= nonsense"), SAVED_AS["utf-16"]), options)
    assert "\n" not in str(raised.value)
    assert "vkpulse-" not in raised.value.log


@pytest.mark.parametrize(
    ("name", "text", "language", "entries"),
    [
        ("a.glsl", GLSL, "glsl", [("main", "compute")]),
        ("a.hlsl", GLSL, "glsl", [("main", "compute")]),
        ("a.frag", "#version 450\nvoid main() {}", "glsl", [("main", "fragment")]),
        ("a", "#version 450\nvoid main() { gl_Position = vec4(0); }", "glsl", [("main", "vertex")]),
        ("a.compute", UNITY, "hlsl", [("Fill", "compute"), ("Clear", "compute")]),
        ("a.comp", GRAPHICS, "hlsl", [("place", "vertex"), ("paint", "fragment")]),
        ("a.txt", SLANG, "slang", [("fill", "compute")]),
        ("a.txt", WGSL, "wgsl", [("fill", "compute"), ("paint", "fragment")]),
        ("a.glsl", GODOT, "glsl", [("main", "vertex"), ("main", "fragment")]),
    ],
)
def test_language_and_entry_points_are_told(name, text, language, entries):
    source = saved(name, text)
    assert (source.language, [(entry.name, entry.stage) for entry in entry_points(source)]) == (language, entries)


@pytest.mark.parametrize("compiler", ["glslang", "glslc", "dxc"])
def test_a_unity_kernel_gets_its_own_defines(compiler):
    if compiler == "dxc" and not shutil.which("dxc"):
        pytest.skip("dxc is not on PATH, and Debian has no package of it")
    compiled = compile_shader(saved("a.compute", UNITY), Options(entry="Fill", compiler=compiler))
    assert compiled.entry == EntryPoint("Fill", "compute", (("VALUE", "7"), ("FAST", "1")))
    assert "OpConstant %uint 7" in disassembled(compiled.code)


@pytest.mark.parametrize("compiler", ["glslang", "glslc"])
def test_registers_of_different_kinds_get_different_bindings(compiler):
    text = """StructuredBuffer<uint> a : register(t0); RWStructuredBuffer<uint> b : register(u0);
    cbuffer C : register(b0) { uint n; };
    [numthreads(1, 1, 1)] void go() { b[0] = a[0] + n; }"""
    lines = disassembled(compile_shader(saved("a.hlsl", text), Options(compiler=compiler)).code).splitlines()
    assert sorted(int(line.split()[-1]) for line in lines if " Binding " in line) == [0, 32, 64]


def test_a_stage_picks_its_entry_point():
    compiled = compile_shader(saved("a.hlsl", GRAPHICS), Options(stage="frag"))
    assert 'OpEntryPoint Fragment %paint "paint"' in disassembled(compiled.code)


def test_slang_compiles_and_explains_its_errors(monkeypatch):
    monkeypatch.setenv("PATH", path_with_slang())
    source = saved("a.slang", SLANG, SAVED_AS["utf-16"])
    assert b"fill\0" in compile_shader(source, Options(defines={"VALUE": "5"}, debug=True)).code
    with pytest.raises(CompileError, match=r"slangc cannot compile a\.slang: .*a\.slang[:(]3"):
        compile_shader(source)


@pytest.mark.parametrize("target", ["vulkan1.0", "vulkan1.1", "vulkan1.1spv1.4", "vulkan1.2", "vulkan1.3", "vulkan1.4"])
@pytest.mark.parametrize("compiler", ["glslang", "glslc"])
def test_the_target_environment_sets_the_version(compiler, target):
    options = Options(target=target, compiler=compiler, optimize="speed")
    assert target_of(compile_shader(saved("a.comp", GLSL), options).code) == target.replace("vulkan1.4", "vulkan1.3")


@pytest.mark.parametrize(
    ("compiler", "flags", "version"),
    [
        ("glslc", "--target-env=vulkan1.2", 5),
        ("glslc", "--target-env=vulkan1.0 -o other.spv", 0),
        ("glslc", "--target-env=vulkan1.2 --target-spv=spv1.4", 4),
        ("glslang", "-V --target-env vulkan1.2 -S comp", 5),
        ("glslang", "--target-env vulkan1.0", 0),
        ("slangc", "-profile spirv_1_4", 4),
        ("slangc", "-target spirv -profile spirv_1_5 -entry fill -stage compute -O0 -o other.spv", 5),
    ],
)
def test_the_users_own_flags_take_the_place_of_ours(compiler, flags, version, monkeypatch):
    if compiler == "slangc":
        monkeypatch.setenv("PATH", path_with_slang())
    source = saved("a.slang", SLANG.replace("VALUE", "7")) if compiler == "slangc" else saved("a.comp", GLSL)
    assert compile_shader(source, Options(compiler=compiler, flags=flags.split())).code[5] == version
    assert not Path("other.spv").exists()


@pytest.mark.parametrize(
    ("compiler", "flags", "arguments"),
    [
        ("dxc", "", "-I. -spirv -T cs_6_2 -E fill -fspv-target-env=vulkan1.1 a.hlsl -Fo"),
        (
            "dxc",
            "-T cs_6_6 -fspv-target-env=vulkan1.3 -O1",
            "-I. -spirv -E fill -T cs_6_6 -fspv-target-env=vulkan1.3 -O1 a.hlsl -Fo",
        ),
        ("naga", "", "a.wgsl"),
        ("tint", "", "--format spirv --entry-point fill a.wgsl -o"),
    ],
)
def test_compilers_that_debian_lacks_get_no_flag_against_their_defaults_or_the_users(
    compiler, flags, arguments, monkeypatch
):
    Path(compiler).touch(0o755)
    monkeypatch.setenv("PATH", str(Path.cwd()))
    source = saved("a.hlsl", SLANG) if compiler == "dxc" else saved("a.wgsl", WGSL)
    with invocation(source, Options(stage="compute", flags=flags.split())) as run:
        assert " ".join(run.command[1:-1]) == arguments


@pytest.mark.parametrize(
    "options",
    [
        Options(compiler="glslang", target="vulkan1.3"),
        Options(compiler="glslc", target="vulkan1.1spv1.4"),
        Options(compiler="glslang", flags=["--target-env", "vulkan1.2"]),
        Options(compiler="glslc", flags=["--target-env=vulkan1.3", "--target-spv=spv1.6"]),
    ],
)
def test_hlsl_is_valid_for_targets_that_lack_buffer_block(options):
    Path("a.spv").write_bytes(compile_shader(saved("a.hlsl", SLANG.replace("VALUE", "7")), options).code)
    assert subprocess.call(["spirv-val", "--target-env", "vulkan1.3", "a.spv"]) == 0


@pytest.mark.parametrize("compiler", ["glslang", "glslc"])
def test_a_godot_file_gives_the_section_and_version_asked_for_with_its_own_line_numbers(compiler):
    source = saved("a.glsl", GODOT, SAVED_AS["crlf"])
    assert "EntryPoint Vertex" in disassembled(compile_shader(source, Options(stage="vertex", compiler=compiler)).code)
    assert "%float 0.25" in disassembled(compile_shader(source, Options(stage="frag", compiler=compiler)).code)
    with pytest.raises(CompileError, match=r" a\.glsl:13: .*'RED' : undeclared"):
        compile_shader(source, Options(stage="frag", compiler=compiler, defines={"OTHER": "1"}))
    assert compile_shader(saved("b.glsl", f"#[compute]\n{GLSL}"), Options(compiler=compiler)).entry.stage == "compute"


@pytest.mark.parametrize("compiler", ["glslang", "glslc"])
@pytest.mark.parametrize("guard", ["#if 1", "#ifndef MISSPELT", "#pragma once\n#if 1"])
def test_includes_that_never_end_are_named(compiler, guard):
    Path("inc/factor.h").write_text(f'{guard}\n#define SEEN\n#include "other.h"\n#endif\n')
    Path("inc/other.h").write_text('#include "../inc/factor.h"\n')
    with pytest.raises(VkpulseError, match=r"a cycle: inc/factor.h -> inc/other.h -> inc/factor.h\. "):
        compile_shader(saved("a.comp", GLSL), Options(compiler=compiler), timeout=10)


@pytest.mark.parametrize("compiler", ["glslang", "glslc"])
def test_guarded_includes_are_no_cycle_and_keep_their_lines(compiler):
    Path("inc/factor.h").write_text('#ifndef FACTOR\n#define FACTOR 3u\n#include "other.h"\n#endif\n')
    Path("inc/other.h").write_text('#include "factor.h" // for FACTOR\nconst uint twice = TIMES * FACTOR;\n')
    source = saved("a.comp", GLSL.replace("= FACTOR", "= twice"))
    assert "%uint 6" in disassembled(compile_shader(source, Options(compiler=compiler, defines={"TIMES": "2"})).code)
    with pytest.raises(CompileError, match=r"inc/other\.h:2: .*'TIMES' : undeclared"):
        compile_shader(source, Options(compiler=compiler))


def test_signed_values_in_atomics_on_a_byte_address_buffer_are_made_valid():
    text = """RWByteAddressBuffer b;
    [numthreads(1, 1, 1)] void go() {
        uint old; b.InterlockedAdd(0, 1, old); b.InterlockedCompareExchange(4, 2, 3, old);
    }"""
    Path("a.spv").write_bytes(compile_shader(saved("a.hlsl", text), Options(compiler="glslang")).code)
    assert subprocess.call(["spirv-val", "--target-env", "vulkan1.1", "a.spv"]) == 0


def test_the_optimiser_that_pip_installed_runs_without_its_script(monkeypatch):
    monkeypatch.setenv("PATH", sysconfig.get_path("scripts"))
    assert Path(find_program("spirv-opt")).read_bytes().startswith(b"\x7fELF")


def test_a_compiler_that_hangs_or_grows_is_ended(monkeypatch):
    Path("glslc").write_text(f"#!/bin/sh\nexec {shutil.which('sleep')} 600\n")
    Path("glslc").chmod(0o755)
    monkeypatch.setenv("PATH", str(Path.cwd()))
    with pytest.raises(VkpulseError, match=r"glslc had not compiled a.comp after 0.1 s"):
        compile_shader(saved("a.comp", GLSL), timeout=0.1)
    with pytest.raises(VkpulseError, match=r"glslc had not compiled a.comp after 0.2 s"):
        vkpulse.bench("a.comp", timeout=0.2)
    monkeypatch.setattr("vkpulse.shaders.compiling.spare_memory", lambda: 1000)
    with pytest.raises(VkpulseError, match=r"glslc ran out of memory on a.comp"):
        compile_shader(saved("a.comp", GLSL))


def test_spirv_of_either_byte_order_passes_through():
    code = compile_shader(saved("a.comp", GLSL)).code
    swapped = array("I", code)
    swapped.byteswap()
    Path("a.bin").write_bytes(swapped)
    compiled = compile_shader(read_source("a.bin"))
    assert (compiled.code, compiled.entry) == (code, EntryPoint("main", "compute"))


def test_a_caller_can_run_the_command_itself():
    with invocation(saved("a.comp", GLSL), Options(compiler="glslc", flags=["-Werror"])) as run:
        assert {"a.comp", "-Werror"} <= set(run.command)
        assert run.result(subprocess.call(run.command), "").code == run.output.read_bytes()
    assert not run.output.parent.exists()


@pytest.mark.parametrize(
    ("name", "text", "options", "message"),
    [
        ("a.comp", " \n", Options(), "is empty"),
        ("a.png", "\x89PNG\0\0\0\rIHDR", Options(), "neither shader source nor SPIR-V"),
        ("a.spv", "\x03\x02\x23\x07\0", Options(), "cut off"),
        ("a.txt", "hello", Options(), "cannot tell the language"),
        ("a.compute", UNITY, Options(), "several entry points: Fill, Clear. Pick one with --entry"),
        ("a.compute", UNITY, Options(entry="Gone"), "no entry point 'Gone'"),
        ("a.compute", UNITY, Options(entry="values", compiler="glslang"), "Entry point not found"),
        ("a.compute", UNITY, Options(entry="Fill", flags=["-E", "Clear"]), "Give --entry Clear"),
        ("a.glsl", GODOT, Options(), "several stages: vertex, fragment. Pick one with --stage"),
        ("a.glsl", GODOT, Options(stage="compute"), r"has no #\[compute\] section"),
        ("a.wgsl", WGSL, Options(entry="fill", compiler="naga", defines={"A": "1"}), "WGSL has no macros"),
        ("a.mesh", GLSL, Options(stage="compute"), "is a mesh shader. vkpulse compiles only compute, vertex and"),
        ("a.rgen", "#version 460\nvoid main() {}", Options(), "is a ray-tracing shader"),
        ("a.glsl", GLSL.replace("{ v", "{ SetMeshOutputsEXT(0, 0); v"), Options(), "is a mesh shader"),
        ("a.slang", '[shader("closesthit")] void hit() {}', Options(), "is a ray-tracing shader"),
        ("a.hlsl", '[outputtopology("line")] [numthreads(1, 1, 1)] void go() {}', Options(), "is a mesh shader"),
        ("a.comp", GLSL, Options(stage="rgen"), "the ray-tracing stage is not supported"),
        ("a.comp", GLSL.replace("void main", "void\xa0main"), Options(), r"Line 6 has U\+00A0 no-break space"),
        ("a.metal", "#include <metal_stdlib>\n", Options(), "is Metal, which vkpulse cannot compile"),
        ("a.comp", GLSL, Options(compiler="dxc"), "which dxc cannot compile"),
        ("a.comp", GLSL, Options(includes=[Path("missing")]), "missing is not a folder"),
        ("a.comp", GLSL, Options(defines={"": "1"}), "not a macro's name"),
    ],
)
def test_bad_input_is_explained(name, text, options, message):
    with pytest.raises(VkpulseError, match=message):
        compile_shader(saved(name, text), options)


def test_a_missing_compiler_is_named_with_its_install_command(monkeypatch):
    monkeypatch.setenv("PATH", "")
    with pytest.raises(VkpulseError, match=r"glslang, is not on PATH.*apt-get install glslang-tools"):
        compile_shader(saved("a.comp", GLSL))
