#version 450
// Costs of 1 : 3 : 6 again, in functions too small for a probe.
layout(local_size_x = 64) in;
layout(binding = 0) buffer Data { uint values[]; };

#define STIR x = (x ^ (x >> 15)) * 2654435761u; x = (x ^ (x >> 13)) * 2246822519u;
#define TIMES3(what) what what what

uint one(uint x) {
    STIR
    return x;
}

uint three(uint x) {
    TIMES3(STIR)
    return x;
}

uint six(uint x) {
    TIMES3(STIR STIR)
    return x;
}

void main() {
    uint x = values[gl_GlobalInvocationID.x];
    for (uint i = 0; i < ROUNDS; i++) {
        x = six(three(one(x)));
    }
    values[gl_GlobalInvocationID.x] = x;
}
