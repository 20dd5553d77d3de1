// The regression of a node on blocks of features, one block for each candidate parent.
#pragma once

#include <cstddef>
#include <cstdint>
#include <unordered_map>
#include <vector>

namespace knockdag {

using BlockSet = std::uint64_t;
constexpr std::size_t kMostBlocks = 64;

// Centred sums of products of the candidates' features and then the node's own responses.
struct BlockScatter {
  std::vector<double> sums;
  double nrows;
};

struct BlockChoice {
  double score;
  BlockSet parents;
};

struct AdditiveTerm {
  int block;
  double gain;                 // Beside the other blocks.
  std::vector<double> slopes;  // Of the first response, on each of the block's features.
};

// Chooses parents by a penalised Gaussian likelihood, and remembers each answer.
class AdditiveScore {
 public:
  // Block b has the features from starts[b] to starts[b + 1]; the last block is the responses.
  // `usual` is of the rows that leave the node alone, and `targeted` of the others.
  AdditiveScore(std::vector<int> starts, BlockScatter usual, BlockScatter targeted,
                BlockSet required, double penalty);

  BlockChoice best(BlockSet allowed);

  // The regression on these blocks; the one that gains most comes first.
  std::vector<AdditiveTerm> terms(BlockSet parents);

  // A count of the arithmetic done so far, which unlike a clock is the same on every run.
  double effort() const { return effort_; }

 private:
  // What these parents explain where the node is targeted: nothing, if interventions are hard.
  double gain_when_targeted(BlockSet parents);
  int nblocks() const { return static_cast<int>(starts_.size()) - 2; }
  double penalty(int block) const;
  double log_determinant(int toggled);
  void toggle(int block);
  void move_to(BlockSet parents);

  std::vector<int> starts_;
  BlockScatter swept_, targeted_;
  BlockSet required_, parents_ = 0;
  double penalty_, empty_, effort_ = 0;
  std::unordered_map<BlockSet, BlockChoice> known_;
  std::unordered_map<BlockSet, double> known_targeted_;
  std::vector<double> work_;
};

}  // namespace knockdag
