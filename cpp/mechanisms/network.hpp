// A network with one hidden layer, which gives the centre and the precision of a node's noise.
#pragma once

#include <vector>

#include "mechanisms/features.hpp"
#include "mechanisms/soap.hpp"
#include "support/parallel.hpp"

namespace knockdag {

// The weights are lines of kUnits numbers: one line for each input, then the units' biases, their
// weights in the centre, their weights in the log precision, and a line that starts with the
// biases of those two. The first kLinearUnits units are not rectified.
constexpr std::size_t kLinearUnits = 2, kOtherLines = 4;

struct Training {
  int steps;
  float rate;   // Of the first step; it falls to zero.
  float decay;  // The penalty, for each row, on half the square of each weight.
  float tails;  // The degrees of freedom of Student's noise.
};

// Improves `weights` on batches of `rows`, which must come in a shuffled order.
void train_network(Features inputs, const float* response, const std::vector<int>& rows,
                   const Training& training, float* weights, const Context& context);

// Writes the centre and the precision (one over the scale) in every row.
void run_network(Features inputs, const float* weights, float* centre, float* precision,
                 const Context& context);

}  // namespace knockdag
