#version 450
layout(local_size_x = 8, local_size_y = 8) in;
layout(binding = 0, rgba32f) uniform readonly image2D source;
layout(binding = 1, rgba8) uniform writeonly image2D target;
layout(binding = 2, r32ui) uniform uimage2D counts;
layout(binding = 3) uniform sampler2D texture_;
layout(binding = 4, r32f) uniform readonly imageBuffer row;

void main() {
    ivec2 at = ivec2(gl_GlobalInvocationID.xy);
    vec4 sum = imageLoad(source, at); // storage
    sum += textureLod(texture_, vec2(at) / 32, 0); // sampled
    sum += imageLoad(row, 2 * (32 * at.y + at.x)); // texels
    imageAtomicAdd(counts, ivec2(0, at.y), 1); // counted
    imageStore(target, at, sum); // stored
}
