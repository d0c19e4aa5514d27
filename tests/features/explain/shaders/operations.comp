#version 450
#extension GL_EXT_shader_explicit_arithmetic_types : require
#extension GL_KHR_shader_subgroup_arithmetic : require
layout(local_size_x = 64) in;
layout(binding = 0) buffer Data { vec4 x[]; };

void main() {
    vec4 v = x[gl_GlobalInvocationID.x];
    for (int k = 0; k < 10; k++) v = fma(v, v, vec4(-0.5));
    f16vec2 halves = f16vec2(v.xy) * f16vec2(v.zw);
    double wide = double(v.x) + double(v.y);
    vec4 turned = mat4(v, v, v, v) * v;
    float sum = dot(v, v) + turned.x + float(halves.x) + float(wide) + sqrt(v.y) + sin(v.z) + subgroupAdd(v.w);
    x[gl_GlobalInvocationID.x].x = sum;
}
