#include <pybind11/stl.h>

#include <cstdint>
#include <limits>

#include "bindings/convert.hpp"
#include "graph/cut_batch.hpp"
#include "graph/ordered_dag.hpp"
#include "graph/reduction.hpp"
#include "graph/robust_closure.hpp"

namespace knockdag::bindings {
namespace {

Digraph make_digraph(Node nnodes, const Array<Node>& sources, const Array<Node>& targets) {
  require(nnodes >= 0 && nnodes <= std::numeric_limits<Node>::max() / 2, "too many nodes");
  require(sources.size() == targets.size(), "each arc needs a source and a target");
  require(sources.size() <= std::numeric_limits<Node>::max(), "too many arcs");
  return {nnodes, to_indices(sources, nnodes), to_indices(targets, nnodes)};
}

// Compressed rows, as scipy stores them, of sizes size_of(node); fill(targets) writes the rows.
template <class SizeOf, class Fill>
py::tuple compressed_rows(Node nnodes, SizeOf&& size_of, Fill&& fill) {
  Array<std::int64_t> offsets(py::ssize_t{nnodes} + 1);
  std::int64_t* offset = offsets.mutable_data();
  offset[0] = 0;
  for (Node node = 0; node < nnodes; ++node) {
    offset[node + 1] = offset[node] + static_cast<std::int64_t>(size_of(node));
  }
  Array<Node> targets(offset[nnodes]);
  fill(targets.mutable_data());
  return py::make_tuple(offsets, targets);
}

py::tuple closure_rows(const Digraph& dag, std::size_t k, int threads) {
  require(k >= 1, "k must be at least 1");
  const NodeSets sets =
      without_gil(threads, [&](const Context& context) { return robust_closure(dag, k, context); });
  return compressed_rows(
      dag.nnodes(), [&](Node node) { return sets.size(node); },
      [&](Node* out) {
        without_gil(threads, [&](const Context& context) { sets.write_to(out, context); });
      });
}

py::tuple reduction_rows(const Digraph& dag, int threads) {
  const Digraph kept = without_gil(
      threads, [&](const Context& context) { return transitive_reduction(dag, context); });
  return compressed_rows(
      dag.nnodes(), [&](Node node) { return kept.successors(node).size(); },
      [&](Node* out) { std::copy(kept.targets().begin(), kept.targets().end(), out); });
}

double closure_size(const Digraph& dag, std::size_t k, double harmless, int threads) {
  require(k >= 1, "k must be at least 1");
  return without_gil(threads, [&](const Context& context) {
    return robust_closure_size(dag, k, harmless, context);
  });
}

std::vector<std::optional<std::vector<Node>>> cut_lists(const Digraph& dag,
                                                        const Array<Node>& sources,
                                                        const Array<Node>& targets,
                                                        std::size_t bound, int threads) {
  require(sources.size() == targets.size(), "each pair needs a source and a target");
  const auto from = to_indices(sources, dag.nnodes()), to = to_indices(targets, dag.nnodes());
  return without_gil(threads, [&](const Context& context) {
    return min_vertex_cuts(dag, from, to, bound, context);
  });
}

// Binds a function from a graph to a list of nodes.
auto node_list(std::vector<Node> (*function)(const Digraph&)) {
  return [function](const Digraph& graph) {
    return to_array(without_gil(1, [&](const Context&) { return function(graph); }));
  };
}

}  // namespace

void bind_graph(py::module_& module) {
  using py::arg;
  py::register_exception<CycleError>(module, "CycleError", PyExc_ValueError);
  py::class_<Digraph>(module, "Digraph")
      .def(py::init(&make_digraph), arg("nnodes"), arg("sources"), arg("targets"))
      .def("topological_order", node_list(acyclic_order))
      .def("find_cycle", node_list(find_cycle))
      .def("strong_components", node_list(strong_components))
      .def("robust_closure", &closure_rows, arg("k"), arg("threads"))
      .def("robust_closure_size", &closure_size, arg("k"), arg("harmless"), arg("threads"))
      .def("transitive_reduction", &reduction_rows, arg("threads"))
      .def("min_vertex_cuts", &cut_lists, arg("sources"), arg("targets"), arg("bound"),
           arg("threads"))
      .def(
          "required_cardinality",
          [](const Digraph& dag, int threads) {
            return without_gil(threads, [&](const Context& context) {
              return required_cardinality(dag, context);
            });
          },
          arg("threads"));
}

}  // namespace knockdag::bindings
