"""Rewrites a shader so that it can neither fault nor hang, whatever its constants, and reports where it would have.

docs/internals/tuning.md has the argument. The result suits every specialization, so it is made once for each module.
"""

from dataclasses import dataclass
from enum import IntEnum
from itertools import count

from vkpulse.features.tune.bounds import Bounds
from vkpulse.features.tune.branches import deciding_branches, ways_out
from vkpulse.features.tune.shared_memory import SharedMemory
from vkpulse.spirv import grammar
from vkpulse.spirv.constants import Constants
from vkpulse.spirv.editor import Code, Editor, Slot
from vkpulse.spirv.flow import Flow, call_order, control_flow
from vkpulse.spirv.module import DAMAGE, Block, Instruction, SpirvError
from vkpulse.spirv.opcodes import (
    Capability,
    Decoration,
    ExecutionModel,
    MemorySemantics,
    Op,
    Scope,
)
from vkpulse.spirv.parser import parse
from vkpulse.spirv.pointers import accesses
from vkpulse.spirv.validation import validate

ROUNDS_SHIFT = 8  # the sum of all invocations' rounds is in units of 256, so that it fits a word

_ON_MATRICES = grammar.named("CooperativeMatrix") - grammar.named("CooperativeMatrixLength")
_UNCHECKED = (grammar.named("Cooperative", "Tensor") - grammar.named("KHR")) | grammar.named(
    "PtrAccessChain", "Untyped", "RayQuery", "CopyMemorySized", "ControlBarrierArrive"
)


class Word(IntEnum):
    """Of the status buffer. A round is one iteration of any loop."""

    FAULTS = 0
    MOST_ROUNDS = 1  # of one invocation
    ALL_ROUNDS = 2
    MOST_ALLOWED = 3
    ALL_ALLOWED = 4
    INVOCATIONS = 5  # of a workgroup


class Fault(IntEnum):
    """Bits. An earlier one can cause the later ones."""

    LOOP = 1
    BOUNDS = 2
    BARRIER = 4


@dataclass(frozen=True)
class Screened:
    code: bytes
    status: Slot
    shared_bytes: int  # that it adds
    has_matrices: bool  # cooperative ones, which need full subgroups


def screened(code: bytes, entry_point: str, taken: set[Slot], *, robust: bool) -> Screened:
    """With `robust`, the device checks accesses to buffers. Raises SpirvError, with a clause that says why not."""
    try:
        found = _Screener(code, entry_point, taken, robust).result()
    except DAMAGE as error:
        raise SpirvError("its types cannot be worked out") from error
    validate(found.code, "its screened form")
    return found


class _Screener:
    def __init__(self, code: bytes, entry_point: str, taken: set[Slot], robust: bool) -> None:
        self._module = module = parse(code)
        self._entry = module.entry_point(entry_point, ExecutionModel.GLCompute)
        self._editor = editor = Editor(module, self._entry)
        self._constants = Constants(module, {})
        self._refuse_the_unchecked()
        numbers = {number for (_, kind), number in module.decorations.items() if kind == Decoration.Binding}
        numbers |= {number for _, number in taken}
        self._slot = 0, next(number for number in count() if number not in numbers)
        self._faults, self._rounds, self._allowed = (editor.private() for _ in range(3))
        self._bounds = Bounds(editor, lambda out, is_inside: self._require(out, is_inside, Fault.BOUNDS), robust=robust)
        self._shared = SharedMemory(editor)

    def result(self) -> Screened:
        waiting: dict[int, set[int]] = {Scope.Workgroup: set(), Scope.Subgroup: set()}  # functions, by scope
        for id_ in reversed(call_order(self._module, self._entry.operands[1])):
            flow = control_flow(self._module, self._module.functions[id_])
            self._bounds.check(flow)
            self._control(flow, waiting)
        self._wrap()
        return Screened(self._editor.finish(), self._slot, self._shared.added_bytes, bool(waiting[Scope.Subgroup]))

    def _refuse_the_unchecked(self) -> None:
        for each in self._module.instructions():
            if each.opcode in _UNCHECKED or not grammar.is_known(each.opcode):
                raise SpirvError(f"it uses {each.name}")
            if each.opcode == Op.TypeCooperativeMatrixKHR and self._scope(each.operands[2]) != Scope.Subgroup:
                raise SpirvError("it has cooperative matrices that span a workgroup")
        if any(each.by_address for each in accesses(self._module)):
            raise SpirvError("it reaches memory by address")

    def _scope(self, id_: int) -> int:
        """A specialization constant might be set to the widest."""
        return self._constants.scalar(id_) if self._module.constants[id_].opcode == Op.Constant else Scope.Workgroup

    def _require(self, out: Code, condition: int, fault: Fault) -> None:
        bit = out.uint(Op.Select, condition, self._editor.number(0), self._editor.number(fault))
        out.store(self._faults, out.uint(Op.BitwiseOr, out.load(self._faults), bit))

    def _has_rounds_left(self, out: Code) -> int:
        return out.test(Op.ULessThan, out.load(self._rounds), out.load(self._allowed))

    def _control(self, flow: Flow, waiting: dict[int, set[int]]) -> None:
        """Its callees come first, and are in `waiting` if they wait."""
        for loop in flow.loops:
            out = self._ahead_of_branch(flow.blocks[loop.header])
            out.increase(self._rounds, out.only_if(self._has_rounds_left(out)))
        ways = ways_out(flow)
        forks = [label for label in flow.order if len(flow.successors[label]) > 1]
        constant = {label for label in forks if flow.blocks[label].terminator.operands[0] in self._module.constants}
        deciding: dict[int, int] = {}  # the widest scope that has to agree, by block
        for scope, functions in waiting.items():
            blocks = {label for label in flow.order if self._waits(flow.blocks[label], scope, functions)}
            if blocks:
                functions.add(flow.function.id)
            deciding = dict.fromkeys(deciding_branches(flow, blocks, constant - ways.keys()), scope) | deciding
        for label in (label for label in forks if label in ways or label in deciding):
            branch, out = flow.blocks[label].terminator, self._ahead_of_branch(flow.blocks[label])
            choice = self._choice(out, branch)
            if label in ways:
                way_out = self._editor.number(_choice_for(branch, ways[label]))
                choice = out.uint(Op.Select, self._has_rounds_left(out), choice, way_out)
            if label in deciding:
                choice = self._agree(out, branch, choice, deciding[label])
            branch.operands = (choice if branch.opcode == Op.Switch else out.nonzero(choice), *branch.operands[1:])

    def _waits(self, block: Block, scope: int, functions: set[int]) -> bool:
        """A subgroup's barrier is only for those invocations that get to it, but a matrix needs them all."""

        def waits(each: Instruction) -> bool:
            if each.opcode == Op.FunctionCall:
                return each.operands[2] in functions
            if scope == Scope.Subgroup:
                return each.opcode in _ON_MATRICES
            return each.opcode == Op.ControlBarrier and self._scope(each.operands[0]) != Scope.Subgroup

        return any(map(waits, block.instructions))

    def _ahead_of_branch(self, block: Block) -> Code:
        return self._editor.insert(block, block.merge or block.terminator)

    def _choice(self, out: Code, branch: Instruction) -> int:
        value, definitions = branch.operands[0], self._module.definitions
        if branch.opcode != Op.Switch:
            return out.only_if(value)
        if definitions[type_ := definitions[value].type].operands[1] != 32:
            raise SpirvError("it has a switch on other than 32 bits")
        return value if type_ == self._editor.uint else out.uint(Op.Bitcast, value)

    def _agree(self, out: Code, branch: Instruction, own: int, scope: int) -> int:
        """The first invocation's choice. The question for each case has an answer of one bit, which fits any scalar."""
        editor, is_switch = self._editor, branch.opcode == Op.Switch
        agreed = editor.number(_choice_for(branch, branch.operands[1]) if is_switch else 0)
        for case in map(editor.number, branch.operands[2::2] if is_switch else [1]):
            is_own = out.test(Op.IEqual, own, case)
            if scope == Scope.Subgroup:
                editor.require(Capability.GroupNonUniform, Capability.GroupNonUniformBallot)
                is_agreed = out.test(Op.GroupNonUniformBroadcastFirst, editor.number(scope), is_own)
            else:
                is_agreed = self._shared.first_invocations(out, is_own)
            self._require(out, out.test(Op.LogicalEqual, is_own, is_agreed), Fault.BARRIER)
            agreed = out.uint(Op.Select, is_agreed, case, agreed)
        return agreed

    def _wrap(self) -> None:
        """A new entry point reads the limits and reports. After a fault, later invocations get no rounds at all."""
        module, editor = self._module, self._editor
        status = editor.storage_buffer(self._slot, editor.uint, 4)
        has_families = module.has_vulkan_memory_model
        how = editor.number(Scope.QueueFamily if has_families else Scope.Device), editor.number(MemorySemantics.Relaxed)
        with editor.function() as out:

            def atomic(opcode: int, word: Word, *value: int) -> int:
                return out.uint(opcode, out.in_buffer(status, editor.uint, editor.number(word)), *how, *value)

            faults, so_far, most, in_all = (
                atomic(Op.AtomicLoad, word)
                for word in (Word.FAULTS, Word.ALL_ROUNDS, Word.MOST_ALLOWED, Word.ALL_ALLOWED)
            )
            is_clean = out.test(Op.IEqual, faults, editor.number(0))
            goes_on = out.test(Op.LogicalAnd, is_clean, out.test(Op.ULessThanEqual, so_far, in_all))
            out.store(self._allowed, out.only_if(goes_on, most))
            self._shared.poison(out, atomic(Op.AtomicLoad, Word.INVOCATIONS))
            out.call(self._entry.operands[1])
            with out.when(goes_on):
                self._require(out, self._has_rounds_left(out), Fault.LOOP)
                rounds = out.load(self._rounds)
                units = out.by(Op.ShiftRightLogical, out.by(Op.IAdd, rounds, 1 << ROUNDS_SHIFT - 1), ROUNDS_SHIFT)
                for opcode, word, value in (
                    (Op.AtomicOr, Word.FAULTS, out.load(self._faults)),
                    (Op.AtomicUMax, Word.MOST_ROUNDS, rounds),
                    (Op.AtomicIAdd, Word.ALL_ROUNDS, units),
                ):
                    with out.when(out.nonzero(value)):
                        atomic(opcode, word, value)
        editor.start_at(out.id)


def _choice_for(branch: Instruction, target: int) -> int:
    if branch.opcode != Op.Switch:
        return int(branch.operands[1] == target)
    cases = dict(zip(branch.operands[2::2], branch.operands[3::2], strict=True))
    return next(value for value in [*cases, *range(len(cases) + 1)] if cases.get(value, branch.operands[1]) == target)
