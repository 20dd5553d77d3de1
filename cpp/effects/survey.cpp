#include "effects/survey.hpp"

#include <array>
#include <cmath>
#include <limits>

#include "support/bits.hpp"
#include "support/dispatch.hpp"

namespace knockdag {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

// Rows are cut into parts by their number of values alone, so that threads change no sum.
constexpr std::size_t kMostParts = 16;
constexpr std::size_t kPartValues = 1 << 21;
constexpr std::size_t kSmall = 16, kAtOnce = 4;

// Adding 2^52 rounds to a whole number, and unlike floor() it vectorises everywhere.
inline bool is_fractional(double x) {
  constexpr double kRounder = 4503599627370496.0;
  return (std::abs(x) + kRounder) - kRounder != std::abs(x);
}

inline void tally(double value, double* __restrict first, std::size_t stride, double times = 1) {
  const double x = value == value ? value : 0.0;
  const double low = x != 0 ? x : kInfinity, high = x != 0 ? x : -kInfinity;
  first[kMissing * stride] += value == value ? 0.0 : times;
  first[kNonzero * stride] += x != 0 ? times : 0.0;
  first[kFractional * stride] += is_fractional(x) ? times : 0.0;
  first[kSum * stride] += times * x;
  first[kSquares * stride] += times * x * x;
  first[kCubes * stride] += times * x * x * x;
  first[kLeast * stride] = low < first[kLeast * stride] ? low : first[kLeast * stride];
  first[kGreatest * stride] = high > first[kGreatest * stride] ? high : first[kGreatest * stride];
}

// Tallies are stored in tiles of adjacent columns: wide ones to vectorise dense rows, and of one
// column, which is one cache line, for sparse rows.
template <class T>
constexpr std::size_t tile_of(const DenseRows<T>& /*rows*/) {
  return 32;
}
template <class T>
constexpr std::size_t tile_of(const SparseRows<T>& /*rows*/) {
  return 1;
}

constexpr std::size_t place(std::size_t tile, std::size_t kind, std::size_t column) {
  return (column / tile * kTallies + kind) * tile + column % tile;
}

// Several rows at once, so that the tallies are loaded and stored less often.
template <std::size_t kRows, class T>
KNOCKDAG_VECTORISED void tally_rows(const DenseRows<T>& rows, std::size_t r,
                                    double* __restrict tallies) {
  constexpr std::size_t kTile = tile_of(DenseRows<T>{});
  const T* __restrict row = rows.row(r);
  const std::size_t columns = rows.columns;
  for (std::size_t first = 0; first < columns; first += kTile) {
    const std::size_t width = std::min(kTile, columns - first);
    double* tile = tallies + first * kTallies;
    for (std::size_t c = 0; c < width; ++c) {
#pragma GCC unroll 4
      for (std::size_t next = 0; next < kRows; ++next)
        tally(row[next * columns + first + c], tile + c, kTile);
    }
  }
}

// Some rows' tallies, which `settle` completes.
struct Part {
  std::vector<double> tallies;
  std::vector<std::uint16_t> small;  // kSmall x columns: how often each small whole number is seen.
  std::size_t counted = 0;           // The rows in `small`.
};

void settle(Part& part) {
  const std::size_t width = part.small.size() / kSmall;
  for (std::size_t whole = 1; whole < kSmall; ++whole) {
    for (std::size_t c = 0; c < width; ++c) {
      if (const double times = part.small[whole * width + c]; times > 0)
        tally(static_cast<double>(whole), &part.tallies[c * kTallies], 1, times);
    }
  }
  part.small = std::vector<std::uint16_t>();
  part.counted = 0;
}

// Adds row r, and perhaps some more of the `available` that follow it. Returns how many.
template <class T>
std::size_t add_rows(const DenseRows<T>& rows, std::size_t r, std::size_t available,
                     const Bins& bins, Part& part) {
  const std::size_t count = available < kAtOnce ? 1 : kAtOnce;
  (count == 1 ? tally_rows<1, T> : tally_rows<kAtOnce, T>)(rows, r, part.tallies.data());
  for (std::size_t end = r + count; bins.count > 0 && r < end; ++r) {
    const T* row = rows.row(r);
    double* totals = bins.totals + r * bins.count;
    for (std::size_t c = 0; c < rows.columns; ++c) {
      if (row[c] == row[c]) totals[bins.of_column[c]] += row[c];
    }
  }
  return count;
}

// Most sparse values are small counts, which are quicker to count than to tally.
template <class T>
std::size_t add_rows(const SparseRows<T>& rows, std::size_t r, std::size_t /*available*/,
                     const Bins& bins, Part& part) {
  if (part.counted == std::numeric_limits<std::uint16_t>::max()) settle(part);
  ++part.counted;
  const std::size_t width = rows.columns;
  part.small.resize(width * kSmall);
  std::array<double, kMostBins> totals{};
  std::array<std::uint32_t, kMostBins> small_totals{};
  std::uint16_t* small = part.small.data();
  const std::uint8_t* bin = bins.of_column.data();
  rows.for_each(r, [&](std::size_t c, T value) {
    // Adding this leaves a small number, rounded, in the lowest bits.
    constexpr float kRounder = 0x1p23F;
    const float rounded = static_cast<float>(value) + kRounder;
    const std::uint32_t whole = bits_as<std::uint32_t>(rounded) - bits_as<std::uint32_t>(kRounder);
    if (whole < kSmall && rounded - kRounder == value) {
      ++small[whole * width + c];
      small_totals[bin[c]] += whole;
    } else {
      tally(value, &part.tallies[c * kTallies], 1);
      if (value == value) totals[bin[c]] += value;
    }
  });
  for (std::size_t at = 0; at < bins.count; ++at) {
    bins.totals[r * bins.count + at] = totals[at] + small_totals[at];
  }
  return 1;
}

std::vector<double> blank(std::size_t tile, std::size_t columns) {
  std::vector<double> tallies((columns + tile) * kTallies);
  for (std::size_t c = 0; c < columns; ++c) {
    tallies[place(tile, kLeast, c)] = kInfinity;
    tallies[place(tile, kGreatest, c)] = -kInfinity;
  }
  return tallies;
}

template <class Stored>
std::vector<double> tallies_of(const Stored& rows, const bool* kept, const Bins& bins,
                               const Context& context) {
  const std::size_t tile = tile_of(rows);
  const std::size_t count = std::min(kMostParts, 1 + rows.stored() / kPartValues);
  std::vector<Part> parts(count, {blank(tile, rows.columns), {}});
  std::fill_n(bins.totals, rows.rows * bins.count, 0.0);
  context.parallel_for(count, 1, [&](int, std::size_t part) {
    for (std::size_t r = rows.rows * part / count, end = rows.rows * (part + 1) / count; r < end;) {
      if (r % 1024 < kAtOnce) context.poll();
      std::size_t available = 0;
      while (available < kAtOnce && r + available < end && kept[r + available]) ++available;
      r += available ? add_rows(rows, r, available, bins, parts[part]) : 1;
    }
    settle(parts[part]);
  });
  std::vector<double> result(kTallies * rows.columns);
  for (std::size_t kind = 0; kind < kTallies; ++kind) {
    for (std::size_t c = 0; c < rows.columns; ++c) {
      double total = parts[0].tallies[place(tile, kind, c)];
      for (std::size_t part = 1; part < count; ++part) {
        const double next = parts[part].tallies[place(tile, kind, c)];
        if (kind < kLeast) {
          total += next;
        } else {
          total = kind == kLeast ? std::min(total, next) : std::max(total, next);
        }
      }
      result[kind * rows.columns + c] = total;
    }
  }
  return result;
}

}  // namespace

std::vector<double> survey(const Rows& rows, const bool* kept, const Bins& bins,
                           const Context& context) {
  return std::visit([&](const auto& stored) { return tallies_of(stored, kept, bins, context); },
                    rows);
}

}  // namespace knockdag
