#version 450
// Never ends if it runs, and has every kind of resource and varying.
layout(location = 0) in vec2 uv;
layout(location = 1) flat in ivec3 cell;
layout(location = 2) in Surface { mat3 basis; float weights[2]; } surface;
layout(binding = 0) uniform sampler2D layers[2];
layout(binding = 1) uniform samplerCube sky;
layout(binding = 2) uniform samplerBuffer palette;
layout(binding = 3, input_attachment_index = 1) uniform subpassInput below;
layout(binding = 4, r32ui) uniform uimage2D counts;
layout(set = 2, binding = 1) uniform sampler2DShadow shadow;
layout(set = 2, binding = 2) uniform texture3D fog;
layout(set = 2, binding = 3) uniform sampler smoothly;
layout(push_constant) uniform Pushed { float stop; };
layout(location = 0) out vec4 colour;
layout(location = 2) out uvec2 owner;

void main() {
    colour = texture(layers[1], uv) + texture(sky, surface.basis[1]) * surface.weights[1] + subpassLoad(below);
    colour += texture(shadow, surface.basis[0]) + texelFetch(palette, cell.x);
    colour += texture(sampler3D(fog, smoothly), surface.basis[2]);
    while (stop == 0) imageAtomicAdd(counts, cell.xy, 1);
    owner = uvec2(cell.yz);
}
