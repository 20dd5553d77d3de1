#include "search/order_pc_triangle.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

namespace knockdag::order_pc {

void Triangle::copy(const Triangle& from, std::size_t size) {
  make_room(size);
  std::copy(from.row(0), from.row(size), row(0));
}

void Triangle::eliminate(const Triangle& from, std::size_t last) {
  make_room(last);
  const double* pivot = from.row(last);
  const double scale = 1 / pivot[last];
  for (std::size_t i = 0; i < last; ++i) {
    const double factor = pivot[i] * scale;
    const double* before = from.row(i);
    double* after = row(i);
    for (std::size_t j = 0; j <= i; ++j) after[j] = before[j] - factor * pivot[j];
  }
}

// By bordering: the first rows hold their own inverse, which grows by one variable at a time.
bool Triangle::invert(std::size_t size, double least_variance) {
  std::vector<double> slopes(size);
  for (std::size_t next = 0; next < size; ++next) {
    double* border = row(next);
    for (std::size_t i = 0; i < next; ++i) {
      const double* inverse = row(i);
      double sum = inverse[i] * border[i];
      for (std::size_t j = 0; j < i; ++j) {
        sum += inverse[j] * border[j];
        slopes[j] += inverse[j] * border[i];
      }
      slopes[i] = sum;
    }
    double variance = border[next];
    for (std::size_t i = 0; i < next; ++i) variance -= slopes[i] * border[i];
    if (!(variance > least_variance)) return false;
    for (std::size_t i = 0; i < next; ++i) {
      const double factor = slopes[i] / variance;
      double* inverse = row(i);
      for (std::size_t j = 0; j <= i; ++j) inverse[j] += factor * slopes[j];
      if (!(inverse[i] * least_variance < 1)) return false;
      border[i] = -factor;
    }
    border[next] = 1 / variance;
  }
  return true;
}

void regress(Correlations correlations, Node target, NodeRange nodes, Triangle& scratch,
             double* slopes, double* partials) {
  const std::size_t last = nodes.size();
  const auto node = [&](std::size_t index) { return index == last ? target : nodes[index]; };
  scratch.fill(last + 1,
               [&](std::size_t i, std::size_t j) { return correlations.row(node(i))[node(j)]; });
  if (!scratch.invert(last + 1, kLeastVariance)) {
    std::fill_n(slopes, last, std::numeric_limits<double>::quiet_NaN());
    std::copy_n(slopes, last, partials);
    return;
  }
  const double* precision = scratch.row(last);
  for (std::size_t i = 0; i < last; ++i) {
    slopes[i] = -precision[i] / precision[last];
    partials[i] = -precision[i] / std::sqrt(precision[last] * scratch.row(i)[i]);
  }
}

}  // namespace knockdag::order_pc
