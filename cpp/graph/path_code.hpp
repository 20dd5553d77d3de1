// Counts disjoint paths by linear algebra (network coding; Cheung, Lau and Leung, 2011).
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "graph/digraph.hpp"

namespace knockdag {

// Each node carries a vector of k numbers modulo the prime 2^61 - 1: a random one if paths start
// there, otherwise a random combination of those that enter it. The rank of some nodes' vectors
// never exceeds the number of disjoint paths to them. If there are k such paths, with L nodes in
// all, the rank is below k with a chance of at most L / 2^60 (Schwartz and Zippel).
class PathCode {
 public:
  static constexpr std::size_t kMostPaths = 16;

  explicit PathCode(std::size_t k) : k_(k) {}

  // Forgets every vector.
  void reset(Node nnodes);

  // Gives the node a combination of the vectors of `inputs`. A node without one starts a path.
  void combine(Node node, NodeRange inputs);

  bool has_full_rank(NodeRange nodes);

 private:
  const std::uint64_t* vector_of(Node node);
  std::uint64_t* add_vector(Node node);
  std::uint64_t draw();

  std::size_t k_;
  std::uint64_t state_ = 0;
  std::vector<Node> coded_;
  std::vector<Node> slot_;  // For each node, one more than its place in coded_, or 0.
  std::vector<std::uint64_t> vectors_;
};

}  // namespace knockdag
