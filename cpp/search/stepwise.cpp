#include "search/stepwise.hpp"

#include <algorithm>
#include <cmath>

#include "support/dispatch.hpp"

namespace knockdag {
namespace {

constexpr double kCollinear = 1e-11;

// Takes from a column of the scatter what the `count` columns of the factor account for.
KNOCKDAG_VECTORISED void eliminate(double* __restrict column, const double* given,
                                   const double* factor, std::size_t count, std::size_t size,
                                   std::size_t at) {
  std::copy_n(given, size, column);
  for (; count >= 4; count -= 4, factor += 4 * size) {
    const double *a = factor, *b = a + size, *c = b + size, *d = c + size;
    const double wa = a[at], wb = b[at], wc = c[at], wd = d[at];
    for (std::size_t other = 0; other < size; ++other) {
      column[other] -= (wa * a[other] + wb * b[other]) + (wc * c[other] + wd * d[other]);
    }
  }
  for (; count; --count, factor += size) {
    const double weight = factor[at];
    for (std::size_t other = 0; other < size; ++other) column[other] -= weight * factor[other];
  }
}

// Scales a column, and with a `sign` of 1 takes it out of `left` and `shared`; with -1 puts it
// back.
KNOCKDAG_VECTORISED void account(double* __restrict column, double scale, double sign,
                                 double projection, double* __restrict left,
                                 double* __restrict shared, std::size_t size) {
  for (std::size_t other = 0; other < size; ++other) {
    const double value = column[other] *= scale;
    left[other] -= sign * value * value;
    shared[other] -= sign * projection * value;
  }
}

KNOCKDAG_VECTORISED void rotate(double* __restrict first, double* __restrict second, double cosine,
                                double sine, std::size_t size) {
  for (std::size_t at = 0; at < size; ++at) {
    const double a = first[at], b = second[at];
    first[at] = cosine * a + sine * b;
    second[at] = cosine * b - sine * a;
  }
}

}  // namespace

void Stepwise::start(const Scatter& scatter, const double* response, double total) {
  scatter_ = scatter;
  left_.assign(scatter.diagonal, scatter.diagonal + scatter.size);
  shared_.assign(response, response + scatter.size);
  chosen_.clear();
  projections_.clear();
  rss_ = total;
}

bool Stepwise::is_free(int at) const {
  return left_[at] > kCollinear * scatter_.diagonal[at] + 1e-200;
}

void Stepwise::extend(const std::vector<int>& allowed, const Loss& loss, double penalty,
                      std::size_t most) {
  constexpr double kTie = 1e-9;
  while (chosen_.size() < most) {
    int best = -1;
    double gain = 0;
    for (const int at : allowed) {
      const double square = shared_[at] * shared_[at];
      if (square > gain * left_[at] * (1 + kTie) && is_free(at)) {
        gain = square / left_[at];
        best = at;
      }
    }
    if (best < 0 || loss.rise(rss_ - gain, gain) <= penalty * loss.inflation(chosen_.size()))
      return;
    add(best);
  }
}

void Stepwise::add(int at) {
  if (!is_free(at)) return;
  const std::size_t size = scatter_.size, count = chosen_.size();
  if (factor_.size() < (count + 1) * size) factor_.resize((count + 1) * size);
  double* column = &factor_[count * size];
  eliminate(column, scatter_.first + at * scatter_.stride, factor_.data(), count, size, at);
  const double root = std::sqrt(left_[at]), scale = 1 / root, projection = shared_[at] * scale;
  account(column, scale, 1, projection, left_.data(), shared_.data(), size);
  column[at] = root;
  left_[at] = 0;
  rss_ -= projection * projection;
  chosen_.push_back(at);
  projections_.push_back(projection);
}

// Rotations move the term's column to the end of the factor, from where it is given back.
void Stepwise::remove(std::size_t term) {
  const std::size_t size = scatter_.size;
  for (; term + 1 < chosen_.size(); ++term) {
    double *first = &factor_[term * size], *second = first + size;
    const int next = chosen_[term] = chosen_[term + 1];
    const double length = std::sqrt(first[next] * first[next] + second[next] * second[next]);
    const double cosine = first[next] / length, sine = second[next] / length;
    rotate(first, second, cosine, sine, size);
    rotate(&projections_[term], &projections_[term + 1], cosine, sine, 1);
  }
  const double projection = projections_.back();
  account(&factor_[term * size], 1, -1, projection, left_.data(), shared_.data(), size);
  rss_ += projection * projection;
  chosen_.pop_back();
  projections_.pop_back();
  for (const int at : chosen_) left_[at] = 0;
}

// Builds the inverse of the triangular factor a row at a time.
void Stepwise::solve() {
  const std::size_t size = scatter_.size, count = chosen_.size();
  coefficients.assign(count, 0.0);
  importance.assign(count, 0.0);
  if (inverse_.size() < count * count) inverse_.resize(count * count);
  for (std::size_t row = 0; row < count; ++row) {
    const double* entries = &factor_[chosen_[row]];
    double* own = &inverse_[row * count];
    const double reciprocal = own[row] = 1 / entries[row * size];
    for (std::size_t via = 0; via < row; ++via) {
      const double weight = -entries[via * size] * reciprocal, *earlier = &inverse_[via * count];
      for (std::size_t term = 0; term < via; ++term) own[term] += weight * earlier[term];
      own[via] = weight * earlier[via];
    }
    for (std::size_t term = 0; term <= row; ++term) {
      coefficients[term] += own[term] * projections_[row];
      importance[term] += own[term] * own[term];
    }
  }
  for (std::size_t term = 0; term < count; ++term) {
    importance[term] = coefficients[term] * coefficients[term] / importance[term];
  }
}

}  // namespace knockdag
