#include "posterior/node_regression.hpp"

#include <array>
#include <numeric>

#include "search/vectors.hpp"

namespace knockdag {
namespace {

constexpr double kRounding = 1e-13;
constexpr double kLeastOverlap = 0.02;  // A squared cosine.
constexpr std::size_t kLanes = 4;

}  // namespace

void NodeRegression::set_response(const std::vector<double>& response,
                                  const std::vector<double>& variance, double lack_of_fit) {
  response_ = &response;
  variance_ = &variance;
  lack_of_fit_ = lack_of_fit;
  const std::size_t nunits = variance.size();
  own_weight_.resize(nunits);
  units_.resize(nunits);
  overlap_.resize(nunits + 1);
  reached_.clear();
  total_weight_ = 0;
  for (std::size_t unit = 0; unit < nunits; ++unit) {
    total_weight_ += own_weight_[unit] = 1 / variance[unit];
    units_[unit] = {own_weight_[unit], response[unit], 0};
  }
  total_response_ = dot(own_weight_.data(), response.data(), nunits);
}

// Fills the design and the weights.
void NodeRegression::lay_out(const std::vector<Term>& terms) {
  for (const Node unit : reached_) units_[unit] = {own_weight_[unit], (*response_)[unit], 0};
  reached_.clear();
  for (const Term& term : terms) {
    for (const Node unit : term.column->units) {
      if (is_reached(unit)) continue;
      reached_.push_back(unit);
      units_[unit].row = reached_.size();
    }
  }
  side_ = terms.size() + 1;
  stride_ = (terms.size() + kLanes - 1) / kLanes * kLanes;
  design_.assign((reached_.size() + 1) * stride_, 0.0);
  squares_.assign(reached_.size() + 1, 0.0);
  for (std::size_t term = 0; term < terms.size(); ++term) {
    const Column& column = *terms[term].column;
    const double slope = column.bends ? terms[term].slope : 0.0;
    for (std::size_t at = 0; at < column.units.size(); ++at) {
      const std::size_t row = units_[column.units[at]].row;
      design_[row * stride_ + term] = column.values[at];
      squares_[row] += slope * column.values[at] * slope * column.values[at];
    }
  }
  if (!(lack_of_fit_ > 0)) return;
  for (const Node unit : reached_) {
    units_[unit].weight = 1 / ((*variance_)[unit] + lack_of_fit_ * passed_on_squares(unit));
  }
}

// Sets the first `nterms` sums, and perhaps a few more, from the first `count` of `overlap_`.
void NodeRegression::add_crossed(std::size_t count, std::size_t nterms, double* sums) const {
  for (std::size_t first = 0; first < nterms; first += kLanes) {
    std::array<double, kLanes> lanes{};
    for (std::size_t at = 0; at < count; ++at) {
      const double* row = &design_[overlap_[at].first * stride_ + first];
      for (std::size_t lane = 0; lane < kLanes; ++lane) {
        lanes[lane] += overlap_[at].second * row[lane];
      }
    }
    std::copy(lanes.begin(), lanes.end(), sums + first);
  }
}

void NodeRegression::fit(const std::vector<Term>& terms) {
  lay_out(terms);
  factor_.assign(side_ * side_, 0.0);
  solution_.assign(side_, 0.0);
  diagonal_.assign(side_, 0.0);
  cross_.resize(1 + stride_);
  work_.resize(side_);
  factor_[0] = total_weight_;
  solution_[0] = total_response_;
  for (const Node unit : reached_) {
    factor_[0] -= own_weight_[unit] - weight(unit);
    solution_[0] -= (own_weight_[unit] - weight(unit)) * (*response_)[unit];
  }
  // Lack of fit can take nearly all the weight away, and then the difference is rounding.
  if (factor_[0] < 1e-3 * total_weight_) {
    factor_[0] = solution_[0] = 0;
    for (std::size_t unit = 0; unit < units_.size(); ++unit) {
      factor_[0] += weight(unit);
      solution_[0] += weight(unit) * (*response_)[unit];
    }
  }
  factor_[0] += 1e-100;
  for (std::size_t row = 1; row < side_; ++row) {
    const Term& term = terms[row - 1];
    double* sums = &factor_[row * side_];
    double total = 0, score = 0;
    for (std::size_t at = 0; at < term.column->units.size(); ++at) {
      const Unit& unit = units_[term.column->units[at]];
      const double weighted = unit.weight * term.column->values[at];
      overlap_[at] = {unit.row, weighted};
      total += weighted;
      score += weighted * unit.left;
    }
    add_crossed(term.column->units.size(), row, cross_.data());
    sums[0] = total;
    std::copy_n(cross_.data(), row, sums + 1);
    diagonal_[row] = sums[row];
    sums[row] += 1 / term.prior.variance;
    solution_[row] = score + term.prior.mean / term.prior.variance;
  }
  factorise();
  whiten(solution_.data());
  for (std::size_t row = side_; row--;) {
    solution_[row] *= reciprocal_[row];
    for (std::size_t to = 0; to < row; ++to) {
      solution_[to] -= factor_[row * side_ + to] * solution_[row];
    }
  }
  std::fill(work_.begin(), work_.end(), 0.0);
  work_[0] = 1;
  intercept_variance_ = whiten(work_.data());

  for (std::size_t term = 0; term < terms.size(); ++term) {
    const Column& column = *terms[term].column;
    for (std::size_t at = 0; at < column.units.size(); ++at) {
      units_[column.units[at]].left -= solution_[term + 1] * column.values[at];
    }
  }
}

void NodeRegression::factorise() {
  reciprocal_.resize(side_);
  for (std::size_t row = 0; row < side_; ++row) {
    double* own = &factor_[row * side_];
    for (std::size_t column = 0; column <= row; ++column) {
      const double* other = &factor_[column * side_];
      const double rest = own[column] - std::inner_product(own, own + column, other, 0.0);
      own[column] = column < row ? rest * reciprocal_[column]
                                 : std::sqrt(std::max(rest, kRounding * own[row]));
    }
    reciprocal_[row] = 1 / own[row];
  }
}

double NodeRegression::whiten(double* vector) const {
  double length = 0;
  for (std::size_t row = 0; row < side_; ++row) {
    const double* own = &factor_[row * side_];
    vector[row] -= std::inner_product(own, own + row, vector, 0.0);
    vector[row] *= reciprocal_[row];
    length += vector[row] * vector[row];
  }
  return length;
}

Likelihood NodeRegression::test(const Column& column, Units units) {
  double total = 0, score = 0, squares = 0, passed_score = 0, passed_squares = 0;
  const double level = intercept();
  auto* overlap = overlap_.data();
  for (std::size_t at = 0, size = column.units.size(); at < size; ++at) {
    const bool own = column.own[at] != 0;
    if (units == (own ? Units::kOthers : Units::kOwn)) continue;
    const Unit& unit = units_[column.units[at]];
    const double value = column.values[at], weighted = unit.weight * value;
    const double product = weighted * (unit.left - level), square = weighted * value;
    *overlap = {unit.row, weighted};
    overlap += unit.row != 0;
    total += weighted;
    score += product;
    squares += square;
    if (own) continue;
    passed_score += product;
    passed_squares += square;
  }
  tested_ = {score, squares};
  passed_on_ = {passed_score, passed_squares};
  overlapped_ = overlap != overlap_.data();
  double information = squares - total * total * intercept_variance_;
  if (overlapped_) {
    cross_[0] = total;
    add_crossed(static_cast<std::size_t>(overlap - overlap_.data()), side_ - 1, &cross_[1]);
    std::copy_n(cross_.data(), side_, work_.data());
    information = squares - whiten(work_.data());
  }
  return information > 10 * kRounding * squares ? Likelihood{score, information} : Likelihood{};
}

Likelihood NodeRegression::in_place_of(std::size_t term) const {
  const double cross = overlapped_ ? cross_[term + 1] : 0.0;
  if (!(cross * cross > kLeastOverlap * tested_.information * diagonal_[term + 1])) return {};
  return {tested_.score + cross * solution_[term + 1], tested_.information};
}

Normal NodeRegression::slope(std::size_t term) const {
  std::vector<double> unit(side_);
  unit[term + 1] = 1;
  return {solution_[term + 1], whiten(unit.data())};
}

double NodeRegression::log_evidence(const std::vector<Term>& terms) const {
  double cost = 2 * std::log(factor_[0]);
  for (std::size_t unit = 0; unit < units_.size(); ++unit) {
    cost += weight(unit) * residual(unit) * residual(unit);
  }
  for (const Node unit : reached_) {
    if (weight(unit) < own_weight_[unit]) cost += std::log(own_weight_[unit] / weight(unit));
  }
  for (std::size_t row = 1; row < side_; ++row) {
    const Normal& prior = terms[row - 1].prior;
    const double gap = solution_[row] - prior.mean, root = factor_[row * side_ + row];
    cost += gap * gap / prior.variance + std::log(prior.variance * root * root);
  }
  return -cost / 2;
}

double NodeRegression::variance_of_fit(std::size_t unit) {
  work_[0] = 1;
  std::copy_n(&design_[units_[unit].row * stride_], side_ - 1, work_.data() + 1);
  return whiten(work_.data());
}

}  // namespace knockdag
