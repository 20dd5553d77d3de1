// A first look at every column, and each row's totals over a few bins of columns.
#pragma once

#include <cstdint>
#include <vector>

#include "effects/matrix.hpp"
#include "support/parallel.hpp"

namespace knockdag {

// What is tallied for a column. The extremes are those of its values other than zero.
enum Tally : std::uint8_t {
  kMissing,
  kNonzero,
  kFractional,
  kSum,
  kSquares,
  kCubes,
  kLeast,
  kGreatest,
  kTallies
};

constexpr std::size_t kMostBins = 32;

// The totals of row r go to totals[r * count ...]. With no bins there are none.
struct Bins {
  std::vector<std::uint8_t> of_column;
  std::size_t count;
  double* totals;
};

// Returns a kTallies x columns matrix, over the rows that are kept. NaN is a missing value.
std::vector<double> survey(const Rows& rows, const bool* kept, const Bins& bins,
                           const Context& context);

}  // namespace knockdag
