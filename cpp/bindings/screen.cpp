#include "bindings/convert.hpp"
#include "screen/moments.hpp"

namespace knockdag::bindings {

void bind_screen(py::module_& module) {
  module.def(
      "summarise_groups",
      [](const Array<double>& values, const Array<std::int64_t>& group_of_row, py::ssize_t groups,
         int threads) {
        require(values.ndim() == 2 && group_of_row.size() == values.shape(0) && groups >= 0,
                "summarise_groups needs a matrix and one group for each of its rows");
        const auto membership = to_indices(group_of_row, groups);
        const py::ssize_t columns = values.shape(1), size = groups * columns;
        Array<double> tables({py::ssize_t{5}, groups, columns});
        double* first = tables.mutable_data();
        const MomentTables out{first, first + size, first + 2 * size, first + 3 * size,
                               first + 4 * size};
        const bool finite = without_gil(threads, [&](const Context& context) {
          return summarise_groups(values.data(), columns, membership, groups, out, context);
        });
        return std::make_pair(tables, finite);
      },
      py::arg("values"), py::arg("group_of_row"), py::arg("groups"), py::arg("threads"));
}

}  // namespace knockdag::bindings
