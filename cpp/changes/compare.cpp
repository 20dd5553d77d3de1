// GCC vectorises the choices in compare_usual only if no quotient traps and no test is hoisted.
#if defined(__GNUC__) && !defined(__clang__)
#pragma GCC optimize("no-trapping-math", "no-tree-pre")
#endif

#include "changes/compare.hpp"

#include "changes/shape.hpp"
#include "changes/tails.hpp"
#include "support/dispatch.hpp"

namespace knockdag::changes {
namespace {

// Rounding builds up along paths, so this is well above one rounding error.
constexpr double kCancelled = 4e-12;

Summary summary_at(const Summaries& s, std::size_t at) {
  return {s.count[at], s.mean[at], s.variance[at], s.skewness[at], s.kurtosis[at]};
}

// One batch, all nodes. Leaves NaN in z where the full test is needed.
[[gnu::flatten]] KNOCKDAG_VECTORISED void compare_usual(
    const Summaries s, std::size_t first, std::size_t second, double* __restrict difference,
    double* __restrict error, double* __restrict z, double* __restrict shape) {
  for (std::size_t j = 0; j < s.nodes; ++j) {
    const Stratum stratum{summary_at(s, first * s.nodes + j), summary_at(s, second * s.nodes + j)};
    const Contrast contrast = contrast_of(stratum);
    const Verdict verdict = test_usual_means(contrast);
    difference[j] = contrast.difference;
    error[j] = verdict.standard_error;
    z[j] = verdict.z;
    shape[j] = shape_z(shape_score(stratum));
  }
}

double largest_magnitude(const double* first, const double* second, std::size_t nodes) {
  double largest = 0;
  for (std::size_t j = 0; j < nodes; ++j) {
    largest = std::max(largest, std::max(std::abs(first[j]), std::abs(second[j])));
  }
  return largest;
}

KNOCKDAG_VECTORISED void compare_means(const double* __restrict first,
                                       const double* __restrict second,
                                       const double* __restrict units, double default_unit,
                                       std::size_t nodes, double* __restrict difference,
                                       double* __restrict z) {
  for (std::size_t j = 0; j < nodes; ++j) {
    const double gap = second[j] - first[j], unit = units[j] > 0 ? units[j] : default_unit;
    const bool real = std::abs(gap) > kCancelled * (std::abs(first[j]) + unit);
    difference[j] = real ? gap : 0.0;
    z[j] = real ? std::copysign(kCertain, gap) : 0.0;
  }
}

}  // namespace

void compare_summaries(const Summaries& summaries, const Pairings& pairings, bool student,
                       const ScreenNoise& noise, const ChangeTables& out, const Context& context) {
  const std::size_t nodes = summaries.nodes;
  const std::size_t grain = (pairings.size() << 14) / (1 + pairings.first.size() * nodes);
  context.parallel_for(pairings.size(), grain, [&](int, std::size_t c) {
    const std::int64_t begin = pairings.start[c], end = pairings.start[c + 1];
    std::vector<Stratum> strata(end - begin);
    const std::size_t row = c * nodes;
    double inflation = 1;
    for (std::int64_t i = begin; i < end && !noise.priors.empty(); ++i) {
      inflation = std::max(
          {inflation, noise.inflation[pairings.first[i]], noise.inflation[pairings.second[i]]});
    }
    const bool quick = !student && strata.size() == 1;
    if (quick) {
      compare_usual(summaries, pairings.first[begin], pairings.second[begin], out.difference + row,
                    out.standard_error + row, out.z + row, out.shape_z + row);
    }
    for (std::size_t j = 0; j < nodes; ++j) {
      const std::size_t at = row + j;
      if (quick && !std::isnan(out.z[at])) continue;
      std::size_t count = 0;
      for (std::int64_t i = begin; i < end; ++i) {
        strata[count] = {summary_at(summaries, pairings.first[i] * nodes + j),
                         summary_at(summaries, pairings.second[i] * nodes + j)};
        count += strata[count].first.count >= 1 && strata[count].second.count >= 1;
      }
      if (!quick) out.shape_z[at] = student ? 0.0 : shape_z(strata.data(), count);
      if (count == 0) {
        out.difference[at] = out.standard_error[at] = out.z[at] = kNaN;
        continue;
      }
      const Contrast contrast = contrast_of(strata.data(), count);
      NoisePrior prior = noise.priors.empty() ? NoisePrior{} : noise.priors[j];
      prior.variance *= inflation;
      const Verdict verdict = student ? test_student(contrast) : test_means(contrast, prior);
      out.difference[at] = contrast.difference;
      out.standard_error[at] = verdict.standard_error;
      out.z[at] = verdict.z;
    }
  });
}

void compare_exact(const double* means, const std::vector<double>& units, const Pairings& pairings,
                   double* difference, double* z, const Context& context) {
  const std::size_t nodes = units.size();
  const bool lacking = std::find(units.begin(), units.end(), 0.0) != units.end();
  context.parallel_for(pairings.size(), (1 << 18) / (1 + nodes), [&](int, std::size_t c) {
    const std::int64_t i = pairings.start[c];
    if (i == pairings.start[c + 1]) {
      std::fill_n(difference + c * nodes, nodes, kNaN);
      std::fill_n(z + c * nodes, nodes, kNaN);
      return;
    }
    const double* first = means + pairings.first[i] * nodes;
    const double* second = means + pairings.second[i] * nodes;
    compare_means(first, second, units.data(),
                  lacking ? largest_magnitude(first, second, nodes) : 0.0, nodes,
                  difference + c * nodes, z + c * nodes);
  });
}

}  // namespace knockdag::changes
