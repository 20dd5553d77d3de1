// The true shift of every node in every unit under linear equations, which may have loops.
#pragma once

#include <cstddef>
#include <vector>

#include "graph/digraph.hpp"
#include "posterior/node_regression.hpp"
#include "posterior/residuals.hpp"

namespace knockdag {

// Changing one node's equation changes the total effects by rank one, so that costs little. A node
// without children has no total effects to store, and one that nothing moves has no shifts.
class Propagation {
 public:
  Propagation(std::size_t nnodes, std::size_t nunits);

  void mark_target(Node node, Node unit);
  const std::vector<Node>& own_units(Node node) const { return own_units_[node]; }

  // Cuts the arcs into a node, for the calls below. False if the equations are singular there.
  bool open(Node node);
  const Entries& descendants() const { return descendants_; }  // With the node, whose effect is 1.
  double effect_on(Node other) const { return effects_[other]; }
  const std::vector<double>& effects() const { return effects_; }
  // What an input to a node that has children does to every node.
  const std::vector<double>& total_effects(Node source) const { return total_[source]; }
  double loop_gain() const { return total_[node_].empty() ? 1.0 : total_[node_][node_]; }
  const std::vector<double>& open_shifts() const { return open_shifts_; }  // By unit.
  // The shifts that a node would have if the open one did not move.
  const Column& without_open(Node other) const {
    return effects_[other] == 0 ? columns_[other] : opened_[other];
  }

  // The open node becomes a sum of those shifts with these slopes, and has the shifts `shifts`.
  // Returns how its shifts have changed, by unit.
  const Entries& close(const Entries& slopes, const std::vector<double>& shifts);

  const Column& shifts(Node node) const { return columns_[node]; }
  const ShortColumn& short_shifts(Node node) const { return short_columns_[node]; }
  // The nodes that have had a shift. They keep their places, and new ones go at the end.
  const std::vector<Node>& moved() const { return moved_; }
  // If most of those have none now, forgets these, and says so.
  bool forget_unmoved();

 private:
  void add_changes(Node node, double effect);
  void update_total_effects(const Entries& slopes);

  std::vector<std::vector<double>> total_;  // A row for each of `sources_`.
  std::vector<Node> sources_, moved_;
  std::vector<char> has_moved_, has_had_parents_;
  std::vector<std::vector<Node>> own_units_;  // Sorted.
  std::vector<double> effects_, open_shifts_;
  std::vector<Column> columns_, opened_;
  std::vector<ShortColumn> short_columns_;
  Column merged_;
  Entries descendants_, changes_;
  Node node_ = 0;
};

}  // namespace knockdag
