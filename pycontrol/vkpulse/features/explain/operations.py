"""Counts a kernel's arithmetic by type, and the lanes that sat it out."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from vkpulse.features.explain.accesses import cooperative_runs
from vkpulse.features.explain.kernel import Kernel
from vkpulse.features.explain.limits import Load
from vkpulse.features.lines.probes.shader import Body
from vkpulse.features.lines.readings import Counts
from vkpulse.features.lines.work import runs_when_compiled, work_done
from vkpulse.spirv import grammar
from vkpulse.spirv.module import Instruction
from vkpulse.spirv.opcodes import Glsl, Op
from vkpulse.spirv.source_map import Location

FLOATS = ("fp16", "fp32", "fp64", "matrix")

_ARITHMETIC = grammar.of_class("Arithmetic", "Bit")
_OTHER = grammar.of_class("Conversion", "Relational_and_Logical") - {Op.Bitcast}
_ACROSS_LANES = grammar.of_class("Non-Uniform", "Group")
_MATRIX_PRODUCTS = grammar.named("CooperativeMatrixMulAdd")
_INTEGER_DOTS = grammar.named("SDot", "UDot")
_COOPERATIVE = grammar.named("TypeCooperativeMatrix")
_MULTIPLIES = (Op.FMul, Op.VectorTimesScalar, Op.MatrixTimesScalar, Op.OuterProduct)
_DOTS = (Op.Dot, Op.MatrixTimesVector, Op.MatrixTimesMatrix, Op.VectorTimesMatrix)
_DIVISIONS = (Op.FDiv, Op.FMod, Op.FRem)
_SPECIAL = range(Glsl.Sin, Glsl.InverseSqrt + 1)
_LENGTHS = (Glsl.Length, Glsl.Distance, Glsl.Normalize)
# Compilers fuse some integer operations, and AMD's and Intel's GPUs take several steps for a multiplication.
_FEWEST_INTEGER_STEPS, _MOST_INTEGER_STEPS = 0.7, 1.5
# The most steps of instructions that take many. A reduction is a shuffle and an operation for each halving.
_REDUCTION_STEPS, _CONVERSION_STEPS, _WIDE_INTEGER_STEPS, _DOUBLE_STEPS, _COMPOSED_STEPS = 16, 3, 4, 20, 4
_CONVERSIONS = grammar.of_class("Conversion")
_REDUCTIONS = _ACROSS_LANES & grammar.named("Add", "Mul", "Min", "Max", "Bitwise", "Logical")
_COMPOSED = range(Glsl.Tan, Glsl.Pow + 1)  # GPUs build these from several special functions
_NEARLY_ALL = 0.9


class _Step(NamedTuple):
    kind: str
    form: Literal["add", "multiply", "fused", "plain"]
    times: int  # in one lane


@dataclass
class Operations:
    counts: Counter[str] = field(default_factory=Counter)  # by kind; a fused multiply-add is two
    loads: dict[str, Load] = field(default_factory=dict)  # on the unit of each kind, in operations at its best rate
    lines: dict[str, Counter[Location | None]] = field(default_factory=lambda: defaultdict(Counter))

    @property
    def flops(self) -> int:
        return sum(self.counts[kind] for kind in FLOATS)

    def add_load(self, kind: str, least: float, most: float, active: float) -> None:
        before = self.loads.get(kind, Load())
        self.loads[kind] = Load(before.least + least, before.most + most, before.useful + least * active)


class Branching(NamedTuple):
    """Work is in weighted instructions of a subgroup."""

    work: float
    active_lanes: float  # on average over that work
    lost: float  # the part of the work in which lanes that had started sat out
    location: Location | None  # of the branch or the loop that loses most
    is_loop: bool


def count_operations(kernel: Kernel, counts: Counts, subgroup_size: int) -> Operations:
    found = Operations()
    for body in kernel.shader.bodies.values():
        runs = runs_when_compiled(body, counts.visits, kernel.weights).tolist()
        for label, block in body.blocks.items():
            if counts.visits[label]:
                _count_block(found, kernel, counts, body, {at: runs[at] * subgroup_size for at in block}, subgroup_size)
    found.counts = Counter(dict(sorted((+found.counts).items())))
    return found


def _count_block(
    found: Operations, kernel: Kernel, counts: Counts, body: Body, issued: dict[int, float], subgroup_size: int
) -> None:
    """`issued` has, by instruction, the lanes that the hardware spends on it, idle or not."""
    label = body.labels[next(iter(issued))]
    active = min(counts.lanes[label] / (counts.visits[label] * subgroup_size), 1)
    floats: dict[str, dict[str, float]] = defaultdict(lambda: defaultdict(float))
    for at, lanes in issued.items():
        instruction = body.code[at]
        if instruction.opcode in _MATRIX_PRODUCTS:
            kind, count = _matrix_product(kernel, counts, instruction, label)
            found.counts[kind] += count
            found.lines[kind][kernel.location(body, at)] += count
            found.add_load(kind, count, count, 1)
        for kind, form, count in _steps(kernel, instruction):
            found.counts[kind] += counts.lanes[label] * count * (1 + (form == "fused"))
            found.lines[kind][kernel.location(body, at)] += round(lanes * count)
            if form != "plain":
                floats[kind][form] += lanes * count
            elif kind == "special":
                is_composed = instruction.opcode == Op.ExtInst and instruction.operands[3] in _COMPOSED
                found.add_load(kind, lanes * count, lanes * count * (_COMPOSED_STEPS if is_composed else 1), active)
                if _bits(kernel, instruction.type) == 64:  # refined by fused multiply-adds
                    found.add_load("fp64", 0, 2 * _DOUBLE_STEPS * lanes * count, active)
            else:
                # Most of the arithmetic for addresses and loops is folded away, or runs on a scalar unit.
                is_sure = kind == "integer" and instruction.result not in kernel.steering
                steps = lanes * (-(-count // 8) if kind == "integer-dot" else count)
                most = _MOST_INTEGER_STEPS * steps * _slowness(kernel, instruction, count)
                found.add_load("integer", _FEWEST_INTEGER_STEPS * steps * is_sure, most, active)
    for kind, forms in floats.items():
        # An addition and a multiplication may be fused; either alone takes as long. The roof of fp16 is for pairs.
        least, most = forms["fused"] + max(forms["add"], forms["multiply"]), sum(forms.values())
        found.add_load(kind, 2 * least, 2 * most * (1 + (kind == "fp16")), active)


def _slowness(kernel: Kernel, instruction: Instruction, count: int) -> float:
    """How many simple integer operations each of its `count` may take. Too few would pass busy units off as latency."""
    if instruction.opcode in _REDUCTIONS:
        return _REDUCTION_STEPS * _numbers(kernel, instruction.type)[1]
    steps = _CONVERSION_STEPS if instruction.opcode in _CONVERSIONS else max(kernel.weights.of(instruction) / count, 1)
    return steps * (_WIDE_INTEGER_STEPS if _bits(kernel, instruction.type) == 64 else 1)


def _bits(kernel: Kernel, type_: int) -> int:
    """Of a scalar, or of a vector's components. 0 for other types."""
    definition = kernel.shader.module.definitions[type_]
    if definition.opcode == Op.TypeVector:
        return _bits(kernel, definition.operands[1])
    return definition.operands[1] if definition.opcode in (Op.TypeInt, Op.TypeFloat) else 0


def _matrix_product(kernel: Kernel, counts: Counts, instruction: Instruction, label: int) -> tuple[str, int]:
    definitions, scalar = kernel.shader.module.definitions, kernel.constants.scalar
    left, result = kernel.pointers.type_of(instruction.operands[2]), definitions[instruction.type]
    scope, rows, columns = map(scalar, result.operands[2:5])
    count = 2 * rows * columns * scalar(left.operands[4]) * cooperative_runs(kernel, counts, label, scope)
    return "matrix" if definitions[left.operands[1]].opcode == Op.TypeFloat else "integer-matrix", count


def _steps(kernel: Kernel, instruction: Instruction) -> Iterator[_Step]:
    opcode, operands = instruction.opcode, instruction.operands
    is_glsl = opcode == Op.ExtInst and kernel.shader.module.instruction_sets.get(operands[2]) == "GLSL.std.450"
    if opcode in _ACROSS_LANES:
        yield _Step("subgroup", "plain", 1)
    if opcode in _MATRIX_PRODUCTS or not (is_glsl or opcode in _ARITHMETIC or opcode in _OTHER):
        return
    kind, count = _numbers(kernel, instruction.type)
    function = operands[3] if is_glsl else None

    def inputs(at: int) -> int:
        return _numbers(kernel, kernel.pointers.type_of(operands[at]).result)[1]

    if opcode in _INTEGER_DOTS:
        yield _Step("integer-dot", "plain", 2 * (inputs(2) if inputs(2) > 1 else 4))  # a scalar packs four
    elif opcode in (Op.FAdd, Op.FSub):
        yield _Step(kind, "add", count)
    elif opcode in _MULTIPLIES:
        yield _Step(kind, "multiply", count)
    elif opcode == Op.FmaKHR or function == Glsl.Fma:
        yield _Step(kind, "fused", count)
    elif opcode in _DOTS:
        terms = inputs(3 if opcode == Op.MatrixTimesVector else 2)
        if opcode == Op.MatrixTimesMatrix:
            terms = kernel.pointers.type_of(operands[2]).operands[2]
        yield from (_Step(kind, "multiply", count * terms), _Step(kind, "add", count * (terms - 1)))
    elif function == Glsl.FMix:
        yield from (_Step(kind, "add", count), _Step(kind, "fused", count))
    elif function == Glsl.Cross:
        yield from (_Step(kind, "multiply", 6), _Step(kind, "add", 3))
    elif function in _LENGTHS:
        terms = inputs(4)
        yield _Step(kind, "multiply", terms * (1 + (function == Glsl.Normalize)))
        yield from (_Step(kind, "add", terms * (1 + (function == Glsl.Distance)) - 1), _Step("special", "plain", 1))
    elif opcode in _DIVISIONS and kernel.weights.of(instruction) <= count:  # by a constant
        yield _Step(kind, "multiply", count)
    elif opcode in _DIVISIONS or (is_glsl and function in _SPECIAL):
        yield _Step("special", "plain", count)
    else:
        yield _Step("integer" if kind == "integer" and opcode not in _OTHER else "other", "plain", count)


def _numbers(kernel: Kernel, type_: int) -> tuple[str, int]:
    """The kind of a type's numbers, and how many one lane has."""
    definition = kernel.shader.module.definitions[type_]
    opcode, operands = definition.opcode, definition.operands
    if opcode in (Op.TypeVector, Op.TypeMatrix):
        kind, count = _numbers(kernel, operands[1])
        return kind, count * operands[2]
    if opcode in _COOPERATIVE:  # how its elements are shared out among the lanes is the driver's secret
        return "other", 1
    return f"fp{max(operands[1], 16)}" if opcode == Op.TypeFloat else "integer", 1


def find_branching(kernel: Kernel, counts: Counts) -> Branching:
    entry = kernel.shader.main.flow.order[0]
    started = counts.lanes[entry] / counts.visits[entry]

    def activity(label: int) -> float:
        return min(counts.lanes[label] / counts.visits[label] / started, 1)

    def cause(body: Body, label: int) -> tuple[Body, int]:
        """The last block on the way to this one that nearly all lanes ran."""
        while activity(label) < _NEARLY_ALL:
            if body.flow.dominator[label]:
                label = body.flow.dominator[label]
            else:
                body, at = max(body.callers, key=lambda call: counts.visits[call[0].labels[call[1]]])
                label = body.labels[at]
        return body, label

    total = active = 0.0
    lost: dict[tuple[Body, int], float] = defaultdict(float)
    for body in kernel.shader.bodies.values():
        done = work_done(body, counts.visits, kernel.weights)
        for label, block in body.blocks.items():
            if work := float(done[block.start : block.stop].sum()):
                total, active = total + work, active + work * activity(label)
                if activity(label) < _NEARLY_ALL:
                    lost[cause(body, label)] += work * (1 - activity(label))
    if not lost:
        return Branching(total, started * active / total if total else started, 0, None, False)
    body, label = max(lost, key=lost.__getitem__)
    loop = next((each for each in body.flow.loops if label in (each.preheader, each.header)), None)
    merge = body.flow.blocks[loop.header].merge if loop else None
    location = kernel.shader.source.locations.get(merge) if merge else None
    location = location or kernel.location(body, body.blocks[loop.header if loop else label][-1])
    return Branching(total, started * active / total, sum(lost.values()) / total, location, bool(loop))
