// A negative binomial likelihood ratio test of each source's mean against the controls'.
#pragma once

#include <cstddef>

#include "support/parallel.hpp"

namespace knockdag {

// A mean m has the variance `linear` m + `rest` m^2, so `linear` is the size of one count.
struct Variances {
  const double *mean, *linear, *rest;
};

struct SourceMeans {
  Variances controls, sources;  // One row, and sources x columns.
  std::size_t nsources, ncolumns;
};

// Sources x columns. An effect is a log fold change where `is_count` is not 0, and otherwise a
// difference.
struct FoldChanges {
  double *effect, *error, *statistic;
};

void fold_changes(const SourceMeans& means, const double* is_count, const FoldChanges& out,
                  const Context& context);

}  // namespace knockdag
