// Slow: Slang itself unrolls this loop, before any SPIR-V exists.
RWStructuredBuffer<uint4> blocks;

uint4 stir(uint4 state, uint round) {
    state += blocks[state.x & 63];
    return (state ^ state.yzwx >> 7) * 0x9e3779b9 + round;
}

uint4 digest(uint4 state) {
#ifndef FIXED
    [ForceUnroll]
#endif
    for (uint round = 0; round < 500; ++round)
        state = stir(state, round);
    return state;
}

[shader("compute")]
[numthreads(64, 1, 1)]
void main(uint3 id : SV_DispatchThreadID) {
    blocks[id.x] = digest(blocks[id.x]);
}
