#version 450
// Each invocation reads a value from anywhere.
layout(local_size_x = 256) in;
layout(binding = 0) readonly buffer Order { uint order[]; };
layout(binding = 1) readonly buffer Values { float values[]; };
layout(binding = 2) writeonly buffer Result { float result[]; };

void main() {
    uint i = gl_GlobalInvocationID.x;
    result[i] = values[order[i]];
}
