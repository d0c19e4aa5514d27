#version 450
// Its cost is in proportion to its rounds.
layout(constant_id = 0) const uint rounds = 1;
layout(location = 0) out vec4 colour;

void main() {
    uint state = uint(gl_FragCoord.x) + 4099 * uint(gl_FragCoord.y);
    for (uint i = 0; i < rounds; ++i) state = (state ^ state >> 15) * 0x2c1b3c6du + i;
    colour = vec4(unpackUnorm4x8(state).rgb, 0.5);
}
