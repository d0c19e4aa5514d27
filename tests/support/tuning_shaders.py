"""Kernels for `tune`, whose right settings are known in advance."""

# Right where the tiles divide evenly, given a grid of n/BN by n/BM. SHORT is a planted fault, which is fast.
MATMUL = """
layout(constant_id = 0) const uint BM = 8;
layout(constant_id = 1) const uint BN = 8;
layout(constant_id = 2) const uint BK = 4;
layout(constant_id = 3) const uint TM = 1;
layout(constant_id = 4) const uint TN = 1;
layout(constant_id = 5) const uint PAD = 0;
layout(constant_id = 6) const uint SHORT = 0;
layout(constant_id = 7) const uint THREADS = 64;
layout(local_size_x_id = 7) in;
layout(binding = 0) readonly buffer A { float a[]; };
layout(binding = 1) readonly buffer B { float b[]; };
layout(binding = 2) writeonly buffer C { float c[]; };
layout(push_constant) uniform Push { uint n; };
shared float as[BM * (BK + PAD)], bs[BK * (BN + PAD)];

void main() {
    uint lane = gl_LocalInvocationID.x, row = gl_WorkGroupID.y * BM, column = gl_WorkGroupID.x * BN;
    uint x = lane % (BN / TN), y = lane / (BN / TN);
    float sums[TM * TN];
    for (uint i = 0; i < TM * TN; i++) sums[i] = 0;
    for (uint k0 = 0; k0 < n - SHORT * n / 4; k0 += BK) {
        for (uint i = lane; i < BM * BK; i += THREADS)
            as[i / BK * (BK + PAD) + i % BK] = a[(row + i / BK) * n + k0 + i % BK];
        for (uint i = lane; i < BK * BN; i += THREADS)
            bs[i / BN * (BN + PAD) + i % BN] = b[(k0 + i / BN) * n + column + i % BN];
        barrier();
        for (uint k = 0; k < BK; k++)
            for (uint i = 0; i < TM; i++)
                for (uint j = 0; j < TN; j++)
                    sums[i * TN + j] += as[(y * TM + i) * (BK + PAD) + k] * bs[k * (BN + PAD) + x + j * (BN / TN)];
        barrier();
    }
    for (uint i = 0; i < TM; i++)
        for (uint j = 0; j < TN; j++) c[(row + y * TM + i) * n + column + x + j * (BN / TN)] = sums[i * TN + j];
}
"""

# UNUSED changes nothing, so there is nothing to win.
NOTHING_TO_WIN = """
layout(constant_id = 0) const uint UNUSED = 1;
layout(binding = 0) readonly buffer X { float x[]; };
layout(binding = 1) writeonly buffer Y { float y[]; };
void main() {
    float value = x[ID];
    for (uint i = 0; i < 64; i++) value = fract(value * 1.7 + 0.3);
    y[ID] = value;
}
"""

# Follows a chain for STEPS steps. Fewer are far faster, and right if every chain has ended by then.
CHAINS = """
layout(constant_id = 0) const uint STEPS = 1024;
layout(binding = 0) readonly buffer Hops { uint hops[]; };
layout(binding = 1) writeonly buffer Ends { uint ends[]; };
void main() {
    uint at = ID;
    for (uint i = 0; i < STEPS; i++) at += hops[at];
    ends[ID] = at;
}
"""
