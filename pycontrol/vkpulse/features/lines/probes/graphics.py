"""What probes need in a vertex or a fragment shader: where an invocation is, whether it counts, and when it ends."""

from collections.abc import Iterator

from vkpulse.features.lines.probes.discards import DISCARDS
from vkpulse.features.lines.probes.editor import Code, Editor, Order
from vkpulse.features.lines.probes.output import GOLDEN, Lanes
from vkpulse.features.lines.probes.plan import Tests
from vkpulse.features.lines.probes.shader import Shader
from vkpulse.spirv import grammar
from vkpulse.spirv.accesses import writes_memory
from vkpulse.spirv.module import Instruction
from vkpulse.spirv.opcodes import BuiltIn, Decoration, ExecutionMode, Op, StorageClass

_DECIDES_TESTS = (
    *(ExecutionMode.DepthReplacing, ExecutionMode.StencilRefReplacingEXT),
    ExecutionMode.EarlyAndLateFragmentTestsAMD,
)
_ROW = 4099


def choose_tests(shader: Shader, alpha_to_coverage: bool) -> Tests:
    """A shader that writes to memory, as probes do, runs for hidden fragments too, unless it asks for early tests.

    But early tests also write depth for a fragment that is then discarded.
    """
    if shader.stage != "fragment":
        return ""
    modes = {mode for function, mode in shader.module.modes if function == shader.main.id}
    if ExecutionMode.EarlyFragmentTests in modes:
        return "own"
    if modes.intersection(_DECIDES_TESTS) or writes_memory(shader.module, shader.main.id):
        return "late"
    masks = any(
        shader.module.decorations.get((id_, Decoration.BuiltIn)) == BuiltIn.SampleMask for id_ in _outputs(shader)
    )
    return "twice" if shader.discards or masks or alpha_to_coverage else "early"


class Invocation:
    """Private variables, which `begin` sets."""

    def __init__(self, shader: Shader, editor: Editor) -> None:
        self._shader, self._editor = shader, editor
        self.is_real = editor.private() if shader.stage == "fragment" else 0  # 0 in a helper invocation
        self._scatter = editor.private()

    def begin(self, code: Code, lanes: Lanes) -> None:
        editor = self._editor
        if self.is_real:
            is_helper = code.built_in_of(BuiltIn.HelperInvocation, editor.bool)
            code.store(self.is_real, code.only_if(code.test(Op.LogicalNot, is_helper)))
            real = editor.type(Op.TypeFloat, 32)
            place = code.built_in_of(BuiltIn.FragCoord, editor.type(Op.TypeVector, real, 4))
            x, y = (
                code.by(
                    Op.ShiftRightLogical, code.uint(Op.ConvertFToU, code.typed(Op.CompositeExtract, real, place, at)), 2
                )
                for at in range(2)
            )
        else:
            x = code.by(Op.ShiftRightLogical, code.scalar_built_in(BuiltIn.VertexIndex), 3)
            y = code.scalar_built_in(BuiltIn.InstanceIndex)
        index = lanes.most(code, code.uint(Op.IAdd, x, code.by(Op.IMul, y, _ROW)))
        code.store(self._scatter, code.by(Op.IMul, index, GOLDEN))

    def scattered(self, code: Code) -> int:
        """A hash of the subgroup's place, on the screen or among the vertices."""
        return code.load(self._scatter)

    def results(self, code: Code) -> Iterator[Instruction]:
        """Loads the colours, or the position. Other outputs of a vertex may be unused, and cost nothing."""
        module = self._shader.module
        for id_ in _outputs(self._shader):
            type_, built_in = module.pointee(module.variables[id_]), module.decorations.get((id_, Decoration.BuiltIn))
            members = enumerate(module.types[type_].operands if module.types[type_].opcode == Op.TypeStruct else ())
            for index, member in members:
                if module.member_decorations.get((type_, index, Decoration.BuiltIn)) == BuiltIn.Position:
                    pointer = self._editor.type(Op.TypePointer, StorageClass.Output, member)
                    code.typed(Op.Load, member, code.typed(Op.AccessChain, pointer, id_, self._editor.number(index)))
                    yield code.instructions[-1]
            if built_in == BuiltIn.Position or (self.is_real and built_in is None):
                code.typed(Op.Load, type_, id_)
                yield code.instructions[-1]

    def call_before_discards(self, function: int) -> None:
        for body in self._shader.bodies.values():
            for at, each in enumerate(body.code):
                if each.opcode in DISCARDS:
                    code = self._editor.before(body, at, Order.OPEN)
                    code.call(function)
                    code.store(self.is_real, self._editor.number(0))


def _outputs(shader: Shader) -> list[int]:
    variables = shader.module.variables
    interface = grammar.used_ids(Op.EntryPoint, shader.entry.operands)
    return [id_ for id_ in interface if id_ in variables and variables[id_].storage_class == StorageClass.Output]
