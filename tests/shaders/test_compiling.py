"""Real compilers, on sources as people save them."""

import shutil
import subprocess
from array import array
from pathlib import Path

import pytest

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


@pytest.mark.parametrize("target", ["vulkan1.0", "vulkan1.1", "vulkan1.1spv1.4", "vulkan1.2", "vulkan1.3"])
@pytest.mark.parametrize("compiler", ["glslang", "glslc"])
def test_the_target_environment_sets_the_version(compiler, target):
    options = Options(target=target, compiler=compiler, optimize="speed")
    assert target_of(compile_shader(saved("a.comp", GLSL), options).code) == target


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
