#version 450
layout(local_size_x = 64) in;
layout(constant_id = 0) const uint rounds = 1;
layout(binding = 0) buffer Cells { uint cells[]; };

void relax(uint cell) {
    uint x = cells[cell] + cell;
    for (uint i = 0; i < rounds; i++) x = (x ^ (x >> 15)) * 2654435761u + i;
    cells[cell] = x;
}

void main() {
    relax(gl_GlobalInvocationID.x);
}
