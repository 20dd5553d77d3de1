#include <pybind11/stl.h>

#include <array>
#include <optional>

#include "bindings/convert.hpp"
#include "changes/compare.hpp"
#include "changes/ranks.hpp"
#include "changes/tails.hpp"

namespace knockdag::bindings {
namespace {

using namespace knockdag::changes;
using Indices = Array<std::int64_t>;

std::vector<std::int64_t> to_bounds(const Indices& array, py::ssize_t total) {
  auto bounds = to_vector(array);
  require(!bounds.empty() && bounds.front() == 0 && bounds.back() == total &&
              std::is_sorted(bounds.begin(), bounds.end()),
          "bounds must rise from 0 to the number of entries");
  return bounds;
}

Pairings to_pairings(const std::array<Indices, 3>& arrays, py::ssize_t groups) {
  const auto& [start, first, second] = arrays;
  require(first.size() == second.size(), "each pairing needs two groups");
  return {to_bounds(start, first.size()), to_indices(first, groups), to_indices(second, groups)};
}

using NoiseTables = std::optional<std::pair<Array<double>, Array<double>>>;

ScreenNoise to_noise(const NoiseTables& tables, py::ssize_t groups, py::ssize_t nodes) {
  if (!tables) return {};
  const auto& [priors, inflation] = *tables;
  require(priors.ndim() == 2 && priors.shape(0) == 3 && priors.shape(1) == nodes &&
              inflation.size() == groups,
          "the noise needs three numbers for each node and one for each group");
  ScreenNoise noise{{}, to_vector(inflation)};
  const auto at = priors.unchecked<2>();
  for (py::ssize_t j = 0; j < nodes; ++j) noise.priors.push_back({at(0, j), at(1, j), at(2, j)});
  return noise;
}

Array<double> table_for(const Pairings& pairings, py::ssize_t nodes) {
  return Array<double>({static_cast<py::ssize_t>(pairings.size()), nodes});
}

}  // namespace

void bind_changes(py::module_& module) {
  module.attr("CERTAIN") = kCertain;
  module.attr("AMPLE_ROWS") = kAmpleRows;
  module.attr("RANK_SCORES") = kRankScores;

  module.def(
      "compare_summaries",
      [](const std::array<Array<double>, 5>& moments, const std::array<Indices, 3>& pairs,
         bool student, const NoiseTables& noise_tables, int threads) {
        for (const auto& table : moments) {
          require(table.ndim() == 2 && table.shape(0) == moments[0].shape(0) &&
                      table.shape(1) == moments[0].shape(1),
                  "the moments must be five matrices of one shape");
        }
        const py::ssize_t nodes = moments[0].shape(1);
        const Pairings pairings = to_pairings(pairs, moments[0].shape(0));
        const auto noise = to_noise(noise_tables, moments[0].shape(0), nodes);
        const Summaries summaries{moments[0].data(), moments[1].data(),
                                  moments[2].data(), moments[3].data(),
                                  moments[4].data(), static_cast<std::size_t>(nodes)};
        std::array<Array<double>, 4> tables;
        for (auto& table : tables) table = table_for(pairings, nodes);
        const ChangeTables out{tables[0].mutable_data(), tables[1].mutable_data(),
                               tables[2].mutable_data(), tables[3].mutable_data()};
        without_gil(threads, [&](const Context& context) {
          compare_summaries(summaries, pairings, student, noise, out, context);
        });
        return tables;
      },
      py::arg("moments"), py::arg("pairs"), py::arg("student"), py::arg("noise"),
      py::arg("threads"));

  module.def(
      "compare_exact",
      [](const Array<double>& means, const Array<double>& units,
         const std::array<Indices, 3>& pairs, int threads) {
        require(means.ndim() == 2 && means.shape(1) == units.size(),
                "compare_exact needs a matrix and a unit for each of its columns");
        const Pairings pairings = to_pairings(pairs, means.shape(0));
        const auto scales = to_vector(units);
        auto difference = table_for(pairings, units.size()), z = table_for(pairings, units.size());
        double *difference_out = difference.mutable_data(), *z_out = z.mutable_data();
        without_gil(threads, [&](const Context& context) {
          compare_exact(means.data(), scales, pairings, difference_out, z_out, context);
        });
        return std::make_pair(difference, z);
      },
      py::arg("means"), py::arg("units"), py::arg("pairs"), py::arg("threads"));

  module.def(
      "compare_ranks",
      [](const Array<double>& columns, const Indices& group_bounds,
         const std::array<Indices, 3>& pairs, int threads) {
        require(columns.ndim() == 2, "compare_ranks needs a matrix of nodes by rows");
        const auto bounds = to_bounds(group_bounds, columns.shape(1));
        const Pairings pairings = to_pairings(pairs, group_bounds.size() - 1);
        auto largest = table_for(pairings, columns.shape(0));
        double* out = largest.mutable_data();
        const std::size_t nodes = columns.shape(0);
        without_gil(threads, [&](const Context& context) {
          compare_ranks(columns.data(), nodes, bounds, pairings, out, context);
        });
        return largest;
      },
      py::arg("columns"), py::arg("group_bounds"), py::arg("pairs"), py::arg("threads"));
}

}  // namespace knockdag::bindings
