"""The .vktune file: the winners of a search, for the layer to apply. docs/reference/tuning-format.md describes it."""

import os
import struct
import zlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from msgspec import Struct

from vkpulse.errors import VkpulseError
from vkpulse.files import TUNING, replacing
from vkpulse.gpu.description import DeviceFacts, Dispatch, Grid
from vkpulse.gpu.members import view
from vkpulse.spirv.interface import reflect
from vkpulse.spirv.layouts import ADDRESS
from vkpulse.text import as_text, size
from vkpulse.trace.records import join_fields, split_fields

FORMAT = 1
SUFFIX = ".vktune"
MOST_BYTES = 64 << 20
MOST_PUSH_WORDS = 1024

_HEADER = struct.Struct("<8sII")  # the signature, the format, and the CRC-32 of all that follows
_DEVICE = struct.Struct("<3I16s")
_SHADER = struct.Struct("<3I")
_GRIDS = struct.Struct("<9I")
_WORD = struct.Struct("<I")
_SIGNATURE = b"VKTUNED\x1a"
_SPIRV_MAGIC, _SPIRV_HEADER = b"\x03\x02\x23\x07", 20
_STAGE_FLAGS = {"ALLOW_VARYING_SUBGROUP_SIZE": 1, "REQUIRE_FULL_SUBGROUPS": 2}
_TUNE_AGAIN = "Make it again with 'vkpulse tune'."


class TunedDevice(Struct, frozen=True):
    """From VkPhysicalDeviceProperties. The UUID tells builds of a driver apart where its version does not."""

    name: str
    vendor_id: int
    device_id: int
    driver_version: int
    cache_uuid: bytes

    @staticmethod
    def of(facts: DeviceFacts) -> "TunedDevice":
        uuid = bytes.fromhex(facts.cache_uuid)
        return TunedDevice(facts.name, facts.vendor_id, facts.device_id, facts.driver_version, uuid)


class Shader(Struct, frozen=True):
    """What a pipeline or a shader object is made from, apart from its layout."""

    code: bytes
    entry_point: str = "main"
    specialization: dict[int, bytes] = {}
    subgroup_size: int = 0  # if it requires one
    stage_flags: int = 0  # VkPipelineShaderStageCreateFlags

    @staticmethod
    def of(dispatch: Dispatch) -> "Shader":
        flags = sum(_STAGE_FLAGS[name] for name in set(dispatch.stage_flags))
        return Shader(dispatch.code, dispatch.entry_point, dispatch.specialization, dispatch.subgroup_size, flags)


class Shape(Struct, frozen=True):
    """A dispatch of the program's that was checked, and the grid that the tuned shader needs for it."""

    groups: Grid
    tuned_groups: Grid
    pushed: dict[int, int] = {}  # the push constants that must be equal: 32-bit words by their index
    base_group: Grid = (0, 0, 0)

    @staticmethod
    def of(original: Dispatch, tuned_groups: Grid) -> "Shape":
        return Shape(original.groups, tuned_groups, _pushed_words(original), original.base_group)


class Winner(Struct, frozen=True):
    """Several may have one original. A dispatch gets the first that has its shape."""

    name: str
    original: Shader
    tuned: Shader
    shapes: list[Shape]

    @staticmethod
    def of(checked: Sequence[tuple[Dispatch, Dispatch]]) -> "Winner":
        """From pairs of a program's dispatch and its tuned form. They differ from each other only in shape and data."""
        original, tuned = map(Shader.of, checked[0])
        shapes: list[Shape] = []
        for before, after in checked:
            if (Shader.of(before), Shader.of(after)) != (original, tuned):
                raise ValueError("a winner has one original shader and one tuned shader")
            if (shape := Shape.of(before, after.groups)) not in shapes:
                shapes.append(shape)
        return Winner(checked[0][0].name, original, tuned, shapes)


class Tuning(Struct, frozen=True):
    device: TunedDevice
    winners: list[Winner]


def _pushed_words(dispatch: Dispatch) -> dict[int, int]:
    """Leaves out padding, which may hold anything, and addresses, which differ from run to run."""
    block = reflect(dispatch.code, dispatch.entry_point, dispatch.specialization).push_constants
    leaves = block.leaves() if block else []
    length = -(-max((leaf.end for leaf in leaves), default=0) // 4) * 4
    pushed = dispatch.push_constants[:length].ljust(length, b"\0")
    compared = np.zeros(length, np.uint8)
    for leaf in leaves:
        if leaf.scalar != ADDRESS:
            view(compared, leaf._replace(scalar=np.dtype(f"u{leaf.scalar.itemsize}")))[...] = 1
    words = compared.view("<u4")
    for index in range(len(words) - 1):
        value = int.from_bytes(pushed[4 * index : 4 * index + 8], "little")
        if any(0 <= value - each.address <= each.size for each in dispatch.addressed):
            words[index : index + 2] = 0
    return {index: _WORD.unpack_from(pushed, 4 * index)[0] for index in np.flatnonzero(words).tolist()}


def write_tuning(path: str | os.PathLike[str], tuning: Tuning) -> None:
    """Whole or not at all."""
    data = encode(tuning)
    if len(data) > MOST_BYTES:
        raise VkpulseError(f"cannot write {path}: it would have over {size(MOST_BYTES)}. Tune fewer kernels at a time.")
    with replacing(Path(path), TUNING) as file:
        file.write(data)


def read_tuning(path: str | os.PathLike[str]) -> Tuning:
    try:
        if Path(path).exists() and not Path(path).is_file():
            raise VkpulseError(f"{path} is not a regular file. Give a file that 'vkpulse tune' wrote.")
        with Path(path).open("rb") as file:
            return decode(file.read(MOST_BYTES + 1), str(path))
    except OSError as error:
        raise VkpulseError(f"cannot read {path}: {error.strerror}. Give a file that 'vkpulse tune' wrote.") from None


def encode(tuning: Tuning) -> bytes:
    shaders = [shader for winner in tuning.winners for shader in (winner.original, winner.tuned)]
    modules = {code: number for number, code in enumerate(dict.fromkeys(shader.code for shader in shaders))}

    def shader(each: Shader) -> bytes:
        constants = (_WORD.pack(number) + value for number, value in sorted(each.specialization.items()))
        numbers = _SHADER.pack(modules[each.code], each.subgroup_size, each.stage_flags)
        return join_fields(numbers, each.entry_point.encode(), *constants)

    def shape(each: Shape) -> bytes:
        words = (_WORD.pack(word) for pair in sorted(each.pushed.items()) for word in pair)
        return _GRIDS.pack(*each.groups, *each.base_group, *each.tuned_groups) + b"".join(words)

    def winner(each: Winner) -> bytes:
        name = each.name.encode(errors="backslashreplace")
        return join_fields(name, shader(each.original), shader(each.tuned), *map(shape, each.shapes))

    own = tuning.device
    device = _DEVICE.pack(own.vendor_id, own.device_id, own.driver_version, own.cache_uuid)
    body = join_fields(device, own.name.encode(), join_fields(*modules), *map(winner, tuning.winners))
    return _HEADER.pack(_SIGNATURE, FORMAT, zlib.crc32(body)) + body


def decode(data: bytes, name: str = "the file") -> Tuning:
    """Accepts what the layer accepts (layer/tuning/tuning_file.cpp)."""
    if not data.startswith(_SIGNATURE):
        raise VkpulseError(f"{name} is no tuning file. 'vkpulse tune' writes one.")
    try:
        _require(_HEADER.size <= len(data) <= MOST_BYTES, "it has the wrong size")
        _, version, checksum = _HEADER.unpack_from(data)
        if version != FORMAT:
            raise VkpulseError(f"{name} has format {version}, and this vkpulse reads format {FORMAT}. Upgrade vkpulse.")
        body = data[_HEADER.size :]
        _require(zlib.crc32(body) == checksum, "it has the wrong checksum, as after a partial copy or one in text mode")
        device, device_name, packed_modules, *winners = _split(body)
        modules = _split(packed_modules)
        for code in modules:
            _require(code.startswith(_SPIRV_MAGIC) and len(code) >= _SPIRV_HEADER and not len(code) % 4)
        return Tuning(
            TunedDevice(as_text(device_name), *_DEVICE.unpack(device)), [_winner(each, modules) for each in winners]
        )
    except (_DamagedError, ValueError, IndexError, struct.error) as error:
        cause = error if isinstance(error, _DamagedError) else _DamagedError.NO_SENSE
        raise VkpulseError(f"{name} is damaged: {cause}. {_TUNE_AGAIN}") from None


class _DamagedError(Exception):
    NO_SENSE = "its contents make no sense"


def _require(condition: bool, cause: str = _DamagedError.NO_SENSE) -> None:
    if not condition:
        raise _DamagedError(cause)


def _winner(data: bytes, modules: list[bytes]) -> Winner:
    name, original, tuned, *shapes = _split(data)
    return Winner(as_text(name), _shader(original, modules), _shader(tuned, modules), [*map(_shape, shapes)])


def _shader(data: bytes, modules: list[bytes]) -> Shader:
    numbers, entry_point, *constants = _split(data)
    module, subgroup_size, flags = _SHADER.unpack(numbers)
    ids = [_WORD.unpack_from(each)[0] for each in constants]
    _require(ids == sorted(set(ids)) and subgroup_size.bit_count() <= 1 and flags <= sum(_STAGE_FLAGS.values()))
    values = {number: each[_WORD.size :] for number, each in zip(ids, constants, strict=True)}
    return Shader(modules[module], as_text(entry_point), values, subgroup_size, flags)


def _shape(data: bytes) -> Shape:
    grids, pairs = _GRIDS.unpack_from(data), list(struct.iter_unpack("<II", data[_GRIDS.size :]))
    _require(all(index < MOST_PUSH_WORDS for index, _ in pairs))
    return Shape(grids[:3], grids[6:], dict(pairs), grids[3:6])


def _split(data: bytes) -> list[bytes]:
    parts = split_fields(data)
    _require(join_fields(*parts) == data)
    return parts
