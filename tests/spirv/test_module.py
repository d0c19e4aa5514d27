"""Parsing, writing, control flow and source lines."""

import re
import struct
import subprocess
from pathlib import Path

import pytest

import vkpulse
from support.probe_shaders import FOLDER, build, marked_lines
from vkpulse.spirv import grammar, opcodes
from vkpulse.spirv.debug_info import NAGA
from vkpulse.spirv.disassembly import Disassembler
from vkpulse.spirv.flow import call_order, control_flow
from vkpulse.spirv.module import Instruction, SpirvError
from vkpulse.spirv.opcodes import Op
from vkpulse.spirv.parser import parse
from vkpulse.spirv.source_map import map_source
from vkpulse.spirv.source_text import functions_in, numbered, read_from_disk

NEWER_OPCODE = 0xFFF0


def assemble(body):
    text = f"""OpCapability Shader
        OpMemoryModel Logical GLSL450
        OpEntryPoint GLCompute %main "main"
        %void = OpTypeVoid
        %type = OpTypeFunction %void
        %bool = OpTypeBool
        %yes = OpConstantTrue %bool
        %main = OpFunction %void None %type
        %entry = OpLabel
        {body}
        OpFunctionEnd"""
    return subprocess.run(["spirv-as", "-o", "-", "-"], input=text.encode(), capture_output=True, check=True).stdout


def flows_of(module):
    return [
        control_flow(module, module.functions[each]) for each in call_order(module, module.entry_points[0].operands[1])
    ]


def test_every_name_that_the_code_takes_from_the_grammar_exists():
    """The stub lets mypy accept any name."""
    used = set()
    for path in Path(vkpulse.__file__).parent.rglob("*.py"):
        text = path.read_text()
        for imported in re.findall(r"from vkpulse.spirv.opcodes import (\([^)]*\)|.*)", text):
            kinds = "|".join(re.findall(r"\w+", imported))
            used.update(re.findall(rf"(?<![\w.])({kinds})\.([A-Z_]\w*)", text))
    assert ("Op", "ReadClockKHR") in used
    assert [(kind, name) for kind, name in used if not hasattr(getattr(opcodes, kind), name)] == []


@pytest.mark.parametrize("flags", [(), ("-g",), ("-gVS",)])
def test_a_module_is_written_back_byte_for_byte_from_either_byte_order(flags):
    code = build("known.comp", *flags)
    words = struct.unpack(f"<{len(code) // 4}I", code)
    assert parse(code).code() == code
    assert parse(struct.pack(f">{len(words)}I", *words)).code() == code


def test_an_instruction_newer_than_the_grammar_is_kept_unless_it_ends_a_block():
    module = parse(build("known.comp"))
    block = next(iter(module.functions.values())).blocks[0]
    block.instructions.insert(-2, Instruction(NEWER_OPCODE, (1, 2)))
    assert parse(module.code()).code() == module.code()
    assert len(flows_of(parse(module.code()))) == 3
    block.instructions[-2:] = [Instruction(NEWER_OPCODE, ())]
    with pytest.raises(SpirvError, match="newer than vkpulse"):
        flows_of(parse(module.code()))


def test_operands_follow_the_grammar_through_masks_and_their_parameters():
    aligned_and_visible = 0x2 | 0x10
    assert list(grammar.used_ids(Op.Load, (1, 2, 3, aligned_and_visible, 16, 9))) == [3, 9]
    module = parse(build("known.comp"))
    texts = [Disassembler(module).text(each) for each in module.instructions()]
    assert "OpExecutionMode %main LocalSize 64 1 1" in texts
    assert any(re.fullmatch(r"%\d+ = OpIMul %\d+ 2654435761", text) for text in texts)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda code: b"#version 450\n" * 4, "not SPIR-V"),
        (lambda code: code[:-2], "middle of a word"),
        (lambda code: code[:-4], "has no end"),
        (lambda code: code[:24], "middle of the OpCapability"),
        (lambda code: code[:20] + bytes(4) + code[24:], "lacks operands"),
        (lambda code: code[:12] + struct.pack("<I", 2) + code[16:], "outside the header's bound"),
        (lambda code: code[:12] + b"\xff" * 4 + code[16:], "claims 4,294,967,295 ids"),
        (lambda code: code + bytes(64 << 20), "at most 64 MiB"),
    ],
)
def test_damage_is_named(damage, message):
    with pytest.raises(SpirvError, match=message):
        parse(damage(assemble("OpReturn")))


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("%r = OpFunctionCall %void %main\nOpReturn", "calls itself"),
        ("OpBranch %yes", "none of its blocks"),
        ("OpBranch %a\n%a = OpLabel\nOpBranch %a", "heads no loop"),
        (
            "".join(
                f"OpSelectionMerge %m{n} None\nOpBranchConditional %yes %b{n} %m{n}\n%b{n} = OpLabel\n"
                for n in range(1100)
            )
            + "".join(f"OpBranch %m{n}\n%m{n} = OpLabel\n" for n in reversed(range(1100)))
            + "OpReturn",
            "nests more than 1023",
        ),
    ],
    ids=["recursion", "stray branch", "unstructured loop", "nesting"],
)
def test_control_flow_that_vulkan_forbids_is_refused(body, message):
    with pytest.raises(SpirvError, match=message):
        flows_of(parse(assemble(body)))


def test_loops_and_calls():
    module = parse(build("known.comp"))
    flows = {module.names[flow.function.id].partition("(")[0]: flow for flow in flows_of(module)}
    assert list(flows) == ["main", "find", "stir"]
    assert {name: [loop.escapes for loop in flow.loops] for name, flow in flows.items()} == {
        "main": [False],
        "find": [True],
        "stir": [],
    }


@pytest.mark.parametrize("flag", ["-g", "-gVS"])
def test_inlined_functions_are_recovered_with_their_callers(flag):
    module = parse(build("known.comp", flag, optimise=True))
    source, line = map_source(module, flows_of(module)), marked_lines("known.comp")["stir"]
    stacks = {
        source.frames[each] for each, where in source.locations.items() if where.line == line and each in source.frames
    }
    assert {tuple(frame.function for frame in stack) for stack in stacks} == {("stir",), ("find", "stir")}
    assert {frame.from_ranges for stack in stacks for frame in stack} == {flag == "-g"}
    assert source.texts[str(FOLDER / "known.comp")][line].endswith("// stir")


@pytest.mark.parametrize(("generator", "lines"), [(NAGA, [7]), (8 << 16, [1, 7])])
def test_the_first_character_of_a_file_is_no_place_for_naga(generator, lines):
    code = assemble("OpLine %file 1 1\n%no = OpLogicalNot %bool %yes\nOpLine %file 7 5\nOpReturn")
    module = parse(code[:8] + struct.pack("<I", generator) + code[12:])
    assert [where.line for where in map_source(module, flows_of(module)).locations.values()] == lines


def test_functions_are_found_in_text_despite_comments_attributes_and_conditionals():
    text = """layout(binding = 0) buffer B { uint v[]; };
        struct S { float get() { return 1; } };
        /* void fake() { */
        #if A
        void twice(int a) {
        #else
        void twice(float a) {
        #endif
            helper<4>(a); // }
        }
        [numthreads(1, 1, 1)]
        void run(uint3 id : SV_DispatchThreadID)
        { if (id.x) { twice(1); } }"""
    found = functions_in(numbered("a", text)["a"])
    assert [(each.name, each.first, each.last) for each in found] == [
        ("get", 2, 2),
        ("twice", 5, 6),
        ("twice", 7, 10),
        ("run", 12, 13),
    ]
    assert "helper" in found[2].mentions


def test_line_directives_renumber_the_text():
    assert numbered("a", 'one\n#line 7 "b"\nseven\n') == {"a": {1: "one"}, "b": {7: "seven"}}


def test_only_what_looks_like_a_shader_is_read_from_disk(tmp_path):
    for name in ("a.comp", "notes.txt"):
        (tmp_path / name).write_text("text")
    (tmp_path / "folder.comp").mkdir()
    names = ("a.comp", "notes.txt", "folder.comp", "absent.comp", "nul\0.comp")
    assert [read_from_disk(f"{tmp_path}/{name}") for name in names] == ["text", None, None, None, None]
