// Chooses a role for each candidate parent of one node: a search over subsets of regressors.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "search/loss.hpp"

namespace knockdag {

// A candidate offers two regressors. Bit 0 is its value, whose coefficient is the causal effect.
// Bit 1 is its noise, the part that no intervention explains, whose coefficient is a bias.
enum Role : std::uint8_t { kAbsent = 0, kCause = 1, kConfounded = 2, kBiasedCause = 3 };
constexpr int kRoles = 4;

class RoleSearch {
 public:
  // `scatter` is over the response, then each candidate's value and noise. `prices` holds
  // kRoles for each candidate; an infinite one rules the role out.
  RoleSearch(std::vector<double> scatter, std::size_t ncandidates, const Loss& loss,
             const double* prices);

  // Starts from each of `starts`, changes one or two roles at a time, and keeps the best end.
  void minimise(const std::vector<std::vector<std::uint8_t>>& starts);

  // Tries each cause as confounded while the other roles adapt. A hidden cause links a node to a
  // whole family whose slopes cancel in the means, so no one or two of them can leave alone.
  void challenge_causes();

  // For each candidate and role, the least cost with that role and one other free to change,
  // less the price of the role itself and the cost of the best roles.
  const std::vector<double>& contrasts() const { return contrasts_; }

  const std::vector<std::uint8_t>& roles() const { return roles_; }
  std::size_t nregressors() const;
  bool uses(std::size_t regressor) const {
    return roles_[(regressor - 1) / 2] >> (regressor - 1) % 2 & 1;
  }

  // The swept scatter: entry (0, 0) is the RSS, row 0 holds the coefficients of the regressors
  // in use, and their block is minus the inverse of their scatter.
  double at(std::size_t row, std::size_t column) const { return swept_[row * side_ + column]; }

 private:
  struct Flips {
    std::array<std::size_t, 4> regressors;
    int count = 0;
  };

  void reset(const std::vector<std::uint8_t>& roles);
  void assign(std::size_t candidate, std::uint8_t role);
  void sweep(std::size_t regressor, bool entering);
  void note(Flips& flips, std::size_t candidate, int role) const;
  double rss_after(Flips flips) const;
  double price(std::size_t candidate, int role) const { return prices_[candidate * kRoles + role]; }
  double cost() const;
  void descend(bool pairs);
  bool improve(bool pairs);

  std::size_t ncandidates_, side_, locked_;
  Loss loss_;
  const double* prices_;
  std::vector<double> scatter_, swept_, contrasts_;
  std::vector<std::uint8_t> roles_;
};

}  // namespace knockdag
