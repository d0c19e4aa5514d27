"""Snapshots that no program was lifted for: NumPy works out what the dispatch should write."""

import io
import zipfile
from pathlib import Path

import numpy as np

from vkpulse.gpu.description import Binding, Descriptor, Dispatch, Resource
from vkpulse.gpu.snapshot import Origin, write_snapshot
from vkpulse.shaders import Source, compile_shader
from vkpulse.spirv.interface import reflect

FORMAT_1 = Path(__file__).parents[1] / "gpu" / "format-1.vksnap"


def glsl(text):
    """With a version, and a workgroup size unless it has one."""
    size = "layout(local_size_x = 64) in;\n" * ("local_size" not in text)
    return "#version 450\n#define ID gl_GlobalInvocationID.x\n" + size + text


def compiled(text):
    return compile_shader(Source(Path("kernel.comp"), "glsl", glsl(text), clean=False)).code


class SnapshotBuilder:
    def __init__(self):
        self.bindings, self.addressed, self.before, self.after = [], [], {}, {}

    def resource(self, before, after=None, **fields):
        resource = Resource(f"r{len(self.before)}", before.nbytes, **fields)
        self.before[resource.name] = before
        if after is not None:
            self.after[resource.name] = np.asarray(after, before.dtype)
        self.addressed += [resource] * bool(resource.address)
        return resource

    def bind(self, *descriptors, type_="STORAGE_BUFFER", **fields):
        """At the next binding of set 0. None leaves a gap in the array."""
        elements = {index: each for index, each in enumerate(descriptors) if each is not None}
        self.bindings.append(Binding(0, len(self.bindings), type_, elements, max(len(descriptors), 1), **fields))
        return self

    def buffer(self, before, after=None, type_="STORAGE_BUFFER"):
        return self.bind(Descriptor.of(self.resource(before, after)), type_=type_)

    def dispatch(self, text, groups=1, **fields):
        code = compiled(text)
        size = reflect(code, "main", fields.get("specialization")).workgroup_size
        fields = {"name": "kernel", "bindings": self.bindings, "addressed": self.addressed} | fields
        return Dispatch(code=code, entry_point="main", groups=(groups, 1, 1), workgroup_size=size, **fields)

    def save(self, path, text, groups=1, origin=None, **fields):
        write_snapshot(path, self.dispatch(text, groups, **fields), origin or Origin(), self.before, self.after)
        return path


def members_of(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def zipped(members, compression=zipfile.ZIP_STORED):
    with zipfile.ZipFile(file := io.BytesIO(), "w", compression) as archive:
        for name, data in members.items():
            archive.writestr(zipfile.ZipInfo(name), data, compression)
    return file.getvalue()
