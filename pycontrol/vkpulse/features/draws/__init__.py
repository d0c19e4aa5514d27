"""--draws: the time of render passes by pipeline and label. docs/internals/methods.md describes the method."""
