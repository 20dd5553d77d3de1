// What a regression costs, as minus twice its log-likelihood.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>

namespace knockdag {

// A Gaussian regression whose noise variance is known to lie between `least` and `most`.
struct Loss {
  double df, least, most;

  double variance(double rss) const { return std::clamp(rss / std::max(df, 1.0), least, most); }

  double operator()(double rss) const {
    const double noise = variance(rss);
    return df * std::log(noise) + std::max(rss, 0.0) / noise;
  }

  // The factor on the price of one more regressor. It keeps few rows from being fitted exactly.
  double inflation(std::size_t regressors) const {
    return least == most ? 1.0 : df / std::max(df - static_cast<double>(regressors) - 1.5, 1e-9);
  }
};

}  // namespace knockdag
