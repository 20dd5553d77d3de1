#include "search/pooled.hpp"

#include <cmath>
#include <numeric>

#include "search/stepwise.hpp"

namespace knockdag {
namespace {

// Leaving regimes out of the scatter takes away their own shifts, and moves the centre of the
// rest. Calls remove(vector) for each outer product that this subtracts.
template <class Remove>
void without_own_regimes(const PooledScatter& pooled, Node node, const std::vector<double>& centre,
                         Remove&& remove) {
  for (const Node regime : pooled.own.successors(node)) {
    remove(pooled.shifts + regime * pooled.nnodes);
  }
  if (!pooled.own.successors(node).empty()) remove(centre.data());
}

void moved_centre(const PooledScatter& pooled, Node node, double weight,
                  std::vector<double>& centre) {
  const NodeRange own = pooled.own.successors(node);
  if (own.empty()) return;
  for (const Node regime : own) weight -= pooled.weights[regime];
  centre.assign(pooled.nnodes, 0.0);
  for (const Node regime : own) {
    const double factor = weight > 0 ? std::sqrt(pooled.weights[regime] / weight) : 0.0;
    add_multiple(centre.data(), factor, pooled.shifts + regime * pooled.nnodes, pooled.nnodes);
  }
}

double whole_weight(const PooledScatter& pooled) {
  return std::accumulate(pooled.weights, pooled.weights + pooled.nregimes, 0.0);
}

}  // namespace

std::vector<std::vector<Node>> propose_parents(const PooledScatter& pooled,
                                               const std::vector<Loss>& losses,
                                               const std::vector<Node>& rank, double price,
                                               std::size_t most, const Context& context) {
  const std::size_t size = pooled.nnodes;
  const double weight = whole_weight(pooled);
  std::vector<double> whole_diagonal(size);
  for (std::size_t at = 0; at < size; ++at) whole_diagonal[at] = pooled.total[at * (size + 1)];
  struct Scratch {
    Stepwise stepwise;
    std::vector<double> centre, diagonal, response;
    std::vector<int> allowed;
  };
  std::vector<Scratch> scratches(context.threads());
  std::vector<std::vector<Node>> proposed(losses.size());
  context.parallel_for(losses.size(), 1 + 20000 / (1 + size), [&](int worker, std::size_t node) {
    Scratch& scratch = scratches[worker];
    const Node self = static_cast<Node>(node);
    moved_centre(pooled, self, weight, scratch.centre);
    const auto fetch = [&](std::size_t at, double* out) {
      std::copy_n(pooled.total + at * size, size, out);
      without_own_regimes(pooled, self, scratch.centre,
                          [&](const double* part) { add_multiple(out, -part[at], part, size); });
    };
    scratch.diagonal = whole_diagonal;
    without_own_regimes(pooled, self, scratch.centre, [&](const double* part) {
      for (std::size_t at = 0; at < size; ++at) scratch.diagonal[at] -= part[at] * part[at];
    });
    scratch.allowed.clear();
    for (std::size_t at = 0; at < size; ++at) {
      const bool varies = scratch.diagonal[at] > 1e-12 * whole_diagonal[at];
      if (varies && (rank.empty() ? at != node : rank[at] < rank[node])) {
        scratch.allowed.push_back(static_cast<int>(at));
      }
    }
    scratch.response.resize(size);
    fetch(node, scratch.response.data());
    scratch.stepwise.start(size, scratch.diagonal.data(), scratch.response.data(),
                           scratch.response[node]);
    scratch.stepwise.extend(scratch.allowed, losses[node], price, most, fetch);
    proposed[node].assign(scratch.stepwise.chosen().begin(), scratch.stepwise.chosen().end());
  });
  return proposed;
}

std::vector<double> total_blocks(const PooledScatter& pooled, const Blocks& blocks,
                                 const Context& context) {
  const double weight = whole_weight(pooled);
  std::vector<double> out(blocks.size());
  std::vector<std::vector<double>> centres(context.threads());
  context.parallel_for(blocks.nnodes(), 256, [&](int worker, std::size_t index) {
    const Node node = static_cast<Node>(index);
    const std::size_t side = blocks.side(node);
    double* block = &out[blocks.start(node)];
    const auto each = [&](auto&& visit) {
      for (std::size_t row = 0; row < side; ++row) {
        for (std::size_t column = 0; column < side; ++column) {
          visit(block[row * side + column], blocks.member(node, row), blocks.member(node, column));
        }
      }
    };
    each([&](double& entry, Node a, Node b) { entry = pooled.total[a * pooled.nnodes + b]; });
    moved_centre(pooled, node, weight, centres[worker]);
    without_own_regimes(pooled, node, centres[worker], [&](const double* part) {
      each([&](double& entry, Node a, Node b) { entry -= part[a] * part[b]; });
    });
  });
  return out;
}

}  // namespace knockdag
