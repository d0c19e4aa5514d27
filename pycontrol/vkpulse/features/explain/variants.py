"""Throw-away variants in which one access is ideal. Their times show what a cure could win; their results are not used.

None can reach outside its memory. A padded array keeps every value where the shader expects it. A redirected access
goes to a scratch buffer or its own shared array at an index that wraps, and is only made if its data steers no address
and no branch.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

from vkpulse.features.explain import patterns
from vkpulse.features.explain.accesses import Traffic
from vkpulse.features.explain.kernel import Kernel
from vkpulse.features.explain.probes import weighted_sum
from vkpulse.features.lines.probes.editor import Code, Editor, Order
from vkpulse.spirv import grammar
from vkpulse.spirv.opcodes import BuiltIn, Op, StorageClass
from vkpulse.spirv.pointers import ACCESS_CHAINS, Pointer

_PLAIN = (Op.TypeInt, Op.TypeFloat, Op.TypeVector)
_POINTER_ARITHMETIC = grammar.named("PtrAccessChain")
_LARGEST_ELEMENT = 32  # bytes
_STEP = 1024  # elements; the scratch buffer holds a multiple


class Variant(NamedTuple):
    code: bytes
    scratch_bytes: int = 0  # of a storage buffer at the kernel's spare slot
    more_shared_bytes: int = 0


class Padding(NamedTuple):
    """One unused element after every `period` of the innermost array."""

    period: int
    by_rows: bool  # the period is the length of the rows in an array of arrays
    transposed: bool = False  # the first and the last index change places instead


class Region(NamedTuple):
    """Of a variant's scratch buffer."""

    sites: Sequence[int]
    size: int


def redirected(original: Kernel, *regions: Region) -> Variant | None:
    """The lanes of each region's sites go side by side through its bytes, each lane to an element of its own."""
    numbers = [(number, index) for index, region in enumerate(regions) for number in region.sites]
    # Where data goes inside a function that an instruction calls back is not followed.
    if original.shader.callback_functions or not all(_can_redirect(original, number) for number, _ in numbers):
        return None
    kernel, slot = original.copy(), original.spare_slot
    editor, dispatch = Editor(kernel.shader.module, kernel.shader.entry), kernel.dispatch
    sizes = [-(-max(each.size, 1) // (_STEP * _LARGEST_ELEMENT)) * _STEP * _LARGEST_ELEMENT for each in regions]
    start = editor.before(kernel.shader.main, 0, Order.WAIT)
    first = start.by(Op.IMul, start.workgroup_index(), math.prod(dispatch.workgroup_size))
    invocation = start.uint(Op.IAdd, first, start.scalar_built_in(BuiltIn.LocalInvocationIndex))

    buffers: dict[int, int] = {}
    positions: dict[tuple[int, int, str], int] = {}
    for number, region in numbers:
        site = kernel.sites[number]
        assert site.pointer
        type_, stride = site.pointer.type, 1 << (site.size - 1).bit_length()
        length, base, key = sizes[region] // stride, sum(sizes[:region]) // stride, (region, type_, site.op)
        if type_ not in buffers:
            buffers[type_] = editor.storage_buffer(slot, type_, stride)
        if key not in positions:
            positions[key] = editor.private()
            start.store(positions[key], start.by(Op.UMod, invocation, length))
        code = editor.before(site.body, site.at, Order.COUNT)
        position = code.load(positions[key])
        # With a step of 0, a compiler would take the access out of its loop.
        step = math.prod((*dispatch.groups, *dispatch.workgroup_size)) % length or _STEP // 2
        onward = code.by(Op.IAdd, position, step)
        code.store(positions[key], code.smaller(onward, code.by(Op.ISub, onward, length)))
        operands = list(site.instruction.operands)
        index = _after_indices(code, kernel, site.pointer, code.by(Op.IAdd, position, base))
        operands[site.operand] = code.in_buffer(buffers[type_], type_, index)
        # What follows promises things about the old pointer.
        site.instruction.operands = tuple(operands[: {Op.Load: 3, Op.Store: 2}.get(site.instruction.opcode)])
    return Variant(editor.finish(), sum(sizes))


def spread_in_shared_memory(original: Kernel, numbers: Sequence[int], lanes: int) -> Variant | None:
    """These sites' lanes go to neighbouring elements of their array. None if it has fewer than `lanes` in a row."""
    kernel = original.copy()
    module = kernel.shader.module
    editor = Editor(module, kernel.shader.entry)
    for number in numbers:
        site = kernel.sites[number]
        if not site.pointer or kernel.shader.callback_functions or original.steers(original.sites[number]):
            return None
        lengths, innermost = _dimensions(kernel, site.pointer.root)
        if not lengths or lengths[-1] < lanes or module.definitions[innermost].operands[1] != site.pointer.type:
            return None
        code = editor.before(site.body, site.at, Order.COUNT)
        lane = code.by(Op.UMod, code.scalar_built_in(BuiltIn.LocalInvocationIndex), lengths[-1])
        indices = *[editor.number(0)] * (len(lengths) - 1), _after_indices(code, kernel, site.pointer, lane)
        operands = list(site.instruction.operands)
        pointer = module.definitions[operands[site.operand]].type
        operands[site.operand] = code.typed(Op.AccessChain, pointer, site.pointer.root, *indices)
        site.instruction.operands = tuple(operands)
    return Variant(editor.finish())


def _after_indices(code: Code, kernel: Kernel, pointer: Pointer, position: int) -> int:
    """`position`, in a form that needs the old indices. Else the work behind them would go, and count as the gain."""
    width = code.built_in(BuiltIn.NumWorkgroups)[0]
    ones = code.by(Op.BitwiseXor, width, kernel.dispatch.groups[0] ^ 0xFFFFFFFF)  # which no compiler can know
    indices = code.editor.number(0)
    if pointer.storage == StorageClass.PhysicalStorageBuffer:
        indices = code.uint(Op.CompositeExtract, code.typed(Op.Bitcast, code.editor.uvec2, pointer.root), 0)
    indices = weighted_sum(
        code, kernel.pointers, indices, tuple((id_, 1) for id_, _ in pointer.descriptor + pointer.terms)
    )
    return code.smaller(position, code.uint(Op.BitwiseOr, indices, ones))


def _can_redirect(kernel: Kernel, number: int) -> bool:
    site = kernel.sites[number]
    if not site.pointer or site.space != "global" or site.rows or site.strides is not None:
        return False
    is_plain = kernel.shader.module.definitions[site.pointer.type].opcode in _PLAIN and site.size <= _LARGEST_ELEMENT
    return is_plain and site.instruction.opcode != Op.CopyMemory and not kernel.steers(site)


def find_padding(kernel: Kernel, variable: int, traffic: Sequence[Traffic], banks: int) -> Padding | None:
    """One that would remove most of the recorded conflicts. `traffic` is all of the variable's."""
    lengths, element = _dimensions(kernel, variable)
    recorded = [(each, each.addresses) for each in traffic if each.addresses is not None and each.passes]
    if not lengths or not recorded:
        return None
    size = kernel.pointers.stride(element, explicit=False)
    periods = {lengths[-1]}
    if len(lengths) == 1:
        strides = (patterns.usual_stride(addresses) or 0 for _, addresses in recorded)
        periods = {period // size for period in (*strides, banks * patterns.BANK_BYTES) if period >= 8 * size}

    def conflicts(padding: Padding) -> float:
        total = 0.0
        for each, addresses in recorded:
            if padding.transposed:
                moved = patterns.transposed(addresses, lengths, size)
            else:
                moved = patterns.padded(addresses, padding.period * size, size)
            passes = patterns.bank_passes(moved, each.site.size, banks)
            total += (passes.needed - passes.fewest) * each.requests / len(addresses)
        return total

    paddings = [Padding(period, len(lengths) > 1) for period in sorted(periods, reverse=True)]
    paddings += [Padding(lengths[-1], True, transposed=True)] * (len(lengths) > 1)
    left = {each: conflicts(each) for each in paddings}
    best = min(left, key=left.__getitem__, default=None)
    before = sum(each.merged_passes - each.merged_fewest for each, _ in recorded)
    return best if best and left[best] <= before / 2 else None


def with_padding(original: Kernel, variable: int, padding: Padding) -> Variant | None:
    """None unless every use of the variable picks one element of it."""
    kernel = original.copy()
    module, (lengths, innermost) = kernel.shader.module, _dimensions(kernel, variable)
    code = [(body, at, each) for body in kernel.shader.bodies.values() for at, each in enumerate(body.code)]
    uses = [use for use in code if variable in grammar.used_ids(use[2].opcode, use[2].operands)]
    if (
        any(each.opcode not in ACCESS_CHAINS or len(each.operands) < 3 + len(lengths) for _, _, each in uses)
        or any(each.opcode in _POINTER_ARITHMETIC for _, _, each in code)
        or any(site.rows and site.space == "shared" for site in kernel.sites)
        or kernel.shader.callback_functions
        or len(module.definitions[variable].operands) > 3  # it has an initial value
    ):
        return None
    editor, added = Editor(module, kernel.shader.entry), 0 if padding.transposed else lengths[-1] // padding.period
    order = [len(lengths) - 1, *range(1, len(lengths) - 1), 0] if padding.transposed else range(len(lengths))
    lengths = [lengths[axis] for axis in order]
    type_ = module.definitions[innermost].operands[1]
    for length in reversed([*lengths[:-1], lengths[-1] + added]):
        type_ = editor.type(Op.TypeArray, type_, editor.number(length))
    padded = editor.variable(StorageClass.Workgroup, type_)
    for body, at, chain in uses:
        indices = chain.operands[3:]
        index, *further = *(indices[axis] for axis in order), *indices[len(order) :]
        if not padding.by_rows:
            before = editor.before(body, at, Order.COUNT)
            if (old := kernel.pointers.type_of(index)).result != editor.uint:
                index = before.uint(Op.Bitcast if old.operands[1] == 32 else Op.SConvert, index)
            index = before.uint(Op.IAdd, index, before.by(Op.UDiv, index, padding.period))
        chain.operands = (*chain.operands[:2], padded, index, *further)
    more = math.prod(lengths[:-1]) * added * kernel.pointers.stride(innermost, explicit=False)
    return Variant(editor.finish(), more_shared_bytes=more)


def _dimensions(kernel: Kernel, variable: int) -> tuple[list[int], int]:
    """The lengths of a variable's nested arrays, the outermost first, and the innermost one's type."""
    definitions = kernel.shader.module.definitions
    type_, lengths, innermost = definitions[kernel.pointers.type_of(variable).operands[2]], [], 0
    while type_.opcode == Op.TypeArray:
        lengths.append(kernel.constants.scalar(type_.operands[2]))
        innermost, type_ = type_.result, definitions[type_.operands[1]]
    return lengths, innermost
