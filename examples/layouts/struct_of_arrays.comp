#version 450
// Reads one of a particle's eight floats, each of which has an array of its own.
layout(local_size_x = 256) in;
layout(binding = 0) readonly buffer Particles { float particles[]; };
layout(binding = 1) writeonly buffer Result { float result[]; };
const uint MASS = 6;

void main() {
    uint i = gl_GlobalInvocationID.x;
    result[i] = 9.81 * particles[MASS * (particles.length() / 8) + i];
}
