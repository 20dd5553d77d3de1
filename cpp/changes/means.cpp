#include "changes/means.hpp"

namespace knockdag::changes {
namespace {

double signed_root(double score, double difference) {
  return std::copysign(std::min(std::sqrt(score), kCertain), difference);
}

// Returns whether the side now has a variance, or needs none.
bool borrow(Side& side, const NoisePrior& prior) {
  if (side.weight == 0 || side.rows >= kAmpleRows) return true;
  const double offered = side.df > 0 ? prior.shared_df : prior.single_df;
  const double df = std::min(offered, kAmpleRows - side.rows);
  if (df > 0) {
    side.df += df;
    side.variance += std::max(prior.variance - side.variance, 0.0) * (df / side.df);
  }
  return side.df > 0;
}

// The likelihood ratio for unequal variances: the difference is split between the two means in
// the least surprising way. Welch's estimated df is too high when a few rows happen to lie close.
double behrens_fisher_score(double t, const Side& first, const Side& second) {
  const double noise = first.noise() + second.noise();
  const double a = first.noise() / noise, b = 1 - a;
  if (a < 1e-12) return student_score(t, second.df);
  if (b < 1e-12) return student_score(t, first.df);
  if (is_small(t, std::min(first.df, second.df))) return welch_split_score(t, a, first, second);
  const double per_first = t / (first.df - 0.5), per_second = t / (second.df - 0.5);
  const double floor_first = a * first.df / (first.df - 0.5);
  const double floor_second = b * second.df / (second.df - 0.5);
  // There can be two local minima, so the descent starts from both ends.
  double splits[2] = {0, 1};
  for (int step = 0; step < 6; ++step) {
    for (double& u : splits) {
      const double left = floor_first + u * u * per_first;
      u = left / (left + floor_second + (1 - u) * (1 - u) * per_second);
    }
  }
  const auto score = [&](double u) {
    return student_score(u * u * t / a, first.df) +
           student_score((1 - u) * (1 - u) * t / b, second.df);
  };
  if (splits[1] - splits[0] < 0.01) return score((splits[0] + splits[1]) / 2);
  return std::min(score(splits[0]), score(splits[1]));
}

bool is_tied(const Side& side, const Side& other) {
  return side.variance <= kTied * other.variance && side.weight > 0;
}

// Equal rows may be ties. By Cantelli's inequality, they can be no more surprising than this.
double tie_score(double difference, const Side& tied, const Side& other) {
  return surprise_score(tied.rows * std::log(1 + squared_t(difference, other.variance)));
}

// Two constant groups may be tosses of one coin, unless there are many rows, or the node is
// constant in every group of the screen.
double constant_score(const Contrast& c, const NoisePrior& prior) {
  const double n = c.first.rows, m = c.second.rows;
  const double surprise = n * std::log1p(m / n) + m * std::log1p(n / m);
  const bool noiseless = prior.shared_df > 0 && prior.variance == 0 && std::min(n, m) > 1;
  return noiseless || surprise > 28 ? kCertain * kCertain : surprise_score(surprise);
}

}  // namespace

Verdict test_means(const Contrast& c, const NoisePrior& prior) {
  Side first = c.first, second = c.second;
  if (!borrow(first, prior) || !borrow(second, prior)) return {kNaN, kNaN};
  const double noise = first.noise() + second.noise(), error = std::sqrt(noise);
  if (c.difference == 0) return {error, 0};
  if (noise == 0) return {0, signed_root(constant_score(c, prior), c.difference)};

  double score = behrens_fisher_score(squared_t(c.difference, unskewed_noise(c, first, second)),
                                      first, second);
  const double guarded = guarded_noise(c, first, second);
  if (guarded > 0) {
    score = std::min(score, student_score(squared_t(c.difference, guarded),
                                          std::max({c.pooled_df, first.df, second.df})));
  }
  if (c.binary) {
    // The tails of a t are too light for two values; those of the chi-square test are not.
    const double t = squared_t(c.difference, c.pooled_noise);
    score = std::min(score, (c.pooled_df + 1) / (1 + c.pooled_df / t));
  }
  if (is_tied(first, second)) score = std::min(score, tie_score(c.difference, first, second));
  if (is_tied(second, first)) score = std::min(score, tie_score(c.difference, second, first));
  return {error, signed_root(score, c.difference)};
}

Verdict test_student(const Contrast& c) {
  if (c.pooled_df < 1) return {kNaN, kNaN};
  const double error = std::sqrt(c.pooled_noise);
  if (c.difference == 0) return {error, 0};
  if (error == 0) return {0, std::copysign(kCertain, c.difference)};
  const double t = squared_t(c.difference, c.pooled_noise);
  return {error, signed_root(student_score(t, c.pooled_df), c.difference)};
}

}  // namespace knockdag::changes
