#include "sampler/equations.hpp"

#include <algorithm>
#include <atomic>
#include <bitset>
#include <cmath>
#include <limits>
#include <memory>
#include <stdexcept>
#include <utility>

#include "sampler/normals.hpp"
#include "support/dispatch.hpp"

namespace knockdag::sampler {
namespace {

// Less work than this, counted in nodes and arcs, does not repay starting a thread.
constexpr std::size_t kWorkPerRun = 1 << 18;

KNOCKDAG_VECTORISED
bool all_finite(const double* values, std::size_t count) {
  std::uint64_t others = 0;
  for (std::size_t i = 0; i < count; ++i) {
    others += !(std::fabs(values[i]) <= std::numeric_limits<double>::max());
  }
  return others == 0;
}

inline void add_scaled(double* __restrict sum, double weight, const double* __restrict values) {
#pragma GCC unroll 2
  for (std::size_t lane = 0; lane < kLanes; ++lane) sum[lane] += weight * values[lane];
}

// Turns a tile of noise into values, for the nodes from `node` up to `end`.
KNOCKDAG_VECTORISED
void substitute(const std::int32_t* node, const std::int32_t* end, const std::size_t* first_term,
                const Equations::Term* terms, const Mechanism* mechanisms, double* tile) {
  for (; node != end; ++node) {
    const Mechanism mechanism = mechanisms[*node];
    double* own = tile + *node * kLanes;
#pragma GCC unroll 1  // Unrolled first, these loops are not vectorised.
    for (std::size_t lane = 0; lane < kLanes; ++lane) {
      own[lane] = mechanism.intercept + mechanism.sd * own[lane];
    }
    if (mechanism.gain == 0) continue;
    for (std::size_t term = first_term[*node]; term < first_term[*node + 1]; ++term) {
      add_scaled(own, mechanism.gain * terms[term].weight, tile + terms[term].parent * kLanes);
    }
  }
}

void write_rows(const double* tile, std::size_t nodes, std::size_t rows, double* out) {
  constexpr std::size_t kStrip = 256;  // Nodes whose part of the tile stays in the first cache.
  for (std::size_t begin = 0; begin < nodes; begin += kStrip) {
    const std::size_t end = std::min(nodes, begin + kStrip);
    for (std::size_t row = 0; row < rows; ++row) {
      for (std::size_t node = begin; node < end; ++node) {
        out[row * nodes + node] = tile[node * kLanes + row];
      }
    }
  }
}

}  // namespace

Equations::Equations(std::vector<std::size_t> first_term, std::vector<Term> terms,
                     std::vector<Mechanism> mechanisms, std::vector<std::int32_t> order)
    : first_term_(std::move(first_term)),
      terms_(std::move(terms)),
      mechanisms_(std::move(mechanisms)),
      order_(std::move(order)),
      rank_(size(), -1),
      child_ranks_(size()),
      resting_means_(size()) {
  std::int32_t rank = 0;
  for (const std::int32_t node : order_) {
    if (rank_[node] >= 0) throw std::invalid_argument("the order repeats a node");
    for (std::size_t term = first_term_[node]; term < first_term_[node + 1]; ++term) {
      const std::int32_t parent = terms_[term].parent;
      if (rank_[parent] < 0) throw std::invalid_argument("the order must put parents first");
      child_ranks_[parent].push_back(rank);
    }
    rank_[node] = rank++;
    resting_means_[node] = mean_of(node, mechanisms_[node], resting_means_.data());
  }
}

bool Equations::sample(const std::vector<Intervention>& interventions, std::vector<Column> given,
                       std::uint64_t seed, std::size_t rows, double* out,
                       const Context& context) const {
  std::vector<Mechanism> mechanisms = mechanisms_;
  for (const Intervention& intervention : interventions) {
    mechanisms[intervention.node] = intervention.mechanism;
  }
  std::sort(given.begin(), given.end(),
            [&](const Column& a, const Column& b) { return rank_[a.node] < rank_[b.node]; });
  const std::size_t padded = size() + size() % 2, tile_bytes = padded * kLanes * sizeof(double);
  std::vector<std::vector<double>> storage(context.threads());
  std::atomic<bool> finite{true};
  const std::size_t grain = kWorkPerRun / (kLanes * (size() + terms_.size() / 4 + 1));
  context.parallel_for((rows + kLanes - 1) / kLanes, grain, [&](int worker, std::size_t block) {
    storage[worker].resize((padded + 1) * kLanes);
    void* start = storage[worker].data();
    std::size_t room = storage[worker].size() * sizeof(double);
    auto* tile = static_cast<double*>(std::align(kLanes * sizeof(double), tile_bytes, start, room));
    const std::size_t first_row = block * kLanes, count = std::min(kLanes, rows - first_row);
    fill_normals(seed, first_row, padded, tile);
    const std::int32_t* next = order_.data();
    const auto substitute_until = [&](std::size_t rank) {
      const std::int32_t* end = order_.data() + rank;
      substitute(next, end, first_term_.data(), terms_.data(), mechanisms.data(), tile);
      next = end;
    };
    for (const Column& column : given) {
      substitute_until(rank_[column.node] + 1);
      for (std::size_t row = 0; row < count; ++row) {
        const double value = column.values[first_row + row];
        double& own = tile[column.node * kLanes + row];
        own = std::isnan(value) ? own : value;
      }
    }
    substitute_until(size());
    if (!all_finite(tile, size() * kLanes)) finite = false;
    write_rows(tile, size(), count, out + first_row * size());
  });
  return finite;
}

double Equations::mean_of(std::int32_t node, const Mechanism& mechanism,
                          const double* means) const {
  if (mechanism.gain == 0) return mechanism.intercept;
  double sum = 0;
  for (std::size_t term = first_term_[node]; term < first_term_[node + 1]; ++term) {
    sum += terms_[term].weight * means[terms_[term].parent];
  }
  return mechanism.gain * sum + mechanism.intercept;
}

struct Equations::MeanWorkspace {
  std::vector<Mechanism> mechanisms;
  std::vector<std::uint64_t> stale;  // One bit for each rank.
  bool finite = true;

  void mark(std::int32_t rank) { stale[rank / 64] |= std::uint64_t{1} << (rank % 64); }
};

// Recomputes the stale means and what they change. The rest would come out as they are.
void Equations::update_means(MeanWorkspace& workspace, double* means) const {
  for (std::size_t word = 0; word < workspace.stale.size(); ++word) {
    while (const std::uint64_t bits = workspace.stale[word]) {
      workspace.stale[word] = bits & (bits - 1);
      const std::int32_t node = order_[word * 64 + std::bitset<64>(~bits & (bits - 1)).count()];
      const double mean = mean_of(node, workspace.mechanisms[node], means);
      if (mean == means[node]) continue;
      means[node] = mean;
      if (!std::isfinite(mean)) workspace.finite = false;
      for (const std::int32_t rank : child_ranks_[node]) workspace.mark(rank);
    }
  }
}

bool Equations::means(const Regimes& regimes, double* out, const Context& context) const {
  std::vector<MeanWorkspace> workspaces(context.threads());
  const std::size_t grain = kWorkPerRun / (size() + terms_.size() + 1);
  context.parallel_for(regimes.first.size() - 1, grain, [&](int worker, std::size_t regime) {
    MeanWorkspace& workspace = workspaces[worker];
    if (workspace.stale.empty())
      workspace = {mechanisms_, std::vector<std::uint64_t>(size() / 64 + 1)};
    const Intervention* begin = regimes.interventions.data() + regimes.first[regime];
    const Intervention* end = regimes.interventions.data() + regimes.first[regime + 1];
    for (const Intervention* at = begin; at != end; ++at) {
      workspace.mechanisms[at->node] = at->mechanism;
      workspace.mark(rank_[at->node]);
    }
    double* means = out + regime * size();
    std::copy(resting_means_.begin(), resting_means_.end(), means);
    update_means(workspace, means);
    for (const Intervention* at = begin; at != end; ++at) {
      workspace.mechanisms[at->node] = mechanisms_[at->node];
    }
  });
  return all_finite(resting_means_.data(), size()) &&
         std::all_of(workspaces.begin(), workspaces.end(),
                     [](const MeanWorkspace& workspace) { return workspace.finite; });
}

}  // namespace knockdag::sampler
