// What the fit leaves of each measured node's mean in each unit, and how those errors are weighed.
#pragma once

#include <cstddef>
#include <memory>
#include <utility>
#include <vector>

#include "graph/digraph.hpp"

namespace knockdag {

using Entries = std::vector<std::pair<Node, double>>;

// The precision of a unit's errors: a sparse matrix, less the outer product of each of `shared`
// with itself. Those are dense, and come from hidden states.
struct Precision {
  std::vector<Entries> sparse;
  std::vector<std::vector<double>> shared;
};

class Residuals {
 public:
  // `observed` is measured nodes x units.
  Residuals(std::vector<double> observed, std::size_t nunits);

  std::size_t nmeasured() const { return precision_.sparse.size(); }
  const std::shared_ptr<std::vector<double>>& table() const { return table_; }
  void weigh_by(Precision precision);

  void add(Node node, Node unit, double change);
  // A node's shift changes in some units, and its baseline by `intercept`. `effects` are its total
  // effects; those on hidden nodes are passed over, here and in `project`.
  void take_out(const Entries& effects, const Entries& changes, double intercept);
  // Takes this weighted mean of the nodes out of each that has a weight.
  void centre(const std::vector<double>& weights);

  double own_precision(Node node) const;
  double weighted(Node node, Node unit) const;  // An entry of the precision times the residuals.

  // With t the total effects of `node` and P the precision: t'Pt, and the node's own entry of Pt.
  struct Projection {
    double information, own;
    double local_information = 0;  // The first, for the sparse part of P.
  };
  // Also sets `scores` to t'P times each unit's residuals.
  Projection project(Node node, const Entries& effects, std::vector<double>& scores);
  // With t a node's `effects` and s those of `other`: s'Pt / t'Pt, for the sparse part of P.
  double overlap(const Entries& effects, const std::vector<double>& other,
                 const std::vector<double>& own) const;

 private:
  double* row(std::size_t node) { return table_->data() + node * nunits_; }
  bool is_measured(Node node) const { return static_cast<std::size_t>(node) < nmeasured(); }
  double loading(std::size_t state, const Entries& effects) const;
  void update_states();

  std::size_t nunits_;
  std::shared_ptr<std::vector<double>> table_;
  Precision precision_;
  std::vector<std::vector<double>> states_;  // Each of `shared` times the residuals.
  std::vector<double> direction_;            // By node; all 0 between calls.
  std::vector<double> change_;
  std::vector<Node> touched_;
};

}  // namespace knockdag
