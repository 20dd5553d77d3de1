#include "search/equations.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "search/roles.hpp"
#include "search/vectors.hpp"

namespace knockdag {
namespace {

// The regimes' means of the response and of each regressor: centred, and weighted by `roots`.
struct Design {
  std::size_t nregimes;
  std::vector<double> roots, columns;
  double weight;

  double* column(std::size_t index) { return &columns[index * nregimes]; }

  void fill(const Evidence& evidence, Node node) {
    nregimes = evidence.nregimes;
    const double* weights = evidence.weights + node * nregimes;
    weight = std::max(std::accumulate(weights, weights + nregimes, 0.0), 1e-300);
    roots.resize(nregimes);
    std::transform(weights, weights + nregimes, roots.begin(), [](double w) { return sqrt(w); });
    const NodeRange candidates = evidence.blocks.candidates(node);
    const bool* between_only = evidence.between_only + evidence.blocks.first_candidate(node);
    columns.resize((1 + 2 * candidates.size()) * nregimes);
    std::copy_n(evidence.shifts + node * nregimes, nregimes, column(0));
    for (std::size_t slot = 0; slot < candidates.size(); ++slot) {
      const double* signal = evidence.signals + candidates[slot] * nregimes;
      const double* shift = evidence.shifts + candidates[slot] * nregimes;
      std::copy_n(between_only[slot] ? signal : shift, nregimes, column(1 + 2 * slot));
      std::copy_n(column(1 + 2 * slot), nregimes, column(2 + 2 * slot));
      add_multiple(column(2 + 2 * slot), -1, signal, nregimes);
    }
    for (std::size_t index = 0; index <= 2 * candidates.size(); ++index) {
      double* values = column(index);
      const double mean = dot(values, weights, nregimes) / weight;
      for (std::size_t at = 0; at < nregimes; ++at) values[at] = (values[at] - mean) * roots[at];
    }
  }
};

std::vector<double> joint_scatter(const Evidence& evidence, Node node, Design& design) {
  const std::size_t block_side = evidence.blocks.side(node), side = 2 * block_side - 1;
  const double* within = evidence.within + evidence.blocks.start(node);
  const bool* between_only = evidence.between_only + evidence.blocks.first_candidate(node);
  const auto has_rows = [&](std::size_t index) { return !index || !between_only[(index - 1) / 2]; };
  std::vector<double> scatter(side * side);
  for (std::size_t a = 0; a < side; ++a) {
    for (std::size_t b = 0; b <= a; ++b) {
      double entry = dot(design.column(a), design.column(b), design.nregimes);
      if (has_rows(a) && has_rows(b)) entry += within[(a + 1) / 2 * block_side + (b + 1) / 2];
      scatter[a * side + b] = scatter[b * side + a] = entry;
    }
  }
  return scatter;
}

void write_residuals(const RoleSearch& search, Design& design, double* residuals,
                     double* leverages) {
  const std::size_t size = design.nregimes, side = 1 + 2 * search.roles().size();
  std::vector<double> mixed(size);
  std::copy_n(design.column(0), size, residuals);
  for (std::size_t a = 1; a < side; ++a) {
    if (!search.uses(a)) continue;
    const double* column = design.column(a);
    add_multiple(residuals, -search.at(0, a), column, size);
    std::fill(mixed.begin(), mixed.end(), 0.0);
    for (std::size_t b = 1; b <= a; ++b) {
      if (!search.uses(b)) continue;
      add_multiple(mixed.data(), (a == b ? -1 : -2) * search.at(a, b), design.column(b), size);
    }
    for (std::size_t at = 0; at < size; ++at) leverages[at] += mixed[at] * column[at];
  }
  for (std::size_t at = 0; at < size; ++at) {
    const double root = design.roots[at];
    residuals[at] = root > 0 ? residuals[at] / root : 0.0;
    leverages[at] += root * root / design.weight;
  }
}

void fit(const Evidence& evidence, Node node, Design& design, Equations& out) {
  const std::size_t first = evidence.blocks.first_candidate(node);
  const std::size_t count = evidence.blocks.candidates(node).size(), side = 1 + 2 * count;
  design.fill(evidence, node);
  auto scatter = joint_scatter(evidence, node, design);
  for (std::size_t slot = 0; slot < count; ++slot) {
    const std::size_t value = 1 + 2 * slot, noise = value + 1;
    out.estimates[(first + slot) * kEstimates + kInformation] = scatter[value * (side + 1)] +
                                                                scatter[noise * (side + 1)] -
                                                                2 * scatter[value * side + noise];
    scatter[noise * (side + 1)] += evidence.ridges[first + slot];
  }
  const Loss& loss = evidence.losses[node];
  RoleSearch search(std::move(scatter), count, loss, evidence.prices + first * kRoles);
  search.minimise({{evidence.roles + first, evidence.roles + first + count},
                   std::vector<std::uint8_t>(count, kCause),
                   std::vector<std::uint8_t>(count, kConfounded)});
  if (evidence.thorough) search.challenge_causes();
  std::copy_n(search.roles().begin(), count, out.roles.begin() + first);
  std::copy_n(search.contrasts().begin(), count * kRoles, out.contrasts.begin() + first * kRoles);
  const double left = std::max(loss.df - static_cast<double>(search.nregressors()), 1.0);
  const double noise = out.noise[node] = loss.variance(search.at(0, 0) * loss.df / left);
  for (std::size_t slot = 0; slot < count; ++slot) {
    const std::size_t value = 1 + 2 * slot;
    double* estimates = &out.estimates[(first + slot) * kEstimates];
    // For a regressor that is not in use, these are the numbers that it would get.
    const double diagonal = search.at(value, value);
    const double spread = search.uses(value) ? -diagonal : 1 / std::max(diagonal, 1e-100);
    estimates[kEffect] = search.at(0, value) * (search.uses(value) ? 1 : spread);
    estimates[kEffectVariance] = noise * spread;
    estimates[kBias] = search.uses(value + 1) ? search.at(0, value + 1) : 0.0;
  }
  const std::size_t row = node * evidence.nregimes;
  write_residuals(search, design, &out.residuals[row], &out.leverages[row]);
}

}  // namespace

Equations fit_equations(const Evidence& evidence, const Context& context) {
  const std::size_t nnodes = evidence.blocks.nnodes(), count = evidence.blocks.ncandidates();
  Equations out;
  out.roles.resize(count);
  out.contrasts.resize(count * kRoles);
  out.estimates.resize(count * kEstimates);
  out.noise.resize(nnodes);
  out.residuals.resize(nnodes * evidence.nregimes);
  out.leverages.resize(nnodes * evidence.nregimes);
  std::vector<Design> designs(context.threads());
  context.parallel_for(nnodes, 16, [&](int worker, std::size_t node) {
    fit(evidence, static_cast<Node>(node), designs[worker], out);
  });
  return out;
}

}  // namespace knockdag
