// The best parents of one node among those of its candidates that an order allows.
#pragma once

#include <bitset>
#include <cstddef>
#include <unordered_map>
#include <vector>

#include "search/blocks.hpp"
#include "search/loss.hpp"
#include "search/stepwise.hpp"

namespace knockdag {

constexpr std::size_t kMostCandidates = 256;
using CandidateSet = std::bitset<kMostCandidates>;

struct Regressions {
  Blocks blocks;
  const double* total;     // Blocks of the scatter within the regimes that leave the node alone.
  const double* targeted;  // Blocks of the scatter within the regimes that target it.
  const double* targeted_df;
  const bool* required;  // For each candidate.
  std::vector<Loss> losses;
  double penalty;         // Of one parent.
  const double* means;    // Nodes x units.
  const double* weights;  // Of each unit's means, in rows.
  std::size_t nunits;
  Digraph own_units;  // The successors of a node are the units that target it.
};

struct Family {
  double cost;
  CandidateSet parents;
  CandidateSet wanted;  // The other candidates that would be worth their penalty.
};

// Remembers each answer, since an order search asks the same questions again and again.
class LocalScore {
 public:
  explicit LocalScore(const Regressions& regressions);

  // Selection starts from the parents in `near`, which is the answer for a similar set.
  Family best(Node node, const CandidateSet& allowed, const Family& near);
  Family select(Node node, const CandidateSet& allowed, const CandidateSet& start = {});

  // The regression that `select` made last.
  const Stepwise& fit() const { return stepwise_; }

  // A count of the arithmetic done so far, which unlike a clock is the same on every run.
  double effort() const { return effort_; }

 private:
  void prune(Node node);
  double gain_when_targeted(Node node) const;
  double cost_of_means(Node node, const CandidateSet& parents);

  const Regressions& regressions_;
  std::vector<std::unordered_map<CandidateSet, Family>> known_;
  std::vector<std::unordered_map<CandidateSet, double>> means_costs_;
  std::vector<double> residuals_, weights_;
  std::vector<double> diagonals_;  // For each candidate.
  Stepwise stepwise_;
  std::vector<int> allowed_;
  double effort_ = 0, nweighted_ = 0;
};

}  // namespace knockdag
