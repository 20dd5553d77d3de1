#include "search/order_pc.hpp"

#include <pybind11/functional.h>
#include <pybind11/stl.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cmath>
#include <numeric>

#include "bindings/convert.hpp"
#include "graph/sharing.hpp"
#include "search/order_pc_fisher.hpp"

namespace knockdag::bindings {
namespace {

using namespace order_pc;

Correlations view_of(const Array<double>& matrix) {
  require(matrix.ndim() == 2 && matrix.shape(0) == matrix.shape(1), "the matrix must be square");
  return {matrix.data(), static_cast<std::size_t>(matrix.shape(0))};
}

// For each list of a Family, the lists of all targets joined, and the length of each.
py::dict to_columns(const std::vector<Family>& families) {
  const auto joined = [&](std::vector<Node> Family::* list) {
    std::vector<Node> values, lengths;
    for (const Family& family : families) {
      values.insert(values.end(), (family.*list).begin(), (family.*list).end());
      lengths.push_back(static_cast<Node>((family.*list).size()));
    }
    return py::make_tuple(to_array(std::move(values)), to_array(std::move(lengths)));
  };
  return py::dict(py::arg("parents") = joined(&Family::parents),
                  py::arg("untested") = joined(&Family::untested),
                  py::arg("separated") = joined(&Family::separated),
                  py::arg("set_sizes") = joined(&Family::set_sizes),
                  py::arg("sets") = joined(&Family::sets));
}

using Progress = std::function<void(std::size_t)>;

py::dict search_by_fisher(const Array<double>& matrix, const Array<double>& critical_values,
                          int threads, const Progress& progress) {
  const Correlations correlations = view_of(matrix);
  const std::vector<double> critical = to_vector(critical_values);
  require(!critical.empty(), "there must be a critical value");
  require(std::all_of(matrix.data(), matrix.data() + matrix.size(),
                      [](double value) { return std::abs(value) <= 1; }),
          "correlations must lie between -1 and 1");
  std::vector<Family> families(correlations.nnodes);
  without_gil(threads, [&](const Context& context) {
    PerWorker<FisherTest> tests(context);
    std::atomic<std::size_t> done{0};
    auto reported = std::chrono::steady_clock::now();
    // The late targets are the slow ones; taken first, they leave no thread waiting at the end.
    context.parallel_for(families.size(), 1, [&](int worker, std::size_t index) {
      const auto target = static_cast<Node>(families.size() - 1 - index);
      FisherTest& test = tests.get(worker, correlations, critical, context);
      families[target] = find_family(target, critical.size() - 1, test);
      ++done;
      const auto now = std::chrono::steady_clock::now();
      if (worker != 0 || now - reported < std::chrono::milliseconds(100)) return;
      reported = now;
      progress(done);
    });
  });
  return to_columns(families);
}

py::dict search_by_asking(Node nnodes, std::size_t max_size,
                          const AskingTest::Independent& independent, const Progress& progress) {
  require(nnodes >= 0, "the number of nodes cannot be negative");
  std::vector<Family> families(nnodes);
  AskingTest test(independent);
  for (Node target = 0; target < nnodes; ++target) {
    families[target] = find_family(target, max_size, test);
    progress(target + 1);
  }
  return to_columns(families);
}

py::tuple regress_groups(const Array<double>& matrix, const Array<Node>& group_targets,
                         const Array<Node>& group_sizes, const Array<Node>& members) {
  const Correlations correlations = view_of(matrix);
  const auto targets = to_indices(group_targets, matrix.shape(0));
  const auto sizes = to_indices(group_sizes, matrix.shape(0));
  const auto nodes = to_indices(members, matrix.shape(0));
  require(targets.size() == sizes.size() &&
              std::accumulate(sizes.begin(), sizes.end(), std::size_t{0}) == nodes.size(),
          "the groups must share out the members");
  std::vector<double> slopes(nodes.size()), partials(nodes.size());
  without_gil(1, [&](const Context& context) {
    Triangle scratch;
    std::size_t first = 0;
    for (std::size_t group = 0; group < targets.size(); first += sizes[group++]) {
      if (group % 64 == 0) context.poll();
      regress(correlations, targets[group],
              {nodes.data() + first, nodes.data() + first + sizes[group]}, scratch,
              slopes.data() + first, partials.data() + first);
    }
  });
  return py::make_tuple(to_array(std::move(slopes)), to_array(std::move(partials)));
}

}  // namespace

void bind_order_pc(py::module_& module) {
  using py::arg;
  module.def("order_pc_by_fisher", &search_by_fisher, arg("correlations"), arg("critical"),
             arg("threads"), arg("progress").none(false));
  module.def("order_pc_by_asking", &search_by_asking, arg("nnodes"), arg("max_size"),
             arg("independent").none(false), arg("progress").none(false));
  module.def("regress_groups", &regress_groups, arg("correlations"), arg("targets"), arg("sizes"),
             arg("members"));
}

}  // namespace knockdag::bindings
