#version 450
// Reads one of a particle's eight floats, which lie side by side.
layout(local_size_x = 256) in;
struct Particle { float x, y, z, vx, vy, vz, mass, charge; };
layout(binding = 0) readonly buffer Particles { Particle particles[]; };
layout(binding = 1) writeonly buffer Result { float result[]; };

void main() {
    uint i = gl_GlobalInvocationID.x;
    result[i] = 9.81 * particles[i].mass;
}
