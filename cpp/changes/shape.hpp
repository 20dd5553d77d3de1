// Evidence, from four moments, that a node's spread or shape differs between two regimes.
#pragma once

#include "changes/contrast.hpp"

namespace knockdag::changes {

// The variance of a difference of two averages whose terms have variances `a` and `b`: the
// larger of the separate and the pooled estimate, since one of them is too low under skew.
inline double cautious_noise(double a, double b, double per_first, double per_second) {
  return std::max(a * per_first + b * per_second, a * per_second + b * per_first);
}

// The largest squared score among the variance, the skewness and the flatness.
inline double shape_score(const Stratum& s) {
  const Summary &x = s.first, &y = s.second;
  const double per_x = 1 / (x.count - 1), per_y = 1 / (y.count - 1);
  const double var_x = x.variance * (1 + per_x), var_y = y.variance * (1 + per_y);
  const double rounding = 1e-15 * std::abs(x.mean);
  const bool testable =
      std::min(std::min(x.count, y.count) - 3, var_x + var_y - rounding * rounding) > 0;
  // A sample understates its tails, so none is taken to be lighter than a normal one.
  const double tail_x = std::max(x.kurtosis, 3.0), tail_y = std::max(y.kurtosis, 3.0);
  const double u = var_x / (var_x + var_y), v = 1 - u;
  const double spread =
      (u - v) * (u - v) / cautious_noise(u * u * (tail_x - 1), v * v * (tail_y - 1), per_x, per_y);

  const double heavier = std::max(tail_x, tail_y), lighter = std::min(tail_x, tail_y);
  const double noise = (per_x + per_y) * heavier * lighter * lighter / 27;
  // As much skew as one outlier could add, given the kurtosis that it would add, does not count.
  const double excess = std::abs(x.kurtosis - y.kurtosis);
  const double outlier = std::sqrt(excess * std::sqrt(excess * std::max(per_x, per_y)));
  const double skew = std::max(std::abs(x.skewness - y.skewness) - outlier, 0.0);
  // Only tails lighter than normal are compared, on about a log scale: four moments cannot tell
  // heavier ones from an outlier.
  const double flat_x = std::min(x.kurtosis - x.skewness * x.skewness, 3.0);
  const double flat_y = std::min(y.kurtosis - y.skewness * y.skewness, 3.0);
  const double flat = 6 * (flat_x - flat_y) / (flat_x + flat_y);
  const double lean = 1 + x.skewness * x.skewness + y.skewness * y.skewness;
  const double form = std::max(skew * skew / 6, flat * flat / (24 * lean * lean)) / noise;
  // Where one variance is far lower, its higher moments may rest on a few odd values.
  return testable ? std::max(spread, std::min(u, v) < 0.25 ? 0.0 : form) : 0.0;
}

// On the normal scale, less Bonferroni's allowance for the three tests.
inline double shape_z(double score) {
  constexpr double kTwiceLogThree = 2.1973;
  return std::sqrt(std::max(score - kTwiceLogThree, 0.0));
}

// The batch with the most evidence, less an allowance for their number.
inline double shape_z(const Stratum* strata, std::size_t count) {
  double score = 0;
  for (std::size_t b = 0; b < count; ++b) score = std::max(score, shape_score(strata[b]));
  return shape_z(count > 1 ? score - 2 * std::log(static_cast<double>(count)) : score);
}

}  // namespace knockdag::changes
