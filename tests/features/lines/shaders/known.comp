#version 450
layout(local_size_x = 64) in;
layout(binding = 0) buffer Data { uint values[]; };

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

void main() {
    uint id = gl_GlobalInvocationID.x; // everyone
    if (id < 8) // guard
        return;
    uint x = values[id]; // load
    for (uint i = 0; i < id % 5; i++) { // uneven loop
        x = stir(x) + i; // uneven body
    }
    if (id % 4 == 0) { // quarter test
        atomicAdd(values[id], x); // quarter
    }
    values[id] += find(id % 16) + x; // store
}
