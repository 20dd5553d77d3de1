// Which of 256 starting nodes reach each node of a DAG, found in one pass.
#pragma once

#include <cstddef>
#include <vector>

#include "graph/bit_matrix.hpp"
#include "graph/digraph.hpp"
#include "graph/node_queue.hpp"

namespace knockdag {

// A workspace for one thread. A sweep visits only the nodes that it reaches.
class ReachSweep {
 public:
  static constexpr std::size_t kLanes = 256;

  // Every arc must lead to a higher number, as in an OrderedDag.
  explicit ReachSweep(const Digraph& dag);

  // Follows starts[lane] for each lane, as far as the node `last`.
  void run(NodeRange starts, Node last);

  bool reaches(std::size_t lane, Node node) const {
    return test_bit(marks_[node].by_arc, lane) || reaches_indirectly(lane, node);
  }

  // Whether a path of two or more arcs leads there.
  bool reaches_indirectly(std::size_t lane, Node node) const {
    return test_bit(marks_[node].by_path, lane);
  }

 private:
  static constexpr std::size_t kWords = words_for(kLanes);
  struct alignas(64) Marks {
    Word by_arc[kWords];
    Word by_path[kWords];
  };

  const Digraph& dag_;
  std::vector<Marks> marks_;
  std::vector<Node> marked_;
  NodeQueue queue_;
};

}  // namespace knockdag
