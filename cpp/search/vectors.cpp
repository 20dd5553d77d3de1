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
  double sum = 0;
  for (; at < size; ++at) sum += left[at] * right[at];
  for (const double lane : lanes) sum += lane;
  return sum;
}

KNOCKDAG_VECTORISED void add_multiple(double* __restrict to, double factor,
                                      const double* __restrict from, std::size_t size) {
  for (std::size_t at = 0; at < size; ++at) to[at] += factor * from[at];
}

}  // namespace knockdag
