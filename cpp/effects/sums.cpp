#include "effects/sums.hpp"

#include <algorithm>
#include <array>

#include "support/dispatch.hpp"

namespace knockdag {
namespace {

// One set's sums, whose powers lie `stride` apart, and how values are rescaled for them.
struct SetSums {
  double* sums;
  std::size_t stride;
  Rescaling rescaling;
  bool all_scaled;
};

// Several rows at once, so that the sums are loaded and stored less often.
template <int kPowers, int kRows, class T>
KNOCKDAG_VECTORISED void add_rows(const DenseRows<T>& rows, const RowSets& piece,
                                  std::int64_t first, const SetSums to) {
  std::array<const T*, kRows> row{};
  std::array<double, kRows> weight{}, factor{};
  for (int at = 0; at < kRows; ++at) {
    row[at] = rows.row(piece.members[first + at]);
    weight[at] = piece.weights[first + at];
    factor[at] = piece.factor[piece.members[first + at]];
  }
  const double *scaled = to.rescaling.scaled, *origin = to.rescaling.origin;
  const std::size_t width = rows.columns;
#pragma GCC ivdep
  for (std::size_t c = 0; c < width; ++c) {
    std::array<double, kPowers> total{};
#pragma GCC unroll 4
    for (int power = 0; power < kPowers; ++power) total[power] = to.sums[power * to.stride + c];
#pragma GCC unroll 4
    for (int at = 0; at < kRows; ++at) {
      const double x = row[at][c] * (scaled[c] * factor[at] + (1 - scaled[c])) - origin[c];
      double term = weight[at];
#pragma GCC unroll 4
      for (int power = 0; power < kPowers; ++power) total[power] += term *= x;
    }
#pragma GCC unroll 4
    for (int power = 0; power < kPowers; ++power) to.sums[power * to.stride + c] = total[power];
  }
}

template <int kPowers, int kRows, class T>
void add_rows(const SparseRows<T>& rows, const RowSets& piece, std::int64_t first,
              const SetSums to) {
  for (std::int64_t at = first; at < first + kRows; ++at) {
    const double weight = piece.weights[at], factor = piece.factor[piece.members[at]];
    rows.for_each(piece.members[at], [=](std::size_t c, double value) {
      const double x = to.all_scaled || to.rescaling.scaled[c] != 0 ? value * factor : value;
      double term = weight;
      for (int power = 0; power < kPowers; ++power) to.sums[power * to.stride + c] += term *= x;
    });
  }
}

template <int kPowers, class Stored>
void add_set(const Stored& rows, const RowSets& piece, std::size_t set, const SetSums& to,
             const Context& context) {
  constexpr int kAtOnce = 4;
  std::int64_t at = piece.starts[set];
  for (; at + kAtOnce <= piece.starts[set + 1]; at += kAtOnce) {
    if (at % 1024 < kAtOnce) context.poll();
    add_rows<kPowers, kAtOnce>(rows, piece, at, to);
  }
  for (; at < piece.starts[set + 1]; ++at) add_rows<kPowers, 1>(rows, piece, at, to);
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
  // A thread costs about as much as a million values.
  context.parallel_for(out.nsets, 1 + (out.nsets << 20) / (1 + values), [&](int, std::size_t set) {
    const SetSums to{out.sums + set * out.ncolumns, out.nsets * out.ncolumns, rescaling,
                     all_scaled};
    for (const RowSets& piece : pieces) {
      const auto add = [&](const auto& rows) {
        if (out.npowers == 1) add_set<1>(rows, piece, set, to, context);
        if (out.npowers == 2) add_set<2>(rows, piece, set, to, context);
        if (out.npowers == 4) add_set<4>(rows, piece, set, to, context);
      };
      std::visit(add, piece.rows);
    }
  });
}

}  // namespace knockdag
