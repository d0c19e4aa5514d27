import random
import struct
import subprocess
from array import array

import pytest

from support.compilers import slangc
from vkpulse.gpu.scramble import scramble_shader
from vkpulse.spirv.binary import Writer
from vkpulse.spirv.opcodes import ExecutionMode, Op
from vkpulse.spirv.summary import PushConstant, Summary, describe, summarise
from vkpulse.trace.naming import Clues, best_name
from vkpulse.trace.tables import Kernel

SPECIALIZED = "layout(local_size_x = 8, local_size_x_id = 3, local_size_y = 2) in; void main() {}"
PUSH_CONSTANTS = """
#extension GL_EXT_shader_explicit_arithmetic_types_int64 : require
layout(local_size_x_id = 0) in;
struct Range { int low; int high; };
layout(push_constant) uniform Parameters {
    uint rows; float scale; ivec2 origin; Range range; uint64_t seed; layout(offset = 48) float taps[2]; mat2 turn;
} p;
layout(binding = 0) buffer Data { float data[]; };
void main() { data[0] = p.scale; }
"""


@pytest.fixture
def compile_glsl(tmp_path):
    def compile_(body, *flags):
        (tmp_path / "blur.comp").write_text("#version 450\n" + body)
        subprocess.run(
            ["glslangValidator", "--quiet", "-V", *flags, "blur.comp", "-o", "out.spv"], cwd=tmp_path, check=True
        )
        return (tmp_path / "out.spv").read_bytes()

    return compile_


def word(value):
    return struct.pack("<I", value)


def module_with(write_declarations):
    """An entry point `main` whose workgroup is `size` x 1 x 1; the caller defines `size`."""
    spirv = Writer()
    main, size, one = (spirv.new_id() for _ in range(3))
    spirv.write(Op.EntryPoint, 5, main, "main")
    spirv.write(Op.ExecutionModeId, main, ExecutionMode.LocalSizeId, size, one, one)
    uint = spirv.type(Op.TypeInt, 32, 0)
    spirv.value(Op.Constant, uint, 1, result=one)
    write_declarations(spirv, uint, size)
    return spirv.code()


def test_literal_workgroup_size(compile_glsl):
    code = compile_glsl("layout(local_size_x = 8, local_size_y = 4, local_size_z = 2) in; void main() {}")
    assert summarise(code, "main", {}).workgroup_size == (8, 4, 2)


@pytest.mark.parametrize("target", ["vulkan1.0", "vulkan1.3"], ids=["built-in", "LocalSizeId"])
def test_specialization_replaces_the_default_workgroup_size(compile_glsl, target):
    code = compile_glsl(SPECIALIZED, "--target-env", target)
    assert summarise(code, "main", {7: word(99)}).workgroup_size == (8, 2, 1)
    assert summarise(code, "main", {3: word(128)}).workgroup_size == (128, 2, 1)


def test_workgroup_size_computed_from_other_constants():
    def product(spirv, uint, size):
        factors = spirv.value(Op.SpecConstant, uint, 32), spirv.value(Op.Constant, uint, 3)
        spirv.value(Op.SpecConstantOp, uint, Op.IMul, *factors, result=size)

    assert summarise(module_with(product), "main", {}).workgroup_size == (96, 1, 1)


def test_constant_defined_by_itself_gives_no_size():
    def cycle(spirv, uint, size):
        spirv.value(Op.SpecConstantOp, uint, Op.IAdd, size, size, result=size)

    assert summarise(module_with(cycle), "main", {}).workgroup_size is None


def test_each_entry_point_has_its_own_size():
    spirv = Writer()
    for name, size in (("small", 4), ("large", 256)):
        function = spirv.new_id()
        spirv.write(Op.EntryPoint, 5, function, name)
        spirv.write(Op.ExecutionMode, function, ExecutionMode.LocalSize, size, 1, 1)
    sizes = [summarise(spirv.code(), name, {}).workgroup_size for name in ("small", "large", "absent")]
    assert sizes == [(4, 1, 1), (256, 1, 1), None]


def test_module_in_the_other_byte_order():
    words = array("I", scramble_shader())
    words.byteswap()
    assert summarise(words.tobytes(), "main", {}).workgroup_size == (64, 1, 1)


@pytest.mark.parametrize(("flags", "expected"), [([], None), (["-g"], "blur.comp"), (["-gV"], "blur.comp")])
def test_source_file(compile_glsl, flags, expected):
    assert summarise(compile_glsl(SPECIALIZED, *flags), "main", {}).source_file == expected


def test_source_file_known_only_from_a_line_inside_a_function():
    def line_only(spirv, uint, _):
        file = spirv.new_id()
        spirv.write(Op.String, file, "shaders/scan.hlsl")
        spirv.value(Op.Function, uint, 0, 0)
        spirv.write(Op.Line, file, 12, 0)

    assert summarise(module_with(line_only), "main", {}).source_file == "shaders/scan.hlsl"


def test_push_constants_are_flattened_into_words(compile_glsl):
    words = summarise(compile_glsl(PUSH_CONSTANTS), "main", {}).push_constants
    assert {index: (constant.name, constant.kind) for index, constant in words.items()} == {
        0: ("rows", "u"),
        1: ("scale", "f"),
        2: ("origin.x", "i"),
        3: ("origin.y", "i"),
        4: ("range.low", "i"),
        5: ("range.high", "i"),
        6: ("seed", "u"),
        7: ("seed.high", "u"),
        12: ("taps[0]", "f"),
        13: ("taps[1]", "f"),
        14: ("turn[0].x", "f"),
        15: ("turn[0].y", "f"),
        16: ("turn[1].x", "f"),
        17: ("turn[1].y", "f"),
    }


def test_stripped_module_keeps_the_kinds_of_its_push_constants(compile_glsl):
    summary = summarise(compile_glsl(PUSH_CONSTANTS, "-g0"), "main", {})
    assert summary.push_constants[1] == PushConstant(None, "f")
    assert summary.telling_name is None


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (
            """layout(binding = 0) buffer Data { float data[]; };
            uint get_index(uint i) { return (i * i + 3u * i + 7u) % (i + 11u) + (i >> 2u) * (i ^ 5u); }
            float gaussian_blur(uint i) { return data[i] + data[i + 1u]; }
            void main() { data[0] = gaussian_blur(get_index(1u)); }""",
            "gaussian_blur",
        ),
        (
            """layout(constant_id = 0) const int outw = 1; layout(constant_id = 1) const int dilation_w = 1;
            layout(binding = 0) buffer top_blob { float top_blob_data[]; };
            layout(binding = 1) buffer weight_blob { float weight_data[]; };
            void main() { top_blob_data[outw] = weight_data[dilation_w]; }""",
            "weight+dilation",
        ),
        ("layout(binding = 0) buffer Particles { vec4 p[]; }; void main() { p[0] *= 2.0; }", "particles"),
        ("layout(binding = 0) buffer B { float d[]; }; void main() { float sum = d[1] + d[2]; d[0] = sum; }", "sum"),
        (
            "layout(binding = 0) buffer Output { uint data[]; }; void main() { data[gl_GlobalInvocationID.x] = 1; }",
            None,
        ),
    ],
    ids=["function, not its helper", "buffer and constant", "buffer", "local operation", "nothing telling"],
)
def test_telling_name(compile_glsl, body, expected):
    assert summarise(compile_glsl(body), "main", {}).telling_name == expected


BUFFERS = """#define I gl_GlobalInvocationID.x
layout(binding = 0) buffer A { float a[]; }; layout(binding = 1) buffer B { float b[]; };
layout(binding = 2) buffer C { uint c[]; }; layout(push_constant) uniform P { uint n; };
"""
LOOP = "float s = 0; for (uint k = 0; k < n; k++) {}; b[I] = s;"


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("b[I * 3 + n] = a[I / n];", "copy"),
        ("b[I] = float(I * n);", "generate"),
        ("b[I] = float(c[I]);", "convert"),
        ("b[I] += a[I * n];", "add"),
        ("b[I] = a[I] * 2 + b[I];", "multiply_add"),
        ("b[I] = exp(a[I] - b[0]);", "exp"),
        ("b[I] = (a[I] * 2 + 1) / (b[I] - 1);", "arithmetic"),
        ("atomicAdd(c[I % n], 1);", "atomics"),
        (LOOP.format("s += a[I * n + k]"), "sum_reduce"),
        (LOOP.format("s = max(s, a[k])"), "max_reduce"),
        (LOOP.format("s += a[I * n + k] * b[k]"), "dot_product"),
        ("for (uint k = I; k < n; k += 4096) b[k] = 0.5 * (a[k] + a[k + 1]);", "add_multiply"),
        ("float x = a[I]; " + LOOP.format("s = s * x + x"), "multiply_add"),
    ],
)
def test_a_stripped_shader_is_described_by_what_it_does_to_its_data(compile_glsl, body, expected):
    assert describe(compile_glsl(f"{BUFFERS}void main() {{ {body} }}", "-g0"), "main", ()) == expected


@pytest.mark.parametrize(
    ("declared", "expected"),
    [
        ("", "dot_product(weight)"),
        (
            "layout(constant_id = 4) const int kernel_w = 1; layout(constant_id = 5) const int kernel_h = 1;",
            "convolution_3x5",
        ),
        ("layout(constant_id = 9) const int radius = 1;", "convolution"),
        ("layout(constant_id = 9) const int pooling_type = 1;", "weight+pooling"),
    ],
)
def test_identifiers_add_to_the_description(compile_glsl, declared, expected):
    weights = "layout(binding = 3) buffer weight_blob { float weight_data[]; };"
    code = compile_glsl(f"{BUFFERS}{declared}{weights} void main() {{ {LOOP.format('s += a[k] * weight_data[k]')} }}")
    assert describe(code, "main", ((4, struct.pack("I", 3)), (5, struct.pack("I", 5)))) == expected


def test_words_that_a_compiler_gives_every_resource_do_not_describe_a_kernel(compile_glsl):
    root = "layout(binding = 3) buffer root_buffer_0_u32_ptr { float cells[]; } root_buffer_0_u32;"
    code = compile_glsl(f"{BUFFERS}{root} void main() {{ {LOOP.format('s += root_buffer_0_u32.cells[k]')} }}")
    assert describe(code, "main", ()) == "sum_reduce(cells)"


@pytest.mark.parametrize(("entry", "expected"), [("row_sums", "row_sums"), ("computeMain", "exp")])
def test_a_slang_kernel_goes_by_its_function_though_its_entry_point_is_main(tmp_path, entry, expected):
    (tmp_path / "k.slang").write_text(
        f'[shader("compute")] [numthreads(64, 1, 1)] void {entry}(uint3 id: SV_DispatchThreadID, '
        "uniform RWStructuredBuffer<float> a) { a[id.x] = exp(a[id.x]); }"
    )
    subprocess.run([slangc(), "k.slang", "-O0", "-entry", entry, "-o", "k.spv"], cwd=tmp_path, check=True)
    code = (tmp_path / "k.spv").read_bytes()
    kernel = Kernel("abcdef12", "dispatch", 0, code=code, entry_point="main", executed=1)
    assert best_name(kernel, Clues((), (), (0, 0), 0, ""), set()) == expected


@pytest.mark.parametrize("code", [b"", b"\x03\x02\x23", b"not SPIR-V, but long enough to have a header"])
def test_foreign_bytes_give_an_empty_summary(code):
    assert summarise(code, "main", {}) == Summary()


def test_cut_off_module_gives_what_is_left(compile_glsl):
    code = compile_glsl(PUSH_CONSTANTS, "-g")
    files = [summarise(code[:length], "main", {}).source_file for length in range(0, len(code), 7)]
    assert set(files) == {None, "blur.comp"}
    assert files == sorted(files, key=bool)


def test_damaged_module_never_raises(compile_glsl):
    code = compile_glsl(PUSH_CONSTANTS, "-gV")
    generator = random.Random(0)
    still_read = 0
    for _ in range(1500):
        words = array("I", code)
        for _ in range(6):
            position = generator.randrange(5, len(words))
            words[position] = generator.choice([generator.randrange(80), 0xFFFFFFFF, words[position] ^ 0x10000])
        describe(words.tobytes(), "main", ())
        still_read += summarise(words.tobytes(), "main", {0: b"\xff" * 9}).workgroup_size is not None
    assert still_read > 100


def test_assembled_shader_is_valid(tmp_path):
    (tmp_path / "scramble.spv").write_bytes(scramble_shader())
    assert subprocess.call(["spirv-val", "--target-env", "vulkan1.0", tmp_path / "scramble.spv"]) == 0
