#version 450
// One triangle that covers the target. The instance index picks its colour.
layout(location = 0) flat out int shade;

void main() {
    shade = gl_InstanceIndex;
    gl_Position = vec4((gl_VertexIndex & 1) * 4 - 1, (gl_VertexIndex & 2) * 2 - 1, 0, 1);
}
