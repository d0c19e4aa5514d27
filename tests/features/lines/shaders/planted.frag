#version 450
// Three functions whose costs are as 1 : 3 : 6.
layout(location = 0) in vec2 place;
layout(location = 0) out vec4 colour;

#define STIR(times) for (uint i = 0; i < times * ROUNDS; i++) { x = (x ^ (x >> 15)) * 2654435761u + i; }

uint one(uint x) {
    STIR(1)
    return x;
}

uint three(uint x) {
    STIR(3)
    return x;
}

uint six(uint x) {
    STIR(6)
    return x;
}

void main() {
#ifdef KILL
    if (place.y < 0.25) discard;
#endif
    colour = unpackUnorm4x8(six(three(one(floatBitsToUint(place.x + place.y)))));
}
