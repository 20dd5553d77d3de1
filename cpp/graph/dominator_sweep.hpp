// The 2-robust closure by dominators, for sixteen sources at a time.
#pragma once

#include <array>
#include <cstddef>
#include <vector>

#include "graph/digraph.hpp"
#include "graph/node_queue.hpp"

namespace knockdag {

// A workspace for one thread. A node's token is its first dominator after the source. It is the
// token of its parents if they agree, and otherwise the node itself, which two paths then reach.
// That rule has no branch, so each source can be one lane of a vector.
class DominatorSweep {
 public:
  static constexpr std::size_t kLanes = 16;
  using Found = std::array<std::vector<Node>, kLanes>;

  // Every arc must lead to a higher number, as in an OrderedDag.
  explicit DominatorSweep(const Digraph& dag);

  // For each source, its children and the nodes that it reaches by two disjoint paths.
  const Found& run(NodeRange sources);

  // Node 0 has no parent and so is no one's token: 0 marks a lane that has not arrived.
  struct alignas(64) Tokens {
    Node lane[kLanes];
  };

 private:
  bool can_go_on() const;

  const Digraph& dag_;
  std::vector<Tokens> tokens_;
  NodeQueue queue_;
  Found found_;
};

}  // namespace knockdag
