#version 450
// Never ends if it runs.
layout(location = 0) in vec3 position;
layout(location = 1) in mat4 world;
layout(location = 5) in uvec2 joints;
layout(location = 0) out Surface { mat3 basis; flat int joint[2]; } surface;
layout(binding = 0) coherent buffer Data { uint count; };

void main() {
    while (true) if (atomicAdd(count, 0) == 12345) break;
    gl_Position = world * vec4(position, 1);
    surface.basis = mat3(world);
    surface.joint = int[](int(joints.x), int(joints.y));
}
