#version 450
// A product of two SIZE x SIZE matrices through shared memory.
layout(local_size_x = 16, local_size_y = 16) in;
layout(binding = 0) buffer Data { float values[]; };
shared float left[16][16], right[16][16];

void load_tiles(uvec2 place, uvec2 own, uint start) {
    left[own.y][own.x] = values[place.y * SIZE + start + own.x];
    right[own.y][own.x] = values[(SIZE + start + own.y) * SIZE + place.x];
}

float multiply(uvec2 own, float sum) {
    for (uint k = 0; k < 16; k++)
        sum += left[own.y][k] * right[k][own.x]; // product
    return sum;
}

void main() {
    uvec2 place = gl_GlobalInvocationID.xy, own = gl_LocalInvocationID.xy;
    float sum = 0;
    for (uint start = 0; start < SIZE; start += 16) {
        load_tiles(place, own, start);
        barrier(); // loaded
        sum = multiply(own, sum);
        barrier(); // used
    }
    values[(2 * SIZE + place.y) * SIZE + place.x] = sum;
}
