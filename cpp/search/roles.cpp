#include "search/roles.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "search/vectors.hpp"

namespace knockdag {
namespace {

constexpr double kNever = std::numeric_limits<double>::infinity();
constexpr double kProgress = 1e-3;
// Keeps the scatter invertible when two regressors are the same.
constexpr double kRidge = 1e-12;

}  // namespace

RoleSearch::RoleSearch(std::vector<double> scatter, std::size_t ncandidates, const Loss& loss,
                       const double* prices)
    : ncandidates_(ncandidates),
      side_(1 + 2 * ncandidates),
      locked_(ncandidates),
      loss_(loss),
      prices_(prices),
      scatter_(std::move(scatter)) {
  for (std::size_t row = 1; row < side_; ++row) {
    double& diagonal = scatter_[row * (side_ + 1)];
    diagonal = std::max(diagonal, 0.0) * (1 + kRidge) + kRidge;
  }
}

void RoleSearch::minimise(const std::vector<std::vector<std::uint8_t>>& starts) {
  std::vector<std::uint8_t> best = starts.front();
  double least = kNever;
  for (const auto& start : starts) {
    reset(start);
    descend(false);
    if (cost() >= least - kProgress) continue;
    least = cost();
    best = roles_;
  }
  reset(best);
  descend(true);
}

void RoleSearch::challenge_causes() {
  std::vector<double> found(ncandidates_ * kRoles, kNever);
  std::vector<double> swept;
  for (std::size_t candidate = 0; candidate < ncandidates_; ++candidate) {
    if (!(roles_[candidate] & kCause) || !(price(candidate, kConfounded) < kNever)) continue;
    const auto roles = roles_;
    const double before = cost();
    swept = swept_;
    assign(candidate, kConfounded);
    locked_ = candidate;
    descend(false);
    locked_ = ncandidates_;
    const double after = cost();
    for (std::size_t other = 0; other < ncandidates_; ++other) {
      for (const auto& [role, total] : {std::pair(roles[other], before), {roles_[other], after}}) {
        double& least = found[other * kRoles + role];
        least = std::min(least, total - price(other, role));
      }
    }
    if (after < before - kProgress) continue;
    roles_ = roles;
    swept_ = swept;
  }
  descend(true);
  const double least = cost();
  for (std::size_t at = 0; at < found.size(); ++at) {
    contrasts_[at] = std::min(contrasts_[at], found[at] - least);
  }
}

void RoleSearch::descend(bool pairs) {
  for (std::size_t step = 0; step < 2 * side_ && improve(pairs);) ++step;
}

std::size_t RoleSearch::nregressors() const {
  std::size_t count = 0;
  for (const auto role : roles_) count += (role & 1) + (role >> 1);
  return count;
}

void RoleSearch::reset(const std::vector<std::uint8_t>& roles) {
  swept_ = scatter_;
  roles_.assign(ncandidates_, kAbsent);
  for (std::size_t candidate = 0; candidate < ncandidates_; ++candidate) {
    const double* prices = prices_ + candidate * kRoles;
    const auto cheapest = std::min_element(prices, prices + kRoles) - prices;
    assign(candidate, prices[roles[candidate]] < kNever ? roles[candidate] : cheapest);
  }
}

void RoleSearch::assign(std::size_t candidate, std::uint8_t role) {
  for (const bool entering : {false, true}) {
    const int bits = (roles_[candidate] ^ role) & (entering ? role : ~role);
    for (const int bit : {0, 1}) {
      if (bits >> bit & 1) sweep(1 + 2 * candidate + bit, entering);
    }
  }
  roles_[candidate] = role;
}

void RoleSearch::sweep(std::size_t regressor, bool entering) {
  double* pivot_row = &swept_[regressor * side_];
  const double pivot = pivot_row[regressor];
  for (std::size_t row = 0; row < side_; ++row) {
    if (row == regressor) continue;
    add_multiple(&swept_[row * side_], -pivot_row[row] / pivot, pivot_row, side_);
  }
  for (std::size_t row = 0; row < side_; ++row) {
    pivot_row[row] /= entering ? pivot : -pivot;
    swept_[row * side_ + regressor] = pivot_row[row];
  }
  pivot_row[regressor] = -1 / pivot;
}

void RoleSearch::note(Flips& flips, std::size_t candidate, int role) const {
  for (const int bit : {0, 1}) {
    if ((roles_[candidate] ^ role) >> bit & 1) {
      flips.regressors[flips.count++] = 1 + 2 * candidate + bit;
    }
  }
}

// Eliminating a regressor from the swept scatter either adds it or takes it away.
double RoleSearch::rss_after(Flips flips) const {
  const int count = flips.count;
  auto& regressors = flips.regressors;
  std::partition(regressors.begin(), regressors.begin() + count,
                 [&](std::size_t regressor) { return uses(regressor); });
  double block[4][5], rss = at(0, 0);
  for (int row = 0; row < count; ++row) {
    block[row][4] = at(0, regressors[row]);
    for (int to = row; to < count; ++to) block[row][to] = at(regressors[row], regressors[to]);
  }
  for (int pivot = 0; pivot < count; ++pivot) {
    const std::size_t regressor = regressors[pivot];
    const double left = block[pivot][pivot];
    if (!uses(regressor) && !(left > 100 * kRidge * scatter_[regressor * (side_ + 1)])) continue;
    rss -= block[pivot][4] * block[pivot][4] / left;
    for (int row = pivot + 1; row < count; ++row) {
      const double factor = block[pivot][row] / left;
      for (int to = row; to < count; ++to) block[row][to] -= factor * block[pivot][to];
      block[row][4] -= factor * block[pivot][4];
    }
  }
  return rss;
}

double RoleSearch::cost() const {
  double total = loss_(at(0, 0));
  for (std::size_t candidate = 0; candidate < ncandidates_; ++candidate) {
    total += price(candidate, roles_[candidate]);
  }
  return total;
}

// Makes the best change, if it helps. Either way `contrasts_` describes the roles before it.
bool RoleSearch::improve(bool pairs) {
  struct Change {
    std::size_t candidate;
    int role;
    double price;
  };
  std::vector<Change> changes;
  contrasts_.assign(ncandidates_ * kRoles, kNever);
  for (std::size_t candidate = 0; candidate < ncandidates_; ++candidate) {
    const double now = price(candidate, roles_[candidate]);
    contrasts_[candidate * kRoles + roles_[candidate]] = -now;
    for (int role = 0; role < kRoles && candidate != locked_; ++role) {
      if (role == roles_[candidate] || !(price(candidate, role) < kNever)) continue;
      changes.push_back({candidate, role, price(candidate, role) - now});
    }
  }
  const double base = loss_(at(0, 0)), noise = loss_.variance(at(0, 0));
  const double shrink = 1 / loss_.inflation(std::max<std::size_t>(nregressors(), 1) - 1);
  double best = -kProgress;
  const Change* chosen[2] = {nullptr, nullptr};
  const auto consider = [&](const Flips& flips, const Change& first, const Change& second) {
    const double rss = rss_after(flips), step = (rss - at(0, 0)) / noise;
    // The loss is nearly straight over a small step, and a logarithm is slow.
    const bool small = std::abs(step) < 0.01 * loss_.df;
    const double change = shrink * (small ? step : loss_(rss) - base) + first.price +
                          (&first == &second ? 0 : second.price);
    for (const Change* part : {&first, &second}) {
      double& contrast = contrasts_[part->candidate * kRoles + part->role];
      contrast = std::min(contrast, change - price(part->candidate, part->role));
    }
    if (!(change < best)) return;
    best = change - kProgress;
    chosen[0] = &first;
    chosen[1] = &second;
  };
  for (auto first = changes.begin(); first != changes.end(); ++first) {
    Flips flips;
    note(flips, first->candidate, first->role);
    consider(flips, *first, *first);
    for (auto second = first + 1; pairs && second != changes.end(); ++second) {
      if (second->candidate == first->candidate) continue;
      Flips both = flips;
      note(both, second->candidate, second->role);
      consider(both, *first, *second);
    }
  }
  if (!chosen[0]) return false;
  // Sweeping in before sweeping out could pass through a singular scatter.
  for (const Change* part : chosen) assign(part->candidate, roles_[part->candidate] & part->role);
  for (const Change* part : chosen) assign(part->candidate, static_cast<std::uint8_t>(part->role));
  return true;
}

}  // namespace knockdag
