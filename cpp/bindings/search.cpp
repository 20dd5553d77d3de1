#include <algorithm>
#include <tuple>

#include "bindings/lists.hpp"
#include "search/order_search.hpp"
#include "search/pooled.hpp"
#include "search/scatter.hpp"

namespace knockdag::bindings {
namespace {

Blocks to_blocks(const Lists& candidates) {
  const py::ssize_t nnodes = candidates.first.size() - 1;
  Blocks blocks(to_lists(candidates, nnodes, nnodes));
  for (Node node = 0; node < blocks.nnodes(); ++node) {
    std::vector<Node> own(blocks.candidates(node).begin(), blocks.candidates(node).end());
    own.push_back(node);
    std::sort(own.begin(), own.end());
    require(own.size() <= kMostCandidates + 1 && std::unique(own.begin(), own.end()) == own.end(),
            "a node has too many candidates, one twice, or itself");
  }
  return blocks;
}

auto scatter_of_blocks(const py::array& values, const Array<Node>& groups, Node ngroups,
                       const Lists& groups_of, const Lists& candidates, int threads) {
  require(ngroups >= 0, "the number of groups is negative");
  const Blocks blocks = to_blocks(candidates);
  const auto numbers = to_indices(groups, ngroups);
  const Digraph wanted = to_lists(groups_of, blocks.nnodes(), ngroups);
  const auto summed = [&](const auto& typed) {
    const auto* rows = sized(typed, groups.size() * blocks.nnodes());
    return to_array(without_gil(threads, [&](const Context& context) {
      return block_scatter(rows, numbers, ngroups, wanted, blocks, context);
    }));
  };
  return py::isinstance<py::array_t<float>>(values) ? summed(Array<float>(values))
                                                    : summed(Array<double>(values));
}

auto propose(const Array<double>& scatter, double df, const Array<Node>& rank, double penalty,
             std::size_t most, int threads) {
  require(scatter.ndim() == 2, "the scatter must be a matrix");
  const std::size_t nnodes = scatter.shape(0);
  const double* matrix = sized(scatter, nnodes * nnodes);
  require(!rank.size() || rank.size() == scatter.shape(0), "each node needs a rank");
  const auto ranks = to_vector(rank);
  const auto proposed = without_gil(threads, [&](const Context& context) {
    return propose_parents(matrix, nnodes, {df}, ranks, penalty, most, context);
  });
  std::vector<Node> sources, targets;
  std::vector<double> slopes;
  for (std::size_t node = 0; node < proposed.size(); ++node) {
    const Proposal& own = proposed[node];
    sources.insert(sources.end(), own.parents.begin(), own.parents.end());
    slopes.insert(slopes.end(), own.slopes.begin(), own.slopes.end());
    targets.resize(sources.size(), static_cast<Node>(node));
  }
  return std::make_tuple(to_array(std::move(sources)), to_array(std::move(targets)),
                         to_array(std::move(slopes)));
}

// Each candidate's slope and its variance, or NaN; and each node's noise variance.
auto slopes_in_order(const Regressions& regressions, const std::vector<Node>& order,
                     const Context& context) {
  const Blocks& blocks = regressions.blocks;
  const std::vector<Node> place = places_in(order);
  std::vector<double> slopes(blocks.ncandidates(), NAN), variances = slopes, noise(order.size());
  LocalScore score(regressions);
  for (const Node node : order) {
    context.poll();
    CandidateSet allowed;
    for (std::size_t slot = 0; slot < blocks.candidates(node).size(); ++slot) {
      allowed[slot] = place[blocks.candidates(node)[slot]] < place[node];
    }
    score.select(node, allowed);
    const Stepwise& fit = score.fit();
    const Loss left{regressions.losses[node].df - static_cast<double>(fit.chosen().size())};
    noise[node] = left.variance(fit.rss());
    for (std::size_t term = 0; term < fit.chosen().size(); ++term) {
      const std::size_t at = blocks.first_candidate(node) + fit.chosen()[term];
      slopes[at] = fit.coefficients[term];
      variances[at] = noise[node] * slopes[at] * slopes[at] / fit.importance[term];
    }
  }
  return std::make_tuple(std::move(slopes), std::move(variances), std::move(noise));
}

auto search(const Lists& candidates, const Array<double>& total, const Array<double>& df,
            const Array<double>& targeted, const Array<double>& targeted_df,
            const Array<bool>& required, const Array<double>& means, const Array<double>& weights,
            const Lists& own_units, double penalty, double edge_penalty, const Array<Node>& order,
            const Array<Node>& earlier, const Array<Node>& later, const Array<double>& costs,
            bool turning) {
  const Blocks blocks = to_blocks(candidates);
  const Node nnodes = blocks.nnodes();
  std::vector<Loss> losses;
  for (Node node = 0; node < nnodes; ++node) losses.push_back({sized(df, nnodes)[node]});
  const std::size_t nunits = weights.size();
  Regressions regressions{blocks,
                          sized(total, blocks.size()),
                          sized(targeted, blocks.size()),
                          sized(targeted_df, nnodes),
                          sized(required, blocks.ncandidates()),
                          losses,
                          penalty,
                          sized(means, nnodes * nunits),
                          weights.data(),
                          nunits,
                          to_lists(own_units, nnodes, weights.size())};
  auto start = to_indices(order, nnodes), sorted = start;
  std::sort(sorted.begin(), sorted.end());
  require(order.size() == nnodes && std::unique(sorted.begin(), sorted.end()) == sorted.end(),
          "the order must hold each node once");
  const auto firsts = to_indices(earlier, nnodes), seconds = to_indices(later, nnodes);
  const double* cost = sized(costs, firsts.size());
  require(firsts.size() == seconds.size(), "a precedence needs two nodes");
  std::vector<Precedence> precedences;
  for (std::size_t at = 0; at < firsts.size(); ++at) {
    if (firsts[at] != seconds[at]) precedences.push_back({firsts[at], seconds[at], cost[at]});
  }
  OrderedGraph found;
  auto [slopes, variances, noise] = without_gil(1, [&](const Context& context) {
    found = search_order(regressions, std::move(start), precedences, turning, context);
    regressions.penalty = edge_penalty;
    return slopes_in_order(regressions, found.order, context);
  });
  return std::make_tuple(to_array(std::move(found.order)), to_array(std::move(found.margins)),
                         to_array(std::move(slopes)), to_array(std::move(variances)),
                         to_array(std::move(noise)), found.stopped_early);
}

}  // namespace

void bind_search(py::module_& module) {
  using py::arg;
  module.def("block_scatter", &scatter_of_blocks, arg("values"), arg("groups"), arg("ngroups"),
             arg("groups_of"), arg("candidates"), arg("threads"));
  module.def("propose_parents", &propose, arg("scatter"), arg("df"), arg("rank"), arg("penalty"),
             arg("most"), arg("threads"));
  module.def("search_order", &search, arg("candidates"), arg("total"), arg("df"), arg("targeted"),
             arg("targeted_df"), arg("required"), arg("means"), arg("weights"), arg("own_units"),
             arg("penalty"), arg("edge_penalty"), arg("order"), arg("earlier"), arg("later"),
             arg("costs"), arg("turning"));
}

}  // namespace knockdag::bindings
