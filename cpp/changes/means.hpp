// Two tests of a difference in means. docs/methods/changes.md derives the default one.
#pragma once

#include "changes/contrast.hpp"
#include "changes/tails.hpp"

namespace knockdag::changes {

constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();

// Groups with fewer rows than this may borrow a variance, as if to reach this size.
constexpr double kAmpleRows = 21;

// A variance this far below the other group's is taken for none.
constexpr double kTied = 1e-20;

// What the whole screen says of one node's noise.
struct NoisePrior {
  double variance = 0;
  double single_df = 0;  // Its worth to a single row, which has no variance of its own.
  double shared_df = 0;  // Its worth to a group of a few rows.
};

struct Verdict {
  double standard_error, z;  // NaN if the data cannot tell.
};

// Keeps its level under unequal variances, skew, ties and few rows.
Verdict test_means(const Contrast& contrast, const NoisePrior& prior);

Verdict test_student(const Contrast& contrast);

// The parts of test_means that the quick form below shares.

inline double squared_t(double difference, double noise) {
  return std::min(difference * (difference / noise), 1e200);
}

// For a small t, each mean takes the share of the difference that it has of the noise.
inline double welch_split_score(double t_squared, double share, const Side& first,
                                const Side& second) {
  return small_student_score(share * t_squared, first.df) +
         small_student_score((1 - share) * t_squared, second.df);
}

// In skewed or discrete data, a small group whose mean is off by chance has too low a variance as
// well. This is the noise with as much restored as the other group's shape can explain, up to the
// pooled noise; or 0 if that is no higher, as for groups of one size.
inline double guarded_noise(const Contrast& c, const Side& first, const Side& second) {
  const bool calm = first.variance < second.variance;
  const double weight = calm ? first.weight : second.weight;
  const double rows = calm ? second.rows : first.rows;
  const double skew = std::abs(calm ? second.skewness : first.skewness);
  const double kurtosis = calm ? second.kurtosis : first.kurtosis;
  const double spread = std::sqrt(calm ? second.variance : first.variance);
  const double distance = std::abs(c.difference), doubt = 3 / std::sqrt(rows);
  const double bend = std::max(skew * skew + 3 - kurtosis, 0.0) / 2;
  const double lost = distance * ((skew + doubt) * spread + bend * distance);
  const double noise = first.noise() + second.noise();
  return c.pooled_noise > 1.0001 * noise ? std::min(noise + weight * lost, c.pooled_noise) : 0.0;
}

// The noise, corrected for the skew of the group with the higher variance. If its mean lies on
// the side of its short tail, it has missed some large values, and its variance is too low. On the
// side of its long tail it is too high, which is believed only if the other group shows that tail
// too, and only down to the pooled noise.
inline double unskewed_noise(const Contrast& c, const Side& first, const Side& second) {
  const bool loud = first.variance > second.variance;
  const double direction = std::copysign(1.0, loud ? -c.difference : c.difference);
  const double own_skew = direction * (loud ? first.skewness : second.skewness);
  const double other_skew = direction * (loud ? second.skewness : first.skewness);
  const double own_doubt = std::sqrt(6 / (loud ? first.rows : second.rows));
  const double other_doubt = 6 / std::sqrt(loud ? second.rows : first.rows);
  const double noise = first.noise() + second.noise(), distance = std::abs(c.difference);
  const double of_first = first.weight * std::sqrt(first.variance) * distance;
  const double of_second = second.weight * std::sqrt(second.variance) * distance;
  const double own = loud ? of_first : of_second, other = loud ? of_second : of_first;
  const double share = (loud ? first.noise() : second.noise()) / noise;
  // The same skew in the other group cancels it.
  const double lost =
      share * own * (-own_skew - own_doubt) + (1 - share) * other * std::min(other_skew, 0.0);
  const double gained =
      std::min(own * std::min(own_skew, other_skew - other_doubt), noise - c.pooled_noise);
  // The expansion's factor is 2/3 both ways, but a few rows without large values hide their skew.
  return noise + std::max(lost, 0.0) * (2.0 / 3 + 3 * own_doubt) -
         std::max(gained, 0.0) * (2.0 / 3);
}

// test_means for ample rows and a small t, in a form that vectorises. Otherwise z is NaN.
inline Verdict test_usual_means(const Contrast& c) {
  const Side first = c.first, second = c.second;
  const double noise = first.noise() + second.noise(),
               t = squared_t(c.difference, unskewed_noise(c, first, second));
  const double split = welch_split_score(t, first.noise() / noise, first, second);
  const double guarded = guarded_noise(c, first, second);
  const double guarded_t = std::min(squared_t(c.difference, guarded), kSmall * c.pooled_df);
  const double second_opinion = small_student_score(guarded_t, c.pooled_df);
  const double score = guarded > 0 ? std::min(split, second_opinion) : split;
  const double rows = std::min(first.rows, second.rows);
  const double balance =
      std::min(first.variance, second.variance) - kTied * std::max(first.variance, second.variance);
  const bool usual = std::min(std::min(balance, rows - kAmpleRows + 1), rows - 1 - t / kSmall) > 0;
  return {std::sqrt(noise), usual ? std::copysign(std::sqrt(score), c.difference) : kNaN};
}

}  // namespace knockdag::changes
