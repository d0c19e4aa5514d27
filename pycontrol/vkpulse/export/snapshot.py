"""A snapshot as a folder: its shader as GLSL and SPIR-V, and its arrays."""

import re
from pathlib import Path

import numpy as np

from vkpulse.errors import VkpulseError
from vkpulse.export.shader import GLSL, protect_edits
from vkpulse.features.explain.next_steps import GLSL_NAME
from vkpulse.files import SPIRV, Kind, UnwritableError, replacing
from vkpulse.gpu.members import named_arrays
from vkpulse.gpu.snapshot import Snapshot
from vkpulse.shaders.decompiling import decompile
from vkpulse.spirv.constants import with_defaults
from vkpulse.text import clipped, workgroups

_NPY = Kind("NumPy array", rb"\x93NUMPY")


def export_snapshot(snapshot: Snapshot, folder: Path) -> Path:
    """Returns the GLSL's path. No file's name comes from the snapshot."""
    dispatch, glsl = snapshot.dispatch, folder / GLSL_NAME
    try:
        text: bytes | VkpulseError = editable_glsl(snapshot).encode()
    except VkpulseError as error:
        text = error
    try:
        folder.mkdir(0o700, parents=True, exist_ok=True)  # the arrays are as private as the snapshot
    except OSError as error:
        raise UnwritableError(folder, error.strerror or str(error), "Give -o a folder.") from None
    protect_edits(glsl, None if isinstance(text, VkpulseError) else text)
    with replacing(glsl.with_suffix(".spv"), SPIRV) as file:
        file.write(dispatch.code)
    for when, contents in (("before", snapshot.before), ("after", snapshot.after)):
        for (place, *_), array in named_arrays(dispatch, snapshot.interface, contents):
            stem = re.sub(r"\W+", "_", place if place[0].isalpha() else f"binding {place.replace('[', ' element ')}")
            with replacing(folder / f"{stem.strip('_')}.{when}.npy", _NPY) as file:
                np.save(file, array, allow_pickle=False)
    if isinstance(text, VkpulseError):
        raise VkpulseError(f"{folder} has the SPIR-V and the arrays, but no GLSL: {text}")
    with replacing(glsl, GLSL) as file:
        file.write(text)
    return glsl


def editable_glsl(snapshot: Snapshot) -> str:
    """Its constants show the snapshot's values. The notes come last, so that its lines are those of `decompile`."""
    dispatch = snapshot.dispatch
    notes = [
        f"{dispatch.name}: {workgroups(dispatch.groups, dispatch.workgroup_size)}",
        *(f"push constant {name} = {value}" for name, value in snapshot.values.items()),
    ]
    comments = "".join(f"// {clipped(note, 200)}".rstrip("\\") + "\n" for note in notes)
    return decompile(with_defaults(dispatch.code, dispatch.specialization), dispatch.entry_point) + comments
