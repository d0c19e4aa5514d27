"""Small Vulkan programs as data. player.py runs them, many in one process.

Each barrier is inside a debug label of its own, by which the report names it.
"""

from typing import NamedTuple

SLOT = 256  # bytes
# Buffers, with their first slot in the one memory and their number of slots. "alias" shares the bytes of "a".
BUFFERS = {"a": (0, 4), "b": (4, 4), "c": (8, 4), "alias": (0, 4), "arguments": (12, 2), "spare": (16, 2048)}
# Images have two layers. The host can copy the first, where the driver allows that. The last two share their memory.
IMAGES = ("host_copied", "picture", "first_tenant", "second_tenant")

TOP, INDIRECT, FRAGMENT, COMPUTE, TRANSFER, BOTTOM, HOST, ALL = 0x1, 0x2, 0x80, 0x800, 0x1000, 0x2000, 0x4000, 0x10000
COPY, CLEAR = 1 << 32, 1 << 35
INDIRECT_READ, UNIFORM_READ, READ, WRITE, TRANSFER_READ, TRANSFER_WRITE = 0x1, 0x8, 0x20, 0x40, 0x800, 0x1000
HOST_READ, HOST_WRITE, MEMORY_READ, MEMORY_WRITE = 0x2000, 0x4000, 0x8000, 0x10000
STORAGE_READ, STORAGE_WRITE = 1 << 33, 1 << 34
UNDEFINED, GENERAL, TRANSFER_SOURCE, TRANSFER_TARGET = 0, 1, 6, 7

_BUFFER = "layout(binding = {0}) buffer B{0} {{ uint {1}[]; }};"
_SOURCE_AND_TARGET = _BUFFER.format(0, "source") + _BUFFER.format(1, "target")
_IMAGE = "layout(binding = {0}, r32ui) uniform uimage2D picture;"
# Declarations, the body, and for each binding its kind and what the body does to it. None has a qualifier.
KERNELS = {
    "step": (_SOURCE_AND_TARGET, "target[i] = source[i] * 3u + 1u;", (("buffer", READ), ("buffer", WRITE))),
    "bump": (_BUFFER.format(0, "data"), "data[i] = data[i] * 5u + i;", (("buffer", READ | WRITE),)),
    "spin": (
        _BUFFER.format(0, "data"),
        "uint x = data[i]; for (uint n = 0; n < 4000; ++n) x = (x ^ n) * 5u + (x >> 7); data[i] = x;",
        (("buffer", READ | WRITE),),
    ),
    "ones": (_BUFFER.format(0, "data"), "data[i] = 1u;", (("buffer", WRITE),)),
    "peek": (_BUFFER.format(0, "data") + "shared uint seen;", "atomicAdd(seen, data[i]);", (("buffer", READ),)),
    "measure": (_SOURCE_AND_TARGET, "target[i] = source.length();", (("buffer", 0), ("buffer", WRITE))),
    "scale": (
        "layout(binding = 0) uniform U { uvec4 factors[16]; };" + _BUFFER.format(1, "target"),
        "target[i] = factors[i / 4].x + 7u;",
        (("uniform", UNIFORM_READ), ("buffer", WRITE)),
    ),
    "paint": (
        _BUFFER.format(0, "source") + _IMAGE.format(1),
        "imageStore(picture, ivec2(i % 8, i / 8), uvec4(source[i] + 9u));",
        (("buffer", READ), ("image", WRITE)),
    ),
    "look": (
        _IMAGE.format(0) + _BUFFER.format(1, "target"),
        "target[i] = imageLoad(picture, ivec2(i % 8, i / 8)).x + 11u;",
        (("image", READ), ("buffer", WRITE)),
    ),
    "chase": (
        "layout(buffer_reference) buffer P { uint data[]; }; layout(push_constant) uniform C { P pointer; };",
        "pointer.data[i] += 1u;",
        (),
    ),
    "pick": (
        "layout(binding = 0) buffer B { uint data[]; } all_of[];",
        "all_of[gl_WorkGroupID.x].data[i] += 1u;",
        (("buffer", READ | WRITE),),
    ),
}


class Place(NamedTuple):
    """Slots of a buffer, or layers of an image."""

    resource: str
    first: int = 0
    count: int = 1


class Dispatch(NamedTuple):
    kernel: str
    places: tuple[Place, ...]  # "chase" gets the address of its one
    arguments: Place | None = None
    late_set: str = ""  # the name of a set that an Update changes after it is bound


class Copy(NamedTuple):
    source: Place
    target: Place
    layout: int = GENERAL


class Fill(NamedTuple):
    target: Place


class Masks(NamedTuple):
    src_stages: int
    src_access: int
    dst_stages: int
    dst_access: int
    place: Place | None = None
    layouts: tuple[int, int] = (GENERAL, GENERAL)
    releases: bool = False  # to a queue outside the device


class Barrier(NamedTuple):
    label: str
    masks: tuple[Masks, ...]  # in the older generation, their stages are joined
    generation: int = 1
    event: int | None = None  # that it waits for


class SetEvent(NamedTuple):
    event: int
    masks: tuple[Masks, ...]
    generation: int = 1


class EmptyPass(NamedTuple):
    pass


class Execute(NamedTuple):
    secondary: str


class Record(NamedTuple):
    name: str
    commands: list
    is_secondary: bool = False


class Submit(NamedTuple):
    command_buffers: tuple[str, ...]
    queue: int = 0
    waits: tuple[tuple[str, int, int], ...] = ()  # a semaphore, its value (0 if it is binary) and stages
    signals: tuple[tuple[str, int, int], ...] = ()
    generation: int = 1


class Wait(NamedTuple):
    """For the latest submit."""

    polls: bool = False


class Signal(NamedTuple):
    semaphore: str
    value: int


class Update(NamedTuple):
    late_set: str
    kernel: str
    places: tuple[Place, ...]


class Program(NamedTuple):
    name: str
    steps: list

    def without(self, labels):
        return self.with_barriers(lambda barrier: None if barrier.label in labels else barrier)

    def with_barriers(self, change):
        """`change` gives what takes a barrier's place, or None."""

        def changed(commands):
            return [
                own for each in commands if (own := change(each) if isinstance(each, Barrier) else each) is not None
            ]

        steps = [
            step._replace(commands=changed(step.commands)) if isinstance(step, Record) else step for step in self.steps
        ]
        return self._replace(steps=steps)
