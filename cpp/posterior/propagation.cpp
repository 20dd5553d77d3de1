#include "posterior/propagation.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

namespace knockdag {
namespace {

// What is left when an arc's contribution is taken away again is rounding, and would fill the
// sparse columns.
double sum_or_zero(double value, double change) {
  const double sum = value + change;
  return std::abs(sum) > 1e-11 * std::abs(change) + 1e-13 ? sum : 0.0;
}

// Fills a column with up to `most` entries, and leaves out those that are 0.
class ColumnWriter {
 public:
  ColumnWriter(Column& column, std::size_t most) : column_(column) {
    column.spread.clear();
    resize(most);
    units_ = column.units.data();
    values_ = column.values.data();
    own_ = column.own.data();
  }
  void write(Node unit, double value, bool own) {
    units_[size_] = unit;
    values_[size_] = value;
    own_[size_] = static_cast<char>(own);
    size_ += value != 0;
  }
  void finish() { resize(size_); }

 private:
  void resize(std::size_t size) {
    column_.units.resize(size);
    column_.values.resize(size);
    column_.own.resize(size);
  }

  Column& column_;
  Node* units_;
  double* values_;
  char* own_;
  std::size_t size_ = 0;
};

}  // namespace

Propagation::Propagation(std::size_t nnodes, std::size_t nunits)
    : total_(nnodes),
      has_moved_(nnodes),
      has_had_parents_(nnodes),
      own_units_(nnodes),
      effects_(nnodes),
      open_shifts_(nunits),
      columns_(nnodes),
      opened_(nnodes),
      short_columns_(nnodes) {}

void Propagation::mark_target(Node node, Node unit) {
  auto& units = own_units_[node];
  units.insert(std::lower_bound(units.begin(), units.end(), unit), unit);
}

bool Propagation::open(Node node) {
  node_ = node;
  for (const auto& [other, effect] : descendants_) effects_[other] = 0;
  descendants_.clear();
  if (!(std::abs(loop_gain()) > 1e-6)) return false;
  const std::vector<double>& row = total_[node];
  if (row.empty()) descendants_.emplace_back(node, 1.0);
  for (std::size_t other = 0; other < row.size(); ++other) {
    if (row[other] != 0)
      descendants_.emplace_back(static_cast<Node>(other), row[other] / row[node]);
  }
  std::fill(open_shifts_.begin(), open_shifts_.end(), 0.0);
  const Column& own = columns_[node];
  for (std::size_t at = 0; at < own.units.size(); ++at)
    open_shifts_[own.units[at]] = own.values[at];
  for (const auto& [other, effect] : descendants_) {
    effects_[other] = effect;
    const Column& column = columns_[other];
    ColumnWriter opened(opened_[other], column.units.size());
    for (std::size_t at = 0, size = column.units.size(); at < size; ++at) {
      const Node unit = column.units[at];
      opened.write(unit, sum_or_zero(column.values[at], -effect * open_shifts_[unit]),
                   column.own[at] != 0);
    }
    opened.finish();
  }
  return true;
}

const Entries& Propagation::close(const Entries& slopes, const std::vector<double>& shifts) {
  changes_.clear();
  for (std::size_t unit = 0; unit < open_shifts_.size(); ++unit) {
    const double change = shifts[unit] - open_shifts_[unit];
    if (change != 0) changes_.emplace_back(static_cast<Node>(unit), change);
  }
  if (!changes_.empty()) {
    for (const auto& [other, effect] : descendants_) add_changes(other, effect);
  }
  update_total_effects(slopes);
  return changes_;
}

bool Propagation::forget_unmoved() {
  std::vector<Node> kept;
  for (const Node node : moved_) {
    if (!columns_[node].units.empty()) kept.push_back(node);
  }
  if (2 * kept.size() >= moved_.size()) return false;
  for (const Node node : moved_)
    has_moved_[node] = static_cast<char>(!columns_[node].units.empty());
  moved_ = std::move(kept);
  return true;
}

void Propagation::add_changes(Node node, double effect) {
  if (!std::exchange(has_moved_[node], true)) moved_.push_back(node);
  Column& column = columns_[node];
  const std::vector<Node>& own = own_units_[node];
  const std::size_t size = column.units.size();
  ColumnWriter merged(merged_, size + changes_.size());
  std::size_t at = 0;
  for (const auto& [unit, change] : changes_) {
    for (; at < size && column.units[at] < unit; ++at) {
      merged.write(column.units[at], column.values[at], column.own[at] != 0);
    }
    if (at < size && column.units[at] == unit) {
      merged.write(unit, sum_or_zero(column.values[at], effect * change), column.own[at] != 0);
      ++at;
    } else {
      merged.write(unit, sum_or_zero(0, effect * change),
                   std::binary_search(own.begin(), own.end(), unit));
    }
  }
  for (; at < size; ++at) merged.write(column.units[at], column.values[at], column.own[at] != 0);
  merged.finish();
  column = merged_;
  short_columns_[node] = ShortColumn(column);
}

void Propagation::update_total_effects(const Entries& slopes) {
  if (!slopes.empty()) has_had_parents_[node_] = true;
  if (!has_had_parents_[node_]) return;
  for (const auto& [parent, slope] : slopes) {
    if (!total_[parent].empty()) continue;
    total_[parent].resize(total_.size());
    total_[parent][parent] = 1;
    sources_.push_back(parent);
  }
  for (const Node source : sources_) {
    double* row = total_[source].data();
    const double before = row[node_];
    double after = 0;
    if (source == node_) {
      after = 1;
      for (const auto& [parent, slope] : slopes) after += slope * effects_[parent];
    } else {
      for (const auto& [parent, slope] : slopes) {
        after += slope * sum_or_zero(row[parent], -before * effects_[parent]);
      }
    }
    if (after == before) continue;
    for (const auto& [other, effect] : descendants_) {
      row[other] = sum_or_zero(row[other], (after - before) * effect);
    }
  }
}

}  // namespace knockdag
