"""What is in a buffer or an image before a run, and how it is handed back after one."""

import re
import zlib
from pathlib import Path

import numpy as np

from vkpulse.errors import VkpulseError
from vkpulse.features.bench.plan import Content
from vkpulse.gpu.members import as_array, flat_type, leaves_in, view
from vkpulse.gpu.outputs import Array
from vkpulse.spirv.interface import Image
from vkpulse.spirv.layouts import DType, Layout, Leaf

FILLS = ("zeros", "ones", "sequence", "random", "permutation")

_PACKED_FORMATS = {
    "R11fG11fB10f": "B10G11R11_UFLOAT_PACK32",
    "Rgb10A2": "A2B10G10R10_UNORM_PACK32",
    "Rgb10a2ui": "A2B10G10R10_UINT_PACK32",
}
_PACKED_ONES = dict(zip(_PACKED_FORMATS.values(), (0x781E03C0, 0xFFFFFFFF, 0x40100401), strict=True))
_ENCODINGS = {
    "f": ("SFLOAT", "f"),
    "i": ("SINT", "i"),
    "ui": ("UINT", "u"),
    "": ("UNORM", "u"),
    "Snorm": ("SNORM", "i"),
}


def texel_format(image: Image, channels: int = 4) -> tuple[str, Layout]:
    """Vulkan's name and the texels' layout. A shader that names no format gets 32 bits a channel."""
    name = image.format
    if name == "Unknown":
        name = f"{'Rgba'[:channels]}32{'ui' if image.scalar == 'u' else image.scalar}"
    if name in _PACKED_FORMATS:
        return _PACKED_FORMATS[name], Layout(np.dtype([]), np.dtype("<u4"))
    found = re.fullmatch(r"(R|Rg|Rgba)(\d+)(f|i|ui|Snorm|)", name)
    if not found:
        raise VkpulseError(f"bench cannot make an image of the format {name}. Give the shader another one.")
    letters, bits, (encoding, kind) = found[1].upper(), int(found[2]), _ENCODINGS[found[3]]
    texel = np.dtype((f"<{kind}{bits // 8}", (len(letters),)))
    return "".join(f"{letter}{bits}" for letter in letters) + f"_{encoding}", Layout(np.dtype([]), texel)


def leaves_of(content: Content) -> list[Leaf]:
    """Variants that declare a float[] and a vec4[] get the same numbers, and can be compared."""
    return leaves_in(content.layout, content.size) if content.layout else []


def initial_content(content: Content, seed: int) -> Array:
    """Bytes."""
    data = np.zeros(content.size, np.uint8)
    if content.array is not None:
        data[: len(content.array)] = content.array
    elif content.fill == "ones" and content.format in _PACKED_ONES:
        data.view("<u4")[...] = _PACKED_ONES[content.format]
    elif content.fill != "zeros":
        random = np.random.default_rng([seed, zlib.crc32(content.identity.encode())])
        for leaf in leaves_of(content):
            normalised = content.format.endswith(("NORM", "PACK32"))
            view(data, leaf)[...] = _numbers(content.fill, leaf, random, normalised).reshape(leaf.shape)
    for offset, value in content.members.items():
        data[offset : offset + len(value)] = np.frombuffer(value, np.uint8)
    return data


def _numbers(fill: str, leaf: Leaf, random: np.random.Generator, normalised: bool) -> Array:
    if fill == "ones":
        return np.full(leaf.size, np.iinfo(leaf.scalar).max if normalised else 1, leaf.scalar)
    if fill == "random" and leaf.scalar.kind == "f":
        return random.random(leaf.size, np.float32)
    if fill == "random":  # each is a valid index into an array of the same length
        limit = np.iinfo(leaf.scalar).max + 1
        return random.integers(0, limit if normalised else min(leaf.size, limit), leaf.size, leaf.scalar)
    numbers = np.arange(leaf.size, dtype=np.uint32)
    if fill == "permutation":
        random.shuffle(numbers)
    with np.errstate(over="ignore"):
        return numbers.astype(leaf.scalar)


def load_array(path: Path) -> Array:
    try:
        array = np.load(path, allow_pickle=False)
    except OSError as error:
        raise VkpulseError(f"cannot read {path}: {error.strerror or error}. Give a file from numpy.save.") from None
    except (ValueError, EOFError):
        array = None
    if not isinstance(array, np.ndarray):
        raise VkpulseError(f"{path} is not one whole array of numbers. Write it with numpy.save.")
    return array


def as_bytes(array: Array, layout: Layout, title: str, *, normalised: bool = False) -> Array:
    """Numbers are converted to the type that the shader declares. Bytes and records go in as they are."""
    if not array.size or array.dtype.hasobject or array.dtype.kind in "USMm":
        raise VkpulseError(f"the array for {title} holds no numbers. Give one that does.")
    array = np.ascontiguousarray(array, array.dtype.newbyteorder("<"))
    leaves = layout.leaves(1)
    scalars = {leaf.scalar for leaf in leaves}
    if array.dtype.kind == "c":
        array = np.stack([array.real, array.imag], axis=-1)
    if normalised and array.dtype.kind == "f":  # as the shader will read them
        limits = np.iinfo(leaves[0].scalar)
        if not np.all((array >= (-1 if limits.min else 0)) & (array <= 1)):
            raise VkpulseError(f"{title} is normalised, and the array's floats lie outside its range. Scale them.")
        array = np.rint(array.astype(float) * limits.max).astype(leaves[0].scalar)
    if len(scalars) == 1 and array.dtype.kind in "biuf" and array.dtype != np.uint8:
        array = _converted(array, scalars.pop(), title)
        if flat_type(layout) is None and not layout.fixed.itemsize and len(leaves) == 1:
            [leaf] = leaves
            if array.ndim > 1 and array.size == len(array) * leaf.size:  # such as N × 3 for vec3[], which has gaps
                data = np.zeros(layout.size_for(len(array)), np.uint8)
                view(data, layout.leaves(len(array))[0])[...] = array.reshape(-1, *leaf.shape[1:])
                return data
    elif array.dtype.kind in "iuf" and array.dtype.itemsize == 8 and all(each.itemsize < 8 for each in scalars):
        raise VkpulseError(f"the array for {title} is {array.dtype}, which the buffer does not hold. Give it records.")
    elif array.dtype.names and layout.element is not None and array.dtype.itemsize % layout.element.itemsize:
        raise VkpulseError(
            f"the array for {title} has records of {array.dtype.itemsize} bytes, and the shader's have "
            f"{layout.element.itemsize}. Pad them as the shader does."
        )
    return array.reshape(-1).view(np.uint8)


def _converted(array: Array, scalar: DType, title: str) -> Array:
    with np.errstate(all="ignore"):
        converted = array.astype(scalar, copy=False)
    if scalar.kind == "f":
        return converted
    if array.dtype.kind == "f" and scalar == np.uint32 and array.dtype.itemsize <= scalar.itemsize:
        return array  # words that the shader unpacks itself, as from a ByteAddressBuffer
    only_sign_differs = array.dtype.kind != "f" and array.dtype.itemsize == scalar.itemsize
    if not only_sign_differs and not np.array_equal(converted, array):
        raise VkpulseError(f"{title} holds {scalar.name}, and the array's values do not fit that. Convert it first.")
    return converted


def as_given(data: Array, content: Content) -> Array:
    """In the declared types, and in the shape of the user's own array if that fits."""
    assert content.layout
    array = as_array(data, content.layout)
    fits = content.shape and len(leaves_of(content)) == 1 and np.prod(content.shape) == array.size
    return array.reshape(content.shape) if fits else array
