// The two vector loops that the regressions spend their time in.
#pragma once

#include <array>
#include <cstddef>
#include <numeric>

namespace knockdag {

// The sum is taken in a fixed order, whatever the width of the processor's vectors.
double dot(const double* left, const double* right, std::size_t size);

template <std::size_t kLanes>
double sum(const std::array<double, kLanes>& lanes) {
  return std::accumulate(lanes.begin(), lanes.end(), 0.0);
}

// to += factor * from
void add_multiple(double* to, double factor, const double* from, std::size_t size);

}  // namespace knockdag
