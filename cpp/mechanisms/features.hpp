// The inputs of every fit in this folder.
#pragma once

#include <cstddef>
#include <cstdint>

namespace knockdag {

// A matrix with one line for each feature, and the rows of the screen along it.
struct Features {
  const float* values;
  std::size_t nlines, nrows;

  const float* operator[](std::size_t feature) const { return values + feature * nrows; }
};

double dot(const float* a, const float* b, std::size_t size);

// So many idle terms gain more with a probability below exp(-penalty) (Laurent and Massart, 2000).
double chance_gain(double df, double penalty);

}  // namespace knockdag
