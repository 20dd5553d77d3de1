#include "graph/reach_sweep.hpp"

namespace knockdag {

ReachSweep::ReachSweep(const Digraph& dag)
    : dag_(dag), marks_(dag.nnodes()), queue_(dag.nnodes()) {}

void ReachSweep::run(NodeRange starts, Node last) {
  for (const Node node : marked_) marks_[node] = {};
  marked_.clear();
  for (std::size_t lane = 0; lane < starts.size(); ++lane) {
    for (const Node child : dag_.successors(starts[lane])) {
      set_bit(marks_[child].by_arc, lane);
      queue_.insert(child);
    }
  }
  queue_.drain([&](Node node) {
    marked_.push_back(node);
    if (node >= last) return true;
    Word lanes[kWords];
    for (std::size_t word = 0; word < kWords; ++word) {
      lanes[word] = marks_[node].by_arc[word] | marks_[node].by_path[word];
    }
    for (const Node child : dag_.successors(node)) {
      unite(marks_[child].by_path, lanes, kWords);
      queue_.insert(child);
    }
    return true;
  });
}

}  // namespace knockdag
