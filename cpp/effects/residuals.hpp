// Rows less their fitted means, in one pass from the values as they are stored.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "effects/matrix.hpp"
#include "support/parallel.hpp"

namespace knockdag {

// A row's mean is its stratum's level plus, or where `multiplicative` times, its adjustment. A
// count is first divided by its row's size. Flags are 0 or 1, and tables have a column for each of
// `columns`, which are places in the stored rows.
struct FittedMeans {
  std::vector<std::int64_t> columns;
  const double *is_count, *multiplicative, *levels, *adjustments;
  std::vector<std::int64_t> stratum, adjustment;  // By row; the second is empty if there are none.
  const double* size;
};

// Each residual is multiplied by its column's `factor`. With a `baseline`, a count is also scaled
// to the relative variance that it would have there, at average depth. `poisson` and `shallow` are
// the shares of its variance that grow as the mean and that fall with depth, and `prior`, by row,
// is added to both levels.
struct Standardising {
  const double *factor, *baseline, *poisson, *shallow, *prior;
};

// `out` is rows x columns.
template <class Out>
void write_residuals(const Rows& rows, const FittedMeans& means, const Standardising& scales,
                     Out* out, const Context& context);

}  // namespace knockdag
