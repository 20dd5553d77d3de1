#include "bindings/convert.hpp"
#include "bindings/lists.hpp"
#include "effects/fold_change.hpp"
#include "effects/residuals.hpp"
#include "effects/sums.hpp"
#include "effects/survey.hpp"

namespace knockdag::bindings {
namespace {

std::vector<std::int64_t> to_starts(const Array<std::int64_t>& array, py::ssize_t limit) {
  auto starts = to_indices(array, limit + 1);
  require(!starts.empty() && std::is_sorted(starts.begin(), starts.end()), "starts must rise");
  return starts;
}

// Calls work(rows) on a matrix if `starts` is empty, and otherwise on the parts of a CSR matrix.
template <class T, class Work>
auto with_typed_rows(const Array<T>& values, const Array<std::int32_t>& indices,
                     const Array<std::int64_t>& starts, py::ssize_t columns, Work&& work) {
  const auto width = static_cast<std::size_t>(columns);
  if (starts.size() == 0) {
    require(values.ndim() == 2 && values.shape(1) == columns, "the matrix has the wrong shape");
    return work(DenseRows<T>{values.data(), static_cast<std::size_t>(values.shape(0)), width});
  }
  require(indices.size() == values.size() && columns >= 0, "each value needs an index");
  const auto checked = to_starts(starts, values.size());
  return work(
      SparseRows<T>{values.data(), indices.data(), checked.data(), checked.size() - 1, width});
}

template <class Work>
auto with_rows(const py::array& values, const Array<std::int32_t>& indices,
               const Array<std::int64_t>& starts, py::ssize_t columns, Work&& work) {
  if (py::isinstance<py::array_t<float>>(values)) {
    return with_typed_rows(Array<float>(values), indices, starts, columns, work);
  }
  return with_typed_rows(Array<double>(values), indices, starts, columns, work);
}

// `by_column` has a row for each of is_count, multiplicative and factor, and to standardise counts
// also for baseline, poisson and shallow. `by_row` has one for size and one for prior.
py::array residual_rows(const py::array& values, const Array<std::int32_t>& indices,
                        const Array<std::int64_t>& starts, py::ssize_t stored,
                        const Array<std::int64_t>& columns, const Array<double>& levels,
                        const Array<std::int64_t>& strata, const Array<double>& adjustments,
                        const Array<std::int64_t>& adjustment_of_row,
                        const Array<double>& by_column, const Array<double>& by_row, bool single) {
  const py::ssize_t width = columns.size(), nrows = strata.size();
  for (const auto* table : {&levels, &adjustments, &by_column}) {
    require(table->ndim() == 2 && table->shape(1) == width, "a table has the wrong width");
  }
  require(by_column.shape(0) == 3 || by_column.shape(0) == 6, "by_column needs 3 or 6 rows");
  require(!adjustment_of_row.size() || adjustment_of_row.size() == nrows,
          "each row needs an adjustment");
  const auto line = [&](py::ssize_t at) {
    return at < by_column.shape(0) ? by_column.data() + at * width : nullptr;
  };
  const double* size = sized(by_row, 2 * nrows);
  const FittedMeans means{to_indices(columns, stored),
                          line(0),
                          line(1),
                          levels.data(),
                          adjustments.data(),
                          to_indices(strata, levels.shape(0)),
                          to_indices(adjustment_of_row, adjustments.shape(0)),
                          size};
  const Standardising scales{line(2), line(3), line(4), line(5), size + nrows};
  return with_rows(values, indices, starts, stored, [&](const auto& rows) {
    require(static_cast<std::size_t>(nrows) == rows.rows, "each row needs a stratum");
    const auto filled = [&](auto out) -> py::array {
      auto* first = out.mutable_data();
      without_gil(
          1, [&](const Context& context) { write_residuals(rows, means, scales, first, context); });
      return std::move(out);
    };
    return single ? filled(Array<float>({nrows, width})) : filled(Array<double>({nrows, width}));
  });
}

// The effects, their errors and their statistics.
Array<double> compare_folds(const Array<double>& mean, const Array<double>& linear,
                            const Array<double>& rest, const Array<double>& is_count) {
  require(mean.ndim() == 2 && mean.shape(0) > 0, "the means must be sources x columns");
  const auto nsources = static_cast<std::size_t>(mean.shape(0)),
             width = static_cast<std::size_t>(mean.shape(1));
  const SourceMeans means{mean.data(), sized(linear, mean.size()), sized(rest, mean.size()),
                          nsources, width};
  const double* counts = sized(is_count, width);
  Array<double> tables({py::ssize_t{3}, mean.shape(0) - 1, mean.shape(1)});
  double* first = tables.mutable_data();
  const std::size_t size = (nsources - 1) * width;
  without_gil(1, [&](const Context& context) {
    fold_changes(means, counts, {first, first + size, first + 2 * size}, context);
  });
  return tables;
}

}  // namespace

void bind_effects(py::module_& module) {
  module.def("fold_changes", &compare_folds, py::arg("mean"), py::arg("linear"), py::arg("rest"),
             py::arg("is_count"));
  module.def("residual_rows", &residual_rows, py::arg("values"), py::arg("indices"),
             py::arg("starts"), py::arg("stored"), py::arg("columns"), py::arg("levels"),
             py::arg("strata"), py::arg("adjustments"), py::arg("adjustment_of_row"),
             py::arg("by_column"), py::arg("by_row"), py::arg("single"));

  module.def(
      "survey_columns",
      [](const py::array& values, const Array<std::int32_t>& indices,
         const Array<std::int64_t>& starts, const Array<bool>& kept,
         const Array<std::int64_t>& bin_of_column, py::ssize_t bins, int threads) {
        require(bins >= 0 && bins <= 1024, "there must be between 0 and 1024 bins");
        return with_rows(values, indices, starts, bin_of_column.size(), [&](const auto& rows) {
          require(static_cast<std::size_t>(kept.size()) == rows.rows, "each row needs a flag");
          Array<double> totals({kept.size(), bins});
          const Bins binning{to_indices(bin_of_column, std::max<py::ssize_t>(bins, 1)),
                             static_cast<std::size_t>(bins), totals.mutable_data()};
          auto tallies = without_gil(threads, [&](const Context& context) {
            return survey(rows, kept.data(), binning, context);
          });
          return std::make_pair(to_array(std::move(tallies)), totals);
        });
      },
      py::arg("values"), py::arg("indices"), py::arg("starts"), py::arg("kept"),
      py::arg("bin_of_column"), py::arg("bins"), py::arg("threads"));

  module.def(
      "add_power_sums",
      [](const py::array& values, const Array<std::int32_t>& indices,
         const Array<std::int64_t>& starts, const Array<std::int64_t>& set_starts,
         const Array<std::int64_t>& set_rows, const Array<double>& weights,
         const Array<double>& factor, const Array<double>& scaled, const Array<double>& origin,
         py::array_t<double, py::array::c_style> out, int threads) {
        require(out.ndim() == 3 && out.shape(1) + 1 == set_starts.size() &&
                    out.shape(2) == origin.size() && scaled.size() == origin.size() &&
                    weights.size() == set_rows.size(),
                "out must be powers x sets x columns, with a weight for each row of each set");
        const py::ssize_t powers = out.shape(0);
        require(powers == 1 || powers == 2 || powers == 4, "there must be 1, 2 or 4 powers");
        const RowSets sets{to_starts(set_starts, set_rows.size()),
                           to_indices(set_rows, factor.size()), weights.data()};
        const Rescaling rescaling{factor.data(), scaled.data(), origin.data()};
        double* sums = out.mutable_data();
        with_rows(values, indices, starts, origin.size(), [&](const auto& rows) {
          require(static_cast<std::size_t>(factor.size()) == rows.rows, "each row needs a factor");
          without_gil(threads, [&](const Context& context) {
            add_power_sums(rows, sets, rescaling, static_cast<int>(powers), sums, context);
          });
        });
      },
      py::arg("values"), py::arg("indices"), py::arg("starts"), py::arg("set_starts"),
      py::arg("set_rows"), py::arg("weights"), py::arg("factor"), py::arg("scaled"),
      py::arg("origin"), py::arg("out").noconvert(), py::arg("threads"));
}

}  // namespace knockdag::bindings
