// Each form of loop, with its iterations. The buffer holds 0, 1, 2 and so on.
[[vk::binding(0)]] RWStructuredBuffer<uint> values;

bool more(uint i) {
    if (i > 100)
        return false;
    return values[i] < 10;
}

[numthreads(64, 1, 1)]
void main(uint3 id : SV_DispatchThreadID) {
    uint x = 1, n = values[10], i;
    for (i = 0; i < n; i++) x += values[i]; // 10
    for (i = 0; i < n && values[i] != 4; i++) x += values[i]; // 4
    i = 0; while (i < 3 || values[i] < 6) { x += values[i]; i++; } // 6
    i = 0; while (more(i)) { x += values[i]; i++; } // 10
    i = 0; while (values[i++] != n) {} x += i; // 10
    i = 0; do { x += values[i]; i++; } while (i < n); // 10
    i = 0; do { x += values[i]; i++; } while (i < n && values[i] != 4); // 4
    i = 0; while (true) { x += values[i]; if (++i == n) break; } // 10
    i = 0; for (;;) { x += values[i]; if (++i == n) break; x *= 3; } // 10
    for (i = 0; i < n; i++) { if (values[i] == 4) break; x += i; } // 5
    i = 0; do { if (values[i] == 4) break; x += i; i++; } while (i < n); // 5
    values[64 + id.x] = x;
}
