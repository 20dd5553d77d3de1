// Rank tests that see any kind of change in a distribution.
#pragma once

#include "changes/compare.hpp"

namespace knockdag::changes {

// The Legendre polynomials of the ranks that are tested: location, spread, skew, tails and two
// more.
constexpr std::size_t kRankScores = 6;

// `columns` is nodes x rows. Group g has rows [bounds[g], bounds[g + 1]), which are in rising
// order for each node, with NaN last. Writes each comparison's largest |z| for each node.
void compare_ranks(const double* columns, std::size_t nodes,
                   const std::vector<std::int64_t>& bounds, const Pairings& pairings,
                   double* largest, const Context& context);

}  // namespace knockdag::changes
