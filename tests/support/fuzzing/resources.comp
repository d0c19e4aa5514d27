#version 450
// Every kind of type and resource that reflection walks through.
layout(local_size_x_id = 0) in;
layout(constant_id = 1) const uint TILE = 4;
layout(constant_id = 2) const bool FLIP = false;
layout(constant_id = 3) const float GAIN = 2;

struct Light {
    vec3 colour;
    mat3 basis;
    float falloff[2];
};
layout(push_constant) uniform Push { Light light; uint count; } push;
layout(binding = 0) buffer Lights { uint total; Light lights[]; };
layout(binding = 1) uniform Scene { layout(row_major) mat4 view[2]; };
layout(binding = 2, rgba8) uniform image2D target;
layout(binding = 3) uniform sampler2D textures[2];
layout(set = 1, binding = 0) uniform samplerBuffer table;
shared float tile[TILE * 2][3];
const vec2 OFFSETS[2] = vec2[](vec2(0, 1), vec2(2, 3));

vec3 shade(inout Light light, vec2 offsets[2]) {
    light.falloff[0] += offsets[push.count % 2].x;
    return light.basis * light.colour;
}

void main() {
    uint index = atomicAdd(total, 1);
    Light light = FLIP ? push.light : lights[index];
    switch (push.count) {
    case 0: tile[index % TILE][1] = GAIN; break;
    case 7: return;
    }
    barrier();
    vec4 texel = textureLod(textures[1], OFFSETS[index % 2], 0) + texelFetch(table, 0);
    imageStore(target, ivec2(index), view[1] * texel * vec4(shade(light, OFFSETS), tile[0][1]));
}
