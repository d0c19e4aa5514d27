"""Turns a setting into dispatches, or rejects it for what can be told without a device."""

import math
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache

from msgspec import structs

from vkpulse.errors import VkpulseError
from vkpulse.features.bench.plan import Variant
from vkpulse.features.tune.screening import Screened, screened
from vkpulse.features.tune.space import AXES, SUBGROUP, Setting, Space
from vkpulse.features.tune.trial import Candidate, RejectedError
from vkpulse.features.tune.workgroups import with_workgroup_size
from vkpulse.gpu.description import Dispatch
from vkpulse.gpu.validity import fitted, misfits
from vkpulse.shaders.scalars import encode
from vkpulse.spirv.constants import Constants
from vkpulse.spirv.interface import Interface, reflector
from vkpulse.spirv.layouts import Layouts
from vkpulse.spirv.module import DAMAGE, Module, SpirvError
from vkpulse.spirv.opcodes import Op, StorageClass
from vkpulse.spirv.parser import read_declarations
from vkpulse.text import clipped

Compiler = Callable[[dict[str, str]], Variant]  # from values of macros

_LARGEST_PRIVATE = 16 << 10  # bytes in one variable of an invocation's own, unless the original has more
_LONGEST_DETAIL = 300
_KEPT_MODULES = 16


class Builder:
    """Several threads may use it. With `robust`, accesses beyond a buffer are left to the device's checks."""

    def __init__(self, space: Space, compiler: Compiler | None, *, robust: bool) -> None:
        self._space, self._compiler, self._robust = space, compiler, robust
        self._originals = [each.dispatch for each in space.snapshots]
        first = self._originals[0]
        self.has_original = space.code == first.code and not space.derived  # among the settings
        self._declarations = lru_cache(_KEPT_MODULES)(read_declarations)
        self._reflector = lru_cache(_KEPT_MODULES)(reflector)
        self._most_private = max(_LARGEST_PRIVATE, _private_bytes(self._declarations(first.code), first.specialization))
        self._matrices = _matrix_shapes(self._declarations(first.code), first.specialization)
        self._compiled = lru_cache(_KEPT_MODULES)(self._compile)
        self._screened = lru_cache(_KEPT_MODULES)(self._screen)

    def original(self) -> Candidate:
        for snapshot in self._space.snapshots:
            self._require_fit(snapshot.dispatch, snapshot.dispatch, snapshot.interface)
        return Candidate(self._originals, self._screened(self._originals[0].code, self._originals[0].entry_point))

    def candidate(self, setting: Setting, follows: Mapping[str, int], name: str) -> Candidate:
        space = self._space
        names, entry_point = space.names(setting, 0), space.interface.entry_point
        assert names
        try:
            code, specialization = self._compiled(tuple((each, setting.get(each)) for each in space.defines))
            ids = {own.name: own.key for own in space.parameters if own.kind == "constant"}
            ids |= {own: constant.id for own, (constant, _) in space.derived.items()}
            types = {own: space.interface.constants[id_].type for own, id_ in ids.items()}
            specialization = specialization | {id_: encode(names[own], types[own], 1, own) for own, id_ in ids.items()}
            interface = self._reflector(code, entry_point)(specialization)
        except VkpulseError as error:
            raise RejectedError("invalid", clipped(str(error), _LONGEST_DETAIL).rstrip(".")) from None
        self._require_valid(self._declarations(code), specialization)
        guarded = self._screened(code, entry_point)

        if resizes := any(each.kind == "workgroup" for each in space.parameters):
            size = names[AXES[0]], names[AXES[1]], names[AXES[2]]
            interface, code = replace(interface, workgroup_size=size), with_workgroup_size(code, entry_point, size)
            guarded = replace(guarded, code=with_workgroup_size(guarded.code, entry_point, size))
        dispatches = []
        for case, original in enumerate(self._originals):
            flags = [each for each in original.stage_flags if not names[SUBGROUP] or "VARYING" not in each]
            own = structs.replace(
                fitted(original, interface),
                name=name,
                code=code,
                entry_point=entry_point,
                specialization=specialization,
                subgroup_size=names[SUBGROUP],
                stage_flags=flags,
            )
            self._require_fit(own, original, interface)
            if not (groups := space.groups(setting, case, own.workgroup_size, follows)):
                raise RejectedError("invalid", "its grid is empty, or cannot be worked out")
            dispatches.append(own := structs.replace(own, groups=groups))
            if resizes and (_invocations(own) != _invocations(original) or any(own.base_group)):
                raise RejectedError("invalid", "its workgroups cannot make up the same invocations as the original's")
        return Candidate(dispatches, guarded)

    def _require_valid(self, module: Module, specialization: Mapping[int, bytes]) -> None:
        """No limit of the device tells these."""
        if not _matrix_shapes(module, specialization) <= self._matrices:
            raise RejectedError("unsupported", "it changes the shape of a cooperative matrix")
        if _private_bytes(module, specialization) > self._most_private:
            raise RejectedError("too-large", f"an invocation has an array of over {self._most_private:,} bytes")

    def _compile(self, defines: tuple[tuple[str, str | None], ...]) -> tuple[bytes, dict[int, bytes]]:
        if not self._compiler or not defines:
            return self._space.code, self._space.specialization
        variant = self._compiler({name: value for name, value in defines if value is not None})
        return variant.code, variant.specialization

    def _screen(self, code: bytes, entry_point: str) -> Screened:
        taken = {each.slot for dispatch in self._originals for each in dispatch.bindings}
        try:
            return screened(code, entry_point, taken, robust=self._robust)
        except SpirvError as error:
            raise RejectedError("invalid", f"it cannot be screened, since {error}".rstrip(".")) from None

    def _require_fit(self, dispatch: Dispatch, original: Dispatch, interface: Interface) -> None:
        """The screen takes declared lengths on trust, and sees poison in what the original does not read."""
        for misfit in misfits(dispatch, interface):
            raise RejectedError("invalid", misfit)
        bound = {each.slot: each for each in original.bindings}
        for used in interface.bindings:
            binding = bound[used.slot]
            sizes = [each.size for each in binding.descriptors.values() if each.resource] or [len(binding.data)]
            if used.read and not binding.read:
                raise RejectedError("wrong", f"it reads {used.title}, which the original does not")
            if not (binding.descriptors or binding.data) or used.count > binding.count:
                raise RejectedError("out-of-bounds", f"{used.title} has fewer descriptors than it declares")
            needed = max((leaf.end for leaf in used.layout.leaves()), default=0) if used.layout else 0
            if needed > min(sizes) and not self._robust:
                raise RejectedError("out-of-bounds", f"{used.title} is declared larger than the range that is bound")


def _invocations(dispatch: Dispatch) -> list[int]:
    return [math.prod(pair) for pair in zip(dispatch.groups, dispatch.workgroup_size, strict=True)]


def _matrix_shapes(module: Module, specialization: Mapping[int, bytes]) -> set[tuple[int, ...]]:
    """Of cooperative matrices: the scope, rows, columns and use of each."""
    constants = Constants(module, specialization)
    matrices = (each.operands for each in module.globals if each.opcode == Op.TypeCooperativeMatrixKHR)
    try:
        return {tuple(map(constants.scalar, operands[2:])) for operands in matrices}
    except DAMAGE:
        raise RejectedError("invalid", "the shape of a cooperative matrix cannot be worked out") from None


def _private_bytes(module: Module, specialization: Mapping[int, bytes]) -> int:
    """Of the largest variable. Drivers put those on a stack, whose size no limit tells."""
    constants, sizes = Constants(module, specialization), [0]
    layouts = Layouts(module, constants)
    for opcode, operands in module.types.values():
        if opcode == Op.TypePointer and operands[0] in (StorageClass.Function, StorageClass.Private):
            count, type_, size = 1, operands[1], 4
            with suppress(*DAMAGE):  # a cooperative matrix has no known size
                while module.types[type_].opcode == Op.TypeArray:
                    type_, length = module.types[type_].operands
                    count *= constants.scalar(length)
                size = layouts.type(type_).itemsize
            sizes.append(count * size)
    return max(sizes)
