// Minimum vertex cuts for many pairs of one DAG.
#pragma once

#include <cstddef>
#include <optional>
#include <vector>

#include "graph/digraph.hpp"
#include "support/parallel.hpp"

namespace knockdag {

// For each pair, the cut of VertexCutter::find, or nothing if it has more than `bound` nodes.
// Throws CycleError on a cycle.
std::vector<std::optional<std::vector<Node>>> min_vertex_cuts(const Digraph& dag,
                                                              const std::vector<Node>& sources,
                                                              const std::vector<Node>& targets,
                                                              std::size_t bound,
                                                              const Context& context);

}  // namespace knockdag
