// The prior on one coefficient, and what a normal likelihood makes of it.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>

namespace knockdag {

inline double log_sum(double a, double b) {
  const double high = std::max(a, b);
  return std::isinf(high) ? high : high + std::log1p(std::exp(std::min(a, b) - high));
}

struct Normal {
  double mean = 0, variance = 0;
};

// The log-likelihood score * x - information * x^2 / 2, which may be flat.
struct Likelihood {
  double score = 0, information = 0;

  double best_case() const { return score * score / (2 * information + 1e-300); }
  bool may_gain(double least) const { return score * score > least * (2 * information + 1e-300); }

  // What is left for x if the data show it plus a normal term with this variance.
  Likelihood blurred(double variance) const {
    const double share = 1 / (1 + information * variance);
    return {score * share, information * share};
  }

  // The log Bayes factor of a normal prior against x = 0.
  double log_bayes(const Normal& prior) const {
    const double rest = score - information * prior.mean, ratio = information * prior.variance;
    return prior.mean * (score + rest) / 2 +
           (rest * rest * prior.variance / (1 + ratio) - std::log1p(ratio)) / 2;
  }

  Normal posterior(const Normal& prior) const {
    const double variance = prior.variance / (1 + information * prior.variance);
    return {prior.mean + variance * (score - information * prior.mean), variance};
  }
};

// The sizes of effects: activating, repressing, or of any size.
struct Slab {
  double size, spread, wide, positive_share, wide_share;

  // The log Bayes factor, and in `best` the likeliest of the three components.
  double log_bayes(const Likelihood& data, double positive, Normal& best) const {
    const std::array<Normal, 3> parts{
        {{size, spread * spread}, {-size, spread * spread}, {0, wide * wide}}};
    const std::array<double, 3> shares{(1 - wide_share) * positive,
                                       (1 - wide_share) * (1 - positive), wide_share};
    std::array<double, 3> logs{};
    for (std::size_t at = 0; at < 3; ++at) logs[at] = data.log_bayes(parts[at]);
    const double high = *std::max_element(logs.begin(), logs.end());
    double sum = 0, most = -1;
    for (std::size_t at = 0; at < 3; ++at) {
      const double weight = shares[at] * std::exp(logs[at] - high);
      sum += weight;
      if (weight > most) {
        most = weight;
        best = parts[at];
      }
    }
    return high + std::log(sum);
  }
};

}  // namespace knockdag
