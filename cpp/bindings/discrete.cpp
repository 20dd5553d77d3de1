#include <pybind11/stl.h>

#include <algorithm>
#include <array>

#include "bindings/convert.hpp"
#include "changes/cells.hpp"
#include "changes/products.hpp"
#include "sampler/tables.hpp"

namespace knockdag::bindings {
namespace {

using Indices = Array<std::int64_t>;
using Codes = Array<std::uint8_t>;

Codes sample_levels(const Array<Node>& order, const Array<std::int32_t>& sizes,
                    const std::array<Array<Node>, 2>& arcs, const Array<double>& cumulative,
                    const Array<std::int32_t>& fixed_levels, py::ssize_t rows, std::uint64_t seed) {
  const py::ssize_t nodes = sizes.size();
  const auto& [children, parents] = arcs;
  require(order.size() == nodes && fixed_levels.size() == nodes && rows >= 0 &&
              children.size() == parents.size(),
          "the arguments must describe the same nodes");
  sampler::ProbabilityTables tables{
      to_indices(order, nodes),
      to_indices(sizes, 257),
      Digraph(static_cast<Node>(nodes), to_indices(children, nodes), to_indices(parents, nodes)),
      {}};
  const auto fixed = to_vector(fixed_levels);
  double used = 0;
  for (Node node = 0; node < nodes; ++node) {
    require(tables.sizes[node] > 0 && fixed[node] < tables.sizes[node], "a level is out of range");
    tables.start.push_back(cumulative.data() + static_cast<std::size_t>(used));
    double entries = tables.sizes[node];
    for (const Node parent : tables.parents.successors(node)) entries *= tables.sizes[parent];
    used += entries;
    require(used <= static_cast<double>(cumulative.size()), "the tables are too short");
  }
  Codes levels({nodes, rows});
  std::uint8_t* out = levels.mutable_data();
  std::fill_n(out, levels.size(), 0);  // So that even a wrong order reads only levels that exist.
  without_gil(1, [&](const Context& context) {
    sampler::sample_tables(tables, fixed, rows, seed, out, context);
  });
  return levels;
}

py::tuple tally(const Array<double>& values, const Array<double>& marks, const Array<bool>& flags) {
  require(values.ndim() == 2 && marks.ndim() == 2 && values.shape(1) == flags.size() &&
              marks.shape(0) == flags.size() && marks.shape(1) < changes::kMissingCell,
          "each column needs a flag and fewer than 255 marks");
  Codes codes({values.shape(0), values.shape(1)});
  Indices counts({marks.shape(1) + 1, marks.shape(0)});
  std::uint8_t* codes_out = codes.mutable_data();
  std::int64_t* counts_out = counts.mutable_data();
  std::fill_n(counts_out, counts.size(), 0);
  const auto discrete = to_vector(flags);
  const std::size_t rows = values.shape(0), width = marks.shape(1);
  without_gil(1, [&](const Context& context) {
    changes::tally_cells(values.data(), rows, marks.data(), width, discrete, codes_out, counts_out,
                         context);
  });
  return py::make_tuple(codes, counts);
}

Array<double> histograms(const Array<double>& counts, const Indices& samples) {
  require(counts.ndim() == 3 && samples.ndim() == 2,
          "the counts must be samples x nodes x cells, and each comparison a row of samples");
  const std::vector<std::int64_t> places(samples.data(), samples.data() + samples.size());
  require(std::all_of(places.begin(), places.end(),
                      [&](auto place) { return place >= 0 && place < counts.shape(0); }),
          "a comparison names a sample that has no counts");
  const py::ssize_t ntests = samples.shape(0), each = samples.shape(1), nodes = counts.shape(1);
  const py::ssize_t width = counts.shape(2);
  Array<double> figures({py::ssize_t{5}, ntests, nodes});
  double* out = figures.mutable_data();
  without_gil(1, [&](const Context& context) {
    std::vector<const double*> tables(each);
    std::vector<double> scratch;
    for (py::ssize_t test = 0; test < ntests; ++test) {
      context.poll();
      for (py::ssize_t node = 0; node < nodes; ++node) {
        for (py::ssize_t at = 0; at < each; ++at) {
          tables[at] = counts.data() + (places[test * each + at] * nodes + node) * width;
        }
        const auto found = changes::compare_histograms(tables, width, scratch);
        py::ssize_t part = 0;
        for (const double figure :
             {found.deviance, found.df, found.rows, found.distance, found.variance}) {
          out[(part++ * ntests + test) * nodes + node] = figure;
        }
      }
    }
  });
  return figures;
}

std::vector<std::vector<std::int64_t>> products(const Array<Word>& columns, py::ssize_t evidence,
                                                py::ssize_t most_order) {
  require(columns.ndim() == 2 && evidence > 0 && evidence <= columns.shape(1) && most_order > 0 &&
              most_order < columns.shape(0),
          "the target's words must be followed by those of at least `most_order` factors");
  const std::size_t words = columns.shape(1), nfactors = columns.shape(0) - 1;
  const changes::BitColumns bits{columns.data(), columns.data() + words, nfactors, words,
                                 static_cast<std::size_t>(evidence)};
  return without_gil(1, [&](const Context& context) {
    return changes::strongest_products(bits, most_order, context);
  });
}

py::array_t<double> dependence(const Codes& codes, const Indices& rows, const Indices& bounds,
                               py::ssize_t target, const Indices& candidate_nodes,
                               std::size_t width) {
  require(
      codes.ndim() == 2 && target >= 0 && target < codes.shape(1) && width <= changes::kMissingCell,
      "the target must be a column of a matrix of codes");
  const changes::Strata strata{codes.data(), static_cast<std::size_t>(codes.shape(1)), width,
                               to_indices(rows, codes.shape(0)),
                               to_indices(bounds, rows.size() + 1)};
  const auto candidates = to_indices(candidate_nodes, codes.shape(1));
  return to_array(without_gil(1, [&](const Context& context) {
    return changes::conditional_dependence(strata, target, candidates, context);
  }));
}

}  // namespace

void bind_discrete(py::module_& module) {
  module.def("sample_tables", &sample_levels, py::arg("order"), py::arg("sizes"),
             py::arg("parents"), py::arg("cumulative"), py::arg("fixed"), py::arg("rows"),
             py::arg("seed"));
  module.def("tally_cells", &tally, py::arg("values"), py::arg("marks"), py::arg("discrete"));
  module.def("compare_histograms", &histograms, py::arg("counts"), py::arg("samples"));
  module.def("strongest_products", &products, py::arg("columns"), py::arg("evidence"),
             py::arg("most_order"));
  module.def("conditional_dependence", &dependence, py::arg("codes"), py::arg("rows"),
             py::arg("bounds"), py::arg("target"), py::arg("candidates"), py::arg("width"));
}

}  // namespace knockdag::bindings
