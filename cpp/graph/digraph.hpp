// A directed graph on the nodes 0..n-1, stored as compressed rows, and its orders.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace knockdag {

using Node = std::int32_t;

// A view of consecutive nodes in an array.
struct NodeRange {
  const Node* first;
  const Node* last;

  const Node* begin() const { return first; }
  const Node* end() const { return last; }
  std::size_t size() const { return static_cast<std::size_t>(last - first); }
  bool empty() const { return first == last; }
  Node operator[](std::size_t index) const { return first[index]; }
};

class Digraph {
 public:
  Digraph() = default;

  // From a list of arcs. Each node's successors keep the order of the list.
  Digraph(Node nnodes, const std::vector<Node>& sources, const std::vector<Node>& targets);

  // From compressed rows: the successors of v are targets[offsets[v]..offsets[v + 1]).
  Digraph(std::vector<std::size_t> offsets, std::vector<Node> targets);

  Node nnodes() const { return static_cast<Node>(offsets_.size() - 1); }
  std::size_t narcs() const { return targets_.size(); }

  NodeRange successors(Node node) const {
    return {targets_.data() + offsets_[node], targets_.data() + offsets_[node + 1]};
  }

  // The targets of all arcs, node by node.
  const std::vector<Node>& targets() const { return targets_; }

  // The number of the node's first arc; its other arcs follow.
  std::size_t first_arc(Node node) const { return offsets_[node]; }

  // Every arc turned round. The successors in the result are in rising order.
  Digraph reversed() const;

 private:
  std::vector<std::size_t> offsets_{0};
  std::vector<Node> targets_;
};

// The nodes, each before its successors. Those on or below a cycle are left out, so the graph is
// acyclic exactly when all are there.
std::vector<Node> topological_order(const Digraph& graph);

// The nodes of one cycle in the order of its arcs, or none if the graph is acyclic.
std::vector<Node> find_cycle(const Digraph& graph);

// The number of each node's strongly connected component. No arc leads to a lower number.
std::vector<Node> strong_components(const Digraph& graph);

// The place of each node in an order of all the nodes.
std::vector<Node> places_in(const std::vector<Node>& order);

}  // namespace knockdag
