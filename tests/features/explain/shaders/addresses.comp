#version 450
#extension GL_EXT_buffer_reference : require
layout(local_size_x = 64) in;
layout(buffer_reference) readonly buffer Far { uint words[]; };
layout(push_constant) uniform Arguments { Far far; };
layout(binding = 0) readonly buffer Near { uint words[]; } near[2];
layout(binding = 1) writeonly buffer Results { uint results[]; };

void main() {
    uint i = gl_GlobalInvocationID.x;
    uint sum = far.words[8 * i]; // address
    for (int k = 0; k < 2; k++) sum += near[k].words[i]; // array
    results[i] = sum; // result
}
