#include "search/order_pc_fisher.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

namespace knockdag::order_pc {
namespace {

// The bound is used only on matrices whose rounding errors stay well inside its margin.
constexpr double kLeastVarianceForBound = 1e-8;
constexpr double kBoundMargin = 1e-6;

// The variances and the covariance of the source and the target.
struct Pair {
  double source;
  double target;
  double both;

  // Whether one more variable makes them independent. An undefined correlation never does.
  bool separated_by(double variance, double with_source, double with_target,
                    double critical) const {
    const double source_left = source * variance - with_source * with_source;
    const double target_left = target * variance - with_target * with_target;
    const double both_left = both * variance - with_source * with_target;
    return both_left * both_left <= critical * critical * source_left * target_left &&
           variance > kLeastVariance &&
           std::min(source_left, target_left) > kLeastVariance * variance;
  }
};

Pair pair_in(const Triangle& matrix) {
  return {matrix.row(1)[1], matrix.row(0)[0], matrix.row(1)[0]};
}

}  // namespace

void FisherTest::begin(Node target, const std::vector<Node>& candidates, std::size_t size) {
  target_ = target;
  candidates_ = &candidates;
  size_ = size;
  if (size == 0) return;
  nodes_ = candidates;
  if (size == 1) {
    const double* with_target = correlations_.row(target);
    std::stable_sort(nodes_.begin(), nodes_.end(), [&](Node first, Node second) {
      return std::abs(with_target[first]) > std::abs(with_target[second]);
    });
    return;
  }
  nodes_.push_back(target);
  precision_.fill(nodes_.size(), [&](std::size_t i, std::size_t j) {
    return correlations_.row(nodes_[i])[nodes_[j]];
  });
  bounded_ = precision_.invert(nodes_.size(), kLeastVarianceForBound);
  if (branches_.size() < size) branches_.resize(size);
}

Verdict FisherTest::separate(std::size_t candidate, std::vector<Node>& given) {
  const Node source = (*candidates_)[candidate];
  given.clear();
  if (size_ == 0) {
    const bool independent = std::abs(correlations_.row(target_)[source]) <= critical_[0];
    return independent ? Verdict::kSeparated : Verdict::kNotYet;
  }
  if (size_ == 1) return separate_by_one(source, given);
  arrange(candidate);
  return search(given);
}

Verdict FisherTest::separate_by_one(Node source, std::vector<Node>& given) const {
  const double* with_source = correlations_.row(source);
  const double* with_target = correlations_.row(target_);
  const Pair pair{1, 1, with_target[source]};
  for (const Node node : nodes_) {
    if (node != source &&
        pair.separated_by(1, with_source[node], with_target[node], critical_[1])) {
      given.push_back(node);
      return Verdict::kSeparated;
    }
  }
  return Verdict::kNotYet;
}

// Sets up the first branch. The nodes that explain most of the correlation come last, and so are
// tried first: they separate soonest, and the branches without them are soonest hopeless.
void FisherTest::arrange(std::size_t candidate) {
  const std::size_t nvariables = nodes_.size();
  const double* with_source = correlations_.row(nodes_[candidate]);
  const double* with_target = correlations_.row(target_);
  scratch_.resize(nvariables);
  arranged_ = {nvariables - 1, candidate};
  for (std::size_t place = 0; place + 1 < nvariables; ++place) {
    scratch_[place] =
        with_source[nodes_[place]] * with_target[nodes_[place]] * with_source[target_];
    if (place != candidate) arranged_.push_back(place);
  }
  std::sort(arranged_.begin() + 2, arranged_.end(), [&](std::size_t first, std::size_t second) {
    return std::make_pair(scratch_[first], first) < std::make_pair(scratch_[second], second);
  });

  Branch& root = branches_[0];
  root.nvariables = nvariables;
  root.covariance.fill(nvariables, [&](std::size_t i, std::size_t j) {
    return correlations_.row(node_of(i))[node_of(j)];
  });
  if (!bounded_) return;
  root.precision.fill(nvariables, [&](std::size_t i, std::size_t j) {
    return precision_.at(arranged_[i], arranged_[j]);
  });
}

// Splits each branch on its last free node: first the sets with it, then those without.
// `given` holds the chosen nodes, and its size is the depth.
Verdict FisherTest::search(std::vector<Node>& given) {
  if (is_hopeless(branches_[0], 0)) return Verdict::kNever;
  for (std::size_t step = 0;; ++step) {
    if (step % 64 == 0) context_.poll();
    const std::size_t depth = given.size(), wanted = size_ - depth;
    Branch& branch = branches_[depth];
    bool finished = branch.nvariables - 2 < wanted || is_hopeless(branch, depth);
    if (!finished && wanted == 2) {
      if (finish_with_two(branch, given)) return Verdict::kSeparated;
      finished = true;
    }
    if (finished) {
      if (depth == 0) return Verdict::kNotYet;
      given.pop_back();
      continue;
    }

    const std::size_t last = --branch.nvariables;
    Branch& with = branches_[depth + 1];
    if (branch.covariance.row(last)[last] > kLeastVariance) {
      with.nvariables = last;
      with.covariance.eliminate(branch.covariance, last);
      if (bounded_) with.precision.copy(branch.precision, last);
      given.push_back(node_of(last));
    }
    if (bounded_) branch.precision.eliminate(branch.precision, last);
  }
}

// Scale the pair to unit variances and a correlation r > 0, and let G be the 2 x 2 covariance
// that all the free nodes explain. A subset explains some H between 0 and G. With t the critical
// value and M = [[-t, 1], [1, -t]] / 2, it can separate only if trace(M H) >= r - t, because a
// geometric mean of variances is at most their arithmetic mean. That trace is at most the positive
// eigenvalue of M G.
bool FisherTest::is_hopeless(const Branch& branch, std::size_t nchosen) const {
  if (!bounded_) return false;
  const Pair now = pair_in(branch.covariance), inverse = pair_in(branch.precision);
  const double determinant = inverse.source * inverse.target - inverse.both * inverse.both;
  const double scale = std::copysign(1 / std::sqrt(now.source * now.target), now.both);
  const Pair explained{1 - inverse.target / (determinant * now.source),
                       1 - inverse.source / (determinant * now.target),
                       (now.both + inverse.both / determinant) * scale};
  const double critical =
      critical_[std::min(nchosen + branch.nvariables - 2, critical_.size() - 1)];
  const double half_trace =
      (explained.both - critical * (explained.source + explained.target) / 2) / 2;
  const double area = explained.source * explained.target - explained.both * explained.both;
  const double most = half_trace + std::sqrt(half_trace * half_trace +
                                             (1 - critical * critical) / 4 * std::max(area, 0.0));
  return now.both * scale - critical > most + kBoundMargin;
}

// Tries each pair of free nodes, at a constant cost for each.
bool FisherTest::finish_with_two(const Branch& branch, std::vector<Node>& given) {
  const Triangle& covariance = branch.covariance;
  const Pair now = pair_in(covariance);
  const double critical = critical_[size_];
  for (std::size_t first = branch.nvariables - 1; first > 2; --first) {
    const double* pivot = covariance.row(first);
    if (pivot[first] <= kLeastVariance) continue;
    const double scale = 1 / pivot[first], on_target = pivot[0] * scale,
                 on_source = pivot[1] * scale;
    const Pair pair{now.source - on_source * pivot[1], now.target - on_target * pivot[0],
                    now.both - on_source * pivot[0]};
    for (std::size_t second = first - 1; second >= 2; --second) {
      const double* row = covariance.row(second);
      const double shared = pivot[second];
      if (pair.separated_by(row[second] - shared * shared * scale, row[1] - on_source * shared,
                            row[0] - on_target * shared, critical)) {
        given.insert(given.end(), {node_of(first), node_of(second)});
        return true;
      }
    }
  }
  return false;
}

}  // namespace knockdag::order_pc
