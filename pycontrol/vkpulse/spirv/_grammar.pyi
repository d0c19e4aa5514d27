# The build generates this module from Khronos' grammar (cmake/spirv_grammar.py).

from typing import TypeAlias

_Operands: TypeAlias = tuple[tuple[str, str], ...]  # kind, and quantifier: "", "?" or "*"

INSTRUCTIONS: dict[int, tuple[str, str, _Operands]]  # name, class, operands
ENUMS: dict[str, dict[int, tuple[str, _Operands]]]  # by kind and value: name, parameters
MASKS: tuple[str, ...]  # the kinds whose values are bits
PAIRS: dict[str, tuple[str, ...]]
GLSL: dict[int, str]
