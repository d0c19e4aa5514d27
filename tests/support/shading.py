"""The scenario "shading", with shaders of a test's choice."""

from pathlib import Path

from support.probe_shaders import build

# Of its 32 by 32 pixels, those that the pipeline "shade" covers, and those of them that the wall does not hide.
COVERED = [(x, y) for x in range(31) for y in range(1, 32)]
VISIBLE = [(x, y) for x, y in COVERED if x >= 16]


def scene(folder: Path, how: str, frames: int, *, side: int = 32, optimise: bool = False, **defines: object) -> str:
    """Its command line. The macros are those of shade.frag."""
    name = "-".join([*(f"{key}{value}" for key, value in defines.items()), str(optimise)])
    shaders = {folder / "layered.spv": ("layered.vert", {}), folder / f"{name}.spv": ("shade.frag", defines)}
    for path, (source, macros) in shaders.items():
        if not path.exists():
            path.write_bytes(build(source, "-g", optimise=optimise and source == "shade.frag", **macros))
    return f"shading {how} {frames} {' '.join(map(str, shaders))} {side}"
