#version 450
layout(local_size_x = 64) in;
struct Item { uint a, b; uvec4 vector; };
layout(binding = 0) readonly buffer Words { uint words[]; };
layout(binding = 1) readonly buffer Items { Item items[]; };
layout(binding = 2) writeonly buffer Results { uint results[]; };
layout(binding = 3) buffer Counters { uint counters[]; };
layout(binding = 4) uniform Settings { uint scale; };
shared uint tile[32][32];
shared struct { uvec3 three; uint one; uvec2 two; } records[8];

void main() {
    uint i = gl_GlobalInvocationID.x, lane = gl_LocalInvocationID.x, sum = scale;
    tile[lane / 32][lane % 32] = i; // row
    barrier();
    if (i < 1000) sum += words[i]; // in order
    if (i < 1001) sum += words[8 * i]; // strided
    if (i < 1002) sum += words[i + 1]; // shifted
    if (i < 1003) sum += words[gl_WorkGroupID.x]; // the same
    if (i % 8 < 2) sum += words[i]; // two lanes
    for (uint k = 0; k < 3; k++) {
        sum += words[i + 256 * k]; // in a loop
    }
    sum += items[i].a + items[i].b; // members
    uvec4 vector = items[i].vector; // vector
    sum += tile[lane % 32][0]; // column
    sum += tile[1][1]; // one word
    sum += records[lane % 8].one; // padded
    atomicAdd(counters[i % 2], 1); // contended
    results[i] = sum + vector.x + vector.y + vector.z + vector.w; // result
}
