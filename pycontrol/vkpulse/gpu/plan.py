"""All that a child process needs to make a pipeline of one shader, as plain data that needs no Vulkan loader."""

from dataclasses import dataclass, field
from enum import IntEnum
from typing import Literal

Stage = Literal["compute", "vertex", "fragment"]
Number = Literal["SFLOAT", "SINT", "UINT"]  # as in the names of formats
Capture = Literal["nothing", "statistics", "assembly"]


class Descriptor(IntEnum):
    """VkDescriptorType."""

    SAMPLER = 0
    COMBINED_IMAGE_SAMPLER = 1
    SAMPLED_IMAGE = 2
    STORAGE_IMAGE = 3
    UNIFORM_TEXEL_BUFFER = 4
    STORAGE_TEXEL_BUFFER = 5
    UNIFORM_BUFFER = 6
    STORAGE_BUFFER = 7
    INPUT_ATTACHMENT = 10
    ACCELERATION_STRUCTURE = 1000150000


@dataclass(frozen=True)
class Image:
    format: str  # a VkFormat's name without its prefix
    view: str = "2D"  # likewise a VkImageViewType's
    multisampled: bool = False


@dataclass(frozen=True)
class Slot:
    set: int
    binding: int
    descriptor: Descriptor
    count: int = 1
    image: Image | None = None
    attachment: int = 0  # of an input attachment


@dataclass(frozen=True)
class Plan:
    stage: Stage
    code: bytes = field(repr=False)
    entry_point: str
    specialization: dict[int, bytes]
    slots: list[Slot]
    has_push_constants: bool
    partner: bytes = field(default=b"", repr=False)  # the other stage of a graphics pipeline
    attributes: dict[int, str] = field(default_factory=dict)  # formats by location
    targets: dict[int, str] = field(default_factory=dict)  # likewise
    capture: Capture = "nothing"
    device: str | None = None  # a number, or a part of a name
    submits: bool = True  # False for a device that only compiles
