#version 450
// Neighbouring invocations read neighbouring values.
layout(local_size_x = 256) in;
layout(binding = 0) readonly buffer Order { uint order[]; };
layout(binding = 1) readonly buffer Values { float values[]; };
layout(binding = 2) writeonly buffer Result { float result[]; };

void main() {
    uint i = gl_GlobalInvocationID.x;
    // The index is loaded here too, so that both shaders move the same bytes.
    result[i] = values[order[i] < order.length() ? i : 0];
}
