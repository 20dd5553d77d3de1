// Test statistics as squared normal scores, which have the same two-sided tail.
#pragma once

#include <algorithm>
#include <cmath>

namespace knockdag::changes {

// The score of a difference without noise.
constexpr double kCertain = 1e6;

// Unchanged nodes, which are most of them, have a t for which a series will do.
constexpr double kSmall = 0.125;

inline bool is_small(double t_squared, double df) { return t_squared < kSmall * df && df > 8; }

inline double small_student_score(double t_squared, double df) {
  const double inverse = 1 / df, x = t_squared * inverse;
  const double l = x * (1 - x * (0.5 - x * (1.0 / 3 - x * (0.25 - 0.18 * x))));
  return l * (df - 0.5 + l * (1.0 / 24) + 0.125 * inverse);
}

// The squared score of Student's t, from its square. The first two terms are the saddlepoint
// approximation, and the third is a least-squares fit of the rest. For df >= 1 and every t, the
// score is within 0.002 of the exact one.
inline double student_score(double t_squared, double df) {
  if (is_small(t_squared, df)) return small_student_score(t_squared, df);
  const double inverse = 1 / df, ratio = std::min(t_squared * inverse, 1e300);
  if (ratio == 0) return 0;
  const double l = ratio < kSmall ? std::log1p(ratio) : std::log(1 + ratio);
  const double rest = l * (0.1477 + 0.0234 * l) /
                      (1 + 0.0805 * inverse + l * (0.1427 + 0.1068 * inverse + 0.0468 * l));
  return std::max(df * l + std::log(ratio / ((1 + ratio) * l)) + rest * inverse, 0.0);
}

// A squared score, a little too low, for the one-sided tail exp(-surprise).
inline double surprise_score(double surprise) {
  const double y = 2 * surprise;
  return std::max(y - std::log(1 + 6.2832 * y), 0.0);
}

}  // namespace knockdag::changes
