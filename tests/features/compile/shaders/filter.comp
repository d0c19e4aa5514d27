#version 450
// Slow: two unrolled loops, whose size is a specialization constant.
#extension GL_EXT_control_flow_attributes : require
layout(local_size_x = 8, local_size_y = 8) in;
layout(constant_id = 0) const int RADIUS = 9;
layout(binding = 0) buffer Picture { vec4 pixels[]; };
#ifdef FIXED
#define LOOP [[dont_unroll]]
#else
#define LOOP [[unroll]]
#endif

vec4 fetch(ivec2 at) { return pixels[at.y * 1024 + at.x]; }

vec4 bilateral(ivec2 centre) {
    vec4 own = fetch(centre), sum = vec4(0);
    LOOP for (int y = -RADIUS; y <= RADIUS; ++y) {
        LOOP for (int x = -RADIUS; x <= RADIUS; ++x) {
            vec4 other = fetch(centre + ivec2(x, y));
            sum += other * exp(-abs(other - own) * float(x * x + y * y));
        }
    }
    return sum;
}

void main() {
    ivec2 at = ivec2(gl_GlobalInvocationID.xy);
    pixels[at.y * 1024 + at.x] = bilateral(at);
}
