#include "changes/ranks.hpp"

#include <array>

namespace knockdag::changes {
namespace {

using Scores = std::array<double, kRankScores>;

// A distinct value and how often it occurs. Counts have few of these, however many rows.
struct Run {
  double value, count;
};

struct Sample {
  std::vector<Run> runs;
  double rows = 0;

  void assign(const double* begin, const double* end) {
    runs.clear();
    for (rows = 0; begin != end && !std::isnan(*begin); ++begin, ++rows) {
      if (runs.empty() || runs.back().value != *begin) runs.push_back({*begin, 0});
      ++runs.back().count;
    }
  }
};

Scores legendre(double x) {
  const double s = x * x;
  return {x,
          3 * s - 1,
          x * (5 * s - 3),
          3 + s * (35 * s - 30),
          x * (15 + s * (63 * s - 70)),
          s * (105 + s * (231 * s - 315)) - 5};
}

// Sums of the first four powers of each score, measured from the sample's first score so that
// a constant sample has no variance at all.
class ScoreSums {
 public:
  void add(const Scores& scores, double count) {
    if (rows_ == 0) origin_ = scores;
    rows_ += count;
    for (std::size_t k = 0; k < kRankScores; ++k) {
      const double step = scores[k] - origin_[k], square = step * step;
      sums_[0][k] += count * step;
      sums_[1][k] += count * square;
      sums_[2][k] += count * square * step;
      sums_[3][k] += count * square * square;
    }
  }

  Summary summary(std::size_t k) const {
    const double m = sums_[0][k] / rows_, second = sums_[1][k] / rows_;
    const double third = sums_[2][k] / rows_, fourth = sums_[3][k] / rows_;
    const double variance = second - m * m;
    if (variance < 1e-20) return {rows_, origin_[k] + m, 0, 0, 0};
    return {rows_, origin_[k] + m, variance,
            (third - m * (3 * second - 2 * m * m)) / (variance * std::sqrt(variance)),
            (fourth - m * (4 * third - m * (6 * second - 3 * m * m))) / (variance * variance)};
  }

 private:
  double rows_ = 0;
  Scores origin_{}, sums_[4]{};
};

using Strata = std::array<std::vector<Stratum>, kRankScores>;

// Ranks two samples together, ties sharing their middle rank, and summarises each score.
void add_stratum(const Sample& first, const Sample& second, Strata& strata) {
  const double per_row = 1 / (first.rows + second.rows);
  ScoreSums of_first, of_second;
  double below = 0;
  auto a = first.runs.begin(), b = second.runs.begin();
  while (a != first.runs.end() || b != second.runs.end()) {
    const bool in_first = a != first.runs.end() && (b == second.runs.end() || a->value <= b->value);
    const bool in_second = !in_first || (b != second.runs.end() && b->value == a->value);
    const double count = (in_first ? a->count : 0) + (in_second ? b->count : 0);
    const Scores scores = legendre((2 * below + count) * per_row - 1);
    if (in_first) of_first.add(scores, (a++)->count);
    if (in_second) of_second.add(scores, (b++)->count);
    below += count;
  }
  for (std::size_t k = 0; k < kRankScores; ++k) {
    strata[k].push_back({of_first.summary(k), of_second.summary(k)});
  }
}

// Scores are bounded, so they can be no more surprising than their permutation variance allows.
// This matters in small groups, whose ranks lie closer together than independent values would.
double permutation_z(const std::vector<Stratum>& strata) {
  double sum = 0, variance = 0;
  for (const auto& [x, y] : strata) {
    const double rows = x.count + y.count, weight = x.count * y.count / rows, gap = y.mean - x.mean;
    sum += weight * gap;
    variance +=
        weight * (x.count * x.variance + y.count * y.variance + weight * gap * gap) / (rows - 1);
  }
  return variance > 1e-20 ? std::abs(sum) / std::sqrt(variance) : 0.0;
}

}  // namespace

void compare_ranks(const double* columns, std::size_t nodes,
                   const std::vector<std::int64_t>& bounds, const Pairings& pairings,
                   double* largest, const Context& context) {
  context.parallel_for(nodes, 1, [&](int, std::size_t j) {
    const double* column = columns + j * bounds.back();
    std::vector<Sample> samples(bounds.size() - 1);
    for (std::size_t g = 0; g < samples.size(); ++g) {
      samples[g].assign(column + bounds[g], column + bounds[g + 1]);
    }
    Strata strata;
    for (std::size_t c = 0; c < pairings.size(); ++c) {
      context.poll();
      for (auto& of_score : strata) of_score.clear();
      for (std::int64_t i = pairings.start[c]; i < pairings.start[c + 1]; ++i) {
        const Sample &first = samples[pairings.first[i]], &second = samples[pairings.second[i]];
        if (first.rows > 0 && second.rows > 0) add_stratum(first, second, strata);
      }
      double best = 0;
      for (const auto& of_score : strata) {
        const double bound = permutation_z(of_score);
        if (bound <= best) continue;
        const double z = test_means(contrast_of(of_score.data(), of_score.size()), {}).z;
        if (std::abs(z) > best) best = std::min(std::abs(z), bound);
      }
      largest[c * nodes + j] = best;
    }
  });
}

}  // namespace knockdag::changes
