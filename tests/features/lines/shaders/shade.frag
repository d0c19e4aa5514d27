#version 450
#extension GL_EXT_demote_to_helper_invocation : enable
layout(location = 0) in vec2 place;
layout(location = 0) out vec4 colour;

float cut(ivec2 pixel) {
#if defined(KILL) || defined(DEMOTE)
    if (pixel.y % 4 == 0) { // test
#ifdef KILL
        discard; // kill
#else
        demote; // demote
#endif
    }
#endif
    return 0.125; // kept
}

void main() {
    ivec2 pixel = ivec2(gl_FragCoord.xy); // start
    float slope = 8.0 * fwidth(place.x * place.y);
    float sum = cut(pixel);
    sum *= 0.5; // after
    for (int i = 0; i < pixel.x % 4; ++i) {
        sum += 0.125 * place.y; // body
    }
    if (pixel.y % 2 == 1) {
        sum += 0.25; // odd
    }
#ifdef ROUNDS
    float noise = place.x;
    for (int i = 0; i < ROUNDS; ++i) {
        noise = fract(noise * 1.37 + place.y); // costly
    }
    sum += noise > 2.0 ? 1.0 : 0.0;
#endif
#ifdef DEPTH
    gl_FragDepth = gl_FragCoord.z * 0.9;
#endif
    colour = vec4(sum, slope, 0.4, 1.0);
}
