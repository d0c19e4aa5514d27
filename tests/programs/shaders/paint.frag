#version 450
// Alpha is the weight of what was there before, so that the picture depends on the order of the draws.
layout(location = 0) flat in int shade;
layout(location = 0) out vec4 colour;

void main() {
    colour = vec4(fract(vec3(shade * 0.37) + gl_FragCoord.xyx * vec3(0.013, 0.029, 0.071)) * 0.125, 0.875);
}
