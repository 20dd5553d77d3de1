// A small square matrix for each node, over the node itself and its candidate parents.
#pragma once

#include <cstddef>
#include <vector>

#include "graph/digraph.hpp"

namespace knockdag {

// Where each node's matrix lies in one flat array. Row 0 is the node, and row 1 + c candidate c.
class Blocks {
 public:
  // The successors of a node in `candidates` are its candidate parents.
  explicit Blocks(Digraph candidates) : candidates_(std::move(candidates)) {
    for (Node node = 0; node < nnodes(); ++node) {
      starts_.push_back(starts_.back() + side(node) * side(node));
    }
  }

  Node nnodes() const { return candidates_.nnodes(); }
  std::size_t ncandidates() const { return candidates_.narcs(); }
  NodeRange candidates(Node node) const { return candidates_.successors(node); }
  std::size_t first_candidate(Node node) const { return candidates_.first_arc(node); }
  std::size_t side(Node node) const { return candidates(node).size() + 1; }
  std::size_t start(Node node) const { return starts_[node]; }
  std::size_t size() const { return starts_.back(); }
  Node member(Node node, std::size_t row) const { return row ? candidates(node)[row - 1] : node; }

 private:
  Digraph candidates_;
  std::vector<std::size_t> starts_{0};
};

}  // namespace knockdag
