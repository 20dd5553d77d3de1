#include "effects/noise.hpp"

#include <algorithm>
#include <vector>

#include "support/dispatch.hpp"

namespace knockdag {
namespace {

struct Parts {
  double fold, linear, rest;
};

class Stratum {
 public:
  Stratum(const StrataSquares& strata, std::size_t at)
      : squares(strata.squares + at * strata.ncolumns),
        mean_(strata.mean + at * strata.ncolumns),
        per_reference_(strata.per_reference),
        shallow_(strata.shallow[at]),
        beyond_(strata.beyond[at]),
        flat_(strata.flat[at]) {}

  Parts parts(std::size_t c) const {
    const bool is_count = per_reference_[c] != 0;
    const double scaled = (mean_[c] < 0 ? 0.0 : mean_[c]) * per_reference_[c];
    const double fold = is_count ? scaled : 1.0;
    return {fold, fold * shallow_, is_count ? fold * fold * beyond_ : flat_};
  }

  const double* squares;

 private:
  const double *mean_, *per_reference_;
  double shallow_, beyond_, flat_;
};

void read_df(const StrataSquares& strata, std::size_t at, std::vector<double>& df) {
  if (strata.df_by_column) {
    std::copy_n(strata.df + at * df.size(), df.size(), df.begin());
  } else {
    std::fill(df.begin(), df.end(), strata.df[at]);
  }
}

KNOCKDAG_VECTORISED void add_stratum(const Stratum stratum, const double* df, std::size_t width,
                                     double* __restrict total, double* __restrict linear,
                                     double* __restrict rest, double* __restrict total_df) {
  for (std::size_t c = 0; c < width; ++c) {
    const Parts parts = stratum.parts(c);
    // Or one strong induction would be all the variance.
    const double rise = parts.fold < 1 ? 1.0 : parts.fold;
    const double weight = (df[c] > 0 ? 1.0 : 0.0) / (rise * rise);
    total[c] += weight * stratum.squares[c];
    linear[c] += weight * df[c] * parts.linear;
    rest[c] += weight * df[c] * parts.rest;
    total_df[c] += df[c];
  }
}

KNOCKDAG_VECTORISED void divide(const Stratum stratum, const double* df, std::size_t width,
                                const double* linear, const double* rest, float* __restrict out) {
  for (std::size_t c = 0; c < width; ++c) {
    const Parts parts = stratum.parts(c);
    const double expected = df[c] * (parts.linear * linear[c] + parts.rest * rest[c]);
    const double ratio = stratum.squares[c] / expected;
    out[c] = static_cast<float>(expected > 0 ? ratio : 1.0);
  }
}

}  // namespace

void pool_squares(const StrataSquares& strata, const Digraph& left_out, double* out,
                  const Context& context) {
  const std::size_t width = strata.ncolumns;
  std::vector<double> df(width);
  std::fill_n(out, 4 * width, 0.0);
  for (std::size_t at = 0; at < strata.nstrata; ++at) {
    if (at % 256 == 0) context.poll();
    read_df(strata, at, df);
    for (const Node column : left_out.successors(static_cast<Node>(at))) df[column] = 0;
    add_stratum({strata, at}, df.data(), width, out, out + width, out + 2 * width, out + 3 * width);
  }
}

void variance_ratios(const StrataSquares& strata, const double* linear, const double* rest,
                     float* out, const Context& context) {
  std::vector<double> df(strata.ncolumns);
  for (std::size_t at = 0; at < strata.nstrata; ++at) {
    if (at % 256 == 0) context.poll();
    read_df(strata, at, df);
    divide({strata, at}, df.data(), df.size(), linear, rest, out + at * df.size());
  }
}

}  // namespace knockdag
