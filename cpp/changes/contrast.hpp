// One node's difference between two regimes, combined over the batches that hold both.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <limits>

namespace knockdag::changes {

// One node in one group. The variance is divided by the count.
struct Summary {
  double count, mean, variance, skewness, kurtosis;
};

// One node in one batch, in which both regimes have at least one row.
struct Stratum {
  Summary first, second;
};

// What one regime adds to the noise of a difference.
struct Side {
  double rows = 0;
  double weight = 0;    // The variance of its mean, for rows of variance 1.
  double variance = 0;  // Of a row; unbiased.
  double df = 0;
  double skewness = 0, kurtosis = 0;

  double noise() const { return weight * variance; }
};

struct Contrast {
  double difference = 0;  // Exactly 0 if it is no more than rounding.
  Side first, second;
  double pooled_noise = 0, pooled_df = 0;  // If, in each batch, both regimes have one variance.
  bool binary = false;  // Each batch holds at most two distinct values, and one group holds both.
};

inline double difference_of(const Stratum& s) {
  constexpr double kRounding = 8 * std::numeric_limits<double>::epsilon();
  const double difference = s.second.mean - s.first.mean;
  return std::abs(difference) > kRounding * std::abs(s.first.mean) ? difference : 0.0;
}

inline Side side_of(const Summary& s) {
  const double df = s.count - 1;
  const double variance = df > 0 ? s.variance * (s.count / df) : 0.0;
  return {s.count, 1 / s.count, variance, df, s.skewness, s.kurtosis};
}

inline Contrast contrast_of(const Stratum& s) {
  Contrast c{difference_of(s), side_of(s.first), side_of(s.second)};
  c.pooled_df = c.first.df + c.second.df;
  if (c.pooled_df > 0) {
    const double share = c.first.df / c.pooled_df;
    c.pooled_noise = (c.first.weight + c.second.weight) *
                     (share * c.first.variance + (1 - share) * c.second.variance);
  } else {
    // Two single rows share whatever estimate of the noise is found for them.
    c.second.weight += c.first.weight;
    c.first.weight = 0;
  }
  return c;
}

// Weighs each batch by its precision under equal variances. Needs at least one stratum.
Contrast contrast_of(const Stratum* strata, std::size_t count);

}  // namespace knockdag::changes
