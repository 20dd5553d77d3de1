#include "screen/moments.hpp"

#include <array>
#include <atomic>
#include <cmath>
#include <numeric>

#include "support/dispatch.hpp"

namespace knockdag {
namespace {

// Columns are taken in strips, so that a group's second pass finds its rows in the cache.
constexpr std::size_t kStrip = 256;

// Rows are taken a few at a time, so that the sums are loaded and stored less often.
constexpr std::size_t kBundle = 4;
using Bundle = std::array<const double*, kBundle>;

struct Strip {
  using Sums = std::array<double, kStrip + 8>;  // Padded, or all would share their cache sets.
  Sums origin, count, offset, scale, second, third, fourth;
};

KNOCKDAG_VECTORISED void add_first_pass(Bundle rows, std::size_t width, Strip& __restrict strip) {
  for (std::size_t c = 0; c < width; ++c) {
    double count = 0, offset = 0, scale = 0;
    for (const double* row : rows) {
      const double step = row[c] - strip.origin[c];
      const bool present = step == step;
      const double kept = present ? step : 0.0;
      count += present ? 1.0 : 0.0;
      offset += kept;
      scale += std::abs(kept);
    }
    strip.count[c] += count;
    strip.offset[c] += offset;
    strip.scale[c] += scale;
  }
}

KNOCKDAG_VECTORISED void add_second_pass(Bundle rows, std::size_t width, Strip& __restrict strip) {
  for (std::size_t c = 0; c < width; ++c) {
    double second = 0, third = 0, fourth = 0;
    for (const double* row : rows) {
      const double step = (row[c] - strip.origin[c] - strip.offset[c]) * strip.scale[c];
      const double kept = step == step ? step : 0.0;
      const double square = kept * kept;
      second += square;
      third += square * kept;
      fourth += square * square;
    }
    strip.second[c] += second;
    strip.third[c] += third;
    strip.fourth[c] += fourth;
  }
}

}  // namespace

bool summarise_groups(const double* values, std::size_t columns,
                      const std::vector<std::int64_t>& group_of_row, std::size_t groups,
                      const MomentTables& out, const Context& context) {
  std::vector<std::size_t> start(groups + 1), rows(group_of_row.size());
  for (const auto group : group_of_row) ++start[group + 1];
  std::partial_sum(start.begin(), start.end(), start.begin());
  std::vector<std::size_t> next(start);
  for (std::size_t row = 0; row < rows.size(); ++row) rows[next[group_of_row[row]]++] = row;

  const std::size_t strips = (columns + kStrip - 1) / kStrip;
  const std::size_t tasks = groups * strips;
  // A thread costs about as much as a million values.
  const std::size_t grain = 1 + (tasks << 20) / (1 + rows.size() * columns);
  const std::vector<double> missing(kStrip, std::nan(""));
  std::atomic<bool> finite{true};
  context.parallel_for(tasks, grain, [&](int, std::size_t task) {
    const std::size_t group = task / strips, first = task % strips * kStrip;
    const std::size_t width = std::min(kStrip, columns - first);
    const std::size_t begin = start[group], end = start[group + 1];
    const auto row = [&](std::size_t r) { return values + rows[r] * columns + first; };
    const auto bundle = [&](std::size_t r) {
      Bundle some;
      for (const double*& one : some) one = r < end ? row(r++) : missing.data();
      return some;
    };
    Strip strip{};
    // Measuring from one of the column's own values keeps a constant column exactly constant.
    for (std::size_t c = 0; c < width; ++c) {
      std::size_t r = begin;
      while (r < end && std::isnan(row(r)[c])) ++r;
      strip.origin[c] = r < end ? row(r)[c] : 0.0;
    }
    for (std::size_t r = begin; r < end; r += kBundle) add_first_pass(bundle(r), width, strip);
    // Scaling keeps fourth powers of values near 1e150 or 1e-150 in range.
    for (std::size_t c = 0; c < width; ++c) {
      strip.offset[c] /= std::max(strip.count[c], 1.0);
      if (!std::isfinite(strip.scale[c])) finite = false;
      strip.scale[c] = strip.scale[c] > 1e-300 ? strip.count[c] / strip.scale[c] : 1.0;
    }
    for (std::size_t r = begin; r < end; r += kBundle) add_second_pass(bundle(r), width, strip);
    for (std::size_t c = 0; c < width; ++c) {
      const std::size_t at = group * columns + first + c;
      const double count = std::max(strip.count[c], 1.0), second = strip.second[c] / count;
      out.count[at] = strip.count[c];
      out.mean[at] = strip.origin[c] + strip.offset[c];
      out.variance[at] = second / strip.scale[c] / strip.scale[c];
      out.skewness[at] = second > 0 ? strip.third[c] / count / (second * std::sqrt(second)) : 0.0;
      out.kurtosis[at] = second > 0 ? strip.fourth[c] / count / (second * second) : 0.0;
      if (!std::isfinite(out.mean[at]) || !std::isfinite(out.variance[at])) finite = false;
    }
  });
  return finite;
}

}  // namespace knockdag
