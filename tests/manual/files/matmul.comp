#version 450
layout(local_size_x = 64) in;
layout(binding = 0) readonly buffer Source { uint source[]; };
layout(binding = 1) writeonly buffer Result { uint result[]; };

void main() {
    uint row = gl_WorkGroupID.x, column = gl_LocalInvocationID.x, sum = 0;
    for (uint k = 0; k < 64; k++) {
        sum += source[64 * row + k] * source[64 * k + column];
    }
    result[64 * row + column] = sum;
}
