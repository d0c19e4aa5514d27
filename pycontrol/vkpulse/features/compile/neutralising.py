"""Takes suspects out of a module, to see how fast it compiles without them. The result is not meant to run."""

from collections.abc import Iterable
from dataclasses import replace

from vkpulse.features.compile.copies import Copy, parameters_of
from vkpulse.features.compile.suspects import Suspect
from vkpulse.spirv.editor import Declarations
from vkpulse.spirv.flow import Flow, control_flow
from vkpulse.spirv.module import Block, Function, Instruction, Module
from vkpulse.spirv.opcodes import LoopControl, Op

_Changes = dict[Instruction, list[Instruction]]


def neutralised(original: Module, suspects: Iterable[Suspect]) -> bytes:
    module = replace(original, globals=list(original.globals), functions=dict(original.functions))
    declarations = Declarations(module)
    changes: _Changes = {}
    for suspect in suspects:
        function = original.functions[suspect.function]
        if suspect.kind == "unroll":
            _keep_loops(control_flow(original, function), suspect.detail, changes)
        elif suspect.kind == "inline":
            module.functions[function.id] = _stub(module, function)
        else:
            for copy in suspect.copies:
                _skip_copy(original, declarations, copy, suspect.touched, changes)
    module.functions = {id_: _changed(function, changes) for id_, function in module.functions.items()}

    gone = original.definitions.keys() | _labels(original)
    gone -= {each.result for each in module.instructions()}
    module.debug = [each for each in module.debug if each.opcode != Op.Name or each.operands[0] not in gone]
    module.annotations = [each for each in module.annotations if each.operands[0] not in gone]
    return module.code()


def _labels(module: Module) -> set[int]:
    return {block.label for function in module.functions.values() for block in function.blocks}


def _changed(function: Function, changes: _Changes) -> Function:
    blocks = [
        replace(block, instructions=[new for each in block.instructions for new in changes.get(each, [each])])
        for block in function.blocks
    ]
    return replace(function, blocks=blocks)


def _keep_loops(flow: Flow, header: int, changes: _Changes) -> None:
    """The loop, and those inside it that ask to be unrolled."""
    loop = flow.constructs[header]
    for label in flow.order[loop.start : loop.end]:
        merge = flow.blocks[label].merge
        if merge and merge.opcode == Op.LoopMerge and (label == header or merge.operands[2] & LoopControl.Unroll):
            changes[merge] = [Instruction.of(Op.LoopMerge, *merge.operands[:2], LoopControl.DontUnroll)]


def _stub(module: Module, function: Function) -> Function:
    """It returns an argument where it can, since a constant would let the driver drop its callers' work as well."""
    returned, body = function.definition.type, [Instruction.of(Op.Return)]
    if module.definitions[returned].opcode != Op.TypeVoid:
        value, body = module.new_id(), []
        for parameter in parameters_of(function):
            type_ = module.definitions[parameter.type]
            if returned == parameter.type or (type_.opcode == Op.TypePointer and returned == type_.operands[2]):
                opcode = Op.CopyObject if returned == parameter.type else Op.Load
                body = body or [Instruction.of(opcode, returned, value, parameter.result)]
        if not body:
            module.globals.append(Instruction.of(Op.ConstantNull, returned, value))
        body.append(Instruction.of(Op.ReturnValue, value))
    return replace(function, blocks=[Block(function.blocks[0].label, body)], tail=[])


def _skip_copy(
    original: Module, declarations: Declarations, copy: Copy, touched: frozenset[int] | None, changes: _Changes
) -> None:
    """Passes the caller's own variable or, where SPIR-V forbids that, copies only the members that are used."""
    definitions = original.definitions
    temporary = definitions[copy.call.operands[3 + copy.position]]
    ends = {pointer for load, store in copy.directions for pointer in (load.operands[2], store.operands[0])}
    own, *others = (definitions[pointer] for pointer in ends - {temporary.result})
    if not others and own.opcode in (Op.Variable, Op.FunctionParameter) and own.type == temporary.type:
        operands = list(changes.get(copy.call, [copy.call])[0].operands)
        operands[3 + copy.position] = own.result
        changes[copy.call] = [Instruction(Op.FunctionCall, tuple(operands))]
        # Its load may have other users, and a compiler drops it at once if not.
        changes |= {store: [] for _, store in copy.directions}
        changes |= {copy.outward[0]: []} if copy.outward else {}
    elif touched is not None:
        for load, store in copy.directions:
            changes[store] = [
                each for member in sorted(touched) for each in _copy_member(declarations, load, store, member)
            ]


def _copy_member(declarations: Declarations, load: Instruction, store: Instruction, member: int) -> list[Instruction]:
    module = declarations.module
    whole = module.definitions[load.type]
    type_ = whole.operands[1 + member if whole.opcode == Op.TypeStruct else 1]
    index = declarations.number(member)

    def part_of(pointer: int) -> Instruction:
        storage_class = module.definitions[module.definitions[pointer].type].operands[1]
        pointer_type = declarations.type(Op.TypePointer, storage_class, type_)
        return Instruction.of(Op.AccessChain, pointer_type, module.new_id(), pointer, index)

    source, target = part_of(load.operands[2]), part_of(store.operands[0])
    value = Instruction.of(Op.Load, type_, module.new_id(), source.result)
    return [source, target, value, Instruction.of(Op.Store, target.result, value.result)]
