#include <algorithm>
#include <cstdint>

#include "bindings/convert.hpp"
#include "sampler/equations.hpp"

namespace knockdag::bindings {
namespace {

using sampler::Column, sampler::Equations, sampler::Intervention, sampler::Mechanism,
    sampler::Regimes;

// Offsets that cut `total` items into consecutive runs.
std::vector<std::size_t> to_offsets(const Array<std::int64_t>& array, py::ssize_t total) {
  const auto offsets = to_indices(array, total + 1);
  require(!offsets.empty() && offsets.front() == 0 && offsets.back() == total &&
              std::is_sorted(offsets.begin(), offsets.end()),
          "offsets must rise from zero to the number of items");
  return {offsets.begin(), offsets.end()};
}

std::vector<Mechanism> to_mechanisms(const Array<double>& array, py::ssize_t count) {
  require(array.size() == 3 * count, "each mechanism needs a gain, an intercept and an sd");
  std::vector<Mechanism> mechanisms(count);
  const double* next = array.data();
  for (Mechanism& mechanism : mechanisms) {
    mechanism = {next[0], next[1], next[2]};
    next += 3;
  }
  return mechanisms;
}

py::ssize_t width(const Equations& equations) { return static_cast<py::ssize_t>(equations.size()); }

std::vector<Intervention> to_interventions(const Equations& equations,
                                           const Array<std::int32_t>& targets,
                                           const Array<double>& mechanism_table) {
  const auto nodes = to_indices(targets, width(equations));
  const auto mechanisms = to_mechanisms(mechanism_table, targets.size());
  std::vector<Intervention> interventions(nodes.size());
  for (std::size_t i = 0; i < nodes.size(); ++i) interventions[i] = {nodes[i], mechanisms[i]};
  return interventions;
}

Equations make_equations(const Array<std::int64_t>& first_term, const Array<std::int32_t>& parents,
                         const Array<double>& weights, const Array<double>& mechanisms,
                         const Array<std::int32_t>& order) {
  const py::ssize_t nodes = order.size();
  require(first_term.size() == nodes + 1 && weights.size() == parents.size(),
          "the weights must be a square matrix in compressed columns");
  std::vector<Equations::Term> terms;
  for (const std::int32_t parent : to_indices(parents, nodes)) {
    terms.push_back({parent, weights.data()[terms.size()]});
  }
  return {to_offsets(first_term, parents.size()), std::move(terms),
          to_mechanisms(mechanisms, nodes), to_indices(order, nodes)};
}

std::pair<Array<double>, bool> sample(const Equations& equations, py::ssize_t rows,
                                      const Array<std::int32_t>& targets,
                                      const Array<double>& mechanisms, const py::dict& given,
                                      std::uint64_t seed, int threads) {
  require(rows >= 0, "the number of rows must not be negative");
  const auto interventions = to_interventions(equations, targets, mechanisms);
  std::vector<Array<double>> arrays;
  std::vector<Column> columns;
  for (const auto& [key, values] : given) {
    const auto node = key.cast<std::int32_t>();
    arrays.push_back(values.cast<Array<double>>());
    require(node >= 0 && node < width(equations) && arrays.back().size() == rows,
            "given values need a node and one number for each row");
    columns.push_back({node, arrays.back().data()});
  }
  Array<double> out({rows, width(equations)});
  double* data = out.mutable_data();
  const bool finite = without_gil(threads, [&](const Context& context) {
    return equations.sample(interventions, columns, seed, rows, data, context);
  });
  return {out, finite};
}

std::pair<Array<double>, bool> means(const Equations& equations, const Array<std::int64_t>& first,
                                     const Array<std::int32_t>& targets,
                                     const Array<double>& mechanisms, int threads) {
  const Regimes regimes{to_offsets(first, targets.size()),
                        to_interventions(equations, targets, mechanisms)};
  Array<double> out({first.size() - 1, width(equations)});
  double* data = out.mutable_data();
  const bool finite = without_gil(
      threads, [&](const Context& context) { return equations.means(regimes, data, context); });
  return {out, finite};
}

}  // namespace

void bind_sampler(py::module_& module) {
  py::class_<Equations>(module, "Equations")
      .def(py::init(&make_equations), py::arg("first_term"), py::arg("parents"), py::arg("weights"),
           py::arg("mechanisms"), py::arg("order"))
      .def("sample", &sample, py::arg("rows"), py::arg("targets"), py::arg("mechanisms"),
           py::arg("given"), py::arg("seed"), py::arg("threads"))
      .def("means", &means, py::arg("first"), py::arg("targets"), py::arg("mechanisms"),
           py::arg("threads"));
}

}  // namespace knockdag::bindings
