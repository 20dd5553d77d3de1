// Bounded minimum vertex cuts by augmenting paths, on a graph that the caller describes.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "graph/digraph.hpp"

namespace knockdag {

// A workspace for one thread. A query costs only what it visits, so keep one and reuse it.
//
// Each node is split into an entry and an exit, joined by an arc of capacity one; the graph's
// own arcs have no limit. The flow is stored as a list, at each node, of the units that enter it.
class VertexCutter {
 public:
  explicit VertexCutter(Node nnodes)
      : seen_(2 * static_cast<std::size_t>(nnodes)), came_from_(seen_.size()), inflow_(nnodes) {}

  // Finds the fewest nodes that meet every directed path from source to target, the arc
  // source -> target aside. Of all such sets it takes the one nearest the source, and writes it to
  // `cut` in rising order. Returns false, with `cut` empty, if that needs more than `bound` nodes.
  //
  //   successors(node)  a range of the node's children; the graph may have cycles
  //   between(node)     whether paths may use the node; never asked of source or target
  //   cuttable(node)    whether the node may be in the cut
  //
  // It is quickest when `between` admits only ancestors of the target.
  template <class Successors, class Between, class Cuttable>
  bool find(Node source, Node target, std::size_t bound, Successors&& successors, Between&& between,
            Cuttable&& cuttable, std::vector<Node>& cut) {
    for (const Unit& unit : units_) inflow_[unit.to] = 0;
    units_.clear();
    stack_.clear();
    cut.clear();
    bound = std::min(bound, inflow_.size());
    // A round sends a unit through as many of the source's children as it can, visiting no state
    // twice. The round that sends none has seen exactly the source's side of the cut.
    std::size_t flow = 0;
    for (bool sent = true; sent;) {
      sent = false;
      begin_round(source);
      for (const Node child : successors(source)) {
        if (child == target || child == source || !between(child)) continue;
        reach(entry_of(child), exit_of(source));
        if (!search(source, target, successors, between, cuttable)) continue;
        if (flow++ == bound) return false;
        augment(source, target);
        sent = true;
      }
    }
    for (const Unit& unit : units_) {
      if (seen(entry_of(unit.to)) && !seen(exit_of(unit.to))) cut.push_back(unit.to);
    }
    std::sort(cut.begin(), cut.end());
    cut.erase(std::unique(cut.begin(), cut.end()), cut.end());
    return true;
  }

 private:
  using State = std::uint32_t;  // The entry or the exit of a node.
  using Slot = std::uint32_t;   // One more than a place in units_, or 0 at the end of a list.
  struct Unit {
    Node from;
    Node to;
    Slot next;
  };

  static State entry_of(Node node) { return 2 * static_cast<State>(node); }
  static State exit_of(Node node) { return entry_of(node) + 1; }
  static Node node_of(State state) { return static_cast<Node>(state / 2); }
  static bool is_exit(State state) { return state % 2 == 1; }

  bool seen(State state) const { return seen_[state] == round_; }

  void reach(State state, State from) {
    if (seen(state)) return;
    seen_[state] = round_;
    came_from_[state] = from;
    stack_.push_back(state);
  }

  void begin_round(Node source) {
    if (++round_ == 0) {
      std::fill(seen_.begin(), seen_.end(), 0);
      round_ = 1;
    }
    seen_[exit_of(source)] = round_;
  }

  // Looks depth first for a path with room for one more unit.
  template <class Successors, class Between, class Cuttable>
  bool search(Node source, Node target, Successors& successors, Between& between,
              Cuttable& cuttable) {
    while (!stack_.empty()) {
      const State state = stack_.back();
      const Node node = node_of(state);
      stack_.pop_back();
      if (!is_exit(state)) {
        for (Slot slot = inflow_[node]; slot != 0; slot = units_[slot - 1].next) {
          reach(exit_of(units_[slot - 1].from), state);
        }
        if (inflow_[node] == 0 || !cuttable(node)) reach(exit_of(node), state);
        continue;
      }
      if (inflow_[node] != 0) reach(entry_of(node), state);
      for (const Node child : successors(node)) {
        if (child == target) {
          came_from_[entry_of(target)] = state;
          for (const State unexplored : stack_) seen_[unexplored] = 0;
          stack_.clear();
          return true;
        }
        if (child != source && child != node && between(child)) reach(entry_of(child), state);
      }
    }
    return false;
  }

  void augment(Node source, Node target) {
    for (State state = came_from_[entry_of(target)]; state != exit_of(source);) {
      const State before = came_from_[state];
      const Node from = node_of(before), to = node_of(state);
      if (from != to && is_exit(before)) {
        units_.push_back({from, to, inflow_[to]});
        inflow_[to] = static_cast<Slot>(units_.size());
      } else if (from != to) {  // Against an arc: its unit is taken back.
        Slot* slot = &inflow_[from];
        while (units_[*slot - 1].from != to) slot = &units_[*slot - 1].next;
        *slot = units_[*slot - 1].next;
      }
      state = before;
    }
  }

  std::uint32_t round_ = 0;
  std::vector<std::uint32_t> seen_;  // The last round that reached each state.
  std::vector<State> came_from_;
  std::vector<State> stack_;
  std::vector<Slot> inflow_;
  std::vector<Unit> units_;
};

}  // namespace knockdag
