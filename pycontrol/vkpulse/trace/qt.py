"""Tells which kind of Qt Quick item a pipeline draws.

Qt names no pipelines and strips its shaders, and their bytes change with each release. Their uniforms and their sizes
hardly do.
"""

from collections.abc import Iterable
from functools import lru_cache

from vkpulse.spirv.module import DAMAGE, Module
from vkpulse.spirv.opcodes import Op, StorageClass
from vkpulse.spirv.parser import read_declarations
from vkpulse.trace.tables import Item, Kernel

_THREADS = ("QSGRenderThread", "QQmlThread", "QXcbEventQueue", "WaylandEventThr", "QEvdev")
_MATRIX = 16
# The floats in each of the first uniforms: of text from distance fields, and of text from glyph masks.
_TEXT = ((_MATRIX, 2, 4, 1, 1), (_MATRIX, _MATRIX, 2, 1, 4))
_SHAPE = (_MATRIX, 1, 1, 1, 1, 4)  # with the curve renderer
# Bytes of a fragment shader that gives one colour, of one that gives one texel, and of any of Qt's own.
_MOST_FOR_RECTANGLE, _MOST_FOR_IMAGE, _LARGEST = 640, 900, 32_000


def is_qt(thread_names: Iterable[str]) -> bool:
    return any(name.startswith(_THREADS) for name in thread_names)


def item_of(kernel: Kernel) -> Item | None:
    code = {stage.name: stage.code for stage in kernel.stages}
    return item_of_shaders(code["vertex"], code["fragment"]) if code.get("vertex") and code.get("fragment") else None


@lru_cache(maxsize=1024)
def item_of_shaders(vertex: bytes, fragment: bytes) -> Item | None:
    """Whatever is none of Qt's plain materials counts as a shader effect."""
    if max(len(vertex), len(fragment)) > _LARGEST:
        return "shader effect"
    try:
        uniforms, shader = _uniforms(read_declarations(vertex)), read_declarations(fragment)
    except DAMAGE:
        return None
    textures = sum(each.storage_class == StorageClass.UniformConstant for each in shader.variables.values())
    if uniforms[: len(_SHAPE)] == _SHAPE:
        return "shape"
    if textures == 1 and uniforms[: len(_TEXT[0])] in _TEXT:
        return "text"
    if textures == 1 and len(fragment) <= _MOST_FOR_IMAGE:
        return "image"
    return "rectangle" if not textures and len(fragment) <= _MOST_FOR_RECTANGLE else "shader effect"


def _uniforms(module: Module) -> tuple[int, ...]:
    def floats(type_: int) -> int:
        opcode, operands = module.types[type_]
        if opcode in (Op.TypeVector, Op.TypeMatrix):
            return operands[1] * floats(operands[0])
        return floats(operands[0]) if opcode == Op.TypeArray else 1  # a matrix for each view

    blocks = (module.pointee(each) for each in module.variables.values() if each.storage_class == StorageClass.Uniform)
    return next((tuple(map(floats, module.types[block].operands)) for block in blocks), ())
