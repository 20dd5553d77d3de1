// Weighted sums of the powers of each column, over sets of rows.
#pragma once

#include <cstdint>
#include <vector>

#include "effects/matrix.hpp"
#include "support/parallel.hpp"

namespace knockdag {

// Set k holds members[starts[k]:starts[k + 1]], with those weights. A row may be in many sets.
struct RowSets {
  Rows rows;
  std::vector<std::int64_t> starts, members;
  const double* weights;
  const double* factor;  // By row.
};

// A value is multiplied by its row's factor if its column is scaled (1, and not 0), and then
// measured from its column's origin. Sparse rows take every origin for 0.
struct Rescaling {
  const double* scaled;
  const double* origin;
};

// Powers x sets x columns. There are 1, 2 or 4 powers.
struct PowerSums {
  double* sums;
  std::size_t npowers, nsets, ncolumns;
};

// A set takes its rows from all the pieces at once, while its sums are in the cache.
void add_power_sums(const std::vector<RowSets>& pieces, const Rescaling& rescaling,
                    const PowerSums& out, const Context& context);

}  // namespace knockdag
