// The Fisher-Z test for Order-PC, which finds a separating set by branch and bound.
#pragma once

#include <cstddef>
#include <vector>

#include "search/order_pc.hpp"
#include "search/order_pc_triangle.hpp"
#include "support/parallel.hpp"

namespace knockdag::order_pc {

// A workspace for one thread. Its verdicts are those of trying every set, but it skips each
// branch in which no set can bring the partial correlation down to the critical value.
class FisherTest : public Test {
 public:
  // critical[s] is the largest partial correlation that passes for independence given s nodes.
  // It rises with s, and has an entry for each size that is asked for.
  FisherTest(Correlations correlations, const std::vector<double>& critical, const Context& context)
      : correlations_(correlations), critical_(critical), context_(context) {}

  void begin(Node target, const std::vector<Node>& candidates, std::size_t size) override;
  Verdict separate(std::size_t candidate, std::vector<Node>& given) override;

 private:
  // The sets that hold the nodes chosen so far and some of the free ones. Both matrices are given
  // the chosen nodes; variable 0 is the target, 1 the source, and the free ones follow.
  struct Branch {
    Triangle covariance;
    Triangle precision;
    std::size_t nvariables = 0;
  };

  Verdict separate_by_one(Node source, std::vector<Node>& given) const;
  void arrange(std::size_t candidate);
  Verdict search(std::vector<Node>& given);
  bool is_hopeless(const Branch& branch, std::size_t nchosen) const;
  bool finish_with_two(const Branch& branch, std::vector<Node>& given);
  Node node_of(std::size_t variable) const { return nodes_[arranged_[variable]]; }

  Correlations correlations_;
  const std::vector<double>& critical_;
  const Context& context_;
  Node target_ = 0;
  std::size_t size_ = 0;
  const std::vector<Node>* candidates_ = nullptr;
  std::vector<Node> nodes_;            // The candidates and then the target, or for size 1 sorted.
  Triangle precision_;                 // Of nodes_.
  bool bounded_ = false;               // Whether precision_ is accurate enough to prune by.
  std::vector<std::size_t> arranged_;  // For each variable of a branch, its place in nodes_.
  std::vector<double> scratch_;
  std::vector<Branch> branches_;
};

}  // namespace knockdag::order_pc
