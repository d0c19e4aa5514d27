#version 450
// As cover.vert, with positions from a vertex buffer.
layout(location = 0) in vec2 position;
layout(location = 0) flat out int shade;

void main() {
    shade = gl_InstanceIndex;
    gl_Position = vec4(position, 0, 1);
}
