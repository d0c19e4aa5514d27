"""Finds the instructions that load from, store to or atomically update global and shared memory."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any, NamedTuple

from vkpulse.features.explain.memory import MemoryMap
from vkpulse.features.explain.results import Operation, Space
from vkpulse.features.explain.struct_use import StructUse
from vkpulse.features.lines.probes.shader import Body, Shader
from vkpulse.spirv import grammar
from vkpulse.spirv.constants import Constants
from vkpulse.spirv.editor import Slot
from vkpulse.spirv.interface import Binding
from vkpulse.spirv.module import Instruction
from vkpulse.spirv.opcodes import Op, Scope, StorageClass
from vkpulse.spirv.pointers import ATOMICS, Pointer, Pointers, slot_of

_SAMPLES = grammar.named("ImageSample", "ImageSparseSample", "Gather") - grammar.named("QCOM", "Footprint")
_FETCHES = (Op.ImageFetch, Op.ImageRead, Op.ImageSparseFetch, Op.ImageSparseRead)
_MATRIX_LOADS, _MATRIX_STORES = grammar.named("CooperativeMatrixLoad"), grammar.named("CooperativeMatrixStore")
_GLOBAL = (StorageClass.StorageBuffer, StorageClass.PhysicalStorageBuffer, StorageClass.Uniform)
_GATHERED = 4
_LARGEST_SPLIT = 256  # bytes


class Rows(NamedTuple):
    """A cooperative matrix in memory. One pointer and one stride serve all the lanes."""

    number: int
    stride: int  # an id, or 0 if the rows' places are not known
    unit: int  # the bytes that the stride counts
    scope: int


@dataclass(frozen=True, eq=False)
class Site:
    body: Body
    at: int
    op: Operation
    space: Space
    resource: str
    size: int  # in bytes, of one lane's access or of one row
    pointer: Pointer | None  # None if its variable is only known at run time
    operand: int  # the pointer's or the image's place among the instruction's operands
    slot: Slot | None = None
    coordinate: int = 0  # of a texel: an id
    strides: tuple[int, ...] | None = None  # of a texel's coordinates; () if unknown, and None for no image
    rows: Rows | None = None
    leaves: tuple[tuple[int, int], ...] = ()  # the offsets and sizes of its scalars and vectors, if it has few

    @property
    def instruction(self) -> Instruction:
        return self.body.code[self.at]

    @property
    def label(self) -> int:
        return self.body.labels[self.at]

    @property
    def has_address(self) -> bool:
        known = bool(self.pointer and self.pointer.contiguous and self.size)
        return known and self.strides != () and (not self.rows or bool(self.rows.stride))

    @property
    def is_tiled(self) -> bool:
        """The driver arranges an image's texels, so its addresses tell the footprint but no coalescing."""
        return self.strides is not None and len(self.strides) != 1


class SiteFinder:
    """Uniform buffers and push constants are left out: GPUs keep them in registers or in a cache of their own."""

    def __init__(self, shader: Shader, constants: Constants, bindings: Sequence[Binding], memory: MemoryMap) -> None:
        self._shader, self._module, self._constants, self._memory = shader, shader.module, constants, memory
        self._bindings = {each.slot: each for each in reversed(bindings)}
        self._struct_uses: dict[int, StructUse] = {}
        self.pointers = Pointers(shader.module, constants, shader.bodies)

    def sites(self) -> list[Site]:
        return [
            part
            for body in self._shader.bodies.values()
            for at, each in enumerate(body.code)
            for op, operand in _uses(each)
            if (site := self._site(body, at, op, operand))
            for part in self._used_parts(site)
        ]

    def _used_parts(self, site: Site) -> Iterator[Site]:
        """A load of a struct from global memory stands for one of each run of members that the shader uses."""
        load, pointer = site.instruction, site.pointer
        is_struct = load.opcode == Op.Load and self._module.definitions[load.type].opcode == Op.TypeStruct
        if not pointer or not is_struct or site.space != "global":
            yield site
            return
        if site.body.id not in self._struct_uses:
            self._struct_uses[site.body.id] = StructUse(self._module, site.body)
        use, members = self._struct_uses[site.body.id], self.pointers.members(load.type, pointer.explicit)
        in_order = sorted(range(len(members)), key=lambda index: members[index].start)
        for is_used, indices in groupby(in_order, lambda index: use.is_used(load.result, index)):
            run = [members[index] for index in indices]
            start, stop = run[0].start, run[-1].stop
            leaves = tuple((at - start, size) for at, size in site.leaves if start <= at < stop)
            if is_used:
                yield replace(
                    site, size=stop - start, pointer=replace(pointer, offset=pointer.offset + start), leaves=leaves
                )

    def _site(self, body: Body, at: int, op: Operation, operand: int) -> Site | None:
        instruction, pointers = body.code[at], self.pointers
        target = self._module.definitions[instruction.operands[operand]]
        if target.opcode == Op.ImageTexelPointer:
            return self._texel(body, at, op, operand, *target.operands[2:4])
        type_ = pointers.type_of(target.result)
        if type_.opcode in (Op.TypeImage, Op.TypeSampledImage):
            return self._texel(body, at, op, operand, target.result, instruction.operands[operand + 1])

        storage = type_.operands[1]
        if storage != StorageClass.Workgroup and storage not in _GLOBAL:
            return None
        pointer = pointers.resolve(target.result)
        slot = self._slot(pointer)
        if slot in self._bindings and self._bindings[slot].kind == "uniform buffer":
            return None
        explicit, member = (pointer.explicit, pointer.member) if pointer else (False, (0, 0))
        accessed = type_.operands[2] if type_.opcode == Op.TypePointer else self._accessed_type(instruction)
        size, rows = pointers.extent(accessed, explicit, member).size, None
        leaves = tuple(pointers.leaves(accessed, explicit, member)) if size <= _LARGEST_SPLIT else ()
        if instruction.opcode in _MATRIX_LOADS | _MATRIX_STORES:
            (size, rows), leaves = self._rows(instruction, size), ()
        space: Space = "shared" if storage == StorageClass.Workgroup else "global"
        name = self._name(pointer, space)
        return Site(body, at, op, space, name, size, pointer, operand, slot, rows=rows, leaves=leaves)

    def _texel(self, body: Body, at: int, op: Operation, operand: int, image: int, coordinate: int) -> Site:
        opcode, pointer = body.code[at].opcode, self.pointers.resolve(image)
        slot = self._slot(pointer)
        size, strides = self._memory.texels(slot) if slot else (4, ())
        if opcode in _SAMPLES:
            size, strides = size * (_GATHERED if "Gather" in grammar.name(opcode) else 1), ()
        place: dict[str, Any] = {"slot": slot, "coordinate": coordinate, "strides": strides}
        return Site(body, at, op, "global", self._name(pointer, "global"), size, pointer, operand, **place)

    def _accessed_type(self, instruction: Instruction) -> int:
        """For a pointer without a type."""
        value = instruction.operands[-1 if instruction.opcode == Op.AtomicStore else 1]
        return instruction.type or self._module.definitions[value].type

    def _rows(self, instruction: Instruction, unit: int) -> tuple[int, Rows]:
        matrix = self._module.definitions[self._accessed_type(instruction)]
        scope, rows, columns = map(self._constants.scalar, matrix.operands[2:5])
        layout = stride = 0
        if instruction.opcode in (Op.CooperativeMatrixLoadKHR, Op.CooperativeMatrixStoreKHR):
            layout, stride = (*instruction.operands[3 if instruction.type else 2 :], 0)[:2]
            layout = self._constants.scalar(layout)
        if layout == 1:  # column-major
            rows, columns = columns, rows
        known = layout in (0, 1) and scope == Scope.Subgroup
        return columns * self.pointers.extent(matrix.operands[1], True).size, Rows(rows, stride * known, unit, scope)

    def _slot(self, pointer: Pointer | None) -> Slot | None:
        return slot_of(self._module, pointer.root) if pointer else None

    def _name(self, pointer: Pointer | None, space: Space) -> str:
        if not pointer:
            return f"{space} memory, by a variable pointer"
        if (slot := self._slot(pointer)) in self._bindings:
            return self._bindings[slot].title
        names = self._module.names
        if space == "shared":
            # Without a name, a decompiler calls it this.
            return f"shared {names.get(pointer.root) or f'_{pointer.root}'}"
        block = names.get(self.pointers.type_of(pointer.root).operands[2])
        return f"device address ({block})" if block else "device address"


def _uses(instruction: Instruction) -> Iterator[tuple[Operation, int]]:
    """What it does to memory, and through which operand."""
    opcode = instruction.opcode
    if opcode in (Op.Load, Op.AtomicLoad, *_FETCHES) or opcode in _SAMPLES or opcode in _MATRIX_LOADS:
        yield "load", 2
    elif opcode in (Op.Store, Op.AtomicStore, Op.ImageWrite) or opcode in _MATRIX_STORES:
        yield "store", 0
    elif opcode in ATOMICS and instruction.type:
        yield "atomic", 2
    elif opcode == Op.CopyMemory:
        yield "load", 1
        yield "store", 0
