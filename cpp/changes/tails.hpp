// Test statistics as squared normal scores, which have the same two-sided tail.
#pragma once

#include <algorithm>
#include <cmath>

namespace knockdag::changes {

// The score of a difference without noise.
constexpr double kCertain = 1e6;

// log(1 + x) for x >= 0. Unchanged nodes, which are most of them, take the series.
inline double log_one_plus(double x) {
  if (x > 0.25) return std::log(1 + x);
  const double s = x / (2 + x), square = s * s;
  return s * (2 + square * (2.0 / 3 + square * (2.0 / 5 + square * (2.0 / 7))));
}

// The squared score of Student's t, from its square. The first two terms are the saddlepoint
// approximation, and the third is a least-squares fit of the rest. For df >= 1 and every t, the
// score is within 0.002 of the exact one.
inline double student_score(double t_squared, double df) {
  const double inverse = 1 / df, ratio = std::min(t_squared * inverse, 1e300);
  const double l = log_one_plus(ratio);
  const double curvature = ratio > 0.25 ? std::log(ratio / (1 + ratio) / l) : l * (l / 24 - 0.5);
  const double rest = l * (0.1477 + 0.0234 * l) /
                      (1 + 0.0805 * inverse + l * (0.1427 + 0.1068 * inverse + 0.0468 * l));
  return std::max(df * l + curvature + rest * inverse, 0.0);
}

// A squared score, a little too low, for the one-sided tail exp(-surprise).
inline double surprise_score(double surprise) {
  const double y = 2 * surprise;
  return std::max(y - std::log(1 + 6.2832 * y), 0.0);
}

}  // namespace knockdag::changes
