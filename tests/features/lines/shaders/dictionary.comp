#version 450
// `ReadDictionary` misses the cache, and `digest` runs several times as many instructions.
// The first half of the buffer is random, and the second takes the results.
layout(local_size_x = 64) in;
layout(binding = 0) buffer Data { uint values[]; };

#define STIR x = (x ^ (x >> 15)) * 2654435761u;

uint ReadDictionary(uint key) {
#ifdef SEARCH
    for (uint tries = 0; tries < 16; tries++) {
        key = values[(key + tries) & (HALF - 1)];
        if ((key >> 30) == 0)
            return key;
    }
    return ~key;
#else
    return values[key & (HALF - 1)];
#endif
}

uint digest(uint x) {
    STIR STIR STIR STIR STIR STIR STIR STIR
    STIR STIR STIR STIR STIR STIR STIR STIR
    return x;
}

void main() {
    uint id = gl_GlobalInvocationID.x;
    uint x = id * 2246822519u;
    for (uint i = 0; i < ROUNDS; i++) {
        x = digest(ReadDictionary(x) + id);
    }
    values[HALF + id] = x;
}
