// One node's equation across the units: a weighted regression with normal priors.
#pragma once

#include <array>
#include <cstddef>
#include <optional>
#include <utility>
#include <vector>

#include "graph/digraph.hpp"
#include "posterior/effect_prior.hpp"

namespace knockdag {

// A regressor: the units in which it is not 0, and its values there.
struct Column {
  std::vector<Node> units;
  std::vector<double> values;
  std::vector<char> own;  // Whether the unit targets the regressor's node.
  bool bends = true;      // Its slope may differ between units.

  // Made on first use, if it reaches many units: its value in each but its own, where they are 0,
  // and the places of its own. Whoever changes the column clears the first.
  mutable std::vector<double> spread{};
  mutable std::vector<std::size_t> own_places{};
};

// A copy, in one cache line, of a column that reaches only a few units of its own. In a large
// screen most are such, and each is tested against every node. Any other column has a `size` of 0.
struct ShortColumn {
  static constexpr std::size_t kMost = 4;

  ShortColumn() = default;
  explicit ShortColumn(const Column& column);

  std::size_t size = 0;
  std::array<Node, kMost> units{};
  std::array<double, kMost> values{};
};

enum class Units : char { kAll, kOwn, kOthers };

struct Term {
  const Column* column;
  Normal prior;
  double slope;
};

// The intercept is free. A unit's variance is its own, plus `lack_of_fit` times the squares of
// what the terms pass on to it, at the slopes that they come with. A fit costs only as much as the
// units that its terms reach.
class NodeRegression {
 public:
  // An infinite variance leaves a unit out.
  void set_response(const std::vector<double>& response, const std::vector<double>& variance,
                    double lack_of_fit);
  void fit(const std::vector<Term>& terms);

  // What the units say of one more term. Afterwards, `in_place_of` tells roughly what they would
  // say if a term were left out, or nothing if the two have little in common.
  Likelihood test(const Column& column, Units units = Units::kAll);
  Likelihood in_place_of(std::size_t term) const;
  // The result of `test` alone, unless the column is not short or shares a unit with some term.
  std::optional<Likelihood> test_apart(const ShortColumn& column) const {
    Sums sums;
    bool apart = column.size > 0;
    for (std::size_t at = 0; at < column.size; ++at) {
      const Node unit = column.units[at];
      apart &= row_[unit] == 0;
      sums.add(weight_[unit], column.values[at], residual(unit));
    }
    if (!apart) return {};
    return sums.less(sums.total * sums.total * intercept_variance_);
  }
  // Roughly what the units say that do not target the tested column's node.
  Likelihood passed_on() const { return passed_on_; }
  bool overlapped() const { return overlapped_; }  // Whether it shares a unit with some term.

  // The log of the marginal likelihood of the terms last fitted, but for a constant.
  double log_evidence(const std::vector<Term>& terms) const;

  Normal slope(std::size_t term) const;
  double intercept() const { return solution_[0]; }
  double residual(std::size_t unit) const { return left_[unit] - intercept(); }
  double weight(std::size_t unit) const { return weight_[unit]; }
  const std::vector<Node>& reached() const { return reached_; }  // The units that terms reach.
  bool is_reached(std::size_t unit) const { return row_[unit] != 0; }
  double passed_on_squares(std::size_t unit) const { return squares_[row_[unit]]; }
  double leverage(std::size_t unit) {
    return weight(unit) * (is_reached(unit) ? variance_of_fit(unit) : intercept_variance_);
  }
  // The same for all units at once, but right only for those that no term reaches.
  struct Unreached {
    const double *weight, *left;
    const Node* row;  // 0 for those.
    double intercept, intercept_variance;
    std::size_t nunits;
  };
  Unreached unreached() const {
    return {weight_.data(), left_.data(),        row_.data(),
            intercept(),    intercept_variance_, row_.size()};
  }

 private:
  static constexpr double kRounding = 1e-13;

  // A column's weighted sum, its product with the residuals, and that with itself.
  struct Sums {
    double total = 0, score = 0, squares = 0;

    void add(double weight, double value, double residual) {
      const double weighted = weight * value;
      total += weighted;
      score += weighted * residual;
      squares += weighted * value;
    }
    // The likelihood of its slope, once the fit has explained this much of `squares`.
    Likelihood less(double explained) const {
      const double information = squares - explained;
      return information > 10 * kRounding * squares ? Likelihood{score, information} : Likelihood{};
    }
  };

  // Sums over the column's own units and over the others. Sets `overlapped_`, and if so `cross_`
  // from place 1 to its products with the first `nterms` terms.
  std::pair<Sums, Sums> multiply(const Column& column, Units units, double level,
                                 std::size_t nterms);
  Sums multiply_spread(const Column& column, double level, std::size_t nterms);
  void lay_out(const std::vector<Term>& terms);
  void add_crossed(std::size_t count, std::size_t nterms, double* sums) const;
  void factorise();
  // Solves L x = vector in place, and returns the squared length of x.
  double whiten(double* vector) const;
  double variance_of_fit(std::size_t unit);

  const std::vector<double>*response_ = nullptr, *variance_ = nullptr;
  double lack_of_fit_ = 0, total_weight_ = 0, total_response_ = 0, intercept_variance_ = 0;
  Likelihood tested_, passed_on_;
  bool overlapped_ = false;
  std::size_t side_ = 1, stride_ = 0;
  std::vector<double> weight_, left_;  // The response less the terms, but not less the intercept.
  std::vector<Node>
      row_;  // In `design_`; row 0 is all 0, and serves the units that no term reaches.
  std::vector<Node> reached_;
  std::vector<double> own_weight_, ones_;
  std::vector<double> squares_, design_;  // By row; the design has `stride_` places for the terms.
  std::vector<double> by_term_, weighted_;  // The design as terms x units, made when it is needed.
  std::vector<std::pair<std::size_t, double>> overlap_;  // Rows of the design, and their factors.
  std::vector<double> factor_, reciprocal_, diagonal_, solution_, cross_, work_;
};

}  // namespace knockdag
