#include <algorithm>
#include <limits>

#include "bindings/convert.hpp"
#include "search/equations.hpp"
#include "search/order_search.hpp"
#include "search/pooled.hpp"
#include "search/roles.hpp"
#include "search/routes.hpp"
#include "search/scatter.hpp"

namespace knockdag::bindings {
namespace {

// Lists of numbers below `limit`, as the offsets and entries of compressed rows.
using Lists = std::pair<Array<std::int64_t>, Array<Node>>;

Digraph to_lists(const Lists& lists, py::ssize_t count, py::ssize_t limit) {
  const auto offsets = to_indices(lists.first, lists.second.size() + 1);
  require(count >= 0 && lists.first.size() == count + 1 && offsets.front() == 0 &&
              offsets.back() == lists.second.size() &&
              std::is_sorted(offsets.begin(), offsets.end()),
          "the offsets do not describe the lists");
  return {{offsets.begin(), offsets.end()}, to_indices(lists.second, limit)};
}

Blocks to_blocks(const Lists& candidates, py::ssize_t limit) {
  require(candidates.first.size() - 1 <= limit, "there are more responses than nodes");
  Blocks blocks(to_lists(candidates, candidates.first.size() - 1, limit));
  for (Node node = 0; node < blocks.nnodes(); ++node) {
    const NodeRange own = blocks.candidates(node);
    require(own.size() <= kMostCandidates && !std::count(own.begin(), own.end(), node),
            "a node has too many candidates, or is its own");
  }
  return blocks;
}

template <class T>
const T* sized(const Array<T>& array, std::size_t size) {
  require(static_cast<std::size_t>(array.size()) == size, "an array has the wrong size");
  return array.data();
}

std::vector<Loss> to_losses(const Array<double>& table, py::ssize_t count) {
  const double* row = sized(table, 3 * count);
  std::vector<Loss> losses;
  for (; count--; row += 3) {
    require(0 < row[1] && row[1] <= row[2], "a noise variance needs positive, ordered bounds");
    losses.push_back({row[0], row[1], row[2]});
  }
  return losses;
}

GroupedRows to_rows(const Array<double>& values, const Array<Node>& groups,
                    const Array<double>& centres, const Array<double>& scales) {
  require(centres.ndim() == 2, "the centres must be a matrix");
  const std::size_t ngroups = centres.shape(0), ncolumns = centres.shape(1);
  return {ncolumns,
          ngroups,
          sized(values, groups.size() * ncolumns),
          to_indices(groups, centres.shape(0)),
          centres.data(),
          sized(scales, ncolumns)};
}

PooledScatter to_pooled(const Array<double>& total, const Array<double>& shifts,
                        const Array<double>& weights, const Lists& own, py::ssize_t nresponses) {
  require(shifts.ndim() == 2 && nresponses <= shifts.shape(1) && shifts.shape(1) > 0,
          "the shifts need a column for each node");
  const std::size_t nregimes = shifts.shape(0), nnodes = shifts.shape(1);
  return {nnodes,
          nregimes,
          sized(total, nnodes * nnodes),
          shifts.data(),
          sized(weights, nregimes),
          to_lists(own, nresponses, shifts.shape(0))};
}

template <class T>
void centre_into(const Array<double>& values, const Array<Node>& groups,
                 const Array<double>& centres, const Array<double>& scales,
                 py::array_t<T, py::array::c_style>& out, int threads) {
  const GroupedRows rows = to_rows(values, groups, centres, scales);
  require(out.size() == values.size(), "the output has the wrong size");
  T* data = out.mutable_data();
  without_gil(threads, [&](const Context& context) { centre_rows(rows, data, context); });
}

void bind_scatter(py::module_& module) {
  using py::arg;
  module.def("centre_rows", &centre_into<double>, arg("values"), arg("groups"), arg("centres"),
             arg("scales"), arg("out").noconvert(), arg("threads"));
  module.def("centre_rows", &centre_into<float>, arg("values"), arg("groups"), arg("centres"),
             arg("scales"), arg("out").noconvert(), arg("threads"));
  module.def(
      "block_scatter",
      [](const Array<double>& values, const Array<Node>& groups, const Array<double>& centres,
         const Array<double>& scales, const Lists& groups_of, const Lists& candidates,
         bool complete, int threads) {
        const GroupedRows rows = to_rows(values, groups, centres, scales);
        const Blocks blocks = to_blocks(candidates, std::numeric_limits<Node>::max());
        const Digraph wanted = to_lists(groups_of, blocks.nnodes(), centres.shape(0));
        auto found = without_gil(threads, [&](const Context& context) {
          return block_scatter(rows, wanted, blocks, complete, context);
        });
        return std::make_pair(to_array(std::move(found.blocks)), to_array(std::move(found.nrows)));
      },
      arg("values"), arg("groups"), arg("centres"), arg("scales"), arg("groups_of"),
      arg("candidates"), arg("complete"), arg("threads"));
  module.def(
      "total_blocks",
      [](const Array<double>& total, const Array<double>& shifts, const Array<double>& weights,
         const Lists& own, const Lists& candidates, int threads) {
        const auto pooled = to_pooled(total, shifts, weights, own, candidates.first.size() - 1);
        const Blocks blocks = to_blocks(candidates, shifts.shape(1));
        return to_array(without_gil(threads, [&](const Context& context) {
          return total_blocks(pooled, blocks, context);
        }));
      },
      arg("total"), arg("shifts"), arg("weights"), arg("own"), arg("candidates"), arg("threads"));
}

void bind_order(py::module_& module) {
  using py::arg;
  module.def(
      "propose_parents",
      [](const Array<double>& total, const Array<double>& shifts, const Array<double>& weights,
         const Lists& own, const Array<double>& losses, const Array<Node>& rank, double price,
         std::size_t most, int threads) {
        const auto pooled = to_pooled(total, shifts, weights, own, losses.size() / 3);
        const auto costs = to_losses(losses, losses.size() / 3);
        require(!rank.size() || rank.size() == shifts.shape(1), "each node needs a rank");
        const auto ranks = to_vector(rank);
        const auto proposed = without_gil(threads, [&](const Context& context) {
          return propose_parents(pooled, costs, ranks, price, most, context);
        });
        std::vector<Node> sources, targets;
        for (std::size_t node = 0; node < proposed.size(); ++node) {
          sources.insert(sources.end(), proposed[node].begin(), proposed[node].end());
          targets.resize(sources.size(), static_cast<Node>(node));
        }
        return std::make_pair(to_array(std::move(sources)), to_array(std::move(targets)));
      },
      arg("total"), arg("shifts"), arg("weights"), arg("own"), arg("losses"), arg("rank"),
      arg("price"), arg("most"), arg("threads"));
  module.def(
      "search_order",
      [](const Lists& candidates, const Array<double>& total, const Array<double>& targeted,
         const Array<double>& targeted_df, const Array<bool>& required, const Array<double>& losses,
         double price, const Array<Node>& order, const Array<Node>& earlier,
         const Array<Node>& later, const Array<double>& costs) {
        const Blocks blocks = to_blocks(candidates, std::numeric_limits<Node>::max());
        const Node nnodes = blocks.nnodes();
        const Regressions regressions{blocks,
                                      sized(total, blocks.size()),
                                      sized(targeted, blocks.size()),
                                      sized(targeted_df, nnodes),
                                      sized(required, blocks.ncandidates()),
                                      to_losses(losses, nnodes),
                                      price};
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
        auto found = without_gil(1, [&](const Context& context) {
          return search_order(regressions, std::move(start), precedences, context);
        });
        return std::make_pair(to_array(std::move(found.order)), to_array(std::move(found.margins)));
      },
      arg("candidates"), arg("total"), arg("targeted"), arg("targeted_df"), arg("required"),
      arg("losses"), arg("price"), arg("order"), arg("earlier"), arg("later"), arg("costs"));
}

void bind_equations(py::module_& module) {
  using py::arg;
  module.def(
      "fit_equations",
      [](const Lists& candidates, const Array<double>& within, const Array<double>& losses,
         const Array<double>& shifts, const Array<double>& signals, const Array<double>& weights,
         const Array<bool>& between_only, const Array<double>& ridges, const Array<double>& prices,
         const Array<std::uint8_t>& roles, bool thorough, int threads) {
        require(shifts.ndim() == 2 && shifts.shape(1) > 0, "the shifts must be nodes x regimes");
        const Blocks blocks = to_blocks(candidates, shifts.shape(0));
        const std::size_t nregimes = shifts.shape(1), count = blocks.ncandidates();
        const auto starts = to_indices(roles, kRoles);
        const Evidence evidence{blocks,
                                sized(within, blocks.size()),
                                to_losses(losses, blocks.nnodes()),
                                nregimes,
                                shifts.data(),
                                sized(signals, shifts.size()),
                                sized(weights, blocks.nnodes() * nregimes),
                                sized(between_only, count),
                                sized(ridges, count),
                                sized(prices, count * kRoles),
                                starts.data(),
                                thorough};
        require(starts.size() == count, "each candidate needs a role");
        auto found = without_gil(
            threads, [&](const Context& context) { return fit_equations(evidence, context); });
        return std::make_tuple(
            to_array(std::move(found.roles)), to_array(std::move(found.contrasts)),
            to_array(std::move(found.estimates)), to_array(std::move(found.noise)),
            to_array(std::move(found.residuals)), to_array(std::move(found.leverages)));
      },
      arg("candidates"), arg("within"), arg("losses"), arg("shifts"), arg("signals"),
      arg("weights"), arg("between_only"), arg("ridges"), arg("prices"), arg("roles"),
      arg("thorough"), arg("threads"));
  module.def(
      "routes_from",
      [](const Lists& children, const Array<Node>& sources, const Lists& held, int threads) {
        const py::ssize_t nnodes = children.first.size() - 1;
        const Digraph graph = to_lists(children, nnodes, nnodes);
        const Digraph closed = to_lists(held, sources.size(), nnodes);
        const auto starts = to_indices(sources, nnodes);
        return to_array(without_gil(threads, [&](const Context& context) {
          return routes_from(graph, starts, closed, context);
        }));
      },
      arg("children"), arg("sources"), arg("held"), arg("threads"));
}

}  // namespace

void bind_search(py::module_& module) {
  bind_scatter(module);
  bind_order(module);
  bind_equations(module);
}

}  // namespace knockdag::bindings
