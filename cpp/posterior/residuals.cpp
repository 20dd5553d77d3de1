#include "posterior/residuals.hpp"

#include <algorithm>

#include "search/vectors.hpp"

namespace knockdag {

Residuals::Residuals(std::vector<double> observed, std::size_t nunits)
    : nunits_(nunits),
      table_(std::make_shared<std::vector<double>>(std::move(observed))),
      precision_{std::vector<Entries>(table_->size() / nunits), {}},
      direction_(nmeasured()),
      change_(nunits) {}

void Residuals::weigh_by(Precision precision) {
  precision_ = std::move(precision);
  update_states();
}

void Residuals::update_states() {
  states_.assign(precision_.shared.size(), std::vector<double>(nunits_));
  for (std::size_t node = 0; node < nmeasured(); ++node) {
    for (std::size_t state = 0; state < states_.size(); ++state) {
      const double factor = precision_.shared[state][node];
      if (factor != 0) add_multiple(states_[state].data(), factor, row(node), nunits_);
    }
  }
}

double Residuals::loading(std::size_t state, const Entries& effects) const {
  double sum = 0;
  for (const auto& [node, effect] : effects) {
    if (is_measured(node)) sum += effect * precision_.shared[state][node];
  }
  return sum;
}

void Residuals::add(Node node, Node unit, double change) {
  row(node)[unit] += change;
  for (std::size_t state = 0; state < states_.size(); ++state) {
    states_[state][unit] += precision_.shared[state][node] * change;
  }
}

void Residuals::take_out(const Entries& effects, const Entries& changes, double intercept) {
  std::fill(change_.begin(), change_.end(), intercept);
  for (const auto& [unit, change] : changes) change_[unit] += change;
  for (const auto& [node, effect] : effects) {
    if (is_measured(node)) add_multiple(row(node), -effect, change_.data(), nunits_);
  }
  for (std::size_t state = 0; state < states_.size(); ++state) {
    add_multiple(states_[state].data(), -loading(state, effects), change_.data(), nunits_);
  }
}

void Residuals::centre(const std::vector<double>& weights) {
  std::vector<double> level(nunits_);
  for (std::size_t node = 0; node < nmeasured(); ++node) {
    if (weights[node] > 0) add_multiple(level.data(), weights[node], row(node), nunits_);
  }
  for (std::size_t node = 0; node < nmeasured(); ++node) {
    if (weights[node] > 0) add_multiple(row(node), -1, level.data(), nunits_);
  }
  update_states();
}

double Residuals::own_precision(Node node) const {
  double sum = 0;
  for (const auto& [other, value] : precision_.sparse[node]) sum += other == node ? value : 0.0;
  for (const auto& shared : precision_.shared) sum -= shared[node] * shared[node];
  return sum;
}

double Residuals::weighted(Node node, Node unit) const {
  double sum = 0;
  for (const auto& [other, value] : precision_.sparse[node]) {
    sum += value * (*table_)[other * nunits_ + unit];
  }
  for (std::size_t state = 0; state < states_.size(); ++state) {
    sum -= precision_.shared[state][node] * states_[state][unit];
  }
  return sum;
}

Residuals::Projection Residuals::project(Node node, const Entries& effects,
                                         std::vector<double>& scores) {
  touched_.clear();
  for (const auto& [descendant, effect] : effects) {
    if (!is_measured(descendant)) continue;
    for (const auto& [other, value] : precision_.sparse[descendant]) {
      if (direction_[other] == 0) touched_.push_back(other);
      direction_[other] += effect * value;
    }
  }
  Projection found{0, is_measured(node) ? direction_[node] : 0.0};
  for (const auto& [descendant, effect] : effects) {
    if (is_measured(descendant)) found.information += effect * direction_[descendant];
  }
  found.local_information = found.information;
  scores.assign(nunits_, 0.0);
  for (const Node other : touched_) {
    const double factor = std::exchange(direction_[other], 0.0);
    if (factor != 0) add_multiple(scores.data(), factor, row(other), nunits_);
  }
  for (std::size_t state = 0; state < states_.size(); ++state) {
    const double factor = loading(state, effects);
    if (factor == 0) continue;
    add_multiple(scores.data(), -factor, states_[state].data(), nunits_);
    found.information -= factor * factor;
    if (is_measured(node)) found.own -= factor * precision_.shared[state][node];
  }
  found.information = std::max(found.information, 0.0);
  return found;
}

double Residuals::overlap(const Entries& effects, const std::vector<double>& other,
                          const std::vector<double>& own) const {
  double cross = 0, information = 0;
  for (const auto& [node, effect] : effects) {
    if (!is_measured(node)) continue;
    for (const auto& [next, value] : precision_.sparse[node]) {
      cross += effect * value * other[next];
      information += effect * value * own[next];
    }
  }
  return information > 0 ? cross / information : 0.0;
}

}  // namespace knockdag
