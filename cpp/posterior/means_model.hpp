// The model of the units' means, fitted one node at a time. docs/methods/learn.md has its
// equations.
#pragma once

#include <cstddef>
#include <memory>
#include <vector>

#include "graph/digraph.hpp"
#include "posterior/parent_search.hpp"
#include "posterior/perturbation.hpp"
#include "posterior/propagation.hpp"
#include "support/parallel.hpp"

namespace knockdag {

// A pair with a prior of its own. `edge_odds` is the part of that which a skeleton edge gives it,
// and which the `reverse` pair claims too.
struct ListedPair {
  Node source;
  double base_odds;  // Minus infinity forbids the arc.
  ArcPrior edge_odds;
  std::ptrdiff_t reverse;
  double explained;  // The log of how far this pair's evidence discounts the edge for its reverse.
};

// Everything that Python estimates between two sweeps.
struct Hyperparameters {
  Precision precision;
  std::vector<double> sampling, off_target_odds;                       // By unit.
  std::vector<double> run_effect, base_odds, proxy_odds, silent_odds;  // By node.
  std::vector<double> depth_weights;  // By measured node; they add up to 1, or are all 0.
  std::vector<double> background;     // By measured node: the variance of an effect that is no arc.
  std::vector<double> siblings;       // By unit: the number of units in its regime.
  double lack_of_fit, hit_size;
  Slab slab;
  std::vector<std::size_t> first_pair;  // By target, in `pairs`.
  std::vector<ListedPair> pairs;
  std::vector<std::vector<Perturbation>> perturbations;  // By node; only the priors are read.
};

struct WeighedPair {
  Node source, target;  // A source beyond the nodes is a unit that hits the target off-target.
  bool chosen;
  double log_odds, given_bayes, slab_bayes, effect, variance, passed_on_odds, own_bayes;
  Likelihood data;
  double overlap =
      0;  // For an arc: the share of a shift of its source that looks like the target's.
};

// What the residuals say of a variance: the score and the information for it.
struct Sweep {
  std::vector<WeighedPair> pairs;
  std::vector<Likelihood> run_effect, lack_of_fit;
  // On each node's shift, from a unit of one row, were the hidden states known.
  std::vector<double> node_information;
  std::vector<double> exposure;  // For each source, the expected number of arcs that would show.
  std::vector<double> silent_odds;
};

// What the means say of each pair as one more term: measured nodes x `width` x (score,
// information), where the sources are `Propagation::moved`. Of any other source they say nothing.
struct PairLikelihoods {
  std::size_t width = 0;
  std::shared_ptr<std::vector<float>> table = std::make_shared<std::vector<float>>();
};

class MeansModel {
 public:
  // `unread` lists the units in which each measured node has no value.
  MeansModel(std::size_t nnodes, std::size_t nunits, std::vector<double> observed, Digraph unread);

  // Gives a node these parents, and these shifts in the units that target it.
  void start(Node node, const Entries& parents, const Entries& shifts);
  // Takes an arc away, and leaves the other slopes as they are.
  void drop(Node source, Node target);
  Sweep sweep(Hyperparameters& given, const std::vector<Node>& order, const Context& context);

  const Propagation& propagation() const { return state_; }
  const Residuals& residuals() const { return residuals_; }
  const PairLikelihoods& likelihoods() const { return likelihoods_; }
  std::size_t nnodes() const { return parents_.size(); }
  std::size_t nunits() const { return shift_.size(); }
  std::size_t nmeasured() const { return unread_.nnodes(); }

 private:
  struct Parent {
    Node source;
    Normal component;
    double effect;
  };

  void close(const Entries& slopes, double intercept);
  void project(Node node, const Hyperparameters& given);
  void list_candidates(Node node, const Hyperparameters& given);
  Candidate& admit(Node source, const Hyperparameters& given);
  void admit_promising(Node node, const Hyperparameters& given);
  void widen_likelihoods();
  void record_likelihoods(Node node, double gain, const Hyperparameters& given, Sweep& out);
  void regress(Node node, Hyperparameters& given, Sweep& out);
  void record(Node node, Hyperparameters& given, Sweep& out);
  void record_overlaps(std::size_t first, Sweep& out) const;
  void score_variances(Node node, Sweep& out);
  double perturb(Node node, Hyperparameters& given, double intercept);

  Propagation state_;
  Residuals residuals_;
  PairLikelihoods likelihoods_;
  Digraph unread_;
  std::vector<std::vector<Parent>> parents_;
  std::vector<std::vector<double>> offsets_;  // Of each node's perturbations.
  std::vector<Column> unit_columns_;

  // Of the node in hand. `shared_` is its own entry of the precision times its total effects.
  std::vector<double> response_, variance_, shift_, squares_;
  double information_ = 0, local_information_ = 0, shared_ = 0, background_ = 0, hit_scale_ = 1;
  Entries slopes_;
  // Most nodes and units are plainly no parents, and never become candidates.
  std::vector<char> marks_;
  std::vector<Candidate> candidates_;
  std::vector<std::ptrdiff_t> place_;  // Of each node and then each unit in `candidates_`, or -1.
  std::vector<Likelihood> screened_;   // For each of `Propagation::moved` that is no candidate.
  NodeRegression regression_;
  ParentSearch search_;
};

}  // namespace knockdag
