#include "mechanisms/additive.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "mechanisms/features.hpp"
#include "support/dispatch.hpp"

namespace knockdag {
namespace {

constexpr double kRidge = 1e-4;  // Of features whose variance is 1.

bool has(BlockSet set, int block) { return ((set >> block) & 1U) != 0; }

// Goodnight's sweep, which is its own inverse.
KNOCKDAG_VECTORISED void sweep(double* matrix, int size, int pivot) {
  double* __restrict line = matrix + pivot * size;
  const double inverse = 1 / line[pivot];
  for (int column = 0; column < size; ++column) line[column] *= inverse;
  for (int row = 0; row < size; ++row) {
    if (row == pivot) continue;
    double* __restrict other = matrix + row * size;
    const double factor = other[pivot];
    for (int column = 0; column < size; ++column) other[column] -= factor * line[column];
    other[pivot] = -factor * inverse;
  }
  line[pivot] = inverse;
}

// Eliminates the lines of a matrix in turn; returns the log of the product of the `last` pivots.
KNOCKDAG_VECTORISED double eliminate(double* matrix, int size, int last) {
  double logarithm = 0;
  for (int pivot = 0; pivot < size; ++pivot) {
    const double* __restrict line = matrix + pivot * size;
    if (pivot >= size - last) logarithm += std::log(line[pivot]);
    for (int row = pivot + 1; row < size; ++row) {
      double* __restrict other = matrix + row * size;
      const double factor = other[pivot] / line[pivot];
      for (int column = pivot + 1; column < size; ++column) other[column] -= factor * line[column];
    }
  }
  return logarithm;
}

// The log determinant of the responses' scatter, given the blocks in `given`.
double residual(const std::vector<double>& sums, const std::vector<int>& starts, BlockSet given,
                std::vector<double>& work) {
  const int responses = static_cast<int>(starts.size()) - 2, size = starts.back();
  std::vector<int> lines;
  for (int block = 0; block <= responses; ++block) {
    if (block < responses && !has(given, block)) continue;
    for (int line = starts[block]; line < starts[block + 1]; ++line) lines.push_back(line);
  }
  work.clear();
  for (const int row : lines) {
    for (const int column : lines) work.push_back(sums[row * size + column]);
  }
  return eliminate(work.data(), static_cast<int>(lines.size()), size - starts[responses]);
}

}  // namespace

AdditiveScore::AdditiveScore(std::vector<int> starts, BlockScatter usual, BlockScatter targeted,
                             BlockSet required, double penalty)
    : starts_(std::move(starts)),
      swept_(std::move(usual)),
      targeted_(std::move(targeted)),
      required_(required),
      penalty_(penalty) {
  const int size = starts_.back();
  for (BlockScatter* scatter : {&swept_, &targeted_}) {
    for (int line = 0; line < size; ++line) {
      scatter->sums[line * size + line] += kRidge * (scatter->nrows + 1);
    }
  }
  empty_ = log_determinant(-1);
}

double AdditiveScore::penalty(int block) const {
  const double df = (starts_[block + 1] - starts_[block]) * (starts_.back() - starts_[nblocks()]);
  return chance_gain(df, penalty_);
}

// In a swept matrix, the same elimination adds a block that is out and removes one that is in.
double AdditiveScore::log_determinant(int toggled) {
  const double found =
      residual(swept_.sums, starts_, toggled < 0 ? 0 : BlockSet{1} << toggled, work_);
  effort_ += 20 * static_cast<double>(work_.size());
  return found;
}

void AdditiveScore::toggle(int block) {
  for (int line = starts_[block]; line < starts_[block + 1]; ++line) {
    sweep(swept_.sums.data(), starts_.back(), line);
    effort_ += static_cast<double>(swept_.sums.size());
  }
  parents_ ^= BlockSet{1} << block;
}

void AdditiveScore::move_to(BlockSet parents) {
  for (int block = 0; block < nblocks(); ++block) {
    if (has(parents_ ^ parents, block)) toggle(block);
  }
}

BlockChoice AdditiveScore::best(BlockSet allowed) {
  if (const auto found = known_.find(allowed); found != known_.end()) return found->second;
  move_to((parents_ | required_) & allowed);
  for (int step = 0; step < 4 * nblocks(); ++step) {
    const double now = log_determinant(-1);
    double most = 1e-6;
    int chosen = -1;
    for (int block = 0; block < nblocks(); ++block) {
      if (!has(allowed & ~required_, block)) continue;
      const double gain = swept_.nrows / 2 * (now - log_determinant(block)) +
                          (has(parents_, block) ? penalty(block) : -penalty(block));
      if (gain > most) most = gain, chosen = block;
    }
    if (chosen < 0) break;
    toggle(chosen);
  }
  double score = swept_.nrows / 2 * (empty_ - log_determinant(-1)) + gain_when_targeted(parents_);
  for (int block = 0; block < nblocks(); ++block)
    score -= has(parents_, block) ? penalty(block) : 0;
  return known_[allowed] = {score, parents_};
}

std::vector<AdditiveTerm> AdditiveScore::terms(BlockSet parents) {
  move_to(parents);
  const double now = log_determinant(-1);
  std::vector<AdditiveTerm> found;
  for (int block = 0; block < nblocks(); ++block) {
    if (!has(parents, block)) continue;
    AdditiveTerm term{block, std::max(swept_.nrows / 2 * (log_determinant(block) - now), 0.0), {}};
    for (int line = starts_[block]; line < starts_[block + 1]; ++line) {
      term.slopes.push_back(swept_.sums[line * starts_.back() + starts_[nblocks()]]);
    }
    found.push_back(std::move(term));
  }
  std::stable_sort(found.begin(), found.end(),
                   [](const AdditiveTerm& a, const AdditiveTerm& b) { return a.gain > b.gain; });
  return found;
}

double AdditiveScore::gain_when_targeted(BlockSet parents) {
  const auto [place, fresh] = known_targeted_.try_emplace(parents, 0);
  if (!fresh) return place->second;
  double width = 0;
  for (int block = 0; block < nblocks(); ++block) {
    width += has(parents, block) ? starts_[block + 1] - starts_[block] : 0;
  }
  if (targeted_.nrows < 4 * width + 4) return 0;
  const double gain = residual(targeted_.sums, starts_, 0, work_) -
                      residual(targeted_.sums, starts_, parents, work_);
  effort_ += static_cast<double>(work_.size()) * width;
  const double df = width * (starts_.back() - starts_[nblocks()]);
  return place->second = std::max(0.0, (targeted_.nrows - width / 2) / 2 * gain - df);
}

}  // namespace knockdag
