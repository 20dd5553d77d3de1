// The vector loops that the regressions spend their time in.
#pragma once

#include <array>
#include <cstddef>
#include <numeric>

namespace knockdag {

// The sum is taken in a fixed order, whatever the width of the processor's vectors.
double dot(const double* left, const double* right, std::size_t size);

// Calls add(place, lane) for each place. A sum with a part for each lane can be vectorised.
template <std::size_t kLanes, class Add>
inline void in_lanes(std::size_t size, const Add& add) {
  std::size_t first = 0;
  for (; first + kLanes <= size; first += kLanes) {
#pragma GCC unroll 1
    for (std::size_t lane = 0; lane < kLanes; ++lane) add(first + lane, lane);
  }
  for (; first < size; ++first) add(first, first % kLanes);
}

template <std::size_t kLanes>
double sum(const std::array<double, kLanes>& lanes) {
  return std::accumulate(lanes.begin(), lanes.end(), 0.0);
}

// to += factor * from
void add_multiple(double* to, double factor, const double* from, std::size_t size);

}  // namespace knockdag
