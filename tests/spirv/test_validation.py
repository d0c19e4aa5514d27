"""No module reaches a driver unless spirv-val has passed it."""

import re
import subprocess
from array import array
from types import SimpleNamespace

import pytest

from cli.shell import Shell, error_line
from support.corpus import EVERYTHING
from support.probe_shaders import build
from support.replacing import MIX, edited_mix
from vkpulse.errors import VkpulseError
from vkpulse.features.lines import substitutes as probing
from vkpulse.features.replace.substitutes import Replacing
from vkpulse.shaders import Options, compile_shader, read_source
from vkpulse.spirv import validation
from vkpulse.spirv.constants import with_literal_size
from vkpulse.spirv.fit import misfits
from vkpulse.spirv.interface import reflect
from vkpulse.spirv.module import Instruction
from vkpulse.spirv.opcodes import Decoration, Op
from vkpulse.spirv.parser import parse
from vkpulse.substitution.substitutes import Device
from vkpulse.trace.tables import Kernel

DEVICE = Device(EVERYTHING, has_addresses=True)


def kernel(code, specialization=()):
    return Kernel("k", "dispatch", 0, code=code, entry_point="main", specialization=dict(specialization))


def invalid():
    """It adds integers as floats, which only a validator notices."""
    module = parse(build(MIX))
    next(each for each in module.instructions() if each.opcode == Op.IAdd).opcode = Op.FAdd
    return module.code()


@pytest.mark.parametrize("verb", [["bench"], ["compile"], ["run", "--replace"]])
def test_an_invalid_file_stops_every_verb_even_without_spirv_val_on_path(tmp_path, verb):
    (tmp_path / "bad.spv").write_bytes(invalid())
    arguments = ["first=bad.spv", "--", "/bin/true"] if verb[0] == "run" else ["bad.spv"]
    result = Shell(tmp_path).vkpulse(*verb, *arguments, env={"PATH": ""})
    assert re.search(r"bad\.spv is invalid SPIR-V.*floating.*OpFAdd", error_line(result))


def test_a_validator_that_is_older_than_the_module_gives_way_to_the_next(tmp_path, monkeypatch):
    (old := tmp_path / "old").write_text("#!/bin/sh\necho 'error: 1: Invalid capability operand: 6022'; exit 1\n")
    old.chmod(0o755)
    real = list(validation._validators())
    monkeypatch.setattr(validation, "_validators", lambda: [old, *real])
    assert (validation.is_valid(build(MIX)), validation.is_valid(invalid())) == (True, False)


def test_a_module_that_no_validator_can_judge_is_refused(monkeypatch):
    module = parse(build(MIX))
    module.capabilities.append(Instruction.of(Op.Capability, 60_000))
    with pytest.raises(VkpulseError, match=r"newer than spirv-val: .*60000\. Put a newer spirv-val on PATH"):
        validation.validate(module.code(), "it")
    monkeypatch.setattr(validation, "_validators", list)
    with pytest.raises(VkpulseError, match="cannot be checked: there is no spirv-val"):
        validation.validate(build(MIX), "it")


def test_invalid_probes_never_run_and_the_message_says_whose_fault_it_is(monkeypatch):
    with pytest.raises(VkpulseError, match="the program's own shader is invalid"):
        probing.Probing().substitutes(kernel(invalid()), DEVICE)
    monkeypatch.setattr(probing, "instrument", lambda *_, **__: SimpleNamespace(code=invalid()))
    with pytest.raises(VkpulseError, match="its shader with probes is invalid"):
        probing.Probing().substitutes(kernel(build(MIX)), DEVICE)


def test_an_edit_may_use_scalar_layout_only_if_the_original_does(tmp_path):
    scalar = (
        "#extension GL_EXT_scalar_block_layout : require\nlayout(binding = 0, scalar) buffer Storage { uvec3 w[]; };"
    )
    shader = edited_mix(tmp_path, "layout(binding = 0) buffer Storage { uint words[]; };", scalar)
    shader.write_text(shader.read_text().replace("words[index]", "w[index].x"))
    edit = Replacing(shader, Options())
    assert len(edit.substitutes(kernel(build(shader)), DEVICE)) == 2
    with pytest.raises(VkpulseError, match=r"invalid SPIR-V.*stride 12"):
        edit.substitutes(kernel(build(MIX)), DEVICE)


def test_an_edit_at_spirv_1_6_does_not_need_maintenance4():
    by_id = compile_shader(read_source(MIX), Options(target="vulkan1.3")).code
    original = with_literal_size(by_id, "main", (64, 1, 1))
    assert "it needs maintenance4" in misfits(original, "main", by_id, "main", {})[0]
    _, replacement = Replacing(MIX, Options()).substitutes(kernel(original), DEVICE)
    found = reflect(replacement.code)
    assert (found.version, found.workgroup_size, found.features) == ((1, 6), (64, 1, 1), set())


def test_an_edit_inherits_the_defaults_that_the_program_leaves_alone(tmp_path):
    original = build(edited_mix(tmp_path, "local_size_x = 64", "local_size_x = 64, local_size_x_id = 7"))
    crossed = subprocess.run(["spirv-cross", "-V", "-"], input=original, capture_output=True, check=True).stdout
    (shader := tmp_path / "crossed.comp").write_bytes(re.sub(rb"(salt|rounds) = \du;", rb"\1 = 9u;", crossed))
    said = []
    edit = Replacing(shader, Options(), notify=said.append)
    _, replacement = edit.substitutes(kernel(original, {0: array("I", [5]).tobytes()}), DEVICE)
    assert {id_: each.default for id_, each in reflect(replacement.code).constants.items()} == {0: 9, 1: 1, 7: 64}
    assert said == [
        "crossed.comp gets the original's default for rounds. To try another value, make it a plain constant."
    ]


def test_a_stride_on_a_shared_array_is_allowed_as_wgpu_gives_it_and_hides_no_other_fault(tmp_path):
    text = """#version 450
    layout(binding = 0) buffer Data { uint x[]; };
    shared uint near[64];
    void main() { near[x[0]] = x[1] + 1; x[2] = near[1]; }"""
    (path := tmp_path / "near.comp").write_text(text)
    module = parse(build(path, "--target-env", "vulkan1.3"))
    array = next(each for each in module.globals if each.opcode == Op.TypeArray)
    module.annotations.append(Instruction(Op.Decorate, (array.result, Decoration.ArrayStride, 4)))
    validation.validate(module.code(), "it")
    next(each for each in module.instructions() if each.opcode == Op.IAdd).opcode = Op.FAdd
    assert not validation.is_valid(module.code())
