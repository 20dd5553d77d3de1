#include <pybind11/stl.h>

#include <array>
#include <optional>

#include "bindings/convert.hpp"
#include "refine/bases.hpp"
#include "refine/isolation.hpp"
#include "refine/judge.hpp"
#include "refine/non_descendants.hpp"
#include "refine/published.hpp"

namespace knockdag::bindings {
namespace {

using namespace refine;                   // NOLINT(google-build-using-namespace)
using refine::Contrast, refine::Verdict;  // The tests of changes have their own.
using ThresholdValues = std::array<double, 8>;

Thresholds to_thresholds(const ThresholdValues& v) {
  return {v[0], v[1], v[2], v[3], v[4], v[5], v[6], v[7]};
}

Digraph to_graph(const Array<Node>& arcs, Node nnodes) {
  require(arcs.ndim() == 2 && arcs.shape(1) == 2, "arcs must be (source, target) rows");
  const auto ends = to_indices(arcs, nnodes);
  std::vector<Node> sources, targets;
  for (std::size_t at = 0; at < ends.size(); at += 2) {
    require(ends[at] != ends[at + 1], "an arc must join two nodes");
    sources.push_back(ends[at]);
    targets.push_back(ends[at + 1]);
  }
  return {nnodes, sources, targets};
}

std::vector<bool> to_flags(const Array<bool>& flags, Node nnodes) {
  require(flags.size() == nnodes, "there must be one flag for each node");
  return to_vector(flags);
}

void sort_and_check(std::vector<NodeSet>& sets, Node nnodes) {
  for (NodeSet& set : sets) {
    std::sort(set.begin(), set.end());
    require(set.empty() || (set.front() >= 0 && set.back() < nnodes), "a node is out of range");
  }
}

template <class T, class Rows, class Field>
py::array_t<T> column(const Rows& rows, Field&& field) {
  std::vector<T> values;
  values.reserve(rows.size());
  for (const auto& row : rows) values.push_back(static_cast<T>(std::invoke(field, row)));
  return to_array(std::move(values));
}

py::list to_list(const std::vector<Need>& needs) {
  py::list list;
  for (const Need& need : needs) list.append(py::make_tuple(need.source, need.held, need.targets));
  return list;
}

void put(Contrasts& self, const std::vector<std::size_t>& numbers, const Array<Node>& sources,
         std::vector<NodeSet> targeted, const std::vector<double>& rows,
         const Array<bool>& nonlinear_flags, const Array<double>& difference,
         const std::optional<Array<double>>& error, const Array<double>& z,
         const std::optional<Array<double>>& shape_z, const ThresholdValues& thresholds,
         double least, int threads) {
  const std::size_t count = numbers.size();
  const auto moved = to_indices(sources, self.nnodes());
  const auto nonlinear = to_flags(nonlinear_flags, self.nnodes());
  sort_and_check(targeted, self.nnodes());
  require(z.ndim() == 2 && z.shape(1) <= self.nnodes(), "z needs a column for each measured node");
  require(moved.size() == count && targeted.size() == count && rows.size() == count &&
              static_cast<std::size_t>(z.shape(0)) == count && difference.size() == z.size() &&
              (!error || error->size() == z.size()) && (!shape_z || shape_z->size() == z.size()),
          "the arguments must describe the same contrasts");
  const auto width = static_cast<Node>(z.shape(1));
  std::vector<Contrast> read(count);
  without_gil(threads, [&](const Context& context) {
    context.parallel_for(count, 1 + (1 << 18) / (1 + width), [&](int, std::size_t at) {
      const std::size_t first = at * width;
      const TestRow row{width, difference.data() + first, error ? error->data() + first : nullptr,
                        z.data() + first, shape_z ? shape_z->data() + first : nullptr};
      read[at] =
          read_contrast(moved[at], targeted[at], rows[at], row, to_thresholds(thresholds), least);
    });
  });
  for (std::size_t at = 0; at < count; ++at) {
    require(numbers[at] == self.size() ||
                (numbers[at] < self.size() && self[numbers[at]].source == moved[at]),
            "a contrast must be the next one, or replace one of the same source");
    read[at].nonlinear = nonlinear[moved[at]];
    self.put(numbers[at], std::move(read[at]));
  }
}

py::tuple responses(const Contrasts& self, const Array<std::int32_t>& numbers,
                    const Array<Node>& targets) {
  const auto contrasts = to_indices(numbers, static_cast<py::ssize_t>(self.size()));
  require(targets.size() == numbers.size(), "there must be one target for each contrast");
  std::vector<Response> found;
  found.reserve(contrasts.size());
  for (const auto number : contrasts) {
    found.push_back(self[number].response_of(targets.data()[found.size()]));
  }
  return py::make_tuple(column<double>(found, &Response::strength),
                        column<double>(found, &Response::effect),
                        column<double>(found, &Response::error));
}

py::tuple to_columns(const std::vector<Verdict>& verdicts, std::vector<Node> component) {
  return py::make_tuple(
      column<Node>(verdicts, &Verdict::source), column<Node>(verdicts, &Verdict::target),
      column<std::int8_t>(verdicts, &Verdict::finding),
      column<std::int32_t>(verdicts, &Verdict::contrast), to_array(std::move(component)));
}

py::tuple judge_all(const Contrasts& self, const Array<Node>& known_arcs,
                    const Array<Node>& forbidden_arcs, const ThresholdValues& threshold_values) {
  const Digraph known = to_graph(known_arcs, self.nnodes());
  const Digraph forbidden = to_graph(forbidden_arcs, self.nnodes());
  const Thresholds thresholds = to_thresholds(threshold_values);
  std::vector<Verdict> verdicts;
  auto component = without_gil(1, [&](const Context& context) {
    const Ancestry ancestry(ancestral_relations(self, known, thresholds, false, context), context);
    verdicts = judge(self, ancestry, known, forbidden, thresholds, context);
    judge_non_descendants(self, ancestry, thresholds, verdicts, context);
    return ancestry.component;
  });
  return to_columns(verdicts, std::move(component));
}

py::tuple replay(const Contrasts& self, const Array<bool>& holdable_flags, std::size_t most_held,
                 bool hold_parents, const ThresholdValues& threshold_values) {
  const auto holdable = to_flags(holdable_flags, self.nnodes());
  const Thresholds thresholds = to_thresholds(threshold_values);
  Replay replayed;
  auto component = without_gil(1, [&](const Context& context) {
    const Digraph none(self.nnodes(), {}, {});
    const Ancestry ancestry(ancestral_relations(self, none, thresholds, true, context), context);
    replayed =
        replay_published(self, ancestry, holdable, most_held, hold_parents, thresholds, context);
    judge_non_descendants(self, ancestry, thresholds, replayed.verdicts, context);
    return ancestry.component;
  });
  return py::make_tuple(to_columns(replayed.verdicts, std::move(component)),
                        to_list(replayed.needs));
}

py::list cover_pairs(const Contrasts& self, const Array<Node>& arcs, const Array<Node>& pairs,
                     const Array<bool>& blind, const Array<bool>& holdable,
                     std::optional<std::vector<NodeSet>> bases, std::size_t most_held,
                     int threads) {
  const Node nnodes = self.nnodes();
  if (bases) sort_and_check(*bases, nnodes);
  CoverProblem problem{to_graph(arcs, nnodes),
                       to_graph(pairs, nnodes),
                       to_flags(blind, nnodes),
                       to_flags(holdable, nnodes),
                       {},
                       std::min<std::size_t>(most_held, nnodes)};
  problem.tried.resize(nnodes);
  for (Node node = 0; node < nnodes; ++node) {
    for (const auto number : self.of_source(node)) problem.tried[node].push_back(self[number].held);
  }
  return to_list(without_gil(threads, [&](const Context& context) {
    const BitMatrix ancestors = Ancestry(problem.graph.reversed(), context).descendants;
    std::vector<Need> needs = cover(problem, ancestors, context);
    if (bases) share_bases(needs, std::move(*bases), ancestors, problem.most_held, context);
    return needs;
  }));
}

py::tuple isolate(Node nnodes, const Array<Node>& route_arcs, const Array<Node>& pair_arcs,
                  const Array<Node>& moved, const Array<Node>& held_in,
                  const Array<Node>& held_nodes, int threads) {
  require(nnodes >= 0 && held_in.size() == held_nodes.size(), "each held node needs a contrast");
  const Digraph routes = to_graph(route_arcs, nnodes), pairs = to_graph(pair_arcs, nnodes);
  const auto sources = to_indices(moved, nnodes);
  const Digraph held(static_cast<Node>(sources.size()), to_indices(held_in, moved.size()),
                     to_indices(held_nodes, nnodes));
  std::vector<std::int64_t> pair, contrast;
  without_gil(threads, [&](const Context& context) {
    std::int64_t number = 0;
    for (const auto& some : isolated_pairs(routes, pairs, sources, held, context)) {
      pair.insert(pair.end(), some.begin(), some.end());
      contrast.resize(pair.size(), number++);
    }
  });
  return py::make_tuple(to_array(std::move(pair)), to_array(std::move(contrast)));
}

}  // namespace

void bind_refine(py::module_& module) {
  module.def("isolated_pairs", &isolate, py::arg("nnodes"), py::arg("routes"), py::arg("pairs"),
             py::arg("sources"), py::arg("held_in"), py::arg("held_nodes"), py::arg("threads"));
  py::class_<Contrasts>(module, "Contrasts")
      .def(py::init([](Node nnodes) {
             require(nnodes >= 0, "nnodes must not be negative");
             return Contrasts(nnodes);
           }),
           py::arg("nnodes"))
      .def("put", &put, py::arg("numbers"), py::arg("sources"), py::arg("targeted"),
           py::arg("rows"), py::arg("nonlinear"), py::arg("difference"), py::arg("error"),
           py::arg("z"), py::arg("shape_z"), py::arg("thresholds"), py::arg("least"),
           py::arg("threads"))
      .def("responses", &responses, py::arg("numbers"), py::arg("targets"))
      .def("plainest", [](const Contrasts& self) { return to_array(self.plainest()); })
      .def(
          "moved_blind_node",
          [](const Contrasts& self, double level) {
            return to_array(self.moved_blind_node(level));
          },
          py::arg("level"))
      .def("judge", &judge_all, py::arg("known"), py::arg("forbidden"), py::arg("thresholds"))
      .def("replay_published", &replay, py::arg("holdable"), py::arg("most_held"),
           py::arg("hold_parents"), py::arg("thresholds"))
      .def("cover", &cover_pairs, py::arg("arcs"), py::arg("pairs"), py::arg("blind"),
           py::arg("holdable"), py::arg("bases"), py::arg("most_held"), py::arg("threads"));
}

}  // namespace knockdag::bindings
