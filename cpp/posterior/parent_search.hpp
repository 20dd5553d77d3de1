// The likeliest parents of one node, and each candidate's odds among the sets near them.
#pragma once

#include <cstddef>
#include <functional>
#include <utility>
#include <vector>

#include "posterior/effect_prior.hpp"
#include "posterior/node_regression.hpp"

namespace knockdag {

constexpr std::size_t kMostParents = 100;
constexpr double kNegligibleOdds = -5.0;

// The prior log-odds against no arc of two kinds of arc: one whose effect is `given`, and one
// whose effect comes from the slab.
struct ArcPrior {
  double given_odds, slab_odds, positive_share;
  Normal given;
};

struct Candidate {
  Node source = 0;
  const Column* column = nullptr;  // Null if it cannot be a parent.
  ArcPrior prior{};
  double loop_effect = 0;  // What the node itself passes on to it.
  // The prior log-odds, against an arc, that it only stands for a hidden node that units move.
  double proxy_odds = 0;
  double background = 0;  // The variance of its slope if it is no parent.
  bool wanted = false;    // To be weighed even if the units say nothing.

  bool chosen = false, weighed = false;
  Likelihood data, passed_on;
  // The log-odds of a slab arc by the units that do not target the source, and what the others add.
  double passed_on_odds = -INFINITY, own_bayes = 0;
  double given_bayes = 0, slab_bayes = 0;  // Log Bayes factors, less those of its rivals.
  double proxy_doubt =
      -INFINITY;              // The log-odds that its source is a proxy, if it is needed at all.
  double mediator_odds = 0;   // The log-odds of its arc before that doubt.
  double component_odds = 0;  // The prior log-odds that go with `component`.
  double joint_odds = NAN;    // Of the best set with it against the best without.
  Normal component, slope;    // The likeliest prior, and the posterior under it.

  void discount(double log_factor) {
    given_bayes -= log_factor;
    slab_bayes -= log_factor;
  }
  void doubt() {
    mediator_odds = log_odds();
    discount(log_sum(0, mediator_odds + proxy_doubt));
  }
  double log_odds() const {
    return log_sum(prior.given_odds + given_bayes, prior.slab_odds + slab_bayes);
  }
};

// Adds, drops and swaps parents until none of these helps, starting from those that are chosen.
// It leaves the regression fitted to them, and every candidate's `data` up to date.
class ParentSearch {
 public:
  // Whenever the residuals are screened, `admit` is called first, and may append to `candidates`.
  void run(std::vector<Candidate>& candidates, const Slab& slab, NodeRegression& regression,
           const std::function<void()>& admit);

  // For `admit`: whether the column that the regression has just tested, with this result and these
  // prior log-odds, would be weighed.
  bool is_called_for(const Likelihood& data, double prior) const;
  // The best case above which a candidate is promising.
  static double least_gain(double prior) {
    return kNegligibleOdds - prior > 1 ? kNegligibleOdds - prior : 1.0;
  }

 private:
  struct Rival {
    std::size_t candidate;
    double merit;  // Its log-odds in the parent's place: first roughly, and then weighed.
  };

  using StandIns = std::vector<std::pair<std::size_t, Candidate>>;

  Candidate& at(std::size_t candidate) { return (*candidates_)[candidate]; }
  void fit(std::size_t without);
  void weigh(Candidate& candidate);
  void weigh_instead(Candidate& rival, const Candidate& parent);
  void test(Candidate& candidate);
  double gain_as_rival(std::size_t term, double prior) const;
  void weigh_tested(Candidate& candidate);
  void weigh_as_proxy(Candidate& candidate);
  double log_posterior();
  bool rebuild();
  void screen(const std::function<void()>& admit);
  bool add_parents();
  bool review_parents();
  std::pair<StandIns, double> best_stand_ins(std::size_t term, double kept);
  void share_odds();

  std::vector<Candidate>* candidates_ = nullptr;
  const Slab* slab_ = nullptr;
  NodeRegression* regression_ = nullptr;
  std::vector<std::size_t> parents_, pool_;
  std::vector<std::vector<Rival>> rivals_;  // For each parent.
  std::vector<Term> terms_;
  double gain_ = 1;
};

}  // namespace knockdag
