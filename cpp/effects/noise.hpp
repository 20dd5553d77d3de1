// The sums from which a column's variance is pooled, and each stratum's ratio to that variance.
#pragma once

#include <cstddef>

#include "graph/digraph.hpp"
#include "support/parallel.hpp"

namespace knockdag {

// A count's `fold` is its `mean` times `per_reference`, which is 0 for other columns. A stratum's
// variance has a part that goes as fold * `shallow`, and one that goes as fold^2 * `beyond`. In
// other columns it goes as `flat`.
struct StrataSquares {
  const double *squares, *mean, *df;  // Strata x columns, but see `df_by_column`.
  const double *shallow, *beyond, *flat;
  const double* per_reference;
  std::size_t nstrata, ncolumns;
  bool df_by_column;  // If not, `df` has one column.
};

// `out` is 4 x columns: weighted sums of the squares and of the two parts, and the df. The
// successors of a stratum in `left_out` are the columns to which it adds nothing.
void pool_squares(const StrataSquares& strata, const Digraph& left_out, double* out,
                  const Context& context);

// Each sum of squares over what the two parts, at each column's sizes, lead one to expect.
void variance_ratios(const StrataSquares& strata, const double* linear, const double* rest,
                     float* out, const Context& context);

}  // namespace knockdag
