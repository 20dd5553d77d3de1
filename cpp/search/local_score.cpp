#include "search/local_score.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "search/vectors.hpp"
#include "support/dispatch.hpp"

namespace knockdag {
namespace {

constexpr std::size_t kMostRemembered = 512;
// Selection overshoots and then prunes, so that it finds parents that only help together.
constexpr double kOvershoot = 0.5;
constexpr double kTailWeight = 2.0;  // As in Cauchy's distribution.

// Over the units whose weighted squares about `centre` are below `most`.
struct Inliers {
  double weight, sum, squares, count;
};

KNOCKDAG_VECTORISED Inliers inliers(const double* values, const double* weights, std::size_t size,
                                    double centre, double most) {
  constexpr std::size_t kLanes = 8;
  std::array<double, kLanes> weight{}, total{}, squares{}, count{};
  const auto add = [&](std::size_t unit, std::size_t lane) {
    const double left = values[unit] - centre, square = weights[unit] * left * left;
    const double inside = square < most ? 1.0 : 0.0;
    weight[lane] += inside * weights[unit];
    total[lane] += inside * weights[unit] * left;
    squares[lane] += inside * square;
    count[lane] += inside;
  };
  in_lanes<kLanes>(size, add);
  return {sum(weight), sum(total), sum(squares), sum(count)};
}

}  // namespace

LocalScore::LocalScore(const Regressions& regressions)
    : regressions_(regressions),
      known_(regressions.blocks.nnodes()),
      means_costs_(known_.size()),
      weights_(regressions.weights, regressions.weights + regressions.nunits) {
  const Blocks& blocks = regressions.blocks;
  for (Node node = 0; node < blocks.nnodes(); ++node) {
    for (std::size_t at = 1, side = blocks.side(node); at < side; ++at) {
      diagonals_.push_back(regressions.total[blocks.start(node) + at * (side + 1)]);
    }
  }
  for (const double weight : weights_) nweighted_ += weight > 0;
}

Family LocalScore::best(Node node, const CandidateSet& allowed, const Family& near) {
  if ((near.parents & ~allowed).none() && (near.wanted & allowed).none()) return near;
  auto& known = known_[node];
  if (const auto found = known.find(allowed); found != known.end()) return found->second;
  if (known.size() >= kMostRemembered) known.clear();
  return known[allowed] = select(node, allowed, near.parents);
}

Family LocalScore::select(Node node, const CandidateSet& allowed, const CandidateSet& start) {
  const Blocks& blocks = regressions_.blocks;
  const std::size_t side = blocks.side(node), size = side - 1;
  const double* block = regressions_.total + blocks.start(node);
  const bool* required = regressions_.required + blocks.first_candidate(node);
  const Loss& loss = regressions_.losses[node];
  const double penalty = regressions_.penalty;
  const double* diagonal = diagonals_.data() + blocks.first_candidate(node);
  stepwise_.start({block + side + 1, diagonal, size, side}, block + 1, block[0]);
  allowed_.clear();
  for (int at = 0; at < static_cast<int>(size); ++at) {
    if (!allowed[at]) continue;
    if (required[at] || start[at]) {
      stepwise_.add(at);
    } else {
      allowed_.push_back(at);
    }
  }
  stepwise_.extend(allowed_, loss, kOvershoot * penalty, size);
  prune(node);
  const std::size_t nkept = stepwise_.chosen().size();
  effort_ += static_cast<double>((size + 8) * (nkept + 4) * (nkept + 4));

  Family family{loss(stepwise_.rss()) - gain_when_targeted(node), {}, {}};
  std::size_t count = 0;
  for (const int at : stepwise_.chosen()) {
    family.parents.set(at);
    family.cost += penalty * std::min(loss.inflation(count++), 1e3);
  }
  family.cost += cost_of_means(node, family.parents);
  const double enough = penalty * loss.variance(stepwise_.rss() * std::exp(-penalty / loss.df));
  for (int at = 0; at < static_cast<int>(size); ++at) {
    if ((required[at] || stepwise_.gains(at, kOvershoot * enough)) && !allowed[at])
      family.wanted[at] = true;
  }
  return family;
}

// Drops the regressors that are not worth their penalty, and leaves the regression solved.
void LocalScore::prune(Node node) {
  const bool* required = regressions_.required + regressions_.blocks.first_candidate(node);
  const Loss& loss = regressions_.losses[node];
  const std::vector<double>& importance = stepwise_.importance;
  while (true) {
    stepwise_.solve();
    const std::size_t count = stepwise_.chosen().size();
    std::size_t weakest = count;
    for (std::size_t at = 0; at < count; ++at) {
      if (required[stepwise_.chosen()[at]]) continue;
      if (weakest == count || importance[at] <= importance[weakest]) weakest = at;
    }
    if (weakest == count) return;
    const double worth = loss.rise(stepwise_.rss(), importance[weakest]);
    if (worth > regressions_.penalty * loss.inflation(count - 1)) return;
    stepwise_.remove(weakest);
  }
}

// A shifted or scaled node still follows its parents in the regimes that target it. Without
// credit for that, the score would favour whichever direction leaves out fewer rows.
double LocalScore::gain_when_targeted(Node node) const {
  const double df = regressions_.targeted_df[node];
  const std::size_t side = regressions_.blocks.side(node);
  const double* block = regressions_.targeted + regressions_.blocks.start(node);
  if (df < 3 || !(block[0] > 0)) return 0;
  const auto& chosen = stepwise_.chosen();
  double shared = 0, spread = 0;
  for (std::size_t a = 0; a < chosen.size(); ++a) {
    const double* row = block + (chosen[a] + 1) * side;
    shared += stepwise_.coefficients[a] * row[0];
    for (std::size_t b = 0; b < chosen.size(); ++b) {
      spread += stepwise_.coefficients[a] * stepwise_.coefficients[b] * row[chosen[b] + 1];
    }
  }
  if (!(shared > 0 && spread > 0)) return 0;
  const double unexplained = std::max(1 - shared * shared / (spread * block[0]), 1e-12);
  return std::max(-df * std::log(unexplained) - 4, 0.0);
}

// The slopes within regimes should also fit the means. A unit that they do not fit is taken to
// have hit the node, which costs about as much as a parent: labels can be wrong.
double LocalScore::cost_of_means(Node node, const CandidateSet& parents) {
  auto& known = means_costs_[node];
  if (const auto found = known.find(parents); found != known.end()) return found->second;
  if (known.size() >= kMostRemembered) known.clear();
  const std::size_t nunits = regressions_.nunits;
  residuals_.assign(regressions_.means + node * nunits, regressions_.means + (node + 1) * nunits);
  for (std::size_t at = 0; at < stepwise_.chosen().size(); ++at) {
    const Node parent = regressions_.blocks.candidates(node)[stepwise_.chosen()[at]];
    add_multiple(residuals_.data(), -stepwise_.coefficients[at],
                 regressions_.means + parent * nunits, nunits);
  }
  const NodeRange own = regressions_.own_units.successors(node);
  double count = nweighted_;
  for (const Node unit : own) count -= std::exchange(weights_[unit], 0.0) > 0;
  const double noise = regressions_.losses[node].variance(stepwise_.rss());
  const double most = regressions_.penalty * noise;
  // The means are differences from the control, so the intercept starts at 0.
  double intercept = 0;
  Inliers found = inliers(residuals_.data(), weights_.data(), nunits, intercept, most);
  for (int step = 0; step < 2; ++step) {
    intercept += found.sum / (found.weight + 1e-100);
    found = inliers(residuals_.data(), weights_.data(), nunits, intercept, most);
  }
  double outliers = static_cast<double>(nunits) - found.count, tails = 0;
  const double squares = found.squares + outliers * most;
  for (std::size_t unit = 0; outliers > 0 && unit < nunits; ++unit) {
    const double left = residuals_[unit] - intercept, square = weights_[unit] * left * left;
    if (square < most) continue;
    tails += kTailWeight * std::log(square / most);
    --outliers;
  }
  for (const Node unit : own) weights_[unit] = regressions_.weights[unit];
  effort_ += static_cast<double>(nunits * (4 + stepwise_.chosen().size()));
  return known[parents] = count * std::log(noise) + squares / noise + tails;
}

}  // namespace knockdag
