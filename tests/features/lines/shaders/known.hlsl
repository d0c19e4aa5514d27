[[vk::binding(0)]] RWStructuredBuffer<uint> values;

uint stir(uint x) {
    uint y = x ^ (x >> 15); // stir
    return y * 2654435761u;
}

uint find(uint key) {
    for (uint i = 0; i < 8; i++) { // find loop
        if (values[i] == key) // compare
            return i; // found
    }
    return stir(key); // not found
}

[numthreads(64, 1, 1)]
void main(uint3 thread : SV_DispatchThreadID) {
    uint id = thread.x;
    if (id < 8) // guard
        return;
    uint x = values[id]; // load
    for (uint i = 0; i < id % 5; i++) { // uneven loop
        x = stir(x) + i; // uneven body
    }
    if (id % 4 == 0) { // quarter test
        InterlockedAdd(values[id], x); // quarter
    }
    values[id] += find(id % 16) + x; // store
}
