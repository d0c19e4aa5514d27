#version 450
// Many invocations that do next to nothing: the hardest case for probes.
layout(local_size_x = 256) in;
layout(binding = 0) buffer Data { float values[]; };

float fetch(uint index) {
    return values[index];
}

float blend(float a, float b) {
    return 0.25 * a + 0.75 * b;
}

void main() {
    uint id = gl_GlobalInvocationID.x;
    float a = fetch(id);
    float b = fetch(HALF + id);
    values[id] = blend(a, b);
}
