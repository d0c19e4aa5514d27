#version 450
// Slow: every call copies a whole array in and out, to change one element.
layout(location = 0) in vec4 tint;
layout(location = 0) out vec4 colour;
#define FOUR(step, k) step(k) step(k + 1) step(k + 2) step(k + 3)
#define SIXTEEN(step, k) FOUR(step, k) FOUR(step, k + 4) FOUR(step, k + 8) FOUR(step, k + 12)
#define ALL(step) SIXTEEN(step, 0) SIXTEEN(step, 16) SIXTEEN(step, 32) SIXTEEN(step, 48) SIXTEEN(step, 64) SIXTEEN(step, 80)

#ifdef FIXED
void blend(inout vec4 top, vec4 below, float depth) { if (tint.x > depth) top += below; }
#define BLEND(k) if (tint.y > k) blend(stack[0], stack[1], k); else blend(stack[0], stack[1], -(k));
#else
void blend(inout vec4 stack[96], float depth) { if (tint.x > depth) stack[0] += stack[1]; }
#define BLEND(k) if (tint.y > k) blend(stack, k); else blend(stack, -(k));
#endif
#define FILL(k) stack[k] = tint * (k);
#define ADD(k) colour = colour * tint + stack[k];

void main() {
    vec4 stack[96];
    ALL(FILL)
    ALL(BLEND)
    colour = vec4(0);
    ALL(ADD)
}
