"""Probes that record the addresses which a kernel really uses.

Their memory holds, in 32-bit words:

    for each recorded block      how many records were asked for
    for each array of            where each descriptor's range starts in the MemoryMap
      descriptors
    for bindings and for device  a bit for each sector that was read, then one for each that was written
      addresses
    for each recorded block      its records: a key for the subgroup, then a column of lanes for each address

A record is one run of a block by one subgroup. It holds addresses inverted, so that 0 is a lane that sat out.
"""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from vkpulse.features.explain.memory import MemoryMap
from vkpulse.features.explain.patterns import INACTIVE
from vkpulse.features.explain.results import SECTOR
from vkpulse.features.explain.sites import Site
from vkpulse.features.lines.probes.editor import Code, Editor, Order, Slot
from vkpulse.features.lines.probes.output import Lanes, Words, allow_addresses, scattered_workgroup
from vkpulse.features.lines.probes.shader import Shader
from vkpulse.gpu.outputs import Array
from vkpulse.spirv.opcodes import BuiltIn, Op, StorageClass
from vkpulse.spirv.pointers import Pointers, Terms
from vkpulse.trace.tables import Ints

LONGEST_MARKED = 30 * SECTOR  # bytes of one access, whose sectors must fit one word wherever it starts

_ALL = 0xFFFFFFFF
_RECORDED_WORDS = 1 << 20
_FEWEST_RECORDS = 64
_BYTES_A_WORD = 32 * SECTOR  # of a bitmap


class Subgroups(NamedTuple):
    """Bounds on their size, which some drivers choose for each shader."""

    narrowest: int
    widest: int


class Records(NamedTuple):
    """Of one block."""

    subgroups: Ints  # a key for each record
    addresses: dict[int, Ints]  # by the site's number: a row for each record
    complete: bool


@dataclass
class _Block:
    columns: dict[int, range] = field(default_factory=dict)  # by the site's number
    visits: int = 0
    capacity: int = 0
    start: int = 0

    @property
    def width(self) -> int:
        return sum(map(len, self.columns.values()))


class AddressPlan:
    """Where the probes of the chosen sites write. Where all would take too much room, a sample of workgroups does."""

    def __init__(
        self,
        sites: Mapping[int, Site],
        visits: Mapping[int, int],
        memory: MemoryMap,
        subgroups: Subgroups | None,
        marking: float,
    ) -> None:
        """`sites` are by number. Without `subgroups`, only the footprint is taken.

        `marking` is the share of the workgroups that add to the footprint.
        """
        self.memory, self.subgroups, self.marking, self.numbers = memory, subgroups, marking, sorted(sites)
        self.blocks: dict[int, _Block] = {}
        for number in self.numbers if subgroups else ():
            site = sites[number]
            if not site.is_tiled or site.op == "atomic":
                block = self.blocks.setdefault(site.label, _Block(visits=visits[site.label]))
                block.columns[number] = range(block.width, block.width + self.pieces(site))
        self.words = len(self.blocks) + 1

        arrays = {site.slot for site in sites.values() if site.slot and site.pointer and site.pointer.descriptor}
        self.tables = {slot: self._take(len(memory.descriptors(slot)) + 1) for slot in sorted(arrays)}
        # One more word each, for an access that starts in the last.
        self._bitmap_words = [size // _BYTES_A_WORD + 1 for size in (memory.bound_bytes, memory.addressed_bytes)]
        self.bitmaps = [(self._take(words), self._take(words)) for words in self._bitmap_words]

        left = _RECORDED_WORDS
        by_need = sorted(self.blocks.values(), key=lambda block: block.visits * self.stride(block))
        for done, block in enumerate(by_need):
            affordable = max(left, 0) // (len(by_need) - done) // self.stride(block)
            block.capacity = min(block.visits, max(affordable, _FEWEST_RECORDS))
            block.start = self._take(block.capacity * self.stride(block))
            left -= block.capacity * self.stride(block)

    def pieces(self, site: Site) -> int:
        """The addresses that each lane gives. The lanes share out the rows of a matrix."""
        return -(-site.rows.number // (self.subgroups.narrowest if self.subgroups else 1)) if site.rows else 1

    def stride(self, block: _Block) -> int:
        assert self.subgroups
        return 1 + block.width * self.subgroups.widest

    def content(self) -> Array:
        words = np.zeros(self.words, "<u4")
        for slot, start in self.tables.items():
            starts = [self.memory.start(each) for each in self.memory.descriptors(slot)]
            words[start : start + len(starts)] = starts
        return words.view(np.uint8)

    def footprint(self, content: Array) -> tuple[int, int, int]:
        """The bytes of the sectors that were read, written, and either."""
        words, sums = content.view("<u4"), np.zeros(3, np.int64)
        for starts, length in zip(self.bitmaps, self._bitmap_words, strict=True):
            read, written = (words[start : start + length] for start in starts)
            sums += [
                np.count_nonzero(np.unpackbits(each[each != 0].view(np.uint8)))
                for each in (read, written, read | written)
            ]
        first, second, either = (SECTOR * sums).tolist()
        return first, second, either

    def records(self, content: Array) -> list[Records]:
        words, found = content.view("<u4"), []
        for counter, block in enumerate(self.blocks.values()):
            if count := min(int(words[counter]), block.capacity):
                rows = words[block.start : block.start + count * self.stride(block)].reshape(count, -1)
                cells = rows[:, 1:].reshape(count, block.width, -1)
                addresses = np.where(cells == 0, INACTIVE, (~cells).astype(np.int64))
                by_site = {n: addresses[:, at.start : at.stop].reshape(count, -1) for n, at in block.columns.items()}
                found.append(Records(rows[:, 0], by_site, block.capacity == block.visits))
        return found

    def _take(self, words: int) -> int:
        self.words += words
        return self.words - words


def with_address_probes(
    shader: Shader, pointers: Pointers, sites: Sequence[Site], plan: AddressPlan, slot: Slot
) -> bytes:
    """Changes `shader`, whose sites these are."""
    return _Probes(shader, pointers, plan, slot).insert(sites)


def weighted_sum(code: Code, pointers: Pointers, total: int, terms: Terms) -> int:
    for index, stride in terms:
        word = _word(code, index, pointers.type_of(index).operands[1])
        total = code.uint(Op.IAdd, total, code.by(Op.IMul, word, stride))
    return total


def _word(code: Code, integer: int, bits: int) -> int:
    """An index counts as signed, whatever its type."""
    return integer if bits == 32 else code.uint(Op.SConvert, integer)


class _Probes:
    def __init__(self, shader: Shader, pointers: Pointers, plan: AddressPlan, slot: Slot) -> None:
        self._pointers, self._plan = pointers, plan
        self._editor = editor = Editor(shader.module, shader.entry)
        self._lanes, self._words = Lanes(editor, bool(plan.subgroups)), Words(editor, slot)
        self._record = editor.private()  # this lane's word in the first column of the latest record, or 0
        self._markers: dict[bool, int] = {}

    def insert(self, sites: Sequence[Site]) -> bytes:
        plan, number_of = self._plan, self._editor.number
        counters = {label: counter for counter, label in enumerate(plan.blocks)}
        records: dict[int, int] = {}
        for number in plan.numbers:
            site = sites[number]
            code = self._editor.before(site.body, site.at, Order.COUNT)
            addresses = self._addresses(code, site)
            if (block := plan.blocks.get(site.label)) and number in block.columns:
                if site.label not in records:
                    # Aim lower than the capacity, since the sampled workgroups may do more than their part.
                    limit = _ALL if block.capacity == block.visits else _ALL * block.capacity // (2 * block.visits)
                    fields = counters[site.label], limit, block.capacity, block.start, plan.stride(block)
                    code.call(self._begin_record, *map(number_of, fields))
                    records[site.label] = code.load(self._record)
                assert plan.subgroups
                for column, address in zip(block.columns[number], addresses, strict=True):
                    code.call(self._write, records[site.label], number_of(column * plan.subgroups.widest), address)
            if site.space == "global":
                self._mark(code, site, addresses)
        return self._editor.finish()

    def _addresses(self, code: Code, site: Site) -> list[int]:
        pointer, editor, memory = site.pointer, self._editor, self._plan.memory
        assert pointer
        address = self._sum(code, editor.number(pointer.offset & _ALL), pointer.terms)
        if pointer.storage == StorageClass.PhysicalStorageBuffer:
            allow_addresses(editor)
            low = code.uint(Op.CompositeExtract, code.typed(Op.Bitcast, editor.uvec2, pointer.root), 0)
            address = code.uint(Op.IAdd, address, low)
        elif site.slot and pointer.descriptor:
            last = editor.number(len(memory.descriptors(site.slot)))
            index = code.smaller(self._sum(code, editor.number(0), pointer.descriptor), last)
            address = code.uint(Op.IAdd, address, self._words.cached_load(code, index, self._plan.tables[site.slot]))
        elif site.slot and (descriptors := memory.descriptors(site.slot)):
            address = code.by(Op.IAdd, address, memory.start(descriptors[0]))

        if site.strides:
            address = code.uint(Op.IAdd, address, self._texel_offset(code, site))
        if not site.rows:
            return [address]
        step = self._plan.subgroups.narrowest if self._plan.subgroups else 1
        stride, last = self._sum(code, editor.number(0), ((site.rows.stride, site.rows.unit),)), site.rows.number - 1
        lane = code.scalar_built_in(BuiltIn.SubgroupLocalInvocationId) if self._plan.subgroups else editor.number(0)
        rows = (code.smaller(code.by(Op.IAdd, lane, first), editor.number(last)) for first in range(0, last + 1, step))
        return [code.uint(Op.IAdd, address, code.uint(Op.IMul, row, stride)) for row in rows]

    def _sum(self, code: Code, total: int, terms: Terms) -> int:
        return weighted_sum(code, self._pointers, total, terms)

    def _texel_offset(self, code: Code, site: Site) -> int:
        editor, type_ = self._editor, self._pointers.type_of(site.coordinate)
        assert site.strides
        offset = editor.number(0)
        if type_.opcode != Op.TypeVector:
            return self._sum(code, offset, ((site.coordinate, site.strides[0]),))
        for axis, stride in enumerate(site.strides[: type_.operands[2]]):
            part = code.typed(Op.CompositeExtract, type_.operands[1], site.coordinate, axis)
            part = _word(code, part, editor.module.definitions[type_.operands[1]].operands[1])
            offset = code.uint(Op.IAdd, offset, code.by(Op.IMul, part, stride))
        # Filters often reach past an image's edge, which must not add another resource's sectors to the footprint.
        size = max(each.size for each in self._plan.memory.resources(site.slot))
        return code.smaller(offset, editor.number(min(size - site.size, _ALL)))

    def _mark(self, code: Code, site: Site, addresses: Sequence[int]) -> None:
        plan, number = self._plan, self._editor.number
        by_address = site.slot is None
        mask = (plan.memory.addressed_bytes if by_address else plan.memory.bound_bytes) - 1
        read, written = plan.bitmaps[by_address]
        wide = site.size > 4 or site.size == 3
        for address in addresses:
            within = code.by(Op.BitwiseAnd, address, mask)
            for bitmap in {"load": [read], "store": [written], "atomic": [read, written]}[site.op]:
                code.call(self._marker(wide), number(bitmap), within, number(min(site.size, LONGEST_MARKED) - 1))

    def _marker(self, wide: bool) -> int:
        """A function that sets the bits of an access. Only a wide one can reach into the next sector."""
        if wide not in self._markers:
            one = self._editor.number(1)
            with self._editor.function(parameters=3) as code, self._if_marking(code):
                bitmap, address, reach = code.parameters
                sector = code.by(Op.UDiv, address, SECTOR)
                word, shift = code.uint(Op.IAdd, bitmap, code.by(Op.UDiv, sector, 32)), code.by(Op.UMod, sector, 32)
                further = code.by(Op.UDiv, code.uint(Op.IAdd, code.by(Op.UMod, address, SECTOR), reach), SECTOR)
                bits = code.by(Op.ISub, code.uint(Op.ShiftLeftLogical, self._editor.number(2), further), 1)
                self._set(code, word, 0, code.uint(Op.ShiftLeftLogical, bits if wide else one, shift))
                if wide:  # in two steps, since a shift by 32 is undefined
                    rest = code.uint(Op.ISub, self._editor.number(31), shift)
                    self._set(code, word, 1, code.uint(Op.ShiftRightLogical, code.by(Op.UDiv, bits, 2), rest))
            self._markers[wide] = code.id
        return self._markers[wide]

    def _if_marking(self, code: Code) -> AbstractContextManager[None]:
        if self._plan.marking >= 1:
            return nullcontext()
        limit = self._editor.number(int(_ALL * self._plan.marking))
        return code.when(code.test(Op.ULessThanEqual, scattered_workgroup(code), limit))

    def _set(self, code: Code, base: int, word: int, bits: int) -> None:
        """Most bits are set already, and a load is far cheaper than an atomic."""
        missing = code.uint(Op.BitwiseAnd, bits, code.uint(Op.Not, self._words.cached_load(code, base, word)))
        with code.when(code.nonzero(missing)):
            self._words.atomic(code, Op.AtomicOr, base, word, bits)

    @cached_property
    def _begin_record(self) -> int:
        number, lanes = self._editor.number, self._lanes
        assert self._plan.subgroups
        with self._editor.function(parameters=5) as code:
            counter, limit, capacity, start, stride = code.parameters
            code.store(self._record, number(0))
            workgroup = scattered_workgroup(code)
            with code.when(code.test(Op.ULessThanEqual, workgroup, limit)):
                # Every lane takes part in the atomic, since lanes that branch apart need not meet again.
                first = lanes.first(code)
                taken = self._words.atomic(code, Op.AtomicIAdd, counter, 0, code.only_if(first))
                index = lanes.most(code, code.only_if(first, taken))
                with code.when(code.test(Op.ULessThan, index, capacity)):
                    base = code.uint(Op.IAdd, start, code.uint(Op.IMul, index, stride))
                    self._words.store(
                        code, base, 0, code.uint(Op.IAdd, workgroup, code.scalar_built_in(BuiltIn.SubgroupId))
                    )
                    lane = code.scalar_built_in(BuiltIn.SubgroupLocalInvocationId)
                    lane = code.smaller(lane, number(self._plan.subgroups.widest - 1))
                    code.store(self._record, code.uint(Op.IAdd, base, code.by(Op.IAdd, lane, 1)))
        return code.id

    @cached_property
    def _write(self) -> int:
        with self._editor.function(parameters=3) as code:
            record, column, address = code.parameters
            with code.when(code.nonzero(record)):
                self._words.store(code, code.uint(Op.IAdd, record, column), 0, code.uint(Op.Not, address))
        return code.id
