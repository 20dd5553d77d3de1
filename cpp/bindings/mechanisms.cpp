#include <pybind11/stl.h>

#include <algorithm>
#include <tuple>

#include "bindings/convert.hpp"
#include "mechanisms/block_order.hpp"
#include "mechanisms/logit.hpp"
#include "mechanisms/network.hpp"

namespace knockdag::bindings {
namespace {

Features to_features(const Array<float>& features) {
  require(features.ndim() == 2, "the features must be a matrix");
  return {features.data(), static_cast<std::size_t>(features.shape(0)),
          static_cast<std::size_t>(features.shape(1))};
}

void require_network(const Array<float>& weights, Features inputs) {
  require(static_cast<std::size_t>(weights.size()) == (inputs.nlines + kOtherLines) * kUnits,
          "the weights do not match the inputs");
}

py::array_t<float> train(const Array<float>& features, const Array<float>& response,
                         const Array<int>& rows, const Array<float>& start, int steps, float rate,
                         float decay, float tails) {
  const Features values = to_features(features);
  require_network(start, values);
  require(response.size() == features.shape(1) && steps >= 0, "each row needs a response");
  const auto used = to_indices(rows, features.shape(1));
  auto weights = to_vector(start);
  without_gil(1, [&](const Context& context) {
    train_network(values, response.data(), used, {steps, rate, decay, tails}, weights.data(),
                  context);
  });
  return to_array(std::move(weights));
}

Array<float> run(const Array<float>& features, const Array<float>& weights) {
  const Features values = to_features(features);
  require_network(weights, values);
  Array<float> outputs({py::ssize_t{2}, features.shape(1)});
  float* centre = outputs.mutable_data();
  without_gil(1, [&](const Context& context) {
    run_network(values, weights.data(), centre, centre + values.nrows, context);
  });
  return outputs;
}

auto logit(const Array<float>& places, const Array<float>& counts, const Array<double>& weights) {
  require(places.ndim() == 2 && counts.ndim() == 2 && weights.ndim() == 2 &&
              places.shape(0) == counts.shape(0) && counts.shape(1) == weights.shape(1) &&
              counts.shape(1) > 0 && weights.shape(0) < (1 << 24),
          "the places, counts and weights do not match");
  const auto last = static_cast<float>(weights.shape(0) - 1);
  int outside = 0;
  for (const float *place = places.data(), *end = place + places.size(); place < end; ++place) {
    outside |= static_cast<int>(!(*place >= 0)) | static_cast<int>(*place > last);
  }
  require(outside == 0, "a place is out of range");
  const auto size = [](const py::array& array, int axis) {
    return static_cast<std::size_t>(array.shape(axis));
  };
  const LogitCases cases{places.data(), counts.data(), size(places, 0), size(places, 1),
                         size(counts, 1)};
  Array<float> chances({counts.shape(0), counts.shape(1)});
  Array<double> derivatives({py::ssize_t{2}, weights.shape(0), weights.shape(1)});
  float* chance = chances.mutable_data();
  double *gradient = derivatives.mutable_data(), *information = gradient + weights.size();
  const std::size_t nlines = size(weights, 0);
  const double likelihood = without_gil(1, [&](const Context& context) {
    return logit_likelihood(cases, weights.data(), nlines, chance, gradient, information, context);
  });
  return std::make_tuple(likelihood, chances, derivatives);
}

// First feature, width, responses, smooth, candidates, which are required, targeted rows.
using NodeParts = std::tuple<int, int, int, bool, Array<int>, Array<bool>, Array<int>>;

auto order_blocks(const Array<float>& features, const std::vector<NodeParts>& parts,
                  const Array<float>& precedence, const Array<int>& start, double penalty,
                  int restarts, int threads) {
  const Features values = to_features(features);
  const auto nnodes = static_cast<py::ssize_t>(parts.size());
  std::vector<BlockNode> nodes;
  for (const auto& [first, width, nresponses, smooth, candidates, required, targeted] : parts) {
    require(first >= 0 && nresponses >= 1 && nresponses <= width && width <= 256 &&
                first <= features.shape(0) - width,
            "a node's features are out of range");
    require(static_cast<std::size_t>(candidates.size()) <= kMostBlocks &&
                required.size() == candidates.size(),
            "a node has too many candidates, or no flag for each");
    BlockNode node{first,
                   width,
                   nresponses,
                   smooth,
                   to_indices(candidates, nnodes),
                   0,
                   to_indices(targeted, features.shape(1))};
    require(std::count(node.candidates.begin(), node.candidates.end(), nodes.size()) == 0,
            "a node is its own candidate");
    for (py::ssize_t at = 0; at < required.size(); ++at) {
      if (required.data()[at]) node.required |= BlockSet{1} << at;
    }
    nodes.push_back(std::move(node));
  }
  auto order = to_indices(start, nnodes), sorted = order;
  std::sort(sorted.begin(), sorted.end());
  require(start.size() == nnodes && precedence.size() == nnodes * nnodes &&
              std::adjacent_find(sorted.begin(), sorted.end()) == sorted.end(),
          "the order and the precedences must cover each node once");
  auto found = without_gil(threads, [&](const Context& context) {
    return search_block_order(values, nodes, precedence.data(), order, penalty, restarts, context);
  });
  return std::make_pair(to_array(std::move(found.order)), to_array(std::move(found.parents)));
}

}  // namespace

void bind_mechanisms(py::module_& module) {
  module.attr("NETWORK_UNITS") = kUnits;
  module.def("train_network", &train, py::arg("features"), py::arg("response"), py::arg("rows"),
             py::arg("start"), py::arg("steps"), py::arg("rate"), py::arg("decay"),
             py::arg("tails"));
  module.def("run_network", &run, py::arg("features"), py::arg("weights"));
  module.def("logit_likelihood", &logit, py::arg("places"), py::arg("counts"), py::arg("weights"));
  module.def("search_block_order", &order_blocks, py::arg("features"), py::arg("nodes"),
             py::arg("precedence"), py::arg("start"), py::arg("penalty"), py::arg("restarts"),
             py::arg("threads"));
}

}  // namespace knockdag::bindings
