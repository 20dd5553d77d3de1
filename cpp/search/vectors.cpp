#include "search/vectors.hpp"

#include "support/dispatch.hpp"

namespace knockdag {

KNOCKDAG_VECTORISED double dot(const double* left, const double* right, std::size_t size) {
  constexpr std::size_t kLanes = 16;
  double lanes[kLanes] = {};
  std::size_t at = 0;
  for (; at + kLanes <= size; at += kLanes) {
    for (std::size_t lane = 0; lane < kLanes; ++lane) {
      lanes[lane] += left[at + lane] * right[at + lane];
    }
  }
  for (; at + kLanes / 4 <= size; at += kLanes / 4) {
    for (std::size_t lane = 0; lane < kLanes / 4; ++lane) {
      lanes[lane] += left[at + lane] * right[at + lane];
    }
  }
  double tail = 0;
  for (; at < size; ++at) tail += left[at] * right[at];
  for (std::size_t lane = 0; lane < 4; ++lane) {
    lanes[lane] = (lanes[lane] + lanes[lane + 4]) + (lanes[lane + 8] + lanes[lane + 12]);
  }
  return (lanes[0] + lanes[1]) + (lanes[2] + lanes[3]) + tail;
}

KNOCKDAG_VECTORISED void add_multiple(double* __restrict to, double factor,
                                      const double* __restrict from, std::size_t size) {
  for (std::size_t at = 0; at < size; ++at) to[at] += factor * from[at];
}

}  // namespace knockdag
