#version 450
// Two triangles that cover one square cell of the target. The instance index picks the cell.
layout(constant_id = 1) const int cells = 1;  // across

void main() {
    vec2 corner = vec2(0x32 >> gl_VertexIndex & 1, 0x2c >> gl_VertexIndex & 1);
    vec2 cell = vec2(gl_InstanceIndex % cells, gl_InstanceIndex / cells % cells);
    gl_Position = vec4((cell + corner) * 2 / cells - 1, 0, 1);
}
