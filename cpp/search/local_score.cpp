#include "search/local_score.hpp"

#include <algorithm>
#include <cmath>

namespace knockdag {
namespace {

constexpr std::size_t kMostRemembered = 512;
// Selection overshoots and then prunes, so that it finds parents that only help together.
constexpr double kOvershoot = 0.5;

}  // namespace

Family LocalScore::best(Node node, const CandidateSet& allowed) {
  auto& known = known_[node];
  if (const auto found = known.find(allowed); found != known.end()) return found->second;
  if (known.size() >= kMostRemembered) known.clear();
  return known[allowed] = select(node, allowed);
}

Family LocalScore::select(Node node, const CandidateSet& allowed) {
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
    stepwise_.start(size, diagonal_.data(), block + 1, block[0]);
    for (const int at : kept_) stepwise_.add(at, fetch);
  };
  diagonal_.resize(size);
  allowed_.clear();
  kept_.clear();
  for (std::size_t at = 0; at < size; ++at) {
    diagonal_[at] = block[(at + 1) * (side + 1)];
    if (allowed[at]) (required[at] ? kept_ : allowed_).push_back(static_cast<int>(at));
  }
  restart();
  stepwise_.extend(allowed_, loss, kOvershoot * price, size, fetch);
  while (true) {
    stepwise_.solve();
    const auto& chosen = stepwise_.chosen();
    const auto& importance = stepwise_.importance;
    std::size_t weakest = chosen.size();
    for (std::size_t at = 0; at < chosen.size(); ++at) {
      if (required[chosen[at]]) continue;
      if (weakest == chosen.size() || importance[at] <= importance[weakest]) weakest = at;
    }
    if (weakest == chosen.size()) break;
    const double worth = loss(stepwise_.rss() + importance[weakest]) - loss(stepwise_.rss());
    if (worth > price * loss.inflation(chosen.size() - 1)) break;
    kept_ = chosen;
    kept_.erase(kept_.begin() + static_cast<std::ptrdiff_t>(weakest));
    restart();
  }
  Family family{loss(stepwise_.rss()) - gain_when_targeted(node), {}};
  std::size_t count = 0;
  for (const int at : stepwise_.chosen()) {
    family.parents.set(at);
    family.cost += price * std::min(loss.inflation(count++), 1e3);
  }
  return family;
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
