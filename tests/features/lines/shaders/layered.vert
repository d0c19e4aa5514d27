#version 450
// A triangle over the whole picture. Each instance lies behind the one before.
layout(location = 0) out vec2 place;

void main() {
    vec2 corner = vec2(gl_VertexIndex & 1, gl_VertexIndex >> 1); // corner
    float depth = 0.5;
    for (int i = 0; i < gl_InstanceIndex + gl_VertexIndex; ++i) {
        depth += i < gl_InstanceIndex ? 0.25 : 0.0; // step
    }
    place = corner * 2.0;
    gl_Position = vec4(corner * 4.0 - 1.0, depth, 1.0);
}
