#version 450
// Three functions whose costs are as 1 : 3 : 6.
layout(local_size_x = 64) in;
layout(binding = 0) buffer Data { uint values[]; };

#define STIR x = (x ^ (x >> 15)) * 2654435761u + i;
#define TIMES3(what) what what what

uint one(uint x) {
    for (uint i = 0; i < ROUNDS; i++) { STIR }
    return x;
}

uint three(uint x) {
#ifdef LONGER_BODIES
    for (uint i = 0; i < ROUNDS; i++) { TIMES3(STIR) }
#else
    for (uint i = 0; i < 3 * ROUNDS; i++) { STIR }
#endif
    return x;
}

uint six(uint x) {
#ifdef LONGER_BODIES
    for (uint i = 0; i < ROUNDS; i++) { TIMES3(STIR STIR) }
#else
    for (uint i = 0; i < 6 * ROUNDS; i++) { STIR }
#endif
    return x;
}

void main() {
    uint x = values[gl_GlobalInvocationID.x];
    x = one(x);
    x = three(x);
    x = six(x);
    values[gl_GlobalInvocationID.x] = x;
}
