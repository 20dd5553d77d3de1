#include "posterior/node_regression.hpp"

#include <algorithm>
#include <array>
#include <numeric>

#include "search/vectors.hpp"
#include "support/dispatch.hpp"

namespace knockdag {
namespace {

constexpr double kLeastOverlap = 0.02;  // A squared cosine.
constexpr std::size_t kLanes = 4;
// A column that reaches this many units, and one in so many of all, is quicker to use whole.
constexpr std::size_t kManyUnits = 24, kSparsest = 2;

KNOCKDAG_VECTORISED void invert(const double* values, std::size_t size, double* __restrict out) {
  for (std::size_t at = 0; at < size; ++at) out[at] = 1 / values[at];
}

// Sets `weighted`, and returns its sum and its products with `left - level` and with `values`.
KNOCKDAG_VECTORISED std::array<double, 3> weigh(const double* values, const double* weight,
                                                const double* left, double level, std::size_t size,
                                                double* __restrict weighted) {
  constexpr std::size_t kWide = 2 * kLanes;
  std::array<double, kWide> total{}, score{}, squares{};
  const auto add = [&](std::size_t at, std::size_t lane) {
    const double product = weighted[at] = weight[at] * values[at];
    total[lane] += product;
    score[lane] += product * (left[at] - level);
    squares[lane] += product * values[at];
  };
  in_lanes<kWide>(size, add);
  return {sum(total), sum(score), sum(squares)};
}

void spread_out(const Column& column, std::size_t nunits) {
  column.spread.assign(nunits, 0.0);
  column.own_places.clear();
  for (std::size_t at = 0; at < column.units.size(); ++at) {
    if (column.own[at]) {
      column.own_places.push_back(at);
    } else {
      column.spread[column.units[at]] = column.values[at];
    }
  }
}

}  // namespace

ShortColumn::ShortColumn(const Column& column) {
  if (column.units.size() > kMost || std::count(column.own.begin(), column.own.end(), 0)) return;
  size = column.units.size();
  std::copy_n(column.units.begin(), size, units.begin());
  std::copy_n(column.values.begin(), size, values.begin());
}

void NodeRegression::set_response(const std::vector<double>& response,
                                  const std::vector<double>& variance, double lack_of_fit) {
  response_ = &response;
  variance_ = &variance;
  lack_of_fit_ = lack_of_fit;
  const std::size_t nunits = variance.size();
  for (const Node unit : reached_) row_[unit] = 0;
  reached_.clear();
  row_.resize(nunits);
  own_weight_.resize(nunits);
  weighted_.resize(nunits);
  overlap_.resize(nunits + 1);
  ones_.resize(nunits, 1.0);
  invert(variance.data(), nunits, own_weight_.data());
  weight_ = own_weight_;
  left_ = response;
  total_weight_ = dot(own_weight_.data(), ones_.data(), nunits);
  total_response_ = dot(own_weight_.data(), response.data(), nunits);
}

// Fills the design and the weights.
void NodeRegression::lay_out(const std::vector<Term>& terms) {
  for (const Node unit : reached_) {
    weight_[unit] = own_weight_[unit];
    left_[unit] = (*response_)[unit];
    row_[unit] = 0;
  }
  reached_.clear();
  by_term_.clear();
  for (const Term& term : terms) {
    for (const Node unit : term.column->units) {
      if (is_reached(unit)) continue;
      reached_.push_back(unit);
      row_[unit] = static_cast<Node>(reached_.size());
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
      const std::size_t row = row_[column.units[at]];
      design_[row * stride_ + term] = column.values[at];
      squares_[row] += slope * column.values[at] * slope * column.values[at];
    }
  }
  if (!(lack_of_fit_ > 0)) return;
  for (const Node unit : reached_) {
    weight_[unit] = 1 / ((*variance_)[unit] + lack_of_fit_ * passed_on_squares(unit));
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

NodeRegression::Sums NodeRegression::multiply_spread(const Column& column, double level,
                                                     std::size_t nterms) {
  const std::size_t nunits = row_.size();
  if (by_term_.empty() && side_ > 1) {
    by_term_.assign((side_ - 1) * nunits, 0.0);
    for (const Node unit : reached_) {
      for (std::size_t term = 0; term + 1 < side_; ++term) {
        by_term_[term * nunits + unit] = design_[row_[unit] * stride_ + term];
      }
    }
  }
  const auto [total, score, squares] =
      weigh(column.spread.data(), weight_.data(), left_.data(), level, nunits, weighted_.data());
  for (std::size_t term = 0; term < nterms; ++term) {
    cross_[term + 1] += dot(weighted_.data(), &by_term_[term * nunits], nunits);
  }
  return {total, score, squares};
}

inline std::pair<NodeRegression::Sums, NodeRegression::Sums> NodeRegression::multiply(
    const Column& column, Units units, double level, std::size_t nterms) {
  Sums own, others;
  auto* overlap = overlap_.data();
  const auto add = [&](std::size_t at, Sums& sums) {
    const Node unit = column.units[at];
    *overlap = {row_[unit], weight_[unit] * column.values[at]};
    overlap += row_[unit] != 0;
    sums.add(weight_[unit], column.values[at], left_[unit] - level);
  };
  const std::size_t size = column.units.size();
  const bool whole = size >= kManyUnits && size * kSparsest >= row_.size();
  if (whole && column.spread.empty()) spread_out(column, row_.size());
  if (whole && units != Units::kOthers) {
    for (const std::size_t at : column.own_places) add(at, own);
  }
  for (std::size_t at = 0; !whole && at < size; ++at) {
    if (column.own[at] == 0) {
      if (units != Units::kOwn) add(at, others);
    } else if (units != Units::kOthers) {
      add(at, own);
    }
  }
  const auto count = static_cast<std::size_t>(overlap - overlap_.data());
  const bool spread = whole && units != Units::kOwn;
  overlapped_ = count > 0 || (spread && nterms > 0);
  if (overlapped_) add_crossed(count, nterms, &cross_[1]);
  if (spread) others = multiply_spread(column, level, nterms);
  return {own, others};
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
    for (std::size_t unit = 0; unit < row_.size(); ++unit) {
      factor_[0] += weight(unit);
      solution_[0] += weight(unit) * (*response_)[unit];
    }
  }
  factor_[0] += 1e-100;
  for (std::size_t row = 1; row < side_; ++row) {
    const Term& term = terms[row - 1];
    double* sums = &factor_[row * side_];
    const auto [own, others] = multiply(*term.column, Units::kAll, 0, row);
    const double score = own.score + others.score;
    sums[0] = own.total + others.total;
    if (overlapped_) std::copy_n(&cross_[1], row, sums + 1);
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
      left_[column.units[at]] -= solution_[term + 1] * column.values[at];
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
  const auto [own, others] = multiply(column, units, intercept(), side_ - 1);
  const Sums all{own.total + others.total, own.score + others.score, own.squares + others.squares};
  tested_ = {all.score, all.squares};
  passed_on_ = {others.score, others.squares};
  if (!overlapped_) return all.less(all.total * all.total * intercept_variance_);
  cross_[0] = all.total;
  std::copy_n(cross_.data(), side_, work_.data());
  return all.less(whiten(work_.data()));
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
  for (std::size_t unit = 0; unit < row_.size(); ++unit) {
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
  std::copy_n(&design_[row_[unit] * stride_], side_ - 1, work_.data() + 1);
  return whiten(work_.data());
}

}  // namespace knockdag
