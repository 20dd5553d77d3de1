#include "changes/contrast.hpp"

namespace knockdag::changes {
namespace {

// One regime's sides in several batches, summed into one.
class SideSum {
 public:
  void add(const Side& side, double scale) {
    total_.rows += side.rows;
    if (side.df <= 0) return;
    const double weight = side.weight * scale;
    total_.weight += weight;
    design_ += weight * weight / side.df;
    if (side.variance <= 0) return;
    if (unit_ == 0) unit_ = side.variance;  // Squares of variances could overflow.
    const double noise = weight * (side.variance / unit_);
    noise_ += noise;
    observed_ += noise * noise / (side.df + 2);
    total_.skewness += noise * side.skewness;
    total_.kurtosis += noise * side.kurtosis;
  }

  Side total() const {
    Side side = total_;
    if (side.weight == 0) return side;
    // Satterthwaite's df: for equal variances, or for those observed if that is less.
    side.df = side.weight * side.weight / design_;
    if (noise_ > 0) {
      side.df = std::min(side.df, noise_ * noise_ / observed_ - 2);
      side.variance = noise_ / side.weight * unit_;
      side.skewness /= noise_;
      side.kurtosis /= noise_;
    }
    side.df = std::max(side.df, 1.0);
    return side;
  }

 private:
  Side total_;
  double unit_ = 0, noise_ = 0, design_ = 0, observed_ = 0;
};

double precision_of(const Stratum& s) {
  return s.first.count * s.second.count / (s.first.count + s.second.count);
}

// Whether a group with some variance takes two values, and the other group no third.
bool shares_two_values(const Summary& s, const Summary& other) {
  constexpr double kClose = 1e-6;
  const auto two_valued = [](const Summary& x) {
    return std::abs(x.kurtosis - x.skewness * x.skewness - 1) < kClose * x.kurtosis;
  };
  if (!two_valued(s) || (other.variance > 0 && !two_valued(other))) return false;
  const auto value = [](const Summary& x, double side) {
    return x.mean + std::sqrt(x.variance) * (x.skewness + side * std::hypot(x.skewness, 2)) / 2;
  };
  const double low = value(s, -1), high = value(s, 1);
  const auto known = [&](double x) {
    return std::min(std::abs(x - low), std::abs(x - high)) < kClose * (high - low);
  };
  return known(value(other, -1)) && known(value(other, 1));
}

bool is_binary(const Stratum* strata, std::size_t count) {
  bool seen = false;
  for (std::size_t b = 0; b < count; ++b) {
    const auto& [x, y] = strata[b];
    if (x.variance == 0 && y.variance == 0) continue;
    if (!(x.variance > 0 ? shares_two_values(x, y) : shares_two_values(y, x))) return false;
    seen = true;
  }
  return seen;
}

Contrast contrast_across(const Stratum* strata, std::size_t count) {
  double total = 0, sum = 0, largest = 0;
  for (std::size_t b = 0; b < count; ++b) {
    const double precision = precision_of(strata[b]), difference = difference_of(strata[b]);
    total += precision;
    sum += precision * difference;
    largest = std::max(largest, std::abs(difference));
  }
  const double rounding = 1e-13 * largest;
  Contrast across;
  across.difference = std::abs(sum / total) > rounding ? sum / total : 0.0;

  SideSum first, second, pooled;
  for (std::size_t b = 0; b < count; ++b) {
    Contrast within = contrast_of(strata[b]);
    const double precision = precision_of(strata[b]), share = precision / total;
    pooled.add({0, 1 / precision, within.pooled_noise * precision, within.pooled_df},
               share * share);
    // How far a batch strays from the common difference is noise too, and is all that a single
    // row can show of it. It is laid to the smaller group, from which most of it comes.
    Side& smaller = within.first.rows < within.second.rows ? within.first : within.second;
    double stray = within.difference - across.difference;
    if (std::abs(stray) <= rounding) stray = 0;
    const double df = smaller.df + (1 - share);
    smaller.variance = smaller.variance * (smaller.df / df) + stray * stray * (precision / df);
    smaller.df = df;
    first.add(within.first, share * share);
    second.add(within.second, share * share);
  }
  across.first = first.total();
  across.second = second.total();
  const Side both = pooled.total();
  across.pooled_noise = both.variance / total;
  across.pooled_df = both.df;
  return across;
}

}  // namespace

Contrast contrast_of(const Stratum* strata, std::size_t count) {
  Contrast contrast = count == 1 ? contrast_of(*strata) : contrast_across(strata, count);
  contrast.binary = is_binary(strata, count);
  return contrast;
}

}  // namespace knockdag::changes
