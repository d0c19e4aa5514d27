"""Says in a word what a shader does to the data that it loads, for a kernel that has no name.

It is one pass over the instructions, so it can only guess. Arithmetic on indices does not count.
"""

from collections.abc import Container, Iterator
from dataclasses import dataclass, field
from itertools import islice

from vkpulse.spirv import grammar
from vkpulse.spirv.binary import Words, instructions
from vkpulse.spirv.module import Module
from vkpulse.spirv.opcodes import Decoration, Glsl, Op, StorageClass

_MOST_INSTRUCTIONS = 50_000
_MOST_WORDS = 2
_DATA = (StorageClass.StorageBuffer, StorageClass.UniformConstant, StorageClass.Workgroup)
_READS = grammar.named("ImageRead", "ImageFetch", "ImageSample", "ImageGather", "MatrixLoad")
_CHAINS = grammar.named("AccessChain")
_ATOMICS = grammar.of_class("Atomic")
_MULTIPLY_ADD = frozenset(("multiply", "add"))
_WORDS: dict[int, tuple[str, ...]] = {
    opcode: tuple(words.split())
    for words, opcodes in {
        "add": (Op.FAdd, Op.IAdd),
        "subtract": (Op.FSub, Op.ISub),
        "multiply": (Op.FMul, Op.IMul, Op.VectorTimesScalar, Op.MatrixTimesScalar),
        "divide": (Op.FDiv, Op.SDiv, Op.UDiv),
        "multiply add": (*grammar.named("Dot"), Op.VectorTimesMatrix, Op.MatrixTimesVector, Op.MatrixTimesMatrix),
        "bitwise": grammar.of_class("Bit"),
        "convert": (Op.FConvert, *range(Op.ConvertFToU, Op.ConvertUToF + 1)),
        "matmul": grammar.named("MatrixMulAdd"),
        "atomics": _ATOMICS,
        "sample": grammar.named("ImageSample", "ImageGather"),
    }.items()
    for opcode in opcodes
}
_GLSL_WORDS: dict[int, tuple[str, ...]] = {
    number: tuple(words.split())
    for words, numbers in {
        "max": (Glsl.FMax, Glsl.SMax, Glsl.UMax, Glsl.NMax),
        "min": (Glsl.FMin, Glsl.SMin, Glsl.UMin, Glsl.NMin),
        "clamp": (Glsl.FClamp, Glsl.SClamp, Glsl.UClamp, Glsl.NClamp),
        "multiply add": (Glsl.Fma, Glsl.FMix),
        "convert": range(Glsl.PackSnorm4x8, Glsl.UnpackDouble2x32 + 1),
    }.items()
    for number in numbers
}
_SPECIAL = {number: grammar.glsl_name(number).lower() for number in range(Glsl.Sin, Glsl.InverseSqrt + 1)}


@dataclass
class _Stretch:
    """A loop, or all the code."""

    end: int = 0  # a loop's merge block
    loads: bool = False
    stores: bool = False  # then it goes through elements, as a loop over the grid does, and gathers nothing
    words: dict[str, None] = field(default_factory=dict)


def operation_of(module: Module, helpers: Container[int]) -> str:
    """Such as dot_product, max_reduce, exp or copy. The functions in `helpers` do not count."""
    whole, *loops = _stretches(module, helpers)
    gathering = [loop.words.keys() - {"convert", "sample"} for loop in loops if loop.loads and not loop.stores]
    if found := next((word for word in ("matmul", "atomics") if word in whole.words), None):
        return found
    if any(words >= _MULTIPLY_ADD for words in gathering):
        return "dot_product"
    reducing = set().union(*gathering)
    if special := [word for word in whole.words if word in _SPECIAL.values()]:
        return "_".join(special) if len(special) <= _MOST_WORDS else "arithmetic"
    if len(reducing) == 1 and reducing <= {"add", "max", "min"}:
        return f"{reducing.pop().replace('add', 'sum')}_reduce"
    plain = [word for word in whole.words if word != "convert"] or list(whole.words)
    if not plain:
        return "copy" if whole.loads else "generate"
    return "_".join(plain) if len(plain) <= _MOST_WORDS else "arithmetic"


def _stretches(module: Module, helpers: Container[int]) -> list[_Stretch]:
    """All the code, and then each loop."""
    memory = {id_ for id_ in module.variables if _holds_data(module, id_)}  # pointers to it
    addresses = {
        id_
        for id_, (opcode, operands) in module.types.items()
        if opcode == Op.TypePointer and operands[0] == StorageClass.PhysicalStorageBuffer
    }
    data: set[int] = set()  # values that come from there, and variables that hold such
    roots: dict[int, int] = {}
    found = [_Stretch()]
    around = found[:]
    for opcode, operands in _outside(module, helpers):
        result = operands[1] if grammar.RESULT_AT.get(opcode) == 1 else 0
        if opcode == Op.LoopMerge:
            found.append(_Stretch(operands[0]))
            around.append(found[-1])
        elif opcode == Op.Label and len(around) > 1 and around[-1].end == operands[0]:
            around.pop()
        elif opcode in _CHAINS:
            roots[result] = roots.get(operands[2], operands[2])
        elif opcode == Op.FunctionParameter:  # it may be anything
            data.add(result)
        elif opcode == Op.Store:
            target = roots.get(operands[0], operands[0])
            around[-1].stores |= target in memory
            if operands[1] in data:
                data.add(target)
        elif result:
            sources = [roots.get(id_, id_) for id_ in grammar.used_ids(opcode, operands)]
            if operands[0] in addresses:
                memory.add(result)
            loads = sources[0] in memory if opcode == Op.Load else opcode in _READS or opcode in _ATOMICS
            if loads or not data.isdisjoint(sources):
                data.add(result)
                for stretch in (found[0], around[-1]):
                    stretch.loads |= loads
                    stretch.words |= dict.fromkeys(_words_of(module, opcode, operands))
    return found


def _outside(module: Module, helpers: Container[int]) -> Iterator[tuple[int, Words]]:
    is_helper = False
    for _, opcode, operands in islice(instructions(module.unread, 0), _MOST_INSTRUCTIONS):
        is_helper = operands[1] in helpers if opcode == Op.Function else is_helper
        if not is_helper:
            yield opcode, operands


def _words_of(module: Module, opcode: int, operands: Words) -> tuple[str, ...]:
    if opcode != Op.ExtInst:
        return _WORDS.get(opcode, ())
    if module.instruction_sets.get(operands[2]) != "GLSL.std.450":
        return ()
    return (_SPECIAL[operands[3]],) if operands[3] in _SPECIAL else _GLSL_WORDS.get(operands[3], ())


def _holds_data(module: Module, id_: int) -> bool:
    variable = module.variables[id_]
    return variable.storage_class in _DATA or (module.pointee(variable), Decoration.BufferBlock) in module.decorations
