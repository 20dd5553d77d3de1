#include <pybind11/stl.h>

#include <array>
#include <deque>
#include <tuple>

#include "bindings/convert.hpp"
#include "bindings/lists.hpp"
#include "effects/distinct.hpp"
#include "effects/fold_change.hpp"
#include "effects/noise.hpp"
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

// A matrix if the starts are empty, and otherwise the values, indices and starts of a CSR matrix.
using Matrix = std::tuple<py::array, Array<std::int32_t>, Array<std::int64_t>>;

// A checked view of a matrix, with whatever had to be copied for it.
class StoredRows {
 public:
  StoredRows(const Matrix& matrix, py::ssize_t columns) {
    if (py::isinstance<py::array_t<float>>(std::get<0>(matrix))) {
      read<float>(matrix, columns);
    } else {
      read<double>(matrix, columns);
    }
  }

  const Rows& view() const { return view_; }
  py::ssize_t nrows() const { return nrows_; }

 private:
  template <class T>
  void read(const Matrix& matrix, py::ssize_t columns) {
    const auto& [given, indices, starts] = matrix;
    const Array<T> values(given);
    const auto width = static_cast<std::size_t>(columns);
    values_ = values;
    if (starts.size() == 0) {
      require(values.ndim() == 2 && values.shape(1) == columns, "the matrix has the wrong shape");
      nrows_ = values.shape(0);
      view_ = DenseRows<T>{values.data(), static_cast<std::size_t>(nrows_), width};
      return;
    }
    require(indices.size() == values.size() && columns >= 0, "each value needs an index");
    starts_ = to_starts(starts, values.size());
    nrows_ = starts.size() - 1;
    view_ =
        SparseRows<T>{{indices.data(), starts_.data(), starts_.size() - 1, width}, values.data()};
  }

  py::object values_;
  std::vector<std::int64_t> starts_;
  Rows view_;
  py::ssize_t nrows_ = 0;
};

bool repeats_a_column(const Array<std::int32_t>& indices, const Array<std::int64_t>& starts,
                      std::uint32_t columns) {
  const auto checked = to_starts(starts, indices.size());
  return without_gil(1, [&](const Context&) {
    return has_duplicates({indices.data(), checked.data(), checked.size() - 1, columns});
  });
}

auto survey_columns(const Matrix& matrix, const Array<bool>& kept,
                    const Array<std::uint8_t>& bin_of_column, std::size_t bins, int threads) {
  require(bins <= kMostBins, "there are too many bins");
  const StoredRows rows(matrix, bin_of_column.size());
  require(kept.size() == rows.nrows(), "each row needs a flag");
  const auto count = static_cast<py::ssize_t>(bins);
  Array<double> totals({kept.size(), count});
  const Bins binning{to_indices(bin_of_column, std::max<py::ssize_t>(count, 1)), bins,
                     totals.mutable_data()};
  auto tallies = without_gil(threads, [&](const Context& context) {
    return survey(rows.view(), kept.data(), binning, context);
  });
  return std::make_pair(to_array(std::move(tallies)), totals);
}

template <class T>
auto distinct_values(const Array<T>& values, const Array<bool>& kept,
                     const Array<std::int64_t>& columns, std::size_t most) {
  require(values.ndim() == 2 && kept.size() == values.shape(0), "each row needs a flag");
  require(most < kSlots, "there are too few slots for so many values");
  const DenseRows<T> rows{values.data(), static_cast<std::size_t>(values.shape(0)),
                          static_cast<std::size_t>(values.shape(1))};
  const auto places = to_indices(columns, values.shape(1));
  auto found = without_gil(1, [&](const Context& context) {
    return count_distinct(rows, kept.data(), places, most, context);
  });
  return std::make_tuple(to_array(std::move(found.values)), to_array(std::move(found.counts)),
                         to_array(std::move(found.fractional)));
}

auto distinct_of(const py::array& values, const Array<bool>& kept,
                 const Array<std::int64_t>& columns, std::size_t most) {
  return py::isinstance<py::array_t<float>>(values)
             ? distinct_values(Array<float>(values), kept, columns, most)
             : distinct_values(Array<double>(values), kept, columns, most);
}

// Rows; the starts, rows and weights of their sets, as in a CSC matrix; and each row's factor.
using Piece =
    std::tuple<Matrix, Array<std::int64_t>, Array<std::int64_t>, Array<double>, Array<double>>;

void add_sums(const std::vector<Piece>& pieces, const Array<double>& scaled,
              const Array<double>& origin, py::array_t<double, py::array::c_style> out,
              int threads) {
  require(out.ndim() == 3 && out.shape(2) == origin.size(), "out must be powers x sets x columns");
  const auto side = [&](int axis) { return static_cast<std::size_t>(out.shape(axis)); };
  const PowerSums sums{out.mutable_data(), side(0), side(1), side(2)};
  require(side(0) == 1 || side(0) == 2 || side(0) == 4, "there must be 1, 2 or 4 powers");
  const Rescaling rescaling{sized(scaled, side(2)), origin.data()};
  std::deque<StoredRows> stored;
  std::vector<RowSets> sets;
  for (const auto& [matrix, starts, members, weights, factor] : pieces) {
    const StoredRows& rows = stored.emplace_back(matrix, origin.size());
    require(starts.size() == out.shape(1) + 1, "each set needs a start");
    sets.push_back({rows.view(), to_starts(starts, members.size()),
                    to_indices(members, rows.nrows()), sized(weights, members.size()),
                    sized(factor, rows.nrows())});
  }
  without_gil(threads,
              [&](const Context& context) { add_power_sums(sets, rescaling, sums, context); });
}

// The squares, means and df; `shallow`, `beyond` and `flat` as three rows; and `per_reference`.
using Squares =
    std::tuple<Array<double>, Array<double>, Array<double>, Array<double>, Array<double>>;

StrataSquares to_strata(const Squares& given) {
  const auto& [squares, mean, df, by_stratum, per_reference] = given;
  require(squares.ndim() == 2, "the squares must be strata x columns");
  const auto count = static_cast<std::size_t>(squares.shape(0));
  const auto width = static_cast<std::size_t>(squares.shape(1));
  const bool by_column = df.size() != squares.shape(0);
  const double* shallow = sized(by_stratum, 3 * count);
  return {squares.data(),
          sized(mean, count * width),
          sized(df, by_column ? count * width : count),
          shallow,
          shallow + count,
          shallow + 2 * count,
          sized(per_reference, width),
          count,
          width,
          by_column};
}

Array<double> pooled_squares(const Squares& squares, const Lists& left_out) {
  const StrataSquares strata = to_strata(squares);
  const py::ssize_t width = std::get<0>(squares).shape(1);
  const Digraph lists = to_lists(left_out, std::get<0>(squares).shape(0), width);
  Array<double> sums({py::ssize_t{4}, width});
  double* out = sums.mutable_data();
  without_gil(1, [&](const Context& context) { pool_squares(strata, lists, out, context); });
  return sums;
}

Array<float> ratios_of(const Squares& squares, const Array<double>& parts) {
  const StrataSquares strata = to_strata(squares);
  const double* linear = sized(parts, 2 * strata.ncolumns);
  Array<float> ratios({std::get<0>(squares).shape(0), std::get<0>(squares).shape(1)});
  float* out = ratios.mutable_data();
  without_gil(1, [&](const Context& context) {
    variance_ratios(strata, linear, linear + strata.ncolumns, out, context);
  });
  return ratios;
}

// `by_column` has a row for each of is_count, multiplicative and factor, and to standardise counts
// also for baseline, poisson and shallow. `by_row` has one for size and one for prior.
py::array residual_rows(const Matrix& matrix, py::ssize_t stored,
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
  const StoredRows rows(matrix, stored);
  require(nrows == rows.nrows(), "each row needs a stratum");
  const auto filled = [&](auto out) -> py::array {
    auto* first = out.mutable_data();
    without_gil(1, [&](const Context& context) {
      write_residuals(rows.view(), means, scales, first, context);
    });
    return std::move(out);
  };
  return single ? filled(Array<float>({nrows, width})) : filled(Array<double>({nrows, width}));
}

using Means = std::array<Array<double>, 3>;  // As in `Variances`.

// The effects, their errors and their statistics.
Array<double> compare_folds(const Means& controls, const Means& sources,
                            const Array<double>& is_count) {
  const Array<double>& mean = sources[0];
  require(mean.ndim() == 2, "the means must be sources x columns");
  const auto count = static_cast<std::size_t>(mean.shape(0));
  const auto width = static_cast<std::size_t>(mean.shape(1)), size = count * width;
  const auto checked = [](const Means& tables, std::size_t values) {
    return Variances{sized(tables[0], values), sized(tables[1], values), sized(tables[2], values)};
  };
  const SourceMeans means{checked(controls, width), checked(sources, size), count, width};
  const double* counts = sized(is_count, width);
  Array<double> tables({py::ssize_t{3}, mean.shape(0), mean.shape(1)});
  double* first = tables.mutable_data();
  without_gil(1, [&](const Context& context) {
    fold_changes(means, counts, {first, first + size, first + 2 * size}, context);
  });
  return tables;
}

}  // namespace

void bind_effects(py::module_& module) {
  using py::arg;
  module.def("has_duplicates", &repeats_a_column, arg("indices"), arg("starts"), arg("columns"));
  module.def("survey_columns", &survey_columns, arg("matrix"), arg("kept"), arg("bin_of_column"),
             arg("bins"), arg("threads"));
  module.def("count_distinct", &distinct_of, arg("values"), arg("kept"), arg("columns"),
             arg("most"));
  module.def("add_power_sums", &add_sums, arg("pieces"), arg("scaled"), arg("origin"),
             arg("out").noconvert(), arg("threads"));
  module.def("pooled_squares", &pooled_squares, arg("squares"), arg("left_out"));
  module.def("variance_ratios", &ratios_of, arg("squares"), arg("parts"));
  module.def("residual_rows", &residual_rows, arg("matrix"), arg("stored"), arg("columns"),
             arg("levels"), arg("strata"), arg("adjustments"), arg("adjustment_of_row"),
             arg("by_column"), arg("by_row"), arg("single"));
  module.def("fold_changes", &compare_folds, arg("controls"), arg("sources"), arg("is_count"));
}

}  // namespace knockdag::bindings
