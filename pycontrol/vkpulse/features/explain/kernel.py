"""A dispatch's shader, read and ready to be analysed or rewritten."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property

from vkpulse.features.explain.memory import MemoryMap
from vkpulse.features.explain.sites import Site, SiteFinder
from vkpulse.features.lines.probes.shader import Body, read_shader
from vkpulse.features.lines.tables import make_listing
from vkpulse.gpu.description import Dispatch
from vkpulse.spirv import grammar
from vkpulse.spirv.constants import Constants
from vkpulse.spirv.editor import Slot
from vkpulse.spirv.flow import reachable
from vkpulse.spirv.interface import Interface, reflect
from vkpulse.spirv.module import DAMAGE, Instruction, SpirvError
from vkpulse.spirv.opcodes import Decoration, Op, StorageClass
from vkpulse.spirv.pointers import passed_by
from vkpulse.spirv.source_map import Location
from vkpulse.spirv.source_text import read_from_disk
from vkpulse.spirv.weights import Weights

_INDEXING = grammar.named("AccessChain", "ImageTexelPointer", "ExtractDynamic")
_UNKNOWN_MEMORY = -1


class Kernel:
    """Rewriting changes the module, so each variant starts from a `copy`. Its sites have the same numbers."""

    def __init__(self, dispatch: Dispatch, interface: Interface | None = None) -> None:
        self.dispatch = dispatch
        self.interface = interface or reflect(dispatch.code, dispatch.entry_point, dispatch.specialization)
        self.shader = read_shader(dispatch.code, dispatch.entry_point, read_from_disk)
        self.constants = Constants(self.shader.module, dispatch.specialization)
        self.weights = Weights(self.shader.module, self.constants)
        self.memory = MemoryMap(dispatch)
        finder = SiteFinder(self.shader, self.constants, self.interface.bindings, self.memory)
        try:
            self.pointers, self.sites = finder.pointers, finder.sites()
        except DAMAGE as error:
            raise SpirvError(
                f"cannot explain {dispatch.name}: its memory's layout is unknown. 'vkpulse bench' can time it."
            ) from error

    def copy(self) -> "Kernel":
        return Kernel(self.dispatch, self.interface)

    @cached_property
    def spare_slot(self) -> Slot:
        """One that neither the module nor the dispatch has."""
        decorations = self.shader.module.decorations
        taken = {each.number for each in self.dispatch.bindings}
        taken |= {number for (_, decoration), number in decorations.items() if decoration == Decoration.Binding}
        return 0, min(set(range(len(taken) + 1)) - taken)

    def location(self, body: Body, at: int) -> Location | None:
        """An instruction without a line gets that of the nearest before it."""
        return self._locations[body][at]

    @cached_property
    def _locations(self) -> dict[Body, list[Location | None]]:
        known = make_listing(self.shader).locations
        found: dict[Body, list[Location | None]] = {}
        for body in self.shader.bodies.values():
            latest: Location | None = None
            found[body] = [latest := known.get(each, latest) for each in body.code]
        return found

    @cached_property
    def steering(self) -> set[int]:
        """The values that an address or a branch may depend on, and the memory that they may come through."""
        sources: dict[int, list[int]] = defaultdict(list)
        deciding: list[int] = []
        for body in self.shader.bodies.values():
            for source, target in self._flows(body):
                sources[target].append(source)
            deciding += (id_ for each in body.code for id_ in _deciding(each))
        for site in self.sites:
            instruction = site.instruction
            deciding += filter(None, (site.coordinate, site.rows and site.rows.stride))
            if site.rows or (site.coordinate and site.op != "atomic"):
                # A level, an offset or a tensor's layout picks the place too. What is stored does not.
                stored = instruction.operands[1 if site.rows else 2] if site.op == "store" else 0
                used = grammar.used_ids(instruction.opcode, instruction.operands)
                deciding += (id_ for id_ in used if id_ not in (stored, instruction.operands[site.operand]))
            if not site.pointer or site.pointer.storage == StorageClass.PhysicalStorageBuffer:
                deciding.append(site.pointer.root if site.pointer else instruction.operands[site.operand])
            for memory in self._memories(site):
                if site.op != "store":
                    sources[self._moved(site)].append(memory)
                if site.op != "load":
                    sources[memory] += (*grammar.used_ids(instruction.opcode, instruction.operands), self._moved(site))
        return reachable(deciding, sources)

    def steers(self, site: Site) -> bool:
        """Whether other data in this access could change which way the kernel goes, or where it reaches."""
        written = self._memories(site) if site.op != "load" else []
        return not self.steering.isdisjoint([*written, *[self._moved(site)] * (site.op != "store")])

    def _moved(self, site: Site) -> int:
        """What a load gives its data to."""
        instruction = site.instruction
        return instruction.result or self.weights.variable(instruction.operands[0])

    def _memories(self, site: Site) -> list[int]:
        """Numbers below 0, which stand for what it may reach. Where a pointer is unknown, anything may overlap."""
        if self._has_unknown_pointers or not site.pointer:
            return [_UNKNOWN_MEMORY]
        if site.space == "shared":  # blocks in shared memory lie on top of each other
            return [_UNKNOWN_MEMORY if site.pointer.explicit else -1 - site.pointer.root]
        return [self._resources[each.name] for each in self.memory.resources(site.slot)]

    @cached_property
    def _has_unknown_pointers(self) -> bool:
        return any(not site.pointer for site in self.sites)

    @cached_property
    def _resources(self) -> dict[str, int]:
        return {each.name: -id_ for id_, each in enumerate(self.dispatch.resources, self.shader.module.bound + 1)}

    def _flows(self, body: Body) -> Iterator[tuple[int, int]]:
        """From a value to what depends on it. A variable stands for its content, and a function for its result."""
        for phis in body.phis.values():
            yield from ((value, phi.result) for phi in phis for value in phi.operands[2::2])
        in_memory = {site.instruction for site in self.sites if site.body is body and site.op == "store"}
        for each in body.code:
            used = grammar.used_ids(each.opcode, each.operands)
            if each.opcode == Op.ReturnValue:
                yield used[0], body.id
            elif each.opcode == Op.FunctionCall:
                yield used[0], each.result
                for parameter, argument in passed_by(self.shader.module, each):
                    yield argument, parameter
                    if self.weights.storage(argument) is not None:
                        yield parameter, self.weights.variable(argument)
            elif each.opcode in (Op.Store, Op.CopyMemory):
                if each not in in_memory:
                    yield used[1], self.weights.variable(used[0])
            elif each.result:
                yield from ((value, each.result) for value in used)
                if each.opcode == Op.ExtInst:  # modf and frexp write through a pointer
                    written = (id_ for id_ in used if self.weights.storage(id_) is not None)
                    yield from ((each.result, self.weights.variable(id_)) for id_ in written)


def _deciding(instruction: Instruction) -> tuple[int, ...]:
    opcode, operands = instruction.opcode, instruction.operands
    if opcode in (Op.BranchConditional, Op.Switch):
        return operands[:1]
    if opcode == Op.VectorInsertDynamic:
        return operands[4:]
    return operands[3:] if opcode in _INDEXING else ()
