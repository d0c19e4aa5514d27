"""All that the child process needs to run a comparison. Nothing here needs Vulkan."""

from dataclasses import dataclass, field
from typing import Any

from vkpulse.gpu.description import Dispatch, Grid, Resource
from vkpulse.gpu.outputs import Array
from vkpulse.gpu.snapshot import Snapshot
from vkpulse.spirv.interface import Binding, Interface
from vkpulse.spirv.layouts import Layout

# Follows an edit's name in the runs that only find out where it writes.
PROBING = ", to see where it writes"


@dataclass(frozen=True)
class Variant:
    name: str
    code: bytes
    interface: Interface
    specialization: dict[int, bytes]
    sweep: int  # the same for all variants of one entry point of one file
    warnings: tuple[str, ...] = ()

    @property
    def workgroup_size(self) -> Grid:
        return self.interface.workgroup_size or (1, 1, 1)


@dataclass(eq=False)
class Content:
    """What goes into a buffer or an image. Variants that want the same share one, and so its place in memory."""

    identity: str  # the same for those that play the same part in different variants
    binding: Binding  # of the first variant that uses it
    layout: Layout | None = None
    size: int = 0
    fill: str = "zeros"  # or the name of the array's file
    array: Array | None = None
    members: dict[int, bytes] = field(default_factory=dict)  # by offset: single values, put over the fill
    shape: tuple[int, ...] | None = None  # in which to hand its content back
    extent: Grid = (1, 1, 1)
    format: str = ""  # after VK_FORMAT_
    read: bool = False
    written: bool = False
    resource: Resource = field(default_factory=Resource)


@dataclass(frozen=True)
class Program:
    variant: Variant
    dispatch: Dispatch
    contents: list[tuple[Binding, Content]]  # one for each binding but samplers; none with a snapshot
    other_groups: Grid | None = None  # to try if it is wrong on its own


@dataclass(frozen=True)
class Plan:
    programs: list[Program]
    values: dict[str, Any]  # what each push constant and uniform got
    warnings: list[str]
    seed: int
    cold: bool
    seconds: float
    strict_time: bool  # stop on time even with too few rounds for a verdict
    floor: float
    keep_outputs: bool
    check: bool
    tolerance: float | None
    fixed_groups: bool  # the user gave the workgroups, not the invocations
    snapshot: Snapshot | None = None  # the first program is its own
    # After a child has crashed or hung:
    separately: bool = False  # each variant gets submits of its own
    unprobed: list[str] = field(default_factory=list)  # the edits for which it did so in one of the further runs

    @property
    def contents(self) -> list[Content]:
        return list(dict.fromkeys(content for program in self.programs for _, content in program.contents))
