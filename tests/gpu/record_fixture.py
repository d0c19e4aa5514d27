"""Wrote format-1.vksnap. That file stays as it is, since every later vkpulse has to read it."""

import struct
from pathlib import Path

import numpy as np

from support.snapshots import SnapshotBuilder
from vkpulse.gpu.description import Descriptor, Sampler
from vkpulse.gpu.snapshot import Origin

SOURCE = """#extension GL_EXT_buffer_reference : require
layout(local_size_x_id = 0) in;
layout(constant_id = 1) const int BIAS = 0;
layout(buffer_reference, buffer_reference_align = 4) readonly buffer Floats { float v[]; };
layout(binding = 0) readonly buffer X { float x[]; };
layout(binding = 1) writeonly buffer Y { float y[]; };
layout(binding = 2) uniform sampler2D photo;
layout(push_constant) uniform Push { Floats table; float scale; };
void main() { y[ID] = scale * x[ID] + table.v[ID % 4] + textureLod(photo, vec2(0.5), 1).x + BIAS; }"""

if __name__ == "__main__":
    builder, x, table = SnapshotBuilder(), np.arange(64, dtype="f4"), np.array([100, 200, 300, 400], "f4")
    memory = builder.resource(np.concatenate([x, 0 * x]), np.concatenate([x, 2 * x + np.tile(table, 16) + 5 - 3]))
    image = builder.resource(np.arange(1, 6, dtype="f4"), format="R32_SFLOAT", dimensions=2, extent=(2, 2, 1), levels=2)
    builder.resource(table, address=0x7F00_0000_1000)
    builder.bind(Descriptor(memory, 0, 256)).bind(Descriptor(memory, 256, 256))
    builder.bind(Descriptor.of(image, sampler=Sampler(max_lod=1)), type_="COMBINED_IMAGE_SAMPLER")
    builder.save(
        Path(__file__).with_name("format-1.vksnap"),
        SOURCE,
        2,
        Origin("0123456789abcdef", "Dummy GPU", 12_000),
        name="scale",
        push_constants=struct.pack("Qf", 0x7F00_0000_1000, 2),
        specialization={0: struct.pack("I", 32), 1: struct.pack("i", -3)},
    )
