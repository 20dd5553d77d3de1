// Standard normal numbers for a few rows at once.
#pragma once

#include <cstddef>
#include <cstdint>

namespace knockdag::sampler {

// Rows that are drawn together: one cache line for each node.
constexpr std::size_t kLanes = 8;

// Writes the noise of `nodes` nodes (an even number) for kLanes rows, as out[node * kLanes + row].
// Each row has a stream of its own, so it depends on nothing but the seed and its number.
void fill_normals(std::uint64_t seed, std::uint64_t first_row, std::size_t nodes, double* out);

}  // namespace knockdag::sampler
