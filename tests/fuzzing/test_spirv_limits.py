"""Modules past the limits in docs/limitations.md, and those that stand for more than they hold."""

import json

import pytest

from support.fuzzing import spirv
from support.oversized import capped
from support.synthetic import Synthetic
from vkpulse.errors import VkpulseError
from vkpulse.features.compile.planning import plan_pipeline
from vkpulse.spirv.binary import MOST_BYTES
from vkpulse.spirv.interface import reflect
from vkpulse.spirv.module import Instruction, SpirvError
from vkpulse.spirv.opcodes import MAGIC, Decoration, ExecutionModel, Op, StorageClass
from vkpulse.spirv.parser import parse
from vkpulse.spirv.summary import summarise

VOID, SIGNATURE, FLOAT, UINT, MOST, MAIN, LABEL, POINTER, VARIABLE, LOADED, FIRST = range(1, 12)


def words(opcode, *operands):
    return [opcode, *Instruction.of(opcode, *operands).operands]


def shader(declared, *, storage=StorageClass.PushConstant, model=ExecutionModel.GLCompute, names=(), functions=()):
    """It loads a variable of the last type among those declared."""
    top = next(each[1] for each in reversed(declared) if each[0] in (Op.TypeStruct, Op.TypeArray))
    offsets = [
        [Op.MemberDecorate, each[1], member, Decoration.Offset, 0]
        for each in declared
        for member in range(len(each) - 2 if each[0] == Op.TypeStruct else 0)
    ]
    calls = [[Op.FunctionCall, VOID, 999_999, each[2]] for each in functions[:1]]
    return spirv.encode(
        [
            [MAGIC, 0x10000, 0, 1_000_000, 0],
            *([Op.Capability, 1], [Op.MemoryModel, 0, 1], words(Op.EntryPoint, model, MAIN, "main", VARIABLE)),
            *([Op.ExecutionMode, MAIN, 17, 8, 1, 1], *names, [Op.Decorate, VARIABLE, Decoration.Location, 0], *offsets),
            *([Op.TypeVoid, VOID], [Op.TypeFunction, SIGNATURE, VOID], [Op.TypeFloat, FLOAT, 32]),
            *([Op.TypeInt, UINT, 32, 0], [Op.Constant, UINT, MOST, 2**32 - 1], *declared),
            *([Op.TypePointer, POINTER, storage, top], [Op.Variable, POINTER, VARIABLE, storage]),
            *([Op.Function, VOID, MAIN, 0, SIGNATURE], [Op.Label, LABEL], [Op.Load, top, LOADED, VARIABLE], *calls),
            *([Op.Return], [Op.FunctionEnd], *functions),
        ]
    )


def structs(depth, members):
    """Each has the one before as all its members."""
    return [[Op.TypeStruct, FIRST + at, *[FIRST + at - 1 if at else FLOAT] * members] for at in range(depth)]


def constants(depth):
    return [[Op.ConstantComposite, FIRST, 100 + at, *[99 + at if at else MOST] * 2] for at in range(depth)]


def calls(depth, times):
    """Each function calls the next."""
    return [
        each
        for id_ in range(1000, 1000 + 10 * depth, 10)
        for each in (
            [Op.Function, VOID, id_, 0, SIGNATURE],
            [Op.Label, id_ + 1],
            *([Op.FunctionCall, VOID, id_ + 2 + at, id_ + 10] for at in range(times * (id_ < 990 + 10 * depth))),
            *([Op.FAdd, FLOAT, id_ + 9, MOST, MOST], [Op.Return], [Op.FunctionEnd]),
        )
    ]


def long_names(depth):
    return [words(Op.MemberName, FIRST + at, 0, "n" * 20_000) for at in range(depth)]


REFUSED = {
    "doubling types": (lambda: shader(structs(60, 2)), "has more than 65,536 members"),
    "deep types": (lambda: shader(structs(256, 1)), "nests more than 255 deep"),
    "doubling constants": (lambda: shader(structs(1, 1) + constants(60)), "has more than 4,194,304 members"),
    "struct in itself": (lambda: shader([[Op.TypeStruct, FIRST, FIRST]], names=long_names(1)), "after its use"),
    "array of itself": (
        lambda: shader([[Op.TypeArray, FIRST, FIRST, MOST]], storage=StorageClass.UniformConstant),
        "after its use",
    ),
}
EXTREME = {
    "long names, deep": lambda: shader([*structs(250, 1), [Op.TypeArray, 500, 260, MOST]], names=long_names(250)),
    "wide struct": lambda: shader(structs(1, 16_383)),
    "doubling calls": lambda: shader(structs(1, 1), functions=calls(100, 2)),
    "doubling calls, beyond a float": lambda: shader(structs(1, 1), functions=calls(1100, 2)),
    "deep calls": lambda: shader(structs(1, 1), functions=calls(3000, 1)),
    "billions of nothing": lambda: shader(
        [*structs(1, 0), [Op.TypeArray, 20, FIRST, MOST]], storage=StorageClass.Input, model=ExecutionModel.Fragment
    ),
}


@pytest.mark.parametrize("name", REFUSED)
def test_module_beyond_a_limit_is_refused_and_still_summarised(name):
    make, cause = REFUSED[name]
    with pytest.raises(SpirvError, match=cause):
        parse(make())
    assert summarise(make(), "main", {}).workgroup_size == (8, 1, 1)


def test_types_at_the_limit_are_read():
    assert reflect(shader(structs(255, 1))).push_constants.fixed.itemsize == 4


def test_all_that_reads_a_module_ends_under_a_cap_on_memory(tmp_path):
    modules = {name: make for name, (make, _) in REFUSED.items()} | EXTREME
    for name, make in modules.items():
        (tmp_path / name).write_bytes(make())
    code = "for path in sys.argv[1:]: print(path, flush=True); spirv.check(open(path, 'rb').read())"
    outcome = capped(*(tmp_path / name for name in modules), code=f"from support.fuzzing import spirv\n{code}")
    assert (outcome.status, outcome.output.count("\n")) == (0, len(modules)), outcome.output[-3000:]


def test_image_of_vectors_is_refused():
    vector, image, array = range(FIRST, FIRST + 3)
    declared = [[Op.TypeVector, vector, FLOAT, 4], [Op.TypeImage, image, vector, 1, 0, 0, 0, 2, 1]]
    bound = [[Op.Decorate, VARIABLE, decoration, 0] for decoration in (Decoration.DescriptorSet, Decoration.Binding)]
    code = shader([*declared, [Op.TypeArray, array, image, MOST]], storage=StorageClass.UniformConstant, names=bound)
    with pytest.raises(SpirvError, match="texels are not made of numbers"):
        reflect(code)


def test_varying_with_nothing_in_it_is_refused():
    with pytest.raises(VkpulseError, match="inputs and outputs cannot be read"):
        plan_pipeline(EXTREME["billions of nothing"](), None, {})


def test_module_beyond_the_size_is_refused_at_once_and_its_trace_still_opens(tmp_path):
    code = shader(structs(1, 1)) + (1 << 16 | Op.Nop).to_bytes(4, "little") * (MOST_BYTES // 4)
    (path := tmp_path / "vast.spv").write_bytes(code)
    outcome = capped("compile", path)
    assert (outcome.status, outcome.output.count("\n")) == (1, 1), outcome.output
    assert "reads at most 64 MiB" in outcome.output

    program = Synthetic()
    program.add("Module", code, hash=5)
    program.submit([program.work("vast", 1000)], 0)
    (path := tmp_path / "t.vkp").write_bytes(program.to_bytes())
    (kernel,) = json.loads(capped("report", path, "--json").output)["kernels"]
    assert (kernel["name"], kernel["count"]) == ("vast", 1)
