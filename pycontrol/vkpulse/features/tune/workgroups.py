"""What a shader makes of its workgroups, and so whether a size that is fixed in its code may be changed."""

from dataclasses import dataclass

from vkpulse.gpu.description import Grid
from vkpulse.spirv import grammar
from vkpulse.spirv.accesses import find_accesses
from vkpulse.spirv.module import Instruction
from vkpulse.spirv.opcodes import BuiltIn, Decoration, ExecutionMode, Op, StorageClass
from vkpulse.spirv.parser import parse

_BETWEEN_INVOCATIONS = grammar.of_class("Non-Uniform", "Group", "Derivative") | grammar.named(
    "ControlBarrier", "Cooperative", "Subgroup", "ImplicitLod", "QueryLod"
)


@dataclass(frozen=True)
class WorkgroupUse:
    by_global_id: bool  # it finds its work by that, and never by its workgroup's id
    dependence: str  # why an invocation may do other work in a workgroup of another size; empty if it cannot


def workgroup_use(code: bytes, entry_point: str) -> WorkgroupUse:
    module = parse(code)
    used = find_accesses(module, module.entry_point(entry_point).operands[1]).used
    built_ins = {value for id_ in used if (value := module.decorations.get((id_, Decoration.BuiltIn))) is not None}
    reasons = [
        f"reads {grammar.enumerant('BuiltIn', each)}" for each in sorted(built_ins - {BuiltIn.GlobalInvocationId})
    ]
    reasons += ["has shared memory" for id_ in used if module.variables[id_].storage_class == StorageClass.Workgroup]
    reasons += [f"uses {each.name}" for each in module.instructions() if each.opcode in _BETWEEN_INVOCATIONS]
    by_global_id = BuiltIn.GlobalInvocationId in built_ins and BuiltIn.WorkgroupId not in built_ins
    return WorkgroupUse(by_global_id, reasons[0] if reasons else "")


def with_workgroup_size(code: bytes, entry_point: str, size: Grid) -> bytes:
    """Where the code itself reads the constant for the size, it still gets the old one, and so does the same."""
    module = parse(code)
    function = module.entry_point(entry_point).operands[1]
    sizing = [(function, ExecutionMode.LocalSize), (function, ExecutionMode.LocalSizeId)]
    module.execution_modes = [each for each in module.execution_modes if each.operands[:2] not in sizing]
    module.execution_modes.append(Instruction(Op.ExecutionMode, (*sizing[0], *size)))
    built_in = (Decoration.BuiltIn, BuiltIn.WorkgroupSize)
    module.annotations = [
        own for own in module.annotations if (own.opcode, own.operands[1:]) != (Op.Decorate, built_in)
    ]
    module.entry_points = [each for each in module.entry_points if each.operands[1] == function]
    module.execution_modes = [each for each in module.execution_modes if each.operands[0] == function]
    return module.code()
