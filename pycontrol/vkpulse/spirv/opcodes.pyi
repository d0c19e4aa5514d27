# The build generates this module from Khronos' grammar (cmake/spirv_grammar.py). It has a namespace of plain integers
# for the opcodes and for each kind of operand. Names that Python forbids get an underscore: `Dim._2D`, `None_`.

class _Numbers:
    def __getattr__(self, name: str) -> int: ...

MAGIC: int
HEADER_WORDS: int
Op: _Numbers
Glsl: _Numbers  # GLSL.std.450
DebugInfo: _Numbers  # NonSemantic.Shader.DebugInfo.100, without the prefix "Debug"

def __getattr__(kind: str) -> _Numbers: ...
