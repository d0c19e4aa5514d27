#version 450
#ifndef TILE
#define TILE 1
#endif
layout(local_size_x = 64) in;
layout(constant_id = 0) const int RADIUS = 1;
layout(binding = 0) readonly buffer Source { uint source[]; };
layout(binding = 1) writeonly buffer Result { uint result[]; };

void main() {
    uint i = gl_GlobalInvocationID.x, sum = 0;
    for (int offset = 0; offset <= RADIUS; offset++) {
        sum += source[(i / TILE * TILE + i % TILE + offset) % source.length()];
    }
    result[i] = sum;
}
