// Counts, means and central moments of the rows of each group.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "support/parallel.hpp"

namespace knockdag {

// Outputs, each a row-major groups x columns matrix.
struct MomentTables {
  double* count;
  double* mean;
  double* variance;  // Divided by the count.
  double* skewness;
  double* kurtosis;  // Not the excess: 3 for a normal distribution.
};

// NaN is a missing value. Returns false if a value is infinite or its square overflows.
bool summarise_groups(const double* values, std::size_t columns,
                      const std::vector<std::int64_t>& group_of_row, std::size_t groups,
                      const MomentTables& out, const Context& context);

}  // namespace knockdag
