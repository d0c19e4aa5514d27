#version 450
// Scrambles one word an invocation, so that the result depends on every dispatch and on their order.
layout(local_size_x = 64) in;
layout(constant_id = 0) const uint salt = 0;
layout(constant_id = 1) const uint rounds = 1;
layout(push_constant) uniform Push {
    uint first_word;
    uint counter;
    uint extra_rounds;
};
layout(binding = 0) buffer Storage { uint words[]; };

void main() {
    uint index = first_word + gl_GlobalInvocationID.x;
    uint word = words[index] + index + salt + counter;
    for (uint i = 0; i < rounds + extra_rounds; i++) {
        word = (word ^ (word >> 15)) * 0x2c1b3c6du + i;
    }
    words[index] = word;
}
