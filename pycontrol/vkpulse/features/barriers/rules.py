"""Vulkan's stage and access masks, and what each half of a barrier covers.

The bits are those of synchronization2, which include the older ones. Where a rule is left out, as for the order of the
graphics stages, a barrier covers less here than it does on a GPU, so the check only keeps more of them.
"""

from functools import cache, reduce
from operator import or_
from typing import NamedTuple

import numpy as np

from vkpulse.trace.tables import Bools, Ints

# Stages.
TOP_OF_PIPE, DRAW_INDIRECT, COMPUTE_SHADER, TRANSFER = 0x1, 0x2, 0x800, 0x1000
BOTTOM_OF_PIPE, HOST, ALL_GRAPHICS, ALL_COMMANDS = 0x2000, 0x4000, 0x8000, 0x10000
COPY, RESOLVE, BLIT, CLEAR = 1 << 32, 1 << 33, 1 << 34, 1 << 35
NO_STAGE = 1 << 62  # where a layout transition happens, which only a mask for all commands reaches

_ALL_BITS = (1 << 63) - 1
_ALL_STAGES = _ALL_BITS & ~HOST
_TRANSFERS = COPY | RESOLVE | BLIT | CLEAR
_UNTRACKED_STAGES = _ALL_STAGES & ~(COMPUTE_SHADER | _TRANSFERS)

# Accesses.
INDIRECT_COMMAND_READ, UNIFORM_READ, SHADER_READ, SHADER_WRITE = 0x1, 0x8, 0x20, 0x40
TRANSFER_READ, TRANSFER_WRITE, HOST_READ, MEMORY_READ, MEMORY_WRITE = 0x800, 0x1000, 0x2000, 0x8000, 0x10000
SAMPLED_READ, STORAGE_READ, STORAGE_WRITE = 1 << 32, 1 << 33, 1 << 34

_ATTACHMENT_WRITES, _HOST_WRITE = 0x100 | 0x400, 0x4000
_WRITES = SHADER_WRITE | STORAGE_WRITE | TRANSFER_WRITE | _ATTACHMENT_WRITES | _HOST_WRITE | MEMORY_WRITE
_READS = INDIRECT_COMMAND_READ | UNIFORM_READ | SHADER_READ | SAMPLED_READ | STORAGE_READ | TRANSFER_READ | HOST_READ

_STAGE_NAMES = {DRAW_INDIRECT: "DRAW_INDIRECT", COMPUTE_SHADER: "COMPUTE_SHADER", TRANSFER: "TRANSFER", HOST: "HOST"}
_ACCESS_NAMES = {
    INDIRECT_COMMAND_READ: "INDIRECT_COMMAND_READ",
    UNIFORM_READ: "UNIFORM_READ",
    SHADER_READ: "SHADER_READ",
    SHADER_WRITE: "SHADER_WRITE",
    TRANSFER_READ: "TRANSFER_READ",
    TRANSFER_WRITE: "TRANSFER_WRITE",
    HOST_READ: "HOST_READ",
}


class Access(NamedTuple):
    """One way of touching memory. `old_access` is the bit that vkCmdPipelineBarrier has for it."""

    stage: int
    access: int
    old_access: int

    @property
    def bit(self) -> int:
        return 1 << ACCESSES.index(self)

    @property
    def writes(self) -> bool:
        return bool(self.access & _WRITES)

    @property
    def old_stage(self) -> int:
        return TRANSFER if self.stage & _TRANSFERS else self.stage


INDIRECT = Access(DRAW_INDIRECT, INDIRECT_COMMAND_READ, INDIRECT_COMMAND_READ)
UNIFORM = Access(COMPUTE_SHADER, UNIFORM_READ, UNIFORM_READ)
SAMPLED = Access(COMPUTE_SHADER, SAMPLED_READ, SHADER_READ)
LOADED = Access(COMPUTE_SHADER, STORAGE_READ, SHADER_READ)
STORED = Access(COMPUTE_SHADER, STORAGE_WRITE, SHADER_WRITE)
READ_BY_HOST = Access(HOST, HOST_READ, HOST_READ)
ACCESSES = (
    *(INDIRECT, UNIFORM, SAMPLED, LOADED, STORED, READ_BY_HOST),
    *(Access(stage, each, each) for stage in (COPY, RESOLVE, BLIT, CLEAR) for each in (TRANSFER_READ, TRANSFER_WRITE)),
)


class Scope(NamedTuple):
    """One half of a dependency."""

    stages: int  # the synchronization scope, with the logically earlier or later stages
    accesses: int  # the access scope, as bits of ACCESSES
    # For work whose accesses are unknown: the masks, with the bits that stand for several spelled out.
    named_stages: int
    named_access: int

    @property
    def possible_stages(self) -> int:
        """At least all that `stages` would be if the order of every pipeline were known."""
        return self.stages | (_UNTRACKED_STAGES if self.stages & _UNTRACKED_STAGES & ~DRAW_INDIRECT else 0)

    def covers(self, other: "Scope") -> bool:
        return not any(theirs & ~ours for ours, theirs in zip(self, other, strict=True))

    def limited_to(self, other: "Scope") -> "Scope":
        return Scope(*(ours & theirs for ours, theirs in zip(self, other, strict=True)))


class Scopes(NamedTuple):
    first: Scope
    second: Scope


@cache
def first_scope(stages: int, access: int) -> Scope:
    """Only writes need to be made available, and the host's are by each submit."""
    named = _spelled_out(stages) & ~HOST
    earlier = _ALL_STAGES if stages & BOTTOM_OF_PIPE else DRAW_INDIRECT if named & COMPUTE_SHADER else 0
    written = _ALL_BITS if access & MEMORY_WRITE else _with_finer_bits(access)
    return _scope(named | earlier, named, written & ~(_READS | MEMORY_READ))


@cache
def second_scope(stages: int, access: int) -> Scope:
    # ALL_COMMANDS does not include the host, but a program that asks for HOST_READ means it.
    named = _spelled_out(stages) | (HOST if stages & ALL_COMMANDS and access & HOST_READ else 0)
    later = _ALL_STAGES if stages & TOP_OF_PIPE else COMPUTE_SHADER if stages & DRAW_INDIRECT else 0
    wide = (_ALL_BITS & ~_WRITES if access & MEMORY_READ else 0) | (_WRITES if access & MEMORY_WRITE else 0)
    return _scope(named | later, named, _with_finer_bits(access) | wide)


@cache
def semaphore_scopes(signal_stages: int, wait_stages: int) -> Scopes:
    """A semaphore has no access masks: it covers every access of the stages that it orders."""
    first, second = first_scope(signal_stages, MEMORY_WRITE), second_scope(wait_stages & ~HOST, MEMORY_READ)
    return Scopes(
        _scope(first.stages, first.stages, first.named_access), _scope(second.stages, second.stages, _ALL_BITS)
    )


def _spelled_out(stages: int) -> int:
    if stages & ALL_COMMANDS:
        return _ALL_STAGES | stages & HOST
    more = (_TRANSFERS if stages & TRANSFER else 0) | (DRAW_INDIRECT if stages & ALL_GRAPHICS else 0)
    return (stages | more) & _ALL_BITS & ~(TOP_OF_PIPE | BOTTOM_OF_PIPE | TRANSFER | NO_STAGE)


def _with_finer_bits(access: int) -> int:
    reads = SAMPLED_READ | STORAGE_READ if access & SHADER_READ else 0
    return access & _ALL_BITS | reads | (STORAGE_WRITE if access & SHADER_WRITE else 0)


def _scope(stages: int, named_stages: int, named_access: int) -> Scope:
    covered = (each.bit for each in ACCESSES if each.stage & named_stages and each.access & named_access)
    return Scope(stages, reduce(or_, covered, 0), named_stages, named_access)


EVERYTHING = semaphore_scopes(ALL_COMMANDS, ALL_COMMANDS)
# It may read in ways that only MEMORY_READ names here, as of a descriptor buffer or an acceleration structure.
ANY_DISPATCH = Scopes(
    first_scope(COMPUTE_SHADER, SHADER_WRITE), second_scope(COMPUTE_SHADER, MEMORY_READ | SHADER_WRITE)
)


def names_more(stages: Ints, access: Ints, needed_stages: Ints) -> Bools:
    """Whether each half of a barrier names a stage that it does not need, or all of memory.

    A spare SHADER_READ or SHADER_WRITE beside the other is not worth a remark.
    """
    spare = stages & ~(needed_stages | (needed_stages & TRANSFER != 0) * _TRANSFERS)
    return np.asarray((spare != 0) | (access & (MEMORY_READ | MEMORY_WRITE) != 0))


def stage_names(stages: int) -> tuple[str, ...]:
    return tuple(name for bit, name in _STAGE_NAMES.items() if stages & bit)


def access_names(access: int) -> tuple[str, ...]:
    return tuple(name for bit, name in _ACCESS_NAMES.items() if access & bit)
