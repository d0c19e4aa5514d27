#version 450
// Counts its executions atomically, so that queues may run it side by side.
layout(local_size_x = 64) in;
layout(binding = 0) buffer Storage { uint words[]; };

void main() {
    atomicAdd(words[gl_GlobalInvocationID.x], 1);
}
