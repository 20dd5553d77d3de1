#include "effects/fold_change.hpp"

#include <cmath>
#include <cstdint>

#include "support/bits.hpp"
#include "support/dispatch.hpp"

namespace knockdag {
namespace {

constexpr double kLeastUnsaturated = 0.25;

// NaN passes through both.
inline double at_least(double value, double least) { return value < least ? least : value; }
inline double at_most(double value, double most) { return value > most ? most : value; }

// log(1 + step), given `sum`, which is 1 + step, as well. Unlike the library's it vectorises.
inline double log_of(double sum, double step) {
  constexpr std::uint64_t kRootOfHalf = 0x3fe6a09e667f3bcdULL, kOne = 0x3ff0000000000000ULL;
  constexpr std::uint64_t kTwoTo52 = 0x4330000000000000ULL;
  const auto bits = bits_as<std::uint64_t>(sum);
  const std::uint64_t biased = (bits + (kOne - kRootOfHalf)) >> 52U;
  const double exponent = bits_as<double>(biased | kTwoTo52) - (0x1p52 + 1023);
  const double reduced = bits_as<double>(bits - (biased << 52U) + kOne) - 1;
  const double near = exponent == 0 ? step : reduced;
  const double s = near / (2 + near), square = s * s;
  double series = 1.0 / 19;
#pragma GCC unroll 9
  for (int odd = 17; odd > 0; odd -= 2) series = series * square + 1.0 / odd;
  // The last term carries a NaN or an infinity through.
  return exponent * 0.6931471805599453 + 2 * s * series + 0 * sum;
}

inline double log_of(double value) { return log_of(value, value - 1); }

inline double deviance(double value, double mean, double a, double b) {
  const double step = b * (value - mean) / (a + b * mean), excess = log_of(1 + step, step);
  return 2 * (value / a * (log_of(at_least(value / mean, 1e-300)) - excess) - excess / b);
}

KNOCKDAG_VECTORISED void compare_source(const SourceMeans& means, std::size_t source,
                                        const double* is_count, double* __restrict effect,
                                        double* __restrict error, double* __restrict statistic) {
  const std::size_t width = means.ncolumns, first = source * width;
  const auto [mean, linear, rest] = means.sources;
  const Variances controls = means.controls;
  for (std::size_t c = 0; c < width; ++c) {
    const double treated = at_least(mean[first + c], 0), control = at_least(controls.mean[c], 0);
    const double a = linear[first + c], a0 = controls.linear[c];
    // The deviance needs `rest` > 0, which this little makes no different from Poisson's.
    const double least = 1e-9 / (treated + control + a);
    const double b = at_least(rest[first + c], least * a),
                 b0 = at_least(controls.rest[c], least * a0);
    const auto pooled = [&](double level) {
      const double own = a + b * level, other = a0 + b0 * level;
      return (other * treated + own * control) / (own + other);
    };
    const double null = pooled(pooled(control)), gap = treated - control;
    // Half a count towards the null corrects for continuity.
    const double shrink = at_least(1 - (a + a0) / 2 / std::abs(gap), 0);
    const double total = deviance(null + shrink * (treated - null), null, a, b) +
                         deviance(null + shrink * (control - null), null, a0, b0);
    const double root = std::sqrt(at_least(total, 0));

    // Where one side has no count at all, half a count stands in.
    const double half = at_most(a, control > 0 ? control : a0) / 2;
    const double some = treated > 0 ? treated : half;
    const double base = control > 0 ? control : at_most(some, a0) / 2;
    const double fold = log_of(some / base) + 0 * gap;
    // The variance beyond Poisson's may be lognormal, which lets one row raise a mean far more than
    // the gamma law does. Where a few rows make up a mean, its relative variance looks like nearly
    // 1 however great it is, so the error is widened as it nears that.
    const double unsaturated = at_least(1 - at_least(b, b0), kLeastUnsaturated);
    const double most = std::abs(fold) * unsaturated / std::sqrt(b + b0);
    const bool capped = (treated > 0) & (control > 0) & (most < root);
    statistic[c] = gap == 0 ? 0.0 : std::copysign(capped ? most : root, gap);
    const double relative = a / some + b, relative0 = a0 / base + b0;
    const double absolute = relative * some * some + relative0 * base * base;
    effect[c] = (is_count[c] != 0) & (gap != 0) ? fold : gap;
    error[c] = std::sqrt(is_count[c] != 0 ? relative + relative0 : absolute);
  }
}

}  // namespace

void fold_changes(const SourceMeans& means, const double* is_count, const FoldChanges& out,
                  const Context& context) {
  const std::size_t width = means.ncolumns;
  for (std::size_t source = 0; source < means.nsources; ++source) {
    if (source % 1024 == 0) context.poll();
    const std::size_t first = source * width;
    compare_source(means, source, is_count, out.effect + first, out.error + first,
                   out.statistic + first);
  }
}

}  // namespace knockdag
