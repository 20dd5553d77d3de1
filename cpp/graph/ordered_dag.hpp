// A DAG renumbered so that every arc leads to a higher number.
#pragma once

#include <stdexcept>
#include <vector>

#include "graph/digraph.hpp"

namespace knockdag {

struct CycleError : std::invalid_argument {
  CycleError() : std::invalid_argument("the graph has a cycle") {}
};

// A topological order of all the nodes. Throws CycleError if there is none.
inline std::vector<Node> acyclic_order(const Digraph& graph) {
  std::vector<Node> order = topological_order(graph);
  if (order.size() != static_cast<std::size_t>(graph.nnodes())) throw CycleError();
  return order;
}

struct OrderedDag {
  explicit OrderedDag(const Digraph& original)
      : node_at(acyclic_order(original)), place_of(places_in(node_at)) {
    std::vector<std::size_t> offsets(node_at.size() + 1);
    std::vector<Node> targets(original.narcs());
    std::size_t arc = 0;
    for (std::size_t place = 0; place < node_at.size(); ++place) {
      for (const Node child : original.successors(node_at[place])) targets[arc++] = place_of[child];
      offsets[place + 1] = arc;
    }
    graph = Digraph(std::move(offsets), std::move(targets));
  }

  std::vector<Node> node_at;
  std::vector<Node> place_of;
  Digraph graph;  // On places. Each node's arcs keep their order.
};

}  // namespace knockdag
