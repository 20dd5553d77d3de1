#include "mechanisms/features.hpp"

#include <algorithm>
#include <cmath>

#include "support/dispatch.hpp"

namespace knockdag {

KNOCKDAG_VECTORISED double dot(const float* a, const float* b, std::size_t size) {
  constexpr std::size_t kLanes = 32, kRun = 2048;  // Single precision serves for one run.
  double total = 0;
  std::size_t at = 0;
  while (at + kLanes <= size) {
    float lanes[kLanes] = {};
    for (const std::size_t end = std::min(size, at + kRun); at + kLanes <= end; at += kLanes) {
      for (std::size_t u = 0; u < kLanes; ++u) lanes[u] += a[at + u] * b[at + u];
    }
    for (const float lane : lanes) total += lane;
  }
  for (; at < size; ++at) total += a[at] * b[at];
  return total;
}

double chance_gain(double df, double penalty) { return df / 2 + std::sqrt(penalty * df) + penalty; }

}  // namespace knockdag
