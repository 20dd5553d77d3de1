#include "effects/sums.hpp"

#include <algorithm>

#include "support/dispatch.hpp"

namespace knockdag {
namespace {

// One row's share of one set's sums, whose powers lie `stride` apart.
struct Share {
  double weight, factor;
  double* sums;
  std::size_t stride;
};

template <int kPowers>
inline void add(double x, double weight, double* __restrict sum, std::size_t stride) {
  double term = weight;
  for (int power = 0; power < kPowers; ++power) {
    term *= x;
    sum[power * stride] += term;
  }
}

template <int kPowers, class T>
KNOCKDAG_VECTORISED void add_row(const DenseRows<T>& rows, std::size_t r, Rescaling rescaling,
                                 bool /*all_scaled*/, Share share) {
  const T* __restrict row = rows.row(r);
  for (std::size_t c = 0, width = rows.columns; c < width; ++c) {
    const double factor = rescaling.scaled[c] * share.factor + (1 - rescaling.scaled[c]);
    add<kPowers>(row[c] * factor - rescaling.origin[c], share.weight, share.sums + c, share.stride);
  }
}

template <int kPowers, class T>
void add_row(const SparseRows<T>& rows, std::size_t r, Rescaling rescaling, bool all_scaled,
             Share share) {
  rows.for_each(r, [=](std::size_t c, double value) {
    const double factor = all_scaled || rescaling.scaled[c] != 0 ? share.factor : 1.0;
    add<kPowers>(value * factor, share.weight, share.sums + c, share.stride);
  });
}

}  // namespace

void add_power_sums(const std::vector<RowSets>& pieces, const Rescaling& rescaling,
                    const PowerSums& out, const Context& context) {
  const bool all_scaled = std::count(rescaling.scaled, rescaling.scaled + out.ncolumns, 0.0) == 0;
  std::size_t values = 0;
  for (const RowSets& piece : pieces) {
    std::visit(
        [&](const auto& rows) {
          values += piece.members.size() * (rows.stored() / std::max<std::size_t>(rows.rows, 1));
        },
        piece.rows);
  }
  const auto add_set = [&](const auto& rows, const RowSets& piece, std::size_t set) {
    for (auto at = piece.starts[set]; at < piece.starts[set + 1]; ++at) {
      if (at % 1024 == 0) context.poll();
      const std::size_t r = piece.members[at];
      const Share share{piece.weights[at], piece.factor[r], out.sums + set * out.ncolumns,
                        out.nsets * out.ncolumns};
      if (out.npowers == 1) add_row<1>(rows, r, rescaling, all_scaled, share);
      if (out.npowers == 2) add_row<2>(rows, r, rescaling, all_scaled, share);
      if (out.npowers == 4) add_row<4>(rows, r, rescaling, all_scaled, share);
    }
  };
  // A thread costs about as much as a million values.
  context.parallel_for(out.nsets, 1 + (out.nsets << 20) / (1 + values), [&](int, std::size_t set) {
    for (const RowSets& piece : pieces) {
      std::visit([&](const auto& rows) { add_set(rows, piece, set); }, piece.rows);
    }
  });
}

}  // namespace knockdag
