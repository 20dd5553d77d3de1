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
  const double* total;     // Blocks of the scatter over the regimes that leave the node alone.
  const double* targeted;  // Blocks of the scatter within the regimes that target it.
  const double* targeted_df;
  const bool* required;  // For each candidate.
  std::vector<Loss> losses;
  double price;  // Of one parent.
};

struct Family {
  double cost;
  CandidateSet parents;
};

// Remembers each answer, since an order search asks the same questions again and again.
class LocalScore {
 public:
  explicit LocalScore(const Regressions& regressions)
      : regressions_(regressions), known_(regressions.blocks.nnodes()) {}

  Family best(Node node, const CandidateSet& allowed);

 private:
  Family select(Node node, const CandidateSet& allowed);
  double gain_when_targeted(Node node) const;

  const Regressions& regressions_;
  std::vector<std::unordered_map<CandidateSet, Family>> known_;
  Stepwise stepwise_;
  std::vector<double> diagonal_;
  std::vector<int> allowed_, kept_;
};

}  // namespace knockdag
