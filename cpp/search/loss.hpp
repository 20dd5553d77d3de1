// What a regression costs, as minus twice its log-likelihood.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>

namespace knockdag {

// A Gaussian regression of a standardised node.
struct Loss {
  static constexpr double kLeastVariance = 1e-11;

  double df;

  double variance(double rss) const { return std::max(rss / std::max(df, 1.0), kLeastVariance); }

  double operator()(double rss) const {
    const double noise = variance(rss);
    return df * std::log(noise) + std::max(rss, 0.0) / noise;
  }

  // What it costs to raise `rss` by `more`.
  double rise(double rss, double more) const {
    if (variance(rss) > kLeastVariance) return df * std::log(1 + more / rss);
    return (*this)(rss + more) - (*this)(rss);
  }

  // The factor on the penalty of one more regressor. It keeps few rows from being fitted exactly.
  double inflation(std::size_t regressors) const {
    return std::max(df, 1.0) / std::max(df - static_cast<double>(regressors) - 1.5, 1e-9);
  }
};

}  // namespace knockdag
