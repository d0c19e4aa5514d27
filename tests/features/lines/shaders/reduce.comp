#version 450
#extension GL_KHR_shader_subgroup_arithmetic : require
#extension GL_KHR_shader_subgroup_ballot : require
// Subgroup operations in divergent code, shared memory, and a return that most lanes take.
layout(local_size_x = 128) in;
layout(binding = 0) buffer Data { uint values[]; };
shared uint partial[128];

void main() {
    uint own = gl_LocalInvocationID.x;
    uint x = values[gl_GlobalInvocationID.x];
    if (own % 2 == 1) { // odd test
        x = subgroupInclusiveAdd(x) + subgroupBallotBitCount(subgroupBallot(true)); // odd
    }
    partial[own] = x;
    barrier(); // filled
    for (uint span = 64; span > 0; span /= 2) { // halving
        if (own < span)
            partial[own] += partial[own + span]; // add
        barrier(); // added
    }
    if (own != 0)
        return;
    values[gl_GlobalInvocationID.x] = partial[0]; // total
}
