#include <memory>
#include <mutex>

#include "bindings/lists.hpp"
#include "posterior/means_model.hpp"

namespace knockdag::bindings {
namespace {

// Sweeps run without the GIL, so a second thread must be kept out of the model.
struct GuardedModel {
  explicit GuardedModel(MeansModel given) : model(std::move(given)) {}
  MeansModel model;
  std::mutex busy;

  std::unique_lock<std::mutex> lock() {
    std::unique_lock<std::mutex> held(busy, std::try_to_lock);
    require(held.owns_lock(), "the model is in use");
    return held;
  }
};

std::vector<Entries> to_entries(const Lists& lists, const Array<double>& values, py::ssize_t count,
                                py::ssize_t limit) {
  const Digraph rows = to_lists(lists, count, limit);
  const double* value = sized(values, rows.narcs());
  std::vector<Entries> entries(count);
  for (Node row = 0; row < count; ++row) {
    for (const Node column : rows.successors(row)) entries[row].emplace_back(column, *value++);
  }
  return entries;
}

std::vector<double> each(const Array<double>& values, std::size_t count) {
  const double* first = sized(values, count);
  return {first, first + count};
}

Slab to_slab(const Array<double>& values) {
  const double* slab = sized(values, 5);
  return {slab[0], slab[1], slab[2], slab[3], slab[4]};
}

template <class Items, class Get>
auto column(const Items& items, Get get) {
  py::array_t<decltype(get(items[0]))> out(static_cast<py::ssize_t>(items.size()));
  std::transform(items.begin(), items.end(), out.mutable_data(), get);
  return out;
}

std::unique_ptr<GuardedModel> make_model(const Array<double>& observed, const Lists& unread,
                                         const Array<Node>& order, const Lists& parents,
                                         const Array<double>& effects, const Lists& own_units,
                                         const Array<double>& shifts) {
  require(observed.ndim() == 2 && observed.shape(1) > 0 && observed.shape(0) <= order.size(),
          "the means must be nodes x units");
  const py::ssize_t nnodes = order.size(), nunits = observed.shape(1);
  const auto nodes = to_indices(order, nnodes);
  const auto arcs = to_entries(parents, effects, nnodes, nnodes);
  const auto own = to_entries(own_units, shifts, nnodes, nunits);
  auto guarded = std::make_unique<GuardedModel>(
      MeansModel(nnodes, nunits, to_vector(observed), to_lists(unread, observed.shape(0), nunits)));
  without_gil(1, [&](const Context& context) {
    for (const Node node : nodes) {
      context.poll();
      guarded->model.start(node, arcs[node], own[node]);
    }
  });
  return guarded;
}

void read_pairs(Hyperparameters& given, const Lists& pairs, const Array<double>& priors,
                const Array<Node>& reverse, py::ssize_t nnodes) {
  const Digraph sources = to_lists(pairs, nnodes, nnodes);
  const double* row = sized(priors, 7 * sources.narcs());
  const Node* other = sized(reverse, sources.narcs());
  for (Node node = 0; node <= nnodes; ++node) given.first_pair.push_back(sources.first_arc(node));
  for (const Node source : sources.targets()) {
    require(*other < reverse.size(), "an index is out of range");
    given.pairs.push_back(
        {source, row[0], {row[1], row[2], row[3], {row[4], row[5]}}, *other++, row[6]});
    row += 7;
  }
}

void read_perturbations(Hyperparameters& given, const Lists& own_units, const Array<double>& priors,
                        py::ssize_t nnodes, py::ssize_t nunits) {
  const Digraph units = to_lists(own_units, nnodes, nunits);
  const double* row = sized(priors, 4 * units.narcs());
  given.perturbations.resize(nnodes);
  for (Node node = 0; node < nnodes; ++node) {
    for (const Node unit : units.successors(node)) {
      given.perturbations[node].push_back({unit, {row[0], row[1]}, row[2], row[3] != 0});
      row += 4;
    }
  }
}

py::dict to_dict(Sweep&& sweep, const Hyperparameters& given) {
  py::dict out;
  const auto& pairs = sweep.pairs;
  using Pair = const WeighedPair&;
  out["source"] = column(pairs, [](Pair pair) { return pair.source; });
  out["target"] = column(pairs, [](Pair pair) { return pair.target; });
  out["chosen"] = column(pairs, [](Pair pair) { return pair.chosen; });
  out["log_odds"] = column(pairs, [](Pair pair) { return pair.log_odds; });
  out["given_bayes"] = column(pairs, [](Pair pair) { return pair.given_bayes; });
  out["slab_bayes"] = column(pairs, [](Pair pair) { return pair.slab_bayes; });
  out["effect"] = column(pairs, [](Pair pair) { return pair.effect; });
  out["variance"] = column(pairs, [](Pair pair) { return pair.variance; });
  out["passed_on_odds"] = column(pairs, [](Pair pair) { return pair.passed_on_odds; });
  out["own_bayes"] = column(pairs, [](Pair pair) { return pair.own_bayes; });
  out["overlap"] = column(pairs, [](Pair pair) { return pair.overlap; });
  out["score"] = column(pairs, [](Pair pair) { return pair.data.score; });
  out["information"] = column(pairs, [](Pair pair) { return pair.data.information; });
  out["explained"] = column(given.pairs, [](const ListedPair& pair) { return pair.explained; });
  std::vector<Perturbation> entries;
  for (const auto& own : given.perturbations) entries.insert(entries.end(), own.begin(), own.end());
  out["shift"] = column(entries, [](const Perturbation& entry) { return entry.shift; });
  out["shift_variance"] = column(entries, [](const Perturbation& entry) { return entry.variance; });
  out["dead"] = column(entries, [](const Perturbation& entry) { return entry.dead; });
  const auto score = [](const Likelihood& data) { return data.score; };
  const auto information = [](const Likelihood& data) { return data.information; };
  out["run_score"] = column(sweep.run_effect, score);
  out["run_information"] = column(sweep.run_effect, information);
  out["bend_score"] = column(sweep.lack_of_fit, score);
  out["bend_information"] = column(sweep.lack_of_fit, information);
  out["node_information"] = to_array(std::move(sweep.node_information));
  out["exposure"] = to_array(std::move(sweep.exposure));
  out["silent_odds"] = to_array(std::move(sweep.silent_odds));
  return out;
}

py::dict sweep(GuardedModel& guarded, const Array<Node>& order, const Lists& precision,
               const Array<double>& precision_values, const Array<double>& shared,
               const Array<double>& sampling, const Array<double>& run_effect, double lack_of_fit,
               const Array<double>& slab, const Array<double>& base_odds, const Lists& pairs,
               const Array<double>& pair_priors, const Array<Node>& reverse, const Lists& own_units,
               const Array<double>& shift_priors, const Array<double>& silent_odds,
               const Array<double>& off_target_odds, double hit_size,
               const Array<double>& proxy_odds, const Array<double>& background,
               const Array<double>& siblings, const Array<double>& depth_weights) {
  const auto lock = guarded.lock();
  MeansModel& model = guarded.model;
  const auto nnodes = static_cast<py::ssize_t>(model.nnodes());
  const auto nunits = static_cast<py::ssize_t>(model.nunits());
  const auto nmeasured = static_cast<py::ssize_t>(model.nmeasured());
  Hyperparameters given;
  given.precision.sparse = to_entries(precision, precision_values, nmeasured, nmeasured);
  require(shared.ndim() == 2 && shared.shape(1) == nmeasured, "shared must be states x nodes");
  for (py::ssize_t state = 0; state < shared.shape(0); ++state) {
    const double* row = shared.data() + state * nmeasured;
    given.precision.shared.emplace_back(row, row + nmeasured);
  }
  given.sampling = each(sampling, nunits);
  given.off_target_odds = each(off_target_odds, nunits);
  given.run_effect = each(run_effect, nnodes);
  given.base_odds = each(base_odds, nnodes);
  given.silent_odds = each(silent_odds, nnodes);
  given.lack_of_fit = lack_of_fit;
  given.hit_size = hit_size;
  given.proxy_odds = each(proxy_odds, nnodes);
  given.background = each(background, nmeasured);
  given.siblings = each(siblings, nunits);
  given.depth_weights = each(depth_weights, nmeasured);
  given.slab = to_slab(slab);
  read_pairs(given, pairs, pair_priors, reverse, nnodes);
  read_perturbations(given, own_units, shift_priors, nnodes, nunits);
  const auto nodes = to_indices(order, nnodes);
  auto found =
      without_gil(1, [&](const Context& context) { return model.sweep(given, nodes, context); });
  return to_dict(std::move(found), given);
}

void drop(GuardedModel& guarded, const Array<Node>& sources, const Array<Node>& targets) {
  const auto lock = guarded.lock();
  const auto nnodes = static_cast<py::ssize_t>(guarded.model.nnodes());
  const auto from = to_indices(sources, nnodes), to = to_indices(targets, nnodes);
  require(from.size() == to.size(), "each source needs one target");
  for (std::size_t at = 0; at < from.size(); ++at) guarded.model.drop(from[at], to[at]);
}

template <class T>
py::array_t<T> view_of(const std::shared_ptr<std::vector<T>>& values) {
  using Shared = std::shared_ptr<std::vector<T>>;
  const py::capsule owner(new Shared(values), [](void* p) { delete static_cast<Shared*>(p); });
  return py::array_t<T>(static_cast<py::ssize_t>(values->size()), values->data(), owner);
}

// The residuals and the likelihoods are too large to copy, so another sweep may change them.
py::dict tables(GuardedModel& guarded) {
  const auto lock = guarded.lock();
  MeansModel& model = guarded.model;
  std::vector<std::int64_t> starts{0};
  std::vector<Node> units;
  std::vector<double> shifts;
  for (Node node = 0; node < static_cast<Node>(model.nnodes()); ++node) {
    const Column& column = model.propagation().shifts(node);
    units.insert(units.end(), column.units.begin(), column.units.end());
    shifts.insert(shifts.end(), column.values.begin(), column.values.end());
    starts.push_back(static_cast<std::int64_t>(units.size()));
  }
  py::dict out;
  out["shift_starts"] = to_array(std::move(starts));
  out["shift_units"] = to_array(std::move(units));
  out["shifts"] = to_array(std::move(shifts));
  out["residuals"] = view_of(model.residuals().table());
  out["moved"] = to_array(std::vector<Node>(model.propagation().moved()));
  out["likelihoods"] = view_of(model.likelihoods().table);
  return out;
}

auto slab_log_bayes(const Array<double>& slab, const Array<double>& score,
                    const Array<double>& information) {
  const Slab prior = to_slab(slab);
  std::vector<double> out = each(information, score.size());
  Normal best;
  for (std::size_t at = 0; at < out.size(); ++at) {
    out[at] = prior.log_bayes({score.data()[at], out[at]}, prior.positive_share, best);
  }
  return to_array(std::move(out));
}

auto normal_log_bayes(const Array<double>& mean, const Array<double>& variance,
                      const Array<double>& score, const Array<double>& information) {
  std::vector<double> out = each(information, score.size());
  const double *means = sized(mean, out.size()), *variances = sized(variance, out.size());
  for (std::size_t at = 0; at < out.size(); ++at) {
    out[at] = Likelihood{score.data()[at], out[at]}.log_bayes({means[at], variances[at]});
  }
  return to_array(std::move(out));
}

}  // namespace

void bind_posterior(py::module_& module) {
  using py::arg;
  py::class_<GuardedModel>(module, "MeansModel")
      .def(py::init(&make_model), arg("observed"), arg("unread"), arg("order"), arg("parents"),
           arg("effects"), arg("own_units"), arg("shifts"))
      .def("sweep", &sweep, arg("order"), arg("precision"), arg("precision_values"), arg("shared"),
           arg("sampling"), arg("run_effect"), arg("lack_of_fit"), arg("slab"), arg("base_odds"),
           arg("pairs"), arg("pair_priors"), arg("reverse"), arg("own_units"), arg("shift_priors"),
           arg("silent_odds"), arg("off_target_odds"), arg("hit_size"), arg("proxy_odds"),
           arg("background"), arg("siblings"), arg("depth_weights"))
      .def("drop", &drop, arg("sources"), arg("targets"))
      .def("tables", &tables);
  module.def("normal_log_bayes", &normal_log_bayes, arg("mean"), arg("variance"), arg("score"),
             arg("information"));
  module.def("slab_log_bayes", &slab_log_bayes, arg("slab"), arg("score"), arg("information"));
}

}  // namespace knockdag::bindings
