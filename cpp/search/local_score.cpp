#include "search/local_score.hpp"

#include <algorithm>
#include <cmath>

namespace knockdag {
namespace {

constexpr std::size_t kMostRemembered = 512;
// Selection overshoots and then prunes, so that it finds parents that only help together.
constexpr double kOvershoot = 0.5;

}  // namespace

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
  const double price = regressions_.price;
  const auto fetch = [&](int at, double* out) {
    std::copy_n(block + (at + 1) * side + 1, size, out);
  };
  const auto restart = [&] {
    diagonal_.resize(size);
    for (std::size_t at = 0; at < size; ++at) diagonal_[at] = block[(at + 1) * (side + 1)];
    stepwise_.start(size, diagonal_.data(), block + 1, block[0]);
    for (const int at : kept_) stepwise_.add(at, fetch);
  };
  allowed_.clear();
  kept_.clear();
  for (int at = 0; at < static_cast<int>(size); ++at) {
    if (allowed[at]) (required[at] || start[at] ? kept_ : allowed_).push_back(at);
  }
  restart();
  stepwise_.extend(allowed_, loss, kOvershoot * price, size, fetch);
  if (prune(node)) restart();
  stepwise_.solve();
  effort_ += static_cast<double>((size + 8) * (kept_.size() + 4) * (kept_.size() + 4));

  Family family{loss(stepwise_.rss()) - gain_when_targeted(node), {}, {}};
  std::size_t count = 0;
  for (const int at : stepwise_.chosen()) {
    family.parents.set(at);
    family.cost += price * std::min(loss.inflation(count++), 1e3);
  }
  const double enough = price * loss.variance(stepwise_.rss() * std::exp(-price / loss.df));
  for (int at = 0; at < static_cast<int>(size); ++at) {
    family.wanted[at] = !allowed[at] && (required[at] || stepwise_.gain(at) > kOvershoot * enough);
  }
  return family;
}

// Leaves in `kept_` the chosen regressors that are worth their price; true if any were not.
bool LocalScore::prune(Node node) {
  const std::size_t side = regressions_.blocks.side(node);
  const double* block = regressions_.total + regressions_.blocks.start(node);
  const bool* required = regressions_.required + regressions_.blocks.first_candidate(node);
  const Loss& loss = regressions_.losses[node];
  kept_ = stepwise_.chosen();
  const auto fetch = [&](int at, double* out) {
    for (const int other : kept_) *out++ = block[(kept_[at] + 1) * side + other + 1];
  };
  for (Stepwise* fit = &stepwise_; fit->chosen().size() == kept_.size(); fit = &pruning_) {
    fit->solve();
    const std::size_t count = kept_.size();
    std::size_t weakest = count;
    for (std::size_t at = 0; at < count; ++at) {
      if (required[kept_[at]]) continue;
      if (weakest == count || fit->importance[at] <= fit->importance[weakest]) weakest = at;
    }
    if (weakest == count) break;
    const double worth = loss(fit->rss() + fit->importance[weakest]) - loss(fit->rss());
    if (worth > regressions_.price * loss.inflation(count - 1)) break;
    kept_.erase(kept_.begin() + static_cast<std::ptrdiff_t>(weakest));
    diagonal_.clear();
    response_.clear();
    for (const int at : kept_) {
      diagonal_.push_back(block[(at + 1) * (side + 1)]);
      response_.push_back(block[at + 1]);
    }
    pruning_.start(kept_.size(), diagonal_.data(), response_.data(), block[0]);
    for (int at = 0; at < static_cast<int>(kept_.size()); ++at) pruning_.add(at, fetch);
  }
  return kept_.size() < stepwise_.chosen().size();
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

}  // namespace knockdag
