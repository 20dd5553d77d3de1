// Many comparisons of two regimes, on every node at once.
#pragma once

#include <cstdint>
#include <vector>

#include "changes/means.hpp"
#include "support/parallel.hpp"

namespace knockdag::changes {

// Comparison c sets group second[i] against group first[i], for start[c] <= i < start[c + 1]:
// one pair for each batch that holds both regimes.
struct Pairings {
  std::vector<std::int64_t> start, first, second;

  std::size_t size() const { return start.size() - 1; }
};

// Row-major tables of groups x nodes.
struct Summaries {
  const double *count, *mean, *variance, *skewness, *kurtosis;
  std::size_t nodes;
};

// Row-major tables of comparisons x nodes.
struct ChangeTables {
  double *difference, *standard_error, *z, *shape_z;
};

// Both are empty if no group needs to borrow a variance.
struct ScreenNoise {
  std::vector<NoisePrior> priors;  // For each node.
  std::vector<double> inflation;   // For each group: how much noisier than the others it is.
};

void compare_summaries(const Summaries& summaries, const Pairings& pairings, bool student,
                       const ScreenNoise& noise, const ChangeTables& out, const Context& context);

// Population means. `units` holds a magnitude typical of each node, or 0 if none is known.
void compare_exact(const double* means, const std::vector<double>& units, const Pairings& pairings,
                   double* difference, double* z, const Context& context);

}  // namespace knockdag::changes
