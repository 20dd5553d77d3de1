// The causal order under which additive regressions fit best and the experiments are obeyed.
#pragma once

#include <vector>

#include "mechanisms/additive.hpp"
#include "mechanisms/features.hpp"
#include "support/parallel.hpp"

namespace knockdag {

struct BlockNode {
  int first, width;             // Its features.
  int nresponses;               // The first so many of them are what its parents explain.
  bool smooth;                  // Whether its noise has a scale and a shape to fit.
  std::vector<int> candidates;  // At most kMostBlocks other nodes.
  BlockSet required;
  std::vector<int> targeted;  // The rows in which its usual mechanism does not hold.
};

struct BlockOrder {
  std::vector<int> order;
  std::vector<BlockSet> parents;
};

// Improves `order` by moving nodes. It pays precedence[a * nnodes + b] if b comes before a.
BlockOrder search_block_order(Features features, const std::vector<BlockNode>& nodes,
                              const float* precedence, std::vector<int> order, double penalty,
                              int restarts, const Context& context);

}  // namespace knockdag
