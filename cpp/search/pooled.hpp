// One scatter matrix for the whole screen, and each node's view of it without its own regimes.
#pragma once

#include <cstddef>
#include <vector>

#include "graph/digraph.hpp"
#include "search/blocks.hpp"
#include "search/loss.hpp"
#include "support/parallel.hpp"

namespace knockdag {

struct PooledScatter {
  std::size_t nnodes, nregimes;
  const double* total;    // nnodes x nnodes: the scatter within regimes plus that between them.
  const double* shifts;   // nregimes x nnodes: centred means, times the root of their weight.
  const double* weights;  // nregimes
  Digraph own;            // The successors of a node are the regimes that target it.
};

// For each of the first losses.size() nodes, the regressors that forward selection takes from
// those with a lower `rank`, or from all others if `rank` is empty.
std::vector<std::vector<Node>> propose_parents(const PooledScatter& pooled,
                                               const std::vector<Loss>& losses,
                                               const std::vector<Node>& rank, double price,
                                               std::size_t most, const Context& context);

// Each node's block of the total scatter, less the means of the regimes that target the node.
std::vector<double> total_blocks(const PooledScatter& pooled, const Blocks& blocks,
                                 const Context& context);

}  // namespace knockdag
