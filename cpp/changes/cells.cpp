#include "changes/cells.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <numeric>

#include "support/dispatch.hpp"

namespace knockdag::changes {
namespace {

constexpr std::int64_t kFewestRows = 12;
constexpr double kFewestInCell = 5;
constexpr std::size_t kLanes = 64, kRowsAtOnce = 64;

// The cells of a few neighbouring nodes, without a branch: a value's cell is the last one, less the
// `drop` of every range that holds the value. The ranges are marks x lanes.
struct Ranges {
  std::vector<double> low, high;
  std::vector<std::int64_t> drop;
  std::array<std::int64_t, kLanes> last{};
};

Ranges ranges_of(const double* marks, std::size_t width, const std::vector<bool>& discrete,
                 std::size_t first, std::size_t count) {
  Ranges ranges;
  std::size_t most = 0;
  for (std::size_t lane = 0; lane < count; ++lane) {
    const double* own = marks + (first + lane) * width;
    ranges.last[lane] =
        std::find_if(own, own + width, [](double x) { return std::isnan(x); }) - own;
    most = std::max<std::size_t>(most, ranges.last[lane]);
  }
  ranges.low.resize(most * kLanes);
  ranges.high.resize(most * kLanes);
  ranges.drop.resize(most * kLanes);
  for (std::size_t lane = 0; lane < count; ++lane) {
    const bool by_level = discrete[first + lane];
    for (std::int64_t cell = 0; cell < ranges.last[lane]; ++cell) {
      const std::size_t at = cell * kLanes + lane;
      ranges.high[at] = marks[(first + lane) * width + cell];
      ranges.low[at] = by_level ? ranges.high[at] : -std::numeric_limits<double>::infinity();
      ranges.drop[at] = by_level ? ranges.last[lane] - cell : 1;
    }
  }
  return ranges;
}

KNOCKDAG_VECTORISED void drop_cells(const double* __restrict values, std::size_t count,
                                    const Ranges& ranges, std::int64_t* __restrict cells) {
  const double *low = ranges.low.data(), *high = ranges.high.data();
  const std::int64_t* drop = ranges.drop.data();
  for (std::size_t left = ranges.drop.size() / kLanes; left > 0; --left) {
    for (std::size_t lane = 0; lane < count; ++lane) {
      const std::int64_t above = values[lane] >= low[lane] ? -1 : 0;
      const std::int64_t below = values[lane] <= high[lane] ? -1 : 0;
      cells[lane] -= drop[lane] & above & below;
    }
    low += kLanes, high += kLanes, drop += kLanes;
  }
}

// One cell's part of the deviance, with Yates's correction for continuity.
double deviance_of(double count, double expected) {
  const double gap = count - expected;
  if (std::abs(gap) <= 0.5) return 0;
  const double seen = count - std::copysign(0.5, gap);
  return 2 * (seen * std::log(seen / expected) - seen + expected);
}

// Chernoff's bound on the tail of the table's deviance.
double surprise_of(const std::int32_t* table, std::size_t height, std::size_t width,
                   std::vector<double>& of_column) {
  of_column.assign(width, 0);
  for (std::size_t row = 0; row < height; ++row) {
    for (std::size_t at = 0; at < width; ++at) of_column[at] += table[row * width + at];
  }
  const double total = std::accumulate(of_column.begin(), of_column.end(), 0.0);
  double deviance = 0, df = 0;
  const auto filled =
      std::count_if(of_column.begin(), of_column.end(), [](double n) { return n > 0; });
  for (std::size_t row = 0; row < height; ++row, table += width) {
    const double share = std::accumulate(table, table + width, 0.0) / total;
    if (!(share > 0)) continue;
    df += static_cast<double>(filled - 1);
    for (std::size_t at = 0; at < width; ++at) {
      deviance += deviance_of(table[at], share * of_column[at]);
    }
  }
  df -= static_cast<double>(filled - 1);
  return df > 0 && deviance > df ? (deviance - df - df * std::log(deviance / df)) / 2 : 0.0;
}

}  // namespace

void tally_cells(const double* values, std::size_t rows, const double* marks, std::size_t width,
                 const std::vector<bool>& discrete, std::uint8_t* codes, std::int64_t* counts,
                 const Context& context) {
  const std::size_t nodes = discrete.size();
  std::vector<Ranges> ranges;
  for (std::size_t node = 0; node < nodes; node += kLanes) {
    ranges.push_back(ranges_of(marks, width, discrete, node, std::min(kLanes, nodes - node)));
  }
  // A few rows at a time, which stay in the cache while their columns are read.
  for (std::size_t start = 0; start < rows; start += kRowsAtOnce) {
    context.poll();
    for (std::size_t first = 0; first < nodes; first += kLanes) {
      const std::size_t count = std::min(kLanes, nodes - first);
      for (std::size_t row = start; row < std::min(rows, start + kRowsAtOnce); ++row) {
        const std::size_t at = row * nodes + first;
        auto cells = ranges[first / kLanes].last;
        drop_cells(values + at, count, ranges[first / kLanes], cells.data());
        for (std::size_t lane = 0; lane < count; ++lane) {
          // A level that is listed twice drops too far.
          const std::int64_t cell = std::max<std::int64_t>(cells[lane], 0);
          const bool seen = !std::isnan(values[at + lane]);
          codes[at + lane] = seen ? static_cast<std::uint8_t>(cell) : kMissingCell;
          counts[(first + lane) * (width + 1) + cell] += seen;
        }
      }
    }
  }
}

HistogramTest compare_histograms(const std::vector<const double*>& samples, std::size_t width,
                                 std::vector<double>& scratch) {
  const auto total_of = [&](std::size_t cell) {
    double total = 0;
    for (const double* sample : samples) total += sample[cell];
    return total;
  };
  while (width > 0 && total_of(width - 1) == 0) --width;
  const std::size_t count = samples.size();
  scratch.assign(2 * count, 0);
  double *sizes = scratch.data(), *joined = sizes + count;
  double rows = 0, nsamples = 0, ncells = 0;
  for (std::size_t at = 0; at < count; ++at) {
    rows += sizes[at] = std::accumulate(samples[at], samples[at] + width, 0.0);
    nsamples += sizes[at] > 0;
  }
  HistogramTest test;
  if (nsamples < 2) return test;

  const auto add_cell = [&](double total, auto&& count_of) {
    ncells += total > 0;
    for (std::size_t at = 0; at < count; ++at) {
      test.deviance += deviance_of(count_of(at), total / rows * sizes[at]);
    }
  };
  double before = 0, after = 0;
  for (std::size_t cell = 0; cell < width; ++cell) {
    if (const double total = total_of(cell); total >= kFewestInCell) {
      add_cell(total, [&](std::size_t at) { return samples[at][cell]; });
    } else {
      for (std::size_t at = 0; at < count; ++at) joined[at] += samples[at][cell];
    }
    if (samples[1][cell] * sizes[0] > samples[0][cell] * sizes[1]) {
      before += samples[0][cell] / sizes[0];
      after += samples[1][cell] / sizes[1];
    }
  }
  add_cell(std::accumulate(joined, joined + count, 0.0),
           [&](std::size_t at) { return joined[at]; });
  test.df = (ncells - 1) * (nsamples - 1);
  test.rows = sizes[0] * sizes[1] / (sizes[0] + sizes[1]);
  test.distance = after - before;
  test.variance = std::max(before * (1 - before) / sizes[0] + after * (1 - after) / sizes[1], 0.0);
  return test;
}

std::vector<double> conditional_dependence(const Strata& strata, std::size_t target,
                                           const std::vector<std::int64_t>& candidates,
                                           const Context& context) {
  const std::size_t count = candidates.size(), height = strata.width;
  std::vector<double> best(count), scratch;
  std::vector<std::int32_t> tables;
  std::vector<int> column_of;
  double ntested = 0;
  for (std::size_t stratum = 0; stratum + 1 < strata.bounds.size(); ++stratum) {
    const auto first = strata.rows.begin() + strata.bounds[stratum];
    const auto last = strata.rows.begin() + strata.bounds[stratum + 1];
    if (last - first < kFewestRows) continue;
    context.poll();
    int width = 0;  // Only the cells of the target that occur here get a column.
    column_of.assign(kMissingCell + 1, -1);
    for (auto row = first; row != last; ++row) {
      const std::uint8_t cell = strata.codes[*row * strata.nodes + target];
      if (cell < height && column_of[cell] < 0) column_of[cell] = width++;
    }
    if (width < 2) continue;
    ++ntested;
    tables.assign(count * height * width, 0);
    for (auto row = first; row != last; ++row) {
      const std::uint8_t* codes = strata.codes + *row * strata.nodes;
      const int column = column_of[codes[target]];
      for (std::size_t at = 0; at < count && column >= 0; ++at) {
        const std::size_t cell = codes[candidates[at]];
        if (cell < height) ++tables[(at * height + cell) * width + column];
      }
    }
    for (std::size_t at = 0; at < count; ++at) {
      best[at] =
          std::max(best[at], surprise_of(&tables[at * height * width], height, width, scratch));
    }
  }
  for (double& surprise : best) surprise -= std::log(std::max(ntested, 1.0));
  return best;
}

}  // namespace knockdag::changes
