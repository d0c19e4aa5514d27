"""Guess a kernel's name from the identifiers that its compiler left in the module, and from what it computes."""

import re
import sys
from array import array
from collections.abc import Iterable, Iterator, Mapping

from vkpulse.spirv.module import EntryPoint, Module
from vkpulse.spirv.opcodes import Decoration, Op, StorageClass
from vkpulse.spirv.operation import operation_of


def _vocabulary(text: str) -> frozenset[str]:
    return frozenset(text.split())


# Words that any shader might use.
_GENERIC = _vocabulary("""
    arg args base batch binding blob block bottom buf buffer cfg color config const constant constants coord count
    cstep data depth dest dim dims dst elem elempack enable end float frag from func function global globals height
    idx image images img impl index info input inputs int invocation item items len length local main mode num offset
    offsets out outc outcstep outd outdims outh output outputs outw packed param parameter parameters params pos
    position push res result results sampler shared shmem size src ssbo start step storage stride sub temp term tex
    texture tmp top type ubo ubuf uint uniform uniforms use val value values var vec width work workgroup workspace
""")
# A function that has one of these in its name serves the kernel, and does not describe it.
_HELPERS = _vocabulary("""
    activation clamp decode fastdiv fastmod fetch get hash init is load naga rand random read saturate set store to
    unpack write
""")
# Words that name an operation. They outrank other words, and are the only ones taken from local variables.
_OPERATIONS = _vocabulary("""
    attention axis blend blur cast conv convolution crop dequant dilation fft flip gather gemm histogram interp matmul
    max mean min norm pad permute pooling quant reduce resize rope scan scatter softmax sort sum transpose variance
    weight winograd
""")
# Of those, the ones that are only a part of what a kernel does.
_PARTS = _vocabulary("axis dilation max mean min sum variance weight")
# With one of these among its constants, a dot product slides a window.
_OF_WINDOWS = _vocabulary("dilation filter kernel radius taps")
# Words that Slang and Taichi put into the names of all resources.
_OF_COMPILERS = _vocabulary("entry member point ptr root structured")
_MOST_SUBJECTS = 2
_RESOURCES = (StorageClass.UniformConstant, StorageClass.Uniform, StorageClass.StorageBuffer, StorageClass.Workgroup)
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_FUNCTION_HEAD = (5 << 16 | Op.Function).to_bytes(4, sys.byteorder)


def function_name(module: Module, entry: EntryPoint) -> str | None:
    """The entry point's name in the source. Slang calls every entry point `main`, and keeps that for its function."""
    name = module.names.get(entry.function, "")
    return name if name.isidentifier() and "main" not in _words(name) else None


def telling_name(module: Module, entry: EntryPoint) -> str | None:
    """The largest function with a name of its own, else a resource and a constant, as in `weight+dilation`."""
    if not module.names:
        return None
    if function := _main_function(module, entry):
        return function
    constants = [name for name in _constant_ids(module) if not name.isupper()]  # those are tile sizes and the like
    best = [_best(_resource_names(module)), _best(constants) or _best(_push_constant_names(module))]
    if name := "+".join(dict.fromkeys(filter(None, best))):
        return name
    return _best(name for name in module.names.values() if name in _OPERATIONS)


def descriptive_name(module: Module, entry: EntryPoint, specialization: Mapping[int, bytes]) -> str | None:
    """The telling name if that says what the kernel does; else its operation, as in `dot_product(weight, bias)`."""
    telling = telling_name(module, entry)
    if len(module.entries) > 1 or _main_function(module, entry) or (_OPERATIONS - _PARTS) & {*_words(telling or "")}:
        return telling
    helpers = {id_ for id_, name in module.names.items() if _HELPERS & {*_words(name.partition("(")[0])}}
    operation = operation_of(module, helpers - {entry.function})
    constants = _constant_ids(module)
    parameters = {word for name in (*constants, *_push_constant_names(module)) for word in _words(name)}
    if operation == "dot_product" and parameters & _OF_WINDOWS:
        sides = [
            int.from_bytes(specialization.get(id_, b""), "little")
            for name, id_ in sorted(constants.items(), key=lambda item: item[1])
            if {"filter", "kernel"} & {*_words(name)}
        ]
        return "convolution" + f"_{'x'.join(map(str, sides))}" * (0 < len(sides) <= 3 and all(sides))
    subjects = dict.fromkeys(
        "_".join(word for word in _telling_words(name) if word not in _OF_COMPILERS) for name in _resource_names(module)
    )
    named = [each for each in subjects if each and each not in operation]
    named.sort(key=lambda each: each not in _OPERATIONS)
    return f"{operation}({', '.join(named[:_MOST_SUBJECTS])})" if named else operation


def _constant_ids(module: Module) -> dict[str, int]:
    decorated = module.decorations.items()
    return {module.names.get(id_, ""): number for (id_, kind), number in decorated if kind == Decoration.SpecId}


def _words(name: str) -> list[str]:
    return [] if name.startswith("gl_") else [word.lower() for word in _WORD.findall(name)]


def _telling_words(name: str) -> list[str]:
    return [word for word in _words(name) if len(word) > 2 and word not in _GENERIC and word not in _HELPERS]


def _best(names: Iterable[str]) -> str | None:
    """Prefers an operation, then few words, then long ones."""
    candidates = [words for words in map(_telling_words, names) if words]
    best = max(
        candidates, key=lambda words: (not _OPERATIONS.isdisjoint(words), -len(words), len(words[0])), default=[]
    )
    return "_".join(best) or None


def _main_function(module: Module, entry: EntryPoint) -> str | None:
    if len(module.entries) > 1:
        return None  # the largest function may belong to another entry point
    sizes = dict(_function_sizes(module))
    for function in sorted(sizes, key=sizes.__getitem__, reverse=True):
        # glslang appends "(" and the parameter types.
        name = module.names.get(function, "").partition("(")[0]
        if function != entry.function and _telling_words(name) and _HELPERS.isdisjoint(_words(name)):
            return name if sizes[function] * 10 >= sum(sizes.values()) else None
    return None


def _function_sizes(module: Module) -> Iterator[tuple[int, int]]:
    """Searches for the functions' first words: a hundred times faster than reading every instruction."""
    code, start = array("I", module.unread).tobytes(), 0
    while start + 12 <= len(code):
        end = code.find(_FUNCTION_HEAD, start + 4)
        while end >= 0 and end % 4:
            end = code.find(_FUNCTION_HEAD, end + 1)
        end = len(code) if end < 0 else end
        yield module.unread[start // 4 + 2], end - start
        start = end


def _resource_names(module: Module) -> Iterator[str]:
    for id_, variable in module.variables.items():
        if variable.storage_class in _RESOURCES:
            yield module.names.get(id_, "")
            yield module.names.get(module.pointee(variable), "")
            yield module.member_names.get((module.pointee(variable), 0), "")


def _push_constant_names(module: Module) -> list[str]:
    blocks = {module.pointee(v) for v in module.variables.values() if v.storage_class == StorageClass.PushConstant}
    return [name for (type_, _), name in module.member_names.items() if type_ in blocks]
