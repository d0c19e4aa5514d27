"""A device, and work for it, as plain data that needs no Vulkan loader. Enumerants appear by name, without a prefix."""

from dataclasses import dataclass, field
from typing import Annotated, Literal, NamedTuple

from msgspec import Meta, Struct
from msgspec.structs import replace

# msgspec enforces the bounds when it decodes.
Word = Annotated[int, Meta(ge=0, lt=1 << 32)]
Count = Annotated[int, Meta(ge=1, lt=1 << 32)]
Size = Annotated[int, Meta(ge=0, lt=1 << 48)]
Grid = tuple[Word, Word, Word]
Stage = Literal["compute", "vertex", "fragment"]
Capture = Literal["nothing", "statistics", "assembly"]


class Resource(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """A piece of buffer memory, or an image. Its content is kept apart; descriptors that have equal ones share it.

    An image's content is its mip levels in turn, each with all its layers, tightly packed.
    """

    name: str = ""
    size: Size = 0  # in bytes
    address: Annotated[int, Meta(ge=0)] = 0  # of its first byte in the program, if a shader may reach it that way
    in_host_memory: bool = False  # a buffer whose memory was not device-local
    # The rest is for an image.
    format: str = ""  # a VkFormat
    dimensions: Literal[0, 1, 2, 3] = 0
    extent: Grid = (1, 1, 1)  # in texels
    levels: Count = 1
    layers: Count = 1
    samples: Count = 1
    stencil: bool = False  # of a format with depth and stencil, the content is the stencil and not the depth


class Sampler(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    mag_filter: str = "NEAREST"
    min_filter: str = "NEAREST"
    mipmap_mode: str = "NEAREST"
    address_modes: tuple[str, str, str] = ("REPEAT", "REPEAT", "REPEAT")
    lod_bias: float = 0
    anisotropy: float = 0  # 0 is off
    compare: str = ""  # a VkCompareOp, if it compares
    min_lod: float = 0
    max_lod: float = 0
    border: str = "FLOAT_TRANSPARENT_BLACK"  # a VkBorderColor
    custom_border: tuple[Word, Word, Word, Word] = (0, 0, 0, 0)  # the bits of a VkClearColorValue
    unnormalized: bool = False
    reduction: str = "WEIGHTED_AVERAGE"


class Descriptor(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """Without a resource, it is a plain sampler or a null descriptor."""

    resource: Resource | None = None
    offset: Size = 0  # of a buffer's range in the resource, any dynamic offset included
    size: Size = 0  # of that range
    format: str = ""  # of an image view or a texel buffer
    view: str = ""  # a VkImageViewType
    first_level: Word = 0
    levels: Count = 1
    first_layer: Word = 0
    layers: Count = 1
    swizzle: str = "RGBA"  # for each channel, one of RGBA01
    sampler: Sampler | None = None

    @staticmethod
    def of(resource: Resource, view: str = "", format_: str = "", sampler: Sampler | None = None) -> "Descriptor":
        """For all of the resource."""
        if not resource.dimensions:
            return Descriptor(resource, size=resource.size, format=format_)
        format_, view = format_ or resource.format, view or f"{resource.dimensions}D"
        return Descriptor(
            resource, format=format_, view=view, levels=resource.levels, layers=resource.layers, sampler=sampler
        )


class Binding(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    set: Word
    number: Word
    type: str  # a VkDescriptorType, but never a dynamic one
    descriptors: dict[Word, Descriptor] = {}  # by array element. On replay the first also fills any gaps.
    count: Count = 1  # of array elements
    read: bool = True
    written: bool = False
    data: bytes = b""  # of an inline uniform block
    attachment: Word = 0  # the index of an input attachment

    @property
    def slot(self) -> tuple[int, int]:
        return self.set, self.number

    @property
    def resources(self) -> list[Resource]:
        return list(dict.fromkeys(each.resource for each in self.descriptors.values() if each.resource))


class Dispatch(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True, kw_only=True):
    """All that it takes to run a compute shader without its program. msgspec serialises it."""

    name: str
    code: bytes = b""
    entry_point: str
    groups: Grid
    base_group: Grid = (0, 0, 0)
    on_compute_queue: bool = False  # one without graphics, where NVIDIA's GPUs have twice the shared memory
    workgroup_size: Grid
    bindings: list[Binding] = []
    addressed: list[Resource] = []  # all that the shader may reach by address, bound or not
    specialization: dict[Word, bytes] = {}
    push_constants: bytes = b""
    shared_bytes: Size = 0
    subgroup_size: Word = 0  # if the pipeline requires one
    stage_flags: list[Literal["ALLOW_VARYING_SUBGROUP_SIZE", "REQUIRE_FULL_SUBGROUPS"]] = []
    features: list[str] = []  # by Vulkan's names: those that it relies on and no capability implies, such as robustness

    @property
    def resources(self) -> list[Resource]:
        return list(
            dict.fromkeys([*(each for binding in self.bindings for each in binding.resources), *self.addressed])
        )

    def in_device_memory(self) -> "Dispatch":
        def moved(each: Descriptor) -> Descriptor:
            return replace(each, resource=each.resource and replace(each.resource, in_host_memory=False))

        bindings = [
            replace(e, descriptors={at: moved(own) for at, own in e.descriptors.items()}) for e in self.bindings
        ]
        addressed = [replace(each, in_host_memory=False) for each in self.addressed]
        return replace(self, name=f"{self.name} in device memory", bindings=bindings, addressed=addressed)


class Turn(NamedTuple):
    """One command buffer that times one of a replayer's dispatches."""

    variant: int  # the dispatch's index
    copy: int = 0  # which copy of its pipeline
    batch: int = 1  # timed executions
    lead_in: bool = False  # an untimed one goes first, so that what ran before does not matter


class Reading(NamedTuple):
    """Of a hardware counter."""

    name: str
    unit: str
    value: float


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
    vendor_id: int = 0
    performance_counters: bool = False
    device_id: int = 0
    driver_version: int = 0
    cache_uuid: str = ""  # pipelineCacheUUID, in hexadecimal
