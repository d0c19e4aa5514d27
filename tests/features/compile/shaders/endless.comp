#version 450
// Never ends if it runs.
layout(local_size_x = 1024) in;
layout(binding = 0) coherent buffer Data { uint count; };

void main() {
    while (true) if (atomicAdd(count, 0) == 12345) break;
}
