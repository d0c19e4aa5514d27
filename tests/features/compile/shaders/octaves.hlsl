// Slow: each function calls the next four times, so inlining makes 256 copies of the last.
RWStructuredBuffer<float4> field : register(u0);

#ifdef FIXED
#define FOUR_TIMES(next) [loop] for (int i = 0; i < 4; ++i) p = next(p.yzwx); return p
#else
#define FOUR_TIMES(next) return next(next(next(next(p.yzwx).yzwx).yzwx).yzwx)
#endif

float4 grain(float4 p) {
    float4 cell = field[uint(p.x) & 255];
    return frac(sin(p * 12.9 + cell) * 437.5);
}
float4 fine(float4 p) { FOUR_TIMES(grain); }
float4 medium(float4 p) { FOUR_TIMES(fine); }
float4 coarse(float4 p) { FOUR_TIMES(medium); }
float4 terrain(float4 p) { FOUR_TIMES(coarse); }

[numthreads(64, 1, 1)]
void main(uint3 id : SV_DispatchThreadID) {
    field[id.x] = terrain(field[id.x]);
}
