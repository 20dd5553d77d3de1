#include "changes/cells.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <limits>
#include <numeric>

#include "support/dispatch.hpp"

namespace knockdag::changes {
namespace {

constexpr std::int64_t kFewestRows = 12;
constexpr double kFewestInCell = 5;
constexpr std::size_t kLanes = 64;
constexpr std::size_t kRowsInAByte = 255;
// Comparing many codes at once beats indexing by each, for a few cells and enough nodes.
constexpr std::size_t kMostCompared = 16, kNodesPerCell = 16;

// The cells of a few neighbouring nodes, without a branch: a value's cell is the last one, less the
// `drop` of every range that holds the value. The ranges are marks x lanes.
struct Ranges {
  std::vector<double> low, high;
  std::vector<std::int64_t> drop;
  std::array<std::int64_t, kLanes> last{};
  bool any_levels = false;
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
  ranges.high.resize(most * kLanes, std::numeric_limits<double>::quiet_NaN());
  ranges.drop.resize(most * kLanes);
  for (std::size_t lane = 0; lane < count; ++lane) {
    const bool by_level = discrete[first + lane];
    ranges.any_levels = ranges.any_levels || by_level;
    for (std::int64_t cell = 0; cell < ranges.last[lane]; ++cell) {
      const std::size_t at = cell * kLanes + lane;
      ranges.high[at] = marks[(first + lane) * width + cell];
      ranges.low[at] = by_level ? ranges.high[at] : -std::numeric_limits<double>::infinity();
      ranges.drop[at] = by_level ? ranges.last[lane] - cell : 1;
    }
  }
  return ranges;
}

KNOCKDAG_VECTORISED void find_cells(const double* __restrict values, std::size_t count,
                                    const Ranges& ranges, std::uint8_t* __restrict codes) {
  auto cells = ranges.last;
  const double *low = ranges.low.data(), *high = ranges.high.data();
  const std::int64_t* drop = ranges.drop.data();
  for (std::size_t left = ranges.drop.size() / kLanes; left > 0; --left) {
    if (ranges.any_levels) {
      for (std::size_t lane = 0; lane < count; ++lane) {
        const std::int64_t above = values[lane] >= low[lane] ? -1 : 0;
        const std::int64_t below = values[lane] <= high[lane] ? -1 : 0;
        cells[lane] -= drop[lane] & above & below;
      }
    } else {
      for (std::size_t lane = 0; lane < count; ++lane) cells[lane] -= values[lane] <= high[lane];
    }
    low += kLanes, high += kLanes, drop += kLanes;
  }
  for (std::size_t lane = 0; lane < count; ++lane) {
    const std::int64_t missing = std::isnan(values[lane]) ? kMissingCell : 0;
    // A level that is listed twice drops too far.
    codes[lane] = static_cast<std::uint8_t>(std::max<std::int64_t>(cells[lane], 0) | missing);
  }
}

KNOCKDAG_VECTORISED void add_matches(const std::uint8_t* __restrict codes, std::size_t nodes,
                                     std::size_t ncells, std::uint8_t* __restrict counts) {
  for (std::size_t cell = 0; cell < ncells; ++cell, counts += nodes) {
    const auto code = static_cast<std::uint8_t>(cell);
    for (std::size_t node = 0; node < nodes; ++node) counts[node] += codes[node] == code;
  }
}

// Adds these rows of a table of codes to `counts`, which is cells x nodes. Other codes are missing.
void count_cells(const std::uint8_t* codes, std::size_t nodes, std::size_t ncells,
                 const std::vector<std::int64_t>& rows, std::int64_t* counts) {
  if (ncells > std::min(kMostCompared, nodes / kNodesPerCell)) {
    for (const std::int64_t row : rows) {
      for (std::size_t node = 0; node < nodes; ++node) {
        if (const std::size_t cell = codes[row * nodes + node]; cell < ncells) {
          ++counts[cell * nodes + node];
        }
      }
    }
    return;
  }
  std::vector<std::uint8_t> bytes;
  for (std::size_t start = 0; start < rows.size(); start += kRowsInAByte) {
    bytes.assign(ncells * nodes, 0);
    for (std::size_t at = start; at < std::min(rows.size(), start + kRowsInAByte); ++at) {
      add_matches(codes + rows[at] * nodes, nodes, ncells, bytes.data());
    }
    std::transform(bytes.begin(), bytes.end(), counts, counts, std::plus<>());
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
double surprise_of(const std::int64_t* table, std::size_t height, std::size_t width,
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
  for (std::size_t row = 0; row < rows; ++row) {
    if (row % kRowsInAByte == 0) context.poll();
    for (std::size_t first = 0; first < nodes; first += kLanes) {
      const std::size_t at = row * nodes + first;
      find_cells(values + at, std::min(kLanes, nodes - first), ranges[first / kLanes], codes + at);
    }
  }
  std::vector<std::int64_t> all(rows);
  std::iota(all.begin(), all.end(), 0);
  count_cells(codes, nodes, width + 1, all, counts);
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
  const std::size_t nodes = strata.nodes, height = strata.width;
  std::vector<double> best(candidates.size()), scratch;
  std::vector<std::int64_t> counts, table;
  std::vector<std::vector<std::int64_t>> rows_in(height);  // By the cell of the target.
  double ntested = 0;
  for (std::size_t stratum = 0; stratum + 1 < strata.bounds.size(); ++stratum) {
    const auto first = strata.rows.begin() + strata.bounds[stratum];
    const auto last = strata.rows.begin() + strata.bounds[stratum + 1];
    if (last - first < kFewestRows) continue;
    context.poll();
    for (auto& rows : rows_in) rows.clear();
    for (auto row = first; row != last; ++row) {
      const std::uint8_t cell = strata.codes[*row * nodes + target];
      if (cell < height) rows_in[cell].push_back(*row);
    }
    // Only the cells of the target that occur here get a column.
    const std::size_t width =
        std::partition(rows_in.begin(), rows_in.end(), [](auto& rows) { return !rows.empty(); }) -
        rows_in.begin();
    if (width < 2) continue;
    ++ntested;
    counts.assign(width * height * nodes, 0);
    for (std::size_t column = 0; column < width; ++column) {
      count_cells(strata.codes, nodes, height, rows_in[column], &counts[column * height * nodes]);
    }
    table.resize(width * height);
    for (std::size_t at = 0; at < candidates.size(); ++at) {
      for (std::size_t entry = 0; entry < table.size(); ++entry) {
        table[entry] = counts[entry * nodes + candidates[at]];
      }
      best[at] = std::max(best[at], surprise_of(table.data(), width, height, scratch));
    }
  }
  for (double& surprise : best) surprise -= std::log(std::max(ntested, 1.0));
  return best;
}

}  // namespace knockdag::changes
