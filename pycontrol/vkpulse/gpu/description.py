"""A device, and work for it, as plain data that needs no Vulkan loader. Enumerants appear by name, without a prefix."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from msgspec import Struct

Grid = tuple[int, int, int]
Stage = Literal["compute", "vertex", "fragment"]
Capture = Literal["nothing", "statistics", "assembly"]


class Resource(Struct, frozen=True, omit_defaults=True):
    """A buffer or an image. Its content is kept apart, under its name; bindings that have equal ones share it."""

    name: str = ""
    size: int = 0  # in bytes; an image's texels are tightly packed
    format: str = ""  # a VkFormat, for an image or a texel buffer
    view: str = ""  # a VkImageViewType; none for a buffer
    extent: Grid = (1, 1, 1)  # in texels
    layers: int = 1
    samples: int = 1


class Binding(Struct, frozen=True, omit_defaults=True):
    set: int
    number: int
    type: str  # a VkDescriptorType
    resource: Resource | None = None  # of all its descriptors; a sampler has none
    count: int = 1
    read: bool = True
    written: bool = False
    filter: str = "NEAREST"  # a VkFilter, for a sampler
    attachment: int = 0  # the index of an input attachment


class Dispatch(Struct, frozen=True, omit_defaults=True):
    """All that it takes to run a compute shader without its program. msgspec serialises it."""

    name: str
    code: bytes
    entry_point: str
    groups: Grid
    workgroup_size: Grid
    bindings: list[Binding] = []
    specialization: dict[int, bytes] = {}
    push_constants: bytes = b""
    shared_bytes: int = 0


class Turn(NamedTuple):
    """One command buffer that times one of a replayer's dispatches."""

    variant: int  # the dispatch's index
    copy: int = 0  # which copy of its pipeline
    batch: int = 1  # timed executions
    lead_in: bool = False  # an untimed one goes first, so that what ran before does not matter


@dataclass(frozen=True)
class Plan:
    """A pipeline around one shader of any stage, to be compiled but not run."""

    stage: Stage
    code: bytes = field(repr=False)
    entry_point: str
    specialization: dict[int, bytes]
    bindings: list[Binding]
    has_push_constants: bool
    other_stage: bytes = field(default=b"", repr=False)  # of a graphics pipeline
    attributes: dict[int, str] = field(default_factory=dict)  # formats by location
    targets: dict[int, str] = field(default_factory=dict)  # likewise
    capture: Capture = "nothing"
    device: str | None = None  # a number, or a part of a name
    submits: bool = True  # False for a device that only compiles


@dataclass(frozen=True)
class DeviceFacts:
    name: str
    kind: str  # discrete, integrated, virtual, cpu or other
    api_version: str
    timestamp_period_ns: float
    timestamp_bits: list[int]  # for each queue family
    calibrated_timestamps: bool
