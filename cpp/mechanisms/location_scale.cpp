#include "mechanisms/location_scale.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <utility>

#include "support/dispatch.hpp"

namespace knockdag {
namespace {

constexpr std::size_t kMostRows = 4096, kStrongest = 6;  // The other parents keep their slopes.
constexpr float kLeastScale = 0.3F;  // Of the mean scale: a fitted line can fall below zero.
constexpr int kBins = 32;
constexpr float kBinWidth = 0.25F;  // Standard deviations.

KNOCKDAG_VECTORISED void multiply(const float* a, const float* b, std::size_t size,
                                  float* __restrict product) {
  for (std::size_t row = 0; row < size; ++row) product[row] = a[row] * b[row];
}

// The product levels off, so that a few far rows do not steer its slope.
KNOCKDAG_VECTORISED void interact(const float* a, const float* b, std::size_t size,
                                  float* __restrict product) {
  for (std::size_t row = 0; row < size; ++row) {
    product[row] = a[row] * b[row] / std::sqrt((4 + a[row] * a[row]) * (4 + b[row] * b[row]));
  }
}

KNOCKDAG_VECTORISED void subtract(float weight, const float* line, std::size_t size,
                                  float* __restrict values) {
  for (std::size_t row = 0; row < size; ++row) values[row] -= weight * line[row];
}

double sum_of_logs(const std::vector<float>& values) {
  constexpr std::size_t kRun = 32;  // So many scales multiply without overflow.
  double total = 0;
  for (std::size_t first = 0; first < values.size(); first += kRun) {
    double product = 1;
    for (std::size_t at = first; at < std::min(first + kRun, values.size()); ++at) {
      product *= values[at];
    }
    total += std::log(product);
  }
  return total;
}

}  // namespace

LocationScale::LocationScale(Features features, double penalty)
    : features_(features), penalty_(penalty), nrows_(std::min(features.nrows, kMostRows)) {}

double LocationScale::gain(int response, const std::vector<FittedParent>& parents,
                           const std::vector<int>& excluded) {
  const std::size_t nadditive = fill_design(parents, excluded);
  const float* usual = line(0);
  const double count = dot(usual, usual, nrows_);
  if (count < 20.0 * static_cast<double>(nlines_ + kBins)) return 0;
  factorise();
  const auto beyond_chance = [&](double gain, std::size_t df) {
    return df == 0 ? 0 : std::max(0.0, gain - chance_gain(static_cast<double>(df), penalty_));
  };
  const auto squares = [&](const std::vector<float>& values) {
    return dot(values.data(), values.data(), nrows_) + 1e-6 * count;
  };

  std::vector<float> errors(nrows_), sizes(nrows_), scales(nrows_);
  std::vector<float> rest(features_[response], features_[response] + nrows_);
  for (std::size_t weak = kStrongest; weak < parents.size(); ++weak) {
    int feature = parents[weak].first;
    for (const double slope : parents[weak].slopes) {
      subtract(static_cast<float>(slope), features_[feature++], nrows_, rest.data());
    }
  }
  multiply(rest.data(), usual, nrows_, errors.data());
  const std::vector<double> mean = project(errors.data(), nlines_);
  subtract_fit(mean, errors.data());
  const auto products = mean.begin() + static_cast<std::ptrdiff_t>(nadditive);
  const double left = squares(errors);
  const double explained = std::inner_product(products, mean.end(), products, 0.0);
  double total = beyond_chance(count / 2 * std::log1p(explained / left), nlines_ - nadditive);

  // Glejser's regression of the errors' sizes.
  for (std::size_t row = 0; row < nrows_; ++row) sizes[row] = std::abs(errors[row]);
  const auto mean_size = static_cast<float>(dot(sizes.data(), usual, nrows_) / count + 1e-9);
  subtract_fit(project(sizes.data(), nadditive), scales.data());
  for (std::size_t row = 0; row < nrows_; ++row) {
    scales[row] = std::max(-scales[row] / mean_size + 1 - usual[row], kLeastScale);
    sizes[row] = errors[row] / scales[row];
  }
  const double scaled = count / 2 * std::log(left / squares(sizes)) - sum_of_logs(scales);
  total += beyond_chance(scaled, nadditive - 1);
  if (scaled > 0) errors = std::move(sizes);

  total += beyond_chance(shape_gain(errors.data(), std::sqrt(squares(errors) / count)), kBins - 3);
  return total * static_cast<double>(features_.nrows - excluded.size()) / count;
}

// Returns the number of lines before the products.
std::size_t LocationScale::fill_design(const std::vector<FittedParent>& parents,
                                       const std::vector<int>& excluded) {
  const std::size_t nstrong = std::min(parents.size(), kStrongest);
  std::size_t nadditive = 1;
  for (std::size_t a = 0; a < nstrong; ++a) nadditive += parents[a].slopes.size();
  design_.resize((nadditive + nstrong * nstrong / 2) * nrows_);
  std::fill_n(line(0), nrows_, 1.0F);
  for (const std::size_t row : excluded) {
    if (row < nrows_) line(0)[row] = 0;
  }
  nlines_ = 1;
  std::vector<const float*> values;
  for (std::size_t a = 0; a < nstrong; ++a) {
    values.push_back(line(nlines_));
    for (std::size_t feature = 0; feature < parents[a].slopes.size(); ++feature) {
      multiply(features_[parents[a].first + feature], line(0), nrows_, line(nlines_++));
    }
  }
  for (std::size_t a = 0; a < nstrong; ++a) {
    for (std::size_t b = 0; b < a; ++b) interact(values[a], values[b], nrows_, line(nlines_++));
  }
  return nadditive;
}

void LocationScale::factorise() {
  factor_.assign(nlines_ * nlines_, 0);
  for (std::size_t a = 0; a < nlines_; ++a) {
    const std::vector<double> earlier = project(line(a), a);
    std::copy(earlier.begin(), earlier.end(), &factor_[a * nlines_]);
    const double left = dot(line(a), line(a), nrows_) -
                        std::inner_product(earlier.begin(), earlier.end(), earlier.begin(), 0.0);
    factor_[a * nlines_ + a] = std::sqrt(std::max(left, 0.0) + 1e-4 * static_cast<double>(nrows_));
  }
}

// The coordinates of `values` along the first lines of the design, once those are orthonormal.
std::vector<double> LocationScale::project(const float* values, std::size_t nlines) {
  std::vector<double> projection;
  for (std::size_t a = 0; a < nlines; ++a) {
    const double* row = &factor_[a * nlines_];
    const double before = std::inner_product(projection.begin(), projection.end(), row, 0.0);
    projection.push_back((dot(line(a), values, nrows_) - before) / row[a]);
  }
  return projection;
}

void LocationScale::subtract_fit(std::vector<double> projection, float* values) {
  for (std::size_t a = projection.size(); a-- > 0;) {
    const double* row = &factor_[a * nlines_];
    const double weight = projection[a] / row[a];
    for (std::size_t b = 0; b < a; ++b) projection[b] -= weight * row[b];
    subtract(static_cast<float>(weight), line(a), nrows_, values);
  }
}

// Of a histogram over the normal curve.
double LocationScale::shape_gain(const float* errors, double spread) {
  std::array<float, kBins> counts{};
  const auto inverse = static_cast<float>(1 / spread / kBinWidth);
  for (std::size_t row = 0; row < nrows_; ++row) {
    const float place = std::fmin(std::fmax(errors[row] * inverse + kBins / 2.0F, 0.0F), kBins - 1);
    counts[static_cast<std::size_t>(place)] += line(0)[row];
  }
  const double count = std::accumulate(counts.begin(), counts.end(), 0.0);
  double total = 0, below = 0;
  for (int bin = 0; bin < kBins; ++bin) {
    const double edge = (bin + 1 - kBins / 2.0) * kBinWidth;
    const double upto = bin + 1 < kBins ? std::erfc(-edge / std::sqrt(2.0)) / 2 : 1;
    if (counts[bin] > 0) total += counts[bin] * std::log(counts[bin] / count / (upto - below));
    below = upto;
  }
  return total;
}

}  // namespace knockdag
