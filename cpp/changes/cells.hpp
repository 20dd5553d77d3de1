// Values as the cells of a histogram, and dependence between nodes in terms of those cells.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "support/parallel.hpp"

namespace knockdag::changes {

constexpr std::uint8_t kMissingCell = 255;

// `marks` is nodes x width, padded with NaN: a discrete node's levels, or another's rising edges.
// A value that is none of the levels falls in the cell after them. `values` and `codes` are rows x
// nodes, and `counts`, which must start at zero, is (width + 1) x nodes.
void tally_cells(const double* values, std::size_t rows, const double* marks, std::size_t width,
                 const std::vector<bool>& discrete, std::uint8_t* codes, std::int64_t* counts,
                 const Context& context);

// The last three describe the first two samples: their effective rows for a difference, the share
// of rows that would have to change their cell, and the variance of that share.
struct HistogramTest {
  double deviance = 0, df = 0, rows = 0, distance = 0, variance = 0;
};

// The likelihood ratio test that histograms of `width` cells differ. Nearly empty cells are joined,
// and Yates's correction keeps the far tail of the chi-square distribution on the safe side.
HistogramTest compare_histograms(const std::vector<const double*>& samples, std::size_t width,
                                 std::vector<double>& scratch);

// Rows in groups: stratum s is rows[bounds[s]] up to rows[bounds[s + 1]], of a table of codes.
struct Strata {
  const std::uint8_t* codes;
  std::size_t nodes, width;  // A code of `width` or more is missing.
  std::vector<std::int64_t> rows, bounds;
};

// For each candidate, minus the logarithm of a bound on the p-value of its independence from the
// target, in the stratum where they depend most on each other.
std::vector<double> conditional_dependence(const Strata& strata, std::size_t target,
                                           const std::vector<std::int64_t>& candidates,
                                           const Context& context);

}  // namespace knockdag::changes
