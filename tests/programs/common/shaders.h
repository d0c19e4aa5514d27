// The SPIR-V of each file in shaders/, compiled by the build.
#pragma once

#include <array>
#include <cstdint>

inline constexpr auto mix_comp = std::to_array<uint32_t>({
#include "mix.comp.inc"
});
inline constexpr auto tally_comp = std::to_array<uint32_t>({
#include "tally.comp.inc"
});
inline constexpr auto cover_vert = std::to_array<uint32_t>({
#include "cover.vert.inc"
});
inline constexpr auto placed_vert = std::to_array<uint32_t>({
#include "placed.vert.inc"
});
inline constexpr auto paint_frag = std::to_array<uint32_t>({
#include "paint.frag.inc"
});
inline constexpr auto rays_rgen = std::to_array<uint32_t>({
#include "rays.rgen.inc"
});
