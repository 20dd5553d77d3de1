// What a quantity's regression gains from interactions, and from the scale and shape of its noise.
//
// Without these, an order is often best in which an effect comes before its causes.
#pragma once

#include <vector>

#include "mechanisms/features.hpp"

namespace knockdag {

struct FittedParent {
  int first;                   // Of its features.
  std::vector<double> slopes;  // Of the additive fit, for each of them.
};

class LocationScale {
 public:
  LocationScale(Features features, double penalty);

  // Beyond chance, over an additive fit with Gaussian noise. The strongest parents come first.
  // It is estimated from the first rows, so they must come in a shuffled order.
  double gain(int response, const std::vector<FittedParent>& parents,
              const std::vector<int>& excluded);

 private:
  float* line(std::size_t number) { return design_.data() + number * nrows_; }
  std::size_t fill_design(const std::vector<FittedParent>& parents,
                          const std::vector<int>& excluded);
  void factorise();
  std::vector<double> project(const float* values, std::size_t nlines);
  void subtract_fit(std::vector<double> projection, float* values);
  double shape_gain(const float* errors, double spread);

  Features features_;
  double penalty_;
  std::size_t nrows_, nlines_ = 0;
  // A mask of the usual rows, the strongest parents' features, and the products of their pairs.
  std::vector<float> design_;
  std::vector<double> factor_;  // Cholesky's, of the design's scatter.
};

}  // namespace knockdag
