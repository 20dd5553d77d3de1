#include "effects/residuals.hpp"

#include <algorithm>
#include <cmath>

#include "support/dispatch.hpp"

namespace knockdag {
namespace {

// Reads the chosen columns of a row. It has one more place, where the others are put.
class RowReader {
 public:
  RowReader(const std::vector<std::int64_t>& columns, std::size_t width)
      : columns_(columns), places_(width, columns.size()), values_(columns.size() + 1) {
    for (std::size_t at = 0; at < columns.size(); ++at) {
      places_[columns[at]] = at;
      is_leading_ &= static_cast<std::size_t>(columns[at]) == at;
    }
  }

  template <class T>
  double* read(const DenseRows<T>& rows, std::size_t r) {
    const T* row = rows.row(r);
    if (is_leading_) {
      std::copy_n(row, columns_.size(), values_.data());
    } else {
      for (std::size_t at = 0; at < columns_.size(); ++at) values_[at] = row[columns_[at]];
    }
    return values_.data();
  }

  template <class T>
  double* read(const SparseRows<T>& rows, std::size_t r) {
    std::fill(values_.begin(), values_.end(), 0.0);
    rows.for_each(r, [&](std::size_t column, double value) { values_[places_[column]] += value; });
    return values_.data();
  }

 private:
  const std::vector<std::int64_t>& columns_;
  std::vector<std::uint32_t> places_;
  std::vector<double> values_;
  bool is_leading_ = true;
};

KNOCKDAG_VECTORISED void subtract_means(double* __restrict values, const FittedMeans& means,
                                        std::size_t r) {
  const std::size_t width = means.columns.size();
  const double *level = means.levels + means.stratum[r] * width, *is_count = means.is_count;
  const double per_size = 1 / means.size[r];
  if (means.adjustment.empty()) {
    for (std::size_t c = 0; c < width; ++c) {
      values[c] = values[c] * (is_count[c] != 0 ? per_size : 1.0) - level[c];
    }
    return;
  }
  const double* adjustment = means.adjustments + means.adjustment[r] * width;
  const double* multiplicative = means.multiplicative;
  for (std::size_t c = 0; c < width; ++c) {
    const double times = level[c] * adjustment[c], plus = level[c] + adjustment[c];
    values[c] *= is_count[c] != 0 ? per_size : 1.0;
    values[c] -= multiplicative[c] != 0 ? times : plus;
  }
}

KNOCKDAG_VECTORISED void standardise(double* __restrict values, const FittedMeans& means,
                                     const Standardising& scales, std::size_t r) {
  const std::size_t width = means.columns.size();
  const double *level = means.levels + means.stratum[r] * width, *is_count = means.is_count;
  const double *baseline = scales.baseline, *poisson = scales.poisson, *shallow = scales.shallow;
  const double prior = scales.prior[r], lack = 1 / means.size[r] - 1;
  for (std::size_t c = 0; c < width; ++c) {
    const double here = (level[c] < 0 ? 0.0 : level[c]) + prior, base = baseline[c] + prior;
    const double growth = here * (poisson[c] * base + (1 - poisson[c]) * here);
    const double factor = base / (baseline[c] * std::sqrt(growth * (1 + shallow[c] * lack)));
    values[c] *= is_count[c] != 0 ? factor : 1.0;
  }
}

template <class Out>
KNOCKDAG_VECTORISED void write(const double* values, const double* factor, std::size_t width,
                               Out* __restrict out) {
  for (std::size_t c = 0; c < width; ++c) out[c] = static_cast<Out>(values[c] * factor[c]);
}

}  // namespace

template <class Out>
void write_residuals(const Rows& rows, const FittedMeans& means, const Standardising& scales,
                     Out* out, const Context& context) {
  const std::size_t width = means.columns.size();
  const auto write_all = [&](const auto& stored) {
    RowReader reader(means.columns, stored.columns);
    for (std::size_t r = 0; r < stored.rows; ++r) {
      if (r % 1024 == 0) context.poll();
      double* values = reader.read(stored, r);
      subtract_means(values, means, r);
      if (scales.baseline) standardise(values, means, scales, r);
      write(values, scales.factor, width, out + r * width);
    }
  };
  std::visit(write_all, rows);
}

template void write_residuals(const Rows&, const FittedMeans&, const Standardising&, float*,
                              const Context&);
template void write_residuals(const Rows&, const FittedMeans&, const Standardising&, double*,
                              const Context&);

}  // namespace knockdag
