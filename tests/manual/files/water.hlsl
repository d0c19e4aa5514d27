#pragma kernel Main
[[vk::constant_id(0)]] const uint STEP = 1;
RWStructuredBuffer<uint> heights;
uint count;

[numthreads(64, 1, 1)]
void Main(uint3 id : SV_DispatchThreadID) {
    if (id.x < count) heights[id.x] = id.x * STEP;
}
