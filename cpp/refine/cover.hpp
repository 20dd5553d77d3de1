// Step 2 of k-RIC, planning: few held sets that between them isolate every open pair.
#pragma once

#include <cstddef>
#include <vector>

#include "graph/bit_matrix.hpp"
#include "graph/digraph.hpp"
#include "refine/contrasts.hpp"
#include "support/parallel.hpp"

namespace knockdag::refine {

// A contrast that is wanted, and the targets that it is expected to isolate.
struct Need {
  Node source;
  NodeSet held;
  NodeSet targets;
};

struct CoverProblem {
  Digraph graph;            // The arcs that are thought to exist; it may have loops.
  Digraph open;             // The pairs to isolate.
  std::vector<bool> blind;  // Nodes that may have any child that is not above them.
  std::vector<bool> holdable;
  std::vector<std::vector<NodeSet>> tried;  // The held sets of each source's contrasts so far.
  std::size_t most_held;
};

// By rising source. A pair is left out if it needs more than `most_held` nodes, or if a set that
// was tried isolates it.
std::vector<Need> cover(const CoverProblem& problem, const BitMatrix& ancestors,
                        const Context& context);

}  // namespace knockdag::refine
