#version 450
// Slow: the loop looks harmless, but its caller passes a large constant.
#extension GL_EXT_control_flow_attributes : require
layout(location = 0) in vec3 position;
layout(location = 0) out vec3 normal;
layout(binding = 0) uniform Sea { vec4 waves[1024]; float time; };

vec3 swell(vec3 p, int count) {
#ifdef FIXED
    [[dont_unroll]]
#else
    [[unroll]]
#endif
    for (int i = 0; i < count; ++i) {
        vec3 phase = p * waves[i].xyz + time;
        p += waves[i].w * sin(phase) * cos(phase.yzx);
    }
    return p;
}

#ifndef WAVES
#define WAVES 400
#endif

void main() {
    normal = swell(position, 2);
    gl_Position = vec4(swell(position, WAVES), 1);
}
