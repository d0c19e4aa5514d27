#version 450
// Keeps LIVE vectors in registers, and TILE vectors in shared memory.
#extension GL_EXT_control_flow_attributes : require
layout(local_size_x = 64) in;
layout(constant_id = 0) const int LIVE = 2;
layout(constant_id = 1) const int TILE = 1;
layout(binding = 0) buffer Data { vec4 v[]; };
shared vec4 tile[TILE];

void main() {
    uint id = gl_GlobalInvocationID.x;
    vec4 a[LIVE];
    [[unroll]] for (int i = 0; i < LIVE; ++i) a[i] = v[id + i];
    tile[id % TILE] = a[0];
    barrier();
    [[dont_unroll]] for (int k = 0; k < int(v[0].x); ++k)
        [[unroll]] for (int i = 0; i < LIVE; ++i) a[i] = a[i] * a[(i + 1) % LIVE] + tile[(id + k) % TILE];
    [[unroll]] for (int i = 0; i < LIVE; ++i) v[id + i] = a[i];
}
