// The causal order under which the nodes' regressions cost least.
#pragma once

#include <vector>

#include "search/local_score.hpp"
#include "support/parallel.hpp"

namespace knockdag {

// An order pays `cost` if it puts `later` first.
struct Precedence {
  Node earlier, later;
  double cost;
};

struct OrderedGraph {
  std::vector<Node> order;
  // For each candidate: what it would cost to turn its arc round, or NaN if it is no parent.
  // A large cost may be given as infinite.
  std::vector<double> margins;
  bool stopped_early = false;
};

// Improves `order` until neither moving one node nor turning one arc round helps. Without `turning`
// it only moves nodes, which is several times quicker, and every margin is infinite.
OrderedGraph search_order(const Regressions& regressions, std::vector<Node> order,
                          const std::vector<Precedence>& precedences, bool turning,
                          const Context& context);

}  // namespace knockdag
